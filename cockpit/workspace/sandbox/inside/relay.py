"""Joins its standard streams to a Unix socket. An outside agent starts it as its MCP server.

It is trusted with nothing: the agent could as well use the socket itself. It is run as a copy, so it stands
alone.
"""

import os
import socket
import sys
import threading


def main(path: str) -> None:
    cockpit = socket.socket(socket.AF_UNIX)
    cockpit.connect(path)

    def send() -> None:
        while data := os.read(0, 1 << 16):
            cockpit.sendall(data)
        cockpit.shutdown(socket.SHUT_WR)

    threading.Thread(target=send, daemon=True).start()
    while data := cockpit.recv(1 << 16):
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main(sys.argv[1])
