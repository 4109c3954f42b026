"""Whose a change is, when the person works while a command runs."""

import math
from pathlib import Path

import pytest

from cockpit.workspace.effects import WriteLog
from cockpit.workspace.snapshots import authors
from cockpit.workspace.snapshots.storage.prune import Pruner


def files(ws):
    return {
        path: contents.decode() for path, (_, contents) in ws.picture().items() if type(contents) is bytes
    }


@pytest.mark.parametrize(
    ("command", "meanwhile", "afterwards"),
    [
        ("echo x > out", "echo mine > docs/a", {"docs/a": "mine\n"}),
        ("echo x > out", "rm docs/a", {}),
        ("mv docs manual", "echo mine > manual/new", {"docs/a": "1\n", "manual/new": "mine\n"}),
        ("mv docs manual", "echo mine > manual/a", {"docs/a": "1\n", "manual/a": "mine\n"}),
        ("echo x > docs/b; mv docs m; mv m n", "echo mine > n/c", {"docs/a": "1\n", "n/c": "mine\n"}),
        ("rm -r docs; mkdir docs", "echo mine > docs/new", {"docs/a": "1\n", "docs/new": "mine\n"}),
        ("ln -s docs way; rm way/a; rm way", "echo mine > b", {"docs/a": "1\n", "b": "mine\n"}),
        ("ln docs/a twin; echo x >> twin; rm twin", "echo mine > b", {"docs/a": "1\n", "b": "mine\n"}),
    ],
)
def test_undo_leaves_what_the_person_did_meanwhile(ws, command, meanwhile, afterwards):
    ws.person("mkdir docs; echo 1 > docs/a")
    ws.agent(command, traced=True, meanwhile=meanwhile)
    plan = ws.checkpoints.undo(1)
    assert (files(ws), plan.lost, plan.unsure) == (afterwards, (), ())


@pytest.mark.parametrize("command", ["rm a", "chmod +x a", "echo x >> a", "sed -i s/1/2/ a"])
def test_a_file_that_both_wrote_stays_unless_forced(ws, command):
    ws.person("echo 1 > a")
    ws.checkpoints.before(1)
    writes = ws.parse(f"{command}; echo x > out").writes
    writes.live = True
    ws.checkpoints.follow(1, writes)
    ws.checkpoints.look()
    ws.person("echo mine >> a")
    assert {change.path: change.doubt for change in ws.checkpoints.after(1)} == {"a": "shared", "out": None}
    mine = ws.read("a")
    assert [each.path for each in ws.checkpoints.undo(1).unsure] == ["a"]
    assert files(ws) == {"a": mine}
    plan = ws.checkpoints.undo(1, force=True)
    assert (ws.read("a"), Path(plan.copies, "a").read_text()) == ("1\n", mine)


@pytest.mark.parametrize(
    ("command", "unsure", "afterwards"),
    [
        ("echo x > a", ["a"], {"a": "x\n"}),
        ("rm a", [], {"a": "1\n"}),
        ("echo 1 > a", [], {"a": "1\n"}),
    ],
)
def test_a_save_outlives_the_running_command_that_goes_on_to_destroy_it(
    ws, monkeypatch, command, unsure, afterwards
):
    monkeypatch.setattr(authors, "_SUSPECT_SECONDS", 0)
    ws.person("echo 1 > a")
    ws.checkpoints.before(1)
    ws.checkpoints.follow(1, writes := WriteLog(ws.info))
    ws.person("echo mine >> a")
    ws.checkpoints.notice_others()
    ws.checkpoints.look()
    for write in ws.parse(command).writes.take():
        writes.note(write.kind, write.path, write.source)
    ws.checkpoints.after(1)
    pruner = Pruner(ws.root)
    with pruner.held():
        pruner.apply(pruner.plan(()))
    plan = ws.checkpoints.undo(1)
    assert ([each.path for each in plan.unsure], files(ws)) == (unsure, afterwards)
    assert Path(plan.copies, "a").read_text() == "1\nmine\n"


@pytest.mark.parametrize(("brief", "copied"), [(math.inf, []), (0, ["1\nx\n", "y\n"])])
def test_copies_are_made_as_a_precaution_only_after_a_longer_command(ws, monkeypatch, brief, copied):
    monkeypatch.setattr(authors, "BRIEF_SECONDS", brief)
    ws.person("echo 1 > a")
    ws.agent("echo x >> a", traced=True)
    ws.agent("echo y > a", traced=True)
    assert bool(ws.checkpoints.undo(1).copies) == bool(copied)
    assert sorted(path.read_text() for path in ws.root.parent.glob("kept/*/*/*")) == copied


def test_build_output_that_the_person_has_rebuilt_stays_whole_and_holds_nothing_up(ws):
    ws.person("echo {} > package.json")
    ws.agent("mkdir -p node_modules/x; echo 1 | tee node_modules/.state node_modules/x/x.js a", traced=True)
    ws.person("echo 2 > node_modules/.state")
    for _ in range(2):
        assert [each.path for each in ws.checkpoints.undo(1).unsure] == ["node_modules/"]
        assert sorted(files(ws)) == ["node_modules/.state", "node_modules/x/x.js", "package.json"]
    ws.checkpoints.undo(1, force=True)
    assert "node_modules/x/x.js" not in files(ws)


def test_with_no_trace_undo_works_and_says_where_the_persons_bytes_are(ws):
    ws.person("echo 1 > essay")
    ws.agent("echo x > out", meanwhile="echo mine > essay")
    ws.agent("rm essay")
    plan = ws.checkpoints.undo(1)
    assert (files(ws), plan.untraced) == ({"essay": "1\n"}, True)
    assert Path(plan.copies, "essay").read_text() == "mine\n"


def test_touching_a_file_that_the_person_has_just_saved_does_not_claim_their_edit(ws):
    ws.agent("true", traced=True)
    ws.person("echo mine > a")
    assert ws.agent("touch a; : >> a", traced=True) == {}
    ws.checkpoints.undo(1)
    assert files(ws) == {"a": "mine\n"}


def test_a_background_change_whose_call_is_heard_of_late_is_still_the_commands(ws):
    ws.person("echo 1 > a")
    ws.checkpoints.before(1)
    ws.checkpoints.follow(1, writes := WriteLog(ws.info))
    ws.checkpoints.after(1)
    ws.person("rm a")
    ws.checkpoints.settle()
    writes.note("remove", str(ws.path / "a"))
    ws.checkpoints.undo(1)
    assert files(ws) == {"a": "1\n"}
