"""The options that strace runs with. `cockpit.effects` parses what they make it print."""

_CALLS = (
    "execve,execveat,clone,?clone3,?fork,?vfork,chdir,fchdir,"
    "?open,openat,?openat2,?creat,truncate,?mkdir,mkdirat,?rmdir,?unlink,unlinkat,"
    "?rename,?renameat,renameat2,?link,linkat,?symlink,symlinkat,?mknod,mknodat,"
    "?chmod,fchmod,fchmodat,?fchmodat2,?chown,?lchown,fchownat,utimensat,"
    "connect,bind,sendto,sendmsg,sendmmsg,kill"
)
_PROBES = "?stat,?lstat,?newfstatat,statx,?access,faccessat,?faccessat2"


def strace_options(*, probes: bool) -> list[str]:
    """All options but the output file."""
    calls = f"{_CALLS},{_PROBES}" if probes else _CALLS
    return ["-f", "--seccomp-bpf", "-q", "-y", "-s", "96", "-e", "signal=none", "-e", f"trace={calls}"]
