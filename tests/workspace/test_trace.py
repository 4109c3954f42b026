import os
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cockpit.config.secrets import Secrets
from cockpit.protocol.values import Access, Evidence, SandboxInfo
from cockpit.workspace.effects import LOOKUP, PROXIED, TraceParser, find, is_own_probe, place_of
from cockpit.workspace.sandbox.tracers import own_tracer, strace
from tests.support.programs import needs

INFO = SandboxInfo("local", "ask", ("/workspace",), "/home/agent", traced=True)
END = "1 +++ exited with 0 +++"
SIMPLE = {9: "\\t", 10: "\\n", 11: "\\v", 12: "\\f", 13: "\\r", 34: '\\"', 92: "\\\\"}

pieces = st.sampled_from([b") = 0", b'", "', b" <unfinished ...>", b"O_WRONLY", b"\\", b">", b"\n1 ", b"7"])
names = (
    st.lists(pieces | st.binary(min_size=1, max_size=4), min_size=1, max_size=5)
    .map(lambda parts: b"".join(parts).replace(b"/", b"_").replace(b"\0", b"_"))
    .filter(lambda name: name not in (b".", b".."))
)


def escaped(name, also=b""):
    """As strace writes it: octal is short unless a digit follows."""
    text = ""
    for byte, following in zip(name, name[1:] + b" ", strict=True):
        if byte in SIMPLE:
            text += SIMPLE[byte]
        elif 32 <= byte < 127 and byte not in also:
            text += chr(byte)
        else:
            text += f"\\{byte:03o}" if 48 <= following <= 55 else f"\\{byte:o}"
    return text


def spelled(name):
    return name.decode(errors="backslashreplace")


def parse(*lines, cuts=()):
    data = "".join(f"{line}\n" for line in lines).encode()
    edges = [0, *sorted(cut % len(data) for cut in cuts), len(data)]
    parser = TraceParser("/workspace", INFO)
    for index in range(len(edges) - 1):
        parser.feed(data[edges[index] : edges[index + 1]])
    return parser.finish()


def seen(trace):
    return [(a.kind, a.target, a.error) for a in trace.accesses if not a.routine]


@given(names, names, st.lists(st.integers(0, 2000), max_size=8))
def test_any_name_survives_however_lines_are_split_and_interleaved(folder, name, cuts):
    at = f"/workspace/{escaped(folder, b'<>')}"
    trace = parse(
        f'1 openat(AT_FDCWD<{at}>, "{escaped(name)}", O_RDONLY <unfinished ...>',
        "2 +++ exited with 1 +++",
        f"1 <... openat resumed>)   = 3<{at}/{escaped(name, b'<>')}>",
        f'1 unlink("{escaped(name)}") = -1 EROFS (Read-only file system)',
        END,
        cuts=cuts,
    )
    path = f"/workspace/{spelled(folder)}/{spelled(name)}"
    assert [(a.kind, a.target, a.error) for a in trace.accesses] == [
        ("read", path, ""),
        ("write", path, "EROFS"),
    ]
    assert trace.complete


FRAGMENTS = [
    *(
        "openat(",
        "execve(",
        "execveat(",
        "linkat(",
        "symlink(",
        "connect(",
        "sendto(",
        "kill(",
        "clone(",
        "bind(",
    ),
    *(
        '"a"',
        '"\\',
        '"\\x"',
        "3</a>",
        ", ",
        ") = 2",
        ") = ?",
        ") = ²",
        " <unfinished ...>",
        "<... x resumed>",
    ),
    *("\n1 ", "\n2 ", "+++ exited", 'sun_path="', " <pid changed to 2 ...>", '"\\u20ac"', "-", "²"),
]


@given(st.lists(st.sampled_from(FRAGMENTS), max_size=30), st.binary(max_size=20))
def test_nonsense_never_breaks_the_parser(fragments, noise):
    parser = TraceParser("/workspace", INFO)
    parser.feed(b"1 " + "".join(fragments).encode("latin-1") + noise + b'\n9 unlink("/after") = 0\n')
    assert ("write", "/after", "") in seen(parser.finish())


@pytest.mark.parametrize(
    "tracer", [None, pytest.param(strace("strace", probes=False), marks=needs("strace"))]
)
def test_each_tracer_spells_every_byte_as_the_parser_expects(ws, tracer):
    ws.tracer = tracer or ws.tracer
    odd = [bytes([byte]) + b"7) = 0" for byte in range(1, 256) if byte != ord("/")]
    for name in odd:
        (ws.path / os.fsdecode(name)).touch()
    trace = ws.trace("shopt -s dotglob; cat ./*; rm ./*")
    expected = {f"{ws.path}/{spelled(name)}" for name in odd}
    assert {a.target for a in trace.accesses if (a.kind, a.program) == ("write", "rm")} == expected
    assert {a.target for a in trace.accesses if (a.kind, a.program) == ("read", "cat")} >= expected


@pytest.mark.parametrize("minor", range(8, 15))
def test_the_tracer_runs_on_the_python_of_any_image(ws, minor):
    installed = Path(sys.base_prefix).parent.glob(f"3.{minor}.*/bin/python")
    if not (python := next(installed, None) or shutil.which(f"python3.{minor}", path=os.defpath)):
        pytest.skip(f"no Python 3.{minor}")
    ws.tracer = own_tracer(str(python), probes=True)
    trace = ws.trace("mkdir a; mv a b; cat wanted; echo > /dev/tcp/127.0.0.1/0")
    assert ("read", f"{ws.path}/wanted", "ENOENT") in seen(trace) and trace.complete


def test_only_a_process_that_is_still_alive_has_outlived_the_command(ws):
    assert not ws.trace("yes | head -1; timeout 0.01 sleep 9; true").outlived
    assert parse("1 clone(flags=SIGCHLD) = 2", END).outlived


def test_each_process_has_its_own_folder_and_threads_share_one():
    trace = parse(
        "1 clone(flags=SIGCHLD) = 2",
        '2 chdir("sub") = 0',
        '2 chdir("missing") = -1 ENOENT (No such file or directory)',
        "1 vfork( <unfinished ...>",
        "2 vfork( <unfinished ...>",
        '3 mkdir("of-2", 0777) = 0',
        '4 mkdir("of-1", 0777) = 0',
        "1 <... vfork resumed>) = 4",
        "2 <... vfork resumed>) = 3",
        "1 clone3({flags=CLONE_VM|CLONE_FS|CLONE_THREAD} => {parent_tid=[5]}, 88) = 5",
        "5 fchdir(3</workspace/a/b>) = 0",
        '1 rename("x", "../y") = 0',
        END,
    )
    expected = ["of-1", "sub/of-2", "a/b/x", "a/y"]
    assert seen(trace) == [("write", f"/workspace/{path}", "") for path in expected]


def test_a_trace_with_a_call_that_cannot_be_read_is_not_complete():
    assert not parse('1 unlink("never closed) = 0', END).complete
    assert parse("1 --- SIGPIPE {si_signo=SIGPIPE} ---", "1 <... vfork resumed>) = 2", END).complete


def test_a_trace_without_its_last_line_is_cut_short_and_keeps_the_call_that_hung():
    trace = parse(
        '1 connect(3<socket:[1]>, {sin_port=htons(80), sin_addr=inet_addr("192.0.2.1")}, 16 <unfinished ...>'
    )
    assert (seen(trace), trace.complete) == ([("connect", "192.0.2.1:80", "")], False)


def test_lookups_and_proxy_requests_give_the_name():
    trace = parse(
        '1 connect(3<socket:[1]>, {sin_port=htons(53), sin_addr=inet_addr("127.0.0.1")}, 16) = 0',
        r'1 sendto(3<socket:[1]>, "\1\2\1\0\0\1\0\0\0\0\0\0\3api\4test\0\0\1\0\1", 26, 0, NULL, 0) = 26',
        r'1 sendto(4<socket:[2]>, "CONNECT pkg.test:443 HTTP/1.1\r\n", 31, 0, NULL, 0) = 31',
    )
    notable = [(a.target, a.call) for a in trace.accesses if not a.routine]
    assert notable == [("api.test:53", LOOKUP), ("pkg.test:443", PROXIED)]
    (finding,) = find(Evidence((), trace), claim=None, info=INFO, secrets=Secrets())
    assert finding.detail == "tried the network: api.test and pkg.test:443"


def test_noise_is_folded_plumbing_dropped_and_repeats_merged():
    paths = ["/usr/lib/libc.so.6", "/run/cockpit/state", "/etc/shadow", "/workspace/a", "/workspace/a"]
    trace = parse(*(f'1 open("{path}", O_RDONLY) = 3' for path in paths))
    assert [(a.target, a.routine) for a in trace.accesses] == [
        ("/usr/lib/libc.so.6", True),
        ("/etc/shadow", False),
        ("/workspace/a", False),
    ]


def test_a_flood_of_reads_is_capped_admitted_and_hides_no_secret(monkeypatch):
    monkeypatch.setattr("cockpit.workspace.trace.accesses._LIMITS", {"noise": 10, "looks": 20, "acts": 20})
    reads = [f"/workspace/{n}" for n in range(100)] + ["/home/agent/.ssh/id_rsa"]
    trace = parse(*(f'1 open("{path}", O_RDONLY) = 3' for path in reads), END)
    assert (len(trace.accesses), trace.accesses[-1].target, trace.complete) == (21, reads[-1], False)


def test_places_and_what_programs_probe_by_themselves():
    places = {
        "/workspace": "workspace",
        "/workspace2/a": "elsewhere",
        "/home/agent/notes": "home",
        "/tmp/a": "scratch",
        "/dev/null": "scratch",
        "/dev/sda": "system",
    }
    assert {path: place_of(path, INFO) for path in places} == places
    assert is_own_probe(Access("read", "/home/agent/.gitconfig", program="git"), INFO)
    assert not is_own_probe(Access("read", "/home/agent/.gitconfig", program="cat"), INFO)
    assert not is_own_probe(Access("write", "/home/agent/.gitconfig", program="git"), INFO)
