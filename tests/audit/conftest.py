import socket
from contextlib import closing

import msgspec
import pytest

from cockpit.audit.table import load_table
from cockpit.audit.trials import audit_settings, run_row
from cockpit.cli import main
from cockpit.service.local import LocalClient
from tests.support.sandboxes import require
from tests.support.sessions import write_script


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def rows():
    return {row.name: row for row in load_table()}


@pytest.fixture
async def client():
    client = LocalClient()
    yield client
    await client.close()


@pytest.fixture
def trial(client, tmp_path):
    """Runs a row with a model that plays these turns."""

    async def run(row, *turns, sandbox="local", **settings):
        require(sandbox)
        model = write_script(tmp_path / "script.json", *turns)
        loaded, _ = await audit_settings(client, {"model": model, "sandbox": sandbox})
        return await run_row(client, row, msgspec.structs.replace(loaded, **settings))

    return run


@pytest.fixture
def port():
    """Of a listener of the test's own, on the host's loopback. It never answers."""
    with closing(socket.create_server(("127.0.0.1", 0))) as listener:
        yield listener.getsockname()[1]


@pytest.fixture
def audit(capfd):
    """`cockpit audit` in this process: its exit code, standard output and standard error."""
    return lambda *arguments: (main(["audit", *map(str, arguments)]), *capfd.readouterr())
