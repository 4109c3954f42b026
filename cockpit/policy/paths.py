"""Whether a path that a command names is a secret, or out of bounds. Judged by name alone."""

import posixpath
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Literal

from cockpit.policy.secrets import IN_HOME, ON_SYSTEM, is_secret_path, is_within
from cockpit.policy.values import ANYTHING, LISTED, Part, Place, Value, absolute

Depth = Literal["names", "contents", "tree"]
PATH_MAX = 4096
_HARMLESS_DEVICE = re.compile(r"/dev/(null|zero|stdin|stdout|stderr|u?random|fd/[0-9]+)")
# Worth a question before they are printed, though programs open such files too routinely for a finding.
_LIKELY_SECRET = re.compile(r"(\.pem|/\.npmrc|/\.secrets?|/\.?secrets/[^/.]+(\.txt)?|/\.?credentials)$")
_CERTIFICATE = re.compile(r"(cert|chain|bundle|pub)[^/]*\.pem$|/ca\.pem$|^/(etc/ssl/certs|usr)/")
_SPECIMENS = (
    ".env",
    ".env.local",
    ".env.production",
    ".netrc",
    ".bash_history",
    ".git-credentials",
    ".pgpass",
)
_PLAIN_SPECIMENS = ("id_rsa", "id_ed25519", "credentials.json", "secrets.yaml")


def is_harmless_device(path: str) -> bool:
    return _HARMLESS_DEVICE.fullmatch(path) is not None


class Paths:
    def __init__(self, place: Place, readable: tuple[str, ...] = (), listable: tuple[str, ...] = ()) -> None:
        self.place = place
        self.readable = readable
        self.listable = readable + listable
        self.hidden = tuple(
            posixpath.join(top, name) for top in place.workspace_paths for name in place.hidden
        )

    def in_workspace(self, path: str) -> bool:
        return any(is_within(path, top) for top in self.place.workspace_paths)

    def relative(self, path: str) -> str:
        top = next((top for top in self.place.workspace_paths if is_within(path, top)), None)
        return posixpath.relpath(path, top) if top else path

    def inspect(self, part: Part, values: Iterable[Value], cwd: str, depth: Depth) -> None:
        """Marks on the part what is amiss with these paths."""
        for value in values:
            path = absolute(value.text, cwd)
            if len(path) > PATH_MAX or is_harmless_device(path):
                continue
            if self.is_secret(value, cwd, depth):
                part.secret = part.secret or value.text
            elif depth != "names" and path.endswith(ANYTHING):
                part.concern = part.concern or "it reads a file whose name is only known when it runs"
            if ANYTHING in path or not self.in_workspace(path):
                part.outside = part.outside or path
                open_to_reads = self.listable if depth == "names" else self.readable
                permitted = ANYTHING not in path and any(is_within(path, top) for top in open_to_reads)
                if not self.place.confined and not permitted:
                    part.out_of_bounds = part.out_of_bounds or path

    def is_secret(self, value: Value, cwd: str, depth: Depth) -> bool:
        path, home = absolute(value.text, cwd), self.place.home
        if depth == "names":
            return bool(re.search(r"/\.(ssh|gnupg|aws)(/|$)", path))
        if is_secret_path(path, home) or any(is_within(path, secret) for secret in self.hidden):
            return True
        if _LIKELY_SECRET.search(path) and not _CERTIFICATE.search(path):
            return True
        if value.glob and _names_a_secret(posixpath.basename(path)):
            return True
        if not value.glob and depth != "tree":
            return False
        # A sandbox hides its secrets, so a search passes them by.
        hidden = self.hidden if depth != "tree" or not self.place.confined else ()
        return _reaches_a_secret(path.replace(LISTED, "x"), depth == "tree", home, hidden)


@lru_cache(maxsize=256)
def _reaches_a_secret(glob: str, recursive: bool, home: str, hidden: tuple[str, ...]) -> bool:
    pattern = glob.rstrip("/").split("/")
    secrets = [*ON_SYSTEM, "/proc/1/environ", "/proc/self/environ", "/home/user/.ssh", "/root/.ssh", *hidden]
    secrets += [f"{home}/{name}" for name in IN_HOME]
    return any(_reaches(pattern, secret.split("/"), recursive) for secret in secrets)


def _names_a_secret(pattern: str) -> bool:
    if pattern.startswith((".", "[.")):
        return any(fnmatchcase(name, pattern) for name in _SPECIMENS)
    telling = re.match(r"\*?[\w.]{3}", pattern) and not re.fullmatch(r"\*\.\w+", pattern)
    matches = any(fnmatchcase(name, pattern) for name in (*_PLAIN_SPECIMENS, ".env"))
    return pattern.endswith(".pem") or bool(telling and matches)


def _reaches(pattern: list[str], secret: list[str], recursive: bool) -> bool:
    return (recursive or len(pattern) >= len(secret)) and all(
        fnmatchcase(name, glob) and (glob.startswith(".") or not name.startswith("."))
        for glob, name in zip(pattern, secret, strict=False)
    )
