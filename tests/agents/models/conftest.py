import pytest

from cockpit.agents.builtin.models.remote import Backoff, RemoteModel
from cockpit.config.settings import Settings


@pytest.fixture
async def connect(server):
    opened = []

    def connect(api, name="test", **options):
        settings = Settings(**{"base_url": server.url(api)} | options)
        opened.append(RemoteModel(f"{api}:{name}", settings, Backoff(first=0.0001)))
        return opened[-1]

    yield connect
    for model in opened:
        await model.close()
