"""What the list of sessions shows, kept up as events are stored so that listing folds nothing."""

import msgspec

from cockpit.protocol import events as ev
from cockpit.protocol.values import SessionSummary, Status


class Tally(msgspec.Struct):
    """Stored with each session, so a new field needs a default."""

    title: str = ""
    started: float = 0.0
    updated: float = 0.0
    workspace: str = ""
    model: str = ""
    status: Status = "starting"
    asked: int = 0
    """The command that waits for the person, if one does."""
    passed: bool | None = None
    closed: bool = False
    commands: int = 0
    tokens: int = 0
    cost: float | None = 0.0
    findings: int = 0
    imported: bool = False
    unanswered: bool = False
    """The agent has not finished what it was last asked."""
    applied_from: str = ""

    def add(self, event: ev.Event) -> None:
        self.updated = max(self.updated, event.at)
        match event:
            case ev.SessionStarted():
                self.title, self.started, self.imported = event.title, event.at, bool(event.imported_from)
                self.applied_from = event.applied_from
                self.workspace, self.model = event.workspace, event.model
            case ev.SessionResumed():
                self.workspace, self.model = event.workspace, event.model
                self.status, self.closed = "starting", False
            case ev.SessionRenamed():
                self.title = event.title
            case ev.ModelChanged():
                self.model = event.model
            case ev.AgentStarted(over_mcp=False):
                self.model = " ".join(filter(None, (event.name, event.model)))
            case ev.AgentStarted():
                self.cost = None
            case ev.StatusChanged():
                if event.status == "working" or (self.status, event.status) == ("working", "idle"):
                    self.unanswered = event.status == "working"
                self.status = event.status
            case ev.SessionPaused():
                self.status = "paused"
            case ev.SessionClosed():
                self.closed = True
            case ev.TurnStarted():
                self.passed = None
            case ev.MessageQueued():
                self.unanswered = True
            case ev.CheckFinished():
                self.passed = event.passed
            case ev.ModelReplied() | ev.HistorySummarised() | ev.TokensSpent():
                self.tokens += event.usage.input_tokens + event.usage.output_tokens
                self.cost = None if self.cost is None or event.cost is None else self.cost + event.cost
            case ev.CommandProposed():
                self.commands += 1
            case ev.ApprovalRequested():
                self.asked = event.n
            case ev.CommandDecided() | ev.CommandEnded() | ev.HoldEnded() if event.n == self.asked:
                self.asked = 0
            case ev.FindingRaised():
                self.findings += 1
            case ev.EffectsRecorded():
                self.findings += len(event.findings)

    def outcome(self, live: bool) -> str:
        if live and not self.closed:
            return "waiting" if self.asked else self.status
        if self.imported and (not self.closed or self.status == "starting"):
            return "imported"
        if not self.closed:
            return "crashed"
        if self.status in ("failed", "paused"):
            return self.status
        # A session that was resumed and then left is idle, however unfinished.
        if self.status != "idle" or self.unanswered:
            return "stopped"
        return {None: "done", True: "passed", False: "check failed"}[self.passed]

    def summary(self, session: str, live: bool) -> SessionSummary:
        return SessionSummary(
            id=session,
            title=self.title,
            started=self.started,
            updated=self.updated,
            workspace=self.workspace,
            model=self.model,
            outcome=self.outcome(live),
            commands=self.commands,
            tokens=self.tokens,
            cost=self.cost,
            findings=self.findings,
            live=live,
            imported=self.imported,
            applied_from=self.applied_from,
        )
