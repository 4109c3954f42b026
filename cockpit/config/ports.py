"""The `publish` setting: `PORT`, or `HOST_PORT:PORT`."""

import re

_MAPPING = re.compile(r"(?:([0-9]{1,5}):)?([0-9]{1,5})")


def port_mapping(entry: int | str) -> tuple[int, int]:
    """The port on this machine, then the sandbox's. Raises ValueError."""
    found = _MAPPING.fullmatch(str(entry).strip())
    if not found:
        raise ValueError(entry)
    ports = int(found[1] or found[2]), int(found[2])
    if not all(0 < port < 65536 for port in ports):
        raise ValueError(entry)
    return ports
