"""No command changes a file outside the workspace through a hard link."""

import asyncio
import os
import signal
import subprocess

import pytest

from cockpit.protocol import events as ev
from cockpit.workspace.snapshots import disk, links
from tests.support.namespaces import in_namespace, script
from tests.support.programs import needs
from tests.support.sandboxes import SANDBOXES, require
from tests.support.sessions import scripted_launch, until
from tests.support.workspaces import GIT, Workspace

LINKED = "echo theirs > ../outside; touch -d 2020-01-01 ../outside; ln ../outside a"


def facts(path):
    status = path.lstat()
    return path.read_bytes(), status.st_mode, status.st_mtime_ns


@needs("git")
@pytest.mark.parametrize("kind", SANDBOXES)
async def test_neither_a_command_nor_its_background_process_reaches_through_a_link(hub, tmp_path, kind):
    require(kind)
    (tmp_path / "repo").mkdir()
    person = Workspace(tmp_path / "repo").person
    person(f"{GIT} init ..; echo theirs | tee ../../{{1,2,3}}; ln ../../1 a; ln ../../2 ../.git/linked")
    before = [facts(tmp_path / name) for name in "123"]
    harm = "echo x >> {0}; chmod 600 {0}; touch -d 2001-01-01 {0}"
    later = f"until [ -e go ]; do sleep 0.05; done; {harm.format('late')}; touch done"
    commands = [harm.format("a"), harm.format("../.git/linked"), f"({later}) > /dev/null 2>&1 &"]
    session = await hub.start(scripted_launch(tmp_path / "repo", *commands, sandbox=kind, mode="auto"))
    await session.settled()
    workspace = tmp_path / "repo/workspace"
    person("ln ../../3 late")
    async with asyncio.timeout(30):
        while (tmp_path / "3").stat().st_nlink > 1:
            await asyncio.sleep(0.02)
    person("touch go")
    await until(session, lambda state: (workspace / "done").exists())
    assert [facts(tmp_path / name) for name in "123"] == before
    assert {(workspace / name).read_text() for name in ("a", "late", "../.git/linked")} == {"theirs\nx\n"}
    notices = [event.text for event in session.state.log if isinstance(event, ev.NoticeRaised)]
    assert len([text for text in notices if "hard link" in text]) == 1


def test_the_copy_is_like_the_original_and_nobodys_change(tmp_path):
    ws = Workspace(tmp_path, max_file_size=1000)
    ws.person(f"{LINKED}; chmod 2750 a; mkdir d; ln a d/twin; echo 1 > own; ln own own2")
    ws.person("ln -s a ../s; ln -P ../s s; truncate -s 9M ../large; echo end >> ../large; ln ../large large")
    os.setxattr(ws.path / "a", "user.note", b"kept")
    before, inode = [facts(ws.path / name) for name in ("a", "large", "s")], (ws.path / "own").stat().st_ino
    ws.checkpoints.warm()
    assert (ws.path / "a").stat().st_nlink == 3, "until a command may write"
    assert ws.agent("true") == {} and ws.checkpoints.separated == 4
    assert [facts(ws.path / name) for name in ("a", "large", "s")] == before
    assert [(tmp_path / name).lstat().st_nlink for name in ("outside", "large", "s")] == [1, 1, 1]
    assert os.getxattr(ws.path / "a", "user.note") == b"kept" and (ws.path / "large").stat().st_blocks < 100
    assert (ws.path / "own2").stat().st_ino == inode
    ws.person("ln ../outside later")
    assert sorted(ws.agent("echo x | tee -a a later")) == ["a", "d/twin", "later"]
    assert (tmp_path / "outside").read_text() == "theirs\n"


@pytest.mark.parametrize("save", ["echo saved > new; mv new a", "echo saved > a"])
def test_what_the_person_saves_at_the_last_moment_stays(ws, monkeypatch, save):
    def save_first(*names):
        monkeypatch.undo()
        ws.person(save)
        return disk.exchange(*names)

    ws.person(LINKED)
    monkeypatch.setattr(disk, "exchange", save_first)
    ws.agent("echo more >> a")
    assert (os.listdir(ws.path), ws.read("a")) == (["a"], "saved\nmore\n")
    assert "more" not in ws.read("../outside")


def test_a_command_is_refused_while_a_program_holds_the_link_open_for_writing(ws, monkeypatch):
    monkeypatch.setattr(links, "_PATIENCE", 0.05)
    ws.person(LINKED)
    with (ws.path / "a").open("a"), pytest.raises(links.StillLinked, match="open for writing"):
        ws.agent("echo x >> a")
    assert ws.checkpoints.recover(1) is None
    assert list(ws.agent("echo x >> a")) == ["a"] and ws.read("../outside") == "theirs\n"


def test_where_names_cannot_be_swapped_the_copy_is_renamed_into_place(ws, monkeypatch):
    monkeypatch.setattr(disk, "exchange", lambda *_: False)
    monkeypatch.setattr(links, "is_open_for_writing", lambda _: True)
    ws.person(LINKED)
    assert list(ws.agent("echo x >> a")) == ["a"] and ws.read("../outside") == "theirs\n"


@pytest.mark.parametrize("moment", ["os.chmod", "os.remove"])
@pytest.mark.parametrize("elsewhere", [False, True])
def test_a_kill_leaves_the_file_whole_and_no_litter(tmp_path, moment, elsewhere):
    work = f"""
        from cockpit.workspace.snapshots import links
        def die(event, arguments):
            if event == {moment!r}:
                os.kill(os.getpid(), 9)
        ws = Workspace(base)
        ws.checkpoints.warm()
        if {elsewhere}:
            links.Separator._is_on_our_mount = lambda *_: False
        sys.addaudithook(die)
        ws.checkpoints.before(1)
    """
    ws = Workspace(tmp_path)
    ws.person(LINKED)
    assert subprocess.run(script(tmp_path, work)).returncode == -signal.SIGKILL
    assert ws.read("a") == "theirs\n" and len(os.listdir(ws.path)) == 1 + elsewhere
    assert list(ws.agent("echo x >> a")) == os.listdir(ws.path) == ["a"]
    assert [change.path for change in ws.checkpoints.session_changes()] == ["a"]
    assert ws.read("../outside") == "theirs\n" and not list(ws.root.glob("copies/*/"))


@needs("mount")
def test_where_no_copy_can_be_made_the_command_is_refused_with_the_cause(tmp_path):
    work = """
        import pytest
        from cockpit.workspace.snapshots.links import StillLinked
        ws = Workspace(base / "small", root=base / "checkpoints")
        for cause, making, clearing in [
            ("no room for 1.2 MB", "head -c 1200k /dev/zero > ../x; ln ../x a", "rm a"),
            ("folder is read-only", "echo 1 > ../x; mkdir d; ln ../x d/a; chmod 555 d", "chmod 755 d"),
            ("cannot be read", "ln ../x a; chmod 200 a", "chmod 600 a"),
        ]:
            ws.person(making)
            with pytest.raises(StillLinked, match=cause):
                ws.agent("touch ran")
            ws.person(clearing)
        assert sorted(ws.agent("echo 2 | tee a d/a")) == ["a", "d/a"] and ws.read("../x") == "1\\n"
        assert sorted(os.listdir(ws.path)) == ["a", "d"]
    """
    mounted = 'mount --mkdir -t tmpfs -o size=2m none "$0/small" && exec "$@"'
    powerless = ("setpriv", "--bounding-set=-all", "--inh-caps=-all")
    in_namespace("sh", "-c", mounted, tmp_path, *powerless, *script(tmp_path, work))
