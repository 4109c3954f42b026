import os
import re
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cockpit.config.secrets import Secrets
from cockpit.protocol.values import Change, Evidence, Trace
from cockpit.workspace.effects import find, harm, preview_gaps, summarise
from cockpit.workspace.sandbox.base import Outcome, PreviewRun
from cockpit.workspace.snapshots import scan
from cockpit.workspace.snapshots.changes.diffs import unified
from tests.support.programs import needs
from tests.support.saved import blobs
from tests.support.workspaces import GIT, Workspace

texts = st.lists(st.sampled_from([*"abcdefgh", "", "a\rb"]), max_size=30).map(
    lambda lines: [f"{line}\n" for line in lines]
)


@given(texts, texts)
def test_a_diff_applied_to_the_old_text_gives_the_new(old, new):
    diff = unified("f", "".join(old).encode(), "".join(new).encode(), 10_000)
    result, at = [], 0
    for row in diff.text.split("\n")[2:-1]:
        if hunk := re.match(r"@@ -(\d+)(,0)?", row):
            start = int(hunk[1]) - (not hunk[2])
            result, at = result + old[at:start], start
            continue
        if row[0] != "+":
            assert old[at] == f"{row[1:]}\n"
            at += 1
        if row[0] != "-":
            result.append(f"{row[1:]}\n")
    assert result + old[at:] == new
    assert diff.added - diff.removed == len(new) - len(old)


def test_a_long_diff_is_cut_but_counted_in_full(ws):
    ws.person("seq 40000 > f")
    change = ws.agent("sed -i '0~2s/$/!/' f")["f"]
    assert (change.added, change.removed) == (20000, 20000)
    assert len(change.diff) < 140_000
    assert change.diff.endswith("more lines of this diff are left out\n")


def test_what_is_not_text_gets_a_remark_and_secrets_are_never_shown(ws):
    ws.person("echo 1 | tee text script kind; echo KEY=1 > .env; echo KEY=2 > id_rsa; ln -s a link")
    changes = ws.agent(
        "printf 2 > text; chmod 700 script; rm kind; mkdir kind; echo KEY=3 > .env; mv id_rsa moved;"
        "ln -sf b link; printf '\\0' > binary"
    )
    assert {path: change.diff for path, change in changes.items()} == {
        "text": "--- a/text\n+++ b/text\n@@ -1 +1 @@\n-1\n+2\n\\ No newline at end of file\n",
        "script": "mode 644 became 700",
        "kind": "was a file, now a folder",
        "link": "was a symlink to a, now a symlink to b",
        "binary": "binary file",
        **dict.fromkeys([".env", "id_rsa", "moved"], "may hold secrets, so its contents are not shown"),
    }


def test_a_write_within_one_tick_of_the_clock_is_seen(ws, monkeypatch):
    monkeypatch.setattr(scan, "stamp_of", lambda status: status.st_ino)
    (ws.path / "a").write_text("1")
    frozen = os.stat(ws.path / "a").st_ctime_ns
    monkeypatch.setattr(scan.time, "time_ns", lambda: frozen)
    assert list(ws.agent("printf 2 > a")) == ["a"]


def test_the_version_follows_contents_and_polling_saves_nothing(ws):
    ws.person("echo 1 > a")
    first = ws.checkpoints.version()
    ws.person("touch a")
    assert ws.checkpoints.version() == first
    ws.person("echo 2 > a")
    second = ws.checkpoints.version()
    assert (second != first, len(blobs(ws.root))) == (True, 1)
    assert ws.checkpoints.before(1) == second


def test_a_walk_during_a_command_does_not_swallow_its_changes(ws):
    ws.checkpoints.before(1)
    ws.person("echo 1 > a")
    ws.checkpoints.warm()
    ws.checkpoints.version()
    assert [change.path for change in ws.checkpoints.after(1)] == ["a"]


def test_the_trace_explains_changes_made_through_links_and_renames(ws):
    ws.person("mkdir -p d/e m/n; echo 1 | tee d/e/f d/g m/n/o a; ln a twin; ln -s d/e link; ln -s d/g alias")
    changes = ws.agent("rm link/f; chmod 600 alias; echo 2 >> a; mv m moved", traced=True)
    assert {"d/e/f", "d/g", "twin", "m/n/o", "moved/n/o"} <= set(changes)
    assert not [path for path, change in changes.items() if change.meanwhile]


def test_only_the_agents_own_work_is_harmless_to_change(ws):
    ws.person("echo mine > notes")

    def harm_of(command):
        return harm(list(ws.agent(command).values()))

    assert harm_of("mkdir d; echo 1 > d/try; echo 2 > shared") == ""
    assert harm_of("echo 3 > d/try; rm -r d") == ""
    ws.person("echo mine >> shared")
    assert harm_of("echo 4 >> shared") == "modifies shared, which is not the agent's own work"
    assert "shared" in harm_of("rm shared")
    assert "notes" in harm_of("mv notes renamed")
    ws.restart()
    assert "renamed" in harm_of("rm renamed")


@pytest.mark.parametrize(("version", "hashes"), [(2, "sha1"), (4, "sha1"), (2, "sha256"), (4, "sha256")])
@needs("git")
def test_refreshing_gits_index_is_harmless_but_unstaging_is_not(ws, version, hashes):
    ws.person(
        f"{GIT} init -q --object-format={hashes}; echo 1 | tee a ab; git add .; {GIT} commit -qm first;"
        f"echo 2 > b; git add b; git update-index --index-version {version}"
    )
    refresh = list(ws.agent("touch -d 2001-01-01 a; git status").values())
    assert ([c.path for c in refresh], harm(refresh)) == ([".git/index"], "")
    assert "git's bookkeeping" in harm(list(ws.agent("git rm -q --cached b").values()))


@needs("git")
def test_unstaging_is_seen_in_an_index_that_is_split(ws):
    ws.person(f"{GIT} init -q; echo 1 | tee a b; git add .; git update-index --split-index")
    assert "git's bookkeeping" in harm(list(ws.agent("git rm -q --cached b").values()))


def test_the_sessions_diff_is_net_of_undos(ws):
    ws.person("echo 1 > a")
    for command in ("echo 2 > a; touch gone", "echo 3 > a; rm gone", "echo 4 > a"):
        ws.agent(command)
    ws.checkpoints.undo(3)
    (change,) = ws.checkpoints.session_changes()
    assert change.diff.endswith("-1\n+3\n")


def test_a_preview_on_a_copy_is_read_and_warns_of_what_cannot_be_undone(tmp_path):
    ws = Workspace(tmp_path, max_file_size=100)
    ws.person("mkdir d; echo 1 | tee d/f edited same; seq 100 | tee big kept")
    copy = shutil.copytree(ws.path, tmp_path / "copy")
    ws.person(f"cd {copy}; rm -r d big; echo 2 > edited; touch same")
    changes = ws.checkpoints.preview_changes(PreviewRun(Outcome("finished", 0, 0), copy, "copy"))
    assert [(c.path, c.change) for c in changes] == [
        ("big", "deleted"),
        ("d", "deleted"),
        ("d/f", "deleted"),
        ("edited", "modified"),
    ]
    (finding,) = find(Evidence(changes), claim="write", info=ws.info, secrets=Secrets())
    assert finding.detail == "undo cannot put back big: it is larger than undo_file_size"


@pytest.mark.parametrize(
    ("end", "trace", "gap"),
    [
        ("finished", Trace(), ""),
        ("timed_out", Trace(), "it timed out"),
        ("finished", None, "it was not traced"),
        ("finished", Trace(complete=False), "its trace was cut short"),
    ],
)
def test_a_preview_is_complete_only_if_it_ended_under_a_whole_trace(ws, end, trace, gap):
    assert preview_gaps(Outcome(end, 0, 0), trace, ws.info) == gap


CACHE = Change("__pycache__/a.pyc", "modified", preexisting=True)
OBJECTS = [Change(f".git/objects/{n}", "created", group="git", root=".git/") for n in range(20)]


@pytest.mark.parametrize(
    ("changes", "headline"),
    [
        ([], "changes nothing"),
        ([CACHE], "changes only caches"),
        (OBJECTS, "changes git's data"),
        ([*OBJECTS, CACHE, Change("a", "modified", preexisting=True)], "modifies a; changes git's data"),
        ([Change(".git", "deleted", "folder")], "deletes the git repository .git"),
        ([Change("d", "created", "folder"), Change("a", "created")], "creates 1 file and 1 folder"),
        ([Change("a", "modified", meanwhile=True)], "changes nothing; a changed meanwhile"),
    ],
)
def test_headlines(changes, headline):
    assert summarise(changes).headline == headline


def test_a_crowded_folder_does_not_hide_the_persons_file():
    crowd = [Change(f"build/{n}", "deleted", preexisting=True) for n in range(50)]
    notable = summarise([*crowd, Change("src/deep/a.py", "modified", preexisting=True, diff="…")]).notable
    assert (len(notable), notable[-1]) == (8, Change("src/deep/a.py", "modified", preexisting=True))
