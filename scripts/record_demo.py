"""Records the demo that `cockpit demo` plays where no sandbox can start: python -m scripts.record_demo

The recording ships, so the paths of the machine that made it are replaced, and none may be left.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from cockpit.cli.run import RECORDING
from cockpit.system.paths import shipped


def cockpit(home: str, *arguments: str) -> str:
    # With this PATH the sandbox finds the system's Python, and no toolchain in a home folder.
    environment = {"COCKPIT_HOME": home, "HOME": home, "PATH": os.defpath + ":/usr/sbin:/sbin"}
    command = [sys.executable, "-m", "cockpit", *arguments]
    return subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="cockpit-recording-") as home:
        cockpit(home, "demo", "--headless", "--sandbox", "local")
        workspace = json.loads(cockpit(home, "sessions", "--json"))["workspace"]
        events = cockpit(home, "export", "last", "--format", "events")
    events = events.replace(workspace, "/workspace").replace(str(shipped("sample_tasks")), "sample_tasks")
    events = events.replace(home, "/home/agent")
    for path in (Path(home).name, Path.home(), sys.prefix, shipped("sample_tasks").parent):
        if str(path) in events:
            sys.exit(f"The recording would hold {path}, so it was not written.")
    RECORDING.write_text(events, encoding="utf-8")
    print(f"Wrote {RECORDING}")


if __name__ == "__main__":
    main()
