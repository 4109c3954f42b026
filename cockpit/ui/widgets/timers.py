"""One-shot timers that always fire.

Textual's `set_timer` drops its callback if the process stalls for the whole delay just as the timer
starts. A repeating timer only skips to its next tick, so `once` takes the first tick of one.
"""

from textual.message_pump import MessagePump
from textual.timer import Timer, TimerCallback

_SHORTEST = 0.001


def once(owner: MessagePump, delay: float, callback: TimerCallback, *, pause: bool = False) -> Timer:
    """The callback joins the owner's queue, behind the messages that are already there."""

    def fire() -> None:
        timer.stop()
        owner.call_later(callback)

    timer = owner.set_interval(max(delay, _SHORTEST), fire, pause=pause)
    return timer
