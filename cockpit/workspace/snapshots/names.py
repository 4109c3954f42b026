"""Turns the paths in traced calls into those of checkpoints, through symlinks as they were at the call."""

import os

from cockpit.protocol.values import SandboxInfo
from cockpit.system.symlinks import resolve
from cockpit.workspace.cursor import GitData
from cockpit.workspace.entries import ROOT, Tree, spell
from cockpit.workspace.places import below, in_workspace, link_target
from cockpit.workspace.trace.writes import Write

_MAX_LINKS = 100_000


class Names:
    def __init__(self) -> None:
        self.git_data: GitData | None = None
        self._links: dict[str, str] = {}
        """The targets of symlinks that the tree lacks; empty for one that it has and that is gone."""

    def resolve(self, write: Write, info: SandboxInfo, tree: Tree) -> Write:
        """To be called in order. A path that checkpoints do not cover stays absolute."""
        if write.kind == "open":
            return write._replace(path=self._covered(write.path, info))
        path = self._real(write.path, info, tree, last=write.kind in ("truncate", "alter"))
        source = self._real(write.source, info, tree) if write.source and write.kind != "symlink" else ""
        if write.kind == "symlink":
            self._set_link(path, write.source, tree)
        elif write.kind in ("rename", "remove"):
            self._set_link(path, self._link_at(source, tree) if source else "", tree)
            self._set_link(source, "", tree)
        return Write(write.order, write.kind, path, source)

    def tree_moved_on(self) -> None:
        self._links = {path: target for path, target in self._links.items() if path.startswith("/")}

    def _covered(self, path: str, info: SandboxInfo) -> str:
        if (inside := in_workspace(path, info)) is not None:
            return inside
        if self.git_data and (inside := below(path, spell(str(self.git_data.real)))) is not None:
            return spell(self.git_data.path) + ("" if inside == ROOT else f"/{inside}")
        return path

    def _real(self, traced: str, info: SandboxInfo, tree: Tree, *, last: bool = False) -> str:
        def link_at(step: str) -> str:
            text = self._link_at(path := self._covered(step, info), tree)
            return text and link_target(path, text, info)

        return self._covered(resolve(traced, link_at, last=last).real, info)

    def _link_at(self, path: str, tree: Tree) -> str:
        if (target := self._links.get(path)) is not None:
            return target
        entry = tree.get(path)
        return spell(os.fsdecode(entry.content)) if entry and entry.is_symlink else ""

    def _set_link(self, path: str, target: str, tree: Tree) -> None:
        if (target or self._link_at(path, tree)) and (path in self._links or len(self._links) < _MAX_LINKS):
            self._links[path] = target
