"""The one door for keys: it keeps their order, and lets no prose reach a binding.

Textual hands a key to whatever has the focus at that instant, and acts on it some turns of the loop later.
Over a slow link `ctrl+t` and a task arrive together, and the task would go to the pane beneath the dialog.

Outside a text box, a letter that does more than move is held until `Rhythm` shows that it stood alone.
That follows from the key and not from its action, so it covers every binding, rebound ones too.
"""

import asyncio
import contextlib
import time
from collections.abc import Hashable, Mapping
from math import inf
from typing import Any, Protocol, runtime_checkable

from msgspec import Struct
from textual import events
from textual.app import App
from textual.binding import Binding, Keymap
from textual.signal import Signal
from textual.timer import Timer, TimerCallback
from textual.widgets import Input, TextArea

from cockpit.ui.keys import prose
from cockpit.ui.keys.actions import only_moves, owner_of
from cockpit.ui.keys.prose import Rhythm, Role
from cockpit.ui.widgets.timers import once

_LONGEST_HOLD = 0.5
"""Seconds. The app handles nothing else while it waits for a screen."""
_STALL = 0.1
"""A timer that is this late was stalled, and so was the thread that reads the keys."""
_NOTICE_LASTS = 4
_CANCELS = ("escape", "ctrl+c", "ctrl+q")
_SHIFTS = ("left_", "right_", "iso_level", "caps_lock")
"""Some terminals report a modifier as a key of its own."""


@runtime_checkable
class TakesProse(Protocol):
    def take_prose(self, text: str, *, erase: bool) -> bool:
        """Adds text to the message box, then with `erase` takes a character back. False if there is none."""


@runtime_checkable
class Aims(Protocol):
    def aimed_at(self) -> Hashable:
        """What this widget's keys act on, where that can change by itself."""


class _Held(Struct):
    event: events.Key
    binding: Binding | None
    """None for a key that has nothing to act on just now."""
    target: object
    until: float


class KeyboardApp(App[None], inherit_bindings=False):
    own_keys: Mapping[str, str] = {}
    """The person's keys by action id. Textual takes a keymap but does not give it back."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.held_signal: Signal[Binding | None] = Signal(self, "held")
        """The action that a held letter is about to start, and then None."""
        self._step: asyncio.Event | None = None
        self._rhythm = Rhythm()
        self._held: _Held | None = None
        self._clicked: list[events.Key] = []
        self._pressed_at: float | None = None
        self._moved_at = self._told_at = -inf

    def set_timer(
        self,
        delay: float,
        callback: TimerCallback | None = None,
        *,
        name: str | None = None,
        pause: bool = False,
    ) -> Timer:
        """Textual redraws for a resize on a timer of 8 ms. Were that one lost, no resize would again."""
        assert callback is not None
        return once(self, delay, callback, pause=pause)

    def set_keymap(self, keymap: Keymap) -> None:
        self.own_keys = keymap
        super().set_keymap(keymap)

    def simulate_key(self, key: str) -> None:
        """For a click on a key's label, which cannot be the start of a word."""
        self._clicked.append(events.Key(key, None))
        self.post_message(self._clicked[-1])

    @property
    def is_typing(self) -> bool:
        return self._rhythm.continues(time.monotonic())

    def looked_for(self, shown_for: float) -> float:
        """How long the person had, before they pressed this key, to look at what has been shown so long."""
        if self._pressed_at is None:
            return shown_for
        return min(shown_for - (time.monotonic() - self._pressed_at), self._pressed_at - self._moved_at)

    def hold_keys(self) -> asyncio.Event:
        """For a step that may open a screen. Keys wait until it has, or until the step sets the event."""
        step = self._step = asyncio.Event()
        self.screen_change_signal.unsubscribe(self)
        self.screen_change_signal.subscribe(self, lambda _: step.set(), immediate=True)
        return step

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.MouseDown) and not event.is_forwarded:
            await self._release()
        elif isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
            if self._held and event.time >= self._held.event.time + prose.HOLD:
                await self._release()
            await self._screen_is_ready()
            if self.screen_stack and await self._took(event):
                return
        await super().on_event(event)

    async def _screen_is_ready(self) -> None:
        step, self._step = self._step, None
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_LONGEST_HOLD):
                if step:
                    await step.wait()
                while self.screen_stack and not self.screen.is_mounted:
                    await asyncio.sleep(0.005)

    @property
    def _in_a_text_box(self) -> bool:
        return isinstance(self.focused, Input | TextArea)

    async def _took(self, event: events.Key | events.Paste) -> bool:
        if isinstance(event, events.Paste):
            return self._took_text(event.text, event)
        if event in self._clicked:
            self._clicked.remove(event)
        elif _is_text(event):
            return self._took_text(event.character or "", event) or await self._acted_on(event.key)
        elif event.key.startswith(_SHIFTS):
            return False
        elif event.key in _CANCELS:
            held = self._held
            self._hold(None)
            if held and held.binding and event.key == "escape":
                self._rhythm = Rhythm()
                return True
        elif event.key == "enter" or not self._is_command(event.key):
            return await self._took_editing_key(event)
        await self._release()
        await self._screen_is_ready()
        return await self._acted_on(event.key)

    def _is_command(self, key: str) -> bool:
        owner = owner_of(key, self.screen, self.own_keys)
        return owner is not None and not isinstance(owner, Input | TextArea)

    def _took_text(self, text: str, event: events.Key | events.Paste) -> bool:
        if self._in_a_text_box:
            self._hold(None)
            self._rhythm.wrote(event.time)
            return False
        binding, role = self._meaning(event.key) if isinstance(event, events.Key) else (None, Role.NOTHING)
        if words := self._rhythm.letter(text, role, event.time):
            self._write(words)
        elif isinstance(event, events.Key) and role is Role.ACTION:
            self._hold(_Held(event, binding, self._target(event.key), event.time + prose.HOLD))
        else:
            self._moved_at = event.time
            return False
        return True

    async def _took_editing_key(self, event: events.Key) -> bool:
        """Enter, Backspace and the like belong to the sentence, if one is under way."""
        if self._held:
            self._write(self._rhythm.letter("", Role.NOTHING, event.time))
        if self._in_a_text_box:
            if event.key == "enter":
                self._rhythm = Rhythm()
            return False
        if event.key == "enter" and self._rhythm.enter_is_prose(event.time):
            self._write("\n")
        elif event.key == "backspace" and self._rhythm.continues(event.time):
            self._rhythm.wrote(event.time)
            self._write("", erase=True)
        else:
            return await self._acted_on(event.key)
        return True

    def _meaning(self, key: str) -> tuple[Binding | None, Role]:
        if (active := self.screen.active_bindings.get(key)) and active.enabled:
            return active.binding, Role.MOVE if only_moves(active.binding) else Role.ACTION
        return None, Role.ACTION if owner_of(key, self.screen, self.own_keys) else Role.NOTHING

    def _target(self, key: str) -> object:
        active = self.screen.active_bindings.get(key)
        aim = active.node.aimed_at() if active and isinstance(active.node, Aims) else None
        return self.focused, active, aim

    def _hold(self, held: _Held | None) -> None:
        if held is not self._held:
            self._held = held
            self.held_signal.publish(held.binding if held else None)
        if held:
            once(self, held.until - time.monotonic(), lambda: self._time_is_up(held))

    async def _time_is_up(self, held: _Held) -> None:
        if held is self._held and (now := time.monotonic()) - held.until > _STALL:
            held.until = now + _STALL / 2
            self._hold(held)
        elif held is self._held:
            await self._release()

    async def _release(self) -> None:
        """Ends any sentence. A held letter acts, unless what it was aimed at has changed since the press."""
        held, self._rhythm = self._held, Rhythm()
        self._hold(None)
        if held is None or held.binding is None:
            return
        if self._target(held.event.key) != held.target:
            self.notify("That changed just as you pressed. Have a look, then press again.", timeout=2)
            return
        self._pressed_at = held.event.time
        try:
            await self._acted_on(held.event.key)
        finally:
            self._pressed_at = None

    def _write(self, text: str, *, erase: bool = False) -> None:
        self._hold(None)
        widgets = (widget for screen in reversed(self.screen_stack) for widget in screen.children)
        kept = any(w.take_prose(text, erase=erase) for w in widgets if isinstance(w, TakesProse))
        if not self._in_a_text_box and time.monotonic() - self._told_at > _NOTICE_LASTS:
            self._told_at = time.monotonic()
            where = " It is kept in the message box." * kept
            self.notify(
                f"Typing decides nothing here.{where} Pause, then press one key.", timeout=_NOTICE_LASTS
            )

    async def _acted_on(self, key: str) -> bool:
        """A text box keeps its own queue, and a binding must not overtake the letters in it."""
        if self._in_a_text_box:
            return False
        return await self._check_bindings(key, priority=True) or await self._check_bindings(key)


def _is_text(event: events.Key) -> bool:
    character, modifiers = event.character or "", set(event.key.split("+")[:-1])
    return character >= " " and character != "\x7f" and modifiers <= {"shift"}
