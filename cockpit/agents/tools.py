"""The tools that every agent is offered: what each is called, the action that a call becomes, and its result.

A call that is cut off or malformed yields an action that cannot run, so that it still gets a result.
"""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from cockpit.config.settings import Settings
from cockpit.policy import render_step, tool_schema
from cockpit.protocol import events as ev
from cockpit.protocol.actions import Action, CreateFile, EditFile, FileCall, ViewFile, file_action
from cockpit.protocol.errors import CockpitError
from cockpit.protocol.values import Claim, ToolCall


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    schema: dict[str, Any]


def _tool(name: str, description: str, required: list[str], **properties: dict[str, Any]) -> ToolSpec:
    schema = {"type": "object", "properties": properties, "required": required}
    return ToolSpec(name, description, schema | {"additionalProperties": False})


_PATH = {"type": "string", "description": "Absolute, or relative to the current folder."}
_PURPOSE = {"type": "string", "description": "One sentence for the person: all that it does."}

RUN_COMMAND = _tool(
    "run_command",
    "Run a bash command and get its exit code and output.",
    ["command"],
    command={"type": "string"},
    purpose=_PURPOSE,
    claim={"type": "string", "enum": ["read", "write", "network"], "description": "The most it does."},
    cwd={"type": "string", "description": "Rarely needed: a folder relative to the current one."},
    timeout={"type": "number", "description": "Seconds."},
)
VIEW_FILE = _tool(
    "view_file",
    "Read a text file, each line after its number and a tab, or look at a PNG, JPEG, GIF or WebP image.",
    ["path"],
    path=_PATH,
    start={"type": "integer", "description": "The first line, from 1."},
    end={"type": "integer", "description": "The last line."},
)
CREATE_FILE = _tool(
    "create_file",
    "Write a whole text file, and make its folders. It replaces a file that is there.",
    ["path", "content"],
    path=_PATH,
    content={"type": "string"},
    purpose=_PURPOSE,
)
EDIT_FILE = _tool(
    "edit_file",
    "Replace text in a file. Its line endings and encoding are kept. A failed edit changes nothing.",
    ["path", "old", "new"],
    path=_PATH,
    old={"type": "string", "description": "The exact text, without line numbers. It must match once."},
    new={"type": "string"},
    all={"type": "boolean", "description": "Replace every match."},
    purpose=_PURPOSE,
)
_FILE_CALLS: dict[str, type[FileCall]] = {
    VIEW_FILE.name: ViewFile,
    CREATE_FILE.name: CreateFile,
    EDIT_FILE.name: EditFile,
}


def offered_tools(settings: Settings) -> list[ToolSpec]:
    """The file tools go with the shell, and a declared tool keeps its name."""
    declared = [ToolSpec(tool.name, *tool_schema(tool)) for tool in settings.tools]
    own = [] if settings.shell == "none" else [RUN_COMMAND, VIEW_FILE, CREATE_FILE, EDIT_FILE]
    return [tool for tool in own if all(tool.name != other.name for other in declared)] + declared


class Image(NamedTuple):
    media_type: str
    base64: str


@dataclass(frozen=True)
class ResultPart:
    """The result of one action."""

    text: str
    exit_code: int | None = None
    """None for one that did not run to its end. A file action that failed has 1."""
    timed_out: bool = False
    image: Image | None = None


class Results:
    """Gathers results from a session's events. `hear` fits `Journal.readers`."""

    def __init__(self) -> None:
        self._images: dict[int, Image] = {}
        self._ended: dict[int, ResultPart] = {}

    def hear(self, event: ev.Event, body: bytes) -> None:
        if type(event) is ev.ImageViewed:
            self._images[event.n] = Image(event.media_type, body.decode())
        elif type(event) is ev.CommandEnded:
            exit_code = event.exit_code if event.state == "finished" else None
            image = self._images.pop(event.n, None)
            self._ended[event.n] = ResultPart(
                body.decode(), exit_code, event.state == "timed_out", image if exit_code == 0 else None
            )

    def take(self, n: int) -> ResultPart:
        """Once, after action `n` has ended."""
        return self._ended.pop(n)


# Models fill optional fields with blanks, so zero means that no timeout was asked for.
_Duration = Annotated[float, msgspec.Meta(ge=0)]


class _RunCommand(msgspec.Struct):
    command: str
    purpose: str | None = None
    claim: Claim | Literal[""] | None = None
    cwd: str | None = None
    timeout: _Duration | None = None


class _OpenAIShell(msgspec.Struct):
    commands: Annotated[list[str], msgspec.Meta(min_length=1)]
    timeout_ms: _Duration | None = None


def actions_of(call: ToolCall, settings: Settings) -> list[Action]:
    """Never raises. Only OpenAI's own `shell` tool yields more than one."""
    return [replace(action, call_id=call.id, tool=call.name) for action in _checked(call, settings)]


def _checked(call: ToolCall, settings: Settings) -> list[Action]:
    try:
        if call.error:
            raise CockpitError(call.error)
        found = _read(call.name, msgspec.json.decode(call.arguments, type=dict[str, Any]), settings)
        for action in found:
            _check_text(action)
    except (msgspec.DecodeError, RecursionError) as error:
        return [Action(call.arguments, error=f"the call's arguments are malformed: {error}")]
    except CockpitError as error:
        return [Action(call.arguments, error=str(error))]
    return found


def _read(name: str, arguments: dict[str, Any], settings: Settings) -> list[Action]:
    if tool := next((tool for tool in settings.tools if tool.name == name), None):
        step = render_step(tool, arguments)
        purpose = next(declared.description for declared in tool.steps if declared.name == step.step)
        return [Action(step.command, purpose, step=step)]
    native = settings.shell == "native"
    if name == "shell" and native:
        shell = msgspec.convert(arguments, _OpenAIShell)
        timeout = shell.timeout_ms / 1000 if shell.timeout_ms else None
        return [Action(command, timeout=timeout) for command in shell.commands]
    if name == "bash" and native and arguments.get("restart"):
        raise CockpitError("there is no shell to restart, as each command gets a fresh one")
    if (name == "bash" and native) or (name == "run_command" and settings.shell != "none"):
        # Not strict, because small models quote their numbers.
        run = msgspec.convert(arguments, _RunCommand, strict=False)
        return [
            Action(run.command, run.purpose or "", run.claim or None, run.cwd or None, run.timeout or None)
        ]
    if name in _FILE_CALLS and settings.shell != "none":
        return [_on_a_file(_FILE_CALLS[name], arguments)]
    raise CockpitError(f"there is no tool named {name!r}")


def _on_a_file(kind: type[FileCall], arguments: dict[str, Any]) -> Action:
    given = {
        name: value
        for name, value in arguments.items()
        if name in kind.__struct_fields__ and (name not in ("start", "end", "all") or value not in (None, ""))
    }
    purpose = msgspec.convert(arguments.get("purpose") or "", str)
    return file_action(msgspec.convert(given, kind, strict=False), purpose)


def _check_text(action: Action) -> None:
    if not action.command.strip():
        raise CockpitError("the command is empty")
    if "\0" in action.command + (action.cwd or ""):
        raise CockpitError(f"a {'path' if action.file else 'command'} cannot hold a NUL character")
