"""An event in words, for the Log pane, headless progress and search.

The words quote the model and commands, so they are untrusted text and may span lines.
"""

from collections.abc import Iterable
from typing import NamedTuple, assert_never

from cockpit.protocol import events as ev
from cockpit.protocol.values import (
    AppliedWork,
    DecidedBy,
    Grant,
    Harm,
    Level,
    Need,
    Part,
    PlanStep,
    SandboxInfo,
    Source,
    UndoPlan,
)
from cockpit.state import wording
from cockpit.state.fold import Unlogged
from cockpit.state.records import Command

DECIDERS: dict[DecidedBy, str] = {
    "policy": "the policy",
    "preview": "its preview",
    "mode": "the mode",
    "user": "you",
    "headless": "the headless run",
}
_VERDICTS = {"allow": "allowed", "ask": "asks", "deny": "denied"}
_NETWORKS = {"off": "no network", "ask": "network by permission", "on": "open network"}
_MOST_LEFT = 5
_TRACES = {"complete": "", "cut_short": " (trace cut short)", "not_traced": " (not traced)"}


class LogLine(NamedTuple):
    source: Source
    text: str
    level: Level = "info"


def describe_sandbox(info: SandboxInfo) -> str:
    return "host, unconfined" if info.kind == "host" else f"{info.kind}, {_NETWORKS[info.network]}"


def describe_decider(decision: ev.CommandDecided | ev.ConnectionDecided) -> str:
    return DECIDERS[decision.by] + f" ({decision.who})" * bool(decision.who)


def describe_grant(grant: Grant) -> str:
    return "the changes of " * (grant.kind == "changes_by") + grant.pattern


def describe_need(need: Need) -> str:
    """Completes "It needs ..."."""
    return {
        "network": f"the network ({need.target})" if need.target else "the network",
        "secret": f"the secret {need.target}",
        "read": f"to read {need.target}, outside the project",
        "write": f"to write in {need.target}, outside the project",
    }[need.kind]


def describe_allowing(need: Need) -> str:
    """What the person agrees to, as an imperative."""
    return {
        "network": "turn on the network, asking for each host",
        "secret": f"show {need.target} to commands, and so to the model",
        "read": f"let commands read {need.target}",
        "write": f"let commands write in {need.target}, with no undo there",
    }[need.kind]


def describe_undone(in_part: bool) -> str:
    return "its changes were taken back" + ", as far as undo could" * in_part


def describe_part(part: Part) -> str:
    if part.command:
        return f"only #{part.command}"
    return f"hunk {part.hunk} of {part.path}" if part.hunk else f"the changes to {part.path}"


def describe_applied(work: AppliedWork) -> str:
    paths = wording.count(len(work.changes), "path")
    words = f"Changed {paths} in {work.folder}." if work.changes else f"{work.folder} has all of it already."
    if built := [root for root in work.left_out if root != ".git/"]:
        words += f" Build output stays in the copy: {', '.join(built[:_MOST_LEFT])}."
    if ".git/" in work.left_out:
        words += " Commits stay in the copy, and their changes arrive uncommitted."
    return words


def describe_copies(plan: UndoPlan) -> str:
    """Where the files that an undo replaces or removes can be found afterwards."""
    if not plan.copies:
        return ""
    if plan.untraced:
        doubt = "No trace shows who made some of these changes, so an edit of yours may be among them."
        return f"{doubt} Copies of what undo replaces are kept in {plan.copies}"
    return f"Copies of versions that may hold your edits are kept in {plan.copies}"


def describe_harms(harms: Iterable[Harm]) -> str:
    """To follow "it"."""
    return "; it ".join(harm.detail for harm in harms)


def describe_left(held: ev.ChangesHeld) -> str:
    """What a hold could not take back."""
    named = "; ".join(f"{each.path} ({each.why})" for each in held.left[:_MOST_LEFT])
    return named + f"; and {len(held.left) - _MOST_LEFT:,} more" * (len(held.left) > _MOST_LEFT)


def describe_hold(command: Command) -> str:
    """That it ran, and what has become of the changes that were held."""
    held, end = command.held, command.hold_end
    if held is None:
        return ""
    ran = "it ran" if held.exit_code is None else f"it ran and exited {held.exit_code}"
    ran, its = ("a process that it left changed files", "those") if command.held_later else (ran, "its")
    if end and end.applied:
        return f"{ran}; {its} changes were held, then applied"
    if end:
        return f"{ran}; {its} changes were discarded{', as far as they could be' * bool(held.left)}"
    if command.decision and command.decision.approved:
        return f"{ran}; {its} changes were approved, but are not yet on record as applied"
    return f"{ran}; {its} changes are taken back{', as far as they could be,' * bool(held.left)} and wait"


def describe_end(event: ev.CommandEnded) -> str:
    words = event.state.replace("_", " ")
    if event.state == "finished" and event.exit_code is not None:
        words = f"exited {event.exit_code}"
    if event.state == "denied" and event.duration is not None:
        words = "discarded"
    if event.duration is not None:
        words += f" after {wording.duration(event.duration)}"
    return _with_reason(words, event.note)


def describe_step(step: PlanStep) -> str:
    sign = {"pending": "○", "in_progress": "▶", "completed": "✓"}[step.status]
    return f"{sign} {step.text}"


def describe(event: ev.Event) -> LogLine | None:
    """None for an event that has no line. Output's text is in its body."""
    if isinstance(event, Unlogged):
        return None
    match event:
        case ev.SessionStarted():
            return LogLine("cockpit", f"session {event.session} started in {event.workspace}")
        case ev.SessionResumed():
            return LogLine("cockpit", f"resumed with {event.model or 'its agent'} in {event.mode} mode")
        case ev.SessionRenamed():
            return LogLine("cockpit", f"renamed to {event.title}")
        case ev.SessionPaused():
            return LogLine("cockpit", f"paused: {event.detail}", "warning")
        case ev.SessionClosed():
            return LogLine("cockpit", "session closed")
        case ev.StatusChanged():
            level: Level = "error" if event.status == "failed" else "info"
            return LogLine("agent", _with_reason(event.status, event.detail), level)
        case ev.BudgetExtended():
            return LogLine("cockpit", "you chose to go on")
        case ev.BranchChanged():
            where = "detached at" if event.detached else "on branch"
            return LogLine("cockpit", f"{where} {event.branch}" if event.branch else "on no branch")
        case ev.ModeChanged():
            return LogLine("policy", f"mode is now {event.mode}")
        case ev.ModelChanged():
            return LogLine("agent", f"model is now {event.model}")
        case ev.NoticeRaised():
            return LogLine(event.source, event.text, event.level)
        case ev.AgentStarted():
            who = " ".join(filter(None, (event.name, event.version, event.model and f"with {event.model}")))
            if event.confined:
                return LogLine("agent", f"the agent is {who}, confined")
            return LogLine("agent", f"the agent is {who}, and is not confined", "warning")
        case ev.SandboxStarted():
            held = f"; limits held by {event.info.enforcement}" if event.info.enforcement else ""
            return LogLine("sandbox", f"ready: {describe_sandbox(event.info)}{held}")
        case ev.PlanChanged():
            return LogLine("agent", f"plan: {'; '.join(map(describe_step, event.steps)) or 'none'}")
        case ev.MessageQueued():
            attached = "".join(f" [attached {file.path}]" for file in event.files)
            return LogLine("agent", f"you: {event.text}{attached}")
        case ev.MessageWithdrawn():
            return LogLine("agent", "you took a queued message back")
        case ev.NoteQueued():
            return LogLine("agent", f"told the agent: {event.text}")
        case ev.RetryScheduled():
            wait = wording.duration(event.delay)
            return LogLine("agent", f"{event.reason}; retry {event.attempt} in {wait}", "warning")
        case ev.TokensSpent():
            tokens = wording.count(event.usage.input_tokens + event.usage.output_tokens, "token")
            return LogLine("agent", f"{tokens} went on a reply that was not used")
        case ev.ModelReplied():
            said = event.text or f"proposes {wording.count(len(event.calls), 'call')}"
            return LogLine("agent", f"agent: {said}")
        case ev.TurnAborted():
            return LogLine("agent", f"turn cut short: {event.reason}", "warning")
        case ev.HistorySummarised():
            return LogLine("agent", f"goes on from a summary: {event.summary}")
        case ev.CommandProposed():
            return LogLine("agent", f"#{event.n} {'you ran: ' * event.by_person}$ {event.command}")
        case ev.CommandJudged():
            judgement = event.judgement
            rule = f" (rule: {judgement.rule})" if judgement.rule else ""
            return LogLine("policy", f"#{event.n} {_VERDICTS[judgement.verdict]}: {judgement.reason}{rule}")
        case ev.CommandEdited():
            return LogLine("policy", f"#{event.n} edited by you: {event.command}")
        case ev.PreviewFinished():
            gap = f" (incomplete: {event.incomplete})" if event.incomplete else ""
            losses = f"; it {describe_harms(event.losses)}" if event.losses else ""
            return _effects_line(event, f"preview: {event.changes.headline}{gap}{losses}")
        case ev.PreviewDiscarded():
            return LogLine("effects", f"#{event.n} no preview: {event.reason}")
        case ev.FindingRaised():
            return LogLine("effects", f"#{event.n} finding: {event.finding.detail}", "warning")
        case ev.CommandDecided():
            words = f"#{event.n} {'approved' if event.approved else 'denied'} by {describe_decider(event)}"
            return LogLine(
                "policy", _with_reason(words, event.reason), "info" if event.approved else "warning"
            )
        case ev.CommandStarted():
            return LogLine("sandbox", f"#{event.n} started{' on the read-only view' * event.read_only}")
        case ev.TimeoutExtended():
            return LogLine("sandbox", f"#{event.n} may now take {wording.duration(event.timeout)}")
        case ev.OutputReceived():
            return LogLine("sandbox", f"#{event.n} printed {wording.size(event.size)}")
        case ev.EffectsRecorded() if event.background:
            return _effects_line(event, f"in the background: {event.background}")
        case ev.EffectsRecorded():
            return _effects_line(event, event.changes.headline + _TRACES[event.trace])
        case ev.ChangesHeld():
            return LogLine("effects", f"#{event.n} is held: it {describe_harms(event.harms)}", "warning")
        case ev.HoldEnded() if event.applied:
            return LogLine("effects", f"#{event.n} applied")
        case ev.HoldEnded():
            return LogLine("effects", f"#{event.n} discarded. {event.reason}", "warning")
        case ev.CommandEnded():
            went_well = event.state == "finished" and not event.exit_code
            return LogLine("sandbox", f"#{event.n} {describe_end(event)}", "info" if went_well else "warning")
        case ev.GrantAdded():
            lasting = "for good" if event.grant.scope == "always" else "for this session"
            return LogLine("policy", f"allowed {lasting}: {describe_grant(event.grant)}")
        case ev.GrantRevoked():
            return LogLine("policy", f"no longer allowed: {describe_grant(event.grant)}")
        case ev.NeedRaised():
            return LogLine("sandbox", f"#{event.n} needs {describe_need(event.need)}", "warning")
        case ev.NeedAllowed():
            return LogLine("sandbox", f"allowed for this session: {describe_allowing(event.need)}")
        case ev.ConnectionRequested():
            who = "a read" if event.n is None else f"#{event.n}"
            return LogLine("network", f"connection {event.id}: {who} wants {event.host}:{event.port}")
        case ev.ConnectionDecided():
            answer = "allowed" if event.allowed else "refused"
            words = f"connection {event.id} {answer} by {describe_decider(event)}"
            return LogLine(
                "network", _with_reason(words, event.reason), "info" if event.allowed else "warning"
            )
        case ev.ConnectionClosed():
            traffic = f"sent {wording.size(event.sent)}, received {wording.size(event.received)}"
            words = _with_reason(f"connection {event.id} closed, {traffic}", event.error)
            return LogLine("network", words, "warning" if event.error else "info")
        case ev.PortPublished():
            return LogLine("network", f"port {event.port} is published at localhost:{event.host_port}")
        case ev.PortWithdrawn():
            return LogLine("network", f"port {event.port} is withdrawn from localhost:{event.host_port}")
        case ev.UndoApplied():
            did = "brought back" + " the changes of" * (not event.part) if event.reverted else "undid"
            paths = f": {wording.count(event.paths, 'path')}" if event.paths else ""
            which = event.part or wording.command_numbers(event.commands) or "what an earlier undo had left"
            left = f", and left {event.left:,}" if event.left else ""
            return LogLine("effects", f"{did} {which}{paths}{left}")
        case ev.CheckFinished():
            if event.passed:
                return LogLine("cockpit", "the task's check passed")
            return LogLine("cockpit", _with_reason("the task's check failed", event.output), "error")
        case _:
            assert_never(event)


def _with_reason(words: str, reason: str) -> str:
    return f"{words}: {reason}" if reason else words


def _effects_line(event: ev.PreviewFinished | ev.EffectsRecorded, words: str) -> LogLine:
    findings = "".join(f"; finding: {finding.detail}" for finding in event.findings)
    return LogLine("effects", f"#{event.n} {words}{findings}", "warning" if findings else "info")
