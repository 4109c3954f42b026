"""Declared steps: command templates whose parameters stay single arguments whatever they contain."""

import math
import re
import shlex
from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

from cockpit.config.settings import Parameter, Step, Tool
from cockpit.policy.interpreter import follow
from cockpit.policy.outline import read_script
from cockpit.policy.paths import Paths
from cockpit.policy.syntax import Effort, OverLimit, Script, Substitution, Text, TooIntricate
from cockpit.policy.values import EXAMPLE_PLACE, Part
from cockpit.protocol.actions import StepCall
from cockpit.protocol.errors import CockpitError, UsageError

_PLACEHOLDER = re.compile(r"(?<!\$)\{([A-Za-z_]\w*)\}")
_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
    "boolean": (bool,),
}
_INTERPRETER = re.compile(r"(.*/)?(python[\d.]*|node|perl|ruby|php)")
_PROBE = "\ue000 \ue001"
"""A value of two words, which shows where a shell would read a parameter again."""


def check_tools(tools: Sequence[Tool]) -> None:
    taken = {"run_command", "shell", "bash"}
    for tool in tools:
        if not _NAME.fullmatch(tool.name) or tool.name in taken:
            raise UsageError(f"the tool {tool.name!r} needs a name of its own, of letters, digits, _ and -")
        taken.add(tool.name)
        if not tool.steps or len({step.name for step in tool.steps}) < len(tool.steps):
            raise UsageError(f"the tool {tool.name!r} needs steps, each with a name of its own")
        for step in tool.steps:
            if fault := _fault_in(step, tool):
                raise UsageError(f"the step {step.name!r} of the tool {tool.name!r} {fault}")
        try:
            TopologicalSorter({step.name: step.requires for step in tool.steps}).prepare()
        except CycleError as error:
            circle = " → ".join(error.args[1])
            raise UsageError(f"the steps of the tool {tool.name!r} require each other: {circle}") from None


def _fault_in(step: Step, tool: Tool) -> str:
    used = _PLACEHOLDER.findall(step.command)
    if missing := sorted(set(step.requires) - {other.name for other in tool.steps}):
        return f"requires {missing[0]!r}, which is not a step"
    if undeclared := sorted(set(used) - set(step.parameters)):
        return (
            f"uses {{{undeclared[0]}}}, which is not among its parameters; other braces need a space inside"
        )
    for name, parameter in step.parameters.items():
        if name == "step" or name not in used:
            return f"has a parameter {name!r} that is reserved, or that its command does not use"
        if parameter.choices and parameter.type != "string":
            return f"gives choices for {name!r}, which is not a string"
        if any(other.parameters.get(name, parameter).type != parameter.type for other in tool.steps):
            return f"gives {name!r} another type than a sibling step does"
    try:
        script = read_script(step.command, Effort())
        splits = _splits_a_parameter(step.command)
    except (OverLimit, TooIntricate):
        return "is too intricate to check; put its command in a script"
    if script.problem or not script.simples:
        return f"needs a command that can be read: {script.problem or 'it is empty'}"
    if splits or sum(_safe_placeholders(script)) != len(used):
        return (
            "has a placeholder where it would not stay one argument; put it bare, outside quotes and scripts"
        )
    return ""


def _splits_a_parameter(template: str) -> bool:
    """Whether a value would be split, run or evaluated, through whatever wrappers and variables."""
    probed, plain = (_parts(_PLACEHOLDER.sub(value, template)) for value in (f"'{_PROBE}'", "'0'"))
    spellings = [words for part in probed for words in part.spellings]
    return (
        sum(part.evaluates for part in probed) > sum(part.evaluates for part in plain)
        or any(_PROBE[0] in words[0].partition("=")[0] for words in spellings)
        or any(_PROBE[0] in word.replace(_PROBE, "") for words in spellings for word in words)
    )


def _parts(command: str) -> list[Part]:
    parts: list[Part] = []
    follow(command, Paths(EXAMPLE_PLACE), parts)
    return parts


def _safe_placeholders(script: Script) -> Iterator[int]:
    """Counts those that stand bare, where quoting holds, and not as an interpreter's code."""
    for simple in script.simples.values():
        targets = [each.target for each in simple.redirects if each.operator in (">", ">>", "<", "<<<")]
        words = [*simple.words, *targets]
        heads = [word[0].text if word and isinstance(word[0], Text) else "" for word in words]
        interpreted = any(map(_INTERPRETER.fullmatch, heads))
        for word, before in zip(words, ["", *heads], strict=False):
            if interpreted and re.fullmatch(r"-[a-z]*[ce]|--eval", before):
                continue
            for piece in word:
                if isinstance(piece, Substitution) and piece.script.source.text.endswith(")"):
                    yield from _safe_placeholders(piece.script)
                elif isinstance(piece, Text) and not piece.quoted:
                    yield len(_PLACEHOLDER.findall(piece.text))


def tool_schema(tool: Tool) -> tuple[str, dict[str, Any]]:
    """A flat object with every field required, which both providers accept in strict mode."""
    lines = [tool.description or f"Runs one step of {tool.name}.", "Steps (pass null for other parameters):"]
    properties: dict[str, Any] = {"step": {"type": "string", "enum": [step.name for step in tool.steps]}}
    for step in tool.steps:
        takes = [f"{name} ({' or '.join(p.choices) or p.type})" for name, p in step.parameters.items()]
        facts = [step.description, f"Runs `{step.command}`."]
        facts += [f"Takes {', '.join(takes)}."] * bool(takes)
        facts += [f"Needs {', '.join(step.requires)} to have succeeded."] * bool(step.requires)
        lines.append(f"- {step.name}: {' '.join(filter(None, facts))}")
        for name, parameter in step.parameters.items():
            kinds = [{"type": parameter.type}, {"type": "null"}]
            properties.setdefault(name, {"anyOf": kinds, "description": parameter.description or name})
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return "\n".join(lines), schema | {"additionalProperties": False}


def render_step(tool: Tool, arguments: dict[str, Any]) -> StepCall:
    """Raises CockpitError, in words for the model."""
    step = next((step for step in tool.steps if step.name == arguments.get("step")), None)
    if step is None:
        raise CockpitError(f"step must be one of: {', '.join(step.name for step in tool.steps)}")
    given = {name for name, value in arguments.items() if value is not None}
    if extra := sorted(given - {"step", *step.parameters}):
        raise CockpitError(f"the step {step.name} does not take {extra[0]!r}; pass null for it")
    words = {name: _word(name, parameter, arguments.get(name)) for name, parameter in step.parameters.items()}
    command = _PLACEHOLDER.sub(lambda found: _placed(words[found[1]], found), step.command)
    return StepCall(step.name, command, step.requires, step.ask, step.command)


def _placed(word: str, found: re.Match[str]) -> str:
    """Quotes even a plain value where it would run into its neighbour, as in `$x{a}`."""
    touches = re.search(r"[$~]\w*$", found.string[: found.start()])
    return f"'{word}'" if touches and not word.startswith("'") else word


def _word(name: str, parameter: Parameter, value: object) -> str:
    if type(value) not in _TYPES[parameter.type] or (isinstance(value, float) and not math.isfinite(value)):
        raise CockpitError(f"{name} is required, and must be of type {parameter.type}")
    if not isinstance(value, str):
        return str(value).lower()
    if parameter.choices and value not in parameter.choices:
        raise CockpitError(f"{name} must be one of: {', '.join(parameter.choices)}")
    if "\0" in value or (value.startswith("-") and not parameter.choices):
        raise CockpitError(
            f"{name} must not hold a NUL, nor start with a dash, which would be read as an option"
        )
    return f"'{value}'" if "," in value and "'" not in value else shlex.quote(value)
