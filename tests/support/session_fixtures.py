import pytest

from tests.support.sandboxes import require
from tests.support.sessions import scripted_launch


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
