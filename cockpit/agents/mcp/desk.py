"""Takes an outside agent's calls to the supervisor, one at a time, and brings back each result and the news.

It belongs to a session, and outlives any one connection.
"""

import asyncio
from collections import deque
from dataclasses import dataclass, field

from cockpit.agents.mcp.messages import INVALID_PARAMS, ProtocolError
from cockpit.agents.mcp.server import Progress, Result
from cockpit.agents.tools import ResultPart, Results, actions_of, offered_tools
from cockpit.config.settings import Settings
from cockpit.protocol import events as ev
from cockpit.protocol.actions import Action
from cockpit.protocol.values import ToolCall
from cockpit.state.describe import describe_harms
from cockpit.supervisor.journal import Journal
from cockpit.supervisor.supervisor import Propose
from cockpit.system.tasks import to_the_end


@dataclass(eq=False)
class _Ticket:
    call: ToolCall
    actions: list[Action]
    done: asyncio.Event = field(default_factory=asyncio.Event)
    proposing: asyncio.Task[ev.SessionPaused | None] | None = None
    n: int | None = None
    part: ResultPart | None = None
    """The supervisor's result, once it has one."""
    is_abandoned: bool = False


class Desk:
    """The `Tools` of a server. Calls are taken only while `serve` runs, and otherwise refused."""

    def __init__(self, journal: Journal, settings: Settings) -> None:
        self.specs = offered_tools(settings)
        self._journal, self._state, self._settings = journal, journal.state, settings
        self._queue: deque[_Ticket] = deque()
        self._current: _Ticket | None = None
        self._results = Results()
        self._arrived = asyncio.Event()
        self._notes: list[tuple[int, str]] = []
        self._is_serving = self._is_finished = False
        self.is_closed = False
        """Set once the session is about to close, after which nobody can go on with it."""
        self._pause: ev.SessionPaused | None = None
        journal.readers.append(self._hear)

    def greet(self, client: str) -> str:
        return ""

    async def serve(self, propose: Propose) -> ev.SessionPaused | None:
        """Until a pause, or `finish`. However this ends, each call in hand ends and is answered."""
        self._is_serving, self._pause = True, None
        try:
            while not (self._pause or self._is_finished):
                self._arrived.clear()
                if self._queue:
                    self._pause = await self._take(self._queue.popleft(), propose)
                else:
                    await self._arrived.wait()
            return self._pause
        finally:
            self._is_serving = False
            self._drop_queue()

    def finish(self) -> None:
        """No more calls will come."""
        self._is_finished = True
        self._arrived.set()

    def cancel_all(self) -> None:
        """Ends the calls in hand, which are told so, and goes on serving."""
        self._drop_queue()
        if self._current and self._current.proposing:
            self._current.proposing.cancel()

    async def call(self, call: ToolCall) -> Result:
        actions = actions_of(call, self._settings)
        if error := next((action.error for action in actions if action.error), None):
            raise ProtocolError(INVALID_PARAMS, f"Not run: {error[:1000]}")
        if self._state.status == "starting":
            await self._journal.until(lambda: self._state.status != "starting")
        ticket = _Ticket(call, actions)
        if self._is_serving:
            self._queue.append(ticket)
            self._arrived.set()
            try:
                await ticket.done.wait()
            except asyncio.CancelledError:
                self._abandon(ticket)
                raise
        hindrance = self.hindrance()
        part = ticket.part or ResultPart(
            "Not run." if hindrance else "Not run: it was cancelled before its turn."
        )
        text = "\n\n".join(filter(None, (part.text, self.take_news(), hindrance)))
        # A command that ran has done its job, whatever its exit code.
        is_of_a_file = ticket.n is not None and self._state.command(ticket.n).proposal.file is not None
        return Result(text, part.exit_code != 0 if is_of_a_file else part.exit_code is None, part.image)

    def progress(self, call: ToolCall) -> Progress:
        state = self._state
        if state.status == "starting":
            return Progress(next(iter(state.progress.values()), "Cockpit's sandbox is starting"))
        if command := state.waiting:
            why = f": it {describe_harms(command.held.harms)}" if command.held and command.is_held else ""
            return Progress(f"#{command.n} waits for an answer in Cockpit{why}", needs_person=True)
        if state.waiting_connections:
            address = state.connections[state.waiting_connections[0]].address
            return Progress(f"A connection to {address} waits for an answer in Cockpit", needs_person=True)
        if not (self._current and self._current.call is call):
            return Progress("Queued behind an earlier call")
        return Progress(f"#{state.running.n} is running" if state.running else "Cockpit is checking it")

    def take_news(self) -> str:
        """Notes and the person's messages, in order, each once. The caller hands them to the model."""
        pending = (self._state.messages[index] for index in self._state.pending)
        news = self._notes + [(m.seq, f"[Cockpit] The person writes:\n{m.in_full}") for m in pending]
        self._notes = []
        if news and not self._state.closed:
            self._journal.emit(ev.MessagesDelivered())
        return "\n\n".join(text for _, text in sorted(news))

    async def _take(self, ticket: _Ticket, propose: Propose) -> ev.SessionPaused | None:
        async def see_through() -> ev.SessionPaused | None:
            return await propose(ticket.actions)

        # A task of its own, so that one call can be cancelled alone.
        self._current, ticket.proposing = ticket, (proposing := asyncio.create_task(see_through()))

        def cancel() -> None:
            proposing.cancel()

        try:
            await to_the_end(asyncio.wait([proposing]), cancel)
            return None if proposing.cancelled() else proposing.result()
        finally:
            self._current = None
            ticket.done.set()
            self._tell_if_abandoned(ticket)

    def _abandon(self, ticket: _Ticket) -> None:
        ticket.is_abandoned = True
        if ticket.done.is_set():
            self._tell_if_abandoned(ticket)
        elif ticket.proposing:
            ticket.proposing.cancel()
        else:
            self._queue.remove(ticket)

    def _tell_if_abandoned(self, ticket: _Ticket) -> None:
        """A cancelled call gets no answer, yet the model has to know what it did."""
        if not (ticket.is_abandoned and ticket.n and ticket.part):
            return
        if (command := self._state.command(ticket.n)).started:
            line = command.text.strip().partition("\n")[0][:120]
            note = f"[Cockpit] The call `{line}` was cancelled after it had started. Its result:"
            self._notes.append((self._state.seq, f"{note}\n{ticket.part.text}"))

    def _drop_queue(self) -> None:
        while self._queue:
            self._queue.popleft().done.set()

    def hindrance(self) -> str:
        """Why no call is taken now."""
        if self.is_closed:
            return (
                "[Cockpit] The session has been ended, so nothing more runs until the person connects you "
                "again. Tell them so, and do not try another way."
            )
        if self._is_serving:
            return ""
        if self._state.status == "failed":
            why = f"The session cannot go on: {self._state.status_detail.rstrip('.')}"
        elif self._pause:
            why = f"The session is paused: {self._pause.detail.rstrip('.')}"
        else:
            why = "The agent has been stopped"
        return (
            f"[Cockpit] {why}. Nothing runs until the person goes on, in `cockpit attach {self._state.id}`. "
            "Tell them so, and do not try another way."
        )

    def _hear(self, event: ev.Event, body: bytes) -> None:
        ticket = self._current
        if isinstance(event, ev.NoteQueued):
            self._notes.append((event.seq, f"[Cockpit] {event.text}"))
        elif ticket and isinstance(event, ev.CommandProposed) and event.call_id == ticket.call.id:
            ticket.n = event.n
        elif ticket and isinstance(event, ev.ImageViewed | ev.CommandEnded) and event.n == ticket.n:
            self._results.hear(event, body)
            if isinstance(event, ev.CommandEnded):
                ticket.part = self._results.take(event.n)
