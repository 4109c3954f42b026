"""`cockpit prune` on real sessions: what it takes as proof, and whether its words are true."""

import os
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from cockpit.config import scratch
from cockpit.config.quantities import parse_size
from cockpit.system import paths
from cockpit.workspace.snapshots.storage.packs import Packs
from cockpit.workspace.snapshots.storage.prune import Pruner
from tests.support.sandboxes import require
from tests.support.workspaces import picture


@pytest.fixture
def run(cockpit, tmp_path):
    """Starts a session in a scratch copy, or resumes one, and returns its id. Its command saves 1 MB."""
    require("local")
    script, task = tmp_path / "script.toml", tmp_path / "task"
    turn = '[[turns]]\ncalls = [{command = "head -c 1M /dev/urandom > made"}]\n[[turns]]\ntext = "Done."\n'
    script.write_text(f"version = 1\n{turn}{turn}")
    (task / "workspace").mkdir(parents=True)
    (task / "task.toml").write_text('instruction = "Go."')
    options = ["--model", f"script:{script}", "--sandbox", "local", "--mode", "auto"]

    def start(resume=None):
        ran = cockpit(*(["resume", resume, "Again."] if resume else ["run", task]), *options)
        assert ran.code == 0, ran
        return cockpit("sessions", "--json").records[0]["id"]

    return start


def saved():
    return picture(paths.checkpoints_dir()), picture(paths.scratch_dir())


def refuses(cockpit, words, *choices):
    before = saved()
    for options in choices or ([], ["--dry-run"], ["--older-than", "0"], ["--max-size", "0"]):
        assert cockpit("prune", *options).refused(1, words)
    assert saved() == before


def on_disk():
    return int(subprocess.check_output(["du", "-sB1", paths.data_dir()]).split()[0])


def test_a_store_that_cannot_account_for_what_is_saved_proves_nothing(cockpit, run, tmp_path):
    store = paths.store_path()
    first = run()
    shutil.copy(store, tmp_path / "before the resume")
    run(resume=first)
    latest = store.rename(tmp_path / "one session")
    shutil.copy(tmp_path / "before the resume", store)
    refuses(cockpit, "is an older copy")
    shutil.copy(latest, store)
    second = run()
    store.rename(tmp_path / "right")

    refuses(cockpit, "is missing")
    assert not store.exists()
    store.touch()
    refuses(cockpit, "is empty")
    cockpit("sessions")
    refuses(cockpit, "is new")
    shutil.copy(latest, store)
    refuses(cockpit, f"an older copy, and does not account for the checkpoints of 1 session ({second})")
    store.write_bytes(b"not a database" * 100)
    refuses(cockpit, "is damaged")
    store.unlink()
    paths.checkpoints_dir().rename(tmp_path / "checkpoints")
    refuses(cockpit, "does not account for the scratch copies")

    (tmp_path / "checkpoints").rename(paths.checkpoints_dir())
    shutil.copy(tmp_path / "right", store)
    assert cockpit("undo", first, "--to", "1").code == 0
    shutil.copy(latest, store)
    for copy in scratch.copies():
        os.utime(copy, (0, 0))
    assert second in cockpit("prune", "--force").out
    assert (list(Pruner(paths.checkpoints_dir()).folders()), len(scratch.copies())) == ([first], 1)


def test_saved_files_stay_while_a_journal_is_missing_or_damaged(cockpit, run, tmp_path):
    session = run()
    folder = paths.checkpoints_dir() / "sessions" / session
    journal, plain = folder / "journal.db", ([], ["--dry-run"])
    with closing(sqlite3.connect(journal)) as db, db:
        db.execute("UPDATE records SET record = substr(record, 1, 20)")
    refuses(cockpit, "is damaged", *plain)
    journal.write_bytes(b"")
    refuses(cockpit, "is missing", *plain)
    shutil.rmtree(folder)
    refuses(cockpit, "is missing", *plain)
    cockpit("undo", session, "--to", "1")
    refuses(cockpit, "is missing", *plain)
    assert cockpit("prune", "--older-than", "0").code == 0 and on_disk() < 200_000


def test_a_dry_run_changes_nothing_and_tells_what_the_real_one_does(cockpit, run):
    old, new = run(), run()
    unclaimed = paths.scratch_dir() / "unclaimed"
    unclaimed.mkdir()
    os.utime(unclaimed, (0, 0))
    before, size = picture(paths.data_dir()), on_disk()
    *listed, forecast, remark = cockpit("prune", "--max-size", "3m", "--dry-run").out.splitlines()
    assert picture(paths.data_dir()) == before
    *removed, summary, _ = cockpit("prune", "--max-size", "3m").out.splitlines()
    assert removed == listed and [line.split("  ")[0] for line in listed] == [
        old,
        "scratch copy",
        "saved files",
    ]
    assert forecast.startswith("Would remove 1 session of 2.")
    assert summary.startswith("Removed 1 session, and kept 1.")
    for line in (forecast, summary):
        told = parse_size(re.search(r"([\d.]+) MB", line)[1] + "m")
        assert told == pytest.approx(size - on_disk(), rel=0.05)
    assert str(unclaimed) in remark and unclaimed.exists()
    assert cockpit("undo", new, "--to", "1").code == 0


@pytest.mark.parametrize("step", [(Pruner, "apply"), (Packs, "sync"), (scratch, "remove_tree")])
def test_a_prune_that_was_cut_off_is_finished_by_the_next(cockpit, run, monkeypatch, step):
    def interrupt(*_):
        raise OSError(5, "Input/output error")

    _, kept = run(), run()
    with monkeypatch.context() as patch:
        patch.setattr(*step, interrupt)
        assert cockpit("prune", "--max-size", "3m").refused(1, "again to finish")
    assert cockpit("prune").code == 0
    assert len(scratch.copies()) == len(os.listdir(paths.scratch_dir())) == 1 and on_disk() < 2.4 * 2**20
    assert cockpit("undo", kept, "--to", "1").code == cockpit("undo", kept, "--revert").code == 0
    assert (scratch.copies()[0] / "made").stat().st_size == 2**20
