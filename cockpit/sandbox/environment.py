"""The variables and small files that Cockpit gives to commands. Pure."""

from collections.abc import Mapping
from pathlib import PurePosixPath
from shlex import quote
from urllib.parse import quote as percent_encode

from cockpit.sandbox.base import PLUMBING, SandboxError, SandboxSpec

WORKSPACE = "/workspace"
HOME = "/home/agent"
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
CONFINED = {**UNATTENDED, "HOME": HOME, "LANG": "C.UTF-8", "GIT_CONFIG_SYSTEM": f"{PLUMBING}/gitconfig"}

# The lowest layer of git's config, so a repository's own identity wins.
GITCONFIG = f"""\
[core]
excludesFile = {PLUMBING}/gitignore
[user]
name = Cockpit agent
email = agent@cockpit.invalid
[safe]
directory = *
[http]
proxyAuthMethod = basic
[include]
path = /etc/gitconfig
"""

GUARD_CAVEATS = (
    "`.git/config` and `.git/hooks` are read-only, because git on the host runs what they name: "
    "`git config` and `git remote add` fail, while commits, branches and `git -c key=value` work.",
    "Untracked `.env` files and other hidden paths look empty and cannot be changed; git ignores them.",
)

ENV_TEMPLATES = (".example", ".sample", ".template", ".dist", ".defaults")

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def gitignore(spec: SandboxSpec) -> str:
    """Keeps git from committing a hidden file's mask, which a checkout on the host would write over it."""
    secrets = [".env", ".env.*", "!.env/", "!.env.*/", *(f"!.env*{ending}" for ending in ENV_TEMPLATES)]
    globs = [f"\\{glob}" if glob.startswith(("#", "!")) else glob for glob in spec.hidden]
    return "\n".join(
        [*secrets, *(glob.removeprefix(".") if glob.startswith("./") else glob for glob in globs), ""]
    )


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


def passwd_with_agent(passwd: str, name: str, uid: int, gid: int) -> str:
    """The user's entry comes first and names the scratch home, where ssh and the like look for it."""
    others = [line for line in passwd.splitlines() if line.split(":")[2:3] != [str(uid)]]
    return "\n".join([f"{name}:x:{uid}:{gid}:Cockpit agent:{HOME}:/bin/bash", *others, ""])


def home_files_script(files: Mapping[str, str]) -> str:
    lines = ["set -e"]
    for name, text in files.items():
        if name.startswith("/") or ".." in PurePosixPath(name).parts or "\0" in name + text:
            raise SandboxError(f"The home file {name!r} must be text, at a relative path inside the home.")
        path = PurePosixPath(HOME, name)
        lines.append(f"mkdir -p {quote(str(path.parent))}; printf %s {quote(text)} >{quote(str(path))}")
    return "\n".join(lines)
