"""Sizes, durations and ports as people type them."""

import re

KB = 1024
MB = 1024**2
GB = 1024**3

_NUMBER = r"(\d+\.?\d*|\.\d+)"
_BYTES = {"": 1, "k": KB, "m": MB, "g": GB, "t": 1024**4}
_SECONDS = {
    "ms": 0.001,
    **dict.fromkeys(("", "s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
    **dict.fromkeys(("w", "week", "weeks"), 604800),
}
_LONGEST = 40
_MAPPING = re.compile(r"(?:([0-9]{1,5}):)?([0-9]{1,5})")


def parse_size(text: str) -> int | None:
    """Bytes. As in Docker, `512m`, `512MB` and `512MiB` all count in powers of 1,024."""
    found = re.fullmatch(rf"{_NUMBER}\s*(?:([kmgt])i?)?b?", text.strip().lower())
    if not found or len(text) > _LONGEST:
        return None
    return round(float(found[1]) * _BYTES[found[2] or ""])


def parse_duration(text: str) -> float | None:
    """Seconds, which is also what a bare number means."""
    found = re.fullmatch(rf"{_NUMBER}\s*([a-z]*)", text.strip().lower())
    if not found or found[2] not in _SECONDS or len(text) > _LONGEST:
        return None
    return float(found[1]) * _SECONDS[found[2]]


def port_mapping(entry: int | str) -> tuple[int, int]:
    """Of `PORT` or `HOST_PORT:PORT`: the port on this machine, then the sandbox's. Raises ValueError."""
    found = _MAPPING.fullmatch(str(entry).strip())
    if not found:
        raise ValueError(entry)
    ports = int(found[1] or found[2]), int(found[2])
    if not all(0 < port < 65536 for port in ports):
        raise ValueError(entry)
    return ports
