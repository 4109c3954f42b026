"""Says what the sandbox kept from a command: a secret, or a file outside the project. Blocks.

A command chooses what it tries and what it prints, so a need is only ever an offer to the person.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from cockpit.config.secrets import is_secret_path
from cockpit.protocol.values import Access, Need, NeedKind, Trace
from cockpit.state.describe import describe_need
from cockpit.workspace.findings.rules import hidden_paths_tried
from cockpit.workspace.places import in_workspace, is_git_data
from cockpit.workspace.sandbox import RunRequest, Sandbox
from cockpit.workspace.sandbox.filesystem import outermost
from cockpit.workspace.sandbox.repository import repository_of

_MOST_NEEDS = 3
_MOST_PATHS = 200
_REFUSED = ("EROFS", "EACCES", "ENOENT", "EBUSY")
_NOT_FOUND = re.compile(
    r"(?i)No such file|ENOENT|not found|n[o']t exist|(not|n't) (find|open|locate)|NoSuchFile"
    r"|not appear to be a git|alternate object path"
)
_READ_ONLY = re.compile(r"Read-only file system|EROFS")
_PATH = re.compile(r"""['"‘`]([^'"’`]*/[^'"’`]*)['"’`]|([^\s'"‘’`:(),]*/[^\s'"‘’`:(),]*)""")
_WORD = re.compile(r"""[^\s'"‘’`:(),]+""")
_MANIFESTS = frozenset({"Cargo.toml", "package.json", "pyproject.toml", "setup.py", "go.mod", "pom.xml"})
_SEARCHERS = frozenset({"grep", "rg", "ag", "git", "find", "tar", "cp", "rsync"})
_GIT_FAILURES = {
    r"gpg failed to sign|unable to sign the tag|user\.signingkey|failed to write commit object": (
        "git could not sign, because signing keys stay outside the sandbox. Commit with `--no-gpg-sign` (tag "
        "with `--no-sign`); the person can sign afterwards with `git commit --amend --no-edit -S`"
    ),
    r"could not read (Username|Password) for": (
        "git has no credentials in the sandbox, so the person must run this in their own terminal"
    ),
    r"could not write config file .*Device or resource busy": (
        "in a container, this subcommand cannot save git's config; set the key with `git config`"
    ),
}


@dataclass
class Shortfall:
    needs: list[Need] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    """For the model."""
    notes: list[str] = field(default_factory=list)
    """For the person and the model, where no key would help."""


def shortfall(
    sandbox: Sandbox, workspace: Path, request: RunRequest, trace: Trace | None, output: str
) -> Shortfall:
    if sandbox.info.kind == "host":
        return Shortfall()
    run, found = _Run(sandbox, workspace, request, trace, output), Shortfall()
    wanted = [*run.secrets(), *run.writes(), *run.reads()]
    found.needs = [need for need in dict.fromkeys(wanted) if sandbox.can_allow(need)][:_MOST_NEEDS]
    found.remarks = [
        f"It needs {describe_need(need)}. Only the person can allow that." for need in found.needs
    ]
    if stayed := next(run.private_writes(), None):
        found.notes.append(f"it wrote {stayed} in the sandbox only, and not on this machine")
    if not request.read_only:
        if fixed := next(run.secrets_in_the_way(), None):
            found.notes.append(f"{fixed} is a hidden secret, so it cannot be moved or removed")
        found.notes += [note for said, note in _GIT_FAILURES.items() if re.search(said, output)]
    return found


@dataclass
class _Run:
    sandbox: Sandbox
    workspace: Path
    request: RunRequest
    trace: Trace | None
    output: str

    def secrets(self) -> Iterator[Need]:
        sandbox, hidden = self.sandbox, self.sandbox.hidden_paths
        if self.trace and hidden:
            tried = hidden_paths_tried(self.trace, sandbox.info, hidden, self.workspace)
        else:
            words = set(re.findall(r"[\w.-]+", self.request.command))
            tried = tuple(path for path in sorted(hidden) if os.path.basename(path) in words)
        paths = [self.workspace / path for path in (*tried, *self.secrets_in_the_way(of="git"))]
        for access in self._outside("read"):
            named = not access.in_passing or access.program not in _SEARCHERS
            paths += [path] if named and sandbox.hides(path := Path(access.target)) else []
        return (Need("secret", str(path)) for path in paths)

    def secrets_in_the_way(self, of: str | None = None) -> Iterator[str]:
        for access in self.trace.accesses if self.trace else ():
            is_busy = access.error == "EBUSY" and of in (None, access.program)
            if is_busy and (path := in_workspace(access.target, self.sandbox.info)):
                yield from {path} & self.sandbox.hidden_paths

    def writes(self) -> Iterator[Need]:
        if self.request.read_only:
            return
        tried = list(self._outside("write"))
        # A program may first open its lock file, and make it only when that fails.
        made = {access.target for access in tried if not access.error}
        refused = [Path(a.target) for a in tried if a.error in _REFUSED and a.target not in made]
        paths = [*refused, *self._refused_behind_links()] if self.trace else self._named_in(_READ_ONLY)
        places = filter(None, map(self._place_to_write, [*paths, *self.private_writes()][:_MOST_PATHS]))
        for place in outermost(places):
            if not is_secret_path(str(place), self.sandbox.info.home):
                yield Need("write", str(place))

    def private_writes(self) -> Iterator[Path]:
        """Those that seemed to succeed, but were meant for this machine. A program's own files were not."""
        home = Path(self.sandbox.info.home)
        for access in self._outside("write"):
            path = Path(access.target)
            if access.error or self.sandbox.shows(path) or home != Path.home().resolve():
                continue
            beside = path.parent == self.workspace.parent and len(path.parts) > 3
            in_home = home in path.parents and not path.relative_to(home).parts[0].startswith(".")
            if beside or in_home or (home in path.parents and not access.in_passing and os.path.isfile(path)):
                yield path

    def reads(self) -> Iterator[Need]:
        """A program looks for many files that it can do without, so only those that it complains of count."""
        complaints = "\n".join(filter(_NOT_FOUND.search, self.output.splitlines()))
        if not complaints:
            return
        missed = (
            Path(a.target) for kind in ("read", "probe", "exec") for a in self._outside(kind) if a.error
        )
        written = {*(Path(access.target) for access in self._outside("write")), *self._refused_behind_links()}
        named = [path for path in missed if path.name in self.output and not path.name.startswith(".")]
        for path in [*self._named_in(_NOT_FOUND), *named][:_MOST_PATHS]:
            real = Path(os.path.realpath(path))
            if path in written or self.sandbox.shows(real) or not os.access(real, os.R_OK):
                continue
            is_secret = any(is_secret_path(str(each), self.sandbox.info.home) for each in (real, path))
            kind: NeedKind = "secret" if is_secret else "read"
            yield Need(kind, str(real.parent if real.name in _MANIFESTS else real))

    def _outside(self, kind: str) -> Iterator[Access]:
        info = self.sandbox.info
        notable = (a for a in self.trace.accesses if a.kind == kind and not a.routine) if self.trace else ()
        return (a for a in notable if not in_workspace(a.target, info) and not is_git_data(a.target, info))

    def _named_in(self, complaint: re.Pattern[str]) -> list[Path]:
        lines = filter(complaint.search, self.output.replace("\0", "").splitlines())
        text = "\n".join(line[:2000] for line in islice(lines, _MOST_PATHS))
        folder = os.path.join(self.sandbox.cwd, self.request.cwd or "")
        words = [quoted or bare for line in text.splitlines() for quoted, bare in _PATH.findall(line)]
        words += [word for word in set(_WORD.findall(text)) if os.path.islink(os.path.join(folder, word))]
        paths = (os.path.normpath(os.path.join(folder, word)) for word in words)
        return list(filter(None, map(self._leading_out, paths)))

    def _refused_behind_links(self) -> list[Path]:
        accesses = self.trace.accesses if self.trace else ()
        refused = (a.target for a in accesses if a.kind == "write" and a.error in _REFUSED and not a.routine)
        inside = (path for path in refused if in_workspace(path, self.sandbox.info))
        return list(filter(None, map(self._leading_out, islice(inside, _MOST_PATHS))))

    def _leading_out(self, path: str) -> Path | None:
        """On the host, if it lies outside the workspace or a symlink there leads out."""
        if (inner := in_workspace(path, self.sandbox.info)) is None:
            return Path(path)
        stays = Path(os.path.realpath(self.workspace / inner)).is_relative_to(self.workspace)
        return None if stays else self.workspace / inner

    def _place_to_write(self, path: Path) -> Path | None:
        """Its folder, since programs save by renaming, and the whole repository for a part of that."""
        real = Path(os.path.realpath(path))
        repository = repository_of(self.workspace)
        if repository and real.is_relative_to(repository.top):
            return repository.top
        folder = next(parent for parent in real.parents if os.path.isdir(parent)) if real.name else real
        places = (place for place in (folder, real) if self.sandbox.can_allow(Need("write", str(place))))
        return next((place for place in places if os.access(place, os.W_OK)), None)
