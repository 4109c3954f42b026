"""Tells a walk of a large workspace where to look, so that a command costs what it changed.

The kernel reports a change under the name that it was made by, and none that is made through a mapping. So
a file with other names, or one that a process has mapped or holds open, is always looked at. What can still
escape, such as a link that is made from outside, is caught because every so often a walk is whole.
"""

import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cockpit.system.notifications import CONTENTS, Notifications
from cockpit.workspace.cursor import GitData
from cockpit.workspace.entries import ROOT, join, split
from cockpit.workspace.snapshots.links import Named, leading_outside
from cockpit.workspace.snapshots.scan import Scope

WORTH_WATCHING = 5_000
"""Fewer paths than this are walked in a few milliseconds."""
_TRUSTED_SECONDS, _LOAD_OF_WHOLE_WALKS = 30.0, 0.02
_MAPPED = re.compile(rb"(?m)^\S+ .w.s \S+ \S+ \S+ +(/.*)$")


class Plan(NamedTuple):
    scope: Scope | None
    mark: int
    began: float


class Watcher:
    def __init__(self, workspace: Path, git_data: GitData | None) -> None:
        self._workspace = os.path.realpath(workspace)
        self._tops = {ROOT, git_data.path} if git_data else {ROOT}
        self._notifications = Notifications([workspace, *([git_data.real] if git_data else [])], CONTENTS)
        self._linked: dict[str, os.stat_result] = {}
        self._trusted_until = 0.0

    def keep_up(self) -> None:
        self._notifications.mark()

    def plan(self, also: Iterable[str] | None, *, stores: bool) -> Plan:
        """`also` are paths that may have changed unannounced; None if any may have."""
        mark, news = self._notifications.mark(), self._notifications.news()
        now = time.monotonic()
        if news is None or also is None or (stores and now > self._trusted_until):
            return Plan(None, mark, now)
        for path in (*also, *self._linked, *self._mapped()):
            folder, name = split(path)
            news.names.setdefault(folder, set()).add(name)
        for folder in list(news.names):
            while folder not in self._tops:
                folder, name = split(folder)
                if name in (names := news.names.setdefault(folder, set())):
                    break
                names.add(name)
        news.names.get(ROOT, set()).difference_update((".", ".."))
        return Plan(
            Scope(news.names, {join(*each) for each in news.fresh}, self._knows_every_name), mark, now
        )

    def watch(self, folder: str, descriptor: int) -> None:
        self._notifications.watch(folder, f"/proc/self/fd/{descriptor}")

    def settle(self, plan: Plan, linked: list[Named], *, walked: bool) -> None:
        """Once what the walk found is stored."""
        self._notifications.settle(plan.mark, walked=walked)
        self._linked = dict(linked)
        if walked:
            now = time.monotonic()
            self._trusted_until = now + max(_TRUSTED_SECONDS, (now - plan.began) / _LOAD_OF_WHOLE_WALKS)

    def distrust(self) -> None:
        self._notifications.lose()

    def close(self) -> None:
        self._notifications.close()

    def _knows_every_name(self, linked: list[Named]) -> bool:
        """A file that has gained a name may have its old one anywhere, and nothing is reported under that."""

        def is_as_before(path: str, now: os.stat_result) -> bool:
            was = self._linked.get(path)
            return was is not None and was.st_ino == now.st_ino and was.st_nlink >= now.st_nlink

        return all(is_as_before(*named) for names in leading_outside(linked) for named in names)

    def _mapped(self) -> Iterator[str]:
        """By the processes that work in the workspace. Asking all would take longer than a walk."""
        inside = os.fsencode(f"{self._workspace}/")
        for process in filter(bytes.isdigit, os.listdir(b"/proc")):
            with suppress(OSError):
                if (os.readlink(b"/proc/%b/cwd" % process) + b"/").startswith(inside):
                    with open(b"/proc/%b/maps" % process, "rb") as maps:
                        paths = _MAPPED.findall(maps.read())
                    yield from (os.fsdecode(path[len(inside) :]) for path in paths if path.startswith(inside))
