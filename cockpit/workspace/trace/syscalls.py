"""strace's notation: a line's call, its quoted strings, its descriptors' paths and its addresses."""

import re
from typing import NamedTuple

# Atomic groups, since Python before 3.11.5 matches a possessive group wrongly.
_STRING = r'"(?>(?:[^"\\]++|\\.)*)"'
# A name can hold ") = 0" too, so the arguments are stepped through and not searched.
_CALL = re.compile(
    rf'(\w+)\(((?>(?:[^"<)]++|{_STRING}|<[^>]*+>|\)(?! += ))*))\)'
    r" += (\S[^ <]*)(?:<([^>]*)>)?(?: (E[A-Z0-9_]+))?"
)
_OPERAND = re.compile(rf"(AT_FDCWD|\d+)<([^>]*+)>|({_STRING})")
_INET = re.compile(r'sin_port=htons\((\d+)\), sin_addr=inet_addr\("([^"]+)"\)')
_INET6 = re.compile(r'sin6_port=htons\((\d+)\),[^"]*inet_pton\(AF_INET6, "([^"]+)"')
_UNIX = re.compile(rf"sun_path=(@?)({_STRING})")
_PROXY_REQUEST = re.compile(rb"CONNECT ([\w.:\[\]-]+:\d+) |[A-Z]+ http://([\w.-]+|\[[\w:]+\])(:\d+)?[/ ]")
WRITING = re.compile(r"O_(?:WRONLY|RDWR|CREAT|TRUNC)")
_LABEL = re.compile(rb"[\w-]+")


class Syscall(NamedTuple):
    name: str
    arguments: str
    result: str
    opened: str
    """The real path of the descriptor that the call returned."""
    error: str


class Operand(NamedTuple):
    descriptor: str
    """"AT_FDCWD" or a number, with `text` as its path; empty for a string."""
    text: str


def parse_call(line: str) -> Syscall | None:
    if not (match := _CALL.match(line)):
        return None
    name, arguments, result, opened, error = match.groups("")
    return Syscall(name, arguments, result, text_of(opened), error)


def bytes_of(escaped: str) -> bytes:
    try:
        return escaped.encode("latin-1").decode("unicode_escape").encode("latin-1")
    except UnicodeError:
        return escaped.encode("latin-1")


def text_of(escaped: str) -> str:
    if "\\" not in escaped and escaped.isascii():
        return escaped
    return bytes_of(escaped).decode(errors="backslashreplace")


def operands(arguments: str) -> list[Operand]:
    return [
        Operand(descriptor, text_of(path if descriptor else string[1:-1]))
        for descriptor, path, string in _OPERAND.findall(arguments)
    ]


def flags(arguments: str) -> str:
    """What follows the last string, where no file name can pass for a flag."""
    return arguments[arguments.rfind('"') + 1 :]


def address(arguments: str) -> str:
    """ "host:port", a unix socket's path, "@name" for an abstract one, or nothing."""
    if match := _INET.search(arguments):
        return f"{match[2]}:{match[1]}"
    if match := _INET6.search(arguments):
        return f"[{match[2]}]:{match[1]}"
    if match := _UNIX.search(arguments):
        return match[1] + text_of(match[2][1:-1])
    return ""


def payloads(arguments: str) -> list[bytes]:
    return [bytes_of(string[1:-1]) for _, _, string in _OPERAND.findall(arguments) if string]


def dns_question(packet: bytes) -> str:
    """The name that a DNS query asks for, as far as strace shows it."""
    if len(packet) < 14 or packet[2] & 0xF8 or packet[4:10] != b"\0\1\0\0\0\0":
        return ""
    labels, at = [], 12
    while at < len(packet) and (length := packet[at]):
        label = packet[at + 1 : at + 1 + length]
        if length > 63 or (label and not _LABEL.fullmatch(label)):
            return ""
        labels.append(label.decode())
        at += 1 + length
    return ".".join(labels)


def proxy_target(request: bytes) -> str:
    """The "host:port" that a request to an HTTP proxy asks for."""
    if not (match := _PROXY_REQUEST.match(request)):
        return ""
    return (match[1] or match[2] + (match[3] or b":80")).decode()
