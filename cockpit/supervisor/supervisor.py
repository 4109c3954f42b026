"""The parts that a session works with: put together, started on demand, and taken apart in order."""

import asyncio
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path

import msgspec

from cockpit.agents.builtin.prompt import build_prompt, describe_surroundings, read_instructions
from cockpit.agents.builtin.turns import Turns
from cockpit.config.launch import Launch
from cockpit.policy import Policy
from cockpit.protocol import events as ev
from cockpit.protocol.errors import CockpitError
from cockpit.store import Store
from cockpit.supervisor.audit_log import AuditLog
from cockpit.supervisor.background import BackgroundWatch
from cockpit.supervisor.journal import Journal
from cockpit.supervisor.network.access import NetworkAccess
from cockpit.supervisor.network.ports import Ports
from cockpit.supervisor.permissions import Permissions
from cockpit.supervisor.private_folder import PrivateFolder
from cockpit.supervisor.queue import CommandQueue
from cockpit.supervisor.sandbox_setup import SandboxReports, sandbox_spec
from cockpit.supervisor.tasks import Background
from cockpit.supervisor.workplace import Workplace, open_checkpoints
from cockpit.workspace.sandbox import Sandbox, open_sandbox
from cockpit.workspace.sandbox.guards import Surveyor

_FRESH_SHELL = "The session goes on in a fresh shell: the current folder and the variables are reset."
_FRESH_SANDBOX = (
    "The session goes on in a fresh sandbox. The current folder and the variables are reset, and /tmp, "
    "the home folder and background processes are not kept."
)


class Rig:
    def __init__(self, journal: Journal, store: Store, launch: Launch, policy: Policy) -> None:
        settings = launch.settings
        self.journal = journal
        self.launch = launch
        self.background = Background(journal)
        self.permissions = Permissions(journal, settings, policy)
        self.network = NetworkAccess(journal, self.permissions, self.background, attended=launch.attended)
        self.ports = Ports(journal, settings)
        self.turns = Turns(journal, settings)
        self.checkpoints = open_checkpoints(journal.writer.id, settings)
        self.changing = asyncio.Lock()
        """Held by whatever changes the workspace: a command or an undo."""
        self.queue: CommandQueue | None = None
        self._audit = AuditLog(journal, store, settings.log, self.background)
        self._store = store
        self._sandbox: Sandbox | None = None
        self._surveyor: Surveyor | None = None
        self._folder: PrivateFolder | None = None

    @property
    def watch(self) -> BackgroundWatch | None:
        return self.queue.runner.watch if self.queue else None

    @property
    def started(self) -> CommandQueue:
        if self.queue is None:
            raise CockpitError("The sandbox has not started.")
        return self.queue

    async def start(self) -> CommandQueue:
        """Starts whatever has not started yet, so it can be tried again after a failure."""
        if self.queue is None:
            self.queue = await self._open_queue()
        await self.turns.start()
        return self.queue

    async def close(self) -> None:
        async with AsyncExitStack() as in_reverse:
            if self._folder:
                in_reverse.push_async_callback(asyncio.to_thread, self._folder.remove)
            in_reverse.push_async_callback(self._audit.catch_up)
            in_reverse.push_async_callback(asyncio.to_thread, self.checkpoints.close)
            in_reverse.push_async_callback(self.turns.close)
            in_reverse.push_async_callback(self.network.close)
            if self._surveyor:
                in_reverse.callback(self._surveyor.close)
            if self._sandbox:
                in_reverse.push_async_callback(self._sandbox.close)
            in_reverse.push_async_callback(self.ports.close)
            if self.watch:
                in_reverse.push_async_callback(self.watch.stop, 1)
            self.checkpoints.cancel()
            await self.background.close()

    async def _open_queue(self) -> CommandQueue:
        settings = self.launch.settings
        self.permissions.load()
        self._sandbox = sandbox = self._sandbox or await self._open_sandbox()
        await self.journal.recall(self._store)
        self.network.attach(sandbox.network)
        await self.ports.start(sandbox.network)
        self._introduce(sandbox)
        workplace = Workplace(self.journal, settings, sandbox, self.checkpoints, self._surveyor)
        self.background.spawn(workplace.first_checkpoint())
        return CommandQueue(
            self.journal,
            self.launch,
            workplace,
            permissions=self.permissions,
            network=self.network,
            audit=self._audit,
            background=self.background,
            changing=self.changing,
        )

    async def _open_sandbox(self) -> Sandbox:
        settings = self.launch.settings
        self._folder = self._folder or PrivateFolder(Path(settings.workspace))
        self.background.spawn(asyncio.to_thread(self._folder.sweep_others))
        proxy = self.network.proxy() if settings.network == "ask" else None
        scratch = Path(tempfile.mkdtemp(dir=self._folder.path))
        spec = sandbox_spec(self.launch, scratch, proxy, self.permissions.hosts)
        if settings.sandbox == "host":
            self._surveyor = Surveyor(spec)
        return await open_sandbox(settings.sandbox, spec, SandboxReports(self.journal))

    def _introduce(self, sandbox: Sandbox) -> None:
        journal, settings, info = self.journal, self.launch.settings, sandbox.info
        journal.emit(ev.SandboxStarted(info))
        for caveat in info.caveats:
            journal.notice(caveat, "info", "sandbox")
        if prompt := journal.history.prompt:
            # The system prompt cannot change without voiding the model's thinking, so news comes as a note.
            surroundings = describe_surroundings(settings, info)
            news = "" if surroundings in prompt.system else f" From now on:\n{surroundings}"
            journal.emit(ev.NoteQueued((_FRESH_SHELL if info.kind == "host" else _FRESH_SANDBOX) + news))
            return
        instructions, trouble = read_instructions(Path(settings.workspace))
        if trouble:
            journal.notice(trouble)
        journal.emit(ev.PromptFixed(), msgspec.json.encode(build_prompt(settings, info, instructions)))
