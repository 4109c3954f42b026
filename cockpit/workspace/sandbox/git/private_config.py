"""A repository's config as commands have it: a private copy with no credentials. Blocks.

After a command, the harmless keys that it changed are saved to the real file, and the rest are dropped.
"""

import os
import stat
import threading
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from cockpit.config.credentials import clean_text, mentions_a_credential
from cockpit.workspace.sandbox.git.config import (
    Setting,
    is_harmless,
    names_a_program,
    render,
    without_credentials,
)
from cockpit.workspace.sandbox.git.host import GitError, ask_git, settings_in
from cockpit.workspace.sandbox.git.user_config import UserGit, broken_like
from cockpit.workspace.sandbox.git_index import read_plain_file

_MOST_CHANGES = 200
Values = dict[str, list[str | None]]


class Merge(NamedTuple):
    content: bytes | None = None
    """What the real file becomes, if it changes."""
    remark: str = ""
    """On what is not saved."""
    programs: tuple[str, ...] = ()
    """The keys among that which name a program."""


class PrivateConfig:
    def __init__(self, real: Path, folder: Path, user_git: UserGit, workspace: Path) -> None:
        """Commands can write in `folder`, so nothing there is trusted."""
        self.real = real
        self.copy = folder / "config"
        self.holds_credentials = False
        self._user_git = user_git
        self._workspace = workspace
        self._original: bytes | None = None
        self.issued = b""
        folder.mkdir(parents=True)

    def refresh(self) -> None:
        original = read_plain_file(self.real)
        if original == self._original:
            return
        try:
            settings = settings_in(self._workspace, original)
            cleaned = self._user_git.cleaned(settings, self.real.parent, own=False)
            # A comment can hold a token too.
            as_it_is = cleaned == settings and not mentions_a_credential(os.fsdecode(original))
            self.holds_credentials = not as_it_is and without_credentials(settings) != settings
            self.issued = original if as_it_is else render(cleaned)
        except GitError as error:
            self.holds_credentials, self.issued = True, broken_like(error)
        self._original = original
        _overwrite(self.copy, self.issued)

    def save(self) -> Merge:
        if read_plain_file(self.copy) == self.issued:
            return Merge()
        try:
            return self._save()
        except (GitError, OSError) as error:
            why = error.strerror if isinstance(error, OSError) else error
            return Merge(remark=f"The change to git's config was not saved: {why}.")
        finally:
            self._original = None
            self.refresh()

    def previewed(self, copy: Path) -> Merge:
        """What `save` would do with a preview's copy."""
        if read_plain_file(copy) != self.issued:
            with suppress(GitError, OSError):
                return self._merged(copy)
        return Merge()

    def _save(self) -> Merge:
        lock = self.real.with_name(f"{self.real.name}.lock")
        try:
            os.close(os.open(lock, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
        except FileExistsError:
            raise GitError(f"{lock} exists, so another git may be changing it") from None
        try:
            merge = self._merged(self.copy)
            if merge.content is not None:
                # In place: a new file would shake off the guard that background processes are under.
                with open(os.open(self.real, os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "wb", 0) as file:
                    file.write(merge.content)
                    file.truncate()
                    os.fsync(file.fileno())
        finally:
            lock.unlink(missing_ok=True)
        return merge

    def _merged(self, copy: Path) -> Merge:
        edited, is_probed = read_plain_file(copy), bool(os.lstat(copy).st_mode & 0o111)
        parse, original = partial(settings_in, self._workspace), read_plain_file(self.real)
        before, after = _by_key(parse(self.issued)), _by_key(parse(edited))
        changed = [key for key in {**before, **after} if before[key] != after[key]]
        # `git init` tries chmod on the config to learn this, and a symlink or a mount gives the wrong answer.
        changed = [key for key in changed if key != "core.filemode" or not is_probed]
        if len(changed) > _MOST_CHANGES:
            raise GitError(f"it changes more than {_MOST_CHANGES} keys")
        refused = [key for key in changed if not all(is_harmless(key, it) for it in after[key] or ["none"])]
        # A remote that is renamed keeps the login that the sandbox never saw.
        logins = {clean_text(value): value for _, value in parse(original) if value}
        draft = self.copy.parent.with_name(f"draft-{threading.get_ident()}")
        draft.write_bytes(original)
        for key in (key for key in changed if key not in refused):
            values = ["true" if value is None else logins.get(value, value) for value in after[key]]
            steps: list[tuple[str, ...]] = [
                ("--add" if at else "--replace-all", "--", key, value) for at, value in enumerate(values)
            ]
            for step in steps or [("--unset-all", "--", key)]:
                ask_git(self._workspace, "config", "--file", str(draft), *step, folder=Path("/"))
        merged = draft.read_bytes()
        draft.unlink()
        programs = tuple(
            key for key in refused if any(names_a_program(Setting(key, it)) for it in after[key])
        )
        return Merge(merged if merged != original else None, _refusal(refused, programs), programs)


def _by_key(settings: Iterable[Setting]) -> Values:
    values: Values = defaultdict(list)
    for key, value in settings:
        values[key].append(value)
    return values


def _overwrite(path: Path, content: bytes) -> None:
    """In place if it can be, since a container has this very file mounted."""
    with suppress(OSError):
        os.chmod(path.parent, 0o755)
        status = os.lstat(path)
        if not stat.S_ISREG(status.st_mode) or not os.access(path, os.W_OK):
            path.rename(path.with_name(f"spoiled-{status.st_ino}"))
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW | os.O_NONBLOCK
    with open(os.open(path, flags, 0o644), "wb") as file:
        os.fchmod(file.fileno(), 0o644)
        file.write(content)


def _refusal(keys: list[str], programs: tuple[str, ...]) -> str:
    if not keys:
        return ""
    why = "could make git run a program outside the sandbox" if programs else "is not known to be harmless"
    return (
        f"The change to git's {', '.join(keys[:5])}{' and more' if keys[5:] else ''} was not saved, as it "
        f"{why}. `git -c KEY=VALUE` sets a key for one command."
    )
