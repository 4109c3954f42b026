"""Tells prose from a deliberate key by its rhythm, where no text box has the focus.

The `y` of "yes please" looks like the `y` that approves until the next letter comes. So a letter acts only
if it stands alone: no sentence is under way, and nothing is typed for a moment after it.
"""

from enum import Enum, auto
from math import inf

HOLD = 0.7
"""Seconds that a letter waits for a second one. That covers typing down to 17 words a minute."""
_SHORTEST_PAUSE, _LONGEST_PAUSE = 1.2, 3.0
"""The silence that ends a sentence is twice the longest gap in it, within these bounds."""
_BEFORE_ENTER = 5.0
"""People read a sentence over before they send it."""


class Role(Enum):
    """What a letter is bound to where it is typed."""

    NOTHING = auto()
    MOVE = auto()
    ACTION = auto()


class Rhythm:
    """Times are those at which the keys were read from the terminal, so a slow frame changes nothing."""

    def __init__(self) -> None:
        self._letters = ""
        """Those that may yet turn out to begin a sentence."""
        self._letter_at = self._prose_at = -inf
        self._longest_gap = 0.0
        self._unfinished = self._holding = False

    def letter(self, text: str, role: Role, at: float) -> str:
        """The prose that this letter makes of itself and of those just before it; empty if it is a key."""
        if at - self._letter_at >= HOLD:
            self._letters, self._holding = "", False
        if role is Role.NOTHING or self._holding or self.continues(at):
            letters = self._letters
            self.wrote(at)
            return letters + text
        self._letters, self._letter_at = self._letters + text, at
        self._holding, self._unfinished = role is Role.ACTION, False
        return ""

    def wrote(self, at: float) -> None:
        """Text was typed or pasted, here or in a text box."""
        gap = at - max(self._prose_at, self._letter_at)
        self._longest_gap = max(self._longest_gap, gap) if gap < _LONGEST_PAUSE else 0.0
        self._letters, self._holding = "", False
        self._prose_at, self._unfinished = at, True

    def enter_is_prose(self, at: float) -> bool:
        """If so it finishes the sentence, though a next line may follow."""
        finishes = self._unfinished and at - self._prose_at < _BEFORE_ENTER
        if is_prose := finishes or self.continues(at):
            self._prose_at, self._unfinished = at, False
        return is_prose

    def continues(self, at: float) -> bool:
        return at - self._prose_at < min(max(2 * self._longest_gap, _SHORTEST_PAUSE), _LONGEST_PAUSE)
