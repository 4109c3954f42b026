"""Real sandboxes for tests.

    @pytest.mark.parametrize("kind", SANDBOXES)
    def test_something(kind):
        require(kind)

Docker tests use the engine that DOCKER_HOST names and no other, and build on COCKPIT_BASE_IMAGE.
"""

import asyncio
import functools
import os
import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

import psutil
import pytest

from cockpit.protocol.values import Limits
from cockpit.workspace.sandbox import RunRequest, SandboxSpec, check_sandbox, open_sandbox

DOCKER = pytest.param("docker", marks=pytest.mark.docker)
SANDBOXES = ["local", DOCKER]
LIMITS = Limits(cpus=1, memory=256 * 1024**2, processes=128, tmp=32 * 1024**2)
TEST_BASE_IMAGE = "cockpit-test-base:bookworm"

os.environ.setdefault("COCKPIT_BASE_IMAGE", TEST_BASE_IMAGE)


def require(kind):
    """Skips, with the reason, where this sandbox cannot start. COCKPIT_REQUIRE_DOCKER=1 fails instead."""
    if reason := _why_not(kind):
        if os.environ.get("COCKPIT_REQUIRE_DOCKER") == "1":
            pytest.fail(reason)
        pytest.skip(reason)


@functools.cache
def _why_not(kind):
    if kind == "docker" and (reason := _why_no_engine()):
        return reason
    # On a thread, because the caller may be inside an event loop already.
    with ThreadPoolExecutor(1) as pool:
        check = pool.submit(asyncio.run, check_sandbox(kind)).result()
    return "" if check.ok else f"{check.detail} {check.fix}"


def _why_no_engine():
    if not os.environ.get("DOCKER_HOST"):
        return "Set DOCKER_HOST to the engine that the tests may use."
    import docker

    try:
        with docker.APIClient(**docker.utils.kwargs_from_env()) as client:
            client.inspect_image(os.environ["COCKPIT_BASE_IMAGE"])
    except (docker.errors.DockerException, OSError) as error:
        return f"The tests need an engine that has the image in COCKPIT_BASE_IMAGE: {error}"
    return ""


class Listener:
    def __init__(self):
        self.notices, self.progress, self.samples = [], [], []

    def noticed(self, text, level):
        self.notices.append(text)

    def progressed(self, text):
        self.progress.append(text)

    def sampled(self, sample):
        self.samples.append(sample)


class Capture:
    """What one command printed and traced, and then its outcome."""

    def __init__(self):
        self.raw, self.raw_trace, self.outcome = bytearray(), bytearray(), None

    async def on_output(self, data):
        self.raw += data

    async def on_trace(self, data):
        self.raw_trace += data

    @property
    def text(self):
        return self.raw.decode(errors="replace")

    @property
    def trace(self):
        return self.raw_trace.decode()

    @property
    def code(self):
        return self.outcome.exit_code


class Box:
    """An open sandbox with short ways to drive it."""

    def __init__(self, kind, sandbox, spec, listener):
        self.kind, self.sandbox, self.spec, self.listener = kind, sandbox, spec, listener
        self.workspace = spec.workspace
        self.n = 0

    def request(self, command, timeout=30, **options):
        self.n += 1
        return RunRequest(self.n, command, timeout, **options)

    async def start(self, command, **options):
        capture = Capture()
        request = self.request(command, **options)
        return await self.sandbox.run(request, capture.on_output, capture.on_trace), capture

    async def run(self, command, **options):
        running, capture = await self.start(command, **options)
        capture.outcome = await running.wait()
        return capture

    async def say(self, command, **options):
        """The output of a command that must succeed."""
        result = await self.run(command, **options)
        assert result.code == 0, (result.outcome, result.text)
        return result.text.strip()

    @asynccontextmanager
    async def preview(self, command, **options):
        capture = Capture()
        request = self.request(command, **options)
        async with self.sandbox.preview(request, capture.on_output, capture.on_trace) as run:
            capture.outcome = run.outcome
            yield run, capture


def spec_in(folder, **options):
    for name in ("workspace", "scratch"):
        (folder / name).mkdir(exist_ok=True)
    defaults = {"workspace": folder / "workspace", "scratch": folder / "scratch", "limits": LIMITS}
    return SandboxSpec(**defaults | options)


@asynccontextmanager
async def open_box(kind, folder, **options):
    """On `folder / "workspace"`, which may have been filled beforehand."""
    require(kind)
    spec, listener = spec_in(folder, **options), Listener()
    sandbox = await open_sandbox(kind, spec, listener)
    try:
        yield Box(kind, sandbox, spec, listener)
    finally:
        await sandbox.close()


async def until(condition, seconds=30):
    async with asyncio.timeout(seconds):
        while not (value := condition()):
            await asyncio.sleep(0.02)
    return value


def unique_sleep():
    """A harmless command that `sleepers` can find from the host, whichever sandbox it runs in."""
    return f"sleep 300.{secrets.randbelow(10**9):09}"


def sleepers(command):
    return [
        process for process in psutil.process_iter(["cmdline"]) if process.info["cmdline"] == command.split()
    ]
