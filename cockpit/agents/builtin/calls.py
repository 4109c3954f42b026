"""Turns a model's tool call into actions. A call that is cut off or malformed yields one that cannot run."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec.structs import replace

from cockpit.config.settings import Settings
from cockpit.policy import render_step
from cockpit.protocol.actions import Action
from cockpit.protocol.errors import CockpitError
from cockpit.protocol.values import Claim, ToolCall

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
    raise CockpitError(f"there is no tool named {name!r}")


def _check_text(action: Action) -> None:
    if not action.command.strip():
        raise CockpitError("the command is empty")
    if "\0" in action.command + (action.cwd or ""):
        raise CockpitError("a command cannot hold a NUL character")
