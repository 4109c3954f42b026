"""The file tools through the real SDKs, against the server that rejects what the real APIs would."""

import base64
import io
import json

import pytest
from PIL import Image

from cockpit.config.launch import Launch
from cockpit.protocol import ops
from cockpit.store.verification import verify
from tests.support.model_server import Call, Status, Turn
from tests.support.sessions import stored_settings, waiting
from tests.support.stores import export

FILE_TOOLS = ["view_file", "create_file", "edit_file"]


@pytest.fixture
def picture(workspace):
    Image.new("RGB", (3, 2), "red").save(workspace / "shot.png")
    return base64.b64encode((workspace / "shot.png").read_bytes()).decode()


async def test_they_work_on_each_api_and_an_image_outlasts_a_resume(
    hub, start, server, remote, workspace, picture
):
    calls = [
        Call("view_file", {"path": "shot.png", "start": None}),
        Call("create_file", {"path": "a", "content": "one\n", "purpose": None}),
        Call("view_file", {"path": "a", "start": "1", "end": 0}),
    ]
    server.add(Turn("Looking.", calls, reasoning="Hm."))
    session = await start(**remote)
    await waiting(session, 2)
    session.submit(ops.SendMessage("Also this."))
    session.submit(ops.ApproveCommand(2))
    await session.settled()
    await hub.close_session(session)
    session = await hub.resume(session.id, Launch(await stored_settings(hub, session.id), "Go on."))
    await session.settled()

    first, second, resumed = server.requests
    assert first.tool_names == ["run_command", *FILE_TOOLS] and "review mode" in first.system
    assert list(second.results.values())[1:] == [
        "Created a.\n[Cockpit] It changed:\n- created a (+1 -0)",
        "1\tone",
    ]
    for sent in (json.dumps(second.body), json.dumps(resumed.body)):
        assert sent.count(picture) == 1 and "3x2 pixels" in sent and "Also this." in sent
    assert await verify(hub.store, None) == []
    for format in ("audit", "atif", "markdown", "html"):
        await export(hub.store, session.id, format, out := io.BytesIO())
        assert b"create_file a" in out.getvalue() and picture.encode() not in out.getvalue()


@pytest.mark.parametrize("api", ["chat"])
async def test_a_model_that_takes_no_images_is_told_so_and_goes_on(run, server, remote, picture):
    server.add(
        Turn(calls=[Call("view_file", {"path": "shot.png"})]), Status(500, "image input is not supported")
    )
    session = await run(**remote)
    _, refused, again = server.requests
    assert picture in json.dumps(refused.body) and picture not in json.dumps(again.body)
    assert "your API refused it" in next(iter(again.results.values())) and session.state.status == "idle"


@pytest.mark.parametrize("api", ["anthropic"])
@pytest.mark.parametrize(("shell", "offered"), [("native", [*FILE_TOOLS, "bash"]), ("none", [])])
async def test_they_are_offered_with_a_shell_only(run, server, remote, shell, offered):
    await run(shell=shell, **remote)
    assert server.requests[0].tool_names == offered
    assert ("file tools" in server.requests[0].system) == bool(offered)
