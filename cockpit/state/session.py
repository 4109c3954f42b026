"""Everything that is known of a session at one moment."""

import copy
from typing import Any

from msgspec import Struct, field

from cockpit.protocol import events as ev
from cockpit.protocol.values import Budget, Grant, Mode, PlanStep, Sample, SandboxInfo, Status
from cockpit.state import wording
from cockpit.state.records import Command, Connection, Message, Spending, TurnEnd, settled


class SessionState(Struct):
    """Only `fold.apply` and `settle` change it. Its lists never shrink, and their items are immutable."""

    seq: int = 0
    at: float = 0.0
    started: ev.SessionStarted | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    """As stored at the latest start or resume."""
    title: str = ""
    workspace: str = ""
    copy_of: str = ""
    branch: str = ""
    detached: bool = False
    model: str = ""
    mode: Mode = "guarded"
    sandbox: SandboxInfo | None = None
    agent: ev.AgentStarted | None = None
    """None for the builtin one."""
    plan: tuple[PlanStep, ...] = ()
    status: Status = "starting"
    status_detail: str = ""
    pause: ev.SessionPaused | None = None
    retry: ev.RetryScheduled | None = None
    closed: bool = False
    machine: str = ""
    """No event: the host name, where a front end has reached it on another machine."""
    unreachable: bool = False
    """No event: a front end has lost its connection, so this may be out of date."""
    check: ev.CheckFinished | None = None
    progress: dict[str, str] = field(default_factory=dict)

    budget: Budget = field(default_factory=Budget)
    turns: int = 0
    """Since the person last spoke or decided."""
    replies: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    context_tokens: int = 0
    known_cost: float = 0.0
    unpriced: bool = False
    """Some reply had no price, so the total is not known."""
    price_unknown: bool = False
    """The latest had none, and neither the model nor the settings have changed since."""
    worked: float = 0.0
    """Seconds spent on the model and on commands; waiting for the person does not count."""
    turn_started_at: float | None = None
    """Set while a request to the model is open."""

    messages: list[Message] = field(default_factory=list)
    pending: tuple[int, ...] = ()
    """Indexes of the messages that the model has not had yet."""
    streaming: int | None = None
    """Index of the message that is being streamed."""
    last_reply: int | None = None
    before_work: Spending | None = None
    """Set while the agent works."""
    turn_ends: dict[int, TurnEnd] = field(default_factory=dict)
    """By the index of the message that each follows."""
    commands: list[Command] = field(default_factory=list)
    open_commands: tuple[int, ...] = ()
    held: tuple[int, ...] = ()
    """The commands whose changes wait, or those of a process that they left."""
    connections: dict[int, Connection] = field(default_factory=dict)
    waiting_connections: tuple[int, ...] = ()
    published: tuple[ev.PortPublished, ...] = ()
    grants: tuple[Grant, ...] = ()
    needs: tuple[ev.NeedRaised, ...] = ()
    """Those that can still be allowed, each once, the latest last."""
    findings: int = 0
    samples: tuple[Sample, ...] = ()
    """The most recent, oldest first."""
    log: list[ev.Event] = field(default_factory=list)
    """The events that have a line in the Log pane; see `describe`."""

    @property
    def id(self) -> str:
        return self.started.session if self.started else ""

    @property
    def place(self) -> str:
        return f"{self.machine}:{self.workspace}" if self.machine else self.workspace

    @property
    def busy(self) -> bool:
        works = self.status == "working" or (self.status == "starting" and bool(self.pending))
        return works and not self.closed

    @property
    def agent_name(self) -> str:
        """Of an agent that Cockpit starts, also before it has. Empty for the builtin one."""
        return wording.agent_name(str(self.settings.get("agent", "builtin")))

    @property
    def scripted(self) -> bool:
        return self.model.startswith("script:")

    @property
    def over_mcp(self) -> bool:
        return self.agent is not None and self.agent.over_mcp

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def cost(self) -> float | None:
        return None if self.unpriced else self.known_cost

    @property
    def waiting(self) -> Command | None:
        """Commands run in order, so one waits at most, but for what their processes have done."""
        return next(
            (c for c in map(self.command, self.held + self.open_commands) if c.state == "waiting"), None
        )

    @property
    def running(self) -> Command | None:
        return next((c for c in map(self.command, self.open_commands) if c.state == "running"), None)

    def command(self, n: int) -> Command:
        return self.commands[n - 1]

    def settle(self) -> None:
        """A session that crashed has no last word, yet nothing in it still runs or waits."""
        for n in self.held + self.open_commands:
            self.commands[n - 1] = settled(self.command(n))
        self.open_commands = self.held = self.waiting_connections = ()

    def copy(self) -> "SessionState":
        twin = copy.copy(self)
        twin.progress = self.progress.copy()
        twin.messages = self.messages.copy()
        twin.turn_ends = self.turn_ends.copy()
        twin.commands = self.commands.copy()
        twin.connections = self.connections.copy()
        twin.log = self.log.copy()
        return twin
