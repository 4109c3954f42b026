"""`Client` in this process: it answers from the store, and from the sessions that it has started.

What a request does not need is not loaded, and the rest is loaded off the loop, so that typing never waits.
"""

from __future__ import annotations

import asyncio
import importlib
from collections import Counter
from collections.abc import AsyncGenerator
from contextlib import ExitStack, aclosing
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, assert_never, cast

import msgspec

from cockpit.config.launch import Launch
from cockpit.config.settings import Settings
from cockpit.protocol import events as ev
from cockpit.protocol import requests as r
from cockpit.protocol.errors import CockpitError
from cockpit.service.stored import settings_of
from cockpit.state import fold
from cockpit.state.live import why_not_live
from cockpit.system import paths

if TYPE_CHECKING:
    from cockpit.service.hub import Hub
    from cockpit.service.session import Session
    from cockpit.service.verdicts import Verdicts
    from cockpit.store import Store

T = TypeVar("T")

_EVENTS_IN_A_BATCH = 2000
_GATHER_SECONDS = 0.005
_POLL_SECONDS = 0.1
_SETTINGS_EVENTS = (ev.SessionStarted, ev.SessionResumed, ev.ModeChanged, ev.ModelChanged)


class LocalClient:
    who = ""

    def __init__(self, store_path: Path | None = None) -> None:
        self.attached: Counter[str] = Counter()
        """For each session that ever had a person attached, how many it has now."""
        self._path = store_path
        self._store: Store | None = None
        self._hub: Hub | None = None
        self._verdicts: Verdicts | None = None
        self._opening = asyncio.Lock()

    @property
    def sessions(self) -> dict[str, Session]:
        return self._hub.sessions if self._hub else {}

    async def store(self) -> Store:
        if self._store is None:
            module = await asyncio.to_thread(importlib.import_module, "cockpit.store")
            async with self._opening:
                self._store = self._store or await module.Store.open(self._path or paths.store_path())
        return self._store

    async def hub(self) -> Hub:
        if self._hub is None:
            store = await self.store()
            module = await asyncio.to_thread(importlib.import_module, "cockpit.service.hub")
            self._hub = self._hub or module.Hub(store)
        return self._hub

    async def close(self) -> None:
        if opened := self._hub or self._store:
            self._hub = self._store = None
            await opened.close()

    async def call(self, request: r.Call[T]) -> T:
        return cast(T, await self._answer(cast(r.Request, request)))

    async def stream(self, request: r.Stream[T]) -> AsyncGenerator[T, None]:
        replies = await self._answer(cast(r.Request, request))
        async with aclosing(replies):
            async for reply in replies:
                yield reply

    async def _answer(self, request: r.Request) -> Any:
        """The reply to a call, or a stream's generator."""
        match request:
            case r.ListSessions():
                return await (await self.store()).sessions()
            case r.ListLive():
                return list(self.sessions)
            case r.ListAbsent():
                return []
            case r.Search():
                return (await self.store()).search(request.query)
            case r.Resolve():
                return await (await self.store()).resolve(request.ref)
            case r.Describe():
                return await (await self.store()).summary(request.session)
            case r.ReadBodies():
                return await (await self.store()).bodies(request.session, request.seqs)
            case r.ReadEvidence():
                return await (await self.store()).evidence(request.session, request.seq)
            case r.ReadSettings():
                return msgspec.to_builtins(await self._settings(request.session))
            case r.PlanResume():
                from cockpit.config.task_launch import continuation

                file = Path(request.config_file) if request.config_file else None
                return continuation(await self._settings(request.session), {}, config_file=file).as_data()
            case r.Verify():
                from cockpit.store.verification import verify

                return list(map(str, await verify(await self.store(), request.only)))
            case r.Import():
                from cockpit.store.importing import import_file

                remarks: list[str] = []
                store, path = await self.store(), Path(request.path)
                imported = await import_file(store, path, remarks.append, only_logs=request.only_logs)
                return r.Imported(imported, remarks)
            case r.Export():
                from cockpit.store.exporting import export

                return export(await self.store(), request.session, request.format)
            case r.Prune():
                from cockpit.store.cleanup import clean_up

                return await clean_up(request)
            case r.Judge():
                from cockpit.service.verdicts import Verdicts

                where = msgspec.convert(request.settings, Settings), request.typed_workspace
                if not (self._verdicts and request.commands and self._verdicts.where == where):
                    self._verdicts = await asyncio.to_thread(Verdicts, *where)
                return list(map(self._verdicts.judge, request.commands)), self._verdicts.trouble
            case r.Examine():
                from cockpit.service.doctor import examine

                return examine(self, request)
            case r.CheckModel():
                from cockpit.agents.builtin.models import choose_model

                settings = msgspec.convert(request.settings, Settings)
                return choose_model(settings.model, settings)
            case r.ListModels():
                return _list_models((await self._open(request.session)).settings)
            case r.FindSandbox():
                return await _quickest_sandbox(request)
            case r.CopyWorkspace():
                from cockpit.service.workspaces import copy_workspace

                return await asyncio.to_thread(copy_workspace, request.workspace)
            case r.Start():
                return (await (await self.hub()).start(Launch.from_data(request.launch))).id
            case r.ServeMcp():
                raise CockpitError("This service has no MCP client. `cockpit mcp` starts one that has.")
            case r.Resume():
                return (await (await self.hub()).resume(request.session, Launch.from_data(request.launch))).id
            case r.Fork():
                hub, launch = await self.hub(), Launch.from_data(request.launch)
                return (await hub.fork(request.session, request.at, launch, restore=request.restore)).id
            case r.PlanUndo():
                return await (await self.hub()).plan_undo(request.session, request.to, force=request.force)
            case r.ApplyUndo():
                hub = await self.hub()
                return await hub.undo(request.session, request.to, force=request.force, shown=request.shown)
            case r.Submit():
                await (await self._open(request.session)).perform(request.op, request.who)
            case r.ReadChanges() | r.ListChangedFiles() | r.ReadChangedFile() | r.MarkSeen() | r.ReadPatch():
                hub = await self.hub()
                from cockpit.service.changes import answer

                return await answer(hub, request)
            case r.FindFiles():
                return await (await self._open(request.session)).find_files(request.typed)
            case r.ListWidths():
                return await (await self._open(request.session)).widths(request.n)
            case r.ApplyCopy():
                hub = await self.hub()
                from cockpit.service import applying

                return await (applying.revert if request.revert else applying.apply)(hub, request.session)
            case r.Settle():
                await (await self._open(request.session)).settled()
            case r.Close():
                session = await self._open(request.session)
                if request.unless_in_use and (session.busy or self.attached[session.id] > 1):
                    return False
                await self._close(session)
                return True
            case r.Follow():
                return self._follow(await self.store(), request)
            case _:
                assert_never(request)
        return None

    async def _settings(self, id: str) -> Settings:
        return settings_of(fold(await (await self.store()).events_of(id, *_SETTINGS_EVENTS)))

    async def _close(self, session: Session) -> None:
        await (await self.hub()).close_session(session)

    async def _open(self, id: str) -> Session:
        if session := self.sessions.get(id):
            return session
        raise CockpitError(why_not_live(await (await self.store()).summary(id)))

    async def _follow(self, store: Store, request: r.Follow) -> AsyncGenerator[r.Batch, None]:
        """Holds a position and no queue, so a reader that falls behind costs nothing."""
        id, after, is_first = request.session, request.after, True
        changed = asyncio.Event()
        with ExitStack() as following:
            if session := self.sessions.get(id):
                following.callback(session.subscribe(lambda _: changed.set()))
            if session and request.attach:
                self.attached[id] += 1
                following.callback(self.attached.subtract, [id])
            while True:
                changed.clear()
                is_ours = session is not None and not session.state.closed
                is_live = is_ours or (session is None and await store.is_live(id))
                events = await store.events(id, after, limit=_EVENTS_IN_A_BATCH)
                is_latest = len(events) < _EVENTS_IN_A_BATCH
                if events or is_first:
                    yield r.Batch(events, is_latest)
                after, is_first = after + len(events), is_first and not is_latest
                if is_latest and not is_live:
                    return
                if is_latest:
                    await asyncio.sleep(_GATHER_SECONDS if is_ours else _POLL_SECONDS)
                if is_latest and is_ours:
                    await changed.wait()


async def _list_models(settings: Settings) -> AsyncGenerator[r.ServerModels, None]:
    from cockpit.agents.builtin.models import list_models, servers_of

    async def ask(server: str) -> r.ServerModels:
        try:
            return r.ServerModels(server, await list_models(server, settings))
        except CockpitError as error:
            return r.ServerModels(server, [], str(error))

    asked = [asyncio.create_task(ask(name)) for name in servers_of(settings) if settings.agent == "builtin"]
    try:
        for answer in asyncio.as_completed(asked):
            yield await answer
    finally:
        for task in asked:
            task.cancel()


async def _quickest_sandbox(request: r.FindSandbox) -> tuple[str | None, str]:
    """Docker comes last, as it may have to build an image."""
    from cockpit.workspace.sandbox import check_sandbox

    reasons = []
    for kind in ("local", "docker"):
        report = await check_sandbox(kind, image=request.image, base_image=request.base_image)
        if report.ok:
            return kind, ""
        reasons.append(f"{report.detail} {report.fix}".strip())
    return None, " ".join(reasons)
