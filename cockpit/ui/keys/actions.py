"""Every action has an id, and the person can give it other keys.

The bindings of the screens and widgets are the only list of actions: the footer, the help, the palette,
the `[keys]` table and docs/keys.md are all read from them.
"""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

from msgspec import Struct
from msgspec.structs import replace
from textual.actions import parse as parse_action
from textual.binding import Binding
from textual.dom import DOMNode
from textual.keys import format_key
from textual.screen import Screen

_PLACES = {
    "CockpitApp": "Anywhere",
    "Panes": "Any pane",
    "Page": "Any other screen",
    "ListPage": "Any list",
    "PaneDialog": "Any dialog",
    "ScrollingDialog": "Any dialog that scrolls",
    "Picker": "Choices",
}
_MOVES = re.compile(
    r"\w+\.((page_|leap_)?(up|down)|first|follow|start|end|(next|previous|first|last)_choice)"
    r"|details\.(next|previous)|replay\.(?!fork|resume)\w+"
)


def only_moves(binding: Binding) -> bool:
    """Whether it changes no more than what is in view, so that even the first letter of a word may run it."""
    return _MOVES.fullmatch(binding.id or "") is not None


def bind(
    keys: str, action: str, id: str, description: str, tooltip: str = "", *, priority: bool = False
) -> Binding:
    """One with a tooltip is worth a place in the footer."""
    return Binding(keys, action, description, show=bool(tooltip), priority=priority, tooltip=tooltip, id=id)


def palette_only(id: str, action: str, description: str, tooltip: str = "") -> Binding:
    """An action with no key until the person gives it one. No terminal sends a key named like an id."""
    return Binding(id, action, description, show=False, tooltip=tooltip, id=id)


class KeyAction(Struct, frozen=True):
    id: str
    binding: Binding
    keys: tuple[str, ...]

    @property
    def meaning(self) -> str:
        words = self.binding.tooltip or self.binding.description
        return words[:1].upper() + words[1:].rstrip(".")

    @property
    def spelled_keys(self) -> str:
        """The second key is left out if it is a long one."""
        spelled = [spell(key) for key in self.keys]
        return " ".join(spelled if len(" ".join(spelled)) <= 11 else spelled[:1])


def spell(key: str) -> str:
    """A key as it is printed on a keyboard."""
    *modifiers, name = key.split("+")
    return "+".join([*modifiers, name if name in ("enter", "backspace") else format_key(name)])


def abbreviate(key: str) -> str:
    return spell(key).replace("ctrl+", "^")


def declared_by(owner: type[DOMNode]) -> list[KeyAction]:
    """The actions in this class's own BINDINGS, with their default keys."""
    actions: dict[str, KeyAction] = {}
    for binding in Binding.make_bindings(vars(owner).get("BINDINGS", ())):
        if binding.id:
            known = actions.get(binding.id, KeyAction(binding.id, binding, ()))
            keys = () if binding.key == binding.id else (binding.key,)
            actions[binding.id] = replace(known, keys=known.keys + keys)
    return list(actions.values())


@cache
def inherited_by(owner: type[DOMNode]) -> list[KeyAction]:
    return [action for base in owner.__mro__ if issubclass(base, DOMNode) for action in declared_by(base)]


def actions_of(node: DOMNode, keymap: Mapping[str, str]) -> Iterator[KeyAction]:
    """Those that the node can carry out now, with the person's keys."""
    for action in inherited_by(type(node)):
        if _is_possible(node, action.binding):
            rebound = keymap.get(action.id)
            yield replace(action, keys=tuple(rebound.split(","))) if rebound else action


def owner_of(key: str, screen: Screen[Any], keymap: Mapping[str, str]) -> DOMNode | None:
    """The nearest node with an action for this key, even one that has nothing to act on just now."""
    for node in (screen.focused or screen).ancestors_with_self:
        for action in inherited_by(type(node)):
            if key in (keymap[action.id].split(",") if action.id in keymap else action.keys):
                return node
    return None


def _is_possible(node: DOMNode, binding: Binding) -> bool:
    namespace, name, parameters = parse_action(binding.action)
    target = {"app": node.app, "screen": node.screen}[namespace] if namespace in ("app", "screen") else node
    return bool(target.check_action(name, parameters))


def working_keys(screen: Screen[Any]) -> list[tuple[DOMNode, KeyAction]]:
    """The actions that a key would start right now: the screen's own, then from the focus outwards."""
    actions: dict[str, tuple[DOMNode, KeyAction]] = {}
    for key, (node, binding, enabled, _) in screen.active_bindings.items():
        if enabled and binding.id and key != binding.id:
            _, known = actions.get(binding.id, (node, KeyAction(binding.id, binding, ())))
            actions[binding.id] = (node, replace(known, keys=(*known.keys, key)))
    outwards = [screen, *(screen.focused or screen).ancestors_with_self]
    order = [(node, action.id) for node in outwards for action in inherited_by(type(node))]
    return [actions[id] for node, id in dict.fromkeys(order) if id in actions and actions[id][0] is node]


def place_of(owner: type[DOMNode]) -> str:
    """Where a class's keys work, in words: `CommandsPane` is "Commands"."""
    name = re.sub("(Screen|Pane|Dialog)$", "", owner.__name__)
    return _PLACES.get(owner.__name__) or re.sub("(?<=.)(?=[A-Z])", " ", name).capitalize()
