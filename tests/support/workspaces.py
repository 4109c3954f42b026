"""A workspace under checkpoints, changed by real commands on the host."""

import os
import shutil
import stat
import subprocess
import sys

from cockpit.protocol.values import SandboxInfo
from cockpit.workspace.effects import Checkpoints, TraceParser
from cockpit.workspace.sandbox.tracers import own_tracer

BASH = shutil.which("bash")
GIT = "git -c user.name=Test -c user.email=test@example.invalid -c init.defaultBranch=main"


def picture(root):
    """Everything that undo promises to put back, read without any of its code."""
    found = {}
    for folder, folders, files in os.walk(root):
        for name in folders + files:
            path = os.path.join(folder, name)
            mode = os.lstat(path).st_mode
            contents = os.readlink(path) if stat.S_ISLNK(mode) else None
            if stat.S_ISREG(mode):
                with open(path, "rb") as file:
                    contents = file.read()
            found[os.path.relpath(path, root)] = (oct(mode), contents)
    return found


class Workspace:
    def __init__(self, base, root=None, **limits):
        self.path = base / "workspace"
        self.path.mkdir(exist_ok=True)
        self.root = root or base / "checkpoints"
        self.limits = {"max_file_size": 1 << 24, "max_storage": 1 << 30, **limits}
        self.info = SandboxInfo("host", "off", (str(self.path),), str(base / "home"), traced=True)
        self.checkpoints = self.open()
        self.tracer = own_tracer(sys.executable, probes=False)
        self.n = 0

    def open(self, session="one"):
        return Checkpoints(self.root, session, self.path, **self.limits)

    def restart(self):
        self.checkpoints.close()
        self.checkpoints = self.open()

    def person(self, command, check=True, wrapper=()):
        environment = {"PATH": os.environ["PATH"], "HOME": self.info.home}
        command = [*wrapper, BASH, "-c", command]
        return subprocess.run(command, cwd=self.path, env=environment, check=check, capture_output=True)

    def agent(self, command, traced=False, meanwhile=None):
        """Runs the next command, and returns its changes by path."""
        self.n += 1
        self.checkpoints.before(self.n)
        if traced:
            self.checkpoints.follow(self.n, self.parse(command).writes)
        else:
            self.person(command, check=False)
        if meanwhile:
            self.person(meanwhile)
        return {change.path: change for change in self.checkpoints.after(self.n, command)}

    def trace(self, command):
        return self.parse(command).finish()

    def parse(self, command):
        parser = TraceParser(str(self.path), self.info)
        parser.feed(self.person(f"exec 2>/dev/null; {command}", False, self.tracer.argv).stderr)
        return parser

    def picture(self):
        return picture(self.path)

    def read(self, name):
        return (self.path / name).read_text()
