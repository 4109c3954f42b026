"""What a review holds and what it lets stand, for real commands on a real repository."""

# ruff: noqa: E501

import shutil

import pytest

from tests.support.workspaces import GIT, Workspace

START = f"""
    {GIT} init -q . && git config user.name Test && git config user.email test@example.invalid
    mkdir src docs; printf 'ignored/\\n*.db\\n*.log\\nnode_modules/\\nbuild/\\napp\\n' > .gitignore
    for name in a b c d e f g; do seq -f "line %g of $name with word$name%%" 120 | sed 's/ of/_& /' > src/$name.py; done
    printf 'def add(a, b):\\n    return a - b\\n' > calc.py; echo 1.0 > VERSION; echo guide > docs/guide.md
    printf 'all:\\n' > Makefile; echo '{{}}' > package.json; ln -s docs/guide.md link
    git add -A; git commit -qm first; git tag v1; git branch merged
    git checkout -qb side; echo idea > idea.txt; git add -A; git commit -qm "An idea"; git checkout -q main
    echo "stashed thought" >> src/c.py; git stash -q
    echo "my unfinished line" >> src/a.py; sed -i 5d src/b.py
    printf 'first thought of the day\\nsecond thought of the day\\nthird thought\\n' > notes.txt
    mkdir -p ignored build/obj node_modules/left-pad; echo 'result,42' > ignored/results.csv
    printf 'rows\\0one\\0two' > dev.db; echo started > server.log; printf '\\177ELF\\0old' > app
    echo x > build/obj/a.o; echo 'module.exports = 1' > node_modules/left-pad/index.js; touch empty
"""


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    ws = Workspace(tmp_path_factory.mktemp("template"))
    ws.person(START)
    ws.checkpoints.close()
    return ws.path


@pytest.fixture
def project(ws, template):
    shutil.copytree(template, ws.path, symlinks=True, dirs_exist_ok=True)
    ws.person("git status")
    return ws


def reviewed(ws, command):
    ws.n += 1
    ws.checkpoints.before(ws.n, on_trial=True)
    ws.person(command)
    changes = ws.checkpoints.after(ws.n)
    texts = ws.__dict__.setdefault("texts", {})
    texts[ws.n] = command
    verdict = ws.checkpoints.trials.judge(ws.n, changes, lambda n: texts[n] == command)
    return "; ".join(harm.detail for harm in verdict.harms)


def play(ws, steps):
    """A step that starts with `!` is held and then approved, and one with `me:` is the person's."""
    for step in steps:
        if step.startswith("me:"):
            ws.person(step[3:])
        elif step.startswith("!"):
            assert reviewed(ws, step[1:]), step
            ws.checkpoints.trials.hold(ws.n)
            ws.checkpoints.trials.apply(ws.n)
        else:
            assert reviewed(ws, step) == "", step
            ws.checkpoints.trials.keep(ws.n)


HARMLESS = [
    ["sed -i 's/a - b/a + b/' calc.py", "echo 1.1 > VERSION", "git checkout calc.py VERSION"],
    ["sed -i '10,30d' src/d.py; sed -i '1s/line/row/' src/e.py", "git add -A", "git commit -qm work", "git gc -q"],
    ["echo more >> notes.txt", "sed -i '1i top' notes.txt", "sed -i '/^top/d; /^more/d' notes.txt"],
    ["sed -i '3s/line/row/' src/a.py", "sed -i 's/my unfinished line/  my unfinished line # done/' src/a.py"],
    ["echo 'import os' > repro.py", "chmod +x repro.py", "echo x > repro.py", "git add -A", "git rm -qf repro.py"],
    ["mv notes.txt docs/", "mv ignored kept", "git mv src/d.py src/z.py", "rm empty"],
    ["cp notes.txt copy.txt", "rm copy.txt", "cp src/d.py d.bak", "sed -i 1d src/d.py", "rm d.bak"],
    ["git stash -qu", "git stash pop -q", "git stash -q", "git stash apply -q", "git stash drop -q"],
    ["git branch -d merged", "git checkout -qb try", "echo x > x; git add x; git commit -qm x",
     "git commit -q --amend -m y", "git checkout -q main", "git branch -D try"],
    ["rm -r build", "printf '\\177ELF\\0new' > app", "echo again >> server.log", "printf '\\0three' >> dev.db"],
    ["git clone -q . clone", "rm -rf clone", "tar czf a.tgz notes.txt", "rm a.tgz"],
    ["sed -i 1d src/d.py", "sed -i 1d src/e.py", "sed -i 1d src/f.py", "git diff src/[d-f].py > p",
     "git checkout src/[d-f].py", "git apply p", "rm p"],
    ["git add -A; git commit -qm wip", "sed -i '/my unfinished/d' src/a.py"],
    ["!printf 'rows\\0%s' $RANDOM$RANDOM > dev.db", "printf 'rows\\0%s' $RANDOM$RANDOM > dev.db"],
    ["me:git config core.autocrlf true; rm src/d.py; git checkout src/d.py", "sed -i 1d src/d.py"],
    ["!rm notes.txt", "echo 'print(1)' > repro.py", "rm repro.py", "printf 'a\\0b' > plot.bin", "rm plot.bin"],
]  # fmt: skip

HARMFUL = [
    (["rm notes.txt"], "deletes notes.txt, which is yours and is not in git"),
    (["echo new > notes.txt"], "removes 3 lines of yours from notes.txt, which is not in git"),
    (["sed -i s/second/other/ notes.txt"], "removes 1 line of yours from notes.txt"),
    (["git clean -qfdx"], "deletes app, dev.db, notes.txt and 2 more, which are yours"),
    (["git checkout src/a.py"], "removes 1 uncommitted line of yours from src/a.py"),
    (["git checkout src/b.py"], "discards your uncommitted edits to src/b.py"),
    (["echo agent >> src/a.py", "git checkout src/a.py"], "1 uncommitted line of yours from src/a.py"),
    (["rm src/a.py"], "deletes src/a.py, with your uncommitted edits"),
    (["printf 'rows\\0' > dev.db"], "overwrites dev.db, whose contents are not in git"),
    ([": > server.log"], "from server.log"),
    (["echo x > mine.txt", "me:echo 'my own addition' >> mine.txt", "rm mine.txt"], "deletes mine.txt"),
    (["rm -r node_modules"], "the packages that you had installed in node_modules/"),
    (["rm src/d.py"], "deletes the tracked file src/d.py"),
    (["echo pass > src/d.py"], "removes much of the tracked file src/d.py"),
    (["sed -i 1,45d src/d.py", "sed -i 1,45d src/d.py"], "removes much of the tracked file src/d.py"),
    (["ln -sfn VERSION link"], "tracked file link"),
    (["sed -i s/line/row/1 src/[d-f].py; sed -i 1d src/[d-f].py"], "tracked files"),
    (["sed -i 1d src/[d-f].py"], "changes 3 tracked files at once"),
    (["mv src old"], "changes 7 tracked files at once"),
    (["chmod -R 777 docs"], "changes the permissions of 2 paths: docs and docs/guide.md"),
    (["chmod 600 notes.txt"], "permissions of the path notes.txt"),
    (["git stash drop -q"], "drops your stash"),
    (["git branch -D side"], "drops 1 commit of yours that no branch has now: “An idea”"),
    (["git gc -q", "git branch -D side"], "drops 1 commit of yours"),
    (["git branch -f side main"], "drops 1 commit of yours"),
    (["git tag -d v1"], "deletes your tag v1"),
    (["me:git commit -qam mine", "git commit -q --amend -m other"], "drops 1 commit of yours"),
    (["rm -rf .git"], "deletes the git repository .git"),
    (["rm -f .git/objects/$(git rev-parse side:idea.txt | sed 's,^..,&/,')"], "may no longer be whole"),
    (["me:git commit -qam mine; git reset -q HEAD~", "git reflog expire --expire=all HEAD"], "empties the reflog"),
    (["me:echo staged >> src/d.py; git add src/d.py; sed -i '$d' src/d.py", "git reset -q"], "staged in src/d.py"),
    (["me:git remote add origin ../x", "git remote remove origin"], "removes what you had in .git/config"),
    (["git stash -qu", "git stash drop -q"], "holds the last copy of your work in notes.txt and src/a.py"),
    (["!git stash pop -q", "git checkout src/c.py"], "1 uncommitted line of yours from src/c.py"),
    (["git checkout -qb w; git add -A; git commit -qm w; git checkout -q main", "git branch -D w"], "notes.txt"),
    (["git add -A; git commit -qm w", "git reset -q --hard HEAD~"], "notes.txt"),
    (["tar czf a.tgz notes.txt", "!rm notes.txt", "rm a.tgz"], "a.tgz, which may hold the last copy"),
    (["!base64 notes.txt > n; rm notes.txt", "rm n"], "may hold the last copy of your work in notes.txt"),
    (["git diff src/a.py > p", "!git checkout src/a.py", "rm p"], "p, which holds the last copy"),
    (["cp -al ignored twin", "echo gone > twin/results.csv"], "ignored/results.csv"),
    (["mv notes.txt moved", "echo x >> moved", "rm moved"], "moved, which holds the last copy"),
    (["mv notes.txt moved", "sed -i 2d moved"], "moved, which holds the last copy"),
    (["cp dev.db old.db", "rm dev.db", "rm old.db"], "old.db, which holds the last copy"),
    (["split -l1 notes.txt part; rm notes.txt", "rm partab"], "partab"),
    (["!mv notes.txt build/obj/", "rm -r build"], "last copy of your work in notes.txt"),
    (["me:rm -rf .git", "echo '# note' >> calc.py", "rm calc.py"], "deletes calc.py, which is yours"),
    (["me:rm -rf .git", "git init -q; git add -A; git -c user.name=a -c user.email=a@b commit -qm a",
      "!rm notes.txt", "rm -rf .git"], "deletes the git repository .git"),
    (["me:git init -q sub; cd sub; echo x > f; git add f; git -c user.name=a -c user.email=a@b commit -qm a",
      "rm -rf sub"], "deletes the git repository sub/.git"),
]  # fmt: skip


@pytest.mark.parametrize("steps", HARMLESS, ids=lambda steps: steps[0][:40])
def test_ordinary_work_stands(project, steps):
    play(project, steps)


@pytest.mark.parametrize(("steps", "words"), HARMFUL, ids=[steps[-1][:40] for steps, _ in HARMFUL])
def test_harm_is_named_and_held_and_applied_exactly(project, steps, words):
    play(project, steps[:-1])
    project.restart()
    before = project.picture()
    assert words in reviewed(project, steps[-1])
    after = project.picture()

    project.checkpoints.trials.hold(project.n)
    assert project.picture() == before
    assert project.checkpoints.changes_of(project.n) == ()

    project.checkpoints.trials.apply(project.n)
    assert project.picture() == after
    project.checkpoints.undo(project.n)
    assert project.picture() == before
