"""The options that strace runs with. `cockpit.workspace.effects` parses what they make it print."""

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


def strace_options(*, probes: bool) -> list[str]:
    """All options but the output file."""
    calls = f"{_CALLS},{_PROBES}" if probes else _CALLS
    return ["-f", "--seccomp-bpf", "-q", "-y", "-s", "96", "-e", f"signal={_DEATHS}", "-e", f"trace={calls}"]
