"""When the tests run as root, they also run as someone who is not."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from tests.support.sandboxes import DOCKER, require

NOBODY = 65534
PROJECT = Path(__file__).parents[3]


@pytest.mark.parametrize(
    ("kind", "selection"),
    [
        ("local", "local or locked_folder"),
        pytest.param("docker", "docker and (has_a_name or sees_the_session)", marks=DOCKER.marks),
    ],
    ids=["local", "docker"],
)
def test_the_contract_holds_for_an_ordinary_user(kind, selection):
    if os.geteuid() != 0:
        pytest.skip("the other tests run as an ordinary user already")
    require(kind)
    engine = os.environ.get("DOCKER_HOST", "")
    groups = [os.stat(engine[7:]).st_gid] if kind == "docker" and engine.startswith("unix://") else []
    with tempfile.TemporaryDirectory() as home:
        os.chown(home, NOBODY, NOBODY)
        variables = {
            **{
                name: os.environ[name] for name in ("DOCKER_HOST", "COCKPIT_BASE_IMAGE") if name in os.environ
            },
            "HOME": home,
            "TMPDIR": home,
            "PATH": os.defpath,
            "PYTHONPATH": f"{PROJECT}:{sysconfig.get_path('purelib')}",
        }
        as_nobody = {"user": NOBODY, "group": NOBODY, "extra_groups": groups, "env": variables, "cwd": "/"}
        python = _python_for(as_nobody)
        tests = PROJECT / "tests/workspace"
        files = [tests / f"sandbox/test_{name}.py" for name in ("contract", "containment", "network")]
        files.append(tests / "test_in_sandboxes.py")
        files.append(tests / "sandbox/test_lifecycle.py::test_a_locked_folder_does_not_uncover_what_it_holds")
        arguments = [python, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", selection, *files]
        result = subprocess.run(arguments, capture_output=True, text=True, **as_nobody)
    assert result.returncode == 0, result.stdout + result.stderr
    assert " passed" in result.stdout
    assert " skipped" not in result.stdout


def _python_for(user):
    name = f"python3.{sys.version_info.minor}"
    for python in filter(None, (sys.executable, shutil.which(name, path=os.defpath))):
        try:
            subprocess.run([python, "-c", "import cockpit, msgspec"], check=True, capture_output=True, **user)
        except (PermissionError, subprocess.CalledProcessError):
            continue
        return python
    pytest.skip(f"an ordinary user has no {name} that can read this checkout")
