"""Background services that a test has started, through the installed command."""

import json
import os
import signal
import socket
import struct
import subprocess
import time
from contextlib import suppress

import psutil

from tests.support.sandboxes import require
from tests.support.sessions import write_script
from tests.support.terminal import COCKPIT


def cockpit(*arguments, **options):
    return subprocess.run([COCKPIT, *map(str, arguments)], capture_output=True, text=True, **options)


def detach(folder, *turns, options=("--sandbox", "local"), **more):
    """Starts a scripted session in `folder`, which holds notes.txt, and gives its id."""
    require("local")
    folder.mkdir(exist_ok=True)
    (folder / "notes.txt").write_text("mine\n")
    model = write_script(folder.with_suffix(".json"), *turns)
    started = cockpit(
        "run", f"Work on {folder.name}", "--detach", "--model", model, *options, cwd=folder, **more
    )
    assert started.returncode == 0, started.stderr
    return started.stdout.strip()


class Watcher(subprocess.Popen):
    """`attach --json`."""

    def __init__(self, *arguments):
        argv = [COCKPIT, "attach", "--json", *arguments]
        super().__init__(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        self.events = []

    def __exit__(self, *details):
        self.terminate()
        super().__exit__(*details)

    def until(self, type, **fields):
        for line in self.stdout:
            self.events.append(event := json.loads(line))
            if event["type"] == type and fields.items() <= event.items():
                return event
        raise AssertionError(f"It ended before {type}: {self.events[-3:]} {self.stderr.read()}")


def connect(path):
    connection, folder = socket.socket(socket.AF_UNIX), os.open(path.parent, os.O_PATH)
    try:
        connection.connect(f"/proc/self/fd/{folder}/{path.name}")
    except OSError:
        connection.close()
        raise
    finally:
        os.close(folder)
    return connection


def service_at(path):
    with connect(path) as connection:
        return psutil.Process(struct.unpack("3i", connection.getsockopt(1, socket.SO_PEERCRED, 12))[0])


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, "never happened"
        time.sleep(0.02)
    return result


def end_services(home):
    for path in home.glob("sockets/*"):
        with suppress(OSError, psutil.NoSuchProcess):
            if (service := service_at(path)).pid != os.getpid():
                service.send_signal(signal.SIGTERM)
                eventually(lambda service=service: is_gone(service))
