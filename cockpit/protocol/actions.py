"""Actions: what an agent proposes. Only the supervisor carries one out."""

from shlex import quote
from typing import Any, NamedTuple

from msgspec import structs

from cockpit.protocol.values import Claim, Value


class StepCall(NamedTuple):
    """A step that the person has declared, with its arguments filled in."""

    step: str
    command: str
    requires: tuple[str, ...] = ()
    ask: bool = False
    template: str = ""


class ViewFile(Value, frozen=True, tag="view_file"):
    path: str
    start: int | None = None
    end: int | None = None
    """Lines count from 1, and the last is included."""


class CreateFile(Value, frozen=True, tag="create_file"):
    path: str
    content: str


class EditFile(Value, frozen=True, tag="edit_file"):
    path: str
    old: str
    new: str
    all: bool = False


FileCall = ViewFile | CreateFile | EditFile
"""These are stored. The tag is the tool's name, and a relative path starts at the session's folder."""


class Action(Value, frozen=True):
    command: str
    """For a file action, the words that stand for it wherever a command is shown. They never run."""
    purpose: str = ""
    claim: Claim | None = None
    cwd: str | None = None
    timeout: float | None = None
    step: StepCall | None = None
    error: str = ""
    """Why it cannot run. It is still listed, so that its call gets a result."""
    call_id: str = ""
    tool: str = ""
    file: FileCall | None = None


def tool_of(call: FileCall) -> str:
    return str(call.__struct_config__.tag)


def file_action(call: FileCall, purpose: str = "", call_id: str = "") -> Action:
    tool = tool_of(call)
    words = f"{tool} {quote(call.path)}"
    if isinstance(call, ViewFile) and (call.start or call.end):
        words += f" {call.start or 1}-{call.end or ''}"
    return Action(words, purpose, call_id=call_id, tool=tool, file=call)


def arguments_of(call: FileCall) -> dict[str, Any]:
    return structs.asdict(call)


def asked_for(call: FileCall | None) -> list[str]:
    """What a write is to take out and put in, as the lines of a diff."""
    match call:
        case CreateFile():
            return _signed("+", call.content)
        case EditFile():
            return [*["at every match:"] * call.all, *_signed("-", call.old), *_signed("+", call.new)]
    return []


def _signed(sign: str, text: str) -> list[str]:
    return [sign + line for line in text.removesuffix("\n").split("\n")] if text else []
