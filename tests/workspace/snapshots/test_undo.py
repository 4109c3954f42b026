import os
import subprocess
from pathlib import Path

import pytest

from cockpit.protocol.errors import CockpitError
from cockpit.protocol.values import UndoPlan, UndoStep
from cockpit.workspace.effects import UndoConflict, WriteLog
from tests.support.programs import needs
from tests.support.saved import damage
from tests.support.workspaces import GIT, Workspace, picture


def paths(items):
    return [item.path for item in items]


@pytest.fixture
def repository(ws):
    ws.person(
        f"{GIT} init -q; echo a > a.py; echo t > tracked.py; {GIT} add .; {GIT} commit -qm first;"
        "echo mine > notes.txt; mkdir data; echo rows > data/big.csv; echo log > ignored.log;"
        "printf 'data/\\n*.log\\n' > .gitignore"
    )
    return ws


@needs("git")
def test_undo_touches_only_what_the_command_changed(repository):
    before = repository.picture()
    index = os.stat(repository.path / ".git/index")
    repository.agent("echo x >> a.py")
    assert repository.checkpoints.undo(1).steps == (UndoStep("a.py", "restore"),)
    assert repository.picture() == before
    assert os.stat(repository.path / ".git/index").st_ctime_ns == index.st_ctime_ns


def test_tracked_untracked_and_ignored_files_all_come_back(repository):
    before = repository.picture()
    changes = repository.agent("rm tracked.py notes.txt ignored.log")
    assert {path: c.change for path, c in changes.items()} == dict.fromkeys(
        ["ignored.log", "notes.txt", "tracked.py"], "deleted"
    )
    repository.restart()
    repository.checkpoints.undo(1)
    assert repository.picture() == before


@needs("git")
def test_a_commit_is_undone_though_git_has_since_refreshed_its_index(repository):
    before = repository.picture()
    repository.agent(f"echo b > a.py; {GIT} commit -qam second; {GIT} gc -q")
    staged = (repository.path / ".git/index").read_bytes()
    repository.person("touch -d 2001-01-01 tracked.py; git status")
    assert (repository.path / ".git/index").read_bytes() != staged
    repository.checkpoints.undo(1)
    assert repository.picture() == before


def test_undoing_git_commands_one_by_one_leaves_nothing_behind(repository):
    before = repository.picture()
    repository.agent("git add notes.txt")
    repository.agent(f"{GIT} commit -qm more; git checkout -qb other")
    repository.checkpoints.undo(2)
    repository.checkpoints.undo(1)
    assert repository.picture() == before


def test_a_conflict_changes_nothing_and_force_can_be_taken_back(ws):
    ws.person("echo 1 > a; echo 1 > b")
    ws.agent("echo 2 > a; echo 2 > b")
    ws.person("echo mine > a")
    edited = ws.picture()
    with pytest.raises(UndoConflict, match=r"overwrite a \(it has changed since\)"):
        ws.checkpoints.undo(1)
    assert ws.picture() == edited
    ws.checkpoints.undo(1, force=True)
    assert (ws.read("a"), ws.read("b")) == ("1\n", "1\n")
    assert ws.checkpoints.undo(None).commands == (1,)
    assert ws.picture() == edited
    assert ws.checkpoints.undo(None) == UndoPlan(())


def test_what_a_forced_take_back_overwrote_comes_back_too(ws):
    ws.agent("echo agent > a")
    ws.checkpoints.undo(1)
    ws.person("echo mine > a")
    ws.checkpoints.undo(None, force=True)
    assert ws.read("a") == "agent\n"
    ws.checkpoints.undo(None)
    assert ws.read("a") == "mine\n"


def test_an_edit_between_two_commands_is_a_conflict_only_for_an_undo_that_crosses_it(ws):
    ws.agent("echo 1 > a")
    ws.person("echo mine >> a")
    ws.agent("echo 2 >> a")
    assert paths(ws.checkpoints.plan_undo(1).conflicts) == ["a"]
    ws.checkpoints.undo(2)
    assert ws.read("a") == "1\nmine\n"


def test_the_persons_file_keeps_the_agents_folder(ws):
    ws.agent("mkdir -p out/deep; echo x > out/deep/made")
    ws.person("echo mine > out/mine")
    assert paths(ws.checkpoints.undo(1, force=True).kept) == ["out"]
    assert sorted(ws.picture()) == ["out", "out/mine"]


def test_the_persons_file_in_a_folder_that_was_a_file_is_a_conflict(ws):
    ws.person("echo 1 > a")
    ws.agent("rm a; mkdir a")
    ws.person("echo mine > a/mine")
    assert paths(ws.checkpoints.plan_undo(1).conflicts) == ["a/mine"]
    ws.checkpoints.undo(1, force=True)
    ws.checkpoints.undo(None)
    assert ws.read("a/mine") == "mine\n"


def test_caches_never_stand_in_the_way(ws):
    ws.agent("mkdir __pycache__; echo 1 > __pycache__/a.pyc; echo 1 > a.py")
    ws.person("echo 2 > __pycache__/a.pyc")
    plan = ws.checkpoints.undo(1)
    assert (plan.steps, plan.lost, plan.kept) == ((UndoStep("a.py", "remove"),), (), ())


@pytest.mark.parametrize("planted_by", ["agent", "person"])
def test_undo_never_follows_a_symlink(ws, tmp_path, planted_by):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "f").write_text("outside")
    untouched = picture(outside)
    ws.person("mkdir d; echo 1 > d/f; echo 1 > g")
    before = ws.picture()
    ws.agent("echo 2 > d/f; echo 2 > g")
    getattr(ws, planted_by)(f"rm -r d g; ln -s {outside} d; ln -s {outside}/f g")
    ws.checkpoints.undo(1, force=planted_by == "person")
    assert (ws.picture(), picture(outside)) == (before, untouched)


def test_undo_does_not_write_through_a_hard_link(ws, tmp_path):
    (tmp_path / "outside").write_text("outside")
    ws.person("echo 1 > a")
    ws.agent(f"ln -f {tmp_path}/outside a")
    ws.checkpoints.undo(1)
    assert (ws.read("a"), (tmp_path / "outside").read_text()) == ("1\n", "outside")


@pytest.mark.parametrize("largest", [100, 1], ids=["saved", "too large to save"])
def test_undo_does_not_change_a_mode_through_a_hard_link(tmp_path, largest):
    ws, outside = Workspace(tmp_path, max_file_size=largest), tmp_path / "outside"
    ws.person("echo 1 > a; chmod 644 a")
    ws.agent("chmod 600 a")
    os.link(ws.path / "a", outside)
    plan = ws.checkpoints.undo(1)
    assert outside.stat().st_mode & 0o777 == 0o600
    outcome = (ws.path / "a").stat().st_mode & 0o777, paths(plan.lost)
    assert outcome == ((0o644, []) if largest > 1 else (0o600, ["a"]))


@pytest.mark.parametrize(
    ("commands", "holders"),
    [
        (["gzip big"], ["big.gz"]),
        (["tar czf all.tgz big", "rm big"], ["all.tgz"]),
        (["gzip big", "mkdir old; mv big.gz old/a.gz"], ["old/a.gz"]),
        (["split -n 2 big; rm big"], ["xaa", "xab"]),
        (["gzip -c big >> notes; rm big"], ["notes"]),
    ],
    ids=["gzip", "archived earlier", "renamed later", "pieces", "appended"],
)
def test_what_may_hold_a_file_that_cannot_come_back_stays(tmp_path, commands, holders):
    ws = Workspace(tmp_path, max_file_size=3000)
    ws.person("seq 1000 > big; echo 1 | tee notes > edited")
    for command in commands:
        ws.agent(f"{command}; echo 2 >> edited")
    held = {path: ws.picture()[path] for path in holders}
    for to in range(len(commands), 0, -1) if commands[-1] == "rm big" else [1]:
        plan = ws.checkpoints.undo(to, force=True)
    assert paths(plan.lost) == sorted(["big", *holders])
    assert held.items() <= ws.picture().items()
    assert ws.read("edited") == "1\n"


def test_a_deleted_file_keeps_its_date_and_a_reverted_one_looks_new(ws):
    ws.person("echo 1 > gone; echo 1 > edited; touch -d @1000 gone edited")
    ws.agent("rm gone; echo 2 > edited")
    ws.checkpoints.undo(1)
    assert os.stat(ws.path / "gone").st_mtime == 1000
    assert os.stat(ws.path / "edited").st_mtime > 1000


def test_what_is_too_large_is_told_beforehand_and_never_deleted(tmp_path):
    ws = Workspace(tmp_path, max_file_size=100)
    ws.person("seq 100 > big; echo 1 > small")
    ws.checkpoints.warm()
    assert paths(ws.checkpoints.unsaved()) == ["big"]
    changes = ws.agent("mkdir d; cp big d/moved; rm big small")
    assert "undo_file_size" in changes["big"].unsaved
    assert paths(ws.checkpoints.undo(1, force=True).lost) == ["big", "d/moved"]
    assert sorted(ws.picture()) == ["d", "d/moved", "small"]


def test_a_file_too_large_to_save_is_moved_back(tmp_path):
    ws = Workspace(tmp_path, max_file_size=100)
    ws.person("mkdir -p data/sets; seq 100 > data/sets/big; seq 200 > other")
    before = ws.picture()
    changes = ws.agent("mv data moved; mkdir d; mv other d")
    assert not [change for change in changes.values() if change.unsaved]
    ws.agent("mv d/other again")
    after = ws.picture()
    assert (ws.checkpoints.undo(1).lost, ws.picture()) == ((), before)
    ws.checkpoints.undo(None)
    assert ws.picture() == after
    ws.person("echo mine >> again")
    assert paths(ws.checkpoints.undo(1, force=True).lost) == ["again", "other"]
    assert ws.read("again").endswith("mine\n")


def test_a_damaged_copy_is_never_put_back(ws):
    ws.person("echo precious > a")
    ws.agent("echo 2 > a")
    damage(ws.root, b"precious\n")
    plan = ws.checkpoints.undo(1)
    assert (plan.commands, paths(plan.lost), ws.read("a")) == ((), ["a"], "2\n")


def test_a_tree_deeper_than_any_path_or_stack_comes_back(ws):
    descend = "import os\nfor _ in range(1100):\n os.makedirs('deep', exist_ok=True); os.chdir('deep')\n"
    try:
        ws.person(f"python3 -c \"{descend}open('leaf', 'w').write('x')\"")
        assert len(ws.agent("rm -r deep")) == 1101
        ws.checkpoints.undo(1)
        ws.person(f"python3 -c \"{descend}assert open('leaf').read() == 'x'\"")
    finally:
        subprocess.run(["rm", "-rf", ws.path / "deep"], check=True)


def test_cockpits_own_data_in_the_workspace_is_left_alone(tmp_path, monkeypatch):
    data = tmp_path / "workspace/.cockpit"
    monkeypatch.setenv("COCKPIT_HOME", str(data))
    ws = Workspace(tmp_path, root=data / "checkpoints")
    assert list(ws.agent("echo 1 > a", meanwhile="echo log > .cockpit/sessions.db")) == ["a"]
    ws.checkpoints.undo(1)
    assert (os.listdir(ws.path), ws.read(".cockpit/sessions.db")) == ([".cockpit"], "log\n")


@pytest.mark.parametrize("recovered", [True, False])
def test_after_a_crash_deletions_come_back_but_nothing_is_overwritten_unasked(ws, recovered):
    ws.person("echo 1 > gone; echo 1 > edited")
    ws.checkpoints.before(1)
    ws.person("rm gone; echo 2 > edited")
    ws.restart()
    if recovered:
        assert [(c.path, c.meanwhile) for c in ws.checkpoints.recover(1)] == [
            ("edited", True),
            ("gone", True),
        ]
        assert ws.checkpoints.recover(2) is None
    plan = ws.checkpoints.undo(1)
    assert (paths(plan.steps), paths(plan.unsure), ws.read("edited")) == (["gone"], ["edited"], "2\n")
    plan = ws.checkpoints.undo(1, force=True)
    assert (ws.read("edited"), Path(plan.copies, "edited").read_text()) == ("1\n", "2\n")


def test_what_a_background_process_did_before_a_crash_is_not_forgotten(ws):
    ws.person("echo 1 > gone")
    ws.checkpoints.before(1)
    ws.checkpoints.follow(1, WriteLog(ws.info))
    ws.checkpoints.after(1)
    ws.person("rm gone; echo mine > new")
    # A look from another process must not take the changes for the person's.
    shown = ws.open().plan_undo(1)
    ws.restart()
    assert ws.checkpoints.undo(1) == shown
    assert (sorted(ws.picture()), paths(shown.unsure)) == (["gone", "new"], ["new"])


def test_an_edit_that_a_later_command_deleted_is_among_the_copies(ws):
    ws.agent("echo 1 > a")
    ws.person("echo mine >> a")
    ws.agent("rm a")
    assert Path(ws.checkpoints.undo(1).copies, "a").read_text() == "1\nmine\n"


def test_undo_waits_for_a_running_command_but_not_for_one_that_never_started(ws):
    ws.checkpoints.before(1)
    with pytest.raises(CockpitError, match="Command 1 is still running"):
        ws.checkpoints.undo(1)
    ws.checkpoints.abandon(1)
    ws.person("echo mine > a")
    assert ws.checkpoints.undo(1) == UndoPlan(())


def test_a_fork_can_undo_the_commands_before_it(ws):
    ws.agent("echo 1 > a")
    ws.agent("echo 2 > b")
    ws.checkpoints.fork("two", 2)
    assert ws.open("two").undo(1).steps == (UndoStep("a", "remove"),)


def test_an_open_session_learns_of_an_undo_made_elsewhere(ws):
    ws.agent("echo 1 > a")
    ws.open().undo(1)
    assert ws.checkpoints.session_changes() == ()
