"""The store under pressure: its cap, a full disk, other processes, pruning, an ordinary user."""

import os
import signal
import sqlite3
import subprocess

import pytest

from cockpit.protocol.errors import CockpitError
from cockpit.workspace.snapshots import scan
from cockpit.workspace.snapshots.storage.journal import VERSION
from cockpit.workspace.snapshots.storage.prune import Pruner
from tests.support.namespaces import in_namespace, script
from tests.support.programs import needs
from tests.support.saved import blobs, prune_checkpoints
from tests.support.workspaces import Workspace


def test_equal_contents_are_stored_once_and_privately(ws):
    ws.person("seq 1000 | tee a b c")
    ws.checkpoints.warm()
    ws.open("two").warm()
    assert len(blobs(ws.root)) == 1
    assert not [path for path in (ws.root, *ws.root.glob("[ps]*/**/*")) if path.stat().st_mode & 0o077]


def test_the_next_session_does_not_read_the_files_again(ws, monkeypatch):
    monkeypatch.setattr(scan, "_settled", lambda status: True)
    ws.person("touch a b")
    first, second = [], []
    ws.checkpoints.warm(lambda *progress: first.append(progress))
    ws.open("two").warm(lambda *progress: second.append(progress))
    assert (first[-1], second) == ((3, 3), [])


def test_a_cancelled_checkpoint_is_finished_before_the_next_command(ws):
    ws.person("echo 1 > a; echo 2 > b")
    ws.checkpoints.warm(lambda *_: ws.checkpoints.cancel())
    assert not blobs(ws.root)
    assert list(ws.agent("rm a")) == ["a"]


def test_a_command_stopped_while_the_workspace_is_being_saved_never_began(ws, monkeypatch):
    ws.person("echo 1 > a; echo 2 > b")
    with monkeypatch.context() as patch:
        patch.setattr(scan, "_settled", lambda status: ws.checkpoints.cancel())
        with pytest.raises(CockpitError, match="was stopped"):
            ws.checkpoints.before(1)
    assert ws.checkpoints.recover(1) is None
    assert list(ws.agent("rm a")) == ["a"]


def test_at_the_cap_files_are_marked_unsaved_until_pruning_makes_room(tmp_path):
    ws = Workspace(tmp_path, max_storage=5000)
    ws.person("head -c 3000 /dev/urandom > a")
    ws.agent("rm a")
    ws.checkpoints.close()
    ws.person("head -c 3000 /dev/urandom > b")
    second = ws.open("two")
    second.warm()
    assert [(o.path, "undo_storage" in o.why) for o in second.unsaved()] == [("b", True)]
    assert 3000 < prune_checkpoints(ws.root, {"one", "two"}) < 3100
    second.warm()
    assert (second.unsaved(), list(Pruner(ws.root).folders())) == ((), ["two"])


def test_pruning_keeps_all_that_a_kept_session_needs(ws):
    ws.person("echo 1 > a")
    ws.agent("echo 2 > a")
    ws.checkpoints.undo(1)
    ws.checkpoints.close()
    assert prune_checkpoints(ws.root, ()) == 0
    ws.checkpoints.undo(None)
    assert ws.read("a") == "2\n"


def test_processes_share_one_store_while_it_is_pruned(tmp_path):
    work = """
        base.mkdir()
        ws = Workspace(base, root=base.parent / "store")
        ws.checkpoints = ws.open(base.name)
        for n in range(15):
            ws.person(f"for i in $(seq 10); do echo {n} $i > $i; done")
            before = ws.picture()
            ws.agent("rm *")
            ws.checkpoints.undo(ws.n)
            assert ws.picture() == before
    """
    workers = [subprocess.Popen(script(tmp_path / name, work)) for name in "ab"]
    for worker in workers:
        while worker.poll() is None:
            prune_checkpoints(tmp_path / "store", {"a", "b"})
    assert [worker.returncode for worker in workers] == [0, 0]


def test_a_command_running_in_another_process_blocks_undo_until_that_process_dies(ws, tmp_path):
    ws.person("echo 1 > a")
    work = "ws = Workspace(base); ws.checkpoints.before(1); ws.person('rm a'); print(flush=True); input()"
    with subprocess.Popen(script(tmp_path, work), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        with pytest.raises(CockpitError, match="still running"):
            ws.checkpoints.undo(1)
        other.kill()
    ws.checkpoints.undo(1)
    assert ws.read("a") == "1\n"


def test_an_undo_that_gets_sigkill_finishes_when_run_again(ws, tmp_path):
    ws.person("for i in $(seq 9); do echo $i > $i; done")
    before = ws.picture()
    ws.agent("rm *")
    work = """
        def die_at_the_fifth(event, arguments):
            if event == "os.rename" and arguments[1] == "5":
                os.kill(os.getpid(), 9)
        sys.addaudithook(die_at_the_fifth)
        Workspace(base).checkpoints.undo(1)
    """
    assert subprocess.run(script(tmp_path, work)).returncode == -signal.SIGKILL
    assert len(ws.checkpoints.undo(1).steps) == 5
    assert ws.picture() == before


def test_permissions_as_they_bind_an_ordinary_user(tmp_path):
    work = """
        ws = Workspace(base)
        ws.person("mkdir shut sealed d; echo 1 | tee shut/f sealed/f d/f locked a; chmod a-w shut a")
        before = ws.picture()
        ws.person("chmod 0 sealed locked")
        ws.checkpoints.warm()
        assert [obstacle.path for obstacle in ws.checkpoints.unsaved()] == ["locked", "sealed"]
        ws.agent("echo 2 | tee shut/f d/f; rm -f a; mkdir -p new/x; chmod 500 new")
        changes = ws.agent("chmod 0 d shut/f; chmod 755 sealed; chmod 644 locked; chmod 555 .")
        assert sorted(changes) == [".", "d", "locked", "sealed", "shut/f"], changes
        assert ws.checkpoints.undo(1).lost == ()
        ws.person("touch writable; rm writable; ! ls sealed && chmod 755 sealed && chmod 644 locked")
        assert ws.picture() == before
    """
    # Without capabilities, permissions bind whoever runs the tests.
    in_namespace("setpriv", "--bounding-set=-all", "--inh-caps=-all", *script(tmp_path, work))


@needs("mount")
def test_a_full_disk_loses_nothing(tmp_path):
    work = """
        import pytest
        from cockpit.protocol.errors import CockpitError
        ws = Workspace(base)
        ws.person("for d in . ../checkpoints; do mount --mkdir -t tmpfs -o size=2m none $d; done")
        ws.person("head -c 1800k /dev/urandom > big")
        ws.checkpoints.warm()
        assert ["disk full" in obstacle.why for obstacle in ws.checkpoints.unsaved()] == [True]
        ws.person("rm big; seq 50000 > a")
        before = ws.picture()
        ws.agent("echo 1 > a")
        ws.person("cat /dev/zero > filler", check=False)
        with pytest.raises(CockpitError, match="Undo stopped at a: No space left"):
            ws.checkpoints.undo(1)
        assert sorted(os.listdir(ws.path)) == ["a", "filler"] and ws.read("a") == "1\\n"
        ws.person("rm filler; touch x{1..9000}; cat /dev/zero > ../checkpoints/filler", check=False)
        with pytest.raises(CockpitError, match="too full"):
            ws.checkpoints.before(2)
        ws.person("rm x* ../checkpoints/filler")
        ws.checkpoints.undo(1)
        assert ws.picture() == before
    """
    in_namespace(*script(tmp_path, work))


def test_a_newer_or_damaged_journal_is_refused(ws):
    ws.agent("echo 1 > a")
    ws.checkpoints.close()
    journal = ws.root / "sessions/one/journal.db"
    connection = sqlite3.connect(journal)
    connection.execute(f"PRAGMA user_version = {VERSION + 1}")
    connection.close()
    with pytest.raises(CockpitError, match="newer Cockpit"):
        ws.checkpoints.undo(1)
    journal.write_bytes(b"not a database" * 100)
    with pytest.raises(CockpitError, match="damaged"):
        ws.checkpoints.undo(1)
    assert (os.listdir(ws.path), len(blobs(ws.root))) == (["a"], 1)
