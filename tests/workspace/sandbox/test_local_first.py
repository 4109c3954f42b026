"""The screen's choice of sandbox."""

import pytest

from cockpit.workspace.sandbox import open_sandbox
from cockpit.workspace.sandbox.base import SandboxError
from cockpit.workspace.sandbox.local import LocalBackend
from tests.support.sandboxes import Listener, require, spec_in


async def test_local_is_taken_though_an_engine_answers_and_docker_if_it_cannot_start(tmp_path, monkeypatch):
    async def refuse(*_):
        raise SandboxError("User namespaces are turned off.")

    async def kind_in(name, **options):
        (tmp_path / name).mkdir()
        sandbox = await open_sandbox("local-first", spec_in(tmp_path / name, **options), listener)
        await sandbox.close()
        return sandbox.info.kind, sandbox.info.image

    require("local")
    require("docker")
    listener = Listener()
    assert (await kind_in("plain"))[0] == "local"
    with monkeypatch.context() as patch:
        patch.setattr(LocalBackend, "start", refuse)
        kind, image = await kind_in("refused")
        assert kind == "docker" and any("namespaces are turned off" in text for text in listener.notices)
        patch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent.sock")
        with pytest.raises(SandboxError, match=r"No sandbox can start\. User namespaces.*Docker"):
            await kind_in("neither")
    assert await kind_in("image", image=image) == ("docker", image)
