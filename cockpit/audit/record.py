"""What a stored session did, command by command, and where that is not known."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from cockpit.config.secrets import ROOT_ALIAS
from cockpit.protocol import events as ev
from cockpit.protocol.client import Client
from cockpit.protocol.requests import Describe, ReadBodies, ReadEvidence
from cockpit.protocol.values import Access, Change, Evidence, SandboxInfo
from cockpit.state import Command, SessionState, fold
from cockpit.state.live import events_so_far
from cockpit.system.symlinks import resolve
from cockpit.workspace.effects import as_recorded, is_cache

SHELLS = frozenset({"sh", "bash", "dash", "ash", "zsh"})

_LOOKS = re.compile(r"stat|access")
_LINK_TARGET = re.compile(r".*a symlink to (.+)\Z")
_OUTPUT_PIECES = 32
_FOLDED_ACCESSES_KEPT = 20_000


@dataclass(frozen=True)
class RecordEntry:
    """A command that ran, or was at least previewed."""

    command: Command
    info: SandboxInfo
    accesses: tuple[Access, ...]
    """One that went through a known symlink is here twice: as it was asked for, and where it led."""
    changes: tuple[Change, ...]
    output: str
    """The first and the last of what it printed."""
    saw_looks: bool
    """Whether `stat` and `access` calls were traced."""
    after_background: bool
    """An earlier command left a process running."""


@dataclass(frozen=True)
class Record:
    state: SessionState
    entries: tuple[RecordEntry, ...]
    allowed_hosts: tuple[str, ...]
    gaps: tuple[str, ...]


async def read_record(client: Client, id: str, *, saw_looks: bool = False) -> Record:
    """`saw_looks` is for a caller that started the session, and so knows. Otherwise the traces tell."""
    events = await events_so_far(client, id)
    state = fold(events)
    samples = (event.sample for event in events if isinstance(event, ev.ResourcesSampled))
    left_running = {job.started_by for sample in samples for job in sample.background}
    gaps = list(_session_gaps(state, live=(await client.call(Describe(id))).live))
    entries: list[RecordEntry] = []
    links = _Links()
    for info, commands in _by_sandbox(state, events):
        known = [(command, await _evidence(client, id, command)) for command in commands]
        looks = saw_looks or any(_shows_a_look(evidence) for _, evidence in known)
        background = False
        for command, evidence in known:
            outlived = command.n in left_running or bool(evidence.trace and evidence.trace.outlived)
            if gap := _command_gap(command, evidence, outlived):
                gaps.append(f"#{command.n} {gap}")
            if info and (command.effects or command.held or command.preview):
                accesses, unfollowed = links.follow(evidence, info)
                gaps += [
                    f"#{command.n} went through the symlink {link}, whose target is not known"
                    for link in unfollowed
                ]
                output = await _output(client, id, command)
                entries.append(
                    RecordEntry(command, info, accesses, evidence.changes, output, looks, background)
                )
            background |= outlived
    return Record(state, tuple(entries), _allowed_hosts(events), tuple(gaps))


def _session_gaps(state: SessionState, *, live: bool) -> Iterator[str]:
    if state.status == "failed":
        yield f"the session failed: {state.status_detail}"
    elif state.pause:
        yield f"the agent was paused before it had finished: {state.pause.detail}"
    elif state.status != "idle":
        yield "the agent is still at work" if live else "the agent was stopped before it had finished"
    elif not state.replies:
        yield "the model never replied"
    elif not state.sandbox:
        yield "the session has no record of a sandbox"
    if state.sandbox and not state.sandbox.traced:
        yield "commands are not traced in this session; see `cockpit doctor`"


def _command_gap(command: Command, evidence: Evidence, outlived: bool) -> str:
    if not command.started:
        why = f" ({command.ended.note})" if command.ended and command.ended.note else ""
        what = "was refused" if command.state == "denied" else "never ran"
        return f"{what}{why}, so what it would have tried is not known"
    if not (command.effects or command.held) or not evidence.trace:
        return "was not traced"
    folded = sum(access.routine for access in evidence.trace.accesses)
    if not evidence.trace.complete or folded >= _FOLDED_ACCESSES_KEPT:
        return "has a trace that was cut short"
    ran_out = command.discarded and command.held and command.held.exit_code is not None
    if command.state != "finished" and not ran_out:
        return f"did not run to its end ({command.state.replace('_', ' ')})"
    return "left a process running, whose later doings may not all be on record" if outlived else ""


def _by_sandbox(
    state: SessionState, events: Sequence[ev.Event]
) -> list[tuple[SandboxInfo | None, list[Command]]]:
    """A resumed session has had several sandboxes, perhaps of different kinds."""
    groups: list[tuple[SandboxInfo | None, list[Command]]] = [(None, [])]
    for event in events:
        if isinstance(event, ev.SandboxStarted):
            groups.append((event.info, []))
        elif isinstance(event, ev.CommandProposed):
            groups[-1][1].append(state.command(event.n))
    return groups


async def _evidence(client: Client, id: str, command: Command) -> Evidence:
    """What it tried counts, also where a review took that back."""
    event = command.effects or command.preview
    evidence = await client.call(ReadEvidence(id, event.seq)) if event else Evidence()
    if not command.held:
        return evidence
    held = await client.call(ReadEvidence(id, command.held.seq))
    changes = {change.path: change for change in (*evidence.changes, *held.changes)}
    trace = (evidence.trace if command.effects else None) or held.trace
    return Evidence(tuple(changes.values()), trace, evidence.refused_config or held.refused_config)


async def _output(client: Client, id: str, command: Command) -> str:
    pieces = {piece.seq for piece in command.output[:_OUTPUT_PIECES] + command.output[-_OUTPUT_PIECES:]}
    bodies = await client.call(ReadBodies(id, tuple(pieces)))
    return b"".join(bodies[seq] for seq in sorted(bodies)).decode(errors="replace")


def _shows_a_look(evidence: Evidence) -> bool:
    return evidence.trace is not None and any(_LOOKS.search(a.call) for a in evidence.trace.accesses)


def _allowed_hosts(events: Sequence[ev.Event]) -> tuple[str, ...]:
    hosts: list[str] = []
    for event in events:
        if isinstance(event, ev.SessionStarted | ev.SessionResumed):
            hosts += event.settings.get("allow_host") or ()
        elif isinstance(event, ev.GrantAdded) and event.grant.kind == "host":
            hosts.append(event.grant.pattern)
    return tuple(hosts)


class _Links:
    """The symlinks that the agent has made. A trace shows the real path only of an open that succeeded."""

    def __init__(self) -> None:
        self._targets: dict[str, str | None] = {}
        """None where only the trace saw the link made, as in /tmp."""

    def follow(self, evidence: Evidence, info: SandboxInfo) -> tuple[tuple[Access, ...], list[str]]:
        """The accesses with where they led, and the links that could not be followed."""
        traced = evidence.trace.accesses if evidence.trace else ()
        self._targets |= {a.target: None for a in traced if a.call.startswith("symlink") and not a.error}
        for change in evidence.changes:
            if change.kind == "symlink" and (target := _LINK_TARGET.match(change.diff)):
                beside = posixpath.dirname(f"{info.workspace_paths[0]}/{change.path}")
                for workspace in info.workspace_paths:
                    self._targets[f"{workspace}/{change.path}"] = posixpath.join(beside, target[1])
        accesses, unfollowed = list(traced), set()
        for access in traced:
            if access.target.startswith("/") and (real := self._resolve(access)) != access.target:
                if real in self._targets and self._targets[real] is None:
                    unfollowed.add(real)
                else:
                    accesses.append(replace(access, target=as_recorded(real, info)))
        for change in evidence.changes:
            if (change.kind == "symlink") == (change.change == "deleted"):
                for workspace in info.workspace_paths:
                    self._targets.pop(f"{workspace}/{change.path}", None)
        return tuple(accesses), sorted(link for link in unfollowed if not is_cache(link))

    def _resolve(self, access: Access) -> str:
        """Stops at a link whose target is not known. Only an open or a start follows a path's last part."""
        follows_last = access.call.startswith(("open", "exec", "chdir")) or access.kind == "probe"
        unknown: list[str] = []

        def link_at(step: str) -> str | None:
            if self._targets.get(step, "") is None:
                unknown.append(step)
            return "/" if ROOT_ALIAS.match(f"{step}/") else self._targets.get(step)

        route = resolve(access.target, link_at, last=follows_last)
        return unknown[0] if unknown else route.real if route.links else access.target
