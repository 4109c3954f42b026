"""Starts, resumes, forks and closes agents, asking the person where there is a choice.

Each step runs in a worker. It raises `CockpitError` if it fails, and does nothing if the person backs out.
"""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec
from textual.content import Content

from cockpit.config import Settings, load_settings
from cockpit.config.arranging import on_a_copy, set_apart, stored_settings
from cockpit.config.launch import Launch
from cockpit.config.task_launch import demo_launch
from cockpit.protocol import ops, requests
from cockpit.protocol.errors import CockpitError, UsageError, WorkspaceBusy
from cockpit.state import fold
from cockpit.state.live import LiveSession, attachable, events_so_far
from cockpit.ui.agents import name_of
from cockpit.ui.app import CockpitApp
from cockpit.ui.dialogs.forking import IN_PLACE, KEEP, PUT_BACK, fork_point, place_offer, restore_offer
from cockpit.ui.dialogs.questions import Confirmation, Field, Form
from cockpit.ui.text import literal, one_line

_STILL_EXPECTED = 5.0
"""Seconds. After a longer wait the person has turned to something else, so the screen must not jump."""
_LOOK_FOR_NEWCOMERS = 2.0
_PER_AGENT = ("workspace", "model", "base_url")


class Launcher:
    def __init__(self, app: CockpitApp, options: Mapping[str, object], config_file: Path | None) -> None:
        self._app, self._agents, self._navigation = app, app.agents, app.navigation
        self._client = app.agents.client
        self._options, self._config_file = options, config_file

    async def start_all(self, launches: tuple[Launch, ...]) -> None:
        first, *others = await set_apart(self._client, launches)
        await self._open(first, requests.Start)
        for launch in others:
            try:
                id = await self._client.call(requests.Start(launch.as_data()))
            except WorkspaceBusy:
                id = await self._client.call(requests.Start((await self._on_a_copy(launch)).as_data()))
            await self._agents.attach(id)

    async def attach(self, ref: str | None) -> None:
        """To that session, or to all. The one that has waited longest is to be shown."""
        refusals = await self._attach_to_each(await attachable(self._client, ref))
        if not self._agents.sessions:
            raise next(iter(refusals.values()))
        for absence in await self._client.call(requests.ListAbsent()):
            self._app.notify(literal(absence).plain, severity="error", timeout=30, markup=False)
        for waiting in self._agents.waiting()[:1]:
            self._agents.show(waiting.session)

    async def attach_to_newcomers(self) -> None:
        told: set[str] = set()
        while True:
            await asyncio.sleep(_LOOK_FOR_NEWCOMERS)
            with suppress(CockpitError):
                refusals = await self._attach_to_each(await self._client.call(requests.ListLive()))
                for id in refusals.keys() - told:
                    told.add(id)
                    self._app.complain(f"Cannot attach to session {id}. {refusals[id]}")

    async def _attach_to_each(self, ids: list[str]) -> dict[str, CockpitError]:
        """One service that is stopped, or of another version, must not keep the person from the rest."""
        refusals = {}
        for id in ids:
            try:
                if not self._agents.find(id):
                    await self._agents.attach(id)
            except CockpitError as error:
                refusals[id] = error
        return refusals

    async def offer_to_attach(self, workspace: str) -> bool:
        for id in await self._client.call(requests.ListLive()):
            summary = await self._client.call(requests.Describe(id))
            if summary.workspace == workspace:
                title = one_line(summary.title or "untitled", 60, "bold")
                words = Content.assemble(
                    "A session is live in this folder:\n", title, f"  ({summary.outcome})"
                )
                if accepts := await self._app.push_screen_wait(Confirmation("Attach to it?", words)):
                    await self._show(id)
                return bool(accepts)
        return False

    async def start_another(self, default: Settings) -> None:
        current = self._agents.current
        like = await stored_settings(self._client, current.id) if current else default

        async def accept(task: str, workspace: str, model: str) -> Launch:
            server = like.base_url if model == like.model else None
            return await self._launch(
                task, workspace=workspace or like.workspace, model=model, base_url=server
            )

        fields = [
            Field("Task", hint="What should it do? You can also say so later."),
            Field("Workspace", like.workspace),
            Field("Model", like.model or "", "anthropic:NAME, openai:NAME or chat:NAME"),
        ]
        if launch := await self._app.push_screen_wait(Form("New agent", fields, accept)):
            await self.start_all((launch,))

    async def start_on_local_server(self) -> None:
        async def accept(model: str, address: str) -> Launch:
            if not model or not address:
                raise UsageError("Give both the model's name and the server's address.")
            return await self._launch("", model=f"chat:{model.removeprefix('chat:')}", base_url=address)

        fields = [
            Field("The model, as the server names it"),
            Field("Its Chat Completions address", hint="For Ollama, http://localhost:11434/v1"),
        ]
        if launch := await self._app.push_screen_wait(Form("Local server", fields, accept)):
            await self.start_all((launch,))

    async def start_demo(self, settings: Settings) -> None:
        options = self._shared_options()
        if not options.get("sandbox"):
            options["sandbox"], why_not = await self._client.call(
                requests.FindSandbox(settings.image, settings.base_image)
            )
            if not options["sandbox"]:
                raise CockpitError(f"{why_not} Meanwhile, `cockpit demo` plays a recording.")
        await self.start_all(
            (await asyncio.to_thread(demo_launch, None, options, config_file=self._config_file),)
        )

    async def resume(self, ref: str, launch: Launch | None = None) -> None:
        """One that is still live is attached to instead, and is given the launch's message."""
        id = await self._client.call(requests.Resolve(ref))
        if (session := self._agents.find(id)) and not session.state.closed:
            await self._navigation.show_agent(session)
        elif id in await self._client.call(requests.ListLive()):
            session = await self._show(id)
            if launch:
                self._app.notify(
                    "It was still live, so you are attached to it, with the settings that it has."
                )
                session.submit(ops.SendMessage(launch.message))
        else:
            await self._open(launch or await self._continuation(id), partial(requests.Resume, id), id)

    async def fork(self, ref: str, at: int, launch: Launch, restore: bool | None) -> None:
        id = await self._client.call(requests.Resolve(ref))
        parent = self._agents.find(id)
        folder = parent.state.machine if parent else "", launch.settings.workspace
        here = (s for s in self._agents.sessions if (s.state.machine, s.state.workspace) == folder)
        holder = next((session for session in here if not session.state.closed), None)
        place = await self._app.push_screen_wait(place_offer(holder.state)) if holder else IN_PLACE
        if place is None:
            return
        if place != IN_PLACE:
            launch, holder, restore = await self._on_a_copy(launch, id), None, False
        if restore is None:
            plan = await self._client.call(requests.PlanUndo(id, at))
            answer = await self._app.push_screen_wait(restore_offer(at, plan)) if plan.steps else KEEP
            if answer is None:
                return
            restore = answer == PUT_BACK
        if holder:
            await self._close_now(holder)
        if restore:
            await self._show(await self._client.call(requests.Fork(id, at, launch.as_data(), restore=True)))
        else:
            await self._open(launch, partial(requests.Fork, id, at), id)

    async def choose_fork(self, id: str, near: int | None) -> None:
        launch = await self._continuation(id)
        state = await asyncio.to_thread(fold, await events_so_far(self._client, id))
        if not state.commands:
            raise UsageError("This session has no command to fork from. Resume it instead.")
        if command := await self._app.push_screen_wait(fork_point(state, near)):
            await self.fork(id, command.n, launch, None)

    async def rename(self, session: LiveSession) -> None:
        field = Field("What to call this agent", session.state.title)
        await self._app.push_screen_wait(
            Form("Rename", [field], lambda title: session.ask(ops.Rename(title)))
        )

    async def close(self, session: LiveSession) -> None:
        losses = [
            "has work in flight, which closing stops. It can be resumed." * session.state.busy,
            "has a message that you typed and have not sent." * self._navigation.has_draft(session),
        ]
        if any(losses):
            words = literal("\n\n".join(f"“{name_of(session.state)}” {loss}" for loss in losses if loss))
            if not await self._app.push_screen_wait(Confirmation("Close this agent?", words)):
                return
        await self._close_now(session)

    async def _close_now(self, session: LiveSession) -> None:
        if session in self._agents.sessions:
            await self._navigation.drop_agent(session)
            try:
                if not session.state.closed:
                    await self._client.call(requests.Close(session.id))
            finally:
                await session.detach()

    async def _open(
        self,
        launch: Launch,
        opening: Callable[[requests.Data], requests.Call[str]],
        parent: str | None = None,
    ) -> None:
        try:
            id = await self._client.call(opening(launch.as_data()))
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
            id = await self._client.call(opening((await self._on_a_copy(launch, parent)).as_data()))
            if self._agents.sessions and time.monotonic() - agreed > _STILL_EXPECTED:
                await self._agents.attach(id)
                self._app.notify("The copy is made, and its agent has started in a tab of its own.")
                return
        await self._show(id)

    async def _show(self, id: str) -> LiveSession:
        session = await self._agents.attach(id)
        await self._navigation.show_agent(session)
        return session

    async def _on_a_copy(self, launch: Launch, parent: str | None = None) -> Launch:
        self._app.notify("Copying the workspace…", timeout=2)
        return await on_a_copy(self._client, launch, parent)

    async def _continuation(self, id: str) -> Launch:
        file = str(self._config_file) if self._config_file else None
        return Launch.from_data(await self._client.call(requests.PlanResume(id, file)))

    def _shared_options(self) -> dict[str, object]:
        return {name: value for name, value in self._options.items() if name not in _PER_AGENT}

    async def _launch(self, message: str, **chosen: str | None) -> Launch:
        given = {name: value for name, value in chosen.items() if value}
        options = {**self._shared_options(), "workspace": self._options.get("workspace"), **given}
        loaded = load_settings(options, config_file=self._config_file, screen=True)
        if loaded.settings.agent == "builtin":
            await self._client.call(requests.CheckModel(msgspec.to_builtins(loaded.settings)))
        return Launch(loaded.settings, message, notices=loaded.notices)
