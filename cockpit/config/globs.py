"""The globs of the setting `hide`, which follow the rules of a .gitignore."""

import re
from collections.abc import Callable
from functools import lru_cache


def is_showing(glob: str) -> bool:
    return glob.lstrip().startswith("!")


def is_valid_glob(glob: str) -> bool:
    try:
        matcher((glob,))
    except (ValueError, re.error):
        return False
    return True


def as_gitignore(glob: str) -> str:
    """`./a` is `/a`, `a/**` is the folder itself, and `#` starts no comment."""
    if is_showing(glob):
        return "!" + as_gitignore(glob.lstrip()[1:])
    glob = re.sub(r"^(?:\./+)+", "/", re.sub(r"/(?:\.?/)+", "/", glob))
    if glob in (".", "/"):
        return "*"
    if glob.endswith("/**"):
        return "/" + glob.removesuffix("**").lstrip("/")
    return f"\\{glob}" if glob.startswith("#") else glob


@lru_cache(maxsize=32)
def matcher(globs: tuple[str, ...]) -> Callable[[str], bool | None]:
    from pathspec import PathSpec  # 30 ms to import, and most workspaces set no `hide`.

    spec = PathSpec.from_lines("gitignore", map(as_gitignore, globs))
    return lambda path: spec.check_file(path).include
