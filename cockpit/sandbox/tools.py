"""The user's own tools and package caches, as a sandbox may see them. Blocks."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class UserTools:
    """Every path is absolute, and the same in the sandbox as on this machine."""

    shared: tuple[Path, ...] = ()
    """Files and folders to show read-only."""
    caches: tuple[Path, ...] = ()
    """Folders to show with a private layer over them, which takes all writes."""
    hidden: tuple[Path, ...] = ()
    """Paths within those that must look empty."""
    files: Mapping[Path, bytes] = field(default_factory=dict)
    """Config files with their credentials taken out, to show in place of the user's."""
    variables: Mapping[str, str] = field(default_factory=dict)
    notices: tuple[str, ...] = ()
    """What was left out and why, a sentence each."""


def find_tools(workspace: Path, *, programs: bool) -> UserTools:
    """Without `programs`, only caches and config: a container has its image's programs."""
    return UserTools()
