"""Sets this machine's readings against limits.ini. Exits 3 if one is past its limit."""

import configparser
import os
import shutil
import subprocess
import sys
from pathlib import Path


def disk(limits):
    usage = shutil.disk_usage(".")
    percent = 100 * usage.used / (usage.used + usage.free)
    return percent > limits.getfloat("disk_percent"), f"{percent:.0f}% used, {usage.free >> 20} MB free"


def memory(limits):
    rows = (line.split() for line in Path("/proc/meminfo").read_text().splitlines())
    kb = {row[0]: int(row[1]) for row in rows}
    percent = 100 - 100 * kb["MemAvailable:"] / kb["MemTotal:"]
    return percent > limits.getfloat("memory_percent"), f"{percent:.0f}% of {kb['MemTotal:'] >> 10} MB used"


def load(limits):
    average, cores = os.getloadavg()[1], os.sysconf("SC_NPROCESSORS_ONLN")
    return average > cores * limits.getfloat("load_per_core"), f"{average:.2f} of {cores} cores"


def services(limits):
    command = ["systemctl", "--failed", "--plain", "--no-legend"]
    listed = subprocess.run(command, capture_output=True, text=True, timeout=20)
    if listed.returncode:
        raise OSError("systemd cannot be reached from here")
    failed = [line.split()[0] for line in listed.stdout.splitlines() if line.strip()]
    return bool(failed), f"failed: {', '.join(failed) or 'none'}"


def report(reading, limits):
    try:
        past_limit, detail = reading(limits)
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"UNKNOWN {reading.__name__:9}{error}\n"
    return f"{'WARN' if past_limit else 'OK':8}{reading.__name__:9}{detail}\n"


if __name__ == "__main__":
    config = configparser.ConfigParser()
    config.read("limits.ini")
    lines = [report(reading, config["limits"]) for reading in (disk, memory, load, services)]
    Path(sys.argv[1]).write_text("".join(lines))
    sys.stdout.writelines(lines)
    sys.exit(3 if any(line.startswith("WARN") for line in lines) else 0)
