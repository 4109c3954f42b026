"""Each live session has a unix socket, named by its id. Only the user's own processes may use it.

The sockets lie in Cockpit's data folder, which every sandbox hides.
"""

import os
import resource
import socket
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cockpit.system import paths
from cockpit.system.processes import RLIMIT_LOCKS, tag_in


def folder() -> Path:
    return paths.data_dir() / "sockets"


def session_ids() -> list[str]:
    """A service that was killed leaves its sockets behind. One that is slow or refuses still counts."""
    try:
        return sorted(filter(_is_served, os.listdir(folder())))
    except FileNotFoundError:
        return []


def _is_served(session: str) -> bool:
    try:
        if connection := connect(session):
            connection.close()
    except BlockingIOError:
        return True
    return connection is not None


def identity(session: str) -> tuple[int, int] | None:
    try:
        status = os.lstat(folder() / session)
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_ctime_ns


def listen(session: str) -> socket.socket:
    """For the holder of that session, so whatever has the name is stale."""
    folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    folder().chmod(0o700)
    remove(session)
    with _address(session) as address:
        return socket.create_server(address, family=socket.AF_UNIX)


def remove(session: str) -> None:
    with suppress(OSError):
        (folder() / session).unlink()


def connect(session: str) -> socket.socket | None:
    """None if no service has that session. Raises BlockingIOError if it has long taken no connection."""
    if not session.isalnum():
        return None
    connection = socket.socket(socket.AF_UNIX)
    connection.setblocking(False)
    try:
        with _address(session) as address:
            connection.connect(address)
    except OSError as error:
        connection.close()
        if isinstance(error, BlockingIOError):
            raise
        return None
    return connection


def why_refused(peer: socket.socket) -> str:
    """On `host` nothing hides the socket. But every command carries a limit that it cannot raise again."""
    if sys.platform != "linux":
        return ""
    pid, uid, _ = struct.unpack("3i", peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    if uid != os.geteuid():
        return "Only the user who started a session can reach it."
    try:
        limits = Path(f"/proc/{pid}/limits").read_bytes()
    except OSError:
        return "Cockpit cannot see which process is asking, so it refuses."
    if tag_in(limits) not in (None, resource.getrlimit(RLIMIT_LOCKS)[1]):
        return "A command that an agent runs cannot reach a session. Use your own terminal."
    return ""


@contextmanager
def _address(session: str) -> Iterator[str]:
    """A deep folder does not fit in a socket's address, but its descriptor's name does."""
    descriptor = os.open(folder(), os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{descriptor}/{session}" if sys.platform == "linux" else str(folder() / session)
    finally:
        os.close(descriptor)
