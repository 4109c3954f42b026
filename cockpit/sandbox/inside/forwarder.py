"""Relays a loopback port in the sandbox to the proxy's unix socket.

Docker runs this file's text with whatever Python 3 the image has, so it stands alone.
"""

import contextlib
import os
import socket
import sys
import threading


def listen(port: int) -> socket.socket:
    listener = socket.socket()
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.bind(("127.0.0.1", port))
    listener.listen(128)
    return listener


def serve(listener: socket.socket, path: str) -> None:
    while True:
        with contextlib.suppress(ConnectionError):
            threading.Thread(target=_relay, args=(listener.accept()[0], path), daemon=True).start()


def _relay(client: socket.socket, path: str) -> None:
    with client, socket.socket(socket.AF_UNIX) as proxy, contextlib.suppress(OSError):
        proxy.connect(path)
        upward = threading.Thread(target=_copy, args=(client, proxy), daemon=True)
        upward.start()
        _copy(proxy, client)
        upward.join()


def _copy(source: socket.socket, target: socket.socket) -> None:
    with contextlib.suppress(OSError):
        for data in iter(lambda: source.recv(65536), b""):
            target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def _detach(port: int, path: str) -> None:
    """Prints the pid of a forwarder that listens already. Fails if the proxy cannot be reached."""
    with socket.socket(socket.AF_UNIX) as proxy:
        proxy.connect(path)
    listener = listen(port)
    pid = os.fork()
    if pid:
        print(pid)
        return
    for descriptor in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    serve(listener, path)


if __name__ == "__main__":
    _detach(int(sys.argv[1]), sys.argv[2])
