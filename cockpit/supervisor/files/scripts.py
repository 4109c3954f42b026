"""The bash that reads and writes one file. It runs where commands do, so it sees and may do just as much.

It is given a real path, and stops at any symlink below `top`, where one can only have appeared meanwhile or
be one that the host cannot see.
"""

import re
import secrets
from bisect import bisect_left
from collections.abc import Callable
from enum import IntEnum
from pathlib import PurePosixPath
from shlex import quote

from cockpit.supervisor.files.text import LARGEST_FILE


class Exit(IntEnum):
    MISSING = 70
    FOLDER = 71
    SPECIAL = 72
    SYMLINK = 73
    """It prints the link and where that leads."""
    NOT_A_FOLDER = 74
    CHANGED = 75


_START = f"""\
export PATH=/usr/bin:/bin:$PATH LC_ALL=C
no_link() {{ [[ ! -L $1 ]] || {{ printf '%s -> %s' "$1" "$(readlink "$1")"; exit {Exit.SYMLINK:d}; }}; }}
for folder in "${{folders[@]}}"; do
  no_link "$folder"
  [[ -d $folder ]] && {{ cd "$folder" || exit; continue; }}
  [[ -e $folder ]] && {{ printf %s "$folder"; exit {Exit.NOT_A_FOLDER:d}; }}
  [[ $makes_folders ]] && {{ mkdir "$folder" || exit; }}
done
no_link "$file"
"""

_READ = f"""\
[[ -d $file ]] && exit {Exit.FOLDER:d}
[[ -e $file ]] || exit {Exit.MISSING:d}
[[ -f $file ]] || {{ [[ $file -ef /dev/null ]] && : <"$file"; exit {Exit.SPECIAL:d}; }}
size=$(wc -c <"$file") || exit
printf '%s %s\\n' $size "$([[ $to_write ]] && cksum <"$file")"
((size > {LARGEST_FILE})) || head -c {LARGEST_FILE + 1} "$file"
"""

_CREATE = f"""\
[[ -e $file ]] && exit {Exit.CHANGED:d}
set -C
exec 3>"$file" || exit
printf %b "$text" >&3 || {{ rm -f "$file"; exit 1; }}
"""

# Beside the file and then over it, so that a full disk or a kill leaves it whole. A rename would pass over
# the file's own permissions, so it is first opened for writing.
_REPLACE = f"""\
as_read() {{ [[ -f $file && ! -L $file && $(cksum <"$file") == "$sum" ]] || exit {Exit.CHANGED:d}; }}
as_read
: >>"$file" || exit
(
  trap '[[ ! -e $draft ]] || rm -f "$draft"' EXIT
  cp -p "$file" "$draft" || exit
  {{ ((!head)) || head -c $head "$file"; }} >"$draft" || exit
  {{ printf %b "$text" && {{ ((!tail)) || tail -c $tail "$file"; }}; }} >>"$draft" || exit
  as_read
  mv -f "$draft" "$file"
)
"""


def reading(top: str, path: str, *, to_write: bool) -> str:
    """Prints a line with the size and, `to_write`, a checksum; then the content, unless it is too large."""
    return _script(top, path, _READ, to_write="1" * to_write)


def creating(top: str, path: str, content: bytes, *, makes_folders: bool) -> str:
    return _script(top, path, _CREATE, text=_escaped(content), makes_folders="1" * makes_folders)


def replacing(top: str, path: str, checksum: str, old: bytes, new: bytes) -> str:
    """Only what differs travels, since bash reads a script a byte at a time."""
    head = _longest(min(len(old), len(new)), lambda size: old[:size] == new[:size])
    tail = _longest(min(len(old), len(new)) - head, lambda size: new.endswith(old[len(old) - size :]))
    draft = str(PurePosixPath(path).with_name(f".cockpit-{secrets.token_hex(6)}"))
    text = _escaped(new[head : len(new) - tail])
    return _script(top, path, _REPLACE, sum=checksum, draft=draft, head=str(head), tail=str(tail), text=text)


def _script(top: str, path: str, body: str, makes_folders: str = "", **values: str) -> str:
    folders = [str(each) for each in reversed(PurePosixPath(path).parents) if len(str(each)) > len(top)]
    values |= {"file": path, "makes_folders": makes_folders}
    settings = " ".join(f"{name}={quote(value)}" for name, value in values.items())
    return f"folders=({' '.join(map(quote, folders))}) {settings}\n{_START}{body}"


def _longest(most: int, holds: Callable[[int], bool]) -> int:
    return bisect_left(range(most + 1), True, key=lambda size: not holds(size)) - 1


def _escaped(content: bytes) -> str:
    return re.sub(rb"[^\t\n -\[\]-~]", lambda byte: b"\\x%02x" % byte[0][0], content).decode()
