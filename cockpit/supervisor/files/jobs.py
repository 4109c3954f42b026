"""One attempt at a file action: the script that the sandbox runs, and the answer made of its output."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from cockpit.protocol.actions import CreateFile, EditFile, ViewFile
from cockpit.protocol.errors import CockpitError
from cockpit.state import wording
from cockpit.supervisor.files import images
from cockpit.supervisor.files.scripts import Exit
from cockpit.supervisor.files.text import LARGEST_FILE, Scrub, TextFile, name_lines

CHANGED = "Someone else changed the file while this waited, and their version stays. View it again."
_TROUBLES: dict[int, str] = {
    Exit.MISSING: "There is no such file: {path}",
    Exit.FOLDER: "It is a folder, not a file. List it with `ls`.",
    Exit.SPECIAL: "It is a pipe, a socket or a device, not a plain file.",
    Exit.SYMLINK: "The path goes through a symlink ({said}). Give the path that this leads to.",
    Exit.NOT_A_FOLDER: "{said} is a file, not a folder.",
    Exit.CHANGED: CHANGED,
}


class Answer(NamedTuple):
    text: str
    failed: bool = False
    media_type: str = ""
    image: bytes = b""
    """In base64."""


class Found(NamedTuple):
    """A file as the reading script reports it."""

    size: int
    checksum: str
    content: bytes

    @classmethod
    def of(cls, output: bytes) -> "Found":
        header, _, content = output.partition(b"\n")
        size, _, checksum = header.decode(errors="replace").partition(" ")
        if not size.isdigit():
            raise CockpitError(f"The sandbox's shell said: {header[:200].decode(errors='replace')}")
        return cls(max(int(size), len(content)), checksum, content)

    def as_text(self) -> TextFile:
        if self.size > LARGEST_FILE:
            raise CockpitError(
                f"The file is too large: {wording.size(self.size)}, and the file tools take "
                f"{wording.size(LARGEST_FILE)}. Use a command, such as `head`, `grep` or `sed`."
            )
        if (text := TextFile.of(self.content)) is None:
            raise CockpitError(f"It is a binary file of {wording.size(self.size)}, not text. Use a command.")
        return text


@dataclass
class Job:
    script: str
    answer: Answer | None = None
    """If the script ends well. A view's is made of the output."""
    before: bytes | None = None
    after: bytes | None = None
    """What it writes, if anything."""
    output: bytearray = field(default_factory=bytearray)

    async def hear(self, data: bytes) -> None:
        self.output += data[: max(0, LARGEST_FILE + 1024 - len(self.output))]

    def trouble(self, exit_code: int | None, path: str) -> str:
        said = self.output[-1000:].decode(errors="replace").strip()
        if exit_code in _TROUBLES:
            return _TROUBLES[exit_code].format(path=path, said=said)
        return re.sub(r"(?m)^bash: line \d+: ", "", said) or "The sandbox could not get at the file."


def viewed(call: ViewFile, found: Found, scrub: Scrub) -> Answer:
    if found.size <= LARGEST_FILE and (kind := images.format_of(found.content)):
        media_type, image, words = images.for_a_model(found.content, kind)
        return Answer(words, media_type=media_type, image=image)
    # Models fill optional fields with blanks, so zero means that no line was asked for.
    return Answer(found.as_text().view(call.start or 1, call.end or None, scrub))


def written(call: CreateFile | EditFile, found: Found | None, scrub: Scrub) -> tuple[bytes, Answer]:
    """The file's new content. Only a creation can do without a file."""
    if isinstance(call, EditFile):
        assert found
        text, lines = found.as_text().edited(call.old, call.new, every=call.all, scrub=scrub)
        matches = "1 match" if len(lines) == 1 else f"{len(lines):,} matches"
        return text.encoded(), Answer(f"Replaced {matches} in {call.path}, at {name_lines(lines)}.")
    content = ((found and TextFile.of(found.content)) or TextFile("")).rewritten(call.content).encoded()
    return content, Answer(f"{'Replaced all of' if found else 'Created'} {call.path}.")
