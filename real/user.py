"""A user with a scratch home folder, their shell, and Cockpit as they would start it."""

import hashlib
import json
import os
import re
import stat
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import tomli_w

CHECKOUT = Path(__file__).parent.parent
_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
# What the machine needs to reach its registries. Places in the real home stay behind.
_INHERITED = re.compile(
    r"(?i)(PIP|UV|NPM_CONFIG)_(?!.*(CACHE|DIR|PREFIX|USERCONFIG|PYTHON|ENVIRONMENT))\w+|\w+_proxy"
    r"|SSL_CERT_\w+|\w+_CA_(BUNDLE|CERTS)|DOCKER_HOST|COCKPIT_BASE_IMAGE"
)


@dataclass
class Result:
    command: str
    code: int | None = None
    output: str = ""
    findings: list[str] = field(default_factory=list)


class User:
    def __init__(self, home: Path) -> None:
        self.home = home

    @property
    def variables(self) -> dict[str, str]:
        return {
            **{name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)},
            "HOME": str(self.home),
            "PATH": f"{self.home}/.local/bin:{self.home}/.npm-global/bin:{_SYSTEM_PATH}",
            "LANG": "C.UTF-8",
            "NPM_CONFIG_UPDATE_NOTIFIER": "false",
            "UV_PYTHON_DOWNLOADS": "never",
        }

    def attempt(self, command: str, folder: Path) -> Result:
        done = self._start(["bash", "-ec", command], folder, {}, subprocess.STDOUT)
        return Result(command, done.returncode, done.stdout)

    def run(self, command: str, folder: Path) -> str:
        result = self.attempt(command, folder)
        assert result.code == 0, f"{command}\nexited with {result.code}:\n{result.output}"
        return result.output

    def cockpit(self, folder: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
        start = (
            "import runpy, sys; sys.path[0] = sys.argv.pop(1); runpy.run_module('cockpit', {}, '__main__')"
        )
        variables = {"COCKPIT_HOME": str(self.home.parent / "cockpit")}
        command = [sys.executable, "-c", start, str(CHECKOUT), *arguments]
        return self._start(command, folder, variables, subprocess.PIPE)

    def run_agent(self, commands: list[str], folder: Path, *options: str) -> list[Result]:
        script = self.home.parent / "script.toml"
        turns = [
            {"calls": [{"command": command, "purpose": "Work", "claim": "write"}]} for command in commands
        ]
        script.write_text(tomli_w.dumps({"version": 1, "turns": [*turns, {"text": "Done."}]}))
        done = self.cockpit(
            folder,
            "run",
            "Work.",
            "--headless",
            "--json",
            f"--model=script:{script}",
            "--network=off",
            *options,
        )
        (self.home.parent / "events.jsonl").write_text(done.stdout)
        assert done.returncode == 0, done.stderr + done.stdout[-2000:]
        results = [Result(command) for command in commands]
        for event in map(json.loads, done.stdout.splitlines()):
            match event["type"]:
                case "output_received":
                    results[event["n"] - 1].output += event["body"]
                case "effects_recorded":
                    results[event["n"] - 1].findings += [found["detail"] for found in event["findings"]]
                case "need_raised":
                    results[event["n"] - 1].findings.append(f"needs {event['need']}")
                case "command_ended":
                    results[event["n"] - 1].code = event["exit_code"]
        return results

    def _start(
        self, command: list[str], folder: Path, variables: dict[str, str], stderr: int
    ) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            command,
            cwd=folder,
            env=self.variables | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
            check=False,
        )


def contents(top: Path) -> dict[str, tuple[int, str]]:
    """Each path's mode, and its bytes' hash or where it links to."""
    found = {}
    for folder, folders, files in os.walk(top):
        for path in (os.path.join(folder, name) for name in folders + files):
            mode, content = os.lstat(path).st_mode, ""
            if stat.S_ISLNK(mode):
                content = os.readlink(path)
            elif stat.S_ISREG(mode):
                content = hashlib.sha256(Path(path).read_bytes()).hexdigest()
            found[os.path.relpath(path, top)] = mode, content
    return found


def differences(before: dict[str, tuple[int, str]], after: dict[str, tuple[int, str]]) -> list[str]:
    return sorted({path for path, _ in before.items() ^ after.items()})
