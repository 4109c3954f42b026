"""Network by permission, from a real sandbox to a loopback server of the test's own."""

import functools
import shutil
import subprocess
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from cockpit.config.grants import load_grants
from cockpit.protocol import ops
from tests.support.programs import needs
from tests.support.sandboxes import SANDBOXES
from tests.support.sessions import previewed, told, until


class Quiet(SimpleHTTPRequestHandler):
    def log_request(self, *_):
        self.server.paths.append(self.path)


@pytest.fixture
def site(tmp_path):
    root = tmp_path / "site"
    root.mkdir()
    (root / "hello").write_text("hello\n")
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Quiet, directory=root)) as server:
        server.paths, server.root, server.address = [], root, f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def fetch(site):
    """Through the proxy, though by default the sandbox keeps loopback addresses to itself."""
    code = f"import urllib.request as u; print(u.urlopen('http://{site.address}/hello').read().decode())"
    return f'NO_PROXY= no_proxy= python3 -c "{code}"'


def publish_wheel(folder):
    folder.mkdir(parents=True)
    with zipfile.ZipFile(folder / "tiny-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "")
        wheel.writestr("tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        wheel.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("tiny-1.0.dist-info/RECORD", "")


@pytest.mark.parametrize("kind", SANDBOXES)
@needs("git")
async def test_pip_and_git_reach_an_allowed_host(hub, run, site, workspace, kind):
    pip = pytest.importorskip("pip")
    shutil.copytree(Path(pip.__file__).parent, workspace / "tools" / "pip")
    publish_wheel(site.root / "simple" / "tiny")
    author = "-c user.name=t -c user.email=t@example.test"
    publish = f"git init -q . && git add hello && git {author} commit -qm Start && git update-server-info"
    subprocess.run(publish, shell=True, cwd=site.root, check=True)

    install = "PYTHONPATH=tools python3 -m pip --isolated --disable-pip-version-check install --target lib"
    commands = [
        f"{install} -i http://{site.address}/simple tiny",
        f"git clone http://{site.address}/.git copy",
    ]
    session = await run(commands, sandbox=kind, mode="auto", network="ask", allow_host=(site.address,))
    assert (workspace / "lib" / "tiny.py").exists(), await told(hub, session, 1)
    assert (workspace / "copy" / "hello").read_text() == "hello\n"
    connections = session.state.connections.values()
    await until(session, lambda _: all(connection.closed for connection in connections))
    assert {(c.request.n, c.address, c.decision.by) for c in connections} == {
        (n, site.address, "policy") for n in (1, 2)
    }
    assert all(connection.closed.received for connection in connections)
    assert [command.findings for command in session.state.commands] == [(), ()]


async def test_headless_another_host_is_refused_and_the_model_is_told(hub, run, site):
    session = await run(fetch(site), mode="auto", network="ask")
    assert f"A connection to {site.address} was refused" in await told(hub, session, 1)
    assert [finding.kind for finding in session.state.command(1).findings] == ["network"]
    assert site.paths == []


async def test_the_person_decides_once_or_for_good(start, site, workspace):
    twice = f"{fetch(site)}; {fetch(site)}"
    session = await start([twice, fetch(site), fetch(site), fetch(site)], mode="auto", network="ask")
    for n, allow, scope in [(1, True, "once"), (2, False, "once"), (3, True, "always")]:
        (id,) = await until(session, lambda state: state.waiting_connections)
        assert session.state.connections[id].request.n == n
        session.submit(ops.DecideConnection(id, allow, scope))
    await session.settled()
    assert [command.ended.exit_code for command in session.state.commands] == [0, 1, 0, 0]
    assert len(site.paths) == 4
    assert [grant.pattern for grant in load_grants(str(workspace))] == [site.address]


async def test_a_question_is_withdrawn_when_its_command_is_stopped(start, site):
    session = await start(fetch(site), mode="auto", network="ask")
    await until(session, lambda state: state.waiting_connections)
    session.submit(ops.Interrupt())
    await until(session, lambda state: not state.waiting_connections)
    assert not session.state.connections[1].decision.allowed


async def test_a_preview_gets_no_network(start, site):
    session = await start(fetch(site), network="ask", allow_host=(site.address,))
    assert (await previewed(session, 1)).exit_code == 1
    assert (site.paths, session.state.connections) == ([], {})
