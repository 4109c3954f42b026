"""File contents by SHA-256, shared by all sessions and processes.

An object appears by rename, so it is whole or absent. Whoever adds or relies on objects holds the store's
lock shared until a journal names them; pruning holds it alone.
"""

import errno
import fcntl
import hashlib
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path

from cockpit.effects.entries import Entry

CHUNK = 1 << 20
IN_MEMORY = 16 << 20
_RESERVE = 128 << 20
_USAGE_WIDTH = 20


class StoreFull(Exception):
    pass


@contextmanager
def locked(path: Path, how: int) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, how)
        yield descriptor
    finally:
        os.close(descriptor)


class ObjectStore:
    def __init__(self, root: Path, capacity: int = 0) -> None:
        self.root = root
        self.capacity = capacity
        self._objects = str(root / "objects")

    @contextmanager
    def held(self, *, alone: bool = False) -> Iterator[None]:
        if not self.root.is_dir():
            self.root.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.root.mkdir(mode=0o700, exist_ok=True)
        with locked(self.root / "lock", fcntl.LOCK_EX if alone else fcntl.LOCK_SH):
            yield

    def has(self, digest: bytes, size: int) -> bool:
        try:
            return os.stat(self._path(digest)).st_size == size
        except OSError:
            return False

    def add(self, chunks: Iterable[bytes], size: int) -> tuple[bytes, int]:
        """Stores about `size` bytes, and returns the digest and size of what really came."""
        disk = os.statvfs(self.root)
        # Checkpoints must not be what fills the disk: the journal, the log and the person need the rest.
        reserve = min(_RESERVE, disk.f_blocks * disk.f_frsize // 4)
        if disk.f_blocks and disk.f_bavail * disk.f_frsize - size < reserve:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        self._charge(size)
        written, digest = 0, hashlib.sha256()
        temporary = f"{self._objects}/new-{secrets.token_hex(8)}"
        try:
            with open(self._create(temporary), "wb") as file:
                for chunk in chunks:
                    digest.update(chunk)
                    written += file.write(chunk)
            self._publish(temporary, self._path(digest.digest()))
        except BaseException:
            with suppress(OSError):
                os.unlink(temporary)
            with suppress(OSError):
                self._charge(-size)
            raise
        return digest.digest(), written

    def chunks(self, digest: bytes) -> Iterator[bytes]:
        """Raises at the end if the object is not what its name says."""
        check = hashlib.sha256()
        with FileIO(self._path(digest)) as file:
            while chunk := file.read(CHUNK):
                check.update(chunk)
                yield chunk
        if check.digest() != digest:
            raise OSError(errno.EIO, "its saved copy is damaged")

    def contents(self, entry: Entry | None) -> bytes | None:
        """A saved file that is small enough to hold in memory."""
        if entry is None or not entry.is_file or entry.unsaved or entry.size > IN_MEMORY:
            return None
        try:
            return b"".join(self.chunks(entry.content))
        except OSError:
            return None

    def intact(self, digest: bytes) -> bool:
        try:
            for _ in self.chunks(digest):
                pass
        except OSError:
            return False
        return True

    def flush(self, digest: bytes) -> None:
        with FileIO(self._path(digest)) as file:
            os.fsync(file.fileno())

    def room(self) -> int:
        with locked(self.root / "usage", fcntl.LOCK_SH) as counter:
            return self.capacity - _read_usage(counter)

    def sweep(self, wanted: set[bytes]) -> int:
        """Deletes all other objects and recounts the usage. Returns the bytes freed."""
        names = {digest.hex() for digest in wanted}
        freed = kept = 0
        for folder, _, files in os.walk(self._objects):
            for name in files:
                size = os.lstat(path := f"{folder}/{name}").st_size
                if os.path.basename(folder) + name in names:
                    kept += size
                else:
                    os.unlink(path)
                    freed += size
        with locked(self.root / "usage", fcntl.LOCK_EX) as counter:
            _write_usage(counter, kept)
        return freed

    def _path(self, digest: bytes) -> str:
        name = digest.hex()
        return f"{self._objects}/{name[:2]}/{name[2:]}"

    def _create(self, path: str) -> int:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        try:
            return os.open(path, flags, 0o600)
        except FileNotFoundError:
            os.makedirs(self._objects, 0o700, exist_ok=True)
            return os.open(path, flags, 0o600)

    @staticmethod
    def _publish(temporary: str, path: str) -> None:
        try:
            os.rename(temporary, path)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
            os.rename(temporary, path)

    def _charge(self, size: int) -> None:
        # Charged before the write, so a kill can only overstate the usage.
        with locked(self.root / "usage", fcntl.LOCK_EX) as counter:
            usage = _read_usage(counter) + size
            if size > 0 and usage > self.capacity:
                raise StoreFull
            _write_usage(counter, max(usage, 0))


def _read_usage(counter: int) -> int:
    text = os.pread(counter, _USAGE_WIDTH, 0)
    return int(text) if text.isdigit() else 0


def _write_usage(counter: int, usage: int) -> None:
    os.pwrite(counter, b"%0*d" % (_USAGE_WIDTH, usage), 0)
