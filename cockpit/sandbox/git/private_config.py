"""A repository's config as commands have it: a private copy with no credentials. Blocks.

After a command, the harmless keys that it changed are saved to the real file, and the rest are dropped.
"""

import os
import stat
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from cockpit.config.credentials import clean_text, mentions_a_credential
from cockpit.sandbox.git.config import Setting, is_harmless, render, without_credentials
from cockpit.sandbox.git.host import GitError, ask_git
from cockpit.sandbox.git.user_config import BROKEN, UserGit
from cockpit.sandbox.git_index import read_plain_file

_MOST_CHANGES = 200
Values = dict[str, list[str | None]]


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
            settings = self._user_git.parse(original)
            cleaned = self._user_git.cleaned(settings, self.real.parent, own=False)
            # A comment can hold a token too.
            as_it_is = cleaned == settings and not mentions_a_credential(os.fsdecode(original))
            self.holds_credentials = not as_it_is and without_credentials(settings) != settings
            self.issued = original if as_it_is else render(cleaned)
        except GitError:
            self.holds_credentials, self.issued = True, BROKEN
        self._original = original
        _overwrite(self.copy, self.issued)

    def save(self) -> tuple[bool, str]:
        """Whether the real file has changed, and a remark on what was not saved."""
        edited = read_plain_file(self.copy)
        if edited == self.issued:
            return False, ""
        try:
            return self._save(edited)
        except (GitError, OSError) as error:
            why = error.strerror if isinstance(error, OSError) else error
            return False, f"The change to git's config was not saved: {why}."
        finally:
            self._original = None
            self.refresh()

    def previewed(self, copy: Path) -> bytes | None:
        """What the real file would become, if a preview's copy would change it."""
        if (edited := read_plain_file(copy)) != self.issued:
            with suppress(GitError, OSError):
                original = read_plain_file(self.real)
                merged = self._merged(original, edited)[0]
                return merged if merged != original else None
        return None

    def _save(self, edited: bytes) -> tuple[bool, str]:
        lock = self.real.with_name(f"{self.real.name}.lock")
        try:
            os.close(os.open(lock, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
        except FileExistsError:
            raise GitError(f"{lock} exists, so another git may be changing it") from None
        try:
            original = read_plain_file(self.real)
            merged, refused = self._merged(original, edited)
            if merged != original:
                # In place: a new file would shake off the guard that background processes are under.
                with open(os.open(self.real, os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "wb", 0) as file:
                    file.write(merged)
                    file.truncate()
                    os.fsync(file.fileno())
        finally:
            lock.unlink(missing_ok=True)
        return merged != original, _refusal(refused)

    def _merged(self, original: bytes, edited: bytes) -> tuple[bytes, list[str]]:
        parse = self._user_git.parse
        before, after = _by_key(parse(self.issued)), _by_key(parse(edited))
        changed = [key for key in {**before, **after} if before[key] != after[key]]
        if len(changed) > _MOST_CHANGES:
            raise GitError(f"it changes more than {_MOST_CHANGES} keys")
        refused = [key for key in changed if not all(is_harmless(key, it) for it in after[key] or ["none"])]
        # A remote that is renamed keeps the login that the sandbox never saw.
        logins = {clean_text(value): value for _, value in parse(original) if value}
        draft = self.copy.parent.parent / "draft"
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
        return merged, refused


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
        file.write(content)


def _refusal(keys: list[str]) -> str:
    if not keys:
        return ""
    return (
        f"The change to git's {', '.join(keys[:5])}{' and more' if keys[5:] else ''} was not saved, as it "
        "could make git run a program outside the sandbox. `git -c KEY=VALUE` sets a key for one command."
    )
