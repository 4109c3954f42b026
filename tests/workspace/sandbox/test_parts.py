"""The pure and file-reading parts, without a sandbox."""

import itertools
import os
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cockpit.workspace.sandbox.carryover import Carryover
from cockpit.workspace.sandbox.guards import Surveyor
from cockpit.workspace.sandbox.streams import FrameSplitter, TraceWindow
from cockpit.workspace.sandbox.tracked import TrackedFiles
from tests.support.programs import needs
from tests.support.sandboxes import spec_in

MARKER = b"\036nonce"


def in_pieces(data, cuts):
    edges = sorted({0, len(data), *(cut % (len(data) + 1) for cut in cuts)})
    return [data[a:b] for a, b in itertools.pairwise(edges)]


near_misses = st.lists(st.sampled_from([b"\036", b"\036non", b"\0", b"x"])).map(b"".join)


@given(near_misses, near_misses, st.lists(st.integers(0, 200)))
def test_frames_are_found_however_the_stream_is_cut(before, after, cuts):
    splitter = FrameSplitter(MARKER)
    pieces = [*in_pieces(before + MARKER + b"x42\0" + after, cuts), b""]
    found = [item for piece in pieces for item in splitter.feed(piece)]
    at = found.index(("x", b"42"))
    assert b"".join(data for _, data in found[:at]) == before
    assert b"".join(data for _, data in found[at + 1 :]) == after


@given(st.lists(st.integers(0, 1000)))
def test_the_trace_keeps_only_the_commands_lines(cuts):
    lines = [
        (False, '5 execve("/bin/bash") = 0'),
        (False, '6 chdir("/workspace") = 0'),
        (True, '6 openat(AT_FDCWD</w>, "/p/begin-N", O_RDONLY) = -1 ENOENT'),
        (True, '7 openat(AT_FDCWD</w>, "/s/N", O_RDONLY) = 3'),
        (False, '6 openat(AT_FDCWD</w>, "/s/N", O_WRONLY <unfinished ...>'),
        (True, '7 unlink("a") = 0'),
        (False, "6 <... openat resumed>) = 3</s/N>"),
        (True, '6 openat(AT_FDCWD</w>, "/elsewhere/N", O_WRONLY) = 3'),
        (True, "6 +++ exited with 0 +++"),
        (False, '5 openat(AT_FDCWD</>, "/s/N", O_RDONLY) = 3'),
        (True, '7 unlink("late") = 0'),
        (False, '5 unlink("/s/N") = 0'),
    ]
    window = TraceWindow("/p/begin-N", "/s/N")
    kept = b"".join(map(window.feed, in_pieces("".join(f"{line}\n" for _, line in lines).encode(), cuts)))
    assert kept.decode().splitlines() == [line for wanted, line in lines if wanted]
    assert (window.closed, window.last_line(0)) == (True, b"")


@settings(max_examples=40)
@given(
    st.lists(st.sampled_from([b"\\", b'"', b"'", b"$(x)", b"`", b"\n", b"\xe9", b"\xc3\xa9", b"\x1b", b"7"]))
)
def test_any_value_survives_real_bash(pieces):
    start = Carryover("/", {})
    value = os.fsdecode(b"".join(pieces))
    script = Carryover("/", {"V": value}).script(start, {}) + "; declare -px; printf '#folder\\n/\\n#end\\n'"
    saved = subprocess.check_output(["bash", "-c", script], env={"LANG": "C.UTF-8"}, stdin=subprocess.DEVNULL)
    assert start.after(saved, start, without=())[0].variables["V"] == value


@pytest.mark.parametrize(("version", "hashes"), [(2, "sha1"), (3, "sha1"), (4, "sha1"), (4, "sha256")])
@needs("git")
def test_tracked_files_are_read_from_the_index(version, hashes, tmp_path):
    (tmp_path / "app").mkdir()
    for name, text in {"app/.env": "x", "app/.e": "x", "app/.env.empty": "", ".env": "x", "a": "x"}.items():
        (tmp_path / name).write_text(text)
    script = f"git init -q --object-format={hashes}; git add app; git add -N a"
    script += f"; git update-index --index-version {version}"
    subprocess.run(["bash", "-ec", script], cwd=tmp_path, check=True)
    assert [TrackedFiles(tmp_path).has(name) for name in ("app/.env", "app/.env.empty", ".env")] == [
        True,
        False,
        False,
    ]
    index = tmp_path / ".git/index"
    index.write_bytes(index.read_bytes()[:40])
    assert not TrackedFiles(tmp_path).has("app/.env")


@pytest.mark.parametrize(
    ("glob", "hidden"),
    [
        ("*.log", {"a.log", "x/b.log", "x/y/c.log"}),
        ("/a.log", {"a.log"}),
        ("x/*.log", {"x/b.log"}),
        ("x/**/*.log", {"x/b.log", "x/y/c.log"}),
        ("x/**", {"x"}),
        ("y/", {"x/y"}),
        ("../scratch", set()),
    ],
)
def test_globs_match_as_in_gitignore(glob, hidden, tmp_path):
    spec = spec_in(tmp_path, hidden=(glob,))
    (spec.workspace / "x/y").mkdir(parents=True)
    for name in ("a.log", "x/b.log", "x/y/c.log"):
        (spec.workspace / name).touch()
    surveyor = Surveyor(spec)
    assert {guard.path for guard in surveyor.survey(thorough=True)} == hidden
    surveyor.close()
