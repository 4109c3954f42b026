"""Reads a repository's commits with this machine's git. Blocks.

Git gets an empty repository of Cockpit's own, which borrows the objects. So it never sees the real one's
config, and nothing that a command has written can make it run a program.
"""

import hashlib
import os
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from cockpit.workspace.harm.texts import LARGEST_TEXT
from cockpit.workspace.sandbox.git.host import GitError, ask_git

_SECONDS = 60
_SHA256 = "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n"
_MOST_READ = 64 << 20


class GitBlob(NamedTuple):
    id: str
    size: int

    def is_of(self, size: int, chunks: Iterable[bytes]) -> bool:
        if size != self.size:
            return False
        digest = hashlib.new("sha1" if len(self.id) == 40 else "sha256", b"blob %d\0" % size)
        for chunk in chunks:
            digest.update(chunk)
        return digest.hexdigest() == self.id


class GitObjects(ExitStack):
    """Each method raises `GitError` if git cannot answer."""

    def __init__(self, workspace: Path, common_dir: Path, *, sha256: bool) -> None:
        super().__init__()
        self._workspace, self._common_dir, self._sha256 = workspace, common_dir, sha256
        self._scratch: Path | None = None

    def find(self, names: Collection[str]) -> dict[str, GitBlob]:
        """Of names such as `COMMIT:PATH`, those that are files."""
        asked = [name for name in names if "\n" not in name and not name.endswith("\r")]
        answers = self._ask("cat-file", "--batch-check", lines=asked).split(b"\n") if asked else []
        return {
            name: GitBlob(fields[0].decode(), int(fields[2]))
            for name, answer in zip(asked, answers, strict=False)
            if len(fields := answer.split()) == 3 and fields[1] == b"blob" and fields[2].isdigit()
        }

    def read(self, blobs: Iterable[GitBlob]) -> dict[GitBlob, bytes]:
        """Those that are small enough to compare."""
        wanted, room = [], _MOST_READ
        for blob in dict.fromkeys(blobs):
            if blob.size <= min(LARGEST_TEXT, room):
                wanted.append(blob)
                room -= blob.size
        output = self._ask("cat-file", "--batch", lines=[blob.id for blob in wanted]) if wanted else b""
        found, at = {}, 0
        for blob in wanted:
            if not output.startswith(header := f"{blob.id} blob {blob.size}\n".encode(), at):
                raise GitError("an object is gone")
            at += len(header) + blob.size + 1
            found[blob] = output[at - blob.size - 1 : at - 1]
        return found

    def unreachable(self, commits: Collection[str], tips: Collection[str]) -> list[str]:
        """These commits and their ancestors, as far as no tip leads to them. The newest first."""
        if not (wanted := [commit for commit in commits if commit not in tips]):
            return []
        revisions = [*wanted, *(f"^{tip}" for tip in tips)]
        found = self._ask("rev-list", "--ignore-missing", "--stdin", lines=revisions).decode().split()
        kinds = self._ask("cat-file", "--batch-check", lines=wanted).decode().splitlines()
        return found + [line.split()[0] for line in kinds if line.endswith(" missing")]

    def newest_shared(self, commit: str, tips: Collection[str]) -> list[str]:
        """The commit itself if a tip leads to it, or else its nearest ancestors to which one does."""
        revisions = [commit, *(f"^{tip}" for tip in tips)]
        options = ("--boundary", "--ignore-missing", "--stdin")
        found = (
            self._ask("rev-list", *options, lines=revisions).decode().split() if commit not in tips else []
        )
        return [id[1:] for id in found if id.startswith("-")] if found else [commit]

    def written_by(self, commits: Collection[str]) -> Iterator[tuple[str, str]]:
        """The id and the path of each version of a file that these commits brought in."""
        options = (
            "--stdin",
            "-r",
            "-m",
            "--root",
            "-z",
            "--no-renames",
            "--no-commit-id",
            "--diff-filter=AMT",
        )
        fields = self._ask("diff-tree", *options, lines=commits).split(b"\0") if commits else []
        for record, path in zip(fields[::2], fields[1::2], strict=False):
            yield record.split()[3].decode(), os.fsdecode(path)

    def subject(self, commit: str) -> str:
        message = self._ask("cat-file", "--batch", lines=[commit]).partition(b"\n\n")[2]
        return message.partition(b"\n")[0].decode(errors="replace")[:60]

    def check(self, tips: Collection[str]) -> None:
        """That all which they lead to is there."""
        self._ask("rev-list", "--objects", "--quiet", "--stdin", lines=tips)

    def _ask(self, *arguments: str, lines: Iterable[str]) -> bytes:
        if self._scratch is None:
            self._scratch = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="cockpit-git-")))
            (self._scratch / "refs").mkdir()
            (self._scratch / "HEAD").write_text("ref: refs/heads/none\n")
            (self._scratch / "config").write_text(_SHA256 * self._sha256)
        variables = {
            "GIT_DIR": str(self._scratch),
            "GIT_OBJECT_DIRECTORY": str(self._common_dir / "objects"),
            "GIT_SHALLOW_FILE": str(self._common_dir / "shallow"),
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        stdin = b"".join(os.fsencode(line) + b"\n" for line in lines)
        return ask_git(
            self._workspace,
            *arguments,
            folder=self._scratch,
            stdin=stdin,
            variables=variables,
            seconds=_SECONDS,
        )
