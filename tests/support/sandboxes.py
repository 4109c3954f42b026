"""Real sandboxes for tests.

    @pytest.mark.parametrize("kind", SANDBOXES)
    def test_something(kind):
        require(kind)

Docker tests use the engine that DOCKER_HOST names and no other, and build on COCKPIT_BASE_IMAGE.
"""

import asyncio
import functools
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from cockpit.sandbox import check_sandbox

DOCKER = pytest.param("docker", marks=pytest.mark.docker)
SANDBOXES = ["local", DOCKER]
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
    return "" if check.ok else f"{check.detail} {check.mend}"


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
