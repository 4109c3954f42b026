"""Makes sockets in the sandbox's network and hands them to Cockpit, which listens or connects with them.

No traffic passes through here, so a command that kills this process breaks no connection.
Docker runs this file's text with whatever Python 3 the image has, so it stands alone.
"""

import array
import contextlib
import errno
import json
import os
import socket
import struct
import sys

_NEW_ROUTE, _REQUEST, _ACKNOWLEDGE, _CREATE = 24, 0x1, 0x4, 0x400
_LOCAL_TABLE, _STATIC, _HOST_SCOPE, _LOCAL_ROUTE = 255, 4, 254, 2
_DESTINATION, _INTERFACE, _LOOPBACK = 1, 4, 1


def serve(cockpit: socket.socket) -> None:
    """Answers one request at a time, until Cockpit hangs up."""
    with contextlib.suppress(OSError), open("/proc/self/comm", "w") as name:
        name.write("cockpit-network")
    for message in iter(lambda: cockpit.recv(4096), b""):
        request = json.loads(message)
        try:
            if "socket" in request:
                with socket.socket(*request["socket"]) as made:
                    rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [made.fileno()]))
                    cockpit.sendmsg([b"{}"], [rights])
            elif "holder" in request:
                limits = _limits_of_holder(_inode(*request["holder"]))
                cockpit.send(json.dumps({"limits": limits}).encode())
            else:
                route_to_loopback(request["route"])
                cockpit.send(b"{}")
        except OSError as error:
            cockpit.send(json.dumps({"errno": error.errno}).encode())


def _inode(client: "tuple[str, int]", server: "tuple[str, int]") -> str:
    """Of the client's socket. An IPv6 socket can make an IPv4 connection."""
    for table, family in (("tcp", socket.AF_INET), ("tcp6", socket.AF_INET6)):
        with contextlib.suppress(OSError), open(f"/proc/net/{table}") as rows:
            ends = [_as_in_table(family, *end) for end in (client, server)]
            for row in map(str.split, rows):
                if row[1:3] == ends:
                    return row[9]
    return "0"


def _as_in_table(family: int, address: str, port: int) -> str:
    mapped = family == socket.AF_INET6 and ":" not in address
    words = array.array("I", socket.inet_pton(family, "::ffff:" * mapped + address))
    return "".join(f"{word:08X}" for word in words) + f":{port:04X}"


def _limits_of_holder(inode: str) -> str:
    """The limits of the youngest process that has this socket open. They hold its command's tag."""
    if inode == "0":
        return ""
    wanted = f"socket:[{inode}]"
    for pid in sorted((int(name) for name in os.listdir("/proc") if name.isdigit()), reverse=True):
        with contextlib.suppress(OSError):
            for descriptor in os.listdir(f"/proc/{pid}/fd"):
                with contextlib.suppress(OSError):
                    if os.readlink(f"/proc/{pid}/fd/{descriptor}") == wanted:
                        with open(f"/proc/{pid}/limits") as limits:
                            return limits.read()
    return ""


def route_to_loopback(address: str) -> None:
    """As `ip route add local ADDRESS dev lo`."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    packed = socket.inet_pton(family, address)
    route = (family, 8 * len(packed), 0, 0, _LOCAL_TABLE, _STATIC, _HOST_SCOPE, _LOCAL_ROUTE, 0)
    body = struct.pack("8BIHH", *route, 4 + len(packed), _DESTINATION) + packed
    body += struct.pack("HHI", 8, _INTERFACE, _LOOPBACK)
    header = struct.pack("IHHII", 16 + len(body), _NEW_ROUTE, _REQUEST | _ACKNOWLEDGE | _CREATE, 0, 0)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW) as kernel:
        kernel.send(header + body)
        number = -struct.unpack_from("i", kernel.recv(4096), len(header))[0]
    if number not in (0, errno.EEXIST):
        raise OSError(number, os.strerror(number))


if __name__ == "__main__":
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
        connection.connect(sys.argv[1])
        serve(connection)
