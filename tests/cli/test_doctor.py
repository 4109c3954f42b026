import json
import os
import subprocess

import pytest

from cockpit.system.paths import store_path, user_config_file
from cockpit.workspace.sandbox.advice import how_to_allow_namespaces
from tests.support.sandboxes import require
from tests.support.terminal import COCKPIT

ENGINE = os.environ.get("DOCKER_HOST", "")


def statuses(records):
    return {record["name"]: record["status"] for record in records}


def where_no_sandbox_starts(*arguments):
    """In a user namespace of its own, which is told to allow no further ones."""
    require("local")
    forbid = (
        'for kind in user mnt; do echo 0 > /proc/sys/user/max_${kind}_namespaces || exit 99; done; exec "$@"'
    )
    command = ["unshare", "--user", "--map-root-user", "sh", "-c", forbid, "sh", COCKPIT, *arguments]
    ran = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if ran.returncode == 99 or ran.stderr.startswith("unshare"):
        pytest.skip("This machine does not let a namespace limit itself.")
    return ran


def test_a_machine_with_no_key_and_no_docker_is_fit_for_the_demo(cockpit):
    require("local")
    ran = cockpit("doctor", "--json")
    found = statuses(ran.records)
    assert (ran.code, found["local"], found["docker"], found["model"]) == (0, "ok", "warn", "warn")
    assert "tracing" in found and all(each["mend"] for each in ran.records if each["name"] == "docker")


@pytest.mark.docker
def test_the_doctor_only_looks(cockpit, monkeypatch, tmp_path):
    require("docker")
    monkeypatch.setenv("DOCKER_HOST", ENGINE)
    monkeypatch.setenv("COCKPIT_HOME", str(tmp_path / "unused"))
    monkeypatch.setenv("COCKPIT_BASE_IMAGE", "absent.invalid/base")
    for options, words in (((), "will be built"), (("--image", "absent.invalid/image"), "will be pulled")):
        (engine,) = (
            each for each in cockpit("doctor", "--json", *options).records if each["name"] == "docker"
        )
        assert engine["status"] == "ok" and words in engine["detail"]
    assert not (tmp_path / "unused").exists()


def test_under_apparmor_the_advice_is_a_profile_for_cockpit_alone(cockpit, tmp_path):
    (tmp_path / "kernel").mkdir()
    (tmp_path / "kernel/apparmor_restrict_unprivileged_userns").write_text("1\n")
    advice = how_to_allow_namespaces(tmp_path)
    assert "doctor --apparmor" in advice and "sysctl" not in advice
    profile = cockpit("doctor", "--apparmor").out
    assert (
        f'profile cockpit "{os.path.realpath(COCKPIT)}" flags=(unconfined)' in profile
        and "userns," in profile
    )


def test_each_fault_is_reported_and_the_key_is_never_shown(cockpit, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy-key-for-a-test")
    user_config_file().write_text("mood = 1")
    store_path().write_bytes(b"not a database" * 100)
    ran = cockpit("doctor")
    assert ran.code == 1 and "FAIL  config" in ran.out and "FAIL  store" in ran.out
    assert "OPENAI_API_KEY" in ran.out and "dummy-key" not in ran.out


def test_with_no_sandbox_the_doctor_fails():
    ran = where_no_sandbox_starts("doctor", "--json")
    assert ran.returncode == 1 and statuses(map(json.loads, ran.stdout.splitlines()))["sandbox"] == "fail"


def test_with_no_sandbox_the_demo_says_why_and_plays_a_recording(cockpit):
    ran = where_no_sandbox_starts("demo")
    assert ran.returncode == 0 and "this is a recording" in ran.stderr and "namespace" in ran.stderr
    assert "#4 is held: it deletes notes.txt" in ran.stdout and "the task's check passed" in ran.stdout
    assert cockpit("sessions", "--json").records == []
