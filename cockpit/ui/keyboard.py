"""An app that takes keys in the order in which they were typed.

Textual hands a key to whatever has the focus at that instant, and acts on it some turns of the loop later.
Over a slow link `r` and a reason arrive together, and the reason would go to the pane beneath the dialog.
"""

import asyncio
import contextlib
from collections.abc import Mapping

from textual import events
from textual.app import App
from textual.binding import Keymap
from textual.widgets import Input, TextArea

_LONGEST_HOLD = 0.5
"""Seconds. The app handles nothing else while it holds a key."""


class KeyboardApp(App[None], inherit_bindings=False):
    own_keys: Mapping[str, str] = {}
    """The person's keys by action id. Textual takes a keymap but does not give it back."""
    _step: asyncio.Event | None = None

    def set_keymap(self, keymap: Keymap) -> None:
        self.own_keys = keymap
        super().set_keymap(keymap)

    def hold_keys(self) -> asyncio.Event:
        """For a step that may open a screen. Keys wait until it has, or until the step sets the event."""
        step = self._step = asyncio.Event()
        self.screen_change_signal.unsubscribe(self)
        self.screen_change_signal.subscribe(self, lambda _: step.set(), immediate=True)
        return step

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
            await self._screen_is_ready()
            if isinstance(event, events.Key) and await self._acted_on(event.key):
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

    async def _acted_on(self, key: str) -> bool:
        """A text box keeps its own queue, and a binding must not overtake the letters in it."""
        if not self.screen_stack or isinstance(self.focused, Input | TextArea):
            return False
        return await self._check_bindings(key, priority=True) or await self._check_bindings(key)
