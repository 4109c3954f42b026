"""Scratch home folders, for tests of what comes along from the user's."""

import os
from pathlib import Path

_KEPT = ("COCKPIT_", "DOCKER_", "PYTEST_")


def use_home(monkeypatch, home):
    """A user who has only this home and the system's programs, and has set no variable."""
    for name in [name for name in os.environ if not name.startswith(_KEPT)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", "/usr/local/bin:/usr/bin:/bin")
    home.mkdir(parents=True, exist_ok=True)
    return home


def fill(folder, files):
    """A `Path` makes a symlink, and text that starts with `#!` a program."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            path.symlink_to(content)
        else:
            path.write_bytes(content.encode())
            path.chmod(0o755 if content.startswith("#!") else 0o644)
