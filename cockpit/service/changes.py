"""Answers the requests about a session's net changes, from its checkpoints, whether or not it is open."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager

from cockpit.agents.choice import keys_to_scrub
from cockpit.protocol import requests as r
from cockpit.protocol.errors import CockpitError
from cockpit.protocol.values import PatchPiece
from cockpit.service.hub import Hub
from cockpit.service.stored import settings_of
from cockpit.supervisor.scrubbing import Scrubber
from cockpit.supervisor.undo import missing_checkpoints
from cockpit.workspace.effects import SessionChanges


async def answer(
    hub: Hub, request: r.ReadChanges | r.ListChangedFiles | r.ReadChangedFile | r.MarkSeen | r.ReadPatch
) -> object:
    if isinstance(request, r.ReadPatch):
        return _patch(hub, request)
    async with _changes_of(hub, request.session) as (changes, scrubber):
        scrub = scrubber.record
        match request:
            case r.ReadChanges():
                return await asyncio.to_thread(lambda: tuple(map(scrub, changes.described())))
            case r.ListChangedFiles():
                return await asyncio.to_thread(changes.files, request.last)
            case r.ReadChangedFile():
                file = await asyncio.to_thread(changes.file, request.path, request.last)
                return file and scrub(file)
            case r.MarkSeen():
                await asyncio.to_thread(changes.mark_seen, request.path, request.version)
    return None


async def _patch(hub: Hub, request: r.ReadPatch) -> AsyncGenerator[PatchPiece, None]:
    async with _changes_of(hub, request.session) as (changes, scrubber):
        keys = scrubber.keys
        pieces = changes.patch(with_build=request.all, is_secret=lambda text: any(k in text for k in keys))
        while piece := await asyncio.to_thread(next, pieces, None):
            yield piece


@asynccontextmanager
async def _changes_of(hub: Hub, id: str) -> AsyncIterator[tuple[SessionChanges, Scrubber]]:
    async with hub.checkpoints(id) as (state, checkpoints):
        if why := missing_checkpoints(state.commands, await asyncio.to_thread(checkpoints.recorded)):
            raise CockpitError(f"The changes cannot be shown: {why}")
        yield checkpoints.changes, Scrubber(keys_to_scrub(settings_of(state)))
