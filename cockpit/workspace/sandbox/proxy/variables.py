"""The variables that lead a command to the proxy."""

from collections.abc import Iterable
from urllib.parse import quote

from cockpit.workspace.sandbox.proxy.hosts import LOOPBACK

PROXY_PORT = 31280


def proxy_variables(credential: str | None, allowed_hosts: Iterable[str]) -> dict[str, str]:
    login = f"{quote(credential, safe=':')}@" if credential else ""
    url = f"http://{login}127.0.0.1:{PROXY_PORT}"
    allowed = {_without_port(host.lower()) for host in allowed_hosts}
    inside = ",".join(name for name in ("localhost", *LOOPBACK) if name not in allowed)
    variables = {"http_proxy": url, "https_proxy": url, "all_proxy": url, "no_proxy": inside}
    return variables | {name.upper(): value for name, value in variables.items()}


def _without_port(host: str) -> str:
    if host.startswith("["):
        return host[1:].partition("]")[0]
    return host.partition(":")[0] if host.count(":") == 1 else host
