"""Quantities as people read them."""

import re

_TITLE_LENGTH = 60


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def title(message: str) -> str:
    line = " ".join(message[:1000].split())
    return line if len(line) <= _TITLE_LENGTH else line[: _TITLE_LENGTH - 1] + "…"


def size(amount: float) -> str:
    power = sum(amount >= 1024**step for step in (1, 2, 3))
    amount, unit = amount / 1024**power, ("B", "KB", "MB", "GB")[power]
    digits = f"{amount:.1f}".removesuffix(".0") if amount < 10 else f"{amount:.0f}"
    return f"{digits} {unit}"


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 60:
        return f"{seconds:.1f}".removesuffix(".0") + " s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if rest else f"{minutes} min"


def dollars(cost: float | None) -> str:
    if cost is None:
        return "cost unknown"
    return f"${cost:.4f}" if 0 < cost < 0.01 else f"${cost:.2f}"


def agent_name(agent: str) -> str:
    """From the setting. A command goes by its program, or by the script that follows that."""
    kind, _, command = agent.partition(":")
    if not command:
        return "" if kind == "builtin" else kind
    paths = re.findall(r"(?:^| )(?:'(/[^']+)'|(/\S+))", command)[:2]
    return ("".join(paths[-1]) if paths else command.partition(" ")[0]).rpartition("/")[2][:40]


def command_numbers(numbers: tuple[int, ...]) -> str:
    if len(numbers) > 4:
        return f"{len(numbers)} commands from #{min(numbers)} to #{max(numbers)}"
    return ", ".join(f"#{n}" for n in numbers)
