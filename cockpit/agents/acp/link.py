"""JSON-RPC with an agent's process, which may crash, hang, flood or write anything.

Any of those breaks the link for good, and every request then fails with the cause.
"""

import asyncio
import itertools
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol, TypeVar

import msgspec

from cockpit.agents.acp import wire
from cockpit.agents.mcp.messages import INVALID_PARAMS, NO_SUCH_METHOD, Id, Message
from cockpit.protocol.encoding import encode
from cockpit.state import wording
from cockpit.workspace.enclosure import Program

T = TypeVar("T")

LARGEST_MESSAGE = 32 * 1024**2
MOST_OUTPUT = 64 * 1024**2
MOST_MESSAGES = 100_000
"""Each of these two is counted from the latest `reset_limits`."""
_MESSAGES_AT_ONCE = 100


class Broken(Exception):
    """Its text follows the agent's name, as in "exited with code 1"."""

    def __init__(self, what: str, quoting: bytes = b"") -> None:
        super().__init__(what)
        self.quoting = quoting


class Refused(Exception):
    """The agent answered a request with an error."""

    def __init__(self, failure: wire.Failure) -> None:
        details = failure.data if isinstance(failure.data, str) else encode(failure.data).decode()
        super().__init__(f"{failure.message}: {details}" if failure.data else failure.message)
        self.wants_login = failure.code == wire.LOGIN_WANTED


class Listener(Protocol):
    @property
    def owes_an_answer(self) -> bool:
        """The agent waits for Cockpit, so its silence means nothing."""

    def hear(self, update: wire.Notification) -> None: ...

    def permits(self, use: wire.ToolUse) -> bool: ...


class Link:
    def __init__(self, program: Program, listener: Listener, on_break: Callable[[Broken], None]) -> None:
        self.broken: Broken | None = None
        self._program, self._listener, self._on_break = program, listener, on_break
        self._loop = asyncio.get_running_loop()
        self._ids = itertools.count(1)
        self._awaited: dict[Id, asyncio.Future[Message | Broken]] = {}
        self._line = bytearray()
        self.reset_limits()
        self._reading = asyncio.create_task(self._read())

    def reset_limits(self) -> None:
        self._heard_at, self._bytes, self._messages = self._loop.time(), 0, 0

    def notify(self, method: str, params: object) -> None:
        self._send(method=method, params=params)

    async def request(self, method: str, params: object, kind: type[T], patience: float) -> T:
        """`patience` is the longest silence, in seconds."""
        if self.broken:
            raise self.broken
        id, answer = next(self._ids), self._loop.create_future()
        self._awaited[id] = answer
        self.reset_limits()
        self._send(id=id, method=method, params=params)
        try:
            while not answer.done():
                if self._listener.owes_an_answer:
                    self._heard_at = self._loop.time()
                if (left := self._heard_at + patience - self._loop.time()) <= 0:
                    self._break(Broken(f"was silent for {wording.duration(patience)} (see agent_timeout)"))
                await asyncio.wait([answer], timeout=left)
        finally:
            del self._awaited[id]
        if isinstance(message := answer.result(), Broken):
            raise message
        try:
            if message.error and bytes(message.error) != b"null":
                raise Refused(msgspec.json.decode(message.error, type=wire.Failure))
            result = bytes(message.result)
            return msgspec.json.decode(b"{}" if result == b"null" else result, type=kind)
        except (ValueError, RecursionError) as error:
            raise self._break(Broken(f"gave a malformed answer to {method} ({error})")) from None

    async def close(self) -> None:
        self._on_break = lambda _: None
        self._break(Broken("was ended"))
        self._reading.cancel()
        await asyncio.wait([self._reading])

    async def _read(self) -> None:
        try:
            code = await self._program.run(self._take_output, self._take_errors)
            self._take(bytes(self._line))
            raise Broken("ended" if code is None else f"exited with code {code}")
        except Broken as broken:
            self._break(broken)
        except Exception as error:
            self._break(Broken(f"could not be followed ({error!r})"))

    def _break(self, broken: Broken) -> Broken:
        if not self.broken:
            self.broken = broken
            for answer in self._awaited.values():
                if not answer.done():
                    answer.set_result(broken)
            self._on_break(broken)
        return self.broken

    async def _take_errors(self, data: bytes) -> None:
        self._bytes += len(data)
        if self._bytes > MOST_OUTPUT:
            raise Broken(f"flooded Cockpit with more than {MOST_OUTPUT >> 20} MB in one turn")

    async def _take_output(self, data: bytes) -> None:
        await self._take_errors(data)
        *ends, rest = data.split(b"\n")
        for end in ends:
            self._take(bytes(self._line + end))
            self._line.clear()
            self._messages += 1
            if self._messages > MOST_MESSAGES:
                raise Broken(f"flooded Cockpit with more than {MOST_MESSAGES:,} messages in one turn")
            if self._messages % _MESSAGES_AT_ONCE == 0:
                await asyncio.sleep(0)
        self._line += rest
        if len(self._line) > LARGEST_MESSAGE:
            raise Broken(f"flooded Cockpit with a line of more than {LARGEST_MESSAGE >> 20} MB")

    def _take(self, line: bytes) -> None:
        if self.broken or not line.strip():
            return
        try:
            message = msgspec.json.decode(line, type=Message)
        except (ValueError, RecursionError):
            message = Message()
        if not (message.method or message.result or message.error):
            raise Broken("wrote something that is not ACP's JSON", line)
        self._heard_at = self._loop.time()
        if message.id is None:
            # An update of a later version may have another shape, and none is needed for safety.
            with suppress(ValueError, RecursionError):
                if message.method == "session/update":
                    self._listener.hear(msgspec.json.decode(message.params, type=wire.Notification))
        elif message.method:
            self._send(id=message.id, **self._answer(message))
        elif (answer := self._awaited.get(message.id)) and not answer.done():
            answer.set_result(message)

    def _answer(self, request: Message) -> dict[str, object]:
        """Cockpit offers no files and no terminal this way."""
        if request.method != "session/request_permission":
            return {
                "error": {"code": NO_SUCH_METHOD, "message": "Use the tools of the MCP server `cockpit`."}
            }
        try:
            wanted = msgspec.json.decode(request.params, type=wire.PermissionWanted)
        except (ValueError, RecursionError) as error:
            return {"error": {"code": INVALID_PARAMS, "message": str(error)}}
        verb = "allow" if self._listener.permits(wanted.tool_call) else "reject"
        offered = {choice.kind: choice.option_id for choice in wanted.options}
        chosen = offered.get(f"{verb}_once", offered.get(f"{verb}_always"))
        outcome = {"outcome": "cancelled"} if chosen is None else {"outcome": "selected", "optionId": chosen}
        return {"result": {"outcome": outcome}}

    def _send(self, **fields: object) -> None:
        self._program.send(encode({"jsonrpc": "2.0", **fields}) + b"\n")
