"""Tries each thing that a session needs, and says how to fix what fails."""

import os
import shutil
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Literal

from cockpit.agents.acp.recipes import RECIPES, Recipe
from cockpit.agents.acp.target import find_target, installed_version
from cockpit.agents.builtin.models.routes import choose_model, route_for
from cockpit.config import Settings, load_settings
from cockpit.config.layers import absolute
from cockpit.config.quantities import MB
from cockpit.protocol.client import Client
from cockpit.protocol.errors import CockpitError
from cockpit.protocol.requests import Diagnosis, Examine, ListSessions
from cockpit.service.verdicts import policy_for
from cockpit.state import wording
from cockpit.system.paths import store_path
from cockpit.workspace.sandbox import check_sandbox, look_at_docker

_LITTLE_ROOM = 500 * MB


async def examine(client: Client, request: Examine) -> AsyncGenerator[Diagnosis, None]:
    settings, result = _config(request)
    yield result
    yield _model(settings) if settings.agent == "builtin" else _chosen_agent(settings)
    for name, recipe in RECIPES.items():
        yield _agent(name, recipe)
    yield await _store(client)
    async for result in _sandboxes(settings):
        yield result


def _config(request: Examine) -> tuple[Settings, Diagnosis]:
    try:
        file = None if request.config_file is None else absolute(request.config_file)
        settings, origins, notices = load_settings(request.options, config_file=file, check_workspace=False)
        policy_for(settings)
    except CockpitError as error:
        return Settings(), Diagnosis("config", "fail", str(error))
    if notices:
        return settings, Diagnosis("config", "warn", " ".join(notices))
    changed = sum(origin != "default" for origin in origins.values())
    return settings, Diagnosis("config", "ok", f"valid; {wording.count(changed, 'setting')} set")


def _model(settings: Settings) -> Diagnosis:
    try:
        model = choose_model(settings.model, settings)
    except CockpitError as error:
        return Diagnosis("model", "fail" if settings.model else "warn", str(error))
    if model.startswith("script:"):
        return Diagnosis("model", "ok", model)
    route = route_for(model, settings)
    key = f"the key in {route.key_variable}" if route.key else "no key"
    detail = f"{model} at {route.host}, with {key}; no request was sent"
    return Diagnosis("model", "warn" if route.notice else "ok", detail, route.notice)


def _chosen_agent(settings: Settings) -> Diagnosis:
    try:
        target = find_target(settings, settings.model or "")
    except CockpitError as error:
        return Diagnosis("agent", "fail", str(error))
    hosts = ", ".join(host.name for host in target.hosts) or "no host"
    given = ", ".join(target.variables) or "no key"
    return Diagnosis("agent", "ok", f"{target.argv[0]} gets {given} and reaches {hosts}; it was not started")


def _agent(name: str, recipe: Recipe) -> Diagnosis:
    version = installed_version(recipe)
    if version is None:
        return Diagnosis(name, "ok", f"not installed; for --agent {name}, run: {recipe.install}")
    if version == recipe.tried:
        return Diagnosis(name, "ok", f"{recipe.command[0]} {version} is installed, which was tried")
    detail = f"{recipe.command[0]} {version or 'of an unknown version'} is installed, which was not tried"
    return Diagnosis(name, "warn", detail, f"If it fails, run: {recipe.install}")


async def _store(client: Client) -> Diagnosis:
    if not os.path.lexists(path := store_path()):
        above = next(folder for folder in path.parents if os.path.lexists(folder))
        if not (above.is_dir() and os.access(above, os.W_OK | os.X_OK)):
            return Diagnosis("store", "fail", f"{path} cannot be made in {above}.", "Set COCKPIT_HOME.")
        return Diagnosis("store", "ok", f"{path} will be made by the first session")
    try:
        count = wording.count(len(await client.call(ListSessions())), "session")
    except CockpitError as error:
        return Diagnosis("store", "fail", str(error))
    free = shutil.disk_usage(store_path()).free
    detail = f"{count} in {store_path()}; {wording.size(free)} free"
    if free < _LITTLE_ROOM:
        return Diagnosis("store", "warn", detail, "Free some space, perhaps with `cockpit prune`.")
    return Diagnosis("store", "ok", detail)


async def _sandboxes(settings: Settings) -> AsyncIterator[Diagnosis]:
    traced = {}
    for kind in ("local", "docker", "host"):
        if kind == "docker":
            check = await look_at_docker(image=settings.image, base_image=settings.base_image)
        else:
            check = await check_sandbox(kind)
        if check.ok:
            traced[kind] = check.traced
            yield Diagnosis(kind, "ok", check.detail, check.fix)
        else:
            yield Diagnosis(kind, "fail" if kind == settings.sandbox else "warn", check.detail, check.fix)
    if settings.agent != "builtin" and "local" not in traced:
        status: Literal["warn", "fail"] = "warn" if settings.allow_unconfined_agent else "fail"
        fix = "Fix local, as above, or add --allow-unconfined-agent."
        yield Diagnosis("agent", status, "Its own process cannot be confined.", fix)
    if settings.sandbox in ("auto", "local-first") and not traced.keys() & (
        {"docker"} if settings.image else {"docker", "local"}
    ):
        yield Diagnosis("sandbox", "fail", "No confined sandbox can start.", "Fix local or docker, as above.")
    # What an image can do shows only when it runs, and the session then says so.
    traced.pop("docker", None)
    untraced = [name for name, works in traced.items() if not works]
    if not settings.trace:
        yield Diagnosis(
            "tracing", "warn", "turned off in the config", "Remove `trace = false` to have findings."
        )
    elif untraced:
        yield Diagnosis("tracing", "warn", f"commands are not traced in: {', '.join(untraced)}", "See above.")
    elif traced:
        yield Diagnosis("tracing", "ok", f"commands are traced in: {', '.join(traced)}")
