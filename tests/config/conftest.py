import pytest

from cockpit.system.paths import user_config_file


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def user_file(workspace):
    return user_config_file()
