"""A session as Markdown. Outside text is either in a code block or escaped, so it renders as itself."""

import re
from collections.abc import Iterable, Iterator

from cockpit.protocol.values import Change
from cockpit.state import Command, Message, describe_folded, fold_changes
from cockpit.store.formats import story
from cockpit.store.transcript import Transcript
from cockpit.text import visible

# A colon before slashes, "www." and "@" are here because some renderers make links of them.
_MARKUP = re.compile(r"[\\`*_\[\]<>&|~#$@]|:(?=//)|(?<=www)\.")


def write(transcript: Transcript) -> Iterator[str]:
    yield f"# {_inline(transcript.state.title or 'Untitled session')}\n\n"
    yield _facts(story.session_facts(transcript) + story.session_figures(transcript))
    yield f"{story.SMALL_PRINT}\n\n"
    for entry in story.entries(transcript):
        match entry:
            case Message():
                yield from _message(entry)
            case Command():
                yield from _command(transcript, entry)
            case story.StoryNote():
                yield f"> {story.clock(entry.at)} {_inline(entry.text)}\n\n"


def _message(message: Message) -> Iterator[str]:
    note = story.message_note(message)
    yield f"## {story.SPEAKERS[message.role]}, {story.clock(message.at)}{f' ({note})' if note else ''}\n\n"
    if message.reasoning:
        yield f"Reasoning:\n\n{_fenced(visible(message.reasoning))}{'Reply:' if message.text else ''}\n\n"
    if message.text:
        yield _fenced(visible(message.text))


def _command(transcript: Transcript, command: Command) -> Iterator[str]:
    yield f"### Command {command.n}, {story.clock(command.proposal.at)}\n\n"
    yield _fenced(visible(command.in_full, exact=True), "diff" if command.proposal.file else "sh")
    facts = story.command_facts(command)
    facts += [("Finding", f"{finding.detail} ({finding.kind})") for finding in command.real_findings]
    yield from _changes(facts, transcript.evidence(command.effects).changes)
    if changes := transcript.evidence(command.unapplied).changes:
        yield f"{story.UNAPPLIED}:\n\n"
        yield from _changes([], changes)
    if command.output:
        yield "Output:\n\n"
        yield from _indented(transcript.readable_output(command))


def _changes(facts: story.Facts, changes: Iterable[Change]) -> Iterator[str]:
    content, folded = fold_changes(changes)
    paths = [("Path", f"{change.path}: {story.change_note(change)}") for change in content]
    yield _facts([*facts, *paths, *(("Also", describe_folded(each)) for each in folded)])
    if diffs := "\n".join(change.diff.rstrip("\n") for change in content if change.diff):
        yield _fenced(visible(diffs), "diff")


def _facts(facts: story.Facts) -> str:
    return "".join(f"- **{label}:** {_inline(text)}\n" for label, text in facts) + "\n"


def _inline(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", visible(text, exact=True).replace("\n", " ⏎ "))


def _fenced(text: str, language: str = "text") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip(chr(10))}\n{fence}\n\n"


def _indented(pieces: Iterable[str]) -> Iterator[str]:
    """A code block with no fence, which could not be chosen before all of the output was read."""
    before = "    "
    for piece in pieces:
        yield before + piece.removesuffix("\n").replace("\n", "\n    ")
        before = "\n    " if piece.endswith("\n") else ""
    yield "\n\n"
