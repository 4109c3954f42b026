"""The audit record: one JSON object for each command."""

import asyncio
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from cockpit.protocol.actions import arguments_of
from cockpit.protocol.encoding import timestamp
from cockpit.protocol.values import AccessKind, Evidence, Trace
from cockpit.state import Command
from cockpit.store.masking import mask, mask_pieces
from cockpit.store.store import Store

BodyReader = Callable[[int], bytes]

_TRACE_LISTS: dict[str, AccessKind] = {
    "read": "read",
    "written": "write",
    "executed": "exec",
    "connections": "connect",
}


async def audit_record(store: Store, id: str, command: Command) -> dict[str, Any]:
    evidence = await store.evidence(id, command.effects.seq) if command.effects else Evidence()
    held = await store.evidence(id, command.held.seq) if command.held else Evidence()
    body = (await store.bodies(id, [event.seq for event in command.output])).__getitem__
    return await asyncio.to_thread(
        lambda: record_of(command, evidence, held) | {"output": "".join(output_of(command, body))}
    )


def record_of(command: Command, evidence: Evidence, held: Evidence) -> dict[str, Any]:
    """The record, masked, with an empty `output`. What is not known is null."""
    judgement, ended = command.judgement, command.ended
    decision = command.run_decision if command.held_later else command.decision
    trace = evidence.trace or held.trace
    others = [c.path for c in evidence.changes if c.meanwhile and not c.doubt] if evidence.trace else []
    own = [c for c in evidence.changes if not (others and c.meanwhile and not c.doubt)]
    authors = {
        "changed_in_background": [change.path for change in own if change.background],
        "changed_by_others": others,
        "author_unknown": [change.path for change in own if change.doubt in ("shared", "unwatched")],
    }
    record = {
        "n": command.n,
        "timestamp": timestamp(command.proposal.at),
        "tool": command.proposal.tool,
        **({"by_person": True} if command.proposal.by_person else {}),
        "command": command.text,
        "purpose": command.proposal.purpose,
        "claim": command.proposal.claim,
        "verdict": judgement.verdict if judgement else None,
        "reason": judgement.reason if judgement else None,
        "decided_by": decision.by if decision else None,
        "state": command.state,
        "exit_code": ended.exit_code if ended else None,
        "duration_seconds": None if ended is None or ended.duration is None else round(ended.duration, 6),
        "output": "",
        "changes": [{"path": change.path, "change": change.change} for change in own],
        "trace": _trace_record(trace) if trace else None,
        "findings": command.real_findings,
        "undone": command.undone,
    } | {name: paths for name, paths in authors.items() if paths}
    if call := command.proposal.file:
        record["arguments"] = arguments_of(call)
    if command.held:
        record["held"] = {
            "harms": command.held.harms,
            "applied": command.hold_end and command.hold_end.applied,
            "decided_by": command.decision and command.decision.by,
            "exit_code": command.held.exit_code,
            "background": command.held_later,
            "changes": [{"path": c.path, "change": c.change} for c in held.changes if not c.meanwhile],
            "not_taken_back": [each.path for each in command.held.left],
        }
    return msgspec.json.decode(mask(msgspec.json.encode(record).decode()), type=dict[str, Any])


def output_of(command: Command, body: BodyReader) -> Iterator[str]:
    """All that is stored of the command's output, masked, with a line where some was left out."""
    pieces = mask_pieces(body(event.seq).decode(errors="replace") for event in command.output)
    for event, piece in zip(command.output, pieces, strict=True):
        yield f"\n[{event.gap:,} bytes left out]\n{piece}" if event.gap else piece


def _trace_record(trace: Trace) -> dict[str, Any]:
    record: dict[str, Any] = {
        name: list(dict.fromkeys(access.target for access in trace.accesses if access.kind == kind))
        for name, kind in _TRACE_LISTS.items()
    }
    return record if trace.complete else record | {"incomplete": True}
