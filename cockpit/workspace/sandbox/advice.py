"""The narrowest change that lets `local` start on this machine."""

from contextlib import suppress
from pathlib import Path

_PROFILE = "/etc/apparmor.d/cockpit"
_OR_DOCKER = "Or use --sandbox docker."


def how_to_allow_namespaces(settings: Path = Path("/proc/sys")) -> str:
    def is_set(name: str, value: str) -> bool:
        with suppress(OSError):
            return (settings / name).read_text().strip() == value
        return False

    if is_set("kernel/apparmor_restrict_unprivileged_userns", "1"):
        return (
            "AppArmor forbids user namespaces here. To allow them for Cockpit alone, run: cockpit doctor "
            f"--apparmor | sudo tee {_PROFILE} && sudo apparmor_parser -r {_PROFILE}. {_OR_DOCKER}"
        )
    for name, allowing in (("kernel/unprivileged_userns_clone", 1), ("user/max_user_namespaces", 1000)):
        if is_set(name, "0"):
            change = f"sudo sysctl {name.replace('/', '.')}={allowing}"
            return f"Allow unprivileged user namespaces, for the whole machine, with: {change}. {_OR_DOCKER}"
    return f"Allow unprivileged user namespaces. A container may forbid them. {_OR_DOCKER}"
