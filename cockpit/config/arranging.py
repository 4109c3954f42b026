"""Choices made before sessions start, the same with and without the screen."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec

from cockpit.config.launch import Launch
from cockpit.config.settings import Settings
from cockpit.protocol import requests
from cockpit.protocol.client import Client


async def stored_settings(client: Client, session: str) -> Settings:
    return msgspec.convert(await client.call(requests.ReadSettings(session)), Settings)


async def on_a_copy(client: Client, launch: Launch, parent: str | None = None) -> Launch:
    original = launch.settings.workspace
    copy = await client.call(requests.CopyWorkspace(original, parent))
    why = "This agent" if launch.wants_copy else f"Another agent has {original}, so this one"
    notice = f"{why} works on a copy: {copy}\n`cockpit apply` brings its work back."
    settings = msgspec.structs.replace(launch.settings, workspace=copy)
    notices = (*launch.notices, notice)
    return replace(launch, settings=settings, notices=notices, wants_copy=False, typed_workspace=None)


async def set_apart(client: Client, launches: Sequence[Launch]) -> list[Launch]:
    """Every copy is made before any agent starts, so that none holds another's half-done work."""
    apart: list[Launch] = []
    for launch in launches:
        taken = any(launch.settings.workspace == earlier.settings.workspace for earlier in apart)
        apart.append(await on_a_copy(client, launch) if taken or launch.wants_copy else launch)
    return apart
