"""What a repository's references name, in any stored state of its files."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

_ID = re.compile(rb"[0-9a-f]{40}(?:[0-9a-f]{24})?\b")
_PACKED = re.compile(rb"(?m)^([0-9a-f]{40,64}) (refs/\S+)")
_PACKED_LINE = re.compile(rb"#.*|\^[0-9a-f]{40,64}|[0-9a-f]{40,64} refs/.+")
_LOGGED = re.compile(rb"(?m)^[0-9a-f]{40,64} ([0-9a-f]{40,64}) ")
_NAMES_COMMITS = re.compile(r"packed-refs|logs/refs/stash|(?:worktrees/[^/]+/)?HEAD|refs/.+(?<!\.lock)", re.S)
_FETCHED = ("refs/remotes/", "refs/prefetch/")
STASHES = "logs/refs/stash"


def names_commits(name: str) -> bool:
    """For a path below the repository's folder."""
    return _NAMES_COMMITS.fullmatch(name) is not None


def is_packed_refs(contents: bytes) -> bool:
    return all(map(_PACKED_LINE.fullmatch, contents.splitlines()))


def logged(log: bytes | None) -> list[str]:
    """The commits in a reflog, the latest first."""
    return [id.decode() for id in reversed(_LOGGED.findall(log or b""))]


def named_in(name: str, contents: bytes | None) -> dict[str, str]:
    if name == "packed-refs":
        return {ref.decode(errors="replace"): id.decode() for id, ref in _PACKED.findall(contents or b"")}
    if name == STASHES:
        return {f"stash@{{{at}}}": id for at, id in enumerate(logged(contents))}
    return {name: found[0].decode()} if (found := _ID.match(contents or b"")) else {}


def local(refs: dict[str, str]) -> list[str]:
    """What a fetch would bring back is nobody's last copy."""
    return [id for name, id in refs.items() if not name.startswith(_FETCHED)]


def remote(refs: dict[str, str]) -> list[str]:
    return [id for name, id in refs.items() if name.startswith(_FETCHED)]


@dataclass
class Refs:
    read: Callable[[str], bytes | None]
    list_files: Callable[[], Iterable[str]]

    @cached_property
    def all(self) -> dict[str, str]:
        refs: dict[str, str] = {}
        # A loose reference overrides a packed one.
        for name in sorted(filter(names_commits, self.list_files()), key=lambda name: name != "packed-refs"):
            refs |= named_in(name, self.read(name))
        return refs

    def commit_of(self, head: str) -> str | None:
        """`head` is the HEAD file of one worktree."""
        name, contents = head, self.read(head)
        if contents and contents.startswith(b"ref: "):
            name = contents[5:].strip().decode(errors="replace")
            contents = self.read(name)
        return (named_in(name, contents) or named_in("packed-refs", self.read("packed-refs"))).get(name)
