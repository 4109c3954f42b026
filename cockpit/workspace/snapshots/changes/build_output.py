"""Tells build output from somebody's work, by evidence and never by a folder's name alone.

It decides how a change is shown, and what a review need not count as a loss.
"""

import os
import posixpath
import re
from collections.abc import Sequence
from functools import cache, cached_property, lru_cache
from pathlib import Path

from cockpit.workspace.entries import ancestors
from cockpit.workspace.sandbox.tracked import TrackedFiles
from cockpit.workspace.snapshots.history import Delta, History

_MARKERS = ("CACHEDIR.TAG", "pyvenv.cfg", "CMakeCache.txt", "conda-meta", "meson-private")
"""A tool leaves one of these in a folder that it owns."""
_GRADLE = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")
_PYTHON = ("pyproject.toml", "setup.py", "setup.cfg", "tox.ini", "noxfile.py")
_OWNED_BESIDE = {
    **dict.fromkeys(
        ("node_modules", ".next", ".nuxt", ".svelte-kit", ".turbo", ".angular"), ("package.json",)
    ),
    **dict.fromkeys((".tox", ".nox"), _PYTHON),
    "target": ("Cargo.toml", "pom.xml", "build.sbt"),
    ".gradle": _GRADLE,
}
_USUAL_NAMES = frozenset({"build", "_build", "dist", "out", "obj", "coverage", "htmlcov"})
"""People use these for their own files too, so git must also ignore the folder."""
MANIFESTS = (
    *_GRADLE,
    *_PYTHON,
    "package.json",
    "Makefile",
    "CMakeLists.txt",
    "go.mod",
    "mix.exs",
    "dune-project",
)
_COMPILED = (".o", ".obj", ".a", ".so", ".lo", ".class", ".tsbuildinfo")
_MADE_BY_TOOLS = re.compile(
    r"(?:^|/)(?:\.[^/]+|CACHEDIR\.TAG|pyvenv\.cfg|CMakeCache\.txt|Makefile|compile_commands\.json)\Z"
    r"|\.(?:o|obj|a|so|d|class|[jw]ar|whl|tar\.gz|tgz|[cm]?js|d\.ts|map|css|html|wasm|cmake|ninja|exe)\Z"
)
_DOCUMENT = re.compile(r"(?i)\.(?:md|txt|rst|org|csv|ipynb|docx?|xlsx?|odt|patch|diff|sql)\Z")

_tracked_files = lru_cache(maxsize=8)(TrackedFiles)


class BuildOutput:
    """The workspace on disk is either side of the changes, and they give the other."""

    def __init__(self, workspace: Path, deltas: Sequence[Delta], history: History) -> None:
        self._workspace = workspace
        self._deltas = {delta.path: delta for delta in deltas}
        self._history = history
        self._tracked = _tracked_files(workspace)
        self._root_of = cache(self._find_root)
        self._holds_tracked = cache(self._tracked.any_below)

    def root(self, delta: Delta, *, preexisting: bool) -> str:
        """What holds this change, such as `target/`, if it is build output."""
        path, entry = delta.path, delta.after or delta.before
        assert entry is not None
        root = self._root_of(path if entry.is_folder else posixpath.dirname(path), preexisting)
        if not root:
            compiled = entry.is_file and path.endswith(_COMPILED)
            is_output = compiled and self._tracked.ignores(path) and not self._tracked.lists(path)
            return f"*{posixpath.splitext(path)[1]}" if is_output else ""
        if self._holds_tracked(root) and self._tracked.lists(path):
            return ""
        by_hand = (
            preexisting and entry.is_file and _looks_hand_written(path[len(root) + 1 :], root, entry.mode)
        )
        return "" if by_hand else f"{root}/"

    def _find_root(self, folder: str, for_theirs: bool) -> str:
        if not folder or folder == ".":
            return ""
        parent, name = posixpath.split(folder)
        if outer := self._root_of(parent, for_theirs):
            return outer
        if name.endswith(".egg-info") or self._has_any(parent, _OWNED_BESIDE.get(name, ())):
            return folder
        # A marker that the agent put in the person's folder says nothing about what was there.
        markers = (f"{folder}/{marker}" for marker in _MARKERS)
        if any(self._exists(each) and not (for_theirs and self._is_agents(each)) for each in markers):
            return folder
        usual = name in _USUAL_NAMES and any(
            self._has_any(each, MANIFESTS) for each in (*ancestors(folder), "")
        )
        return folder if usual and self._tracked.ignores(f"{folder}/") else ""

    def _has_any(self, folder: str, names: Sequence[str]) -> bool:
        return any(self._exists(posixpath.join(folder, name)) for name in names)

    def _exists(self, path: str) -> bool:
        return path in self._deltas or os.path.lexists(f"{self._workspace}/{path}")

    def _is_agents(self, marker: str) -> bool:
        return marker in self._agents_markers

    @cached_property
    def _agents_markers(self) -> set[str]:
        deltas = (*self._deltas.values(), *(delta for ran in self._history.commands for delta in ran.deltas))
        return {d.path for d in deltas if d.before is None and not d.meanwhile and d.path.endswith(_MARKERS)}


def has_usual_name(root: str) -> bool:
    """Whether a folder of build output has a name that people use for their own files too."""
    return posixpath.basename(root.rstrip("/")) in _USUAL_NAMES


def _looks_hand_written(inner: str, root: str, mode: int) -> bool:
    """Tools fill the depths of their folders. What a person leaves there lies near the top."""
    if ".egg-info/" in f"{root}/{inner}" or _MADE_BY_TOOLS.search(inner):
        return False
    if "/" not in inner:
        return not (mode & 0o100 and "." not in inner)
    in_package = root.endswith("node_modules") or inner.startswith(("CMakeFiles/", "surefire-reports/"))
    return inner.count("/") == 1 and not in_package and _DOCUMENT.search(inner) is not None
