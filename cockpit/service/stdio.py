"""Standard input and output as a socket."""

import os
import socket
import threading
from contextlib import suppress


def copy_stdio(peer: socket.socket) -> threading.Thread:
    """Threads do the copying, since these streams may be pipes, files, or one and the same socket.

    The one returned ends once the other side has closed and all that it sent is out, or nobody reads that.
    """

    def copy_in() -> None:
        with suppress(OSError):
            while data := os.read(0, 1 << 16):
                peer.sendall(data)
        with suppress(OSError):
            peer.shutdown(socket.SHUT_WR)

    def copy_out() -> None:
        with suppress(OSError), open(1, "wb", closefd=False) as output:
            while data := peer.recv(1 << 16):
                output.write(data)
                output.flush()
        with suppress(OSError):
            peer.shutdown(socket.SHUT_RDWR)

    threading.Thread(target=copy_in, daemon=True).start()
    (copying := threading.Thread(target=copy_out, daemon=True)).start()
    return copying
