"""The programs that can trace a shell. Both write strace's notation, which `workspace.trace` parses."""

from pathlib import Path
from typing import NamedTuple

from cockpit.workspace.sandbox.base import PLUMBING

SOURCE = Path(__file__).parent / "inside" / "tracer"
STRACE_COPY = f"{PLUMBING}/strace"
"""It can be run but not read, so that no command can reach into it through /proc."""
_BOOT = "import sys; sys.path.append(sys.argv[1]); from tracer.listener import run; run(sys.argv[2:])"
_CALLS = (
    "execve,execveat,clone,?clone3,?fork,?vfork,chdir,fchdir,"
    "?open,openat,?openat2,?creat,truncate,?mkdir,mkdirat,?rmdir,?unlink,unlinkat,"
    "?rename,?renameat,renameat2,?link,linkat,?symlink,symlinkat,?mknod,mknodat,"
    "?chmod,fchmod,fchmodat,?fchmodat2,?chown,?lchown,fchownat,utimensat,"
    "connect,bind,listen,sendto,sendmsg,sendmmsg,kill"
)
_PROBES = "?stat,?lstat,?newfstatat,statx,?access,faccessat,?faccessat2"
# strace reports a process's death only by a signal that is listed. Runtimes use the others by the thousand.
_DEATHS = "SIGKILL,SIGTERM,SIGPIPE,SIGINT,SIGHUP,SIGABRT"


class Tracer(NamedTuple):
    argv: tuple[str, ...]
    """It goes before the shell's."""
    caveat: str = ""


def own_tracer(python: str, folder: Path | str = SOURCE.parent, *, probes: bool) -> Tracer:
    """`folder` holds a copy of `SOURCE`."""
    return Tracer((python, "-BIS", "-W", "ignore", "-c", _BOOT, str(folder), *["--probes"] * probes))


def built_in_tracer(*, probes: bool) -> Tracer:
    """The local sandbox's first process has it loaded, and knows it by this name."""
    return Tracer(("cockpit-trace", *["--probes"] * probes))


def strace(program: str, *, probes: bool) -> Tracer:
    calls = f"{_CALLS},{_PROBES}" if probes else _CALLS
    options = (
        "-f",
        "--seccomp-bpf",
        "-q",
        "-y",
        "-s",
        "96",
        "-e",
        f"signal={_DEATHS}",
        "-e",
        f"trace={calls}",
    )
    caveat = "Commands run under strace, where debuggers and LeakSanitizer do not work."
    return Tracer((program, *options, "-o", "/dev/stderr"), caveat)
