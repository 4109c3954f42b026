"""Clients that ignore the proxy variables, and turning the network on in a live session."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from cockpit.protocol import events as ev
from cockpit.protocol import ops
from cockpit.protocol.values import Access, Need, Trace
from cockpit.workspace.effects import LOOKUP, leaves_machine
from cockpit.workspace.network import HostRules, in_the_hosts_names, tried_in_text, tried_in_trace
from tests.support.listeners import free_port, greet, greeter
from tests.support.programs import needs
from tests.support.sandboxes import SANDBOXES, require
from tests.support.sessions import told, until, write_script


def connections(session):
    return [(c.request.n, c.address, c.decision.allowed) for c in session.state.connections.values()]


def exit_codes(session):
    return [command.ended.exit_code for command in session.state.commands]


@pytest.mark.parametrize("kind", SANDBOXES)
async def test_plain_clients_reach_an_allowed_port_and_no_other(hub, run, kind):
    async with greeter() as db, greeter() as cache, greeter() as other:
        upload = (
            f"import socket; s = socket.create_connection(('localhost', {cache.port})); "
            "s.sendall(b'x\\n' * 2_000_000); s.shutdown(1); print(s.makefile().read().split())"
        )
        later = f"until [ -e /tmp/go ]; do sleep 0.02; done; {greet('127.0.0.1', db.port)} >/tmp/late"
        commands = [
            f"({later}) &",
            "touch /tmp/go; until [ -s /tmp/late ]; do sleep 0.02; done",
            f'python3 -c "{upload}"',
            greet("db.localhost", db.port),
            greet("127.0.0.1", other.port),
            greet("db.localhost", other.port),
            "kill -KILL $(grep -lx cockpit-network /proc/[0-9]*/comm | cut -d/ -f3)",
            "ls",
            f"echo and gone >/dev/tcp/127.0.0.1/{db.port}",
        ]
        hosts = (f"127.0.0.1:{db.port}", f"localhost:{cache.port}", f"db.localhost:{db.port}")
        session = await run(commands, sandbox=kind, mode="auto", network="ask", allow_host=hosts)
    assert exit_codes(session) == [0, 0, 0, 0, 1, 1, 0, 0, 0]
    assert "['hello', '4000000']" in await told(hub, session, 3)
    assert connections(session) == [
        (1, hosts[0], True),
        (3, hosts[1], True),
        (4, hosts[2], True),
        (9, hosts[0], True),
    ]
    assert session.state.connections[2].closed.sent == 4_000_000
    assert (db.heard[-1], other.heard) == (b"and gone\n", [])
    assert not any(session.state.command(n).findings for n in (1, 2, 3, 4, 9))


async def test_the_loopback_without_a_port_gives_all_that_listens_there(run):
    async with greeter() as db:
        session = await run(
            greet("127.0.0.1", db.port), mode="auto", network="ask", allow_host=("127.0.0.1",)
        )
    assert (exit_codes(session), connections(session)) == ([0], [(1, f"127.0.0.1:{db.port}", True)])


@needs("curl")
async def test_an_allowed_port_of_localhost_leaves_the_sandboxs_own_servers_in_reach(hub, run, workspace):
    (workspace / "page").write_text("mine")
    port = free_port()
    serve = f"python3 -m http.server {port} & until : </dev/tcp/127.0.0.1/{port}; do sleep 0.02; done"
    hosts = (f"localhost:{free_port()}",)
    session = await run(
        [serve, f"curl -s localhost:{port}/page"], mode="auto", network="ask", allow_host=hosts
    )
    assert ("mine" in await told(hub, session, 2), connections(session)) == (True, [])


async def test_a_name_without_a_port_learns_the_port_from_a_failure(hub, run):
    async with greeter() as db:
        hosts = ("*.localhost", f"127.0.0.1:{db.port}")
        command = greet("db.localhost", db.port)
        session = await run(
            command, command, "touch a", command, mode="auto", network="ask", allow_host=hosts
        )
    assert exit_codes(session) == [1, 0, 0, 0]
    assert "Run it again" in await told(hub, session, 1)


async def test_a_name_is_held_to_the_address_rules_and_the_model_is_told(hub, run):
    async with greeter() as db:
        hosts = (f"db.localhost:{db.port}",)
        session = await run(greet("db.localhost", db.port), mode="auto", network="ask", allow_host=hosts)
    assert f"--allow-host 127.0.0.1:{db.port}" in await told(hub, session, 1)
    assert (exit_codes(session), db.heard) == ([1], [])


# In a network of its own, whose loopback has a second address for the test's listener.
ELSEWHERE = """
import socket, subprocess, sys, threading
from cockpit.workspace.sandbox.inside import kernel, sockets
kernel.unshare(kernel.NEW_USER | kernel.NEW_NETWORK)
sockets.route_to_loopback(sys.argv[1])
server = socket.create_server((sys.argv[1], 5432))
threading.Thread(target=lambda: server.accept()[0].sendall(b"hello\\n"), daemon=True).start()
sys.exit(subprocess.call([sys.executable, "-m", "cockpit", *sys.argv[2:]]))
"""


@pytest.mark.parametrize("kind", SANDBOXES)
def test_an_address_that_is_not_the_sandboxs_loopback_is_reached(kind, tmp_path, workspace):
    require("local")
    require(kind)
    address = "10.0.0.5"
    model = write_script(tmp_path / "script.json", greet(address, 5432), greet(address, 5433))
    options = ["--sandbox", kind, "--mode", "auto", "--model", model, "--allow-host", f"{address}:5432"]
    argv = [sys.executable, "-c", ELSEWHERE, address, "run", "Go on.", "--json", *options]
    variables = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
    result = subprocess.run(argv, cwd=workspace, env=variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    events = [json.loads(line) for line in result.stdout.splitlines()]
    assert [event["exit_code"] for event in events if event["type"] == "command_ended"] == [0, 1]
    findings = [event["findings"] for event in events if event["type"] == "effects_recorded"]
    assert [[finding["kind"] for finding in found] for found in findings] == [[], ["network"]]


@pytest.mark.parametrize("kind", SANDBOXES)
async def test_one_op_turns_the_network_on_and_all_else_stays(hub, start, kind):
    async with greeter() as db:
        address, command = f"127.0.0.1:{db.port}", greet("127.0.0.1", db.port)
        first = "export KEPT=yes; touch /tmp/kept; sleep 300 & export JOB=$!"
        kept = '[[ $KEPT && -e /tmp/kept && $https_proxy ]] && kill -0 "$JOB"'
        needless = [greet("127.0.0.1", free_port()), f"({command}) || true"]
        turns = [first, *needless, command], {"text": "Stuck."}, [f"{kept} && {command}", command]
        session = await start(*turns, sandbox=kind, mode="auto")
        await session.settled()
        assert [(raised.n, raised.need) for raised in session.state.needs] == [(4, Need("network", address))]
        assert f"needs the network ({address})" in await told(hub, session, 4)
        assert db.heard == []

        session.submit(ops.AllowNeed(session.state.needs[0].need))
        await until(session, lambda state: state.sandbox.network == "ask")
        session.submit(ops.SendMessage("Try again."))
        (id,) = await until(session, lambda state: state.waiting_connections)
        session.submit(ops.DecideConnection(id, True, "session"))
        await session.settled()
    assert exit_codes(session)[4:] == [0, 0]
    assert connections(session) == [(5, address, True), (6, address, True)]
    notes = [event.text for event in session.state.log if isinstance(event, ev.NoteQueued)]
    assert "turned the network on" in notes[0]


async def test_a_bad_proxy_of_the_users_matters_only_once_the_network_is_wanted(start, monkeypatch):
    monkeypatch.setenv("http_proxy", f"socks5://127.0.0.1:{free_port()}")
    async with greeter() as db:
        session = await start(greet("localhost", db.port), mode="auto", trace=False)
        await session.settled()
    session.submit(ops.AllowNeed(session.state.needs[0].need))
    await until(session, lambda state: "HTTP_PROXY" in getattr(state.log[-1], "text", ""))
    assert (session.state.sandbox.network, len(session.state.needs)) == ("off", 1)


async def test_a_denied_host_gets_nothing_and_its_port_is_the_sandboxs_again(start):
    async with greeter() as db:
        command = greet("127.0.0.1", db.port)
        own = f"python3 -c \"import socket; socket.create_server(('127.0.0.1', {db.port}))\""
        session = await start(command, command, own, mode="auto", network="ask")
        (id,) = await until(session, lambda state: state.waiting_connections)
        session.submit(ops.DecideConnection(id, False))
        await session.settled()
    assert (exit_codes(session), db.heard) == ([1, 1, 0], [])


def test_a_trace_names_the_host_and_only_what_was_not_allowed_counts():
    lookups = [Access("connect", f"{name}.example.org:53", LOOKUP) for name in ("db", "other")]
    connects = [Access("connect", f"127.77.0.1:{port}", "connect", "EINPROGRESS") for port in (5432, 22)]
    names, allowed = {"127.77.0.1": "db.example.org"}, HostRules(["db.example.org:5432"])
    trace = in_the_hosts_names(Trace((*lookups, *connects)), names, allowed)
    assert [a.target for a in trace.accesses if leaves_machine(a)] == [
        "other.example.org:53",
        "db.example.org:22",
    ]
    assert list(map(str, tried_in_trace(trace, {}))) == ["other.example.org", "db.example.org:22"]


@pytest.mark.parametrize(
    ("output", "wanted"),
    [
        ("curl: (6) Could not resolve host: example.org", ["example.org"]),
        ('psql: error: could not translate host name "db.example.org" to address', ["db.example.org"]),
        ("Error: getaddrinfo EAI_AGAIN example.org", ["example.org", ""]),
        ("OSError: [Errno 101] Network is unreachable", [""]),
        ('server at "127.0.0.1", port 5432 failed: Connection refused', ["127.0.0.1:5432"]),
        ("AssertionError: expected localhost:8000", []),
    ],
)
def test_without_a_trace_the_output_tells(output, wanted):
    assert list(map(str, tried_in_text("make", output))) == wanted
