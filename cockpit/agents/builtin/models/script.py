"""A model that plays a file of turns, for the demo, the sample tasks and tests.

    version = 1

    [[turns]]
    text = "I will run the tests."
    calls = [{ command = "make test", purpose = "Run the tests", claim = "write" }]

    [[turns]]
    text = "They pass."

    [[turns.if_failed]]
    text = "They fail."

A branch is a list of turns that takes the place of its turn and of all that follow. `if_unfinished` is
taken when a command of the turn before was denied or stopped, and `if_failed` when one did not exit
with 0 for any reason. The model keeps no state, so a session resumes or forks at the right place: that
is `Request.turn`, or within a branch the place after the one that the last reply recorded.
"""

import asyncio
import re
from collections.abc import AsyncGenerator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from cockpit.agents.builtin.models.base import ModelReply, ModelRequest, ReplyPiece, ToolResult, Update
from cockpit.agents.builtin.models.prices import cost
from cockpit.agents.tools import ResultPart
from cockpit.config.schema import convert
from cockpit.config.settings import Price
from cockpit.config.toml_file import decode_text, parse_toml, read_bytes
from cockpit.protocol.errors import UsageError
from cockpit.protocol.values import Claim, ToolCall, Usage

VERSION = 1
OVER = "The script is over, so I have nothing more to say. Choose a real model to go on."
SUMMARY = "A scripted model played the turns so far. It cannot summarise them."

Seconds = Annotated[float, msgspec.Meta(ge=0, le=3600)]
Tokens = Annotated[int, msgspec.Meta(ge=0)]
Branch = Literal["if_failed", "if_unfinished"]


class ScriptedCall(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    command: str | None = None
    purpose: str | None = None
    claim: Claim | None = None
    cwd: str | None = None
    timeout: int | float | None = None
    tool: str = "run_command"
    arguments: dict[str, Any] | str | None = None
    """A string is sent as it stands, which is how to script a malformed call."""

    def __post_init__(self) -> None:
        if self._command_fields() and (self.arguments is not None or self.tool != "run_command"):
            raise ValueError("A call has either `command` and its fields, or `tool` and `arguments`")
        if self.tool == "run_command" and self.command is None and self.arguments is None:
            raise ValueError("A call needs `command`, or `tool` and `arguments`")

    def _command_fields(self) -> dict[str, Any]:
        given: dict[str, Any] = msgspec.to_builtins(self)
        return {key: value for key, value in given.items() if key not in ("tool", "arguments")}

    def arguments_text(self) -> str:
        if isinstance(self.arguments, str):
            return self.arguments
        return msgspec.json.encode(self.arguments or self._command_fields()).decode()


class ScriptedUsage(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    input_tokens: Tokens = 0
    output_tokens: Tokens = 0
    cache_read_tokens: Tokens = 0
    cache_write_tokens: Tokens = 0


class Turn(msgspec.Struct, forbid_unknown_fields=True):
    text: str = ""
    reasoning: str = ""
    delay: Seconds | None = None
    usage: ScriptedUsage = ScriptedUsage()
    calls: list[ScriptedCall] = []
    if_failed: "list[Turn]" = []
    if_unfinished: "list[Turn]" = []

    def branch_for(self, results: Sequence[ResultPart]) -> Branch | None:
        if self.if_unfinished and any(part.exit_code is None for part in results):
            return "if_unfinished"
        if self.if_failed and any(part.exit_code != 0 for part in results):
            return "if_failed"
        return None


class ModelScript(msgspec.Struct, forbid_unknown_fields=True):
    version: int
    turns: list[Turn]
    delay: Seconds = 0
    """Before each word."""


class ScriptPosition(msgspec.Struct, frozen=True):
    index: int
    forks: tuple[tuple[int, Branch], ...] = ()
    """The branches taken on the way here, each with the index of its turn."""


def load_script(path: Path) -> ModelScript:
    content = read_bytes(path)
    data = _parse_json(content, path) if path.suffix.lower() == ".json" else parse_toml(content, path)
    if "version" not in data:
        raise UsageError(f"{path} has no version. Begin the script with `version = {VERSION}`.")
    if data["version"] != VERSION:
        raise UsageError(f"{path} is a script of version {data['version']!r}. This Cockpit reads {VERSION}.")
    return convert(data, ModelScript, str(path))


def _parse_json(content: bytes, path: Path) -> dict[str, Any]:
    try:
        return msgspec.json.decode(decode_text(content, path), type=dict)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not a JSON object: {error}. Fix the script.") from None


class ScriptedModel:
    notice = ""

    def __init__(self, name: str, script: ModelScript, prices: Mapping[str, Price]) -> None:
        self.name, self._script, self._prices = name, script, prices

    async def window(self) -> None:
        """A script reads nothing."""

    def cost(self, usage: Usage) -> float | None:
        return cost(self.name, usage, self._prices)

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Update, None]:
        if request.summary:
            yield ModelReply(self.name, SUMMARY)
            return
        place, turn = self._next(request)
        delay = self._script.delay if turn.delay is None else turn.delay
        for text, reasoning in ((turn.reasoning, True), (turn.text, False)):
            for word in re.findall(r"\S+\s*|\s+", text):
                await asyncio.sleep(delay)
                yield ReplyPiece(word, reasoning)
        if not turn.text and not turn.reasoning:
            await asyncio.sleep(delay)
        calls = tuple(
            ToolCall(f"call_{request.turn + 1}_{number}", call.tool, call.arguments_text())
            for number, call in enumerate(turn.calls, 1)
        )
        yield ModelReply(
            self.name,
            turn.text,
            turn.reasoning,
            calls,
            stop="calls" if calls else "done",
            usage=Usage(**msgspec.structs.asdict(turn.usage)),
            native=msgspec.json.encode([place] if place.forks else []),
        )

    async def close(self) -> None:
        """A script holds nothing open."""

    def _next(self, request: ModelRequest) -> tuple[ScriptPosition, Turn]:
        place = ScriptPosition(request.turn)
        results: list[ResultPart] = []
        for item in reversed(request.history):
            if isinstance(item, ToolResult):
                results += item.parts
            elif isinstance(item, ModelReply):
                if item.model == self.name:
                    for last in msgspec.json.decode(item.native, type=list[ScriptPosition]):
                        place = ScriptPosition(last.index + 1, last.forks)
                break
        while branch := (turn := self._turn_at(place)).branch_for(results):
            place = ScriptPosition(0, (*place.forks, (place.index, branch)))
        return place, turn

    def _turn_at(self, place: ScriptPosition) -> Turn:
        turns = self._script.turns
        try:
            for index, branch in place.forks:
                turns = getattr(turns[index], branch)
            return turns[place.index]
        except IndexError:
            return Turn(OVER)
