"""An ATIF trajectory as Cockpit's events.

It records only what the source says. A command gets a verdict, a decision, an exit code or effects
from Cockpit's own `extra` alone, and a notice says what had to be filled in.
"""

import json
import re
import shlex
import time
from datetime import UTC, datetime

import msgspec
from msgspec.structs import replace

from cockpit.protocol import events as ev
from cockpit.protocol.values import EndState, Judgement, ToolCall, TraceStatus, Usage
from cockpit.state import wording
from cockpit.store.formats.atif_extra import CommandExtra
from cockpit.store.formats.atif_schema import Call, Metrics, Result, SessionExtra, Step, Trajectory, text_of
from cockpit.store.recording import Recording, Refusal

_SHELL_TOOL = re.compile("bash|shell|terminal|command|exec|cmd", re.IGNORECASE)
_COMMAND_ARGUMENTS = ("command", "cmd", "keystrokes", "commands")
_CHUNK = 32 * 1024
# Apart enough that seeking by time keeps the order of events.
_TICK = 1e-6


def read(text: str, fallback_title: str) -> Recording:
    try:
        trajectory = _decode(text)
    except msgspec.ValidationError as error:
        raise Refusal(f"it is JSON, but not an ATIF trajectory: {error}") from None
    if not re.fullmatch(r"ATIF-v1(\.\d+)*", trajectory.schema_version.strip(), re.IGNORECASE):
        raise Refusal(f"it is {trajectory.schema_version[:40]!r}, and Cockpit reads ATIF-v1", "Convert it.")
    if not trajectory.steps:
        raise Refusal("it has no steps")
    for expected, step in enumerate(trajectory.steps, 1):
        if step.step_id != expected:
            raise Refusal(f"step {expected} is missing or out of order")
    times = _times(trajectory.steps)
    builder = _Builder(trajectory, times[0])
    builder.begin(fallback_title)
    for step, at in zip(trajectory.steps, times, strict=True):
        builder.step(step, at)
    builder.add(ev.SessionClosed())
    return builder.recording


def _decode(text: str) -> Trajectory:
    try:
        return msgspec.json.decode(text, type=Trajectory, strict=False)
    except msgspec.DecodeError as error:
        # Agents written in Python emit two things that JSON forbids: NaN, and halves of surrogate pairs.
        try:
            mended = json.dumps(json.loads(text, parse_constant=lambda _: None), ensure_ascii=False)
        except ValueError:
            raise error from None
    return msgspec.json.decode(mended.encode(errors="replace"), type=Trajectory, strict=False)


def _times(steps: list[Step]) -> list[float]:
    given = [_time(step) for step in steps]
    if (latest := next((at for at in given if at is not None), None)) is None:
        start = time.time() - len(steps)
        return [start + index for index in range(len(steps))]
    return [latest := latest if at is None else at for at in given]


def _time(step: Step) -> float | None:
    if not step.timestamp:
        return None
    try:
        moment = datetime.fromisoformat(step.timestamp.strip())
    except ValueError:
        raise Refusal(
            f"step {step.step_id} has the time {step.timestamp[:40]!r}, which is not ISO 8601"
        ) from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _caveats(trajectory: Trajectory) -> list[str]:
    caveats = [f"Imported from a trajectory of {trajectory.agent.name} {trajectory.agent.version}."]
    untimed = sum(not step.timestamp for step in trajectory.steps)
    if untimed == len(trajectory.steps):
        caveats.append("It gives no times: its steps are shown a second apart, ending at the import.")
    elif untimed:
        caveats.append(f"It gives no time for {wording.count(untimed, 'step')}, shown at a neighbour's.")
    if totals := trajectory.final_metrics:
        tokens = (totals.total_prompt_tokens or 0) + (totals.total_completion_tokens or 0)
        counted = [step.metrics for step in trajectory.steps if step.metrics]
        if tokens > sum((each.prompt_tokens or 0) + (each.completion_tokens or 0) for each in counted):
            total = f"{tokens:,} tokens, {wording.dollars(totals.total_cost_usd)}"
            caveats.append(f"Totals here are the sum of its steps. It reports more: {total}.")
    if embedded := len(trajectory.subagent_trajectories or ()):
        caveats.append(f"The steps of {wording.count(embedded, 'subagent')} inside it are not imported.")
    if trajectory.continued_trajectory_ref:
        caveats.append(f"It goes on in {trajectory.continued_trajectory_ref}.")
    return caveats + ([f"Its notes: {trajectory.notes}"] if trajectory.notes else [])


def _command_text(call: Call) -> str:
    """A shell tool's command, whatever the tool is called; any other call as its name and arguments."""
    arguments = call.arguments
    if _SHELL_TOOL.search(call.function_name) or len(arguments) == 1:
        for name in _COMMAND_ARGUMENTS:
            value = arguments.get(name)
            if isinstance(value, str) and value.strip():
                return value.removesuffix("\n")
            if isinstance(value, list) and value and all(isinstance(word, str) for word in value):
                return "\n".join(value) if name == "commands" else shlex.join(value)
    return f"{call.function_name} {msgspec.json.encode(arguments).decode() if arguments else ''}".rstrip()


class _Builder:
    def __init__(self, trajectory: Trajectory, at: float) -> None:
        self.recording = Recording([], {})
        self._trajectory = trajectory
        self._at = at
        self._commands = 0
        named = [trajectory.agent.model_name, *(step.model_name for step in trajectory.steps)]
        self._model = next(filter(None, named), "unknown model")

    def add(self, event: ev.Event, body: bytes = b"") -> None:
        seq = len(self.recording.events) + 1
        self.recording.events.append(replace(event, seq=seq, at=self._at))
        self._at += _TICK
        if body:
            self.recording.bodies[seq] = body

    def begin(self, fallback_title: str) -> None:
        extra = self._trajectory.extra
        about = (extra and extra.cockpit) or SessionExtra()
        self.add(ev.SessionStarted("", about.title or fallback_title, about.workspace, self._model))
        for caveat in _caveats(self._trajectory):
            self.add(ev.NoticeRaised("cockpit", caveat))

    def step(self, step: Step, at: float) -> None:
        self._at = max(self._at, at)
        message, calls = text_of(step.message), step.tool_calls or []
        if step.source == "agent":
            self._reply(step, message, calls)
        elif step.source == "user":
            self.add(ev.MessageQueued(message))
        elif message:
            self.add(ev.NoteQueued(message))
        results = list(step.observation.results) if step.observation else []
        shared = len(calls) > 1 and any(result.source_call_id is None for result in results)
        for index, call in enumerate(calls, 1):
            own = _take_results(results, call, calls[index:])
            if extra := next((r.extra.cockpit for r in own if r.extra and r.extra.cockpit), None):
                self._own_command(call, extra, text_of(own[0].content))
            else:
                self._foreign_command(call, own, shared=shared)
        for result in results:
            self.add(ev.NoteQueued(_result_text(result)))

    def _reply(self, step: Step, message: str, calls: list[Call]) -> None:
        metrics = step.metrics or Metrics(cost_usd=0.0 if step.is_copied_context else None)
        usage = Usage(metrics.prompt_tokens or 0, metrics.completion_tokens or 0, metrics.cached_tokens or 0)
        made = tuple(
            ToolCall(call.tool_call_id, call.function_name, msgspec.json.encode(call.arguments).decode())
            for call in calls
        )
        model, reasoning = step.model_name or self._model, step.reasoning_content or ""
        self.add(ev.TurnStarted())
        self.add(
            ev.ModelReplied(
                model, message, reasoning, made, "calls" if calls else "done", usage, metrics.cost_usd
            )
        )

    def _foreign_command(self, call: Call, results: list[Result], *, shared: bool) -> None:
        n = self._commands = self._commands + 1
        self.add(ev.CommandProposed(n, call.tool_call_id, _command_text(call), call.function_name))
        output = "\n".join(map(_result_text, results))
        self._print(n, output)
        if shared:
            self.add(ev.CommandEnded(n, "finished", note="the source gives one result for several calls"))
        elif results:
            self.add(ev.CommandEnded(n, "finished"), output.encode())
        else:
            self.add(ev.CommandEnded(n, "interrupted", note="the source gives no result"))

    def _own_command(self, call: Call, extra: CommandExtra, result: str) -> None:
        n = self._commands = self._commands + 1
        self.add(
            ev.CommandProposed(
                n, call.tool_call_id, extra.command, call.function_name, extra.purpose, extra.claim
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
        self._print(n, extra.output)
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
        self.add(ev.CommandEnded(n, state, extra.exit_code, extra.duration_seconds, note), result.encode())
        if extra.undone:
            self.add(ev.UndoApplied((n,), len(extra.evidence.changes)))

    def _print(self, n: int, output: str) -> None:
        for start in range(0, len(output), _CHUNK):
            chunk = output[start : start + _CHUNK].encode()
            self.add(ev.OutputReceived(n, len(chunk), chunk.count(b"\n")), chunk)


def _take_results(results: list[Result], call: Call, later_calls: list[Call]) -> list[Result]:
    """Removes and returns the call's results. Those that name no call go to the step's last."""
    ids = (call.tool_call_id,) if later_calls else (call.tool_call_id, None)
    own = [result for result in results if result.source_call_id in ids]
    if any(later.tool_call_id == call.tool_call_id for later in later_calls):
        del own[1:]
    results[:] = [result for result in results if not any(result is taken for taken in own)]
    return own


def _result_text(result: Result) -> str:
    handovers = [
        f"[subagent: {agent.trajectory_path or agent.trajectory_id or agent.session_id}]"
        for agent in result.subagent_trajectory_ref or ()
    ]
    return "\n".join(filter(None, [text_of(result.content), *handovers]))
