"""What checkpoints take on disk, and what hard links cost in time."""

import hashlib
import os
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from bench.figure import Figure
from cockpit.config.scratch import disk_usage
from cockpit.config.settings import Settings
from cockpit.state.wording import size
from cockpit.workspace.effects import Checkpoints

MB = 1 << 20
LOG = 20 * MB
EDITS = 30
TINY_FILES = 100_000
LINKS = 30_000
ROUNDS = 7


def measure() -> list[Figure]:
    return [_appends(), _insertions(), *_sparse(), *_tiny_files(), *_hard_links()]


class _Session:
    def __init__(self, base: Path) -> None:
        settings = Settings()
        self.workspace, self.root = base / "workspace", base / "checkpoints"
        self.workspace.mkdir()
        limits = {"max_file_size": settings.undo_file_size, "max_storage": settings.undo_storage}
        self.checkpoints = Checkpoints(self.root, "bench", self.workspace, **limits)
        self._n = 0

    def run(self, work: Callable[[], object]) -> int:
        """As a command. Returns the number of its changes."""
        self._n += 1
        self.checkpoints.before(self._n)
        work()
        return len(self.checkpoints.after(self._n))


@contextmanager
def _session() -> Iterator[_Session]:
    with tempfile.TemporaryDirectory() as folder:
        session = _Session(Path(folder))
        with closing(session.checkpoints):
            yield session


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _stored(name: str, stored: int, baseline: int, at_most: float) -> Figure:
    return Figure(name, stored / baseline, "×", at_most, f"{size(stored)} against {size(baseline)}")


def _timed(name: str, ours: float, baseline: float, at_most: float) -> Figure:
    return Figure(
        name, ours / baseline, "×", at_most, f"{ours * 1000:.0f} ms against {baseline * 1000:.0f} ms"
    )


def _edited(name: str, place: Callable[[random.Random, int], int]) -> Figure:
    """Random bytes, which no compression helps with."""
    chance = random.Random(0)
    contents = bytearray(chance.randbytes(LOG))
    with _session() as session:
        (log := session.workspace / "log").write_bytes(contents)
        for _ in range(EDITS):
            at = place(chance, len(contents))
            contents[at:at] = chance.randbytes(1000)
            assert session.run(lambda: log.write_bytes(contents)) == 1
        return _stored(name, disk_usage(session.root), len(contents), 1.5)


def _appends() -> Figure:
    return _edited("Thirty appends to 20 MB, to the file", lambda _, length: length)


def _insertions() -> Figure:
    return _edited("Thirty insertions into 20 MB, to the file", random.Random.randrange)


def _sparse() -> list[Figure]:
    with _session() as session:
        with (image := session.workspace / "disk.img").open("wb") as file:
            for place in range(0, 250 * MB, 25 * MB):
                file.seek(place)
                file.write(os.urandom(MB // 2))
            file.truncate(250 * MB)
        blocks = disk_usage(image)
        with image.open("rb") as contents:
            hashing = _seconds(lambda: hashlib.file_digest(contents, "sha256"))
        saving = _seconds(session.checkpoints.warm)
        session.run(image.unlink)
        session.checkpoints.undo(1)
        return [
            _stored(
                "A sparse file of 250 MB in the store, to its blocks", disk_usage(session.root), blocks, 1.5
            ),
            _stored("The same put back by undo", disk_usage(image), blocks, 1.1),
            _timed("Saving it, to hashing it", saving, hashing, 2),
        ]


def _write_files(top: Path, count: int, contents: Callable[[int], str]) -> None:
    for n in range(count):
        folder = top / f"package{n // 1000}" / f"module{n // 20}"
        if n % 20 == 0:
            folder.mkdir(parents=True)
        (folder / f"file{n}.py").write_text(contents(n))


def _tiny_files() -> list[Figure]:
    """A command makes them, so that they are in its record as well as in the tree. The session is open."""
    allowed = sum(2 * len(f"{n}\n") + 200 for n in range(TINY_FILES))
    with _session() as session:
        session.run(lambda: _write_files(session.workspace, TINY_FILES, "{}\n".format))
        name = "100,000 tiny files, to twice their content plus 200 bytes each"
        return [_stored(name, disk_usage(session.root), allowed, 1)]


def _hard_links() -> list[Figure]:
    """As pnpm and uv lay out a project, against the same project made of plain copies."""
    with _session() as linked, _session() as plain:
        cache = linked.root.with_name("cache")
        _write_files(cache, LINKS, lambda n: f"value = {n}\n" * 200)
        subprocess.run(["cp", "-al", cache, linked.workspace], check=True)
        copying = _seconds(lambda: subprocess.run(["cp", "-a", cache, plain.workspace], check=True))

        def write(session: _Session) -> float:
            return _seconds(
                lambda: session.run(lambda: (session.workspace / "notes").write_bytes(os.urandom(9)))
            )

        for session in (linked, plain):
            session.checkpoints.warm()
        once = write(linked)
        assert all(path.stat().st_nlink == 1 for path in cache.rglob("*.py"))
        pairs = [(write(linked), write(plain)) for _ in range(ROUNDS)]
        ours, baseline = (statistics.median(side) for side in zip(*pairs, strict=True))
        return [
            _timed("The first write among 30,000 hard links, to `cp -a` of them", once, copying, 6),
            _timed("Each later write, to one among plain files", ours, baseline, 1.25),
        ]
