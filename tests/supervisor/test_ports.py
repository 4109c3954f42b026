"""Published ports, from this machine's loopback to servers in a real sandbox."""

import asyncio
import socket

import pytest

from cockpit.config import load_settings
from cockpit.protocol import events as ev
from cockpit.protocol import ops
from cockpit.protocol.errors import UsageError
from tests.support.listeners import free_port, greet, greeter
from tests.support.sandboxes import SANDBOXES
from tests.support.sessions import scripted_launch, until

ECHO = """
import socket, sys, threading

def echo(client):
    with client:
        while data := client.recv(65536):
            client.sendall(data)
        client.sendall(b"bye")

address, port = sys.argv[1], int(sys.argv[2])
family = socket.AF_INET6 if ":" in address else socket.AF_INET
server = socket.create_server((address, port), family=family, backlog=500)
while True:
    threading.Thread(target=echo, args=(server.accept()[0],)).start()
"""


@pytest.fixture
def serve(workspace):
    (workspace / "echo.py").write_text(ECHO)
    return lambda address, port: f"python3 echo.py {address} {port} & export SERVER=$!"


async def exchange(host, port, data=b"hi"):
    reader, writer = await asyncio.open_connection(host, port)
    writer.write(data)
    writer.write_eof()
    try:
        return await reader.read()
    except ConnectionResetError:
        return b""
    finally:
        writer.close()


async def listening(session, *ports):
    await until(session, lambda state: state.samples and state.samples[-1].ports == tuple(sorted(ports)))


def published(session):
    return [(event.port, event.host_port) for event in session.state.published]


@pytest.mark.parametrize("kind", SANDBOXES)
async def test_a_published_port_answers_on_this_machines_loopback(hub, start, serve, kind):
    async with greeter() as db:
        same, moved, inward = free_port(), free_port(), free_port()
        # An engine may give its containers no IPv6.
        other = "::1" if kind == "local" else "127.0.0.1"
        session = await start(
            [serve("127.0.0.1", same), serve(other, 8000), serve("0.0.0.0", db.port + 1)],
            sandbox=kind,
            mode="auto",
            network="ask",
            allow_host=(f"127.0.0.1:{db.port}",),
            publish=(same, f"{moved}:8000", f"{inward}:{db.port}"),
        )
        await listening(session, same, 8000, db.port + 1)
        # What comes in does not leave again by the listener for an allowed host.
        assert (await exchange("127.0.0.1", inward), session.state.connections) == (b"", {})
    assert published(session) == [(same, same), (8000, moved), (db.port, inward)]
    notes = [event.text for event in session.state.log if isinstance(event, ev.NoteQueued)]
    assert f"port 8000 of the sandbox at localhost:{moved}" in notes[1]

    large = bytes(range(256)) * 40_000
    assert await exchange("::1", same, large) == large + b"bye"
    assert await asyncio.gather(*(exchange("127.0.0.1", moved) for _ in range(100))) == [b"hibye"] * 100
    with pytest.raises(ConnectionRefusedError):
        await exchange("127.0.0.2", same)

    await hub.close_session(session)
    with pytest.raises(ConnectionRefusedError):
        await exchange("127.0.0.1", same)


@pytest.mark.parametrize("kind", SANDBOXES)
async def test_an_op_publishes_a_listed_port_and_opens_no_way_out(start, serve, kind):
    async with greeter() as taken:
        turns = serve("0.0.0.0", taken.port), {"text": "Up."}, "kill $SERVER", {"text": "Down."}
        session = await start(*turns, greet("127.0.0.1", taken.port), sandbox=kind, mode="auto")
        await listening(session, taken.port)
        session.submit(ops.PublishPort(taken.port))
        ((port, host_port),) = await until(session, lambda _: published(session))
        assert (port, await exchange("localhost", host_port)) == (taken.port, b"hibye")
        notices = [event.text for event in session.state.log if isinstance(event, ev.NoticeRaised)]
        assert f"is taken on this machine, so the sandbox's {port} is at localhost:{host_port}" in notices[-1]

        for _ in range(2):
            await session.settled()
            session.submit(ops.SendMessage("Go on."))
        await session.settled()
        assert (session.state.command(3).ended.exit_code, taken.heard) == (1, [])
        assert await exchange("localhost", host_port) == b""

        session.submit(ops.WithdrawPort(port))
        await until(session, lambda state: not state.published)
        with pytest.raises(OSError, match="Connect call failed"):
            await exchange("127.0.0.1", host_port)


@pytest.mark.parametrize(("kind", "network"), [("local", "on"), ("host", "off")])
async def test_in_this_machines_network_only_another_number_needs_publishing(start, serve, kind, network):
    port, other = free_port(), free_port()
    options = {"sandbox": kind, "network": network, "publish": (port, f"{other}:{port}")}
    session = await start(serve("127.0.0.1", port), **options)
    await until(session, lambda state: state.waiting)
    session.submit(ops.ApproveCommand(1))
    await listening(session, port)
    assert published(session) == [(port, other)]
    assert [await exchange("127.0.0.1", at) for at in (port, other)] == [b"hibye"] * 2


@pytest.mark.parametrize("address", ["127.0.0.1", "::1"])
async def test_a_taken_port_stops_the_start_but_not_a_resume(hub, tmp_path, address):
    port = free_port()
    launch = scripted_launch(tmp_path, publish=(port,))
    session = await hub.start(launch)
    await session.settled()
    await hub.close_session(session)
    with socket.create_server((address, port), family=socket.AF_INET6 if ":" in address else socket.AF_INET):
        with pytest.raises(UsageError, match=f"Port {port} is taken"):
            await hub.start(launch)
        resumed = await hub.resume(session.id, launch)
        ((_, host_port),) = await until(resumed, lambda _: published(resumed))
    assert host_port != port


@pytest.mark.parametrize("entry", ["0", "65536", "http", "1:2:3", "8000:", "-1", "８０", True])
def test_a_malformed_port_is_named(entry):
    with pytest.raises(UsageError, match="publish"):
        load_settings({"publish": [entry]}, check_workspace=False)


def test_only_a_trusted_file_publishes(workspace):
    (workspace / "cockpit.toml").write_text('publish = [8000, "9000:8000", "8000:8000"]')
    untrusted = load_settings({"workspace": workspace})
    assert (untrusted.settings.publish, "Ignored: publish" in untrusted.notices[0]) == ((), True)
    trusted = load_settings({"workspace": workspace}, config_file=workspace / "cockpit.toml")
    assert trusted.settings.publish == ("8000", "9000:8000")
