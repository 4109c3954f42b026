"""The sandbox's name server. It looks nothing up: a name gets a loopback address that stands in for it."""

import asyncio
import socket
import struct
from collections.abc import Awaitable, Callable
from contextlib import suppress
from ipaddress import IPv4Address
from typing import Literal

from cockpit.workspace.sandbox.proxy.hosts import canonical

Answer = IPv4Address | Literal["unknown", "failed"]

_HEADER = 12
_CODES = {"failed": 2, "unknown": 3}
_RECURSIVE_ANSWER = 0x8180
_ADDRESS_QUESTION = b"\0\1\0\1"
# The question's name, type A, class IN, not to be cached, four bytes.
_RECORD = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4"


async def serve_names(listener: socket.socket, answer: Callable[[str], Awaitable[Answer]]) -> None:
    """Until cancelled. What is no question gets no reply."""
    loop = asyncio.get_running_loop()
    with listener:
        while True:
            with suppress(OSError, ValueError, IndexError):
                query, client = await loop.sock_recvfrom(listener, 512)
                name, question = _question(query)
                listener.sendto(_reply(query[:2], question, await answer(name)), client)
            # Neither call above yields while queries are waiting.
            await asyncio.sleep(0)


def _question(query: bytes) -> tuple[str, bytes]:
    labels, at = [], _HEADER
    while length := query[at]:
        labels.append(query[at + 1 : at + 1 + length])
        at += 1 + length
    question = query[_HEADER : at + 5]
    try:
        return canonical(b".".join(labels).decode()), question
    except ValueError:
        return "", question


def _reply(identifier: bytes, question: bytes, answer: Answer) -> bytes:
    code = _CODES[answer] if isinstance(answer, str) else 0
    found = isinstance(answer, IPv4Address) and question.endswith(_ADDRESS_QUESTION)
    header = identifier + struct.pack("!5H", _RECURSIVE_ANSWER | code, 1, found, 0, 0)
    return header + question + (_RECORD + IPv4Address(answer).packed if found else b"")
