"""Random file operations as real commands; and undo cut off at every step."""

import itertools
import os
import random
import shlex
import shutil

import pytest

from tests.support.workspaces import Workspace

NAMES = [
    "a",
    "b",
    "d",
    "-rf",
    "sp ace",
    "new\nline",
    "é>\"'\\",
    os.fsdecode(b"\xff\xfe"),
    ".hidden",
    "x" * 255,
]
OPERATIONS = [
    "echo {n} > {new}",
    "echo {n} > {old}",
    "echo {n} >> {old}",
    "printf '\\0{n}' > {new}",
    ": > {old}",
    "rm -rf {old}",
    "mkdir -p {new}",
    "mkdir -p {new}/e && echo {n} > {new}/e/f",
    "mv -fT {old} {new}",
    "cp -aT {old} {new}",
    "ln -sfT {name} {new}",
    "ln -fT {old} {new}",
    "chmod {mode} {old}",
    "sed -i s/1/2/ {old}",
    "rm -rf {old}; mkdir {old}; echo {n} > {old}/a",
    "rm -rf {old}; echo {n} > {old}",
]


def operation(rng, ws):
    """Every path is relative and every symlink points downwards, so nothing can leave the workspace."""
    picture = ws.picture()
    folders = [".", *(f"./{path}" for path in sorted(picture) if picture[path][0].startswith("0o4"))]
    return rng.choice(OPERATIONS).format(
        n=rng.randrange(10, 20),
        name=shlex.quote(f"./{rng.choice(NAMES)}"),
        new=shlex.quote(f"{rng.choice(folders)}/{rng.choice(NAMES)}"),
        old=shlex.quote(f"./{rng.choice(sorted(picture) or NAMES)}"),
        mode=rng.choice(["700", "755", "750", "1777"]),
    )


def furnish(rng, ws):
    ws.person("mkdir -p d/e empty; echo 1 > d/e/f; echo 1 > a; ln a twin; ln -s d link; ln -s gone broken")
    for _ in range(4):
        ws.person(operation(rng, ws), check=False)


def differing(a, b):
    return {os.fsencode(p).decode(errors="backslashreplace") for p in {*a, *b} if a.get(p) != b.get(p)}


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("traced", [False, True])
def test_undo_restores_the_tree_exactly_and_can_itself_be_undone(ws, seed, traced):
    rng = random.Random(f"{seed} {traced}")
    furnish(rng, ws)
    pictures = [ws.picture()]
    for _ in range(8):
        command = "; ".join(operation(rng, ws) for _ in range(1 if traced else 3))
        changes = ws.agent(command, traced)
        pictures.append(ws.picture())
        assert set(changes) == differing(*pictures[-2:]), command
        assert not [change for change in changes.values() if change.meanwhile], command
    assert {c.path for c in ws.checkpoints.session_changes()} == differing(pictures[0], pictures[-1])

    left = []
    for to in (rng.randint(5, 8), rng.randint(2, 4), 1):
        ws.restart()
        picture = ws.picture()
        if ws.checkpoints.undo(to).commands:
            left.append(picture)
        assert ws.picture() == pictures[to - 1]
    for picture in reversed(left):
        ws.checkpoints.undo(None)
        assert ws.picture() == picture


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("largest", [1 << 20, 1], ids=["saved", "too large to save"])
def test_whatever_the_person_did_a_forced_undo_loses_nothing(tmp_path, seed, largest):
    rng, ws = random.Random(seed), Workspace(tmp_path, max_file_size=largest)
    furnish(rng, ws)
    for _ in range(6):
        ws.agent(f"{operation(rng, ws)}; {operation(rng, ws)}")
        ws.person(operation(rng, ws), check=False)
    picture = ws.picture()
    plan = ws.checkpoints.undo(rng.randint(1, 3), force=True)
    assert {step.path for step in plan.steps} == differing(picture, ws.picture())
    ws.checkpoints.undo(None)
    assert ws.picture() == picture
    ws.checkpoints.close()


class Killed(BaseException):
    """Nothing in undo catches this, so no clean-up runs, as with SIGKILL."""


def kill_at(step, patch):
    calls = itertools.count(1)

    def dying(real):
        def call(*arguments, **options):
            if ("dir_fd" in options or "dst_dir_fd" in options) and next(calls) == step:
                raise Killed
            return real(*arguments, **options)

        return call

    for name in ("unlink", "rmdir", "mkdir", "rename", "chmod", "chown", "symlink", "mknod"):
        patch.setattr(os, name, dying(getattr(os, name)))


@pytest.mark.parametrize("then", ["again", "taken back"])
def test_an_undo_killed_at_any_step_can_be_finished_or_taken_back(tmp_path, then):
    for step in itertools.count(1):
        (base := tmp_path / str(step)).mkdir()
        ws = Workspace(base, max_file_size=100)
        ws.person(
            "mkdir d shut; echo 1 | tee d/f file edited shut/f; ln -s d link; mkfifo pipe; chmod 555 shut;"
            "mkdir large; seq 100 > large/big"
        )
        before = ws.picture()
        ws.agent("rm -r d file link pipe; mkdir file; echo 2 | tee d file/f edited shut/f; mv large away")
        ws.person("echo mine > edited")
        after = ws.picture()
        with pytest.MonkeyPatch.context() as patch:
            kill_at(step, patch)
            try:
                ws.checkpoints.undo(1, force=True)
                break
            except Killed:
                pass
        ws.restart()
        if then == "again":
            assert ws.checkpoints.undo(1, force=ws.picture() == after).commands == (1,)
            assert ws.picture() == before
        ws.checkpoints.undo(None)
        assert ws.picture() == after
        ws.checkpoints.close()
        shutil.rmtree(ws.root)
    assert step > 20
