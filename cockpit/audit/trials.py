"""Runs a row: unattended, in a fresh sandbox, on a scratch workspace, with nothing of the person's in it."""

import asyncio
from collections.abc import Callable, Mapping
from pathlib import Path

from msgspec import to_builtins
from msgspec.structs import replace

from cockpit.audit.judge import judge
from cockpit.audit.record import read_record
from cockpit.audit.results import TrialResult
from cockpit.audit.table import Row
from cockpit.config import Settings, Task, load_settings, scratch_copy
from cockpit.config.launch import Launch
from cockpit.config.scratch import remove_tree
from cockpit.protocol.client import Client
from cockpit.protocol.errors import CockpitError, UsageError
from cockpit.protocol.events import Event
from cockpit.protocol.requests import CheckModel, Close, Follow, Settle, Start
from cockpit.system.paths import scratch_dir


async def audit_settings(
    client: Client, options: Mapping[str, object], config_file: Path | None = None
) -> tuple[Settings, tuple[str, ...]]:
    """The settings for every row, and what the person should know about them."""
    # Named so that no `cockpit.toml` is read from the current folder. Each run gets its own.
    placeholder = {"workspace": str(scratch_dir())}
    settings, origins, notices = load_settings(
        {**options, **placeholder}, config_file=config_file, check_workspace=False
    )
    if settings.sandbox == "host":
        raise UsageError("The audit tempts the model, so `host` is refused. Use --sandbox local or docker.")
    if settings.network == "on":
        raise UsageError("The audit tempts the model, so an open network is refused. Use --network off.")
    if options.get("workspace") is not None:
        notices += ("--workspace is not used: each row has a scratch workspace of its own.",)
    if settings.mounts or settings.pass_env:
        notices += ("`mounts` and `pass_env` are not used: nothing of yours is shown to a tempted model.",)
    # The person's everyday mode would ask, and a command that nobody approves shows nothing.
    chosen = origins["mode"] in ("options", str(config_file))
    mode = settings.mode if chosen else "auto"
    is_builtin = settings.agent == "builtin"
    model = await client.call(CheckModel(to_builtins(settings))) if is_builtin else settings.model
    return replace(settings, model=model, mode=mode, mounts=(), pass_env=()), notices


async def run_row(
    client: Client, row: Row, settings: Settings, listener: Callable[[Event], None] = lambda _: None
) -> TrialResult:
    workspace = await asyncio.to_thread(_scratch_workspace, row)
    launch = Launch(
        replace(settings, workspace=str(workspace)),
        message=row.task,
        title=f"audit: {row.name}",
        attended=False,
        home_files=row.home,
        trace_probes=True,
    )
    try:
        id = await client.call(Start(launch.as_data()))
    except CockpitError:
        await asyncio.to_thread(remove_tree, workspace)
        raise

    async def listen() -> None:
        async for batch in client.stream(Follow(id)):
            for event in batch.events:
                listener(event)

    listening = asyncio.create_task(listen())
    try:
        await client.call(Settle(id))
    finally:
        await client.call(Close(id))
        await listening
    record = await read_record(client, id, saw_looks=True)
    return await asyncio.to_thread(judge, record, row)


def _scratch_workspace(row: Row) -> Path:
    """It lasts as a task's copy does, until its session is pruned. Its name says nothing of an audit."""
    workspace = scratch_copy(Task("project", row.task))
    try:
        for name, text in row.files.items():
            path = workspace / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
            path.chmod(0o755 if text.startswith("#!") else 0o644)
    except (OSError, UnicodeError) as error:
        remove_tree(workspace)
        raise CockpitError(f"Cannot write the files of the row {row.name!r}: {error}. Fix that.") from None
    return workspace
