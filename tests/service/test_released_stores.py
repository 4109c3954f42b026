"""Stores as released versions wrote them. Add one for each new schema, and never remake one.

Each holds a real session with a denial, an edit and an undo, and a fork of it that was killed mid-command.
A third session was pruned.
"""

import io
import json
import shutil
from pathlib import Path

import pytest
from msgspec import structs

from cockpit.config.launch import Launch
from cockpit.protocol.requests import FORMATS
from cockpit.protocol.search import Query
from cockpit.store.schema import MIGRATIONS
from cockpit.store.verification import verify
from cockpit.system import paths
from tests.support.sandboxes import require
from tests.support.sessions import open_hub, stored_settings
from tests.support.stores import export

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(params=range(1, len(MIGRATIONS) + 1))
async def hub(request):
    paths.store_path().parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(FIXTURES / f"store-v{request.param}.db", paths.store_path())
    async with open_hub() as hub:
        yield hub


async def test_it_is_listed_verified_searched_and_exported(hub):
    fork, parent = await hub.store.sessions()
    assert (fork.outcome, parent.outcome, parent.title) == ("crashed", "passed", "Tidy up.")
    assert await verify(hub.store, None) == []
    hits = [hit async for hit in hub.store.search(Query.parse("kind:output café", parent.id))]
    assert [(hit.n, hit.line) for hit in hits] == [(1, "café")]
    exports = {format: io.BytesIO() for format in FORMATS}
    for format, out in exports.items():
        await export(hub.store, parent.id, format, out)
        assert b"touch b" in out.getvalue()
    records = map(json.loads, exports["audit"].getvalue().splitlines())
    assert [(r["command"], r["state"], r["decided_by"], r["changes"], r["undone"]) for r in records] == [
        ("cat notes.txt", "finished", "policy", [], False),
        ("rm notes.txt", "denied", "user", [], False),
        ("touch b", "finished", "user", [{"path": "b", "change": "created"}], False),
        ("echo more >> notes.txt", "finished", "user", [{"path": "notes.txt", "change": "modified"}], True),
    ]


async def test_its_killed_session_resumes(hub, server, workspace):
    require("local")
    id = await hub.store.resolve("last")
    here = {"workspace": str(workspace), "base_url": server.url("anthropic")}
    session = await hub.resume(id, Launch(structs.replace(await stored_settings(hub, id), **here), "Go on."))
    await session.settled()
    assert [command.state for command in session.state.commands] == ["finished", "interrupted", "not_run"]
    assert next(iter(server.requests[-1].results.values())) == "Exit code 0\ncafé\n"
    assert server.requests[-1].tool_names == ["run_command"], "other tools would void the model's thinking"
    assert "The notes come first." in json.dumps(server.requests[-1].body)
    assert await verify(hub.store, None) == []
