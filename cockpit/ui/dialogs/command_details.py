"""All that is known of one command, a tab at a time. It keeps up with a command that is still going."""

from collections.abc import Callable
from enum import Enum
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content

from cockpit.protocol import events as ev
from cockpit.protocol.values import Evidence
from cockpit.state import Command
from cockpit.state.live import LiveSession
from cockpit.ui.dialogs.dialog import ScrollingDialog
from cockpit.ui.dialogs.evidence import changes_view, trace_view
from cockpit.ui.feeds.feed import Feed
from cockpit.ui.panes.pane import hints, key_for
from cockpit.ui.text import ACCENT, FAINT, MUTED, literal
from cockpit.ui.widgets import clipboard
from cockpit.ui.widgets.excerpt import excerpt, fits, full_text
from cockpit.ui.widgets.facts import (
    all_findings,
    answers,
    command_facts,
    fact_rows,
    finding_facts,
    hold_facts,
    preview_facts,
    standing,
)
from cockpit.ui.widgets.guard import GuardedView, subject
from cockpit.ui.widgets.output import Output, printed_by
from cockpit.ui.widgets.sources import NOTHING, Chain, Listing, RowSource, heading, paragraphs, remark
from cockpit.ui.widgets.timers import once
from cockpit.ui.widgets.viewport import BUSY_FRAME
from cockpit.ui.widgets.wrapping import BLANK, on_click

EXCERPT_ROWS = 4
_GAP = paragraphs(BLANK)


class Tab(Enum):
    COMMAND, CHANGES, OUTPUT, PREVIEW, TRACE = "Command", "Changes", "Output", "Preview", "Trace"


_COPIED: dict[Tab, clipboard.Part] = {Tab.COMMAND: "text", Tab.OUTPUT: "output", Tab.PREVIEW: "preview"}


def _tabs(command: Command) -> list[Tab]:
    ran, tried = command.started is not None, command.preview is not None
    offered = {
        Tab.COMMAND: True,
        Tab.CHANGES: ran,
        Tab.OUTPUT: ran or command.output,
        Tab.PREVIEW: tried,
        Tab.TRACE: ran or tried,
    }
    return [tab for tab, applies in offered.items() if applies]


class _TabbedView(GuardedView):
    def __init__(self, command: Command, changed: Callable[[], None]) -> None:
        super().__init__()
        self.command, self.tab = command, Tab.CHANGES if command.is_held else Tab.COMMAND
        self._changed = changed

    def head(self, width: int, height: int) -> list[Content]:
        names = (
            on_click(
                literal(f" {tab.value} ", f"bold reverse {ACCENT}" if tab is self.tab else MUTED),
                f"pick({tab.value!r})",
            )
            for tab in _tabs(self.command)
        )
        text = excerpt(self.command, width, EXCERPT_ROWS)
        return [*text, BLANK, Content.assemble(*names), Content.styled("─" * width, FAINT)]

    def bodies_loaded(self) -> None:
        super().bodies_loaded()
        if self.tab is not Tab.OUTPUT:
            self._changed()

    def action_pick(self, tab: str) -> None:
        self.tab = Tab(tab)
        self._changed()


class CommandDetails(ScrollingDialog):
    DEFAULT_CLASSES = "full"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding(
            "ctrl+y",
            "decide(True)",
            "Approve",
            False,
            id="command.approve",
            tooltip="Approve what waits, or apply it",
        ),
        Binding(
            "ctrl+n",
            "decide(False)",
            "Deny",
            False,
            id="command.deny",
            tooltip="Deny what waits, or discard it",
        ),
        Binding("tab,right,l", "turn(1)", "Next tab", id="details.next", priority=True),
        Binding("shift+tab,left,h", "turn(-1)", "Previous tab", False, id="details.previous", priority=True),
        Binding("t", "noise", "Noise", id="details.noise", tooltip="Show or fold the trace's routine calls"),
        Binding("c", "copy", "Copy", id="details.copy", tooltip="Copy this tab's command, diff or output"),
    ]

    def __init__(self, feed: Feed, session: LiveSession | None, n: int) -> None:
        self._tabbed = _TabbedView(feed.state.command(n), self._show)
        super().__init__("", self._tabbed)
        self._feed, self._session = feed, session
        self._with_noise = False
        self._stale = False
        self._unsubscribe = session.subscribe(self._heard) if session else lambda: None

    def on_mount(self) -> None:
        self._show()

    def on_resize(self) -> None:
        self._show()

    def on_unmount(self) -> None:
        self._unsubscribe()

    @property
    def _command(self) -> Command:
        """A replay can move to before this command, so there it stays as it was."""
        shown = self._tabbed.command
        return self._session.state.command(shown.n) if self._session else shown

    def _heard(self, event: ev.Event) -> None:
        if not self._stale and self._command is not self._tabbed.command:
            self._stale = True
            self.call_later(once, self, BUSY_FRAME, self._show)

    def _show(self) -> None:
        view, command, self._stale = self._tabbed, self._command, False
        view.command = command
        view.tab = view.tab if view.tab in _tabs(command) else Tab.COMMAND
        waits = self.check_action("decide", ())
        view.guard.aim(subject(self._feed.state.id, command) if waits else None)
        view.present(self._source(command), view.tab, follow=view.tab is Tab.OUTPUT)
        _, words, style = standing(command)
        self.frame.border_title = Content.assemble(f"#{command.n} ", (words, style))
        labels = dict(zip(("command.approve", "command.deny"), answers(command), strict=True))
        self.frame.border_subtitle = hints(self, labels, self.app.size.width) if waits else None
        self.refresh_bindings()

    def _source(self, command: Command) -> RowSource:
        tab = self._tabbed.tab
        if tab is Tab.COMMAND:
            facts = Listing(command_facts(command, self._feed.state), fact_rows)
            is_short = fits(command, max(self.app.size.width - 4, 4), EXCERPT_ROWS)
            return Chain(facts, NOTHING if is_short else Chain(heading("Full text"), full_text(command)))
        if tab is Tab.OUTPUT:
            printed = command.output or command.overflow
            return Output(command, self.view.bodies(self._feed)) if printed else remark("No output.")
        if tab is Tab.CHANGES and (held := command.unapplied):
            return self._unapplied(command, held)
        run = command.effects or command.held
        event = command.preview if tab is Tab.PREVIEW or not command.started else run
        if event is None:
            return remark("Nothing was recorded." if command.ended else "This is known once it has ended.")
        if (evidence := self.view.bodies(self._feed).evidence(event.seq)) is None:
            return NOTHING
        if tab is Tab.TRACE:
            whose = NOTHING if command.started else remark("This is the trace of the preview.")
            key = key_for(self, "details.noise")
            return Chain(whose, trace_view(evidence.trace, with_noise=self._with_noise, noise_key=key))
        if isinstance(event, ev.PreviewFinished):
            return _preview(command, event, evidence)
        findings = finding_facts(all_findings(command))
        return Chain(
            Listing(findings, fact_rows), _GAP if findings else NOTHING, changes_view(evidence.changes)
        )

    def _unapplied(self, command: Command, held: ev.ChangesHeld) -> RowSource:
        bodies = self.view.bodies(self._feed)
        stands = command.effects and bodies.evidence(command.effects.seq)
        if (evidence := bodies.evidence(held.seq)) is None:
            return NOTHING
        return Chain(
            Listing(list(hold_facts(command)), fact_rows),
            heading("Discarded" if command.hold_end else "To apply"),
            changes_view(evidence.changes),
            Chain(heading("What stands"), changes_view(stands.changes))
            if stands and stands.changes
            else NOTHING,
        )

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "decide":
            return self._session is not None and self._command.state == "waiting"
        if action in ("noise", "copy"):
            return (self._tabbed.tab is Tab.TRACE) == (action == "noise")
        return True

    def action_turn(self, step: int) -> None:
        tabs = _tabs(self._tabbed.command)
        self._tabbed.tab = tabs[(tabs.index(self._tabbed.tab) + step) % len(tabs)]
        self._show()

    def action_noise(self) -> None:
        self._with_noise = not self._with_noise
        self._show()

    def action_decide(self, approve: bool) -> None:
        if self._session and self.view.decide(self._session, self._command, approve):
            self.finish()

    async def action_copy(self) -> None:
        await clipboard.copy_part(self, self._feed, self._command, _COPIED.get(self._tabbed.tab, "diff"))


def _preview(command: Command, event: ev.PreviewFinished, evidence: Evidence) -> RowSource:
    facts = [fact for fact in (*preview_facts(command), *finding_facts(event.findings)) if fact.text]
    return Chain(Listing(facts, fact_rows), _GAP, changes_view(evidence.changes), printed_by(event))
