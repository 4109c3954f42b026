"""Machines that differ from the usual one: another system, a delegated cgroup, other kinds of engine."""

# ruff: noqa: E501

import json
import os
import subprocess
import sys

import pytest

from cockpit.workspace.sandbox import cgroup, open_sandbox
from cockpit.workspace.sandbox.base import SandboxError
from cockpit.workspace.sandbox.docker.engine import Engine
from cockpit.workspace.sandbox.docker.recipes import Recipes
from cockpit.workspace.sandbox.views import Viewer
from tests.support.programs import needs
from tests.support.sandboxes import Listener, open_box, require, spec_in
from tests.support.sessions import write_script

WITHOUT_LINUX = """
import builtins, fcntl, importlib, io, os, resource, select, shutil, signal, socket, sys
import asyncio, docker, sqlite3, subprocess, platformdirs
GONE = {
    os: "getxattr setxattr listxattr removexattr O_PATH O_TMPFILE O_NOATIME sched_getaffinity sched_setaffinity "
    "pipe2 pidfd_open memfd_create eventfd splice copy_file_range fdatasync posix_fadvise posix_fallocate getresuid",
    fcntl: "F_SETLEASE F_SETSIG F_SETPIPE_SZ F_GETPIPE_SZ", socket: "SO_PEERCRED SO_DOMAIN MSG_NOSIGNAL AF_NETLINK",
    resource: "prlimit RLIMIT_LOCKS", select: "epoll", signal: "pidfd_send_signal SIGRTMIN",
}
for module, names in GONE.items():
    for name in names.split():
        vars(module).pop(name, None)
def without_proc(call):
    def refusing(path=".", *more, **options):
        if not isinstance(path, int) and f"{os.fsdecode(path)}/".startswith(("/proc/", "/sys/")):
            raise FileNotFoundError(2, "No such file or directory", path)
        return call(path, *more, **options)
    for supported in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        supported |= {refusing} if call in supported else set()
    return refusing
for module, name in ((builtins, "open"), (io, "open"), *((os, n) for n in ("open", "stat", "listdir", "readlink"))):
    setattr(module, name, without_proc(getattr(module, name)))
sys.platform = "darwin"
importlib.reload(shutil)  # It chooses its calls as it is imported.
from cockpit.workspace.snapshots import watching
watching.WORTH_WATCHING = 0
from cockpit.cli import main
sys.exit(main())
"""


@pytest.mark.docker
@needs("git")
def test_the_docker_path_makes_no_call_that_only_linux_has(tmp_path, workspace):
    require("docker")
    subprocess.run("git init -q; mkdir old; echo mine > old/a; echo K=1 > .env", shell=True, cwd=workspace)
    model = write_script(tmp_path / "script.json", "cat old/a", "echo new > made", "rm -r old; mkdir old")

    def cockpit(*arguments):
        command = [sys.executable, "-c", WITHOUT_LINUX, *arguments]
        ran = subprocess.run(command, cwd=workspace, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        assert ran.returncode == 0 and "Traceback" not in ran.stderr, ran.stdout + ran.stderr
        return ran.stdout

    events = cockpit("run", "Go.", "--json", "--sandbox", "docker", "--mode", "effects", "--model", model)
    previews = [
        event for event in map(json.loads, events.splitlines()) if event["type"] == "preview_finished"
    ]
    assert previews[-1]["changes"]["deleted"] == 1
    assert (workspace / "made").exists() and (workspace / "old/a").exists()
    cockpit("undo", "last", "--to", "1", "--yes")
    assert not (workspace / "made").exists()
    assert "Docker" in cockpit("doctor")


@pytest.mark.docker
async def test_a_credential_helper_that_fails_is_named(tmp_path, monkeypatch):
    require("docker")
    (helper := tmp_path / "docker-credential-stale").write_text("#!/bin/sh\necho token expired; exit 1\n")
    helper.chmod(0o755)
    (tmp_path / "config.json").write_text('{"credsStore": "stale"}')
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    for options in ({"image": "127.0.0.1:1/absent"}, {"base_image": "127.0.0.1:1/absent"}):
        (folder := tmp_path / next(iter(options))).mkdir()
        with pytest.raises(SandboxError, match=r"token expired.*Log in again"):
            await open_sandbox("docker", spec_in(folder, **options), Listener())


@pytest.mark.docker
@pytest.mark.parametrize(
    ("facts", "user", "userns"),
    [
        ({"SecurityOptions": ["name=userns"]}, 1000, "host"),
        ({"SecurityOptions": ["name=rootless"]}, 0, None),
        ({"Rootless": True}, 0, None),
    ],
    ids=["userns-remap", "rootless Docker", "rootless Podman"],
)
def test_commands_run_as_whoever_is_the_user_on_the_host(tmp_path, monkeypatch, facts, user, userns):
    """The facts are as those engines report them. To run the contract on one, point DOCKER_HOST at it."""
    require("docker")
    spec, engine = spec_in(tmp_path), Engine.connect()
    filesystem = Viewer(spec, in_container=True).filesystem
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    engine.facts |= facts
    with engine.api:
        recipe = Recipes(engine, spec, filesystem, "image", "sandbox").keeper(tmp_path / "layers")
    assert (int(recipe["user"].split(":")[0]), recipe["host_config"].get("UsernsMode")) == (user, userns)


@pytest.mark.skipif(not cgroup.delegated_place(), reason="this user has no delegated cgroup")
async def test_a_delegated_cgroup_holds_the_limits_and_is_removed(tmp_path):
    async with open_box("local", tmp_path) as box:
        assert "a cgroup (memory" in box.sandbox.info.enforcement
        # The watchdog counts only what processes have mapped.
        filled = "import os; f = os.memfd_create('x'); [os.write(f, bytes(1 << 20)) for _ in range(600)]"
        result = await box.run(f'python3 -c "{filled}"', timeout=100)
        assert (result.code, result.outcome.out_of_memory) == (137, True)
        assert await box.say("echo next") == "next"
    assert not list(cgroup.delegated_place().glob(f"cockpit-{os.getpid()}-*"))
