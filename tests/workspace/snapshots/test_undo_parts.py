"""Taking back one command, one path or one hunk."""

import itertools
import random
import subprocess
from pathlib import Path

import pytest

from cockpit.protocol.errors import CockpitError
from cockpit.protocol.values import Part
from cockpit.workspace.effects import UndoConflict
from cockpit.workspace.snapshots.changes.merge import merge_text
from tests.support.workspaces import GIT, Workspace
from tests.workspace.snapshots.test_undo_properties import Killed, furnish, kill_at, operation


def words(ws, name="f"):
    return [line for line in ws.read(name).split() if not line.isdigit()]


def test_merges_agree_with_gits(tmp_path):
    rng, conflicts = random.Random(1), 0
    base = [b"%d\r\n" % n for n in range(14)]
    for _ in range(150):
        sides = [list(base), list(base), list(base)]
        for side in (sides[0], sides[2]):
            for at in sorted(rng.sample(range(15), 2), reverse=True):
                side[at : at + rng.randrange(2)] = [b"%d%c\n" % (at, rng.choice(b"ab"))] * rng.randrange(2)
        texts = [b"".join(side) for side in sides]
        for name, text in zip("obt", texts, strict=True):
            (tmp_path / name).write_bytes(text)
        git = subprocess.run(["git", "merge-file", "-p", *"obt"], cwd=tmp_path, capture_output=True)
        merged, clean = merge_text(texts[1], texts[0], texts[2])
        assert clean == (git.returncode == 0), texts
        assert merged == git.stdout or not clean
        conflicts += not clean
    assert 20 < conflicts < 130


@pytest.mark.parametrize("seed", range(8))
def test_any_order_of_parts_and_full_undos_leaves_exactly_the_rest(ws, seed):
    """Each edit has lines of its own, so what must stand is known without a merge."""
    rng = random.Random(seed)
    ws.person("seq 100 | tee f > g")
    lines, standing = rng.sample(range(5, 100, 9), 11), {}

    def edit(n):
        name, line = rng.choice("fg"), lines.pop()
        standing[name, line] = n
        return f"sed -i 's/^{line}$/w{line}\\n0/' {name}"

    def check():
        for name in "fg":
            assert words(ws, name) == [f"w{line}" for file, line in sorted(standing) if file == name]
            diff = (file := ws.checkpoints.changes.file(name, None)) and file.change.diff
            added = [line[1:] for line in (diff or "").split() if line.startswith("+w")]
            assert added == [f"w{key[1]}" for key in sorted(standing) if key[0] == name and standing[key]]

    for n in range(1, 5):
        ws.agent(f"{edit(n)}; {edit(n)}")
    ws.person(edit(0))
    mine, past = dict(standing).popitem()[0], []
    for _ in range(4):
        agents = sorted(key for key in standing if standing[key])
        if not agents:
            break
        past.append(dict(standing))
        name, _ = key = rng.choice(agents)
        in_file = [each for each in agents if each[0] == name]
        from_here = [each for each in agents if standing[each] >= standing[key]]
        to, gone = rng.choice(
            [
                (Part(standing[key]), [each for each in agents if standing[each] == standing[key]]),
                (Part(path=name), in_file),
                *[(Part(path=name, hunk=in_file.index(key) + 1), [key])] * 2,
                *[(standing[key], from_here)] * 2 * all(each[0] != mine[0] for each in from_here),
            ]
        )
        ws.restart()
        ws.checkpoints.undo(to)
        standing = {key: n for key, n in standing.items() if key not in gone}
        check()
    for standing in reversed(past):  # noqa: B007
        ws.checkpoints.undo(None)
        check()


@pytest.mark.parametrize("part", [Part(1), Part(path="f", hunk=1)])
def test_a_later_full_undo_neither_conflicts_nor_brings_the_part_back(ws, part):
    ws.person("seq 40 > f")
    before = ws.picture()
    for command in ("sed -i s/^2$/one/ f", "sed -i s/^20$/two/ f; chmod +x f", "sed -i s/^38$/three/ f"):
        ws.agent(command)
    plan = ws.checkpoints.undo(part)
    assert (plan.commands, plan.steps[0].merges, words(ws)) == ((1,), True, ["two", "three"])
    ws.agent("sed -i s/^10$/four/ f")
    assert (ws.checkpoints.undo(3).commands, words(ws)) == ((3, 4), ["two"])
    assert (ws.checkpoints.undo(1).commands, ws.picture()) == ((2,), before)


def test_the_persons_saves_between_commands_stay(ws):
    ws.person("mkdir d; seq 30 | tee d/f > other")
    ws.agent("sed -i s/^2$/one/ d/f other; mkdir d/new; touch d/new/x dd")
    ws.person("sed -i s/^10$/mine/ d/f")
    ws.agent("sed -i s/^20$/two/ d/f")
    ws.person("echo too >> d/f")
    assert ws.checkpoints.undo(Part(path="d")).commands == (2,)
    assert (words(ws, "d/f"), words(ws, "other")) == (["mine", "too"], ["one"])
    assert set(ws.picture()) == {"d", "d/f", "dd", "other"}
    assert ws.checkpoints.undo(Part(path="d")).steps == ()


def test_a_file_comes_back_with_its_folders_and_without_its_neighbours(ws):
    ws.person("mkdir -p d/e; chmod 750 d; echo 1 | tee d/e/é > d/g")
    before = ws.picture()
    ws.agent("rm -r d")
    ws.checkpoints.undo(Part(path="d/e/é"))
    assert ws.picture() == {path: entry for path, entry in before.items() if path != "d/g"}
    ws.restart()
    assert [change.path for change in ws.checkpoints.session_changes()] == ["d/g"]
    ws.checkpoints.undo(1)
    assert ws.picture() == before


@pytest.mark.parametrize(
    "first, later",
    [
        ("sed -i s/^5$/a/ f", "sed -i s/^a$/b/ f"),
        ("sed -i s/^5$/a/ f", "sed -i s/^6$/b/ f"),
        ("sed -i s/^5$/a/ f", "mv f g"),
        ("rm f", "echo new > f"),
        ("printf '\\0' >> f", "sed -i s/^1$/b/ f"),
        ("ln -sf a f", "ln -sf b f"),
    ],
)
def test_a_conflict_changes_nothing(ws, first, later):
    ws.person("seq 9 > f")
    ws.agent(f"{first}; touch innocent")
    ws.agent(later)
    picture = ws.picture()
    with pytest.raises(UndoConflict) as refusal:
        ws.checkpoints.undo(Part(1))
    assert ([each.path for each in refusal.value.plan.conflicts], ws.picture()) == (["f"], picture)
    ws.checkpoints.undo(Part(1), force=True)
    assert ws.read("f").split() == list("123456789")
    ws.checkpoints.undo(None)
    assert ws.picture() == picture


def test_force_overwrites_only_the_lines_in_conflict_and_keeps_a_copy(ws):
    ws.person("seq 30 > f")
    ws.agent("sed -i s/^5$/a/ f")
    ws.person("sed -i 's/^a$/mine/; s/^20$/far/' f")
    theirs = ws.read("f")
    plan = ws.checkpoints.undo(Part(path="f"), force=True)
    assert (words(ws), Path(plan.copies, "f").read_text()) == (["far"], theirs)


def test_what_cannot_be_meant_is_refused(ws):
    ws.person(f"seq 30 > f; {GIT} init -q")
    ws.agent("sed -i s/^5$/a/ f; git add f")
    version = ws.checkpoints.changes.file("f", None).version
    ws.agent("sed -i 1d f")
    for part, why in [
        (Part(path="f", hunk=1, version=version), "has changed since"),
        (Part(path="f", hunk=2), "has no hunk 2"),
        (Part(path="g"), "has not changed g"),
        (Part(path=".git/index"), "only goes back as a whole"),
    ]:
        with pytest.raises(CockpitError, match=why):
            ws.checkpoints.undo(part)


def test_a_commit_that_a_later_one_rests_on_stays(ws):
    ws.person(f"{GIT} init -q; {GIT} commit -q --allow-empty -m start")
    for name in "ab":
        ws.agent(f"echo {name} > {name}; git add {name}; {GIT} commit -qm {name}")
    (left,) = ws.checkpoints.undo(Part(1)).lost
    assert (left.path, "another command" in left.why, "a" in ws.picture()) == (".git", True, False)
    ws.person("git fsck --strict && git show HEAD:a HEAD:b")
    ws.checkpoints.undo(1)
    ws.person('git fsck --strict && test $(git rev-list --count HEAD) = 1 && test -z "$(git status -s)"')


@pytest.mark.parametrize("seed", range(10))
def test_after_any_command_is_taken_back_a_full_undo_still_reaches_the_start(ws, seed):
    rng = random.Random(seed)
    furnish(rng, ws)
    start = ws.picture()
    for _ in range(6):
        ws.agent(f"{operation(rng, ws)}; {operation(rng, ws)}")
    for n in rng.sample(range(1, 7), 3):
        picture = ws.picture()
        try:
            ws.checkpoints.undo(Part(n))
        except UndoConflict:
            assert ws.picture() == picture
    ws.checkpoints.undo(1)
    assert ws.picture() == start


@pytest.mark.parametrize("then", ["again", "taken back"])
def test_killed_at_any_step_it_can_be_finished_or_taken_back(tmp_path, then):
    for step in itertools.count(1):
        (base := tmp_path / str(step)).mkdir()
        ws = Workspace(base)
        ws.person("seq 30 | tee f > g")
        ws.agent("sed -i s/^2$/one/ f g; touch new")
        ws.agent("sed -i s/^20$/two/ f g; touch other")
        ws.checkpoints.undo(Part(path="other"))
        after = ws.picture()
        with pytest.MonkeyPatch.context() as patch:
            kill_at(step, patch)
            try:
                ws.checkpoints.undo(Part(1))
                break
            except Killed:
                pass
        ws.restart()
        if then == "again":
            ws.checkpoints.undo(Part(1))
            assert (words(ws), words(ws, "g"), set(ws.picture())) == (["two"], ["two"], {"f", "g"})
        elif ws.picture() == after:
            continue
        ws.checkpoints.undo(None)
        assert ws.picture() == after
        ws.checkpoints.close()
    assert step > 6
