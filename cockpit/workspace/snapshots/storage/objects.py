"""File contents by SHA-256, shared by all sessions and processes.

A small file is one blob; a large one is a list of pieces, each a blob that other files and versions share.
A list is stored after its pieces, so an object is whole or absent. Whoever adds or relies on objects holds
the store's lock shared until a journal names them; pruning holds it alone.
"""

import errno
import fcntl
import hashlib
import os
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from io import FileIO
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import msgspec

from cockpit.workspace.entries import Entry
from cockpit.workspace.snapshots.disk import locked, sync
from cockpit.workspace.snapshots.storage import pieces
from cockpit.workspace.snapshots.storage.compression import DamagedFrame, compress, decompress, expand
from cockpit.workspace.snapshots.storage.packs import ROW_SIZE, Blob, Packs
from cockpit.workspace.snapshots.storage.pieces import CHUNK, ZEROS
from cockpit.workspace.snapshots.storage.quota import Quota, StoreFull

IN_MEMORY = 16 << 20
_BATCH = 4 << 20
_ON_TRIAL = 32 << 20
_HELPERS = 3
"""Threads that compress a large file, which is slower than hashing it."""
_HOLE = b""
"""Stands for `ZEROS` in a list."""
_decode_list = msgspec.msgpack.Decoder(tuple[bytes, list[bytes]]).decode


class Damaged(OSError):
    def __init__(self) -> None:
        super().__init__(errno.EIO, "its saved copy is missing or damaged")


class ObjectStore:
    def __init__(self, root: Path, capacity: int = 0, *, only_reading: bool = False) -> None:
        self.root = root
        self.packs = Packs(root / "packs", only_reading=only_reading)
        self.quota = Quota(root, capacity)
        self.loose = root / "objects"
        """Where version 1 kept each object as a file. Those are read and pruned, but never added to."""
        self._has_loose = True
        self._waiting: dict[bytes, Blob] = {}
        self._waiting_size = 0
        self._lock = threading.RLock()

    @contextmanager
    def held(self, *, alone: bool = False) -> Iterator[None]:
        if not self.root.is_dir():
            self.root.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.root.mkdir(mode=0o700, exist_ok=True)
        with locked(self.root / "lock", fcntl.LOCK_EX if alone else fcntl.LOCK_SH):
            with self._lock:
                self.packs.refresh()
                self._has_loose = self.loose.is_dir()
            try:
                yield
                self.commit()
            except BaseException:
                with self._lock, suppress(OSError):
                    self._drop_waiting(keep=0)
                raise

    def close(self) -> None:
        with self._lock:
            self.packs.close()

    def has(self, digest: bytes, size: int) -> bool:
        with self._lock:
            if blob := self._waiting.get(digest):
                return blob.size == size
            if (location := self.packs.find(digest)) and location.size == size:
                with suppress(OSError):
                    return not location.listed or all(map(self._has_piece, self.pieces_of(digest)))
        with suppress(OSError):
            return self._has_loose and os.stat(self._loose_path(digest)).st_size == size
        return False

    def add(self, chunks: Iterable[bytes], size: int) -> tuple[bytes, int]:
        """Stores about `size` bytes, and returns the digest and size of what really came.

        They can be read at once, and survive a kill after `commit`.
        """
        head, chunks = b"", iter(chunks)
        with self._lock:
            if self._waiting_size >= _BATCH:
                self._write_waiting()
            for chunk in chunks:
                if len(head := head + chunk) > pieces.LARGEST:
                    return self._add_in_pieces(chain([head], chunks), size)
            if not self.has(digest := hashlib.sha256(head).digest(), len(head)):
                self._put(digest, Blob(compress(head), len(head)))
            return digest, len(head)

    def commit(self) -> None:
        with self._lock:
            self._write_waiting()
            self.quota.give_back(0)
            self.packs.trim_log()

    def chunks(self, digest: bytes) -> Iterator[bytes]:
        """Raises, at the end if not before, if the object is not what its name says."""
        blob = self._blob(digest)
        if blob is None:
            yield from self._loose_chunks(digest)
        elif not blob.listed:
            yield self._verified(digest, blob)
        else:
            for piece in self._listed(digest, blob):
                yield ZEROS if piece == _HOLE else self._verified(piece, self._blob(piece))

    def write_to(self, file: BinaryIO, digest: bytes) -> None:
        """Fills a new file, which is sparse where the contents allow."""
        pieces.write_with_holes(file, self.chunks(digest))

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
        """Has the object survive a power cut."""
        with self._lock:
            self._write_waiting()
            locations = map(self.packs.find, (digest, *self.pieces_of(digest)))
            if packs := {location.pack for location in locations if location}:
                self.packs.sync(packs)
            else:
                sync(self._loose_path(digest))

    def room(self) -> int:
        with self._lock:
            return self.quota.room()

    def pieces_of(self, digest: bytes) -> set[bytes]:
        """The other blobs that an object needs."""
        with self._lock:
            found = self._waiting.get(digest) or self.packs.find(digest)
            blob = self._blob(digest) if found and found.listed else None
        return set(self._listed(digest, blob)) - {_HOLE} if blob else set()

    def _add_in_pieces(self, chunks: Iterable[bytes], expected: int) -> tuple[bytes, int]:
        # One that may not fit waits in memory, or its first part would take the room of all smaller files.
        on_trial = expected > min(self.quota.room(), self.quota.room_on_disk()) - self._waiting_size
        others, others_size = len(self._waiting), self._waiting_size
        whole, size, names = hashlib.sha256(), 0, list[bytes]()
        helpers = ThreadPoolExecutor(_HELPERS)
        try:
            for batch in pieces.cut(chunks):
                named = [
                    (_HOLE if piece is ZEROS else hashlib.sha256(piece).digest(), piece) for piece in batch
                ]
                new = {name: piece for name, piece in named if name != _HOLE and not self._has_piece(name)}
                frames = (helpers.map if expected > CHUNK else map)(compress, new.values())
                for name, piece in named:
                    whole.update(piece)
                    size += len(piece)
                    names.append(name)
                for (name, piece), frame in zip(new.items(), frames, strict=True):
                    self._put(name, Blob(frame, len(piece)))
                if on_trial and self._waiting_size - others_size > _ON_TRIAL:
                    self.quota.take(expected - size, self._waiting_size)
                    self.quota.give_back(expected - size)
                    on_trial = False
                if not on_trial and self._waiting_size >= _BATCH:
                    self._write_waiting()
                    others = others_size = 0
            if not self.has(digest := whole.digest(), size):
                listing = msgspec.msgpack.encode((_check_of(digest, names), names))
                self._put(digest, Blob(compress(listing), size, listed=True))
        except (StoreFull, OSError):
            self._drop_waiting(keep=others)
            raise
        finally:
            helpers.shutdown()
        return digest, size

    def _has_piece(self, digest: bytes) -> bool:
        return digest in self._waiting or self.packs.find(digest) is not None

    def _put(self, digest: bytes, blob: Blob) -> None:
        self.quota.take(len(blob.data) + ROW_SIZE, self._waiting_size)
        self._waiting[digest] = blob
        self._waiting_size += len(blob.data) + ROW_SIZE

    def _write_waiting(self) -> None:
        if self._waiting:
            self.packs.write(self._waiting)
            self._waiting, self._waiting_size = {}, 0

    def _drop_waiting(self, keep: int) -> None:
        size = sum(len(self._waiting.pop(name).data) + ROW_SIZE for name in list(self._waiting)[keep:])
        self._waiting_size -= size
        self.quota.give_back(size)

    def _blob(self, digest: bytes) -> Blob | None:
        with self._lock:
            if blob := self._waiting.get(digest):
                return blob
            location = self.packs.find(digest)
            return self.packs.read(location) if location else None

    def _verified(self, digest: bytes, blob: Blob | None) -> bytes:
        with suppress(DamagedFrame):
            if blob:
                data = decompress(blob.data) if len(blob.data) < blob.size else blob.data
                if hashlib.sha256(data).digest() == digest:
                    return data
        raise self._damaged(digest)

    def _listed(self, digest: bytes, blob: Blob) -> list[bytes]:
        """A hash ties the list to its object, so checking each piece checks the whole."""
        with suppress(DamagedFrame, msgspec.DecodeError):
            check, names = _decode_list(expand(blob.data))
            if check == _check_of(digest, names):
                return names
        raise self._damaged(digest)

    def _damaged(self, digest: bytes) -> Damaged:
        with self._lock:
            self.packs.discard(digest)
        return Damaged()

    def _loose_path(self, digest: bytes) -> Path:
        name = digest.hex()
        return self.loose / name[:2] / name[2:]

    def _loose_chunks(self, digest: bytes) -> Iterator[bytes]:
        check = hashlib.sha256()
        with FileIO(self._loose_path(digest)) as file:
            while chunk := file.read(CHUNK):
                check.update(chunk)
                yield chunk
        if check.digest() != digest:
            raise Damaged


def _check_of(digest: bytes, names: list[bytes]) -> bytes:
    return hashlib.sha256(msgspec.msgpack.encode((digest, names))).digest()
