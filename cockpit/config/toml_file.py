"""The one reader and writer of TOML files.

Reading takes a file as editors save it: any byte order mark, UTF-16, any line ending. Every failure
is a `UsageError` that names the file, and the key or the line.
"""

import fcntl
import os
import re
import stat
import tempfile
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from cockpit.config.schema import convert
from cockpit.protocol.errors import CockpitError, UsageError
from cockpit.state import wording
from cockpit.system.descriptors import closed_after
from cockpit.system.encodings import encoding_of
from cockpit.system.paths import config_dir

T = TypeVar("T")

LARGEST = 32 * 1024**2


class NotAPlainFile(UsageError):
    pass


def read_toml(path: Path, type: type[T]) -> T:
    return convert(parse_toml(read_bytes(path), path), type, str(path))


def read_bytes(path: Path, *, foreign: bool = False) -> bytes:
    """A `foreign` file comes from someone else, so it is never read through a symlink, a FIFO or a device."""
    try:
        if foreign and not stat.S_ISREG(path.lstat().st_mode):
            raise NotAPlainFile(f"{path} is not a plain file. Put the file itself there.")
        # The flags hold if the file is swapped after that look.
        flags = os.O_NOFOLLOW | os.O_NONBLOCK if foreign else 0
        with open(path, "rb", opener=lambda name, usual: os.open(name, usual | flags)) as file:
            content = file.read(LARGEST + 1) or b""
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if len(content) > LARGEST:
        raise UsageError(f"{path} is larger than {wording.size(LARGEST)}. Check that it is the right file.")
    return content


def decode_text(content: bytes, path: Path) -> str:
    encoding = encoding_of(content)
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line}: not valid {encoding.upper()}. Save it as UTF-8.") from None
    return re.sub(r"\r+\n|\r", "\n", text.lstrip("\ufeff"))


def parse_toml(content: bytes, path: Path) -> dict[str, Any]:
    text = decode_text(content, path)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise UsageError(_syntax_error(str(error), text, path)) from None
    except (RecursionError, ValueError):
        raise UsageError(f"{path}: a value is too long or too deeply nested. Simplify it.") from None


def _syntax_error(message: str, text: str, path: Path) -> str:
    cause, _, place = message.rpartition(" (at ")
    lines = text.rstrip("\n").split("\n")
    found = re.match(r"line (\d+)", place)
    number = min(int(found[1]), len(lines)) if found else len(lines)
    line = lines[number - 1].strip(" \t")
    if re.search("[“”‘’]", line):
        fix = "Use straight quotes."
    elif "\xa0" in line:
        fix = "Retype its no-break spaces as plain ones."
    elif re.fullmatch(r"[\w-]+\s*=\s*[^\s\"'\[{].*", line) and "overwrite" not in cause:
        fix = "Put text in quotes; true and false are lower case."
    elif re.match(r"[\w-]+\s*:", line):
        fix = "Write key = value."
    else:
        fix = "Fix that line."
    return f"{path}, line {number}: not valid TOML ({cause or message}) in {line[:80]!r}. {fix}"


def read_saved(name: str, type: type[T]) -> T:
    """One of the files that Cockpit keeps in the person's config folder. It need not exist yet."""
    return read_toml(path, type) if (path := config_dir() / name).exists() else type()


def save(name: str, changed: Callable[[], msgspec.Struct]) -> None:
    """`changed` reads the file under a lock, so that two cockpits do not lose each other's change."""
    path = config_dir() / name
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with closed_after(os.open(path.parent, os.O_RDONLY)) as folder:
            fcntl.flock(folder, fcntl.LOCK_EX)
            _write(path, changed())
    except OSError as error:
        raise CockpitError(f"Cannot write {path}: {error.strerror}. Fix that and try again.") from None


def _write(path: Path, value: msgspec.Struct) -> None:
    """Whole or not at all, and private to the user. A symlink from a dotfiles folder stays one."""
    target = path.resolve()
    descriptor, temporary = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
    try:
        with open(descriptor, "wb") as file:
            file.write(msgspec.toml.encode(value))
            file.flush()
            os.fsync(descriptor)
        os.replace(temporary, target)
    finally:
        Path(temporary).unlink(missing_ok=True)
