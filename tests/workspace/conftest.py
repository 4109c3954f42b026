import pytest

from tests.support.workspaces import Workspace


@pytest.fixture
def ws(tmp_path):
    workspace = Workspace(tmp_path)
    yield workspace
    workspace.checkpoints.close()
