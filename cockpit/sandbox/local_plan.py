"""Decides what the local sandbox is made of. Blocks."""

import grp
import math
import os
import pwd
import random
import re
import shutil
from contextlib import suppress
from pathlib import Path

from cockpit.protocol.values import SandboxInfo
from cockpit.sandbox import environment
from cockpit.sandbox.backend import Setting
from cockpit.sandbox.base import PLUMBING, SandboxError, SandboxSpec
from cockpit.sandbox.guards import private_folders
from cockpit.sandbox.inside.plan import Plan
from cockpit.sandbox.mounts import is_free, local_mounts, local_variables


def plan_local(spec: SandboxSpec) -> tuple[Plan, Setting]:
    mounts = local_mounts(spec)
    variables = {**environment.CONFINED, **local_variables(spec, mounts)}
    # Not from the workspace, whose programs the agent can replace.
    trusted = [
        entry for entry in variables["PATH"].split(":") if not Path(entry).is_relative_to(spec.workspace)
    ]
    path = ":".join([environment.SYSTEM_PATH, *trusted])
    bash, strace = shutil.which("bash", path=path), shutil.which("strace", path=path)
    if bash is None:
        raise SandboxError("The local sandbox needs bash; install it.")
    user = _user_name()
    alias = str(spec.workspace) if is_free(spec.workspace) else None
    cores = sorted(os.sched_getaffinity(0))
    for name in ("root", "previews"):
        (spec.scratch / name).mkdir(exist_ok=True)
    plan = Plan(
        root=str(spec.scratch / "root"),
        workspace=str(spec.workspace),
        alias=alias,
        previews=str(spec.scratch / "previews"),
        shared=[str(mount) for mount in mounts],
        covered=[
            str(folder)
            for folder in reversed(private_folders(spec))
            if folder.is_dir() and any(folder.is_relative_to(mount) for mount in mounts)
        ],
        files=_files(spec, user),
        tracer=strace,
        proxy_socket=str(spec.proxy_socket) if spec.network == "ask" else None,
        proxy_port=environment.PROXY_PORT,
        own_network=spec.network != "on",
        tmp_size=spec.limits.tmp,
        processes=spec.limits.processes if _counts_processes_by_namespace() else None,
        cores=random.sample(cores, min(len(cores), math.ceil(spec.limits.cpus))),
    )
    info = SandboxInfo(
        kind="local",
        network=spec.network,
        workspace_paths=(environment.WORKSPACE, alias) if alias else (environment.WORKSPACE,),
        home=environment.HOME,
        limits=spec.limits,
        enforcement="rlimits and a watchdog",
        caveats=environment.GUARD_CAVEATS,
    )
    return plan, Setting(
        info=info,
        bash=bash,
        tracer=environment.TRACER if strace else None,
        why_untraced="Commands are not traced, because strace is not installed.",
        state_folder=environment.STATE_FOLDER,
        variables={**variables, "SHELL": bash, "USER": user, "LOGNAME": user},
    )


def _files(spec: SandboxSpec, user: str) -> dict[str, str]:
    uid, gid = os.geteuid(), os.getegid()
    groups = "".join(f"{name}:x:{number}:\n" for number, name in _group_names(gid).items())
    hosts = "127.0.0.1 localhost cockpit\n::1 localhost\n"
    is_open = spec.network == "on"
    return {
        f"{PLUMBING}/gitconfig": environment.GITCONFIG,
        f"{PLUMBING}/gitignore": environment.gitignore(spec),
        "/etc/passwd": environment.passwd_with_agent(_text("/etc/passwd"), user, uid, gid),
        "/etc/group": groups,
        "/etc/hostname": "cockpit\n",
        "/etc/hosts": hosts + _text("/etc/hosts") if is_open else hosts,
        # A lookup then fails at once, and the trace shows the name.
        "/etc/resolv.conf": _text("/etc/resolv.conf") if is_open else "nameserver 127.0.0.1\n",
        # The host's may name services whose sockets are out of reach.
        "/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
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
