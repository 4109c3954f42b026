"""One life of an agent's process: its enclosure, its way to Cockpit's tools, and its ACP session."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any, TypeVar

from cockpit import __version__
from cockpit.agents.acp import wire
from cockpit.agents.acp.conversation import Conversation
from cockpit.agents.acp.link import Broken, Link, Refused
from cockpit.agents.acp.recipes import SERVER, Given, Setup
from cockpit.agents.acp.target import Target
from cockpit.agents.mcp.server import serve
from cockpit.config.settings import Settings
from cockpit.protocol.errors import CockpitError
from cockpit.supervisor.journal import Journal
from cockpit.supervisor.private_folder import PrivateFolder
from cockpit.system.tasks import Chores, to_the_end, within
from cockpit.text import without_terminal_codes
from cockpit.workspace.enclosure import CannotConfine, Enclosure, EnclosureSpec, Program, kept_folder

T = TypeVar("T")

_START_SECONDS = 60.0
_LARGEST_PROBE = 16 * 1024**2
_MOST_CONNECTIONS = 8
_LAST_LINES, _LONGEST_LINE = 10, 300


class AgentProcess:
    link: Link
    _enclosure: Enclosure

    def __init__(self, journal: Journal, settings: Settings, target: Target, talk: Conversation) -> None:
        self.target = target
        self.is_confined = True
        self.version = ""
        self.session = wire.Opened()
        self._journal, self._settings, self._talk = journal, settings, talk
        self._program: Program | None = None
        self._folder = kept_folder(journal.state.id)
        self._held = AsyncExitStack()
        self._chores = Chores()
        self._connections = 0
        self._unreached = ""

    async def start(self, briefing: str, stub: Mapping[str, str], on_break: Callable[[Broken], None]) -> bool:
        """Returns whether it took up its earlier session."""
        await to_the_end(self._enclose(stub))
        enclosure, target = self._enclosure, self.target
        setup = await self._set_up(briefing)
        await asyncio.to_thread(enclosure.write_home, setup.files)
        self._program = await enclosure.start(
            (*target.argv, *setup.arguments), {**target.variables, **setup.variables}
        )
        self.link = Link(self._program, self._talk, on_break)
        self._held.push_async_callback(self.link.close)
        # Beside its home, so that neither a fork nor a pruned session has the one without the other.
        note = self._folder / "session"
        is_resumed = await self._open_session(setup, note.read_text("utf-8") if note.exists() else "")
        note.write_text(self.session.session_id, "utf-8")
        if target.model and not target.recipe.set_up:
            await self.choose_model(target.model)
        return is_resumed

    async def choose_model(self, name: str) -> None:
        session = {"sessionId": self.session.session_id}
        if option := self.session.model_option:
            await self._ask(
                "session/set_config_option", session | {"configId": option.id, "value": name}, object
            )
        elif self.session.models:
            await self._ask("session/set_model", session | {"modelId": name}, object)
        else:
            raise CockpitError("This agent offers no choice of model. Name the model in its own command.")

    async def prompt(self, texts: list[str]) -> wire.Answered:
        self._unreached = ""
        params = {
            "sessionId": self.session.session_id,
            "prompt": [{"type": "text", "text": t} for t in texts],
        }
        return await self.link.request("session/prompt", params, wire.Answered, self._settings.agent_timeout)

    def cancel(self) -> None:
        self.link.notify("session/cancel", {"sessionId": self.session.session_id})

    async def close(self) -> None:
        await to_the_end(self._held.aclose())

    def explain(self, error: Broken | Refused) -> CockpitError:
        title, provider = self.target.recipe.title, self.target.provider
        if isinstance(error, Broken):
            cause = f"{title} {error}{': ' * bool(error.quoting)}{self._excerpt(error.quoting)}"
        elif error.wants_login:
            fix = (
                f"Check {self.target.key or provider.keys[0]}"
                if provider
                else "Name its key with --agent-env"
            )
            cause = f"{title} wants a login ({self._excerpt(str(error).encode())}). {fix}, then resume"
        else:
            cause = f"{title} failed: {self._excerpt(str(error).encode())}"
        errors = self._program.errors.splitlines() if self._program else []
        lines = [f"  {line}" for line in map(self._excerpt, errors) if line][-_LAST_LINES:]
        words = f"{cause.rstrip('.')}. {self._unreached}".strip()
        return CockpitError("\n".join([words, *["Its last error lines:"] * bool(lines), *lines]))

    def _excerpt(self, data: bytes) -> str:
        """Scrubbed before it is shortened, or part of a key could slip through."""
        text = self._journal.scrubber.data(data)[: 10 * _LONGEST_LINE].decode(errors="replace")
        line = " ".join(without_terminal_codes(text).split())
        return line[:_LONGEST_LINE] + "…" * (len(line) > _LONGEST_LINE)

    async def _enclose(self, stub: Mapping[str, str]) -> None:
        workspace, target, held = Path(self._settings.workspace), self.target, self._held
        scratch = PrivateFolder(workspace)
        held.push_async_callback(asyncio.to_thread, scratch.remove)
        programs = [word for word in target.argv if word.startswith("/") and Path(word).is_file()]
        spec = EnclosureSpec(
            workspace, self._folder, scratch.path, programs, stub, target.hosts, self._note_unreached
        )
        self._enclosure = enclosure = Enclosure(spec)
        held.push_async_callback(enclosure.close)
        try:
            await enclosure.open()
        except CannotConfine as error:
            if not self._settings.allow_unconfined_agent:
                raise CockpitError(
                    f"{target.recipe.title} was not started, because its process cannot be confined here. "
                    f"{str(error).rstrip('.')}. To run it all the same, add --allow-unconfined-agent."
                ) from None
            self.is_confined = False
            await enclosure.open_unconfined()
        held.push_async_callback(self._chores.cancel)
        held.callback((await asyncio.start_unix_server(self._accept, enclosure.socket)).close)

    def _note_unreached(self, why: str) -> None:
        if why != self._unreached and not self._journal.state.closed:
            self._journal.notice(why, source="agent")
        self._unreached = why

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        def hung_up(_: object) -> None:
            self._connections -= 1
            writer.close()

        if self._connections >= _MOST_CONNECTIONS:
            return writer.close()
        self._connections += 1
        self._chores.start(serve(reader, writer, self._talk)).add_done_callback(hung_up)

    async def _set_up(self, briefing: str) -> Setup:
        target, enclosure = self.target, self._enclosure
        if not target.recipe.set_up:
            return Setup(variables={"COCKPIT_BASE_URL": target.url} if target.url else {})
        given = Given(
            enclosure.home,
            enclosure.relay,
            [spec.name for spec in self._talk.specs],
            briefing,
            target.provider,
            target.key,
            target.model,
            target.url,
            await self._probe() if target.recipe.probe else b"",
        )
        try:
            return target.recipe.set_up(given)
        except (ValueError, LookupError, TypeError):
            raise Broken(f"is a version that Cockpit cannot set up. Run: {target.recipe.install}") from None

    async def _probe(self) -> bytes:
        printed = bytearray()

        async def keep(data: bytes) -> None:
            printed.extend(data[: _LARGEST_PROBE - len(printed)])

        async def drop(data: bytes) -> None:
            pass

        self._program = await self._enclosure.start((*self.target.argv, *self.target.recipe.probe), {})
        with suppress(TimeoutError):
            await within(_START_SECONDS, self._program.run(keep, drop))
        return bytes(printed)

    async def _open_session(self, setup: Setup, earlier: str) -> bool:
        client = {"name": "cockpit", "version": __version__}
        offer = {"protocolVersion": wire.VERSION, "clientCapabilities": {}, "clientInfo": client}
        agent = await self._ask("initialize", offer, wire.Initialized)
        if agent.protocol_version != wire.VERSION:
            raise Broken(
                f"speaks version {agent.protocol_version} of ACP, and Cockpit version {wire.VERSION}"
            )
        self.version = agent.agent_info.version if agent.agent_info else ""
        command, *arguments = self._enclosure.relay
        server = {"name": SERVER, "command": command, "args": arguments, "env": []}
        params: dict[str, Any] = {
            "cwd": str(self._enclosure.project),
            "mcpServers": [] if setup.has_server else [server],
            "_meta": setup.meta,
        }
        if earlier and (method := agent.agent_capabilities.way_to_resume):
            with suppress(Refused):
                self.session = await self._ask(method, params | {"sessionId": earlier}, wire.Opened)
                self.session.session_id = earlier
                return True
        self.session = await self._ask("session/new", params, wire.Opened)
        return False

    async def _ask(self, method: str, params: object, kind: type[T]) -> T:
        patience = self._settings.agent_timeout
        return await self.link.request(method, params, kind, min(patience, _START_SECONDS))
