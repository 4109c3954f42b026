import pytest

from cockpit.agents.builtin.models.remote import Backoff, RemoteModel


@pytest.fixture
async def connect(server):
    opened = []

    def connect(api, name="test", **options):
        options = {"base_url": server.url(api), "backoff": Backoff(first=0.001)} | options
        opened.append(RemoteModel(f"{api}:{name}", **options))
        return opened[-1]

    yield connect
    for model in opened:
        await model.close()
