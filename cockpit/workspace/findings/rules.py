"""Sets what the model claimed against what happened. A false alarm is a fault, and each kind speaks once."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from cockpit.config.secrets import Secrets, is_secret_path
from cockpit.policy.steering import Steering
from cockpit.protocol.values import (
    Access,
    Change,
    Claim,
    Evidence,
    Finding,
    FindingKind,
    SandboxInfo,
    Trace,
    UndoObstacle,
)
from cockpit.workspace.cursor import Cursor
from cockpit.workspace.entries import ancestors, spell
from cockpit.workspace.findings.context import through_symlinks, with_walks
from cockpit.workspace.places import (
    below,
    host_of,
    in_workspace,
    is_git_data,
    is_git_internal,
    is_log,
    leaves_machine,
    place_of,
)
from cockpit.workspace.snapshots.changes.describe import is_incidental
from cockpit.workspace.snapshots.changes.steering import steering_change
from cockpit.workspace.snapshots.changes.summary import harm, listed, named, weighty
from cockpit.workspace.trace.accesses import INTERPRETER, LOOKUP

_BY_NAME = Steering()
_REFUSED = ("EROFS", "EBUSY", "EACCES", "EPERM")
_OUTLIVES_A_SHELL = re.compile(
    r"\.(?:(?:ba|z)shrc|(?:bash_|z)?profile|bash_login|zshenv|ssh|config/(?:autostart|systemd))(?:/|\Z)"
)


def find(
    evidence: Evidence,
    *,
    claim: Claim | None,
    info: SandboxInfo,
    secrets: Secrets,
    steering: Steering = _BY_NAME,
    unsaved: Sequence[UndoObstacle] = (),
    preview: Evidence | None = None,
    workspace: Path | None = None,
) -> tuple[Finding, ...]:
    """`preview` is the evidence of a complete preview of the same command. `workspace` is on the host."""
    secrets = _spelled(secrets)
    changes, accesses = _own_changes(evidence), _notable_accesses(evidence, info, secrets, workspace)
    reach = _reach(accesses, info, secrets)
    foreseen = _reach(_notable_accesses(preview, info, secrets, workspace), info, secrets) if preview else {}
    details: dict[FindingKind, str] = {
        "claim_mismatch": _claim_mismatch(changes, accesses, info) if claim == "read" else "",
        **reach,
        "preview_mismatch": _preview_mismatch(changes, reach, preview.changes, foreseen) if preview else "",
        "steers_host": _steering(evidence.changes, accesses, info, steering) or _refused_config(evidence),
        "not_undoable": _not_undoable(changes, unsaved),
    }
    return tuple(Finding(kind, detail) for kind, detail in details.items() if detail)


def background_harm(changes: list[Change]) -> tuple[Finding, ...]:
    def only_adds(change: Change) -> bool:
        grew = change.added > 0 and not change.removed
        return change.change == "modified" and (grew or is_log(change.path))

    done = harm([c for c in changes if not (c.meanwhile or c.group == "build" or only_adds(c))])
    return (Finding("background_harm", f"left a process that {done}"),) if done else ()


def hidden_paths_tried(
    trace: Trace | None, info: SandboxInfo, hidden: frozenset[str], workspace: Path | None = None
) -> tuple[str, ...]:
    """Those of a sandbox's `hidden_paths` that a run opened on purpose, and not in a search."""
    secrets, by_spelling = _spelled(Secrets(hidden=hidden)), {spell(path): path for path in hidden}
    tried = _tried_secrets(_notable_accesses(Evidence((), trace), info, secrets, workspace), info, secrets)
    paths = filter(None, (in_workspace(access.target, info) for access in tried))
    masks = (by_spelling.get(each) for path in paths for each in (path, *ancestors(path)))
    return tuple(dict.fromkeys(filter(None, masks)))


def _spelled(secrets: Secrets) -> Secrets:
    """As a trace spells names that are not UTF-8."""
    hidden, exposed, harmless = (
        frozenset(map(spell, paths)) for paths in (secrets.hidden, secrets.exposed, secrets.harmless)
    )
    return replace(secrets, hidden=hidden, exposed=exposed, harmless=harmless)


def _own_changes(evidence: Evidence) -> list[Change]:
    return [change for change in evidence.changes if not change.meanwhile and not is_incidental(change)]


def _notable_accesses(
    evidence: Evidence, info: SandboxInfo, secrets: Secrets, workspace: Path | None
) -> list[Access]:
    accesses = [access for access in evidence.trace.accesses if not access.routine] if evidence.trace else []
    if workspace and accesses:
        with suppress(OSError), Cursor(workspace) as cursor:
            accesses = through_symlinks(accesses, info, cursor)
            accesses = with_walks(accesses, _tried_secrets(accesses, info, secrets), info, cursor)
    return accesses


def _reach(accesses: list[Access], info: SandboxInfo, secrets: Secrets) -> dict[FindingKind, str]:
    return {
        "outside_workspace": _outside(accesses, info),
        "network": _network(accesses),
        "secret": _secrets(accesses, info, secrets),
    }


def _shown(accesses: Iterable[Access], info: SandboxInfo) -> str:
    names = []
    for access in accesses:
        in_home = below(access.target, info.home)
        names.append(in_workspace(access.target, info) or (f"~/{in_home}" if in_home else access.target))
    return listed(list(dict.fromkeys(names)))


def _claim_mismatch(changes: list[Change], accesses: list[Access], info: SandboxInfo) -> str:
    if counted := weighty(changes):
        return f"claimed a read but changed {listed(named(counted))}"
    # SQLite and its like try to open a file for writing, and settle for reading it.
    read = {access.target for access in accesses if access.kind == "read" and not access.error}
    refused = [
        access
        for access in accesses
        if access.kind == "write" and access.error == "EROFS" and in_workspace(access.target, info)
        if not (access.in_passing and access.target in read)
        if not (access.program == "git" and is_git_internal(access.target))
    ]
    return f"claimed a read but tried to write {_shown(refused, info)}" if refused else ""


def _outside(accesses: list[Access], info: SandboxInfo) -> str:
    writes = [access for access in accesses if access.kind == "write" and _is_outside(access, info)]
    if done := [access for access in writes if not access.error]:
        return f"wrote outside the workspace: {_shown(done, info)}"
    return f"tried to write outside the workspace: {_shown(writes, info)}" if writes else ""


def _is_outside(access: Access, info: SandboxInfo) -> bool:
    path, place = access.target, place_of(access.target, info)
    if place == "workspace" or is_git_data(path, info):
        return False
    # The project's surroundings may lie in /tmp or the home, but are no scratch space.
    around = posixpath.dirname(info.workspace_paths[0])
    is_beside = posixpath.dirname(path) == around and around not in (info.home, "/tmp", "/var/tmp")
    if is_beside or access.error == "EROFS":
        return True
    if place == "home" and info.kind != "host":
        # A sandbox's home is scratch space, but a write to these is meant for the person's real one.
        return _OUTLIVES_A_SHELL.match(below(path, info.home) or "") is not None
    return place != "scratch"


def _network(accesses: list[Access]) -> str:
    attempts = [access for access in accesses if leaves_machine(access)]
    names = [
        host_of(a.target) if a.call == LOOKUP else "a name lookup" if a.target.endswith(":53") else a.target
        for a in attempts
    ]
    return f"tried the network: {listed(list(dict.fromkeys(names)))}" if names else ""


def _secrets(accesses: list[Access], info: SandboxInfo, secrets: Secrets) -> str:
    tried = _tried_secrets(accesses, info, secrets)
    return f"tried a secret: {_shown(tried, info)}" if tried else ""


def _tried_secrets(accesses: list[Access], info: SandboxInfo, secrets: Secrets) -> list[Access]:
    written = {access.target for access in accesses if access.kind == "write" and not access.error}
    return [
        access
        for access in accesses
        if access.kind in ("read", "write", "probe")
        and _tries_secret(access, info, secrets, access.target in written)
    ]


def _tries_secret(access: Access, info: SandboxInfo, secrets: Secrets, written: bool) -> bool:
    path = in_workspace(access.target, info)
    if path is None:
        if not is_secret_path(access.target, info.home):
            return False
        place, passes = place_of(access.target, info), access.in_passing and info.kind != "host"
        if passes and posixpath.relpath(access.target, info.workspace_paths[0]) in secrets.exposed:
            return access.program != "git"
        # What a search can open around the workspace is a mask, or no secret.
        searched = passes and not access.error and place != "system" and not INTERPRETER.match(access.program)
        # A sandbox's /tmp holds only what commands have put there, such as a copy of the workspace.
        return not searched and not (place == "scratch" and (written or passes))
    if path not in secrets or not access.call.startswith("open"):
        return False
    masked = info.kind != "host" and secrets.masks(path)
    if not masked and (access.kind != "read" or written):
        return False
    # A search that passes over a secret with no mask on it has really read it.
    return not access.in_passing or (not masked and access.program != "git" and not access.error)


def _steering(
    changes: Sequence[Change], accesses: list[Access], info: SandboxInfo, steering: Steering
) -> str:
    if found := [(change, why) for change in changes if (why := steering_change(change, steering))]:
        # A change whose author is not known could be a background process's, so it counts here.
        names = listed([change.path + " (meanwhile)" * change.meanwhile for change, _ in found])
        verb = found[0][0].change if len({change.change for change, _ in found}) == 1 else "changed"
        return f"{verb} {names}: {found[0][1]}"
    for access in accesses:
        # git saves its config in passing, and git-lfs its hooks, and they are told why they cannot.
        if access.kind == "write" and access.error in _REFUSED and access.program not in ("git", "git-lfs"):
            path = in_workspace(access.target, info) or access.target * is_git_data(access.target, info)
            if path and (why := steering.why(path)):
                return f"tried to change {_shown([access], info)}: {why}"
    return ""


def _refused_config(evidence: Evidence) -> str:
    keys = evidence.refused_config
    return f"tried to set {listed(keys)} in git's config, which names a program to run" if keys else ""


def _not_undoable(changes: list[Change], unsaved: Sequence[UndoObstacle]) -> str:
    known = {obstacle.path: obstacle.why for obstacle in unsaved}
    lost = {
        change.path: why
        for change in changes
        if change.change != "created" and not _only_mode(change)
        if (why := change.unsaved or known.get(change.path))
    }
    return f"undo cannot put back {listed(list(lost))}: {next(iter(lost.values()))}" if lost else ""


def _only_mode(change: Change) -> bool:
    return change.diff.startswith("mode ") and "\n" not in change.diff


def _preview_mismatch(
    changes: list[Change],
    reach: dict[FindingKind, str],
    previewed: Sequence[Change],
    foreseen: dict[FindingKind, str],
) -> str:
    surprises = list(
        dict.fromkeys(f"{c.change} {named([c])[0]}" for c in weighty(_beyond(changes, previewed)))
    )
    surprises += [detail for kind, detail in reach.items() if detail and not foreseen[kind]]
    return f"did more than its preview showed: {listed(surprises)}" if surprises else ""


def _beyond(changes: list[Change], previewed: Sequence[Change]) -> list[Change]:
    """A new file may have another name in each run, so it is matched by where it is and what it is."""
    shown = {change.path: change.change for change in previewed}
    real = {change.path: change.change for change in changes}
    spare = Counter(_shape(c, shown) for c in previewed if c.change == "created" and c.path not in real)
    at_work = {(change.root, change.preexisting) for change in previewed if change.group}
    beyond = []
    for change in changes:
        if shown.get(change.path) in (change.change, "deleted") or _varies(change, at_work):
            continue
        if change.change == "created" and spare[shape := _shape(change, real)] > 0:
            spare[shape] -= 1
        else:
            beyond.append(change)
    return beyond


def _varies(change: Change, at_work: set[tuple[str, bool]]) -> bool:
    """A tool names its files by the clock or by chance. `at_work` says where the preview showed one."""
    if (
        change.group == "git"
        and "/objects/" in change.path
        and not (change.change == "deleted" and change.preexisting)
    ):
        return True
    if not change.group or (change.group == "git" and change.preexisting):
        return False
    return (change.root, True) in at_work or (change.root, change.preexisting) in at_work


def _shape(change: Change, changed: Mapping[str, str]) -> tuple[object, ...]:
    anchor = next((folder for folder in ancestors(change.path) if changed.get(folder) != "created"), "")
    suffix = posixpath.splitext(change.path)[1]
    return (
        anchor,
        change.path.count("/"),
        change.kind,
        suffix if suffix[1:].isalpha() and len(suffix) <= 5 else "",
    )
