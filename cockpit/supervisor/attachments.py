"""The files that the person names with `@`: completing a name, and reading what goes with the message."""

import asyncio
import posixpath
from collections.abc import Sequence
from pathlib import Path

from cockpit.protocol.errors import CockpitError
from cockpit.protocol.values import AttachedFile
from cockpit.state import wording
from cockpit.supervisor.tasks import Tasks
from cockpit.supervisor.workspace import Workspace
from cockpit.system.encodings import encoding_of
from cockpit.workspace import effects

MOST_ATTACHED = 256 * 1024
"""Bytes in one message. Far more would fill a model's context."""
MOST_FOUND = 30


class Attachments:
    def __init__(self, workspace: Workspace, tasks: Tasks) -> None:
        self._workspace, self._tasks = workspace, tasks
        self._finder = effects.FileFinder()
        self._learning: asyncio.Task[None] | None = None
        self._last_typed: str | None = None

    async def find(self, typed: str) -> list[str]:
        """The workspace is looked at again when a name is begun, and not for each letter of it."""
        last, self._last_typed = self._last_typed, typed
        goes_on = typed and last is not None and typed != last and typed[:-1] in (last, last[:-2])
        if self._learning is None or (self._learning.done() and not goes_on):
            self._learning = self._tasks.spawn(asyncio.to_thread(self._learn))
        await asyncio.wait([self._learning])
        return self._finder.find(typed.removeprefix("./"), MOST_FOUND, self._workspace.hides)

    def _learn(self) -> None:
        self._finder.learn(self._workspace.checkpoints.present())

    def read(self, mentions: Sequence[str]) -> tuple[AttachedFile, ...]:
        """A mention that names no file of the project is only a word, such as `@property`."""
        files: dict[str, AttachedFile] = {}
        room = MOST_ATTACHED
        for mention in mentions:
            # It may stand at the end of a sentence.
            for path in map(posixpath.normpath, (mention, mention.rstrip(".,;:!?)'\"`"))):
                if path in files:
                    break
                if (data := self._contents(path, room)) is not None:
                    files[path] = AttachedFile(path, data.decode(encoding_of(data), errors="replace"))
                    room -= len(data)
                    break
        return tuple(files.values())

    def _contents(self, path: str, room: int) -> bytes | None:
        if path.startswith(("/", "../")) or path == "..":
            return None
        try:
            data = effects.read_plain_file(Path(self._workspace.settings.workspace), path, room + 1)
            if data is not None and self._workspace.hides(path):
                raise CockpitError("it is hidden from the agent as a secret")
            if data and len(data) > room:
                raise CockpitError(f"one message can attach {wording.size(MOST_ATTACHED)} at most")
            if data and "\0" in data.decode(encoding_of(data), errors="replace"):
                raise CockpitError("it is not text")
        except CockpitError as error:
            raise CockpitError(
                f"Nothing was sent: {path} cannot be attached, as {error}. Remove the @ to only name it."
            ) from None
        return data
