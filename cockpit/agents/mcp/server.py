"""An MCP server for one connection. The peer is not trusted: it can call the tools, and nothing else."""

import asyncio
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

import msgspec

from cockpit import __version__
from cockpit.agents.mcp import messages
from cockpit.agents.mcp.messages import Id, Message, ProtocolError
from cockpit.agents.tools import Image, ToolSpec
from cockpit.protocol.encoding import encode
from cockpit.protocol.errors import CockpitError
from cockpit.protocol.values import ToolCall
from cockpit.system.tasks import Chores

T = TypeVar("T")

VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
"""The newest first."""
MOST_CALLS = 64
_MOST_BYTES = 32 * 1024**2
"""Of the arguments in hand, and again of the answers that the peer has not read."""
_LOOK_SECONDS = 0.25
_HEARTBEAT_SECONDS = 5.0
_UP_TO_WARNING = ("debug", "info", "notice", "warning")


class Result(NamedTuple):
    text: str
    is_error: bool = False
    image: Image | None = None


class Progress(NamedTuple):
    text: str
    needs_person: bool = False


class Tools(Protocol):
    """All that a connection can reach."""

    @property
    def specs(self) -> Sequence[ToolSpec]: ...

    def greet(self, client: str) -> str:
        """Takes the name that the client gives itself, and returns the instructions for its model."""

    async def call(self, call: ToolCall) -> Result:
        """Calls start in the order they came. One is cancelled when its client no longer waits for it."""

    def progress(self, call: ToolCall) -> Progress:
        """What has become of it so far, for the person."""


class _ClientInfo(msgspec.Struct):
    name: str = ""


class _Initialize(msgspec.Struct, rename="camel"):
    protocol_version: str
    client_info: _ClientInfo = msgspec.field(default_factory=_ClientInfo)


class _Meta(msgspec.Struct, rename="camel"):
    progress_token: Id | None = None


class _CallTool(msgspec.Struct):
    name: str
    arguments: msgspec.Raw = msgspec.Raw(b"null")
    meta: _Meta | None = msgspec.field(default=None, name="_meta")


class _SetLevel(msgspec.Struct):
    level: Literal["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"]


class _Cancelled(msgspec.Struct, rename="camel"):
    request_id: Id


@dataclass
class _InHand:
    task: asyncio.Task[None]
    size: int


async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, tools: Tools) -> None:
    """Until the peer hangs up or has long stopped reading, or this is cancelled. Its calls end with it."""
    server = _Server(writer, tools)
    try:
        with suppress(OSError):
            async for message in messages.read_messages(reader):
                if writer.is_closing():
                    break
                server.take(message)
    finally:
        await server.chores.cancel()
        writer.close()


class _Server:
    def __init__(self, writer: asyncio.StreamWriter, tools: Tools) -> None:
        self.chores = Chores()
        self._writer = writer
        self._tools = tools
        self._calls: dict[Id, _InHand] = {}
        self._is_initialized = False
        self._wants_warnings = True
        self._warned = ""

    def take(self, message: Message | ProtocolError) -> None:
        if isinstance(message, ProtocolError):
            return self._refuse(message.id, message)
        try:
            if message.method == "notifications/cancelled":
                if call := self._calls.get(_params(message, _Cancelled).request_id):
                    call.task.cancel()
            elif message.method and message.id is not None:
                self._answer(message.id, message)
        except ProtocolError as error:
            if message.id is not None:
                self._refuse(message.id, error)

    def _answer(self, id: Id, request: Message) -> None:
        match request.method:
            case "initialize":
                self._send(id=id, result=self._initialize(_params(request, _Initialize)))
            case "ping":
                self._send(id=id, result={})
            case "logging/setLevel":
                self._wants_warnings = _params(request, _SetLevel).level in _UP_TO_WARNING
                self._send(id=id, result={})
            case "tools/list":
                self._send(id=id, result={"tools": list(map(_listed, self._tools.specs))})
            case "tools/call":
                self._start(id, _params(request, _CallTool), len(request.params))
            case method:
                raise ProtocolError(messages.NO_SUCH_METHOD, f"There is no method {method[:100]!r}.")

    def _initialize(self, offer: _Initialize) -> dict[str, Any]:
        self._is_initialized = True
        return {
            "protocolVersion": offer.protocol_version if offer.protocol_version in VERSIONS else VERSIONS[0],
            "capabilities": {"tools": {}, "logging": {}},
            "serverInfo": {"name": "cockpit", "version": __version__},
            "instructions": self._tools.greet(offer.client_info.name),
        }

    def _start(self, id: Id, asked: _CallTool, size: int) -> None:
        if not self._is_initialized:
            raise ProtocolError(messages.INVALID_REQUEST, "Send `initialize` first.")
        if id in self._calls:
            raise ProtocolError(messages.INVALID_REQUEST, "A call with that id is under way.")
        if len(self._calls) >= MOST_CALLS or size + sum(c.size for c in self._calls.values()) > _MOST_BYTES:
            raise ProtocolError(messages.INVALID_REQUEST, "Too many calls are under way. Wait for those.")
        if asked.name not in (names := [spec.name for spec in self._tools.specs]):
            text = f"There is no tool named {asked.name[:100]!r}. The tools are: {', '.join(names)}."
            raise ProtocolError(messages.INVALID_PARAMS, text)
        arguments = bytes(asked.arguments).decode()
        if arguments != "null" and not arguments.startswith("{"):
            raise ProtocolError(messages.INVALID_PARAMS, "The arguments must be a JSON object.")
        # The peer's own ids start again with each connection.
        call = ToolCall(f"mcp_{secrets.token_hex(8)}", asked.name, "{}" if arguments == "null" else arguments)
        task = self.chores.start(self._call(id, call, asked.meta.progress_token if asked.meta else None))
        task.add_done_callback(lambda _: self._calls.pop(id))
        self._calls[id] = _InHand(task, size)

    async def _call(self, id: Id, call: ToolCall, token: Id | None) -> None:
        reporting = self.chores.start(self._report(call, token))
        try:
            self._send(id=id, result=_content(await self._tools.call(call)))
        except ProtocolError as error:
            self._refuse(id, error)
        except CockpitError as error:
            self._send(id=id, result=_content(Result(f"Not run. {error}", is_error=True)))
        except Exception as error:
            self._refuse(id, ProtocolError(messages.FAULT, f"Cockpit has a fault: {error!r}."))
        finally:
            reporting.cancel()

    async def _report(self, call: ToolCall, token: Id | None) -> None:
        """Some clients give up on a call unless they hear of it now and then. Others show only the log."""
        clock, said, said_at, count = asyncio.get_running_loop().time, "", 0.0, 0
        while True:
            await asyncio.sleep(_LOOK_SECONDS)
            if self._writer.transport.get_write_buffer_size():
                continue
            words, needs_person = self._tools.progress(call)
            if needs_person and self._wants_warnings and words != self._warned:
                self._warned = words
                entry = {"level": "warning", "logger": "cockpit", "data": words}
                self._send(method="notifications/message", params=entry)
            if token is not None and (words != said or clock() - said_at >= _HEARTBEAT_SECONDS):
                said, said_at, count = words, clock(), count + 1
                progress = {"progressToken": token, "progress": count, "message": words}
                self._send(method="notifications/progress", params=progress)

    def _refuse(self, id: Id | None, error: ProtocolError) -> None:
        self._send(id=id, error={"code": error.code, "message": str(error)})

    def _send(self, **fields: object) -> None:
        """Never waits, so that a peer which does not read can still cancel or hang up."""
        if self._writer.transport.get_write_buffer_size() > _MOST_BYTES:
            self._writer.transport.abort()
        if not self._writer.is_closing():
            self._writer.write(encode({"jsonrpc": "2.0", **fields}) + b"\n")


def _params(message: Message, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(message.params, type=kind)
    except (ValueError, RecursionError) as error:
        raise ProtocolError(messages.INVALID_PARAMS, f"The parameters are malformed: {error}.") from None


def _listed(spec: ToolSpec) -> dict[str, Any]:
    return {"name": spec.name, "description": spec.description, "inputSchema": spec.schema}


def _content(result: Result) -> dict[str, Any]:
    content = [{"type": "text", "text": result.text}]
    if image := result.image:
        content.append({"type": "image", "mimeType": image.media_type, "data": image.base64})
    return {"content": content, "isError": result.is_error}
