"""The variables and small files that Cockpit gives to commands. Pure."""

from pathlib import Path
from urllib.parse import quote as percent_encode

from cockpit.sandbox.base import PLUMBING, SandboxSpec

WORKSPACE = "/workspace"
SPARE_HOME = "/home/agent"
"""For when the private home cannot stand at the path of the user's own."""
STATE_FOLDER = f"{PLUMBING}/state"
TRACER = f"{PLUMBING}/strace"
"""A copy that can be run but not read, so that no command can reach into it through /proc."""
PROXY_FOLDER = f"{PLUMBING}/proxy"
PROXY_PORT = 31280
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

UNATTENDED = {
    "TERM": "dumb",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "MANPAGER": "cat",
    "SYSTEMD_PAGER": "cat",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_OPTIONAL_LOCKS": "0",
    "DEBIAN_FRONTEND": "noninteractive",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "NPM_CONFIG_UPDATE_NOTIFIER": "false",
    "PYTHONUNBUFFERED": "1",
}
CONFINED = {**UNATTENDED, "LANG": "C.UTF-8"}

GUARD_CAVEATS = (
    "Git has the person's identity and settings but no credentials. `.git/hooks` is read-only, and a change "
    "to git's config is saved only if it cannot make git run a program.",
    "Secret files such as `.env` look empty and cannot be changed; git ignores them.",
)

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def proxy_variables(spec: SandboxSpec, credential: str | None) -> dict[str, str]:
    if spec.network != "ask":
        return {}
    login = f"{percent_encode(credential, safe=':')}@" if credential else ""
    url = f"http://{login}127.0.0.1:{PROXY_PORT}"
    allowed = {_without_port(host.lower()) for host in spec.allowed_hosts}
    inside = ",".join(name for name in _LOOPBACK if name not in allowed)
    variables = {"http_proxy": url, "https_proxy": url, "all_proxy": url, "no_proxy": inside}
    return variables | {name.upper(): value for name, value in variables.items()}


def _without_port(host: str) -> str:
    if host.startswith("["):
        return host[1:].partition("]")[0]
    return host.partition(":")[0] if host.count(":") == 1 else host


def passwd_with_agent(passwd: str, name: str, uid: int, gid: int, home: Path) -> str:
    """The user's entry comes first and names the scratch home, where ssh and the like look for it."""
    others = [line for line in passwd.splitlines() if line.split(":")[2:3] != [str(uid)]]
    entry = f"{name}:x:{uid}:{gid}:Cockpit agent:{home}:/bin/bash"
    return "\n".join([entry, *others, ""])
