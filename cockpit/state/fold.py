"""The one fold from events to state, behind the live view, replay, resume and the exports.

It reads nothing but its arguments. It works in place, because copying for each event would make
a long session quadratic.
"""

from collections.abc import Callable, Iterable
from typing import Any, Literal, TypeVar, get_args

from msgspec.structs import replace

from cockpit.protocol import events as ev
from cockpit.protocol.values import Need
from cockpit.state.records import Command, Connection, Message, Spending, TurnEnd
from cockpit.state.session import SessionState

SAMPLES_KEPT = 120
_OVER_MCP = (
    "This agent is connected over MCP, and is not confined. Its calls to Cockpit's tools are supervised. "
    "What it does with tools of its own is not.\n\n"
    "Its conversation is on its own screen. A message from here reaches it with its next result."
)

Unlogged = (
    ev.ProgressReported
    | ev.ResourcesSampled
    | ev.PromptFixed
    | ev.MessagesDelivered
    | ev.TurnStarted
    | ev.TextStreamed
    | ev.PreviewStarted
    | ev.OutputOverflowed
    | ev.ImageViewed
    | ev.ApprovalRequested
)
UNLOGGED = frozenset(get_args(Unlogged))

_Handler = Callable[[SessionState, Any], None]
_H = TypeVar("_H", bound=_Handler)
# A table and not a `match`, which would try forty patterns for each of a hundred thousand events.
_HANDLERS: dict[type, _Handler] = {}


def apply(state: SessionState, event: ev.Event) -> None:
    state.seq = event.seq
    state.at = event.at
    kind = type(event)
    if kind not in UNLOGGED:
        state.log.append(event)
    if handler := _HANDLERS.get(kind):
        handler(state, event)


def fold(events: Iterable[ev.Event]) -> SessionState:
    state = SessionState()
    for event in events:
        apply(state, event)
    return state


def _handles(handler: _H) -> _H:
    _HANDLERS[handler.__annotations__["event"]] = handler
    return handler


def _update(state: SessionState, n: int, /, **fields: Any) -> None:
    state.commands[n - 1] = replace(state.commands[n - 1], **fields)


def _remark(
    state: SessionState, event: ev.Event, text: str, status: Literal["done", "error"] = "done"
) -> None:
    state.messages.append(Message(event.seq, event.at, "cockpit", text, status=status))


def _end_turn(state: SessionState, at: float) -> None:
    if state.turn_started_at is not None:
        state.worked += at - state.turn_started_at
    state.turn_started_at = state.streaming = state.retry = None


def _end_work(state: SessionState) -> None:
    before, state.before_work = state.before_work, None
    if before and state.messages and (state.tokens, len(state.commands)) != (before.tokens, before.commands):
        cost = None if state.cost is None or before.cost is None else state.cost - before.cost
        commands = range(before.commands + 1, len(state.commands) + 1)
        spent = Spending(len(commands), state.tokens - before.tokens, cost, state.worked - before.seconds)
        state.turn_ends[len(state.messages) - 1] = TurnEnd(commands, spent)


def _deliver_messages(state: SessionState) -> None:
    for index in state.pending:
        state.messages[index] = replace(state.messages[index], status="done")
    state.pending = ()


def _cut_stream_short(state: SessionState) -> None:
    if state.streaming is not None:
        state.messages[state.streaming] = replace(state.messages[state.streaming], status="cut_short")
        state.streaming = None


def _spend(state: SessionState, event: ev.ModelReplied | ev.HistorySummarised | ev.TokensSpent) -> None:
    state.input_tokens += event.usage.input_tokens
    state.output_tokens += event.usage.output_tokens
    state.price_unknown = event.cost is None
    if event.cost is None:
        state.unpriced = True
    else:
        state.known_cost += event.cost


@_handles
def _session_started(state: SessionState, event: ev.SessionStarted) -> None:
    state.started, state.title, state.copy_of = event, event.title, event.copy_of
    state.workspace, state.model = event.workspace, event.model
    state.mode, state.budget, state.settings = event.mode, event.budget, event.settings


@_handles
def _session_resumed(state: SessionState, event: ev.SessionResumed) -> None:
    state.workspace, state.model = event.workspace, event.model
    state.mode, state.budget, state.settings = event.mode, event.budget, event.settings
    state.closed, state.pause, state.check, state.price_unknown = False, None, None, False
    state.status, state.status_detail = "starting", ""
    state.turns, state.samples, state.progress, state.needs = 0, (), {}, ()
    state.published, state.agent, state.copy_of = (), None, event.copy_of
    _end_work(state)


@_handles
def _session_renamed(state: SessionState, event: ev.SessionRenamed) -> None:
    state.title = event.title


@_handles
def _session_paused(state: SessionState, event: ev.SessionPaused) -> None:
    state.pause, state.status, state.status_detail = event, "paused", event.detail
    _end_work(state)


@_handles
def _session_closed(state: SessionState, event: ev.SessionClosed) -> None:
    state.closed, state.progress, state.needs, state.published = True, {}, (), ()


@_handles
def _status_changed(state: SessionState, event: ev.StatusChanged) -> None:
    state.status, state.status_detail, state.pause = event.status, event.detail, None
    state.retry = None
    if event.status == "failed":
        _remark(state, event, event.detail, "error")
    if event.status != "working":
        _end_work(state)
    elif state.before_work is None:
        state.before_work = Spending(len(state.commands), state.tokens, state.cost, state.worked)


@_handles
def _budget_extended(state: SessionState, event: ev.BudgetExtended) -> None:
    state.budget, state.turns = event.budget, 0


@_handles
def _branch_changed(state: SessionState, event: ev.BranchChanged) -> None:
    state.branch, state.detached = event.branch, event.detached


@_handles
def _mode_changed(state: SessionState, event: ev.ModeChanged) -> None:
    state.mode = event.mode


@_handles
def _model_changed(state: SessionState, event: ev.ModelChanged) -> None:
    state.model, state.price_unknown = event.model, False


@_handles
def _progress_reported(state: SessionState, event: ev.ProgressReported) -> None:
    if event.text:
        state.progress[event.job] = event.text
    else:
        state.progress.pop(event.job, None)


@_handles
def _sandbox_started(state: SessionState, event: ev.SandboxStarted) -> None:
    state.sandbox = event.info


@_handles
def _agent_started(state: SessionState, event: ev.AgentStarted) -> None:
    state.agent = event
    if event.over_mcp:
        state.unpriced = True
        _remark(state, event, _OVER_MCP)


@_handles
def _resources_sampled(state: SessionState, event: ev.ResourcesSampled) -> None:
    state.samples = (*state.samples[1 - SAMPLES_KEPT :], event.sample)


@_handles
def _plan_changed(state: SessionState, event: ev.PlanChanged) -> None:
    state.plan = event.steps


@_handles
def _message_queued(state: SessionState, event: ev.MessageQueued) -> None:
    state.pending += (len(state.messages),)
    state.messages.append(
        Message(event.seq, event.at, "user", event.text, status="pending", files=event.files)
    )
    state.turns = 0


@_handles
def _message_withdrawn(state: SessionState, event: ev.MessageWithdrawn) -> None:
    for index in state.pending:
        if state.messages[index].seq == event.message:
            state.messages[index] = replace(state.messages[index], status="withdrawn")
            state.pending = tuple(other for other in state.pending if other != index)


@_handles
def _messages_delivered(state: SessionState, event: ev.MessagesDelivered) -> None:
    _deliver_messages(state)


@_handles
def _turn_started(state: SessionState, event: ev.TurnStarted) -> None:
    _deliver_messages(state)
    state.check = None
    state.turns += 1
    state.turn_started_at = event.at


@_handles
def _text_streamed(state: SessionState, event: ev.TextStreamed) -> None:
    state.retry = None
    if state.streaming is None:
        state.streaming = len(state.messages)
        state.messages.append(Message(event.seq, event.at, "agent", status="streaming"))
    message = state.messages[state.streaming]
    if event.reasoning:
        state.messages[state.streaming] = replace(message, reasoning=message.reasoning + event.text)
    else:
        state.messages[state.streaming] = replace(message, text=message.text + event.text)


@_handles
def _retry_scheduled(state: SessionState, event: ev.RetryScheduled) -> None:
    _cut_stream_short(state)
    state.retry = event


@_handles
def _model_replied(state: SessionState, event: ev.ModelReplied) -> None:
    status: Literal["done", "cut_short"] = "cut_short" if event.stop == "cut_off" else "done"
    if state.streaming is None:
        state.last_reply = len(state.messages)
        state.messages.append(Message(event.seq, event.at, "agent", event.text, event.reasoning, status))
    else:
        state.last_reply = state.streaming
        state.messages[state.streaming] = replace(
            state.messages[state.streaming], text=event.text, reasoning=event.reasoning, status=status
        )
    state.replies += 1
    state.context_tokens = event.usage.input_tokens + event.usage.output_tokens
    _spend(state, event)
    _end_turn(state, event.at)


@_handles
def _tokens_spent(state: SessionState, event: ev.TokensSpent) -> None:
    _spend(state, event)


@_handles
def _turn_aborted(state: SessionState, event: ev.TurnAborted) -> None:
    _cut_stream_short(state)
    if event.unobserved:
        state.turn_started_at = None
    _end_turn(state, event.at)


@_handles
def _history_summarised(state: SessionState, event: ev.HistorySummarised) -> None:
    _spend(state, event)
    state.context_tokens, state.retry = 0, None
    intro = "The context was nearly full, so the agent goes on from this summary."
    _remark(state, event, f"{intro}\n\n{event.summary}")


@_handles
def _command_proposed(state: SessionState, event: ev.CommandProposed) -> None:
    state.commands.append(Command(event, event.command))
    state.open_commands += (event.n,)
    if event.by_person:
        state.messages.append(Message(event.seq, event.at, "shell", commands=(event.n,)))
    elif state.last_reply is not None:
        reply = state.messages[state.last_reply]
        state.messages[state.last_reply] = replace(reply, commands=(*reply.commands, event.n))


@_handles
def _command_judged(state: SessionState, event: ev.CommandJudged) -> None:
    judgement = event.judgement
    _update(state, event.n, judgement=judgement)
    asks_first = (
        judgement.insists or judgement.irreversible or (state.sandbox and state.sandbox.kind == "host")
    )
    runs_at_once = state.command(event.n).proposal.by_person or (state.mode == "review" and not asks_first)
    if judgement.verdict == "ask" and runs_at_once:
        state.log.pop()  # It runs at once, so a line that says it asks would be untrue.


@_handles
def _command_edited(state: SessionState, event: ev.CommandEdited) -> None:
    _update(state, event.n, text=event.command, preview=None, previewing=False, no_preview="")


@_handles
def _approval_requested(state: SessionState, event: ev.ApprovalRequested) -> None:
    _update(state, event.n, state="waiting", request=event, decision=None)


@_handles
def _preview_started(state: SessionState, event: ev.PreviewStarted) -> None:
    _update(state, event.n, previewing=True, preview=None, no_preview="")


@_handles
def _preview_finished(state: SessionState, event: ev.PreviewFinished) -> None:
    _update(state, event.n, previewing=False, preview=event)


@_handles
def _preview_discarded(state: SessionState, event: ev.PreviewDiscarded) -> None:
    _update(state, event.n, previewing=False, preview=None, no_preview=event.reason)


@_handles
def _finding_raised(state: SessionState, event: ev.FindingRaised) -> None:
    _update(state, event.n, findings=(*state.command(event.n).findings, event.finding))
    state.findings += 1


@_handles
def _command_decided(state: SessionState, event: ev.CommandDecided) -> None:
    ended = state.command(event.n).ended
    _update(state, event.n, decision=event, state=ended.state if ended else "queued", previewing=False)
    if event.by == "user":
        state.turns = 0


@_handles
def _command_started(state: SessionState, event: ev.CommandStarted) -> None:
    _update(state, event.n, state="running", started=event, timeout=event.timeout)


@_handles
def _timeout_extended(state: SessionState, event: ev.TimeoutExtended) -> None:
    _update(state, event.n, timeout=event.timeout)


@_handles
def _output_received(state: SessionState, event: ev.OutputReceived) -> None:
    _update(state, event.n, output=(*state.command(event.n).output, event), overflow=None)


@_handles
def _output_overflowed(state: SessionState, event: ev.OutputOverflowed) -> None:
    _update(state, event.n, overflow=event)


@_handles
def _effects_recorded(state: SessionState, event: ev.EffectsRecorded) -> None:
    _update(state, event.n, effects=event, findings=state.command(event.n).findings + event.findings)
    state.findings += len(event.findings)


@_handles
def _changes_held(state: SessionState, event: ev.ChangesHeld) -> None:
    allowed = state.command(event.n).run_decision
    _update(state, event.n, held=event, hold_end=None, decision=None, decision_before_hold=allowed)
    state.held += (event.n,)


@_handles
def _hold_ended(state: SessionState, event: ev.HoldEnded) -> None:
    ended = state.command(event.n).ended
    _update(state, event.n, hold_end=event, state=ended.state if ended else "queued")
    state.held = tuple(n for n in state.held if n != event.n)


@_handles
def _command_ended(state: SessionState, event: ev.CommandEnded) -> None:
    _update(state, event.n, state=event.state, ended=event, previewing=False)
    state.open_commands = tuple([n for n in state.open_commands if n != event.n])
    state.worked += event.duration or 0.0


@_handles
def _grant_added(state: SessionState, event: ev.GrantAdded) -> None:
    if event.grant not in state.grants:
        state.grants += (event.grant,)


@_handles
def _grant_revoked(state: SessionState, event: ev.GrantRevoked) -> None:
    state.grants = tuple(grant for grant in state.grants if grant != event.grant)


@_handles
def _need_raised(state: SessionState, event: ev.NeedRaised) -> None:
    _update(state, event.n, needs=(*state.command(event.n).needs, event.need))
    state.needs = (*(other for other in state.needs if other.need != event.need), event)


@_handles
def _need_allowed(state: SessionState, event: ev.NeedAllowed) -> None:
    def is_met(need: Need) -> bool:
        return need == event.need or need.kind == event.need.kind == "network"

    state.needs = tuple(raised for raised in state.needs if not is_met(raised.need))
    if event.need.kind == "network" and state.sandbox:
        state.sandbox = replace(state.sandbox, network="ask")


@_handles
def _connection_requested(state: SessionState, event: ev.ConnectionRequested) -> None:
    state.connections[event.id] = Connection(event)
    if event.asks:
        state.waiting_connections += (event.id,)


@_handles
def _connection_decided(state: SessionState, event: ev.ConnectionDecided) -> None:
    state.connections[event.id] = replace(state.connections[event.id], decision=event)
    state.waiting_connections = tuple(id for id in state.waiting_connections if id != event.id)
    if event.by == "user":
        state.turns = 0


@_handles
def _connection_closed(state: SessionState, event: ev.ConnectionClosed) -> None:
    state.connections[event.id] = replace(state.connections[event.id], closed=event)


@_handles
def _port_published(state: SessionState, event: ev.PortPublished) -> None:
    state.published += (event,)


@_handles
def _port_withdrawn(state: SessionState, event: ev.PortWithdrawn) -> None:
    state.published = tuple(other for other in state.published if other.host_port != event.host_port)


@_handles
def _undo_applied(state: SessionState, event: ev.UndoApplied) -> None:
    for n in event.commands:
        _update(state, n, undone=not event.reverted, undone_in_part=bool(event.left) and not event.reverted)


@_handles
def _check_finished(state: SessionState, event: ev.CheckFinished) -> None:
    state.check = event
    if event.passed:
        _remark(state, event, "The task's check passed.")
    else:
        _remark(state, event, f"The task's check failed.\n\n{event.output}".strip(), "error")
