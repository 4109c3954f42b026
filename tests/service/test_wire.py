"""`Client` over a real socket."""

import asyncio
import socket
from contextlib import aclosing, asynccontextmanager

import pytest

from cockpit.protocol import events as ev
from cockpit.protocol import ops, requests
from cockpit.protocol.errors import CockpitError, UsageError, WorkspaceBusy
from cockpit.service import local, wire
from cockpit.service.local import LocalClient
from cockpit.state.live import LiveSession
from tests.support.histories import build_history
from tests.support.sandboxes import require
from tests.support.sessions import previewed, scripted_launch, until
from tests.support.ui import save_histories


@pytest.fixture
async def served():
    client = LocalClient()
    yield client
    await client.close()


@asynccontextmanager
async def connected(served, who="", chatter=b""):
    ours, theirs = socket.socketpair()
    theirs.sendall(chatter)
    serving = asyncio.create_task(wire.serve(*await asyncio.open_connection(sock=theirs), served))
    try:
        async with aclosing_client(await wire.RemoteClient.open(ours, "it")) as client:
            client.who = who
            yield client
    finally:
        await serving


@asynccontextmanager
async def aclosing_client(client):
    try:
        yield client
    finally:
        await client.close()


async def test_the_first_answer_wins_and_a_stale_one_is_refused(served, tmp_path):
    require("local")
    launch = scripted_launch(tmp_path, "cp seed a").as_data()
    (tmp_path / "workspace/seed").write_text("1")
    async with connected(served, "here") as one, connected(served, "there", b"Welcome!\n\xff$ ") as two:
        id = await one.call(requests.Start(launch))
        with pytest.raises(WorkspaceBusy):
            await two.call(requests.Start(launch))
        first, second = [await LiveSession.attach(client, id) for client in (one, two)]
        await previewed(first, 1)
        old_preview = first.state.command(1).shown
        (tmp_path / "workspace/seed").write_text("22")
        await until(first, lambda state: state.command(1).shown.preview > old_preview.preview)
        with pytest.raises(CockpitError, match="its preview has changed"):
            await first.ask(ops.ApproveCommand(1, old_preview))
        await second.ask(ops.EditCommand(1, "cp seed b"))
        with pytest.raises(CockpitError, match="its text has changed"):
            await first.ask(ops.ApproveCommand(1, ops.Shown("cp seed a")))
        await second.ask(ops.ApproveCommand(1, ops.Shown("cp seed b")))
        with pytest.raises(CockpitError, match=r"it was approved by you \(there\)"):
            await first.ask(ops.DenyCommand(1))
        await until(first, lambda state: state.status == "idle")
        assert (first.state.command(1).decision.who, (tmp_path / "workspace/b").read_text()) == (
            "there",
            "22",
        )
        assert not await one.call(requests.Close(id, unless_in_use=True))
        await asyncio.gather(first.detach(), second.detach())


async def test_a_stream_runs_only_a_little_ahead_of_its_reader(served, monkeypatch):
    (id,) = await save_histories(build_history(100, lines=1))
    monkeypatch.setattr(local, "_EVENTS_IN_A_BATCH", 1)
    store, reads = await served.store(), []
    events = store.events
    monkeypatch.setattr(store, "events", lambda *where, **how: reads.append(where) or events(*where, **how))
    async with connected(served) as client, aclosing(client.stream(requests.Follow(id))) as batches:
        seen = (await anext(batches)).events
        for _ in range(100):
            await client.call(requests.Describe(id))
        assert 1 < len(reads) < 40
        seen += [event async for batch in batches for event in batch.events]
    assert seen == await events(id)
    assert isinstance(seen[0], ev.SessionStarted)


async def test_another_version_is_named_and_errors_keep_their_kind(served):
    with pytest.raises(CockpitError, match=r"which is Cockpit 9\.0.*process, 7,"):
        async with connected(served, chatter=b'{"type":"hello","protocol":99,"version":"9.0","pid":7}\n'):
            pass
    async with connected(served) as client:
        with pytest.raises(UsageError, match="no sessions yet"):
            await client.call(requests.Resolve("last"))
        with pytest.raises(UsageError, match="more than the 16 MB"):
            await client.call(requests.Resolve("x" * 17 * 1024**2))
