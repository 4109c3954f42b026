"""One source of settings: a file, a task or the options. Its values are checked and its paths absolute."""

import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct

from cockpit.config.quantities import port_mapping
from cockpit.config.schema import convert, name_of
from cockpit.config.secrets import is_valid_glob
from cockpit.config.settings import Server, Settings
from cockpit.config.toml_file import parse_toml, read_bytes
from cockpit.config.trust import is_trusted
from cockpit.protocol.errors import UsageError

OPTIONS = "options"
_NEEDS_TEXT = (
    "model",
    "base_url",
    "reasoning",
    "workspace",
    "image",
    "base_image",
    "profile",
    "log",
    "theme",
)
_FORMS = {
    "base_url": (r"(?i)https?://[^\s/]\S*", "an address such as http://localhost:11434/v1"),
    "agent": (
        r"(?is)\s*(builtin|claude|codex|gemini|opencode|acp\s*:\s*\S.*)\s*",
        "builtin, claude, codex, gemini, opencode or acp:COMMAND",
    ),
    "agent_env": (r"[^=\s]+", "a variable's name, without a value"),
    "agent_host": (r"([\w.-]+|\[[\w:]+\])(:\d+)?", "HOST or HOST:PORT"),
    "pass_env": (r"[^=\s]+", "a variable's name, without a value"),
    "hide": (r"!?+(?![/~])(?!(.*/)?\.\.(/|$)).+", "a glob inside the workspace, such as secrets/* or !.env"),
    "mounts": (r".*\S.*", "a path"),
    "allow_host": (r"(\*\.)?[\w.:\[\]-]+", "HOST, HOST:PORT or *.DOMAIN"),
}


class Layer(Struct, frozen=True):
    origin: str
    values: dict[str, Any]
    trusted: bool = True


def options_layer(options: Mapping[str, object]) -> Layer:
    given = {key: os.fspath(value) if isinstance(value, Path) else value for key, value in options.items()}
    data = {key: value for key, value in given.items() if value is not None}
    return Layer(OPTIONS, _checked(data, convert(data, Settings, None), None))


def file_layer(path: Path, *, foreign: bool = False) -> Layer:
    content = read_bytes(path, foreign=foreign)
    return content_layer(path, content, trusted=not foreign or is_trusted(path, content))


def content_layer(path: Path, content: bytes, *, trusted: bool) -> Layer:
    data = parse_toml(content, path)
    return table_layer(path, data, convert(data, Settings, str(path)), trusted=trusted)


def table_layer(path: Path, data: Mapping[str, object], settings: Settings, *, trusted: bool) -> Layer:
    """`settings` is `data` converted, which has lost the knowledge of which keys were given."""
    return Layer(str(path), _checked(data, settings, path), trusted)


def absolute(path: str | Path, folder: Path | None = None) -> Path:
    try:
        return Path(os.path.abspath(os.path.join(folder or "", os.path.expanduser(path))))
    except FileNotFoundError:
        raise UsageError("The current folder is gone. Change to one that exists.") from None


def workspace_as_typed(options: Mapping[str, object]) -> Path:
    """With its symlinks, which the shell keeps in $PWD."""
    return absolute(str(options.get("workspace") or "."), Path(os.environ.get("PWD", "")))


def _checked(data: Mapping[str, object], settings: Settings, file: Path | None) -> dict[str, Any]:
    values, origin = {key: getattr(settings, key) for key in data}, str(file) if file else None
    for key, value in values.items():
        for text in value if isinstance(value, tuple) else (value,):
            if isinstance(text, str):
                _check_text(key, text, origin)
    for index, rule in enumerate(settings.rules):
        # As copied from a web page. A deny rule with one would never match, and look as if it did.
        if re.search(r"(?![ \t\n])[\s\u200b\ufeff]", rule.command):
            place = name_of(f"rules[{index}].command", origin)
            raise UsageError(f"{place} has an unusual space: {rule.command!r}. Retype it.")
    if "publish" in values:
        values["publish"] = tuple(_mapping(entry, origin) for entry in settings.publish)
    if values.get("api_key_env"):
        _check_variable("api_key_env", values["api_key_env"], origin)
    if "servers" in values:
        values["servers"] = {
            _server(name, server, origin): server for name, server in settings.servers.items()
        }
    folder = absolute(file).parent if file else None
    for key in values.keys() & {"workspace", "log"}:
        values[key] = str(absolute(values[key], folder))
    if "mounts" in values:
        values["mounts"] = tuple(str(absolute(mount, folder)) for mount in values["mounts"])
    if "profile" in values:
        values["profile"] = values["profile"].strip().lower()
    if script := re.fullmatch(r"(?is)\s*script\s*:\s*(\S.*)", values.get("model", "")):
        values["model"] = f"script:{absolute(script[1], folder)}"
    if "agent" in values:
        values["agent"] = _agent(values["agent"], folder, origin)
    return values


def _server(name: str, server: Server, file: str | None) -> str:
    """Its name as a model's prefix."""
    key = f"servers.{name}"
    if not re.fullmatch(r"[A-Za-z][\w.-]*", name) or name.lower() in (
        "openai",
        "anthropic",
        "chat",
        "script",
    ):
        rule = "letters, digits and dashes, and not openai, anthropic, chat or script"
        raise UsageError(f"{name_of(key, file)} cannot be a server's name. Use {rule}.")
    pattern, due = _FORMS["base_url"]
    if not re.fullmatch(pattern, server.base_url):
        raise UsageError(f"{name_of(f'{key}.base_url', file)} must be {due}, not {server.base_url!r}.")
    if server.api_key_env:
        _check_variable(f"{key}.api_key_env", server.api_key_env, file)
    return name.lower()


def _check_variable(key: str, text: str, file: str | None) -> None:
    """The text is not quoted, because it may be the key itself."""
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]{0,63}", text) and text not in os.environ:
        raise UsageError(
            f"{name_of(key, file)} must be the name of a variable, such as MY_API_KEY, without a $ and "
            "not the key itself."
        )


def _agent(text: str, folder: Path | None, file: str | None) -> str:
    """The files that a command names become absolute, since it starts elsewhere."""
    kind, _, command = (part.strip() for part in text.partition(":"))
    if not command:
        return kind.lower()
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise UsageError(f"{name_of('agent', file)} is not a command: {str(error).lower()}.") from None
    for index, word in enumerate(words):
        is_path = "/" in word or (index > 0 and "." in word)
        if is_path and os.path.isfile(path := absolute(word, folder)):
            words[index] = str(path)
    return f"acp:{shlex.join(words)}"


def _mapping(entry: int | str, file: str | None) -> str:
    """In one spelling, so that a port which two layers name is published once."""
    try:
        host_port, port = port_mapping(entry)
    except ValueError:
        due = "PORT or HOST_PORT:PORT, with ports from 1 to 65535"
        raise UsageError(f"{name_of('publish', file)} must be {due}, not {entry!r}.") from None
    return str(port) if host_port == port else f"{host_port}:{port}"


def _check_text(key: str, text: str, file: str | None) -> None:
    if key in _NEEDS_TEXT and not text.strip():
        raise UsageError(f"{name_of(key, file)} is empty. Give it a value, or leave it out.")
    if re.search("[\0\ud800-\udfff]", text):
        raise UsageError(f"{name_of(key, file)} must be valid UTF-8 with no NUL, not {text!r}.")
    if key in _FORMS and not (re.fullmatch(_FORMS[key][0], text) and (key != "hide" or is_valid_glob(text))):
        raise UsageError(f"{name_of(key, file)} must be {_FORMS[key][1]}, not {text!r}.")
