"""Decides what the local sandbox is made of. Blocks."""

import grp
import math
import os
import pwd
import random
import re
import socket
from contextlib import suppress
from pathlib import Path

from cockpit.protocol.values import SandboxInfo
from cockpit.workspace.sandbox import environment, tracers
from cockpit.workspace.sandbox.backend import BackendSetup
from cockpit.workspace.sandbox.base import SandboxError, SandboxSpec
from cockpit.workspace.sandbox.filesystem import Filesystem
from cockpit.workspace.sandbox.inside.plan import Plan


def plan_local(spec: SandboxSpec, filesystem: Filesystem) -> tuple[Plan, BackendSetup]:
    variables = {**environment.CONFINED, **filesystem.variables}
    folders = f"{environment.SYSTEM_PATH}:{variables['PATH']}".split(":")
    bash, strace = (environment.trusted_program(name, spec.workspace, folders) for name in ("bash", "strace"))
    if bash is None:
        raise SandboxError("The local sandbox needs bash; install it.")
    user, probes = _user_name(), spec.trace == "probes"
    cores = sorted(os.sched_getaffinity(0))
    for name in ("root", "previews"):
        (spec.scratch / name).mkdir(exist_ok=True)
    plan = Plan(
        root=str(spec.scratch / "root"),
        skeleton=str(filesystem.skeleton),
        layers=str(spec.scratch / "layers"),
        workspace=str(filesystem.workspace),
        home=str(filesystem.home),
        shared=[(str(target), str(source)) for target, source in filesystem.shared.items()],
        caches=list(map(str, filesystem.caches)),
        covered=list(map(str, filesystem.hidden)),
        files=_files(spec, user, filesystem.home),
        strace=strace,
        own_network=spec.network != "on",
        tmp_size=spec.limits.tmp,
        processes=spec.limits.processes if _counts_processes_by_namespace() else None,
        cores=random.sample(cores, min(len(cores), math.ceil(spec.limits.cpus))),
    )
    info = SandboxInfo(
        kind="local",
        network=spec.network,
        workspace_paths=filesystem.spellings,
        home=str(filesystem.home),
        limits=spec.limits,
        enforcement="rlimits and a watchdog",
    )
    return plan, BackendSetup(
        info=info,
        bash=bash,
        tracers=[
            tracers.built_in_tracer(probes=probes),
            *[tracers.strace(tracers.STRACE_COPY, probes=probes)] * bool(strace),
        ],
        state_folder=environment.STATE_FOLDER,
        variables={**variables, "SHELL": bash, "USER": user, "LOGNAME": user},
    )


def _files(spec: SandboxSpec, user: str, home: Path) -> dict[str, str]:
    uid, gid = os.geteuid(), os.getegid()
    groups = "".join(f"{name}:x:{number}:\n" for number, name in _group_names(gid).items())
    is_open = spec.network == "on"
    # Any other name is looked up, so that the trace shows it and Cockpit can answer it.
    hosts = _text("/etc/hosts").splitlines()
    hosts = [line for line in hosts if is_open or re.match(r"\s*(127\.|::1\s)", line)]
    known = {name for line in hosts for name in line.partition("#")[0].split()[1:]}
    hosts += [f"127.0.0.1 {name}" for name in ("localhost", socket.gethostname()) if name not in known]
    return {
        # Git is given a copy without credentials.
        "/etc/gitconfig": "",
        "/etc/passwd": environment.passwd_with_agent(_text("/etc/passwd"), user, uid, gid, home),
        "/etc/group": groups,
        "/etc/hosts": "\n".join([*hosts, ""]),
        # A lookup then fails at once, and the trace shows the name.
        "/etc/resolv.conf": _text("/etc/resolv.conf") if is_open else "nameserver 127.0.0.1\n",
        # The host's may name services whose sockets are out of reach. Perl would try /etc/shadow.
        "/etc/nsswitch.conf": "passwd: files\ngroup: files\nshadow: none\nhosts: files dns\n",
    }


def _group_names(gid: int) -> dict[int, str]:
    names = {0: "root", 65534: "nogroup", gid: "agent"}
    with suppress(KeyError):
        names[gid] = grp.getgrgid(gid).gr_name
    return names


def _user_name() -> str:
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return "agent"


def _text(path: str) -> str:
    try:
        return Path(path).read_text(errors="surrogateescape")
    except OSError:
        return ""


def _counts_processes_by_namespace() -> bool:
    """Older kernels would count all of the user's desktop against the sandbox's limit."""
    return tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (5, 14)
