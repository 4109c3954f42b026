"""Checkpoints and the search for secrets, led by notifications, find exactly what a walk finds."""

import mmap
import os
import random
import subprocess
import sys

import pytest

from cockpit.system import notifications
from cockpit.workspace.entries import Tree
from cockpit.workspace.sandbox import guards
from cockpit.workspace.snapshots import scan, watching
from tests.support.sandboxes import spec_in
from tests.support.workspaces import Workspace
from tests.workspace.snapshots.test_undo_properties import furnish, operation

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has inotify")
MORE = [
    "mv d ../away && echo 1 > ../away/e/g && mv ../away back",
    "mv d swap; mv empty d; mv swap empty",
    "mkdir -p new/er && mv d new/er/ && echo 2 > new/er/d/e/f",
    "ln d/e/f other && echo more >> other",
    "echo more >> twin",
    "mkdir -p x/y; echo KEY=1 > x/y/.env; git init -q x",
    "echo KEY=1 > d/e/.env",
    "cp -a d .ssh",
]


@pytest.fixture
def listed(monkeypatch):
    """The folders that checkpoints have listed."""
    folders, compare = [], scan.Scanner._compare

    def noting(self, folder, tree, only):
        folders.extend([folder] if only is None else [])
        return compare(self, folder, tree, only)

    monkeypatch.setattr(watching, "WORTH_WATCHING", 0)
    monkeypatch.setattr(guards, "WORTH_WATCHING", 0)
    monkeypatch.setattr(scan.Scanner, "_compare", noting)
    return folders


def assert_as_a_walk_finds(ws):
    with ws.checkpoints._walker.scanner() as scanner:
        walked = Tree().patched(scanner.updates(Tree()))
    stored, found = (
        {path: entry.identity for path, entry in t.items()} for t in (ws.checkpoints._ledger.tree, walked)
    )
    assert stored == found


@pytest.mark.parametrize("seed", range(12))
def test_notifications_agree_with_a_walk(ws, listed, seed):
    rng = random.Random(seed)
    furnish(rng, ws)
    surveyor = guards.Surveyor(spec := spec_in(ws.path.parent))
    for _ in range(12):
        commands = "; ".join(
            rng.choice([operation(rng, ws)] * 2 + [rng.choice(MORE)]) for _ in range(rng.randrange(1, 4))
        )
        if rng.random() < 0.5:
            ws.agent(commands, traced=True)
        else:
            ws.person(commands, check=False)
            ws.checkpoints.settle()
        assert_as_a_walk_finds(ws)
        surveyor.survey(thorough=True)
        (fresh := guards.Surveyor(spec)).look()
        assert (sorted(surveyor._candidates), sorted(surveyor.repositories)) == (
            sorted(fresh._candidates),
            sorted(fresh.repositories),
        )
    assert surveyor._notifications.news() is not None
    surveyor.close()


@pytest.fixture
def watched(ws, listed):
    ws.person("mkdir -p d/e other; echo 1 > d/e/f; echo 12345 > d/mapped")
    ws.checkpoints.warm()
    listed.clear()
    return ws


def test_a_write_lists_no_folder_and_a_new_folder_only_itself(watched, listed):
    assert list(watched.agent("echo 2 > d/e/f; mkdir d/new", traced=True)) == ["d/e/f", "d/new"]
    assert listed == ["d/new"]


def test_a_write_under_a_passing_name_is_found(watched):
    assert list(watched.agent("ln d/e/f other/x; echo 2 >> other/x; rm other/x", traced=True)) == ["d/e/f"]


def test_a_write_through_a_mapping_is_saved_before_a_command_deletes_the_file(watched, monkeypatch):
    monkeypatch.chdir(watched.path)
    with open("d/mapped", "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[:1] = b"9"
        watched.agent("rm d/mapped", traced=True)
    watched.checkpoints.undo(1)
    assert watched.read("d/mapped") == "92345\n"


def test_a_link_from_outside_is_found_once_the_notifications_are_no_longer_trusted(watched):
    os.link(watched.path / "d/e/f", backup := watched.path.parent / "backup")
    watched.checkpoints._walker._watcher._trusted_until = 0
    watched.agent("echo 2 >> d/e/f", traced=True)
    assert backup.read_text() == "1\n"


def test_an_overflow_leads_to_one_walk(watched, listed):
    with open("/proc/sys/fs/inotify/max_queued_events") as limit:
        for n in range(min(int(limit.read()), notifications._MOST_NAMES) + 1):
            os.utime(watched.path / ("d/mapped", "d/e/f")[n % 2])
    watched.person("echo lost > other/late")
    watched.checkpoints.settle()
    assert watched.checkpoints._ledger.tree.get("other/late") and "d/e" in listed
    listed.clear()
    watched.checkpoints.settle()
    assert listed == []


def test_with_too_few_watches_every_walk_is_whole(ws, listed, monkeypatch):
    monkeypatch.setattr(notifications, "_most_watches", lambda: 2)
    ws.person("mkdir a b c d")
    ws.checkpoints.warm()
    assert len(ws.agent("touch a/1 b/1 c/1 d/1", traced=True)) == 4


def test_an_undo_by_another_process_and_a_replaced_workspace_are_caught_up_with(watched):
    watched.agent("echo 2 > d/e/f", traced=True)
    (other := Workspace(watched.path.parent)).checkpoints.undo(1)
    other.checkpoints.close()
    watched.checkpoints.settle()
    assert_as_a_walk_finds(watched)
    subprocess.run(
        "mv workspace old; cp -a old workspace; rm workspace/d/e/f", shell=True, cwd=watched.path.parent
    )
    watched.checkpoints.settle()
    assert_as_a_walk_finds(watched)
