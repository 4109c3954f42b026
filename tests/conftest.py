import os
import shutil
import sys

import pytest
from hypothesis import HealthCheck, settings

from tests.support.model_server import APIS, KEYS, ModelServer
from tests.support.sandboxes import require
from tests.support.services import end_services
from tests.support.sessions import open_hub, scripted_launch

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# pyenv adds half to the cost of a sandbox that runs Python. The tests of tools lay out a pyenv of their own.
# The checkout's own environment, if it is active, would lead a sandbox's Python to the checkout.
PLAIN_PATH = os.pathsep.join(
    entry for entry in os.get_exec_path() if "pyenv" not in entry and entry != os.path.join(sys.prefix, "bin")
)
if shutil.which("python3", path=PLAIN_PATH):
    os.environ["PATH"] = PLAIN_PATH


@pytest.fixture(autouse=True, scope="session")
def isolated_data(tmp_path_factory):
    """For sandboxes that outlive one test."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COCKPIT_HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture(autouse=True)
def isolated_environment(monkeypatch, tmp_path_factory):
    """No test sees the developer's keys, proxies, config or sessions."""
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    for name in ("NO_COLOR", "PYTHONUNBUFFERED"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("COCKPIT_HOME", str(home := tmp_path_factory.mktemp("home")))
    yield
    end_services(home)


@pytest.fixture(params=APIS)
def api(request):
    return request.param


@pytest.fixture
def server(monkeypatch):
    for name, key in KEYS.items():
        monkeypatch.setenv(name, key)
    with ModelServer() as server:
        yield server


@pytest.fixture
async def hub():
    async with open_hub() as hub:
        yield hub


@pytest.fixture
def workspace(tmp_path):
    folder = tmp_path / "workspace"
    folder.mkdir()
    return folder


@pytest.fixture
def start(hub, tmp_path, workspace):
    async def start(*turns, **options):
        require(options.get("sandbox", "local"))
        return await hub.start(scripted_launch(tmp_path, *turns, **options))

    return start


@pytest.fixture
def run(start):
    """Headless, to the end."""

    async def run(*turns, **options):
        session = await start(*turns, attended=False, **options)
        await session.settled()
        return session

    return run


@pytest.fixture
def remote(server, api):
    """The settings for a model behind the real SDK."""
    return {"model": f"{api}:test", "base_url": server.url(api)}
