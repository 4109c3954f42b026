"""Python in another process, which may have mounts of its own or lack root's powers."""

import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

_HEAD = f"""import os, pathlib, sys
sys.path.insert(0, {str(Path(__file__).parents[2])!r})
from tests.support.workspaces import Workspace
base = pathlib.Path(sys.argv[1])
"""


def script(base, body):
    return [sys.executable, "-c", _HEAD + textwrap.dedent(body), base]


def in_namespace(*command):
    if subprocess.run(["unshare", "-Urm", "true"], capture_output=True).returncode:
        pytest.skip("user namespaces are not available")
    done = subprocess.run(["unshare", "-Urm", *command], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
