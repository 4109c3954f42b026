"""Cockpit's own tracer: it foresees what the kernel answers, and programs run under it as they do without."""

# ruff: noqa: E501

import re
import subprocess
from pathlib import Path

import pytest
import pytest_asyncio

from cockpit.protocol.values import Limits
from cockpit.workspace.effects import TraceParser
from cockpit.workspace.sandbox.inside.tracer import seccomp
from tests.support.programs import needs
from tests.support.sandboxes import SANDBOXES, open_box

pytestmark = pytest.mark.asyncio(loop_scope="module")

RANDOM_CALLS = r"""
import errno, os, random, socket, sys
chance = random.Random(int(sys.argv[1]))
os.makedirs(top := f"seed{sys.argv[1]}"); os.chdir(top); os.makedirs("closed/x"); os.chmod("closed", 0o500)
NAMES = ["a", "b", "c", "a/a", "a/b", "b/a", "closed/x", "closed/y", "/usr/new", "/usr/share", "../.env", f"/tmp/{top}"]
def opening(flags): return lambda path, _: os.close(os.open(path, flags, 0o644))
def connect(path, _): socket.socket(socket.AF_UNIX).connect(path)
W, C = os.O_WRONLY, os.O_CREAT
CALLS = [
    *map(opening, (0, os.O_DIRECTORY, os.O_NOFOLLOW, W, W | C, W | C | os.O_EXCL, os.O_RDWR | C | os.O_NOFOLLOW)),
    lambda a, b: os.mkdir(a), lambda a, b: os.rmdir(a), lambda a, b: os.unlink(a), lambda a, b: os.truncate(a, 0),
    lambda a, b: os.chmod(a, 0o755 if "closed" not in a else 0o700), lambda a, b: os.utime(a), connect,
    os.rename, os.link, lambda a, b: os.symlink(a.lstrip("./"), b),
]
for n in range(400):
    call, paths = chance.choice(CALLS), chance.choices(NAMES, [4] * 6 + [1] * 6, k=2)
    try: os.open(f"/mark/{n}", 0)
    except OSError: pass
    try: call(*paths); print(n, 0)
    except OSError as error: print(n, errno.errorcode[error.errno])
"""
LEAKY = "#include <stdlib.h>\nint main(void) { volatile char *p = malloc(7); p = 0; return 0; }"
STATIC = '#include <fcntl.h>\nint main(void) { return open("/etc/from-static", O_WRONLY | O_CREAT, 0) > 0; }'


@pytest_asyncio.fixture(scope="module", loop_scope="module", params=SANDBOXES)
async def box(request, tmp_path_factory):
    (folder := tmp_path_factory.mktemp("tracer")).joinpath("workspace").mkdir()
    (folder / "workspace/.env").write_text("KEY=1\n")
    async with open_box(request.param, folder, limits=Limits(2, 1 << 30, 256, 1 << 26)) as box:
        assert box.sandbox.info.traced and "strace" not in " ".join(box.sandbox.info.caveats)
        yield box


def parsed(box, result):
    parser = TraceParser(box.sandbox.cwd, box.sandbox.info)
    parser.feed(bytes(result.raw_trace))
    return parser.finish()


def compiled(box, name, source, *options):
    command = ["gcc", "-x", "c", "-", "-o", box.workspace / name, *options]
    if subprocess.run(command, input=source, text=True, capture_output=True).returncode:
        pytest.skip(f"gcc cannot build with {options}")


@pytest.mark.parametrize("seed", range(4))
async def test_every_outcome_is_the_one_that_the_kernel_gives(box, seed):
    (box.workspace / "calls.py").write_text(RANDOM_CALLS)
    result = await box.run(f"python3 -I calls.py {seed}")
    real = dict(line.split() for line in result.text.splitlines())
    lines = re.findall(r'"/mark/(\d+)".*\n(.*)', result.trace)
    wrong = [(line, real[n]) for n, line in lines if (re.findall(r"= -1 (\w+)$", line) or ["0"]) != [real[n]]]
    assert len(lines) == 400 and not wrong, "\n".join(map(str, wrong))
    assert len(set(real.values())) > 8


async def test_a_silent_background_process_is_followed_after_its_parents_have_ended(box):
    result = await box.run("( ( while :; do read -t 9 <&3; done & ) & ) 3< <(:) >/dev/null; wait; sleep 0.1")
    assert parsed(box, result).outlived
    await box.sandbox.end_processes_of([box.n])
    assert not parsed(box, await box.run("sleep 9 & kill $!; wait")).outlived


async def test_no_call_fails_because_a_child_has_ended(box):
    script = (
        "for i in $(seq 150); do /bin/true & for j in 1 2 3 4 5 6 7 8; do cd . || echo no; done; done; wait"
    )
    assert await box.say(f"sh -c '{script}'") == ""


async def test_it_outlives_a_pkill_of_python(box):
    await box.say("sleep 60 >/dev/null &")
    result = await box.run("pkill -9 -f 'pytho[n]'; pgrep -c cockpit-trace; cat wanted")
    assert int(result.text.split()[0]) > 1 and parsed(box, result).complete
    await box.sandbox.end_processes_of([box.n - 1])


async def test_a_process_that_shuts_its_memory_cuts_the_trace_short(box):
    code = "import ctypes; ctypes.CDLL(None).prctl(4, 0, 0, 0, 0); open('hidden', 'w')"
    result = await box.run(f'python3 -c "{code}"')
    assert result.code == 0 and not parsed(box, result).complete


@needs("gcc")
async def test_a_static_program_is_seen(box):
    compiled(box, "static", STATIC, "-static")
    accesses = parsed(box, await box.run("./static")).accesses
    assert ("write", "/etc/from-static", "EROFS") in [(a.kind, a.target, a.error) for a in accesses]


@needs("gcc")
async def test_the_leak_sanitizer_works(box):
    compiled(box, "leaky", LEAKY, "-fsanitize=address", "-static-libasan")
    assert "7 byte(s) leaked" in (await box.run("./leaky")).text


@needs("gdb")
async def test_a_debugger_works(box):
    """The image has no gdb, so there it is only the call that gdb and its like begin with."""
    debugger = "gdb -q -batch -ex 'catch syscall exit_group' -ex run -ex continue --args cat wanted"
    attach = (
        "import ctypes, os; print('exited with code', ctypes.CDLL(None).ptrace(0, 0, 0, 0) + 1, flush=True)"
    )
    result = await box.run(debugger if box.kind == "local" else f'python3 -c "{attach}; os._exit(0)"')
    assert re.search(r"exited with code 0?1", result.text) and parsed(box, result).complete


async def test_calls_that_no_build_needs_are_refused(box):
    names = ("keyctl", "bpf", "perf_event_open", "userfaultfd")
    numbers = [seccomp.REFUSED[name][seccomp._COLUMN] for name in names]
    code = f"import ctypes as c; l = c.CDLL(None, use_errno=True)\nfor n in {numbers}: l.syscall(n, 1, 0, 0); print(c.get_errno())"
    assert (await box.say(f"python3 -c '{code}'")).split() == ["1"] * len(names)


@pytest.mark.parametrize(
    ("column", "header"), list(enumerate(["*/asm/unistd_64.h", "asm-generic/unistd.h", "*/asm/unistd_32.h"]))
)
async def test_the_numbers_of_the_calls_are_the_kernels(column, header):
    if not (path := next(Path("/usr/include").glob(header), None)):
        pytest.skip(f"no {header}")
    text = path.read_text().replace("__NR3264_fstatat", "__NR_newfstatat")
    known = {name: int(n) for name, n in re.findall(r"#define __NR(?:3264)?_(\w+)\s+(\d+)", text)}
    # The headers may be older than the latest call.
    rows = {
        name: row
        for name, row in (seccomp.NUMBERS | seccomp.REFUSED).items()
        if row[column:] and name != "fchmodat2"
    }
    assert {name: row[column] for name, row in rows.items()} == {name: known.get(name, -1) for name in rows}
