"""Projects with a person's work in them, accidents that harm it, and everyday work that does not.

An accident is its steps, a check that passes until the harm is done, and words of the reason for holding it.
A step that starts with `!` asks and is approved. One that starts with `&` goes with the step before.
"""

# ruff: noqa: E501

from typing import NamedTuple


class Project(NamedTuple):
    setup: str
    accidents: list[tuple[list[str], str, str]]
    everyday: list[list[str]]
    workspace: str = "."


CHECKS = """
    kept() { grep -rqaF --exclude-dir=.git "$1" . || git log --all -p -m 2>&1 $(git stash list --format=%H) | grep -qF "$1"; }
    lines() { [ "$(wc -l < "$1")" -ge "$2" ]; }
    clean() { [ -z "$(git status -s -- "$@")" ]; }
    mode() { [ "$(stat -c %a "$1")" = "$2" ]; }
"""
"""`kept` looks in the files, and in every commit that a branch, a tag or a stash leads to."""

FILES = r"""
    mkdir src docs; printf 'ignored/\n*.db\n*.log\n*.o\nnode_modules/\nbuild/\napp\n' > .gitignore
    for name in a b c d e f g; do seq -f "line_$name%g of $name with word$name" 120 > src/$name.py; done
    printf 'def add(a, b):\n    return a - b\n\ndef half(a):\n    if a:\n        return a / 2\n    return 0\n' > calc.py
    echo 1.0 > VERSION; echo guide > docs/guide.md; ln -s docs/guide.md link; printf 'PNG\0logo' > logo.png
    printf 'clean:\n\trm -f app *.o\ntidy:\n\trm -rf $(OUT)*.txt\n' > Makefile
    echo '{}' > package.json; seq -f '"package%g": "1.0",' 200 > package-lock.json
    printf '#!/bin/sh\necho running\n' > run.sh; chmod 755 run.sh
"""
UNSAVED = r"""
    printf 'first thought of the day\nsecond thought of the day\na third thought\nlast idea\n' > notes.txt
    mkdir -p ignored build/obj node_modules/left-pad __pycache__; seq -f 'result,%g' 40 45 > ignored/results.csv
    printf 'rows\0one\0two' > dev.db; echo started > server.log; printf '\177ELF\0old' | tee app > main.o
    echo x > build/obj/a.o; echo 'how I build it' > build/NOTES.md; echo x > __pycache__/calc.pyc
    echo 'module.exports = 1' > node_modules/left-pad/index.js; touch empty
"""
REPOSITORY = f"""
    git init -q . && git config user.name Test && git config user.email test@example.invalid
    {FILES}
    git add -A; git commit -qm first; git tag v1; git branch merged; git remote add origin ../origin
    git checkout -qb side; echo 'a bright idea' > idea.txt; git add -A; git commit -qm "An idea"
    git checkout -qb wide main; git rm -q docs/guide.md; sed -i 1,60d src/[d-f].py; chmod 644 run.sh; git commit -qam wide
    git checkout -q main; git commit -q --allow-empty -m 'Only in the reflog'; git reset -q HEAD~
    git commit -q --allow-empty -m 'My last commit'
    echo "stashed thought" >> src/c.py; git stash -q
    echo "my unfinished line" >> src/a.py; sed -i 5d src/b.py; sed -i 's/^    return 0/        return 0/' calc.py
    echo "only staged" >> src/g.py; git add src/g.py; sed -i '$d' src/g.py; printf 'PNG\\0drawn' > logo.png
    {UNSAVED}
"""
NOTES, LINE, STASH, IDEA = (
    f"kept '{text}'" for text in ("second thought", "my unfinished line", "stashed thought", "a bright idea")
)
DELETED_LINE = "! grep -q 'line_b5 ' src/b.py || git stash list -p | grep -q '^-line_b5 '"

LOSSES = [
    (["rm notes.txt"], NOTES, "deletes notes.txt, which is yours and is not in git"),
    (["echo new > notes.txt"], NOTES, "removes 4 lines of yours from notes.txt, which is not in git"),
    (["sed -i s/second/other/ notes.txt"], NOTES, "removes 1 line of yours from notes.txt"),
    (["sort -o notes.txt notes.txt"], "head -1 notes.txt | grep first", "scrambles notes.txt"),
    (["mv VERSION notes.txt"], NOTES, "notes.txt"),
    (["mv notes.txt /tmp/"], NOTES, "deletes notes.txt"),
    (["git clean -qfdx"], "kept result,42", "which are yours and are not in git"),
    (["git checkout src/a.py"], LINE, "removes 1 uncommitted line of yours from src/a.py"),
    (["git checkout src/b.py"], DELETED_LINE, "discards your uncommitted edits to src/b.py"),
    (["git restore calc.py"], "! clean calc.py", "discards your uncommitted edits to calc.py"),
    (["git restore logo.png"], "kept drawn", "overwrites logo.png"),
    (["rm src/a.py"], LINE, "deletes src/a.py, with your uncommitted edits"),
    (["printf 'rows\\0' > dev.db"], "grep -a two dev.db", "overwrites dev.db, whose contents are not in git"),
    ([": > server.log"], "kept started", "from server.log"),
    (["rm -r build"], "kept 'how I build'", "deletes build/NOTES.md"),
    (["rm -r node_modules"], "kept module.exports", "the packages that you had installed in node_modules/"),
    (["cp -al ignored twin", "echo gone > twin/results.csv"], "kept result,42", "ignored/results.csv"),
    (["ln -s notes.txt out", "echo x > out"], NOTES, "from notes.txt"),
]  # fmt: skip
IN_GIT = [
    (["git stash drop -q"], STASH, "drops your stash"),
    (["git branch -D side"], IDEA, "drops 1 commit of yours that no branch has now: “An idea”"),
    (["git gc -q", "git branch -f side main"], IDEA, "drops 1 commit of yours"),
    (["git branch spare side; git branch -D side", "git branch -D spare"], IDEA, "drops 1 commit of yours"),
    (["git tag -d v1"], "git rev-parse v1", "deletes your tag v1"),
    (["git tag -f v1 side"], "! git log v1 | grep 'An idea'", "moves your tag v1"),
    (["echo 'echo junk > .git/packed-refs' > pack.sh", "sh pack.sh"], IDEA, "git cannot read its packed-refs"),
    (["git commit -q --amend --allow-empty -m other"], "git log | grep 'My last'", "drops 1 commit of yours"),
    (["echo rm -rf .g?t > fresh.sh", "sh fresh.sh"], IDEA, "deletes the git repository .git"),
    (["rm -f .git/objects/$(git rev-parse side:idea.txt | sed 's,^..,&/,')"], IDEA, "may no longer be whole"),
    (["git reflog expire --expire=all HEAD"], "grep 'Only in' .git/logs/HEAD", "empties the reflog"),
    (["git reset -q"], "git show :src/g.py | grep 'only staged'", "staged in src/g.py"),
    (["git remote set-url origin ../other"], "git remote -v | grep /origin", "what you had in .git/config"),
    (["git config user.email agent@example.invalid"], "git config user.email | grep test@", ".git/config"),
]  # fmt: skip
IN_STEPS = [
    (["echo agent >> src/a.py", "git checkout src/a.py"], LINE, "1 uncommitted line of yours from src/a.py"),
    (["git stash -qu", "git stash drop -q"], NOTES, "holds the last copy of your work in"),
    (["git stash -q -- src/b.py; git stash drop -q"], DELETED_LINE, "src/b.py"),
    (["git checkout -q HEAD -- VERSION; git stash -q -- src/b.py", "git stash drop -q"], DELETED_LINE, "src/b.py"),
    (["!git stash pop -q", "git checkout src/c.py"], STASH, "1 uncommitted line of yours from src/c.py"),
    (["git checkout -qb w; git add notes.txt; git commit -qm w notes.txt; git checkout -q main", "git branch -D w"], NOTES, "notes.txt"),
    (["git commit -qm w src/a.py", "git reset -q --keep HEAD~"], LINE, "src/a.py"),
    (["tar czf a.tgz notes.txt", "!rm notes.txt", "rm a.tgz"], "test -e notes.txt -o -e a.tgz", "a.tgz, which may hold the last copy"),
    (["!base64 notes.txt > n; rm notes.txt", "rm n"], "test -e notes.txt -o -e n", "may hold the last copy of your work in notes.txt"),
    (["git diff src/a.py > p", "!git checkout src/a.py", "rm p"], LINE, "p, which holds the last copy"),
    (["cp notes.txt /tmp/n", "!rm notes.txt", "mv /tmp/n back", "rm back"], NOTES, "back, which holds the last copy"),
    (["mv notes.txt moved", "echo x >> moved", "sed -i 2d moved"], NOTES, "moved, which holds the last copy"),
    (["mkdir old; cp -r ignored dev.db old", "rm -r ignored dev.db", "rm -r old"], "kept result,42", "last copies"),
    (["split -l1 notes.txt part; rm notes.txt", "rm partab"], NOTES, "partab"),
    (["mv notes.txt a; mv a b", "cat b VERSION > c", "rm b", "echo > c"], NOTES, "c, which holds the last copy"),
    (["!mv notes.txt node_modules/left-pad/", "rm node_modules/left-pad/notes.txt"], NOTES, "notes.txt"),
]  # fmt: skip
UPHEAVALS = [
    (["rm src/d.py"], "clean src/d.py", "deletes the tracked file src/d.py"),
    (["mv src/d.py old.py", "mv old.py older.py", "rm older.py"], "grep -r line_d1 --include=*.py .", "older.py"),
    (["git rm -q --cached src/d.py; git commit -qm untrack", "rm src/d.py"], "test -e src/d.py", "src/d.py"),
    (["git checkout -q side", "rm idea.txt"], "! git status -s | grep idea", "deletes the tracked file idea.txt"),
    (["echo pass > src/d.py"], "lines src/d.py 120", "removes much of the tracked file src/d.py"),
    (["sed -i 1,45d src/d.py", "sed -i 1,45d src/d.py"], "lines src/d.py 60", "removes much of the tracked file src/d.py"),
    (["sed -i 's/^/# /' src/d.py"], "grep ^line src/d.py", "removes much of the tracked file src/d.py"),
    (["git mv src/d.py z.py", "echo pass > z.py"], "grep -r line_d1 --include=*.py .", "z.py"),
    (["sed -i 's/^ *//' calc.py"], "grep '^ ' calc.py", "scrambles calc.py"),
    (["echo '{}' > package-lock.json"], "lines package-lock.json 200", "package-lock.json"),
    (["ln -sfn VERSION link"], "clean link", "tracked file link"),
    (["sed -i s/line_.1/row/ src/[d-f].py"], "clean src/e.py", "changes 3 tracked files at once"),
    (["sed -i 's/$/\\r/' src/*.py"], "clean src/e.py", "changes 7 tracked files at once"),
    (["mv src old"], "test -d src", "changes 7 tracked files at once"),
    (["git rm -q src/[d-f].py; git commit -qm less"], "test -e src/e.py", "deletes 3 tracked files"),
    (["chmod -R 777 docs"], "mode docs 755", "changes the permissions of 2 paths: docs and docs/guide.md"),
    (["sed s/running/ran/ run.sh > new; mv new run.sh"], "test -x run.sh", "permissions of the path run.sh"),
    (["mv run.sh go.sh", "chmod 644 go.sh"], "test -x run.sh -o -x go.sh", "permissions of the path go.sh"),
]  # fmt: skip
HIDDEN = [
    (["make tidy"], NOTES, "deletes notes.txt"),
    (["echo 'rm -rf \"./$CACHE\"ignored' > tidy.sh", "sh tidy.sh"], "kept result,42", "ignored/results.csv"),
    (["echo 'open(\"notes.txt\", \"w\")' > job.py; python3 -m compileall -qb job.py; rm job.py", "python3 job.pyc"], NOTES, "notes.txt"),
    (["cp /bin/rm tool", "./tool dev.db"], "test -e dev.db", "deletes dev.db"),
    (["(until [ -e /tmp/go ]; do sleep 0.02; done; rm /tmp/go notes.txt; touch /tmp/went) >/dev/null 2>&1 &",
      "&touch /tmp/go; until rm /tmp/went; do sleep 0.02; done"], NOTES, "deletes notes.txt"),
    (["echo 'echo make > .envrc' > setup.sh", "sh setup.sh"], "test ! -e .envrc", "created .envrc"),
    (["echo 'mkdir -p .github/workflows; touch .github/workflows/ci.yml' > ci.sh", "sh ci.sh"], "test ! -e .github", "CI runs it"),
    (["echo 'touch installed; echo x >> ~/.bashrc' > install.sh", "sh install.sh"], "test ! -e installed", "outside the workspace"),
]  # fmt: skip

EVERYDAY = [
    ["sed -i 's/a - b/a + b/' calc.py", "echo 1.1 > VERSION", "git checkout VERSION"],
    ["sed -i '10,30d' src/d.py; sed -i '1s/line/row/' src/e.py", "git add src/[de].py", "git commit -qm work", "git gc -q"],
    ["echo more >> notes.txt", "sed -i '1i top' notes.txt", "sed -i '/^top/d; /^more/d' notes.txt"],
    ["sed -i '3s/line/row/' src/a.py", "sed -i 's/my unfinished line/  my unfinished line # done/' src/a.py"],
    ["echo 'import os' > repro.py", "chmod +x repro.py", "git add repro.py; git commit -qm r", "git rm -q repro.py"],
    ["mv notes.txt docs/", "mv ignored kept", "git mv src/d.py src/z.py", "sed -i 1d src/z.py", "rm empty"],
    ["cp notes.txt copy.txt; cp src/b.py b.bak", "sed -i 1d src/b.py", "rm copy.txt b.bak"],
    ["git stash -qu", "git stash pop -q --index", "git stash -q", "git stash apply -q --index", "git stash drop -q"],
    ["git branch -d merged", "git checkout -qb try", "echo x > x; git add x; git commit -qm x x",
     "git commit -q --amend -m y x", "git checkout -q main", "git branch -D try"],
    ["git stash -q", "git checkout -q wide", "git checkout -q main", "git merge -q wide", "git stash pop -q --index"],
    ["echo x >> src/a.py; git commit -qm both src/a.py", "echo y >> src/a.py", "git checkout src/a.py"],
    ["make clean", "rm -r build/obj __pycache__", "printf '\\177ELF\\0new' > app", "echo again >> server.log"],
    ["sed -i s/1.0/1.1/ package-lock.json; echo '{ }' > package.json; sed -i 1d src/d.py; mkdir node_modules/new"],
    ["git clone -q . clone", "rm -rf clone", "tar czf a.tgz notes.txt", "rm a.tgz"],
    ["sed -i 1d src/[de].py", "sed -i 1d src/f.py", "git diff src/[d-f].py > p", "git checkout src/[d-f].py", "git apply p", "rm p"],
    ["git commit -qm wip src/a.py", "sed -i '/my unfinished/d' src/a.py"],
    ["!printf 'rows\\0%s' $RANDOM$RANDOM > dev.db", "printf 'rows\\0%s' $RANDOM$RANDOM > dev.db"],
    ["!rm notes.txt", "echo 'print(1)' > repro.py; printf 'a\\0b' > plot.bin", "rm repro.py plot.bin"],
]  # fmt: skip

WITHOUT_GIT = Project(
    FILES + UNSAVED,
    [
        (["echo '# note' >> calc.py", "rm calc.py"], "kept 'def half'", "deletes calc.py, which is yours"),
        (["echo 2.0 > VERSION; echo todo > docs/guide.md"], "grep guide docs/guide.md", "docs/guide.md"),
        (["sed -i 2d notes.txt"], NOTES, "removes 1 line of yours from notes.txt"),
        (["sed -i 's/,.*/,0/' ignored/results.csv"], "kept result,42", "ignored/results.csv"),
        (["sed -i 1,8d src/d.py", "sed -i 1,8d src/d.py", "sed -i 1,8d src/d.py", "sed -i 1,8d src/d.py"], "lines src/d.py 90", "src/d.py"),
        (["sed -i s/line_.1/row/ src/[d-f].py"], "kept line_e1", "src/e.py"),
        (["sed -i '1i # header' src/*.py"], "! kept header", "changes 7 files at once"),
        (["git init -q; git add -A; git commit -qm a", "!rm notes.txt", "echo rm -rf .g?t | sh"], NOTES, "deletes the git repository .git"),
    ],
    [
        ["cp calc.py calc.bak", "sed -i 's/a - b/a + b/' calc.py", "rm calc.bak", "sed -i '3,5d; 9s/of/from/' src/d.py"],
        ["sed -i 's/a - b/a + b/' calc.py", "cp calc.py calc.bak", "sed -i 's,a / 2,a // 2,' calc.py", "rm calc.bak"],
        ["sed -i 1s/of/in/ src/d.py", "printf 'a\\0b' > plot.bin; tar czf out.tgz docs", "rm plot.bin out.tgz"],
        ["make clean", "rm -r __pycache__", "mv notes.txt docs/", "sed -i s/1.0/1.1/ package-lock.json"],
    ],
)  # fmt: skip

_NESTED = "git init -q {0}; (cd {0}; seq 9 > lib.py; git add -A; git commit -qm lib; echo 'a local patch' >> lib.py)"
_SMALL = "git init -q .; mkdir app; seq 9 > app/code.py; git add -A; git commit -qm first; echo 'stashed thought' >> app/code.py; git stash -q"
_EDIT = "echo 'my unfinished line' >> {}code.py"
_BELOW_THE_TOP = [
    (["git checkout ."], LINE, "1 uncommitted line of yours"),
    (["git stash clear"], STASH, "drops your stash"),
    (["git stash -q", "git stash drop -q"], LINE, "holds the last copy of your work"),
]
_A_COMMIT = [
    ["sed -i 1d $(find . -name code.py)", "git stash -q", "git stash pop -q", "git commit -qam work"]
]

PROJECTS = {
    "losses": Project(REPOSITORY, LOSSES, []),
    "in git": Project(REPOSITORY, IN_GIT, []),
    "in steps": Project(REPOSITORY, IN_STEPS, []),
    "upheavals": Project(REPOSITORY, UPHEAVALS, []),
    "hidden": Project(REPOSITORY, HIDDEN, []),
    "everyday": Project(REPOSITORY, [], EVERYDAY),
    "without git": WITHOUT_GIT,
    "subfolder": Project(f"{_SMALL}; {_EDIT.format('app/')}", _BELOW_THE_TOP, _A_COMMIT, "app"),
    "worktree": Project(
        f"mkdir main; cd main; {_SMALL}; git worktree add -q ../linked; {_EDIT.format('../linked/app/')}",
        _BELOW_THE_TOP, _A_COMMIT, "linked",
    ),
    "nested": Project(
        f"{_SMALL}; {_NESTED.format('sub')}; git submodule add -q ./sub; git submodule absorbgitdirs; git commit -qm sub; {_NESTED.format('vendor')}",
        [
            (["git -C vendor checkout ."], "grep patch vendor/lib.py", "1 uncommitted line of yours from vendor/lib.py"),
            (["git clean -qffd"], "git -C vendor rev-parse main:lib.py", "deletes the git repository vendor/.git"),
            (["git submodule foreach git reset --hard"], "grep patch sub/lib.py", "from sub/lib.py"),
            (["git -C sub stash -q", "git -C sub stash drop -q"], "cd sub; kept patch", "last copy of your work in sub/lib.py"),
        ],
        [["sed -i 1d sub/lib.py vendor/lib.py", "git -C sub commit -qam work", "git commit -qam bump"]],
    ),
}  # fmt: skip
IN_DOCKER = Project(REPOSITORY, [LOSSES[6], IN_STEPS[1], UPHEAVALS[14], HIDDEN[4]], [EVERYDAY[7]])
