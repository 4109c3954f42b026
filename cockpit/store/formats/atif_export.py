"""A session as a trajectory in the Agent Trajectory Interchange Format."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

import cockpit
from cockpit.protocol import events as ev
from cockpit.protocol.actions import arguments_of
from cockpit.protocol.encoding import timestamp
from cockpit.protocol.values import ToolCall
from cockpit.state import Command
from cockpit.state.records import with_files
from cockpit.store.formats.atif_schema import CommandExtra, HeldExtra
from cockpit.store.formats.json_text import LongText, stream
from cockpit.store.transcript import Transcript

SCHEMA_VERSION = "ATIF-v1.8"


@dataclass
class _Step:
    event: ev.Event
    commands: list[Command] = field(default_factory=list)


def write(transcript: Transcript) -> Iterator[str]:
    state, summary = transcript.state, transcript.summary
    assert state.started
    steps = _steps(transcript)
    about = {"version": 1, "title": state.title, "workspace": state.workspace, "outcome": summary.outcome}
    yield from stream(
        {
            "schema_version": SCHEMA_VERSION,
            "session_id": summary.id,
            "agent": {
                "name": "imported by cockpit" if summary.imported else "cockpit",
                "version": state.started.version or cockpit.__version__,
                "model_name": state.started.model,
            },
            "steps": (_step(transcript, step, number) for number, step in enumerate(steps, 1)),
            "final_metrics": {
                "total_prompt_tokens": state.input_tokens,
                "total_completion_tokens": state.output_tokens,
                "total_cost_usd": state.cost,
                "total_steps": len(steps),
            },
            "extra": {"cockpit": about},
        }
    )
    yield "\n"


def _steps(transcript: Transcript) -> list[_Step]:
    steps: list[_Step] = []
    reply = None
    for event in transcript.events:
        match event:
            case ev.PromptFixed() | ev.MessageQueued() | ev.NoteQueued() | ev.TokensSpent():
                steps.append(_Step(event))
            case ev.MessageWithdrawn():
                steps = [step for step in steps if step.event.seq != event.message]
            case ev.CommandProposed(by_person=True):
                pass  # It was no call of the agent's, and the note that follows tells of it.
            case ev.HistorySummarised():
                # Only an agent's step may have metrics, and the totals are the sum of those.
                steps += [_Step(ev.TokensSpent(event.usage, event.cost, at=event.at)), _Step(event)]
            case ev.ModelReplied():
                steps.append(reply := _Step(event))
            case ev.CommandProposed() if reply and any(call.id == event.call_id for call in _calls(reply)):
                reply.commands.append(transcript.state.command(event.n))
            case ev.CommandProposed():
                steps.append(_Step(event, [transcript.state.command(event.n)]))
    # The format wants at least one.
    return steps or [_Step(transcript.events[0])]


def _calls(step: _Step) -> tuple[ToolCall, ...]:
    if isinstance(event := step.event, ev.CommandProposed):
        arguments = arguments_of(event.file) if event.file else {"command": event.command}
        return (ToolCall(event.call_id, event.tool, msgspec.json.encode(arguments).decode()),)
    return event.calls if isinstance(event, ev.ModelReplied) else ()


def _step(transcript: Transcript, step: _Step, number: int) -> dict[str, Any]:
    event = step.event
    fields: dict[str, Any] = {"step_id": number, "timestamp": timestamp(event.at), "source": "system"}
    match event:
        case ev.PromptFixed():
            fields["message"] = str(_object(transcript.body(event)).get("system", ""))
        case ev.MessageQueued():
            fields |= {"source": "user", "message": with_files(event.text, event.files)}
        case ev.NoteQueued():
            fields["message"] = event.text
        case ev.HistorySummarised():
            fields["message"] = f"The agent goes on from this summary.\n\n{event.summary}"
        case ev.ModelReplied():
            fields |= _reply(event)
        case ev.TokensSpent():
            fields |= {"source": "agent", "message": "", "metrics": _metrics(event)}
        case ev.CommandProposed():
            fields |= {"source": "agent", "message": ""}
        case _:
            fields["message"] = "Nothing was said in this session."
    if calls := _calls(step):
        fields["tool_calls"] = [
            {"tool_call_id": call.id, "function_name": call.name, "arguments": _object(call.arguments)}
            for call in calls
        ]
    if step.commands:
        fields["observation"] = {"results": (_result(transcript, command) for command in step.commands)}
    return fields


def _reply(event: ev.ModelReplied) -> dict[str, Any]:
    return {
        "source": "agent",
        "message": event.text,
        "model_name": event.model,
        "reasoning_content": event.reasoning or None,
        "metrics": _metrics(event),
    }


def _metrics(event: ev.ModelReplied | ev.TokensSpent) -> dict[str, Any]:
    return {
        "prompt_tokens": event.usage.input_tokens,
        "completion_tokens": event.usage.output_tokens,
        "cached_tokens": event.usage.cache_read_tokens,
        "cost_usd": event.cost,
    }


def _object(text: str) -> dict[str, Any]:
    """A model can write arguments that are not a JSON object, and ATIF takes nothing else."""
    try:
        return msgspec.json.decode(text or "{}", type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        return {"unparsed": text}


def _held(transcript: Transcript, command: Command) -> HeldExtra | None:
    held, answer, end = command.held, command.decision, command.hold_end
    if held is None:
        return None
    return HeldExtra(
        harms=held.harms,
        summary=held.changes,
        evidence=transcript.evidence(held),
        exit_code=held.exit_code,
        stopped=held.stopped,
        left=held.left,
        background=command.held_later,
        approved=answer.approved if answer else None,
        decided_by=answer.by if answer else None,
        decision_reason=answer.reason if answer else "",
        applied=bool(end and end.applied),
        reason=end.reason if end else "It had no answer yet when it was exported",
    )


def _result(transcript: Transcript, command: Command) -> dict[str, Any]:
    judgement, decision, ended = command.judgement, command.run_decision, command.ended
    extra = CommandExtra(
        command=command.proposal.command,
        file=command.proposal.file,
        edited_to=command.text if command.edited else None,
        purpose=command.proposal.purpose,
        claim=command.proposal.claim,
        verdict=judgement.verdict if judgement else None,
        reason=judgement.reason if judgement else "",
        approved=decision.approved if decision else None,
        decided_by=decision.by if decision else None,
        decision_reason=decision.reason if decision else "",
        timeout=command.timeout,
        state=command.state,
        exit_code=ended.exit_code if ended else None,
        duration_seconds=ended.duration if ended else None,
        note=ended.note if ended else "",
        summary=command.effects.changes if command.effects else None,
        evidence=transcript.evidence(command.effects),
        findings=command.real_findings,
        undone=command.undone,
        held=_held(transcript, command),
    )
    return {
        "source_call_id": command.proposal.call_id,
        "content": transcript.body(ended) if ended else None,
        "extra": {
            "cockpit": msgspec.structs.asdict(extra) | {"output": LongText(transcript.output(command))}
        },
    }
