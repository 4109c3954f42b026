"""Stacks the layers into one `Settings`, and remembers where each value came from.

From the weakest: the defaults, the user's file, the workspace's file, the task, `--config`, the options.
The screen has defaults of its own. On a resume the stored settings stand in for the first four.
"""

import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import asdict

from cockpit.config.layers import OPTIONS, Layer, absolute, file_layer, options_layer
from cockpit.config.settings import Settings, agent_kind
from cockpit.config.tasks import Task
from cockpit.config.toml_file import NotAPlainFile
from cockpit.config.trust import tightening
from cockpit.protocol.errors import UsageError
from cockpit.system.paths import user_config_file

WORKSPACE_FILE = "cockpit.toml"
DEFAULT = "default"
STORED = "the session"
_OF_THE_SCREEN = ("theme", "keys")


class Loaded(NamedTuple):
    settings: Settings
    origins: dict[str, str]
    """For each key: "default", "options", "the session" or a file; several where values add up."""
    notices: tuple[str, ...]


def screen_defaults() -> dict[str, object]:
    """A person who is watching has their tools on this machine, and can stop what runs too long."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return {
        "mode": "review",
        "sandbox": "local-first",
        "cpus": float(cores or 1),
        "max_turns": 200,
        "timeout": 600.0,
    }


def load_settings(
    options: Mapping[str, object],
    *,
    config_file: Path | None = None,
    task: Task | None = None,
    base: Settings | None = None,
    check_workspace: bool = True,
    screen: bool = False,
) -> Loaded:
    """`options` has the settings' names as keys; None means not given, and numbers may be text.

    A task's own workspace is named where it lies: `task_launch` puts a copy in its place.
    """
    top = [*([file_layer(config_file)] if config_file else []), options_layer(options)]
    user = [file_layer(path)] if os.path.lexists(path := user_config_file()) else []
    stored = [_stored_layer(base)] if base else []
    own = task.workspace if task and "workspace" not in top[-1].values else None
    workspace = _real(own or _last("workspace", [*user, *stored, *top]) or ".")

    notices: list[str] = []
    bottom = [*user, *_workspace_layers(workspace, config_file, notices), *([task.settings] if task else [])]
    if base:
        bottom = [_still_holding(layer, layer in user) for layer in bottom]
    trusted = [layer for layer in bottom if layer.trusted]
    strict = _last("default", [*stored, *trusted, *top]) == "deny"
    stack = _Stack()
    if screen:
        stack.values |= screen_defaults()
    for layer in stored:
        stack.add(layer)
    for layer in bottom:
        stack.add(_permitted(layer, stack.values, strict, notices))
    for layer in top:
        stack.add(layer)
    stack.values["workspace"] = str(workspace)
    _settle_base_url(stack, [*(user if base else trusted), *stored, *top], notices)

    settings = Settings(**stack.values)
    if check_workspace:
        _check_workspace(workspace, settings.allow_broad_workspace)
    origins = {key: ", ".join(stack.origins.get(key, [DEFAULT])) for key in stack.values}
    return Loaded(settings, origins, tuple(notices))


class _Stack:
    def __init__(self) -> None:
        self.values = asdict(Settings())
        self.origins: dict[str, list[str]] = {}

    def add(self, layer: Layer) -> None:
        if agent_kind(agent := _agent_after(layer, self.values["agent"])) != agent_kind(self.values["agent"]):
            self.put("agent", agent, layer.origin)
            # A model's name means nothing to another agent.
            self.put("model", None, DEFAULT)
        for key, value in layer.values.items():
            if not isinstance(value, tuple | dict):
                self.put(key, value, layer.origin)
            elif value:
                self.values[key] = _added_up(key, self.values[key], value)
                self.origins.setdefault(key, []).append(layer.origin)
        if (
            layer.values.get("allow_host")
            and "network" not in layer.values
            and self.values["network"] == "off"
        ):
            self.put("network", "ask", layer.origin)

    def put(self, key: str, value: object, origin: str) -> None:
        self.values[key], self.origins[key] = value, [origin]


def _agent_after(layer: Layer, below: str) -> str:
    """Only the builtin agent plays a script, as in the demo."""
    is_scripted = (layer.values.get("model") or "").startswith("script:")
    return str(layer.values.get("agent", "builtin" if is_scripted else below))


def _added_up(key: str, below: Any, above: Any) -> Any:
    if key == "tools":
        replaced = {tool.name for tool in above}
        return (*(tool for tool in below if tool.name not in replaced), *above)
    return below | above if isinstance(above, dict) else tuple(dict.fromkeys(below + above))


def _last(key: str, layers: list[Layer]) -> Any:
    return next((layer.values[key] for layer in reversed(layers) if key in layer.values), None)


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(absolute(path)))


def _stored_layer(base: Settings) -> Layer:
    return Layer(STORED, {key: value for key, value in asdict(base).items() if key not in _OF_THE_SCREEN})


def _still_holding(layer: Layer, is_users: bool) -> Layer:
    """What a resumed session must not escape in a file of today, and the user's models and screen."""
    kept = ("hide", "prices", "servers", *_OF_THE_SCREEN) if is_users else ("hide",)
    values = {key: layer.values[key] for key in kept if key in layer.values}
    values["rules"] = tuple(rule for rule in layer.values.get("rules", ()) if rule.verdict != "allow")
    if layer.values.get("default") == "deny":
        values["default"] = "deny"
    return Layer(layer.origin, values, layer.trusted)


def _workspace_layers(workspace: Path, config_file: Path | None, notices: list[str]) -> list[Layer]:
    path = workspace / WORKSPACE_FILE
    if not os.path.lexists(path) or (config_file and _real(config_file) == path):
        return []
    try:
        return [file_layer(path, foreign=True)]
    except NotAPlainFile as error:
        notices.append(f"{error} Until then it is ignored.")
        return []


def _permitted(layer: Layer, below: dict[str, Any], strict: bool, notices: list[str]) -> Layer:
    values = layer.values
    if not layer.trusted:
        values, ignored = tightening(values, below, strict=strict)
        if ignored:
            notices.append(
                f"{layer.origin} is not trusted, so it can only tighten. Ignored: {', '.join(ignored)}. "
                f"Read it, then run `cockpit trust {shlex.quote(layer.origin)}`."
            )
    elif "workspace" in values and layer.origin != str(user_config_file()):
        values = {key: value for key, value in values.items() if key != "workspace"}
        notices.append(
            f"{layer.origin} cannot choose the workspace, so that key is ignored. Use --workspace."
        )
    return Layer(layer.origin, values)


def _provider(agent: str, model: str | None) -> str:
    api = (model or "").partition(":")[0].strip().lower()
    if agent == "builtin":
        return api
    # OpenCode serves many, and names its models PROVIDER/NAME.
    return f"{agent}:{api.partition('/')[0]}" if agent == "opencode" and api else agent_kind(agent)


def _settle_base_url(stack: _Stack, layers: list[Layer], notices: list[str]) -> None:
    """An address belongs to the provider that it was given for. Another one's key must never go there."""
    final = _provider(stack.values["agent"], stack.values["model"])
    agent, model, taken, passed_over = "builtin", None, False, False
    stack.put("base_url", None, DEFAULT)
    stack.put("api_key_env", None, DEFAULT)
    for layer in layers:
        agent, model = _agent_after(layer, agent), layer.values.get("model") or model
        provider = _provider(agent, model)
        if "base_url" in layer.values and provider in ("", final):
            # The key that was named for the server before must not go to this one.
            if stack.values["api_key_env"] and stack.values["base_url"] not in (
                None,
                layer.values["base_url"],
            ):
                stack.put("api_key_env", None, DEFAULT)
            stack.put("base_url", layer.values["base_url"], layer.origin)
            taken = True
        elif layer.values.get("base_url"):
            passed_over = True
        if layer.values.get("api_key_env") is not None and provider in ("", final):
            stack.put("api_key_env", layer.values["api_key_env"], layer.origin)
    if final in stack.values["servers"]:
        if stack.origins["base_url"] == [OPTIONS] or stack.origins["api_key_env"] == [OPTIONS]:
            raise UsageError(f"{final}: has its address and key under [servers]. For others, use chat:NAME.")
    elif passed_over and not taken and final != "script":
        notices.append(f"The base_url was for another provider, so {final}: does not use it. See --base-url.")


def _check_workspace(workspace: Path, broad_is_allowed: bool) -> None:
    if not os.path.isdir(workspace):
        wrong = "is not a folder" if os.path.exists(workspace) else "does not exist"
        raise UsageError(f"The workspace {workspace} {wrong}. Name a folder with --workspace.")
    if not os.access(workspace, os.R_OK | os.X_OK):
        raise UsageError(f"The workspace {workspace} cannot be read. Check its permissions.")
    if str(workspace).encode(errors="ignore") != os.fsencode(workspace):
        raise UsageError(f"The path of the workspace {str(workspace)!r} is not UTF-8. Rename that folder.")
    if not broad_is_allowed and _real("~").is_relative_to(workspace):
        raise UsageError(
            f"The workspace {workspace} would give the agent your whole home folder. "
            "Name a project with --workspace, or add --allow-broad-workspace."
        )
