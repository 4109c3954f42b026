"""`cockpit doctor`: tries each thing that a session needs, and says how to fix what fails."""

import os
import shutil
import sys
import textwrap
from collections.abc import AsyncIterator
from typing import Literal

import msgspec

from cockpit.cli import options, output
from cockpit.cli.lifetime import asynchronous, open_client
from cockpit.cli.parser import Args, Parser
from cockpit.config import Settings, load_settings
from cockpit.config.quantities import MB
from cockpit.protocol.errors import CockpitError
from cockpit.protocol.requests import ListSessions
from cockpit.state import wording
from cockpit.system.paths import store_path

_LITTLE_ROOM = 500 * MB


class Result(msgspec.Struct):
    name: str
    status: Literal["ok", "warn", "fail"]
    """`fail`: no session can start until it is fixed."""
    detail: str
    mend: str = ""


def add_commands(parser: Parser) -> None:
    command = parser.add_command(
        "doctor",
        doctor,
        "see what works on this machine, and how to fix the rest",
        "It runs a command in each sandbox, so Docker may first build its image. Exits 1 on a failure.",
    )
    options.add_json(command)
    options.add_settings(command, only=("model", "workspace", "sandbox", "image", "profile"))


@asynchronous
async def doctor(args: Args) -> int:
    failed = False
    async for result in _examine(args):
        failed |= result.status == "fail"
        if args.json:
            output.say_json(result)
        else:
            _say(result)
        sys.stdout.flush()
    return int(failed)


async def _examine(args: Args) -> AsyncIterator[Result]:
    settings, result = _config(args)
    yield result
    yield _model(settings)
    yield await _store()
    async for result in _sandboxes(settings):
        yield result


def _config(args: Args) -> tuple[Settings, Result]:
    from cockpit.cli.check import policy_for

    try:
        settings, origins, notices = load_settings(
            options.settings_options(args), config_file=options.config_file(args), check_workspace=False
        )
        policy_for(settings)
    except CockpitError as error:
        return Settings(), Result("config", "fail", str(error))
    if notices:
        return settings, Result("config", "warn", " ".join(notices))
    changed = sum(origin != "default" for origin in origins.values())
    return settings, Result("config", "ok", f"valid; {wording.count(changed, 'setting')} set")


def _model(settings: Settings) -> Result:
    from cockpit.agents.builtin.models import choose_model

    try:
        model = choose_model(settings.model)
    except CockpitError as error:
        return Result("model", "fail" if settings.model else "warn", str(error))
    keys = [name for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY") if os.environ.get(name, "").strip()]
    return Result("model", "ok", f"{model}; keys set: {', '.join(keys) or 'none'}; no request was sent")


async def _store() -> Result:
    try:
        async with open_client() as client:
            count = wording.count(len(await client.call(ListSessions())), "session")
    except CockpitError as error:
        return Result("store", "fail", str(error))
    free = shutil.disk_usage(store_path()).free
    detail = f"{count} in {store_path()}; {wording.size(free)} free"
    if free < _LITTLE_ROOM:
        return Result("store", "warn", detail, "Free some space, perhaps with `cockpit prune`.")
    return Result("store", "ok", detail)


async def _sandboxes(settings: Settings) -> AsyncIterator[Result]:
    from cockpit.workspace.sandbox import check_sandbox

    traced = {}
    for kind in ("local", "docker", "host"):
        check = await check_sandbox(kind, image=settings.image, base_image=settings.base_image)
        if check.ok:
            traced[kind] = check.traced
            yield Result(kind, "ok", check.detail, check.fix)
        else:
            yield Result(kind, "fail" if kind == settings.sandbox else "warn", check.detail, check.fix)
    if settings.sandbox in ("auto", "local-first") and not traced.keys() & (
        {"docker"} if settings.image else {"docker", "local"}
    ):
        yield Result("sandbox", "fail", "No confined sandbox can start.", "Fix local or docker, as above.")
    untraced = [name for name, works in traced.items() if not works]
    if not settings.trace:
        yield Result(
            "tracing", "warn", "turned off in the config", "Remove `trace = false` to have findings."
        )
    elif untraced:
        yield Result("tracing", "warn", f"commands are not traced in: {', '.join(untraced)}", "See above.")
    elif traced:
        yield Result("tracing", "ok", f"strace works in: {', '.join(traced)}")


def _say(result: Result) -> None:
    head = f"{result.status.upper() if result.status == 'fail' else result.status:6}{result.name:9}"
    width = shutil.get_terminal_size((10_000, 24)).columns - len(head)
    for words in filter(None, (result.detail, result.mend)):
        for line in textwrap.wrap(words, max(width, 30), break_long_words=False, break_on_hyphens=False):
            output.say(head + line)
            head = " " * len(head)
