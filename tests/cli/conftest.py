import io
import json
import sys
from dataclasses import dataclass

import pytest
import tomli_w

from cockpit.cli import main
from tests.support.sandboxes import require


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def records(self):
        return [json.loads(line) for line in self.out.splitlines()]

    def refused(self, code, words):
        """With one clear line."""
        assert (self.code, self.err.count("\n")) == (code, 1), self
        assert self.err.startswith("cockpit: ") and words in self.err, self.err
        return True


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture(autouse=True)
def no_docker(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")


@pytest.fixture
def cockpit(capfd, monkeypatch):
    """The command line in this process, with no terminal."""

    def run(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        code = main([str(argument) for argument in arguments])
        return Ran(code, *capfd.readouterr())

    return run


@pytest.fixture
def script(tmp_path):
    """Options for a model that runs each command, or plays each turn, and then says "All done."."""

    require("local")

    def write(*steps):
        turns = [{"calls": [{"command": step}]} if isinstance(step, str) else step for step in steps]
        path = tmp_path / "script.toml"
        path.write_text(tomli_w.dumps({"version": 1, "turns": [*turns, {"text": "All done."}]}))
        return ["--model", f"script:{path}", "--sandbox", "local"]

    return write
