"""One measured figure beside its target."""

from dataclasses import dataclass


class Skipped(Exception):
    """Why a topic cannot be measured here."""


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    """"×" for a ratio to a baseline from the same run."""
    at_most: float | None
    detail: str = ""
    """The raw readings, such as "21 ms against 96 ms"."""

    @property
    def holds(self) -> bool:
        return self.at_most is None or self.value <= self.at_most
