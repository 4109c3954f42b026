"""An ATIF trajectory as Cockpit's events.

It records only what the source says. A command gets a verdict, a decision, an exit code or effects
from Cockpit's own `extra` alone, and a notice says what had to be filled in.
"""

import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime

import msgspec

from cockpit.protocol import events as ev
from cockpit.protocol.values import EndState, Judgement, ToolCall, TraceStatus, Usage
from cockpit.state import wording
from cockpit.store.formats import json_bytes
from cockpit.store.formats.atif_schema import (
    AtifCall,
    AtifResult,
    AtifStep,
    CommandExtra,
    Content,
    HeldExtra,
    Metrics,
    Outline,
    SessionExtra,
    Trajectory,
    text_of,
)
from cockpit.store.formats.builder import NO_RESULT, EventBuilder
from cockpit.store.recording import BadRecording, Recorded

_SHELL_TOOL = re.compile("bash|shell|terminal|command|exec|cmd", re.IGNORECASE)
_COMMAND_ARGUMENTS = ("command", "cmd", "keystrokes", "commands")
_LARGE = 1024**2
_TAKEN = msgspec.Raw()
_decode_outline = msgspec.json.Decoder(Outline, strict=False).decode
_decode_step = msgspec.json.Decoder(AtifStep, strict=False).decode


@dataclass
class _Survey:
    """Of all the steps."""

    first_time: float | None = None
    untimed: int = 0
    tokens: int = 0
    model: str | None = None


def read(content: bytearray, fallback_title: str) -> Iterator[Recorded]:
    """`content` is changed, and may be emptied."""
    trajectory = _decode(content)
    if not re.fullmatch(r"ATIF-v1(\.\d+)*", trajectory.schema_version.strip(), re.IGNORECASE):
        raise BadRecording(
            f"it is {trajectory.schema_version[:40]!r}, and Cockpit reads ATIF-v1", "Convert it."
        )
    if not (steps := trajectory.steps):
        raise BadRecording("it has no steps")
    builder = _AtifBuilder(trajectory, _survey(steps))
    builder.begin(fallback_title)
    if max(map(len, steps)) > len(content) // 16:
        # Steps this large need the file's room, so each gets a copy that goes when it has been read.
        steps[:] = [step.copy() for step in steps]
        trajectory.subagent_trajectories = None
        content.clear()
    for index in range(len(steps)):
        with _inside(index):
            yield from builder.step(_take(steps, index))
    builder.add(ev.SessionClosed())
    yield from builder.take()


def _decode(content: bytearray) -> Trajectory:
    json_bytes.replace_lone_surrogates(content)
    try:
        return msgspec.json.decode(content, type=Trajectory, strict=False)
    except msgspec.ValidationError as error:
        raise BadRecording(f"it is JSON, but not an ATIF trajectory: {error}") from None
    except msgspec.DecodeError as error:
        fault = json_bytes.syntax_fault(content, error)
    if not json_bytes.replace_non_numbers(content):
        raise BadRecording(fault)
    return _decode(content)


@contextmanager
def _inside(index: int) -> Iterator[None]:
    try:
        yield
    except msgspec.DecodeError as error:
        raise BadRecording(f"it is JSON, but not an ATIF trajectory: in step {index + 1}: {error}") from None


def _take(steps: list[msgspec.Raw], index: int) -> AtifStep:
    raw, steps[index] = steps[index], _TAKEN
    return _decode_step(raw)


def _survey(steps: list[msgspec.Raw]) -> _Survey:
    survey = _Survey()
    for index, raw in enumerate(steps):
        with _inside(index):
            step = _decode_outline(raw)
        if step.step_id != index + 1:
            raise BadRecording(f"step {index + 1} is missing or out of order")
        if (at := _time(step)) is None:
            survey.untimed += 1
        elif survey.first_time is None:
            survey.first_time = at
        if step.metrics:
            survey.tokens += (step.metrics.prompt_tokens or 0) + (step.metrics.completion_tokens or 0)
        survey.model = survey.model or step.model_name
    return survey


def _time(step: Outline) -> float | None:
    if not step.timestamp:
        return None
    try:
        moment = datetime.fromisoformat(step.timestamp.strip())
    except ValueError:
        raise BadRecording(
            f"step {step.step_id} has the time {step.timestamp[:40]!r}, which is not ISO 8601"
        ) from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _caveats(trajectory: Trajectory, survey: _Survey, of_times: list[str]) -> list[str]:
    caveats = [f"Imported from a trajectory of {trajectory.agent.name} {trajectory.agent.version}."]
    caveats += of_times
    if totals := trajectory.final_metrics:
        tokens = (totals.total_prompt_tokens or 0) + (totals.total_completion_tokens or 0)
        if tokens > survey.tokens:
            total = f"{tokens:,} tokens, {wording.dollars(totals.total_cost_usd)}"
            caveats.append(f"Totals here are the sum of its steps. It reports more: {total}.")
    if embedded := len(trajectory.subagent_trajectories or ()):
        caveats.append(f"The steps of {wording.count(embedded, 'subagent')} inside it are not imported.")
    if trajectory.continued_trajectory_ref:
        caveats.append(f"It goes on in {trajectory.continued_trajectory_ref}.")
    return caveats + ([f"Its notes: {trajectory.notes}"] if trajectory.notes else [])


def _command_text(call: AtifCall) -> str:
    """A shell tool's command, whatever the tool is called; any other call as its name and arguments."""
    arguments = call.arguments
    if _SHELL_TOOL.search(call.function_name) or len(arguments) == 1:
        for name in _COMMAND_ARGUMENTS:
            value = msgspec.json.decode(arguments[name]) if name in arguments else None
            if isinstance(value, str) and value.strip():
                return value.removesuffix("\n")
            if isinstance(value, list) and value and all(isinstance(word, str) for word in value):
                return "\n".join(value) if name == "commands" else shlex.join(value)
    return (
        (b"%b %b" % (call.function_name.encode(), _arguments_json(call) if arguments else b""))
        .rstrip()
        .decode()
    )


def _arguments_json(call: AtifCall) -> bytes:
    arguments = {name: _compact(value) for name, value in call.arguments.items()}
    return msgspec.json.encode(arguments)


def _compact(value: msgspec.Raw) -> object:
    """A large value is only stripped of its spaces: decoded, it could take twenty times the room."""
    if len(value) > _LARGE and not json_bytes.is_text(value):
        return msgspec.Raw(msgspec.json.format(value, indent=-1))
    return msgspec.json.decode(value)


class _AtifBuilder(EventBuilder):
    def __init__(self, trajectory: Trajectory, survey: _Survey) -> None:
        super().__init__(survey.first_time, len(trajectory.steps))
        self._trajectory = trajectory
        self._survey = survey
        self._model = trajectory.agent.model_name or survey.model or "unknown model"

    def begin(self, fallback_title: str) -> None:
        extra = self._trajectory.extra
        about = (extra and extra.cockpit) or SessionExtra()
        self.add(ev.SessionStarted("", about.title or fallback_title, about.workspace, self._model))
        for caveat in _caveats(self._trajectory, self._survey, self.time_caveats(self._survey.untimed)):
            self.add(ev.NoticeRaised("cockpit", caveat))

    def step(self, step: AtifStep) -> Iterator[Recorded]:
        self.start_step(_time(step))
        message, calls = text_of(step.message), step.tool_calls or []
        if step.source == "agent":
            self._reply(step, message, calls)
        elif step.source == "user":
            self.add(ev.MessageQueued(message))
        elif message:
            self.add(ev.NoteQueued(message))
        yield from self.take()
        results = list(step.observation.results) if step.observation else []
        shared = len(calls) > 1 and any(result.source_call_id is None for result in results)
        for index, call in enumerate(calls, 1):
            own = _take_results(results, call, calls[index:])
            if extra := next((r.extra.cockpit for r in own if r.extra and r.extra.cockpit), None):
                self._own_command(call, extra, _content(own[0]))
            else:
                self._foreign_command(call, own, shared=shared)
        for result in results:
            self.add(ev.NoteQueued(_result_text(result).decode()))
        yield from self.take()

    def _reply(self, step: AtifStep, message: str, calls: list[AtifCall]) -> None:
        metrics = step.metrics or Metrics(cost_usd=0.0 if step.is_copied_context else None)
        usage = Usage(metrics.prompt_tokens or 0, metrics.completion_tokens or 0, metrics.cached_tokens or 0)
        made = tuple(
            ToolCall(call.tool_call_id, call.function_name, _arguments_json(call).decode()) for call in calls
        )
        model, reasoning = step.model_name or self._model, step.reasoning_content or ""
        self.add(ev.TurnStarted())
        self.add(
            ev.ModelReplied(
                model, message, reasoning, made, "calls" if calls else "done", usage, metrics.cost_usd
            )
        )

    def _foreign_command(self, call: AtifCall, results: list[AtifResult], *, shared: bool) -> None:
        n = self.next_command()
        self.add(ev.CommandProposed(n, call.tool_call_id, _command_text(call), call.function_name))
        output = b"\n".join(map(_result_text, results))
        self.add_output(n, output)
        if shared:
            self.add(ev.CommandEnded(n, "finished", note="the source gives one result for several calls"))
        elif results:
            self.add(ev.CommandEnded(n, "finished"), output)
        else:
            self.add(ev.CommandEnded(n, "interrupted", note=NO_RESULT))

    def _own_command(self, call: AtifCall, extra: CommandExtra, result: bytes) -> None:
        n = self.next_command()
        self.add(
            ev.CommandProposed(
                n,
                call.tool_call_id,
                extra.command,
                call.function_name,
                extra.purpose,
                extra.claim,
                file=extra.file,
            )
        )
        if extra.edited_to is not None:
            self.add(ev.CommandEdited(n, extra.edited_to))
        if extra.verdict:
            self.add(ev.CommandJudged(n, Judgement(extra.verdict, extra.reason)))
        if extra.decided_by and extra.approved is not None:
            self.add(ev.CommandDecided(n, extra.approved, extra.decided_by, extra.decision_reason))
        if extra.timeout is not None:
            self.add(ev.CommandStarted(n, extra.timeout))
        self.add_output(n, extra.output.encode())
        if extra.held and not extra.held.background:
            self._hold(n, extra.held)
        if extra.summary:
            trace = extra.evidence.trace
            status: TraceStatus = "not_traced" if not trace else "complete" if trace.complete else "cut_short"
            self.add(ev.EffectsRecorded(n, extra.summary, (), status), msgspec.json.encode(extra.evidence))
        for finding in extra.findings:
            self.add(ev.FindingRaised(n, finding))
        state: EndState
        match extra.state:
            case "queued" | "waiting" | "running":
                state, note = "interrupted", f"it was {extra.state} when it was exported"
            case _:
                state, note = extra.state, extra.note
        self.add(ev.CommandEnded(n, state, extra.exit_code, extra.duration_seconds, note), result)
        if extra.held and extra.held.background:
            self._hold(n, extra.held)
        if extra.undone:
            self.add(ev.UndoApplied((n,), len(extra.evidence.changes)))

    def _hold(self, n: int, held: HeldExtra) -> None:
        event = ev.ChangesHeld(n, held.harms, held.summary, (), held.exit_code, held.stopped, held.left)
        self.add(event, msgspec.json.encode(held.evidence))
        if held.decided_by and held.approved is not None:
            self.add(ev.CommandDecided(n, held.approved, held.decided_by, held.decision_reason))
        self.add(ev.HoldEnded(n, held.applied, held.reason))


def _take_results(results: list[AtifResult], call: AtifCall, later_calls: list[AtifCall]) -> list[AtifResult]:
    """Removes and returns the call's results. Those that name no call go to the step's last."""
    ids = (call.tool_call_id,) if later_calls else (call.tool_call_id, None)
    own = [result for result in results if result.source_call_id in ids]
    if any(later.tool_call_id == call.tool_call_id for later in later_calls):
        del own[1:]
    results[:] = [result for result in results if not any(result is taken for taken in own)]
    return own


def _content(result: AtifResult) -> bytes:
    if json_bytes.is_text(result.content):
        return json_bytes.utf8_of(result.content)
    return text_of(msgspec.json.decode(result.content, type=Content, strict=False)).encode()


def _result_text(result: AtifResult) -> bytes:
    handovers = [
        f"[subagent: {agent.trajectory_path or agent.trajectory_id or agent.session_id}]".encode()
        for agent in result.subagent_trajectory_ref or ()
    ]
    return b"\n".join(filter(None, [_content(result), *handovers]))
