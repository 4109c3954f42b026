"""Commands that wreck a machine because of what they are aimed at."""

import re

from cockpit.policy.options import Options
from cockpit.policy.values import Arguments, Place, absolute, shown

_DISK = re.compile(r"/dev/([shv]d[a-z*?\[]|xvd|nvme|mmcblk|md\d|dm-|mapper/|r?disk|loop\d|k?mem$|root$).*")
_VITAL_FILE = re.compile(r"/etc/(passwd|g?shadow|group|sudoers|fstab)|/proc/sysrq-trigger|/boot/.+")
_VITAL_FOLDER = re.compile(
    r"/(bin|boot|dev|etc|lib\w*|opt|proc|root|sbin|srv|sys|usr(/(s?bin|lib|local))?|var(/lib)?"
    r"|(home|Users)(/[^/]+)?)?"
)
_EVERYTHING_IN = re.compile(r"(/(\*+|\.\*|\.\[[!^]\.\]\*))+$")
_RECURSIVE = {"-r", "-R", "--recursive"}


def overwriting(path: str) -> str:
    if _DISK.fullmatch(path) or _VITAL_FILE.fullmatch(path):
        return f"writing to {shown(path)} would wreck the machine"
    return ""


def removing(name: str, targets: Arguments, cwd: str, place: Place) -> str:
    for target in targets:
        path = absolute(target.text, cwd) if target.text else "?"
        path = _EVERYTHING_IN.sub("", path) or "/" if target.glob else path
        if path not in place.workspace_paths and (path == place.home or _VITAL_FOLDER.fullmatch(path)):
            return f"{name} would wreck {'the home folder' if path == place.home else shown(path)}"
    return ""


def aimed_wreck(name: str, arguments: Arguments, options: Options, cwd: str, place: Place) -> str:
    operands = options.operands
    texts = [value.text for value in arguments]
    if name == "kill" and ("1" in texts[-1:] or "-1" in texts[1:]):
        return "kill would end every process on the machine"
    if name in ("rm", "chmod", "chown", "chgrp") and options.resembling(_RECURSIVE):
        wreck = removing(name, operands if name == "rm" else operands[1:], cwd, place)
    elif name == "rsync" and any(flag.startswith("--del") for flag, _ in options.flags):
        wreck = removing(name, operands[-1:], cwd, place)
    else:
        wreck = removing(name, operands[:-1], cwd, place) if name == "mv" else ""
    if name == "dd":
        written = [text[3:] for text in texts if text.startswith("of=")]
    elif name in ("cp", "mv"):
        written = [value.text for value in operands[-1:]]
    else:
        written = [value.text for value in operands if name in ("rm", "tee", "shred", "truncate", "unlink")]
    return wreck or next(filter(None, (overwriting(absolute(path, cwd)) for path in written)), "")
