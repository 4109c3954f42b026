"""The sessions of one process, on one store."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

import msgspec

from cockpit import __version__
from cockpit.agents.builtin.budgets import budget_of
from cockpit.agents.choice import checked_settings, keys_to_scrub
from cockpit.config.copies import original_of
from cockpit.config.launch import Launch
from cockpit.config.secrets import Secrets
from cockpit.config.settings import Settings
from cockpit.policy import Policy, check_tools
from cockpit.protocol import events as ev
from cockpit.protocol.errors import CockpitError, UsageError, WorkspaceBusy
from cockpit.protocol.values import UndoPlan, UndoTarget
from cockpit.service import forks, workspaces
from cockpit.service.session import Session, check_mode
from cockpit.service.stored import refuse_if_imported, settings_of, unknown_settings
from cockpit.state import SessionState, fold, wording
from cockpit.store import Store
from cockpit.supervisor import audit_log, undo
from cockpit.supervisor.journal import Journal
from cockpit.supervisor.network.ports import check_ports
from cockpit.supervisor.recovery import close_what_is_open, recover
from cockpit.supervisor.supervisor import Supervisor
from cockpit.supervisor.workspace import open_checkpoints
from cockpit.system import paths
from cockpit.system.tasks import to_the_end
from cockpit.workspace.effects import Checkpoints, UndoConflict
from cockpit.workspace.network import HostRules

_NOT_PUT_BACK = (
    "The workspace was not put back, so it may hold changes from later commands that you cannot see."
)


class Hub:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._open: dict[Session, AsyncExitStack] = {}
        self._closing: set[asyncio.Task[None]] = set()

    @classmethod
    async def open(cls) -> "Hub":
        return cls(await Store.open(paths.store_path()))

    @property
    def sessions(self) -> dict[str, Session]:
        return {session.id: session for session in self._open}

    async def close(self) -> None:
        ends = await asyncio.gather(
            *map(self.close_session, self._open), *self._closing, return_exceptions=True
        )
        await self.store.close()
        for end in ends:
            if isinstance(end, BaseException):
                raise end

    async def wait_for_closing(self) -> None:
        await asyncio.gather(*self._closing, return_exceptions=True)

    async def close_session(self, session: Session) -> None:
        if held := self._open.pop(session, None):
            task = asyncio.create_task(held.aclose())
            self._closing.add(task)
            task.add_done_callback(self._closing.discard)
            await asyncio.shield(task)

    async def start(self, launch: Launch) -> Session:
        launch, policy = _checked(launch)
        settings = launch.settings
        self._check_ports(settings)
        async with AsyncExitStack() as held:
            workspaces.lock(settings.workspace, held)
            journal = await self._journal(held, launch.settings)
            journal.emit(
                ev.SessionStarted(
                    journal.writer.id,
                    launch.title or wording.title(journal.scrubber.text(launch.message)),
                    settings.workspace,
                    settings.model or "",
                    settings.mode,
                    budget_of(settings),
                    msgspec.to_builtins(settings),
                    version=__version__,
                    check=launch.check,
                    copy_of=original_of(settings.workspace),
                )
            )
            return self._adopt(journal, launch, Supervisor(journal, self.store, launch, policy), held)

    async def resume(self, id: str, launch: Launch) -> Session:
        await self._refuse_if_an_apply(id)
        launch, policy = _checked(launch)
        async with AsyncExitStack() as held:
            journal = await self._journal(held, launch.settings, id)
            _check_can_go_on(journal.state, launch.settings)
            self._check_ports(launch.settings, settings_of(journal.state))
            workspaces.lock(launch.settings.workspace, held)
            supervisor = Supervisor(journal, self.store, launch, policy)
            await recover(journal, self.store, supervisor.workspace.checkpoints)
            _go_on_with(journal, launch.settings)
            return self._adopt(journal, launch, supervisor, held)

    async def fork(self, id: str, at: int, launch: Launch, *, restore: bool = False) -> Session:
        await self._refuse_if_an_apply(id)
        launch, policy = _checked(launch)
        events = await self.store.events(id)
        parent = fold(events)
        _check_can_go_on(parent, launch.settings)
        self._check_ports(launch.settings, settings_of(parent))
        undo.check_command_number(parent, at)
        if restore and launch.settings.workspace != parent.workspace:
            raise UsageError(
                "Only the session's own workspace can be put back. Fork there, or do not restore."
            )
        undone = await self._put_back(id, at) if restore else None
        async with AsyncExitStack() as held:
            workspaces.lock(launch.settings.workspace, held)
            journal = await self._journal(held, launch.settings)
            await forks.copy_events(self.store, id, forks.events_before(events, parent, at), journal)
            close_what_is_open(journal, "the session was forked before it")
            forks.carry_over(parent, journal)
            if launch.settings.workspace == parent.workspace:
                async with _checkpoints_of(id, settings_of(parent)) as checkpoints:
                    await asyncio.to_thread(checkpoints.fork, journal.state.id, at)
            _go_on_with(journal, launch.settings)
            journal.emit(ev.SessionRenamed(launch.title or wording.title(f"{parent.title} (fork at #{at})")))
            if undone:
                undo.tell_the_person(journal, undone)
            else:
                journal.emit(ev.NoteQueued(_NOT_PUT_BACK))
            return self._adopt(journal, launch, Supervisor(journal, self.store, launch, policy), held)

    @asynccontextmanager
    async def checkpoints(self, id: str) -> AsyncIterator[tuple[SessionState, Checkpoints]]:
        """For reading."""
        if session := self.sessions.get(id):
            yield session.state, session.checkpoints
            return
        state = fold(await self.store.events(id))
        async with _checkpoints_of(id, settings_of(state)) as checkpoints:
            if state.started and state.started.applied_from:
                # No sandbox made its files, so a new one may be a secret.
                checkpoints.secrets = Secrets(checkpoints.secrets.globs)
            yield state, checkpoints

    async def plan_undo(self, id: str, to: UndoTarget, *, force: bool = False) -> UndoPlan:
        if session := self.sessions.get(id):
            return await session.plan_undo(to, force=force)
        async with self.checkpoints(id) as (state, checkpoints):
            return await undo.plan_undo(state, checkpoints, to, force=force)

    async def undo(
        self, id: str, to: UndoTarget, *, force: bool = False, shown: UndoPlan | None = None
    ) -> UndoPlan:
        if session := self.sessions.get(id):
            return await session.undo(to, force=force, shown=shown)
        async with AsyncExitStack() as held:
            journal = await self._journal(held, Settings(), id)
            settings = settings_of(journal.state)
            # An apply is made while other agents work there, so it can be taken back then too.
            if not (journal.state.started and journal.state.started.applied_from):
                workspaces.lock(settings.workspace, held)
            checkpoints = await held.enter_async_context(_checkpoints_of(id, settings))
            await to_the_end(recover(journal, self.store, checkpoints))
            return await undo.undo(journal, checkpoints, to, force=force, shown=shown)

    async def _refuse_if_an_apply(self, id: str) -> None:
        if source := (await self.store.summary(id)).applied_from:
            raise UsageError(f"Session {id} only records an apply. Its agent is in session {source}.")

    async def _journal(self, held: AsyncExitStack, settings: Settings, id: str | None = None) -> Journal:
        """That session's, or a new one's."""
        keys = keys_to_scrub(settings)
        journal = (
            await Journal.reopen(self.store, id, keys) if id else Journal(await self.store.create(), keys)
        )
        held.push_async_callback(journal.writer.close)
        return journal

    async def _put_back(self, id: str, at: int) -> UndoPlan:
        try:
            # The parent would go on in the folder that is put back.
            if id in self.sessions:
                raise WorkspaceBusy(f"Session {id} is still open. Close it, then fork it.")
            return await self.undo(id, at)
        except UndoConflict as error:
            changed = ", ".join(conflict.path for conflict in error.plan.conflicts[:5])
            raise CockpitError(
                f"Nothing was forked: putting the workspace back would overwrite later changes to {changed}. "
                f"Fork without that, or first run `cockpit undo {id} --to {at} --force`."
            ) from None

    def _check_ports(self, settings: Settings, *stored: Settings) -> None:
        others = (*stored, *(session.settings for session in self._open))
        check_ports(settings, [port for other in others for port in other.publish])

    def _adopt(
        self, journal: Journal, launch: Launch, supervisor: Supervisor, held: AsyncExitStack
    ) -> Session:
        session = Session(journal, self.store, launch, supervisor)
        held.push_async_callback(session.shut_down)
        self._open[session] = held.pop_all()
        return session


def _checked(launch: Launch) -> tuple[Launch, Policy]:
    """Everything that can be refused is, before anything is stored."""
    settings = launch.settings
    check_mode(settings.mode, settings)
    policy = Policy(settings.rules, profile=settings.profile, default=settings.default)
    check_tools(settings.tools)
    HostRules(settings.allow_host)
    settings = checked_settings(launch)
    audit_log.check_writable(settings.log)
    return replace(launch, settings=settings), policy


def _check_can_go_on(state: SessionState, settings: Settings) -> None:
    refuse_if_imported(state)
    if state.agent_name and settings.agent == "builtin":
        raise UsageError(
            f"Session {state.id} had an outside agent, whose turns the builtin one cannot take up. "
            "Leave --agent out, or start a new session."
        )
    # Nobody approves a check. It may be an untrusted task's, which only a start on the host rules out.
    started = state.started
    if started and started.check and settings.sandbox == "host" != started.settings.get("sandbox"):
        raise UsageError(
            f"Session {state.id} began in a sandbox, and its task's check would now run unconfined. "
            "Go on in a sandbox, or start the task anew on the host."
        )


def _go_on_with(journal: Journal, settings: Settings) -> None:
    stored, unknown = msgspec.to_builtins(settings), unknown_settings(journal.state)
    journal.emit(
        ev.SessionResumed(
            settings.workspace,
            settings.model or "",
            settings.mode,
            budget_of(settings),
            stored,
            original_of(settings.workspace),
        )
    )
    if unknown:
        journal.notice(f"It goes on without settings that this version does not have: {', '.join(unknown)}.")


@asynccontextmanager
async def _checkpoints_of(id: str, settings: Settings) -> AsyncIterator[Checkpoints]:
    checkpoints = open_checkpoints(id, settings)
    try:
        yield checkpoints
    finally:
        await asyncio.to_thread(checkpoints.close)
