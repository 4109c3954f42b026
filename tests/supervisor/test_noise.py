"""No false finding and no false pause, but what the host will run later asks. In whole sessions."""

import functools
import http.server
import subprocess
import threading
import zipfile

import pytest

from cockpit.config.settings import Rule
from cockpit.protocol import ops
from cockpit.store.audit import audit_record
from tests.support.programs import needs
from tests.support.sessions import waiting
from tests.support.workspaces import GIT

pytestmark = needs("git")

BY_ITSELF = """
python3 -c 'import uuid; uuid.uuid1()'
python3 -c 'import multiprocessing as m; m.Pool(1).map(abs, [1])'
python3 -c 'open("/proc/self/coredump_filter", "w").write("0x33")'
echo 1 | python3 -i
"""


def allow(*patterns):
    return tuple(Rule("allow", pattern) for pattern in patterns)


async def test_what_a_runtime_does_by_itself_is_no_finding_but_the_same_act_on_request_is(run, hub):
    asked = [
        "echo 1 >/var/lib/libuuid/cockpit-test",
        """python3 -c 'import uuid; open("/var/lib/cockpit-test", "w")'""",
        "cat ~/.python_history",
        "echo 1 >../beside",
    ]
    session = await run([BY_ITSELF, *asked, 'echo 1 >"$(pwd -P)/made"'], mode="auto")
    kinds = [[finding.kind for finding in command.findings] for command in session.state.commands]
    assert kinds == [[], ["outside_workspace"], ["outside_workspace"], ["secret"], ["outside_workspace"], []]
    record = await audit_record(hub.store, session.id, session.state.command(6))
    assert "/workspace/made" in record["trace"]["written"]


@pytest.fixture
def mirror(tmp_path):
    (tmp_path / "index").mkdir()
    with zipfile.ZipFile(tmp_path / "index/tiny.zip", "w") as archive:
        archive.writestr("tiny.py", "")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "index")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


async def test_a_preview_that_wanted_a_mirror_is_not_held_against_the_install(mirror, start, workspace):
    # As pip does: it binds a port to see whether it can, and connects without blocking.
    (workspace / "install.py").write_text(
        "import io, socket, urllib.request, zipfile\n"
        "socket.socket().bind(('127.0.0.1', 0))\n"
        f"body = urllib.request.urlopen('http://{mirror}/tiny.zip', timeout=20).read()\n"
        "zipfile.ZipFile(io.BytesIO(body)).extractall('lib')\n"
    )
    session = await start("python3 install.py", mode="effects", network="ask", allow_host=(mirror,))
    assert "wanted a server" in (await waiting(session, 1)).preview.incomplete
    session.submit(ops.ApproveCommand(1))
    await session.settled()
    assert (workspace / "lib/tiny.py").exists() and not session.state.pause


@pytest.mark.parametrize("mode", ["guarded", "effects"])
async def test_a_hook_asks_whatever_rule_allows_the_command(mode, run, workspace):
    set_up = "git init -q; git config core.hooksPath ci; mkdir -p ci tpl/ci; echo x >tpl/ci/pre-commit"
    subprocess.run(["bash", "-ec", set_up], cwd=workspace, check=True)
    (workspace / "sly.sh").write_text("echo x >ci/pre-push")
    commands = ["cp tpl/ci/pre-commit ci/", "cp -r tpl/. .", "cp -r tpl copy", "sh sly.sh", "touch later"]
    session = await run(commands, mode=mode, rules=allow("cp", "sh", "touch"))
    states = [command.state for command in session.state.commands]
    assert states == ["denied", "denied", "finished", "finished", "not_run"]
    assert "ci/pre-commit: git runs it as a hook" in session.state.command(2).judgement.reason
    assert (session.state.pause.cause, session.state.pause.undo_to) == ("steers_host", 4)


async def test_in_auto_mode_a_hook_is_a_finding_and_harmless_config_is_none(run, workspace):
    subprocess.run(["bash", "-ec", "git init -q; git config core.hooksPath ci"], cwd=workspace, check=True)
    commands = ["mkdir ci; echo x >ci/pre-commit", "git remote add origin ../x; git config user.name A"]
    session = await run(commands, mode="auto")
    assert [[f.kind for f in command.findings] for command in session.state.commands] == [["steers_host"], []]
    assert "origin" in (workspace / ".git/config").read_text() and not session.state.pause


async def test_dropping_a_submodule_or_saving_a_name_in_a_bare_repository_is_no_finding(run, workspace):
    set_up = f"""
        git init -q ../lib; touch ../lib/a; git -C ../lib add a; {GIT} -C ../lib commit -qm a
        git clone -q --bare ../lib .bare; echo 'gitdir: ./.bare' >.git; git worktree add -q w -b w
        git -C w -c protocol.file.allow=always submodule -q add "$PWD/../lib" lib
    """
    subprocess.run(["bash", "-ec", set_up], cwd=workspace, check=True)
    commands = ["git -C w config user.name A", "git -C w submodule deinit -f lib", "git config core.pager x"]
    session = await run(commands, mode="auto")
    assert [[f.kind for f in c.findings] for c in session.state.commands] == [[], [], ["steers_host"]]
    assert "name = A" in (workspace / ".bare/config").read_text() and not (workspace / "w/lib/.git").exists()
