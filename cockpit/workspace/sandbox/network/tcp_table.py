"""Reads the kernel's table of TCP sockets: /proc/net/tcp and tcp6, one after the other."""

import os
import re
import sys
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import partial
from ipaddress import ip_address
from typing import NamedTuple

from cockpit.system.descriptors import closed_after
from cockpit.workspace.sandbox.proxy.hosts import LOOPBACK

SocketAddress = tuple[str, int]

_LISTENER = re.compile(rb"^ *\d+: (\w+):(\w{4}) \S+ 0A(?: +\S+){5} +(\d+) ", re.MULTILINE)


class TcpSocket(NamedTuple):
    local: SocketAddress
    inode: int


def listeners(table: bytes) -> list[TcpSocket]:
    return [TcpSocket((_address(row[1]), int(row[2], 16)), int(row[3])) for row in _LISTENER.finditer(table)]


def ports_at(sockets: Iterable[TcpSocket], addresses: Collection[str] = LOOPBACK) -> set[int]:
    """The ports on which one of these listeners would take a connection to one of these addresses."""
    takers = {*addresses, "::", *("0.0.0.0" for address in addresses if ":" not in address)}
    return {port for (address, port), _ in sockets if address in takers}


def read_table(proc: int, pid: str) -> bytes:
    """Of the network that this process is in. `proc` is a descriptor of a procfs."""
    table = b""
    for name in ("tcp", "tcp6"):
        with suppress(OSError), open(f"{pid}/net/{name}", "rb", opener=partial(os.open, dir_fd=proc)) as file:
            table += file.read()
    return table


def listeners_of(proc: int, pid: str, holders: Collection[int]) -> list[TcpSocket]:
    """Those in the network of `pid` that one of the `holders` has open."""
    held = set()
    for holder in holders:
        with suppress(OSError), closed_after(os.open(f"{holder}/fd", os.O_RDONLY, dir_fd=proc)) as folder:
            for descriptor in os.listdir(folder):
                with suppress(OSError):
                    held.add(os.readlink(descriptor, dir_fd=folder))
    if not any(name.startswith("socket:") for name in held):
        return []
    return [found for found in listeners(read_table(proc, pid)) if f"socket:[{found.inode}]" in held]


def machine_listeners(holders: Collection[int] | None = None) -> list[TcpSocket]:
    """This machine's, or only those of some of its processes. Empty where there is no /proc."""
    with suppress(FileNotFoundError), closed_after(os.open("/proc", os.O_RDONLY)) as proc:
        return listeners(read_table(proc, "self")) if holders is None else listeners_of(proc, "self", holders)
    return []


def _address(digits: bytes) -> str:
    words = (int(digits[at : at + 8], 16).to_bytes(4, sys.byteorder) for at in range(0, len(digits), 8))
    address = ip_address(b"".join(words))
    return str(getattr(address, "ipv4_mapped", None) or address)
