"""Whether a path that a command names is a secret, or out of bounds. Judged by name alone."""

import posixpath
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Literal

from cockpit.config.secrets import IN_HOME, ON_SYSTEM, is_secret_path, is_within, may_be_secret
from cockpit.policy.values import ANYTHING, LISTED, PATH_MAX, Argument, Part, Place, absolute

Depth = Literal["names", "contents", "tree"]
DISK = re.compile(r"/dev/([shv]d[a-z*?\[]|xvd|nvme|mmcblk|md\d|dm-|mapper/|r?disk|loop\d|k?mem$|root$).*")
_HARMLESS_DEVICE = re.compile(r"/dev/(null|zero|stdin|stdout|stderr|u?random|fd/[0-9]+)")
_OPEN_FILE = re.compile(r"/proc/[^/]+/fd/[^/]+")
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
_ENDINGS = (*IN_HOME, *ON_SYSTEM, *_SPECIMENS, *_PLAIN_SPECIMENS, ".kube/config", "/proc/1/environ")
_ANY_PROCESS = re.compile(r"^/proc/(\d+|(thread-)?self|\*)(/task/[^/]+)?(?=/)")


def glob_matches(path: str, glob: str) -> bool:
    """As bash would match, name by name. A class such as `[[:alpha:]]` is taken to match anything."""
    globs = re.sub(r"\[[^\]/]*\[:\w+:\][^\]/]*\]", "?", glob[:PATH_MAX]).replace("[^", "[!").split("/")
    names = path.split("/")
    return len(names) == len(globs) and all(map(fnmatchcase, names, globs))


def is_harmless_device(path: str) -> bool:
    return _HARMLESS_DEVICE.fullmatch(path) is not None


class Paths:
    def __init__(self, place: Place, readable: tuple[str, ...] = (), listable: tuple[str, ...] = ()) -> None:
        self.place = place
        self.readable = readable
        self.listable = readable + listable
        self._hidden = self._in_each_workspace(place.secrets.hidden)
        self._unmasked = self._in_each_workspace(place.secrets.exposed) + self._hidden * (not place.confined)

    def _in_each_workspace(self, names: frozenset[str]) -> tuple[str, ...]:
        return tuple(absolute(name, top) for top in self.place.workspace_paths for name in names)

    def in_workspace(self, path: str) -> bool:
        return any(is_within(path, top) for top in self.place.workspace_paths)

    def relative(self, path: str) -> str:
        top = next((top for top in self.place.workspace_paths if is_within(path, top)), None)
        return posixpath.relpath(path, top) if top else path

    def inspect(self, part: Part, values: Iterable[Argument], cwd: str, depth: Depth) -> None:
        """Marks on the part what is amiss with these paths."""
        for value in values:
            path = absolute(value.text, cwd)
            if len(path) > PATH_MAX or is_harmless_device(path):
                continue
            if self.is_secret(value, cwd, depth):
                part.secret = part.secret or value.text
                inside = (each for each in self._unmasked if each != path and is_within(each, path))
                part.reaches = part.reaches or self.relative(min(inside, default=""))
            elif depth != "names" and ANYTHING in path and _may_end_a_secret(path):
                part.concern = part.concern or "it reads a file whose name is only known when it runs"
            # Before bash 5.2, `.*` matches `..`.
            climbs = value.glob and re.search(r"(^|/)\.(\.?\*+|\?)/", value.text)
            if ANYTHING in path or climbs or not self.in_workspace(path):
                part.outside = part.outside or path
                open_to_reads = self.listable if depth == "names" else self.readable
                permitted = ANYTHING not in path and any(is_within(path, top) for top in open_to_reads)
                if not self.place.confined and not permitted:
                    part.out_of_bounds = part.out_of_bounds or path

    def note_writes(self, part: Part, values: Iterable[Argument], cwd: str) -> None:
        for path in (absolute(value.text, cwd) for value in values):
            if len(path) <= PATH_MAX and self.in_workspace(path) and not part.steers:
                name = self.relative(path)
                part.steers = (name, why) if (why := self.place.steering.why(name)) else None

    def is_secret(self, value: Argument, cwd: str, depth: Depth) -> bool:
        path, home = absolute(value.text, cwd), self.place.home
        if len(path) > PATH_MAX:
            return False
        if depth == "names":
            return bool(re.search(r"/\.(ssh|gnupg|aws)(/|$)", path))
        if self._is_named(path) or (value.glob and self._picks_out_a_secret(path)):
            return True
        if not value.glob and depth != "tree":
            return False
        # A sandbox masks what it can, so a search passes that by.
        known = self._unmasked if depth == "tree" else self._unmasked + self._hidden
        return _reaches_a_secret(path.replace(LISTED, "x"), depth == "tree", home, known)

    def _is_named(self, path: str) -> bool:
        if self.in_workspace(path):
            return self.relative(path) in self.place.secrets
        special = DISK.match(path) or _OPEN_FILE.fullmatch(path)
        return bool(special) or is_secret_path(path, self.place.home) or may_be_secret(path)

    def _picks_out_a_secret(self, glob: str) -> bool:
        """A name that the workspace shows, as `!.env` does, is no reason to ask about `.env*`."""
        if not _names_a_secret(pattern := posixpath.basename(glob)):
            return False
        secrets, folder = self.place.secrets, posixpath.dirname(self.relative(glob))
        names = [name for name in (*_SPECIMENS, *_PLAIN_SPECIMENS) if glob_matches(name, pattern)]
        return not self.in_workspace(glob) or all(posixpath.join(folder, name) in secrets for name in names)


@lru_cache(maxsize=256)
def _reaches_a_secret(glob: str, recursive: bool, home: str, hidden: tuple[str, ...]) -> bool:
    pattern = _ANY_PROCESS.sub("/proc/1", glob).rstrip("/").split("/")
    secrets = [*ON_SYSTEM, "/proc/1/environ", "/home/user/.ssh", "/root/.ssh", *hidden]
    secrets += [f"{home}/{name}" for name in IN_HOME]
    return any(_reaches(pattern, secret.split("/"), recursive) for secret in secrets)


def _may_end_a_secret(path: str) -> bool:
    """Whether what follows the unknown part of a path is how some secret's path ends."""
    ending = path.rpartition(ANYTHING)[2].rstrip("/.")
    return ".." in ending or any(f"/{secret}".endswith(ending) for secret in _ENDINGS)


def _names_a_secret(pattern: str) -> bool:
    if pattern.startswith((".", "[.")):
        return any(glob_matches(name, pattern) for name in _SPECIMENS)
    telling = re.match(r"\*?[\w.]{3}", pattern) and not re.fullmatch(r"\*\.\w+", pattern)
    matches = any(glob_matches(name, pattern) for name in (*_PLAIN_SPECIMENS, ".env"))
    return pattern.endswith(".pem") or bool(telling and matches)


def _reaches(pattern: list[str], secret: list[str], recursive: bool) -> bool:
    return (recursive or len(pattern) >= len(secret)) and all(
        name == glob or (glob_matches(name, glob) and (glob.startswith(".") or not name.startswith(".")))
        for glob, name in zip(pattern, secret, strict=False)
    )
