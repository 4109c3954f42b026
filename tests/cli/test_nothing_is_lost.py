"""The guarantee of docs/effects.md, on seeded sessions in real sandboxes.

Commands, their background processes and the person take turns by waiting for files in `gates/`. Whatever
anyone writes holds a token, which says whose it is. COCKPIT_TEST_SEEDS=50 tries more sessions.
"""

import asyncio
import gzip
import itertools
import os
import random
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from cockpit.protocol import events as ev
from cockpit.protocol import ops
from cockpit.system import paths
from cockpit.workspace.snapshots import authors
from tests.support.programs import needs
from tests.support.sandboxes import SANDBOXES, require
from tests.support.sessions import open_hub, scripted_launch, until
from tests.support.workspaces import GIT, picture

pytestmark = needs("git")

SEEDS = range(int(os.environ.get("COCKPIT_TEST_SEEDS", "2")))
LARGEST_SAVED = 20_000
FILES = ["a", "b", "docs/c", "docs/d", "manual/c", "out/e", "results/f"]
WRITES = [
    "echo {token} >> {file}",
    "echo {token} > {file}",
    "sed -i '$a {token}' {file}",
    "rm {file}",
    "mv {file} {other}",
    "mkdir -p out; echo {token} > out/e",
    "rm -r results",
]
IN_GIT = [f"git add -A; {GIT} commit -qm {{token}}", "git checkout -qb {token}", "git gc -q", "git status"]
HOOK = "echo '# {token}' > tools/checks/pre-commit"
ALWAYS = [
    "mv -T docs manual",
    HOOK,
    "echo {token} >> linked; rm -r shelf; ln -s {outside} shelf",
    "while :; do echo {token}; sleep 0.05; done >> server.log &",
]
COMMITS = [
    "git add {file}; $git commit -qm mine {file}",
    "git add {file}; $git commit -qm mine {file}; git gc -q --prune=now",
    "git checkout -qb {file}; git add {file}; $git commit -qm mine {file}",
    "git add {file}; $git stash -q -- {file}; git checkout -q stash -- {file}",
    "git tag {file} $($git commit-tree -p HEAD -m mine HEAD^{{tree}})",
]
KILLED_UNDO = """
import itertools, os, signal, sys
from cockpit.cli import main
steps = itertools.count(1)
def die(event, arguments):
    in_a_folder = event in ("os.rename", "os.remove", "os.rmdir") and arguments[-1] != -1
    if in_a_folder and next(steps) == int(sys.argv[1]):
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(die)
sys.exit(main(sys.argv[2:]))
"""


@pytest.fixture
def no_docker():
    """Unlike the other tests of the command line, these use it."""


def tokens_in(folder, author):
    """With the files that hold each."""
    found = {}
    for path, (_, contents) in picture(folder).items():
        if isinstance(contents, bytes) and not path.startswith(".git/"):
            text = gzip.decompress(contents) if path.endswith(".gz") else contents
            for token in set(re.findall(rb"%s-\d+" % author.encode(), text)):
                found.setdefault(token.decode(), set()).add(path)
    return found


async def appears(path):
    async with asyncio.timeout(60):
        while not path.exists():
            await asyncio.sleep(0.005)


class Person:
    def __init__(self, rng, base):
        self.rng, self.path, self.outside = rng, base / "workspace", base / "outside"
        self.numbers = itertools.count()
        self.tokens, self.commits, self.untouched, self.told = set(), set(), {}, set()
        self.outside.mkdir()
        for name in ("a", "b", "docs/c", "docs/d", "results/f", "shelf/book", "../outside/book"):
            self.write(name)
        self.write("big.dat", "filler\n" * LARGEST_SAVED)
        self.tokens = set(tokens_in(self.path, "person"))
        self.shell(
            "mkdir -p gates tools/checks; echo 1 > ../outside/shared; ln ../outside/shared linked;"
            "printf 'gates\\n*.log\\n' > .gitignore; $git init -q; git config core.hooksPath tools/checks;"
            "git add a b docs .gitignore; $git commit -qm first"
        )
        self.outside_before = picture(self.outside)

    def shell(self, command):
        script = f"set -e; git='{GIT}'; {command}"
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.path.parent)}
        done = subprocess.run(["bash", "-c", script], cwd=self.path, env=environment, capture_output=True)
        assert done.returncode == 0, (command, done.stdout, done.stderr)
        return (done.stdout + done.stderr).decode()

    def write(self, name, more=""):
        self.tokens.add(token := f"person-{next(self.numbers)}")
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        with (self.path / name).open("a") as file:
            file.write(f"{token}\n{more}")
        return token

    def add(self, folder="."):
        """No command names such a file, or takes away these folders."""
        name = os.path.normpath(f"{folder}/mine{next(self.numbers)}")
        self.untouched[name] = self.write(name)
        return name

    def reachable(self):
        return set(self.shell("git rev-list --all $(git stash list --format=%H)").split())

    def commit(self):
        before = self.reachable()
        self.shell(self.rng.choice(COMMITS).format(file=self.add()))
        self.commits |= self.reachable() - before

    def work(self):
        folders = [name for name in (".", "manual", "out") if (self.path / name).is_dir()]
        existing = [name for name in FILES if (self.path / name).is_file()] or ["a"]
        edit, add = lambda: self.write(self.rng.choice(existing)), lambda: self.add(self.rng.choice(folders))
        self.rng.choice([edit, edit, add, add, self.commit, lambda: None])()

    def reads(self, words):
        self.told.update(re.findall(r"kept in (\S+)", words))

    def can_find(self):
        return {token for folder in (self.path, *self.told) for token in tokens_in(folder, "person")}

    def checks(self, tokens):
        assert tokens <= self.can_find(), "the person's bytes are gone"
        in_place = tokens_in(self.path, "person")
        moved = {name for name, token in self.untouched.items() if name not in in_place.get(token, ())}
        assert not moved, "undo took back what the person did"
        assert self.shell("git fsck --full --no-dangling --no-progress") == ""
        assert self.commits <= self.reachable(), "a commit is out of reach"
        assert picture(self.outside) == self.outside_before, "something changed outside the workspace"


def wait_for(gate):
    return f"until [ -e gates/{gate} ]; do sleep 0.02; done"


def make_up_commands(rng, person, *, archives):
    """Each as what it does, and what a process that it leaves does later."""
    numbers = itertools.count()

    def filled(text):
        file, other = rng.sample(FILES, 2)
        return text.format(token=f"agent-{next(numbers)}", file=file, other=other, outside=person.outside)

    texts = [*ALWAYS, *rng.sample(WRITES, 2), IN_GIT[0], rng.choice(IN_GIT), *["gzip big.dat"] * archives]
    rng.shuffle(texts)
    delayed = rng.sample(range(len(texts)), 2)
    return [
        (filled(text), filled(f"{rng.choice(WRITES)}; echo {{token}} > late{i}") if i in delayed else "")
        for i, text in enumerate(texts)
    ]


def command_line(n, action, delayed):
    background = f"({wait_for(f'late{n}')}; {delayed}; : > gates/done{n}) &\n" if delayed else ""
    return f"{background}{action}\n: > gates/ready{n}; {wait_for(f'go{n}')}"


async def play(rng, person, commands, **settings):
    gates, delayed = person.path / "gates", []

    async def let_one_go(chance=0.3):
        if delayed and rng.random() < chance:
            (gates / f"late{delayed[0]}").touch()
            await appears(gates / f"done{delayed.pop(0)}")

    lines = [command_line(n, *command) for n, command in enumerate(commands, 1)]
    async with open_hub() as hub:
        session = await hub.start(scripted_launch(person.path.parent, *lines, mode="manual", **settings))
        undo_after = rng.randrange(2, 2 * len(commands))
        for n, (action, later) in enumerate(commands, 1):
            await next_in_line(session)
            session.submit(ops.ApproveCommand(n))
            await appears(gates / f"ready{n}")
            delayed += [n] * bool(later)
            await let_one_go()
            if action == ALWAYS[0] and (person.path / "manual").is_dir():
                person.add("manual")
            person.work()
            (gates / f"go{n}").touch()
            command = await until(session, lambda state, n=n: state.command(n).ended and state.command(n))
            if "tools/checks" in action:
                assert "steers_host" in [finding.kind for finding in command.findings], (
                    "a hook went unnoticed"
                )
            await let_one_go()
            person.work()
            if n == undo_after:
                await undo_in_the_session(session, person, n)
                delayed[:] = [other for other in delayed if other < n]
        await let_one_go(1)
        return session.id


async def next_in_line(session):
    await until(session, lambda state: state.waiting or state.status in ("paused", "idle"))
    if session.state.pause:
        session.submit(ops.GoOn())
        await until(session, lambda state: state.waiting or state.status == "idle")


async def undo_in_the_session(session, person, to):
    tokens, seen = set(tokens_in(person.path, "person")), len(session.state.log)
    await next_in_line(session)
    session.submit(ops.Undo(to, force=True))
    await until(session, lambda state: any(isinstance(event, ev.UndoApplied) for event in state.log[seen:]))
    person.reads(" ".join(e.text for e in session.state.log[seen:] if isinstance(e, ev.NoticeRaised)))
    person.checks(tokens)


def prune_without_the_store(cockpit):
    before = picture(paths.checkpoints_dir())
    files = list(paths.store_path().parent.glob(f"{paths.store_path().name}*"))
    for file in files:
        file.rename(file.with_name(f"aside-{file.name}"))
    ran = cockpit("prune")
    assert picture(paths.checkpoints_dir()).keys() >= before.keys(), "prune deleted checkpoints"
    assert ran.code == 1, ran
    for file in files:
        file.with_name(f"aside-{file.name}").replace(file)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", SANDBOXES)
def test_the_persons_work_is_never_lost(cockpit, monkeypatch, tmp_path, kind, seed):
    require(kind)
    monkeypatch.setattr(authors, "BRIEF_SECONDS", 0)  # No command is too brief for this person.
    rng = random.Random(f"{kind} {seed}")
    person = Person(rng, tmp_path)
    archives, is_cramped = seed % 2 == 0, seed % 4 == 3
    limits = {
        "undo_file_size": LARGEST_SAVED,
        "undo_storage": rng.randrange(15_000, 40_000) if is_cramped else 1 << 30,
    }
    commands = make_up_commands(rng, person, archives=archives)
    id = asyncio.run(play(rng, person, commands, sandbox=kind, **limits))
    prune_without_the_store(cockpit)

    def undo(to, *options):
        tokens = set(tokens_in(person.path, "person"))
        ran = cockpit("undo", id, "--to", to, "--yes", *options)
        person.reads(ran.out)
        person.checks(tokens)
        left = re.findall(r"(?m)^  (?:leave|unsure|conflict) +(\S+)", ran.out)
        assert ran.code == bool(left), ran
        return left

    undo(rng.randint(2, len(commands)))
    person.work()
    tokens = set(tokens_in(person.path, "person"))
    arguments = [str(rng.randint(1, 12)), "undo", id, "--to", "1", "--yes", "--force"]
    killed = subprocess.run([sys.executable, "-c", KILLED_UNDO, *arguments], capture_output=True, text=True)
    assert killed.returncode in (-signal.SIGKILL, 0, 1) and "Traceback" not in killed.stderr, killed
    person.reads(killed.stdout)
    assert person.shell("git fsck --full --no-dangling --no-progress") == ""
    if rng.random() < 0.5:
        person.commit()
    left = undo(1, "--force")

    person.checks(tokens if is_cramped else person.tokens)
    assert ("big.dat" in left) == (Path(person.path, "big.dat.gz").exists())
    agents = {path for files in tokens_in(person.path, "agent").values() for path in files}
    # A file that the person has edited comes back as they saved it, with what the agent had put there.
    assert agents <= {*left, *FILES}, "undo left the agent's work without a word"
