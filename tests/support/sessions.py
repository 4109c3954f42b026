"""Real sessions with a scripted model, for tests."""

import asyncio
import json
from contextlib import asynccontextmanager

from cockpit.config.launch import Launch
from cockpit.config.settings import Settings
from cockpit.service.hub import Hub
from cockpit.service.stored import settings_of
from cockpit.state import fold


def write_script(path, *turns):
    """A turn is a command, a list of calls (commands or dicts), or a whole turn as a dict."""

    def call(item):
        return {"command": item} if isinstance(item, str) else item

    def turn(item):
        if isinstance(item, dict):
            return item
        return {"calls": [call(each) for each in ([item] if isinstance(item, str) else item)]}

    path.write_text(json.dumps({"version": 1, "turns": [*map(turn, turns), {"text": "Done."}]}))
    return f"script:{path}"


def view(path, **others):
    return {"tool": "view_file", "arguments": {"path": path, **others}}


def create(path, content, **others):
    return {"tool": "create_file", "arguments": {"path": path, "content": content, **others}}


def edit(path, old, new, **others):
    return {"tool": "edit_file", "arguments": {"path": path, "old": old, "new": new, **others}}


def scripted_launch(folder, *turns, message="Go.", attended=True, launch=None, **settings):
    """The workspace is `folder / "workspace"`."""
    workspace = folder / "workspace"
    workspace.mkdir(parents=True, exist_ok=True)
    if "model" not in settings:
        settings["model"] = write_script(folder / "script.json", *turns)
    settings = Settings(**{"workspace": str(workspace.resolve()), "sandbox": "local", **settings})
    return Launch(settings, message=message, attended=attended, **(launch or {}))


@asynccontextmanager
async def open_hub():
    hub = await Hub.open()
    try:
        yield hub
    finally:
        await hub.close()


async def until(session, condition, timeout=60):
    """Waits until `condition(state)` is true, and returns what it gave."""
    changed = asyncio.Event()
    unsubscribe = session.subscribe(lambda _: changed.set())
    try:
        async with asyncio.timeout(timeout):
            while not (result := condition(session.state)):
                assert session.state.status != "failed", session.state.status_detail
                changed.clear()
                await changed.wait()
        return result
    except TimeoutError:
        raise AssertionError(f"never happened; the log ends with {session.state.log[-5:]}") from None
    finally:
        unsubscribe()


async def waiting(session, n):
    return await until(session, lambda state: state.waiting and state.waiting.n == n and state.waiting)


async def previewed(session, n):
    return await until(session, lambda state: len(state.commands) >= n and state.command(n).preview)


async def told(hub, session, n):
    """The result that the model is given for a command."""
    return (await hub.store.body(session.id, session.state.command(n).ended.seq)).decode()


async def stored_settings(hub, id):
    return settings_of(fold(await hub.store.events(id)))
