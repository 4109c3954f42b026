"""From the settings to the program, the keys and the hosts that an outside agent gets. Starts nothing."""

import json
import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from cockpit.agents.acp.recipes import CHAT, RECIPES, Provider, Recipe, recipe_for
from cockpit.config.credentials import names_a_credential
from cockpit.config.settings import Settings
from cockpit.protocol.errors import UsageError
from cockpit.workspace.enclosure import Host

_APIS = ("anthropic", "openai", "google", "chat", "script")


@dataclass(frozen=True)
class Target:
    recipe: Recipe
    argv: tuple[str, ...]
    provider: Provider | None
    key: str
    """The name of the variable that has it, if one does."""
    model: str
    url: str
    variables: Mapping[str, str]
    hosts: tuple[Host, ...]


def find_target(settings: Settings, model: str) -> Target:
    """Raises why the agent could not start."""
    recipe = recipe_for(settings.agent)
    argv = (_program(recipe, Path(settings.workspace)), *recipe.command[1:])
    provider, model = _provider(recipe, model.strip())
    url = settings.base_url or ""
    variables = {name: os.environ[name] for name in settings.agent_env if name in os.environ}
    key = ""
    if provider:
        url = url or os.environ.get(provider.url_variable, "").strip() or provider.url
        if not url:
            raise UsageError(f"{recipe.title} needs the address of that model's server. Give --base-url.")
        if (own := settings.api_key_env) is not None:
            if own and not os.environ.get(own, "").strip():
                raise UsageError(f"{own} is not set, and api_key_env names it as this server's key. Set it.")
            key = provider.keys[0]
            variables[key] = os.environ.get(own, "").strip() or "none"
        elif key := _key_of(provider):
            variables[key] = os.environ[key].strip()
        elif url == provider.url and not variables:
            keys = dict.fromkeys(each.keys[0] for each in ((provider,) if model else recipe.providers))
            raise UsageError(
                f"{recipe.title} needs an API key. Set {' or '.join(keys)}. "
                "It runs in a home of its own, so a login of yours does not reach it."
            )
    hosts = [_host(url)] if url else []
    hosts += [_host(f"https://{host}") for host in settings.agent_host]
    return Target(recipe, argv, provider, key, model, url, variables, tuple(hosts))


def keys_of(settings: Settings) -> list[str]:
    """Of any agent that could be started from here."""
    names = [name for recipe in RECIPES.values() for provider in recipe.providers for name in provider.keys]
    names += filter(names_a_credential, settings.agent_env)
    return [os.environ[name].strip() for name in names if name in os.environ]


def installed_version(recipe: Recipe) -> str | None:
    """None if it is missing, and empty if it did not come from npm. The program is not run."""
    if not (program := shutil.which(recipe.command[0])):
        return None
    for folder in Path(program).resolve().parents:
        with suppress(OSError, ValueError, LookupError, TypeError):
            package = json.loads((folder / "package.json").read_bytes())
            if package["name"] == recipe.package:
                return str(package["version"])
    return ""


def _program(recipe: Recipe, workspace: Path) -> str:
    """Never from the workspace, where the agent's commands could rewrite it."""

    def is_inside(path: str) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(workspace)

    name = recipe.command[0]
    folders = (folder for folder in os.get_exec_path() if os.path.isabs(folder) and not is_inside(folder))
    if not (program := shutil.which(name, path=os.pathsep.join(folders)) or shutil.which(name)):
        if recipe.package:
            raise UsageError(
                f"{recipe.title} cannot start: `{name}` is not installed. "
                f"With Node 22 or later, run: {recipe.install}"
            )
        why = (
            "is not a program that can be run" if os.path.exists(name) else "is not installed, or not on PATH"
        )
        raise UsageError(f"The agent cannot start: `{name}` {why}. Install it, or correct --agent.")
    for path in (program, *filter(os.path.isabs, recipe.command[1:])):
        if os.path.isfile(path) and is_inside(path):
            raise UsageError(
                f"{recipe.title} cannot start: {path} is in the workspace, which its own process may not "
                "see. Install it elsewhere."
            )
    return program


def _provider(recipe: Recipe, model: str) -> tuple[Provider | None, str]:
    """And the model's name without the prefix that chose it."""
    if not recipe.providers:
        return None, model
    known = {provider.api: provider for provider in recipe.providers}
    prefixed = re.fullmatch(r"(?s)(\w+)\s*[:/]\s*(.+)" if len(known) > 1 else r"(?s)(\w+)\s*:\s*(.+)", model)
    if prefixed and (api := prefixed[1].lower()) in known:
        return known[api], prefixed[2]
    if model and (len(known) > 1 or (prefixed and prefixed[1].lower() in _APIS)):
        forms = " or ".join(f"{api}:NAME" for api in known)
        raise UsageError(f"{recipe.title} cannot use the model {model!r}. Write {forms}, or leave it out.")
    with_key = (provider for provider in recipe.providers if provider is not CHAT and _key_of(provider))
    return next(with_key, recipe.providers[0]), model


def _key_of(provider: Provider) -> str:
    return next((name for name in provider.keys if os.environ.get(name, "").strip()), "")


def _host(url: str) -> Host:
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.hostname and parts.scheme in ("http", "https"):
            is_tls = parts.scheme == "https"
            return Host(parts.hostname, parts.port or (443 if is_tls else 80), is_tls)
    raise UsageError(f"The agent cannot be given a route to {url!r}: that is not a server's address.")
