"""The Commands pane: the queue, the card of what is selected, and the keys that act on it.

Every decision goes through a guard, so nothing is decided that has not been on screen.
"""

from collections.abc import Callable, Hashable
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.content import Content
from textual.screen import Screen

from cockpit.protocol import ops
from cockpit.protocol.values import Scope
from cockpit.state import Command, Connection
from cockpit.state.live import LiveSession
from cockpit.ui.feeds.feed import Feed
from cockpit.ui.keys.actions import bind
from cockpit.ui.panes.pane import Pane
from cockpit.ui.panes.queue import Queue
from cockpit.ui.panes.selection import Selection, awaited
from cockpit.ui.text import BAD, MUTED, WARNING, literal
from cockpit.ui.widgets import clipboard
from cockpit.ui.widgets.card import Card
from cockpit.ui.widgets.facts import answers, can_be_decided
from cockpit.ui.widgets.guard import subject
from cockpit.ui.widgets.sources import remark
from cockpit.ui.widgets.viewport import Viewport
from cockpit.ui.widgets.wrapping import BLANK, dotted

MORE_TIME = 120


def _can_be_undone(command: Command) -> bool:
    is_over = command.started and command.ended and not command.is_held
    return bool(is_over) and not (command.undone or command.proposal.by_person)


class QueueView(Viewport):
    ALLOW_SELECT = False

    def on_resize(self) -> None:
        if self.cursor:
            self.call_after_refresh(self.mark, *self.cursor)


class CommandsPane(Pane, can_focus=True):
    NAME = "Commands"
    BINDINGS: ClassVar[list[BindingType]] = [
        bind("y", "decide(True)", "queue.approve", "Approve", "Approve what is selected, or apply it"),
        bind("n", "decide(False)", "queue.deny", "Deny", "Deny what is selected, or discard it"),
        bind(
            "r",
            "deny_with_reason",
            "queue.deny_with_reason",
            "Reason",
            "Deny or discard, and tell the agent why",
        ),
        bind("e", "edit", "queue.edit", "Edit", "Edit the waiting command"),
        bind("s", "allow_host", "queue.allow_host", "Session", "Allow the host for this session"),
        bind("a", "always", "queue.always", "Always", "Approve, and allow the same from now on"),
        bind("b", "batch", "queue.batch", "Batch", "Decide all the queued commands together"),
        bind("p", "preview", "queue.preview", "Preview", "Try the waiting command on a throw-away copy"),
        bind("x", "kill", "queue.kill", "Kill", "Kill the running command"),
        bind("t", "extend", "queue.extend", "More time", "Give the running command two more minutes"),
        bind("enter", "details", "queue.details", "Details", "Open the full text, diff, trace and output"),
        bind("u", "undo", "queue.undo", "Undo", "Undo the selected command and those after it"),
        bind("U", "redo", "queue.redo", "Take back undo", "Take back the latest undo"),
        bind("c", "copy('text')", "queue.copy", "Copy the selected command"),
        bind("o", "copy('output')", "queue.copy_output", "Copy the selected command's output"),
        bind("d", "copy('diff')", "queue.copy_diff", "Copy the selected command's diff"),
        bind("down,j", "move(1)", "queue.down", "Select the next command"),
        bind("up,k", "move(-1)", "queue.up", "Select the previous command"),
        bind("J", "move(10)", "queue.leap_down", "Move ten commands down"),
        bind("K", "move(-10)", "queue.leap_up", "Move ten commands up"),
        bind("home,g", "first", "queue.first", "Select the first command"),
        bind("end,G", "follow", "queue.follow", "Follow the current command"),
        bind("pagedown", "page(1)", "queue.page_down", "Scroll the selected command's output down"),
        bind("pageup", "page(-1)", "queue.page_up", "Scroll the selected command's output up"),
    ]

    def __init__(self, feed: Feed, session: LiveSession | None) -> None:
        super().__init__(feed, session)
        self._list, self.card = QueueView(id="queue"), Card(id="card")
        self._selection = Selection()
        self._awaited: Hashable = None
        self._offered: Hashable = None

    def compose(self) -> ComposeResult:
        yield self._list
        yield self.card

    @property
    def selected(self) -> Command | Connection | None:
        return self._selection.of(self.state)

    @property
    def selected_n(self) -> int | None:
        record = self.selected
        return record.request.n if isinstance(record, Connection) else record.n if record else None

    @property
    def key_words(self) -> dict[str, str]:
        return dict(zip(("queue.approve", "queue.deny"), answers(self.selected), strict=True))

    def aimed_at(self) -> Hashable:
        return (record := self.selected) and subject(self.state.id, record)

    def attach(self, feed: Feed, session: LiveSession | None) -> None:
        super().attach(feed, session)
        self._selection.follow()
        self.card.guard.restart()

    def select(self, n: int) -> None:
        if 1 <= n <= len(self.state.commands):
            self._selection.pick(self.state, self.state.command(n))
            self.sync()

    def sync(self) -> None:
        state, waits = self.state, awaited(self.state)
        if (now := waits and subject(state.id, waits)) != self._awaited:
            self._awaited = now
            if waits and not self.has_focus:
                self._selection.follow()
        record = self.selected
        self._show_queue(record)
        self.card.show(self.feed, record, live=self.session is not None)
        self.set_class(waits is not None, "waiting")
        self.label(self._counts(), self._border_keys(record, waits))
        if (offered := (self._possible_actions(), answers(record))) != self._offered:
            self._offered = offered
            self.refresh_bindings()

    def _show_queue(self, record: Command | Connection | None) -> None:
        queue = Queue(self.state)
        if record is None:
            self._list.present(remark("No commands yet. Those that need your say will wait here."), None)
            return
        queue.selected = queue.place(record)
        self._list.present(queue, self.state.id)
        if self._list.cursor != queue.selected:
            if awaited(self.state) is record:
                # Shows as much as fits of what is queued behind it.
                self._list.mark(queue.blocks() - 1)
            self._list.mark(*queue.selected)

    def on_resize(self) -> None:
        # The list gets its new size after the pane does.
        self.call_after_refresh(self._keep_selection_in_view)

    def _keep_selection_in_view(self) -> None:
        self._list.cursor = None
        self.sync()

    def _counts(self) -> Content:
        state = self.state
        waiting = len(state.waiting_connections) + bool(state.waiting)
        behind = len(state.open_commands) - 1 if waiting else 0
        return dotted(
            literal(f"{waiting} waiting" if waiting else "", f"bold {WARNING}"),
            literal(f"{behind} queued" if behind > 0 else "", MUTED),
            literal(f"⚑ {state.findings}" if state.findings else "", BAD),
        )

    def _border_keys(
        self, record: Command | Connection | None, waits: Command | Connection | None
    ) -> Content:
        if self.session is None or waits is None:
            return BLANK
        if record is not waits:
            return self.key_hints({"command.approve": "show what waits"})
        # These never depend on the focus, or a click would move them between its press and its release.
        anywhere = dict(zip(("command.approve", "command.deny"), answers(waits), strict=True))
        here = {"queue.edit": "edit", "queue.deny_with_reason": "reason", "queue.always": "always"}
        if isinstance(waits, Command) and waits.is_held:
            here = {"queue.deny_with_reason": "reason", "queue.always": "always"}
        elif len(self._undecided()) > 1:
            here = {"queue.batch": "all at once", "queue.edit": "edit", "queue.always": "always"}
        if isinstance(waits, Connection):
            anywhere["command.approve"] = "allow once"
            here = {"queue.allow_host": "session", "queue.always": "always"}
        keys = Content.assemble(self.key_hints(anywhere), ("   in this pane: ", MUTED), self.key_hints(here))
        fits = keys.cell_length <= self.outer_size.width - 6
        return keys if fits else self.key_hints({**anywhere, "command.details": "details"})

    def _undecided(self) -> list[Command]:
        """Held changes are not among them: those are decided on their own card."""
        commands = map(self.state.command, self.state.open_commands)
        return [command for command in commands if can_be_decided(command) and not command.held]

    def _possible_actions(self) -> frozenset[str]:
        record = self.selected
        command = record if isinstance(record, Command) else None
        waits = command is not None and command.state == "waiting" and not command.is_held
        undecided = command is not None and can_be_decided(command)
        connection = isinstance(record, Connection)
        on_host = self.state.sandbox and self.state.sandbox.kind == "host"
        reading = {"details": record, "copy": command, "move": record, "first": record, "follow": record}
        acting = {
            "decide": undecided or connection,
            "deny_with_reason": undecided,
            "edit": waits,
            "always": (command and command.state == "waiting") or connection,
            "allow_host": connection,
            "batch": len(self._undecided()) > 1,
            "preview": command and waits and not command.previewing and not on_host,
            "kill": command and command.state == "running",
            "extend": command and command.state == "running",
            "undo": command and _can_be_undone(command),
            "redo": command and command.undone,
        }
        actions = {"page": record, **reading, **(acting if self.session else {})}
        return frozenset(name for name, possible in actions.items() if possible)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action in self._possible_actions()

    def decide_what_waits(self, approve: bool) -> None:
        """If something else is selected, this only brings what waits into view."""
        waits = awaited(self.state)
        if self.selected is waits or isinstance(self.selected, Connection):
            self.action_decide(approve)
        else:
            self.action_follow()

    def action_decide(self, approve: bool, scope: Scope = "once") -> None:
        record, session = self.selected, self.session
        decided = record and session and self.card.decide(session, record, approve, scope)
        if decided and record is awaited(self.state):
            self._selection.follow()

    def action_allow_host(self) -> None:
        self.action_decide(True, "session")

    def action_always(self) -> None:
        from cockpit.ui.dialogs.always import AllowAlwaysDialog

        if isinstance(self.selected, Connection):
            self.action_decide(True, "always")
        else:
            self._ask_about_command(AllowAlwaysDialog)

    def _ask_about_command(self, dialog: Callable[[LiveSession, Command], Screen[None]]) -> None:
        if isinstance(command := self.selected, Command):
            self.ask(dialog, command)

    def action_deny_with_reason(self) -> None:
        from cockpit.ui.dialogs.deny_reason import DenyWithReason

        self._ask_about_command(DenyWithReason)

    def action_edit(self) -> None:
        from cockpit.ui.dialogs.edit_command import EditCommandDialog

        self._ask_about_command(EditCommandDialog)

    def action_batch(self) -> None:
        from cockpit.ui.dialogs.batch import DecideBatch

        self.ask(DecideBatch, self._undecided())

    def action_preview(self) -> None:
        if isinstance(command := self.selected, Command):
            self.submit(ops.PreviewCommand(command.n))

    def action_kill(self) -> None:
        if isinstance(command := self.selected, Command):
            self.submit(ops.KillCommand(command.n))

    def action_extend(self) -> None:
        if isinstance(command := self.selected, Command):
            self.submit(ops.ExtendTimeout(command.n, MORE_TIME))

    def undo(self, to: int | None) -> None:
        """None takes back the latest undo."""
        from cockpit.ui.dialogs.undo_plan import ConfirmUndo

        self.ask(ConfirmUndo, to)

    def action_undo(self) -> None:
        if isinstance(command := self.selected, Command):
            self.undo(command.n)

    def action_redo(self) -> None:
        self.undo(None)

    def action_details(self) -> None:
        from cockpit.ui.dialogs.command_details import CommandDetails

        if n := self.selected_n:
            self.app.push_screen(CommandDetails(self.feed, self.session, n))

    async def action_copy(self, part: clipboard.Part) -> None:
        if isinstance(command := self.selected, Command):
            await clipboard.copy_part(self, self.feed, command, part)

    def action_move(self, steps: int) -> None:
        if record := self.selected:
            queue = Queue(self.state)
            self._selection.pick(self.state, queue.record(queue.moved(queue.place(record), steps)))
            self.sync()

    def action_first(self) -> None:
        self.select(1)

    def action_follow(self) -> None:
        self._selection.follow()
        self.sync()

    def action_page(self, pages: int) -> None:
        self.card.scroll_pages(pages)

    def on_viewport_picked(self, event: Viewport.Picked) -> None:
        queue = Queue(self.state)
        if (
            event.view is self._list
            and event.block < queue.blocks()
            and event.line < queue.lines(event.block)
        ):
            self._selection.pick(self.state, queue.record((event.block, event.line)))
            self.sync()
            if event.twice:
                self.action_details()
