import pytest

from cockpit.store import Store


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data" / "sessions.db"


@pytest.fixture
async def store(path):
    async with await Store.open(path) as store:
        yield store
