"""The catalogue of all actions, and the check of the person's `[keys]` table against it."""

import importlib
import pkgutil
import re
import string
from collections.abc import Mapping
from typing import NamedTuple

from textual.app import App
from textual.binding import Binding
from textual.dom import DOMNode
from textual.keys import Keys, key_to_character
from textual.widgets import TextArea

import cockpit.ui
from cockpit.config.schema import nearest
from cockpit.protocol.errors import UsageError
from cockpit.ui.keys.actions import KeyAction, declared_by, spell
from cockpit.ui.panes import Panes
from cockpit.ui.screens.replay import ReplayScreen

_MODIFIERS = ("alt", "ctrl", "shift", "super")
"""In the order in which Textual writes them."""
_PRINTED_NAMES = {"esc": "escape", "pgup": "pageup", "pgdn": "pagedown", "del": "delete", "return": "enter"}
_PRINTED_NAMES |= {"↑": "up", "↓": "down", "←": "left", "→": "right"}
_SENT_AS = {"ctrl+i": "tab", "ctrl+m": "enter", "ctrl+h": "backspace", "ctrl+left_square_bracket": "escape"}
_NEWER = re.compile(
    r"need\..+|changes\.(?!copy).+|comment\.send|model\.(next|previous)|sandbox\.publish"
    r"|app\.(leave|suspend)|always\.(next|previous)|message\.(?!send|new_line).+"
)
"""Actions that came after people could give their keys to others. They give those keys up."""


class DeclaredAction(NamedTuple):
    owner: type[DOMNode]
    action: KeyAction


def catalogue() -> list[DeclaredAction]:
    entries: list[DeclaredAction] = []
    for found in pkgutil.walk_packages(cockpit.ui.__path__, "cockpit.ui."):
        for value in vars(importlib.import_module(found.name)).values():
            if isinstance(value, type) and issubclass(value, DOMNode) and value.__module__ == found.name:
                entries += [DeclaredAction(value, action) for action in declared_by(value)]
    return entries


def checked_keymap(table: Mapping[str, str]) -> dict[str, str]:
    entries = catalogue()
    ids = {entry.action.id for entry in entries}
    keymap: dict[str, tuple[str, ...]] = {}
    for id, written in table.items():
        if id not in ids:
            raise UsageError(
                f"[keys] has no action {id!r}. {_suggestion(id, ids, 'docs/keys.md lists them.')}"
            )
        keymap[id] = tuple(_key_named(word, id) for word in (written.split(",") if written != "," else ","))
    new = [(key, e) for e in entries for key in keymap.get(e.action.id, ()) if key not in e.action.keys]
    for key, entry in new:
        _refuse_typing_key(key, entry)
    for owner, action in entries:
        taken = {key for key, entry in new if key in action.keys and _meet(entry.owner, owner)}
        if taken and _NEWER.fullmatch(action.id):
            keymap.setdefault(
                action.id, tuple(key for key in action.keys if key not in taken) or (action.id,)
            )
    for key, entry in new:
        _refuse_clash(key, entry, entries, keymap)
    return {id: ",".join(keys) for id, keys in (_sharers(entries, keymap) | keymap).items()}


def _sharers(entries: list[DeclaredAction], keymap: Mapping[str, object]) -> dict[str, tuple[str, ...]]:
    """Textual takes a rebound action's old key from the others that share it, unless they are named too."""
    freed = {(owner, key) for owner, action in entries if action.id in keymap for key in action.keys}
    return {
        action.id: action.keys for owner, action in entries if any((owner, k) in freed for k in action.keys)
    }


def _textual_name(character: str) -> str:
    return "comma" if character == "," else next(iter(Binding.make_bindings([(character, "")]))).key


def _key_named(word: str, id: str) -> str:
    word = word.strip()
    *modifiers, name = re.split(r"(?<=[^+])\+", word)
    modifiers = [modifier.strip().lower() for modifier in modifiers]
    name = name.strip().lower() if modifiers or len(name) > 1 else name
    names = {key.value for key in Keys if "+" not in key.value and "<" not in key.value}
    names |= set(map(_textual_name, string.punctuation))
    name = _PRINTED_NAMES.get(name) or (_textual_name(name) if len(name) == 1 else name)
    unknown = next((modifier for modifier in modifiers if modifier not in _MODIFIERS), None)
    if unknown is not None or not (name in names or key_to_character(name)):
        wrong, known = (name, names) if unknown is None else (unknown, set(_MODIFIERS))
        fix = _suggestion(wrong, known, 'Write keys like "ctrl+a", "f5" or "x", with commas between them.')
        raise UsageError(f"[keys] gives {id} the unknown key {word!r}. {fix}")
    if modifiers == ["shift"] and len(name) == 1 and name.isalpha():
        return name.upper()
    key = "+".join([*sorted(set(modifiers)), name])
    if key in _SENT_AS:
        raise UsageError(
            f"[keys] gives {id} {word}, which terminals send as {_SENT_AS[key]}. Choose another."
        )
    return key


def _suggestion(word: str, known: set[str], otherwise: str) -> str:
    close = nearest(word, sorted(known))
    return f"Did you mean {close!r}?" if close else otherwise


def _types(key: str) -> bool:
    return key in ("enter", "backspace") or key_to_character(key) is not None


def _refuse_typing_key(key: str, entry: DeclaredAction) -> None:
    """An action that outranks the message box must not have a key that is pressed in the course of typing."""
    action = entry.action
    outranks = action.binding.priority and not issubclass(entry.owner, TextArea | ReplayScreen)
    # Textual yields to typing by an action's default key, whichever key it has been given since.
    if outranks and _types(key) and not all(map(_types, action.keys)):
        raise UsageError(
            f"[keys] gives {action.id} the key {spell(key)}, so typing would set it off. "
            "Choose a function key, or one with ctrl or alt."
        )


def _refuse_clash(
    key: str, entry: DeclaredAction, entries: list[DeclaredAction], keymap: Mapping[str, tuple[str, ...]]
) -> None:
    for other in entries:
        holds_key = key in keymap.get(other.action.id, other.action.keys)
        if holds_key and other.action.id != entry.action.id and _meet(entry.owner, other.owner):
            raise UsageError(
                f"[keys] gives {entry.action.id} the key {spell(key)}, which {other.action.id} has too. "
                "Give one of them another."
            )


def _meet(one: type[DOMNode], other: type[DOMNode]) -> bool:
    """Whether the keys of both are surely live at the same time."""
    return _surrounds(one, other) or _surrounds(other, one)


def _surrounds(outer: type[DOMNode], inner: type[DOMNode]) -> bool:
    in_a_pane = outer is Panes and inner.__module__.startswith("cockpit.ui.panes.")
    return in_a_pane or issubclass(outer, App) or issubclass(inner, outer)
