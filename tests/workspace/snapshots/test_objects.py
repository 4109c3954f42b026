"""Storage follows what changed, and what it holds comes back whole."""

import fcntl
import os
import random
import signal
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from cockpit.config.scratch import disk_usage
from cockpit.protocol.errors import CockpitError
from cockpit.workspace.snapshots.disk import locked
from cockpit.workspace.snapshots.storage.journal import VERSION
from cockpit.workspace.snapshots.storage.objects import ObjectStore
from tests.support.namespaces import script
from tests.support.saved import blobs, prune_checkpoints
from tests.support.workspaces import Workspace

MB = 1 << 20


def packed(root):
    return sum(pack.stat().st_size for pack in root.glob("packs/*.pack"))


def test_appends_and_edits_store_little_and_each_version_comes_back(ws):
    (ws.path / "log").write_bytes(random.Random(0).randbytes(4 * MB))
    versions = []
    for edit in ("echo more >> log", "sed -i '5000s/^/inserted/' log", "cp log copy; echo 1 >> copy"):
        versions.append(ws.picture())
        ws.agent(edit)
    assert 4 * MB < packed(ws.root) < 4.5 * MB
    for n in (3, 2, 1):
        ws.checkpoints.undo(n)
        assert ws.picture() == versions[n - 1]


def test_a_sparse_file_is_stored_and_put_back_without_its_holes(ws):
    with (ws.path / "disk.img").open("wb") as file:
        for place in (5000, 3 * MB - 10, *range(8 * MB, 9 * MB, 64 << 10)):
            file.seek(place)
            file.write(os.urandom(100))
        file.truncate(15 * MB + 1)
    before, blocks = ws.picture(), (ws.path / "disk.img").stat().st_blocks
    ws.agent("rm disk.img")
    ws.checkpoints.undo(1)
    assert ws.picture() == before and packed(ws.root) < 10_000
    assert (ws.path / "disk.img").stat().st_blocks <= blocks + 16


def test_a_tiny_file_costs_little_more_than_its_digests(ws):
    ws.checkpoints.warm()
    ws.restart()
    empty = disk_usage(ws.root)
    assert len(ws.agent("for n in {1..3000}; do echo $n > a-file-with-a-long-name-$n.txt; done")) == 3000
    ws.restart()
    assert disk_usage(ws.root) - empty < 3000 * 200


def test_the_journal_does_not_grow_with_what_is_outdated(ws):
    for _ in range(8):
        ws.person("for n in {1..400}; do echo $RANDOM > $n; done")
        ws.checkpoints.warm()
    ws.restart()
    assert (ws.root / "sessions/one/journal.db").stat().st_size < 70_000
    assert list(ws.agent("rm 7")) == ["7"]


def test_a_file_that_does_not_fit_takes_no_room_but_a_version_that_adds_little_is_saved(tmp_path):
    ws = Workspace(tmp_path, max_storage=6 * MB)
    ws.person("head -c 7M /dev/urandom > large; head -c 5M /dev/urandom > log")
    assert not ws.agent("echo more >> log")["log"].unsaved
    assert [obstacle.path for obstacle in ws.checkpoints.unsaved()] == ["large"]
    assert packed(ws.root) < 5.3 * MB


@pytest.mark.parametrize(
    "harm", ["printf x | dd of=$p bs=1 seek=500000 conv=notrunc", "truncate -s 9 $p", "rm $p"]
)
def test_a_damaged_piece_is_never_put_back_and_is_stored_afresh(ws, harm):
    contents = random.Random(1).randbytes(MB)
    (ws.path / "a").write_bytes(contents)
    ws.agent("rm a")
    ws.person(f"p=$(echo {ws.root}/packs/*.pack); {harm}")
    assert [lost.path for lost in ws.checkpoints.undo(1).lost] == ["a"] and not ws.picture()
    (ws.path / "b").write_bytes(contents)
    ws.agent("rm b")
    ws.checkpoints.undo(2)
    assert (ws.path / "b").read_bytes() == contents


def test_a_kill_leaves_an_object_absent_and_pruning_frees_its_pieces(tmp_path):
    work = """
        from cockpit.workspace.snapshots.storage.objects import ObjectStore
        store = ObjectStore(base, 1 << 30)
        with store.held():
            store.add((os.urandom(1 << 20) if n < 6 else os.kill(os.getpid(), 9) for n in range(9)), 9 << 20)
    """
    ended = subprocess.run(script(tmp_path, work))
    assert ended.returncode == -signal.SIGKILL and packed(tmp_path) > MB
    assert not any(location.listed for location in blobs(tmp_path).values())
    prune_checkpoints(tmp_path, ())
    assert (packed(tmp_path), ObjectStore(tmp_path, 7).room()) == (0, 7)


def test_a_damaged_index_is_named_and_a_lost_one_costs_no_pack(ws):
    ws.agent("seq 1000 > a")
    ws.restart()
    size, index = packed(ws.root), ws.root / "packs/index.db"
    index.write_bytes(b"not a database" * 100)
    for attempt in (ws.checkpoints.warm, lambda: prune_checkpoints(ws.root, ())):
        with pytest.raises(CockpitError, match="index of the saved files"):
            attempt()
    index.unlink()
    ws.checkpoints.warm()
    prune_checkpoints(ws.root, ())
    assert packed(ws.root) == 2 * size


def test_released_checkpoints_live_beside_new_ones(tmp_path):
    def version():
        with closing(sqlite3.connect(ws.root / "sessions/one/journal.db")) as db:
            return db.execute("PRAGMA user_version").fetchone()[0]

    fixture = Path(__file__).parents[2] / "fixtures/checkpoints-v1.tar.gz"
    subprocess.run(["tar", "-xpzf", fixture], cwd=tmp_path, check=True)
    ws = Workspace(tmp_path)
    with closing(ws.open("new")) as new:
        new.warm()
    assert (prune_checkpoints(ws.root, ()), version()) == (0, 1)
    with (
        locked(ws.root / "sessions/one/in-use", fcntl.LOCK_SH),
        pytest.raises(CockpitError, match="older Cockpit"),
    ):
        ws.checkpoints.undo(1)
    ws.checkpoints.undo(1)
    assert (ws.read("notes.txt"), version()) == ("mine\n", VERSION)
    ws.checkpoints.close()
    prune_checkpoints(ws.root, {"one"})
    assert len(list(ws.root.glob("objects/*/*"))) == 2, "those that the new session relies on"
    prune_checkpoints(ws.root, {"new"})
    assert not (ws.root / "objects").exists()
