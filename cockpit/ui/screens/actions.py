"""The help, which lists the keys that work now, and the palette, which lists every action within reach."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from textual.content import Content
from textual.dom import DOMNode
from textual.screen import Screen

from cockpit.ui.agents import Agents
from cockpit.ui.dialogs.questions import Picker
from cockpit.ui.keys.actions import KeyAction, actions_of, only_moves, place_of, working_keys
from cockpit.ui.text import ACCENT, MUTED
from cockpit.ui.widgets import guard
from cockpit.ui.widgets.rows import Column
from cockpit.ui.widgets.timers import once

Reachable = tuple[DOMNode, KeyAction]

_EVERYDAY_KEYS = {"up", "down", "pageup", "pagedown", "home", "end", "tab", "enter", "J", "K"}
_DECISIONS = {
    *(f"{place}.{verb}" for place in ("command", "queue", "inbox", "batch") for verb in ("approve", "deny")),
    *("queue.allow_host", "queue.always", "reason.deny", "need.allow"),
}
_OF_THE_BOX = {f"message.{name}" for name in ("send", "new_line", "complete", "dismiss")}
_KEYS = Column[Reachable](
    "", lambda offer: Content.styled(offer[1].spelled_keys, f"bold {ACCENT}"), 11, right=True
)
_MEANING = Column[Reachable]("", lambda offer: Content(offer[1].meaning), grow=1)
_ID = Column[Reachable]("", lambda offer: Content.styled(offer[1].id, MUTED), 24, from_width=100)


class ActionList(Picker[Reachable]):
    OPENED_BY = "palette"
    DEFAULT_CSS = "ActionList #dialog { width: 112; }"


def help_for(screen: Screen[Any]) -> ActionList:
    offers = working_keys(screen)
    places = [place_of(type(node)) for node, _ in offers]
    headings = {
        id(offer): place
        for offer, place, above in zip(offers, places, ["", *places], strict=False)
        if place != above
    }
    place = Column[Reachable]("", lambda offer: Content.styled(headings.get(id(offer), ""), "bold"), 12)
    return ActionList("Keys that work here", offers, [place, _KEYS, _MEANING, _ID])


def _is_everyday(offer: Reachable) -> bool:
    """Nobody opens the palette to move a cursor, so such actions come last."""
    return any(key.rpartition("+")[2] in _EVERYDAY_KEYS for key in offer[1].keys)


def _within_reach(screen: Screen[Any], keymap: Mapping[str, str]) -> list[Reachable]:
    """The actions of the other panes are there too."""
    nearest = (screen.focused or screen).ancestors_with_self
    others = [node for node in screen.query("*") if node.is_on_screen and node.visible]
    offers: dict[str, Reachable] = {}
    for node in (*nearest, *others):
        for action in actions_of(node, keymap):
            offers.setdefault(action.id, (node, action))
    return sorted((offer for id, offer in offers.items() if id != "app.palette"), key=_is_everyday)


def _words(offer: Reachable) -> str:
    return f"{offer[1].meaning} {offer[1].binding.description} {offer[1].id}"


def palette_for(screen: Screen[Any], keymap: Mapping[str, str]) -> ActionList:
    return ActionList("Actions", _within_reach(screen, keymap), [_MEANING, _KEYS, _ID], words=_words)


def actions_named(typed: str, screen: Screen[Any], keymap: Mapping[str, str]) -> list[Reachable]:
    """For the message box. Typing decides nothing, so no decision is among them."""

    def is_named(offer: Reachable) -> bool:
        is_offered = not (
            offer[1].id in _DECISIONS or offer[1].id in _OF_THE_BOX or only_moves(offer[1].binding)
        )
        return is_offered and all(f" {word}" in spaced(offer) for word in typed.casefold().split())

    def spaced(offer: Reachable) -> str:
        return " " + re.sub(r"[._$]", " ", _words(offer).casefold())

    def is_farther(offer: Reachable) -> tuple[bool, bool]:
        name = offer[1].id.partition(".")[2]
        return name != typed.strip(), not name.startswith(typed.strip())

    return sorted(filter(is_named, _within_reach(screen, keymap)), key=is_farther)


def carrier(agents: Agents) -> Callable[[Reachable | None], None]:
    """Carries out the chosen action once the list has closed.

    The list covered the waiting command, so a decision first lets that be seen again, and is dropped if
    something else has come to wait since the list was opened.
    """

    def waiting() -> set[tuple[str, int]]:
        needs = {(session.id, raised.seq) for session in agents.sessions for raised in session.state.needs}
        return needs | {item.identity for item in agents.waiting()}

    known, shown = waiting(), agents.current

    async def run(node: DOMNode, action: KeyAction, patience: int = 0) -> None:
        if action.id in _DECISIONS and (waiting() - known or agents.current is not shown):
            node.app.notify("Something new has come to wait. Have a look, then decide.")
        elif patience and not any(view.guard.ready for view in node.app.screen.query(guard.GuardedView)):
            # On a busy machine the repaint, from which the guard counts, comes late.
            once(node, guard.SEEN_AFTER / 4, partial(run, node, action, patience - 1))
        else:
            await node.app.run_action(action.binding.action, node)

    def carry_out(offer: Reachable | None) -> None:
        if offer and offer[1].id in _DECISIONS:
            offer[0].call_after_refresh(
                once, offer[0], guard.SEEN_AFTER * 1.5, partial(run, *offer, patience=20)
            )
        elif offer:
            offer[0].call_later(run, *offer)

    return carry_out
