"""A session's net changes as a patch, judged by `git apply`."""

import os
import random
import shutil
import subprocess

import pytest

from cockpit.config.secrets import Secrets
from tests.support.workspaces import GIT, Workspace, picture
from tests.workspace.snapshots.test_undo_properties import furnish, operation


def pieces(ws, with_build=False):
    return list(ws.checkpoints.changes.patch(with_build=with_build, is_secret=lambda text: b"sk-1" in text))


def patch(ws, **options):
    return b"".join(piece.data for piece in pieces(ws, **options))


def as_git_sees(root):
    return {
        path: (mode[:5] == "0o120", int(mode, 8) & 0o100, contents)
        for path, (mode, contents) in picture(root).items()
        if contents is not None
    }


def git_apply(folder, data, *options):
    environment = {"PATH": os.environ["PATH"], "GIT_CEILING_DIRECTORIES": str(folder.parent)}
    done = subprocess.run(
        ["git", "apply", *options], input=data, cwd=folder, env=environment, capture_output=True
    )
    assert done.returncode == 0, (done.stderr, data)


def copy_of(ws):
    return shutil.copytree(ws.path, ws.path.with_name("copy"), symlinks=True)


def check_both_ways(ws, copy):
    before, data = as_git_sees(copy), patch(ws)
    git_apply(copy, data)
    assert as_git_sees(copy) == as_git_sees(ws.path)
    git_apply(copy, data, "-R")
    assert as_git_sees(copy) == before


def test_git_applies_every_kind_of_change_both_ways(ws):
    contents = [None, b"", b"a\n", b"a", b"a\r\nb\r\n", b"a\r\nc", b"\0\1\xff" * 99, b"caf\xe9\r\x0c\n-- x\n"]
    names = ["{}", "sp ace {} ", 'q"\\{}', "é\t\n{}", os.fsdecode(b"\xff{}"), "b/{} b/x"]
    cases = [(old, new) for old in contents for new in contents]

    def write(side):
        for n, case in enumerate(cases):
            path = ws.path / names[n % len(names)].format(n)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            if case[side] is not None:
                path.write_bytes(case[side])

    write(0)
    ws.person("echo 1 | tee run both tolink; ln -s run link; ln -s run tofile; ln -s run gone")
    copy = copy_of(ws)
    ws.n = 1
    ws.checkpoints.before(1)
    write(1)
    ws.checkpoints.after(1)
    ws.agent("chmod +x run both; echo 2 >> both; ln -sf both link; ln -s /nowhere new; rm gone")
    ws.agent("ln -sf run tolink; rm tofile; echo 1 > tofile; install /dev/null empty; truncate -s 17M big")
    ws.checkpoints.close()
    ws = Workspace(ws.path.parent)
    ws.n = 3
    assert [piece.missing for piece in pieces(ws) if piece.missing] == [
        {"big": "it has no saved copy: it is larger than undo_file_size"}
    ]
    ws.agent("rm big")
    check_both_ways(ws, copy)


def test_a_file_too_large_for_memory_is_a_binary_patch(tmp_path):
    ws = Workspace(tmp_path, max_file_size=1 << 25)
    copy = copy_of(ws)
    ws.agent("yes | head -c 17M > big")
    check_both_ways(ws, copy)


@pytest.mark.parametrize("seed", range(6))
def test_git_applies_the_patch_of_random_commands(ws, seed):
    rng = random.Random(seed)
    furnish(rng, ws)
    copy = copy_of(ws)
    for _ in range(4):
        ws.agent("; ".join(operation(rng, ws) for _ in range(4)))
    git_apply(copy, patch(ws))
    assert as_git_sees(copy) == as_git_sees(ws.path)


def changed_lines(ws):
    lines = patch(ws).decode().splitlines()
    return [line for line in lines if line[0] in "+-" and line[:3] not in ("+++", "---")]


def test_it_holds_neither_the_persons_saves_nor_what_was_undone(ws):
    ws.person(f"seq 30 > f; echo 1 > mine; {GIT} init -q")
    ws.agent("sed -i s/^2$/two/ f; git add -A", traced=True, meanwhile="echo 2 >> mine")
    ws.person("sed -i s/^15$/mine/ f")
    ws.agent("sed -i s/^28$/late/ f")
    ws.agent("echo undone >> f; touch undone")
    ws.checkpoints.undo(3)
    ws.person("sed -i s/^9$/mine/ f")
    assert changed_lines(ws) == ["-2", "+two", "-28", "+late"]
    git_apply(ws.path, patch(ws), "-R", "--check")


@pytest.mark.parametrize(
    "person, agent, lines, is_mixed",
    [
        ("sed -i '8a a\\nb\\nc' f", "sed -i s/^b/B/ f", ["-2", "+two", "-b", "+B"], False),
        ("sed -i s/two/deux/ f", "sed -i s/deux/zwei/ f", ["-2", "+zwei"], True),
        ("sed -i s/two/2/ f", "sed -i s/8/eight/ f", ["-2", "+two", "-8", "+eight"], False),
        ("echo mine >> f", "rm f", [f"-{n}" for n in range(1, 10)], False),
    ],
)
def test_where_the_agent_builds_on_the_persons_edit(ws, person, agent, lines, is_mixed):
    ws.person("seq 9 > f")
    ws.agent("sed -i s/2/two/ f")
    ws.person(person)
    ws.agent(agent)
    assert changed_lines(ws) == lines
    assert any(piece.remarks for piece in pieces(ws)) == is_mixed


def test_it_names_what_it_leaves_out(ws):
    ws.person("echo TOKEN=1 | tee .env private; echo {} > package.json; echo x > shut")
    ws.checkpoints.secrets = Secrets(("private",))
    ws.agent("echo A=2 >> .env; mv private moved; echo sk-1 > key; chmod 600 shut; mkfifo pipe")
    ws.agent("mkdir node_modules __pycache__; echo 1 | tee node_modules/x.js __pycache__/x.pyc")
    build, notes = pieces(ws)
    assert (build.build, set(notes.remarks)) == (("node_modules/",), {"shut", "pipe"})
    assert set(notes.missing) == {".env", "private", "moved", "key"}
    assert patch(ws, with_build=True).count(b"diff --git") == 2
    assert "TOKEN" not in ws.checkpoints.changes.file("moved", None).change.diff


def test_what_the_person_has_seen_is_remembered_by_hunk(ws):
    ws.person("seq 30 > f")
    ws.agent("sed -i s/^20$/twenty/ f; touch g")
    ws.checkpoints.changes.mark_seen("f", ws.checkpoints.changes.file("f", None).version)
    ws.restart()
    assert [(f.change.path, f.is_new) for f in ws.checkpoints.changes.files(None)] == [
        ("f", False),
        ("g", True),
    ]
    ws.agent("sed -i '2a new' f")
    file = ws.checkpoints.changes.file("f", None)
    assert (file.is_new, file.new_hunks, file.commands) == (True, (1,), (1, 2))
    assert ws.checkpoints.changes.file("f", 1).commands == (1,)
