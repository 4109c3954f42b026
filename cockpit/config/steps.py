"""Named tools with declared steps, as people write them in TOML."""

from typing import Literal

import msgspec


class Parameter(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    type: Literal["string", "integer", "number", "boolean"] = "string"
    description: str = ""
    choices: tuple[str, ...] = ()


class Step(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    command: str
    """A template in which `{name}` stands for a parameter, always as one argument."""
    description: str = ""
    parameters: dict[str, Parameter] = {}
    requires: tuple[str, ...] = ()
    ask: bool = False


class Tool(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    steps: tuple[Step, ...]
    description: str = ""
