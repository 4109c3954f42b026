"""This machine's mount table."""

import os
import re
from pathlib import Path
from typing import NamedTuple


class MountPoint(NamedTuple):
    root: str
    """What it shows, as a path within its own file system."""
    target: str
    kind: str


def mount_points() -> list[MountPoint]:
    """Empty where there is no /proc."""
    try:
        return parse_mountinfo(Path("/proc/self/mountinfo").read_bytes())
    except OSError:
        return []


def parse_mountinfo(text: bytes) -> list[MountPoint]:
    def unescape(field: bytes) -> str:
        return os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda match: bytes([int(match[1], 8)]), field))

    rows = (line.split(b" ") for line in text.split(b"\n") if line)
    return [MountPoint(*map(unescape, (row[3], row[4], row[row.index(b"-", 6) + 1]))) for row in rows]
