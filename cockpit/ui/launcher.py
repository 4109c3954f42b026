"""Starts, resumes, forks and closes agents, asking the person where there is a choice.

Each step runs in a worker. It raises `CockpitError` if it fails, and does nothing if the person backs out.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from textual.app import App
from textual.content import Content

from cockpit.config import Settings, load_settings
from cockpit.config.task_launch import continuation, demo_launch
from cockpit.protocol import ops
from cockpit.protocol.errors import CockpitError, UsageError
from cockpit.service import Launch, WorkspaceBusy
from cockpit.service.arranging import on_a_copy, quickest_sandbox, set_apart
from cockpit.state import fold
from cockpit.ui.agents import Agents, name_of
from cockpit.ui.dialogs.forking import IN_PLACE, KEEP, PUT_BACK, fork_point, place_offer, restore_offer
from cockpit.ui.dialogs.questions import Confirmation, Field, Form
from cockpit.ui.navigation import Navigation
from cockpit.ui.text import literal

if TYPE_CHECKING:
    from cockpit.service import Session

_STILL_EXPECTED = 5.0
"""Seconds. After a longer wait the person has turned to something else, so the screen must not jump."""
_PER_AGENT = ("workspace", "model", "base_url")


class Launcher:
    def __init__(
        self,
        app: App[Any],
        agents: Agents,
        navigation: Navigation,
        options: Mapping[str, object],
        config_file: Path | None,
    ) -> None:
        self._app, self._agents, self._navigation = app, agents, navigation
        self._options, self._config_file = options, config_file

    async def start_all(self, launches: tuple[Launch, ...]) -> None:
        hub = await self._agents.hub()
        apart = await set_apart(hub, launches)
        await self._open(apart[0], hub.start)
        for launch in apart[1:]:
            try:
                self._agents.add(await hub.start(launch))
            except WorkspaceBusy:
                self._agents.add(await hub.start(await self._on_a_copy(launch)))

    async def start_another(self, like: Settings) -> None:
        def accept(task: str, workspace: str, model: str) -> Launch:
            server = like.base_url if model == like.model else None
            return self._launch(task, workspace=workspace or like.workspace, model=model, base_url=server)

        fields = [
            Field("Task", hint="What should it do? You can also say so later."),
            Field("Workspace", like.workspace),
            Field("Model", like.model or "", "anthropic:NAME, openai:NAME or chat:NAME"),
        ]
        if launch := await self._app.push_screen_wait(Form("New agent", fields, accept)):
            await self.start_all((launch,))

    async def start_on_local_server(self) -> None:
        def accept(model: str, address: str) -> Launch:
            if not model or not address:
                raise UsageError("Give both the model's name and the server's address.")
            return self._launch("", model=f"chat:{model.removeprefix('chat:')}", base_url=address)

        fields = [
            Field("The model, as the server names it"),
            Field("Its Chat Completions address", hint="For Ollama, http://localhost:11434/v1"),
        ]
        if launch := await self._app.push_screen_wait(Form("Local server", fields, accept)):
            await self.start_all((launch,))

    async def start_demo(self, settings: Settings) -> None:
        options = self._shared_options()
        if not options.get("sandbox"):
            options["sandbox"], why_not = await quickest_sandbox(settings)
            if not options["sandbox"]:
                raise CockpitError(f"{why_not} Meanwhile, `cockpit demo` plays a recording.")
        await self.start_all(
            (await asyncio.to_thread(demo_launch, None, options, config_file=self._config_file),)
        )

    async def resume(self, ref: str, launch: Launch | None = None) -> None:
        hub = await self._agents.hub()
        id = await hub.store.resolve(ref)
        if session := self._agents.find(id):
            await self._navigation.show_agent(session)
        else:
            await self._open(launch or await self._continuation(id), lambda launch: hub.resume(id, launch))

    async def fork(self, ref: str, at: int, launch: Launch, restore: bool | None) -> None:
        hub = await self._agents.hub()
        id = await hub.store.resolve(ref)
        workspace = launch.settings.workspace
        holder = next((s for s in self._agents.sessions if s.settings.workspace == workspace), None)
        place = await self._app.push_screen_wait(place_offer(holder.state)) if holder else IN_PLACE
        if place is None:
            return
        if place != IN_PLACE:
            launch, holder, restore = await self._on_a_copy(launch), None, False
        if restore is None:
            parent = self._agents.find(id)
            plan = await (parent.plan_undo(at) if parent else hub.plan_undo(id, at))
            answer = await self._app.push_screen_wait(restore_offer(at, plan)) if plan.steps else KEEP
            if answer is None:
                return
            restore = answer == PUT_BACK
        if holder:
            await self._close_now(holder)
        if restore:
            await self._show(await hub.fork(id, at, launch, restore=True))
        else:
            await self._open(launch, lambda launch: hub.fork(id, at, launch))

    async def choose_fork(self, id: str, near: int | None) -> None:
        launch = await self._continuation(id)
        state = await asyncio.to_thread(fold, await (await self._agents.hub()).store.events(id))
        if not state.commands:
            raise UsageError("This session has no command to fork from. Resume it instead.")
        if command := await self._app.push_screen_wait(fork_point(state, near)):
            await self.fork(id, command.n, launch, None)

    async def rename(self, session: Session) -> None:
        form = Form("Rename", [Field("What to call this agent", session.state.title)], str)
        if title := await self._app.push_screen_wait(form):
            session.submit(ops.Rename(title))

    async def close(self, session: Session) -> None:
        losses = [
            "has work in flight, which closing stops. It can be resumed." * session.busy,
            "has a message that you typed and have not sent." * self._navigation.has_draft(session),
        ]
        if any(losses):
            words = literal("\n\n".join(f"“{name_of(session.state)}” {loss}" for loss in losses if loss))
            if not await self._app.push_screen_wait(Confirmation("Close this agent?", words)):
                return
        await self._close_now(session)

    async def _close_now(self, session: Session) -> None:
        if session in self._agents.sessions:
            await self._navigation.drop_agent(session)
            await (await self._agents.hub()).close_session(session)

    async def _open(self, launch: Launch, opening: Callable[[Launch], Awaitable[Session]]) -> None:
        try:
            session = await opening(launch)
        except WorkspaceBusy:
            words = Content.assemble(
                "Another agent is working in\n",
                literal(launch.settings.workspace, "bold"),
                "\n\nTwo agents never share a workspace, so this one can have a copy of it.",
            )
            if not await self._app.push_screen_wait(Confirmation("Work on a copy?", words)):
                if self._agents.sessions:
                    return
                raise
            agreed = time.monotonic()
            session = await opening(await self._on_a_copy(launch))
            if self._agents.sessions and time.monotonic() - agreed > _STILL_EXPECTED:
                self._agents.add(session)
                self._app.notify("The copy is made, and its agent has started in a tab of its own.")
                return
        await self._show(session)

    async def _show(self, session: Session) -> None:
        self._agents.add(session)
        await self._navigation.show_agent(session)

    async def _on_a_copy(self, launch: Launch) -> Launch:
        self._app.notify("Copying the workspace…", timeout=2)
        return await on_a_copy(await self._agents.hub(), launch)

    async def _continuation(self, id: str) -> Launch:
        stored = await (await self._agents.hub()).stored_settings(id)
        return continuation(stored, {}, config_file=self._config_file)

    def _shared_options(self) -> dict[str, object]:
        return {name: value for name, value in self._options.items() if name not in _PER_AGENT}

    def _launch(self, message: str, **chosen: str | None) -> Launch:
        from cockpit.agents.builtin.models import choose_model

        given = {name: value for name, value in chosen.items() if value}
        options = {**self._shared_options(), "workspace": self._options.get("workspace"), **given}
        loaded = load_settings(options, config_file=self._config_file, screen=True)
        choose_model(loaded.settings.model)
        return Launch(loaded.settings, message, notices=loaded.notices)
