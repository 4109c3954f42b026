"""The offer to allow what the sandbox kept from a command. It stays in view after the agent has gone on.

One need is on show at a time, the latest unless the person has turned to another. Its guard starts again
whenever it changes, so a key allows only what the person has had time to read.
"""

from textual.content import Content

from cockpit.protocol import events as ev
from cockpit.protocol.values import Need
from cockpit.state import SessionState
from cockpit.state.describe import describe_allowing, describe_need
from cockpit.ui.panes.pane import hints
from cockpit.ui.text import MUTED, WARNING, literal
from cockpit.ui.widgets.diff import path_text
from cockpit.ui.widgets.facts import shortened
from cockpit.ui.widgets.guard import GuardedView
from cockpit.ui.widgets.wrapping import clip, wrap

_GAP = "  "


class Offer(GuardedView):
    ALLOW_SELECT = False

    def __init__(self) -> None:
        super().__init__(id="offer")
        self.display = False
        self.offers: list[ev.NeedRaised] = []
        self._session = ""
        self._picked: ev.NeedRaised | None = None
        self._dismissed: set[tuple[str, int]] = set()

    @property
    def shown(self) -> ev.NeedRaised | None:
        return self._picked if self._picked in self.offers else self.offers[-1] if self.offers else None

    def show(self, state: SessionState, *, live: bool) -> None:
        # Whichever host was wanted, the offer is the same, so the network is offered once.
        distinct = {describe_allowing(raised.need): raised for raised in state.needs if live}.values()
        offers = [raised for raised in distinct if (state.id, raised.seq) not in self._dismissed]
        offers.sort(key=lambda raised: raised.seq)
        if (state.id, offers) != (self._session, self.offers):
            self._session, self.offers = state.id, offers
            self._update()

    def seen(self) -> Need | None:
        """The need on show, if it has been there long enough to decide on."""
        shown = self.shown
        return shown.need if shown and self.guard.admits((self._session, shown.need)) else None

    def turn(self) -> None:
        if shown := self.shown:
            self._picked = self.offers[self.offers.index(shown) - 1]
            self._update()

    def dismiss(self) -> None:
        """Until a command needs it again."""
        if shown := self.shown:
            self._dismissed.add((self._session, shown.seq))
            self.offers.remove(shown)
            self._update()

    def _update(self) -> None:
        shown = self.shown
        self.display = shown is not None
        # Lifts the toasts, which would cover what the key allows.
        self.screen.set_class(shown is not None, "offering")
        self.guard.aim(shown and (self._session, shown.need))
        self.redraw()

    def head(self, width: int, height: int) -> list[Content]:
        if (shown := self.shown) is None:
            return []
        rows = clip(self._worded(shown, width), max(self.app.size.height // 4, 2), width)
        if len(rows) != height:
            self.styles.height = len(rows)
        return rows

    def _worded(self, shown: ev.NeedRaised, width: int) -> list[Content]:
        """What the key does is never shortened to make room for the rest."""
        need = shortened(shown.need)
        needs = path_text(f"#{shown.n} needs {describe_need(need)}", f"bold {WARNING}")
        allow = hints(self, {"need.allow": ""}, width) + path_text(describe_allowing(need))
        count = len(self.offers)
        place = f"{count - self.offers.index(shown)} of {count}{_GAP}" * (count > 1)
        keys = {**({"need.next": "next"} if count > 1 else {}), "need.dismiss": "hide"}
        rest = literal(place, MUTED) + hints(self, keys, width)
        if (line := Content(_GAP).join((needs, allow, rest))).cell_length <= width:
            return [line]
        room = max(width - rest.cell_length - len(_GAP), 1)
        return [Content(_GAP).join((needs.truncate(room, ellipsis=True), rest)), *wrap(allow, width)]
