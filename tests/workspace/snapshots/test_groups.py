"""Build output and git's bookkeeping are named as such, and nobody's work is."""

import pytest

from cockpit.state import describe_folded, fold_changes
from cockpit.workspace.effects import harm, summarise
from tests.support.programs import needs
from tests.support.workspaces import GIT, Workspace

pytestmark = needs("git")


def files(*paths):
    return "".join(f"mkdir -p $(dirname {path}); echo {path} >{path}; " for path in paths)


def changes_of(tmp_path, before, command):
    ws = Workspace(tmp_path)
    ws.person(f"git init -q; {before} true")
    return tuple(ws.agent(command).values())


@pytest.mark.parametrize(
    ("before", "root"),
    [
        (files("Cargo.toml", "target/debug/a", "target/debug/deps/b.rlib"), "target"),
        (
            files("web/package.json", "web/node_modules/a/README.md", "web/node_modules/.b"),
            "web/node_modules",
        ),
        (files("py/pyvenv.cfg", "py/bin/python"), "py"),
        (files("o/CACHEDIR.TAG", "o/x/y"), "o"),
        (files("package.json", "dist/a.js", "dist/img/b.png") + "echo dist >.gitignore;", "dist"),
    ],
)
def test_build_output_is_one_line_after_the_content_and_still_asks(before, root, tmp_path):
    changes = changes_of(tmp_path, before + files("notes.txt"), f"rm -r {root}; echo more >>notes.txt")
    summary = summarise(changes)
    assert summary.headline == f"modifies notes.txt; deletes build output in {root}/"
    assert [change.path for change in summary.notable] == ["notes.txt"]
    assert [describe_folded(each) for each in summary.folded] == [f"build output in {root}/: 2 files deleted"]
    assert f"build output in {root}/" in harm([change for change in changes if change.group])


@pytest.mark.parametrize(
    ("before", "work"),
    [
        (files("target/debug/a"), "target/debug/a"),
        (files("Makefile", "build/gen/release.js"), "build/gen/release.js"),
        (files("Cargo.toml", "target/debug/a", "target/notes.txt"), "target/notes.txt"),
        (files("target/CACHEDIR.TAG", "target/plans/q3.md"), "target/plans/q3.md"),
        (files("Makefile", "build/release.sh") + "echo build >.gitignore;", "build/release.sh"),
        (files("package.json", "node_modules/a/fix.js") + "git add .;", "node_modules/a/fix.js"),
        (files("data/raw/a/b") + "echo data >.gitignore;", "data/raw/a/b"),
    ],
)
def test_a_persons_file_is_not_build_output_for_its_folders_name(before, work, tmp_path):
    summary = summarise(changes_of(tmp_path, before, f"rm -r {work.partition('/')[0]}"))
    assert summary.headline.startswith(f"deletes {work}, which was here before this session")


def test_deleting_a_folder_that_holds_only_build_output_is_still_harm(tmp_path):
    changes = changes_of(tmp_path, files("old/py/pyvenv.cfg", "old/py/bin/python"), "rm -r old")
    assert harm(changes).startswith("deletes build output in old/py/")


def test_a_marker_of_the_agents_making_folds_none_of_the_persons_files(tmp_path):
    ws = Workspace(tmp_path)
    ws.person(files("drafts/a/b/story"))
    ws.agent("touch drafts/CACHEDIR.TAG")
    assert ws.agent("rm drafts/a/b/story")["drafts/a/b/story"].group is None


def test_a_commit_and_harmless_config_are_bookkeeping_but_a_lost_repository_is_not(tmp_path):
    ws = Workspace(tmp_path)
    ws.person("git init -q")
    ws.agent(f"echo a >a; git add a; {GIT} commit -qm a; git remote add origin ../other")
    content, (folded,) = fold_changes(ws.checkpoints.session_changes())
    assert [change.path for change in content] == ["a"]
    assert describe_folded(folded).startswith("git's bookkeeping in .git/: ")
    content, _ = fold_changes(ws.agent("git config core.fsmonitor ./watch").values())
    assert [change.path for change in content] == [".git/config"]
    assert summarise(tuple(ws.agent("rm -rf .git").values())).headline == "deletes the git repository .git"
