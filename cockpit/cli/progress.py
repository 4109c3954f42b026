"""Events as plain lines, for a run or a replay without the screen.

Only Cockpit's own words begin a line: the further lines of a message, a command or its output are
indented, so that none of them can pass for a verdict.
"""

import json
import re
import shlex
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence

from cockpit.cli.output import exact
from cockpit.protocol import events as ev
from cockpit.protocol.values import Change, ChangeSummary, Need
from cockpit.state import Command, describe, describe_folded, fold_changes
from cockpit.state.describe import describe_harms, describe_hold, describe_need
from cockpit.state.wording import agent_name
from cockpit.text import visible, without_terminal_codes

Bodies = Callable[[list[int]], Awaitable[dict[int, bytes]]]

TAIL_LINES = 10
_TAIL_BYTES = 64 * 1024
_LONGEST_LINE = 400
_SIGNS = {"created": "+", "modified": "~", "deleted": "-"}
_UNREMARKABLE = (ev.StatusChanged, ev.ModelReplied, ev.CommandStarted, ev.NoteQueued, ev.SessionClosed)


class Progress:
    def __init__(self, session: str, bodies: Bodies, *, among_others: bool) -> None:
        self._session = session
        self._bodies = bodies
        self._prefix = f"[{session[:6]}] " if among_others else ""
        self._output: dict[int, list[ev.OutputReceived]] = defaultdict(list)
        self._denied: set[int] = set()
        self._jobs: set[str] = set()
        self._workspace = ""
        self._in_review = False
        self._may_ask: dict[int, ev.CommandJudged] = {}

    async def render(self, events: Sequence[ev.Event]) -> bytes:
        lines: list[str] = []
        for event in events:
            if isinstance(event, ev.OutputReceived):
                self._output[event.n].append(event)
                continue
            if (
                isinstance(event, ev.ChangesHeld | ev.EffectsRecorded | ev.CommandEnded)
                and event.n in self._output
            ):
                lines += await self._tail(event.n)
            lines += self._lines(event)
        return "".join(f"{self._prefix}{line}\n" for line in lines).encode()

    def _lines(self, event: ev.Event) -> Iterator[str]:
        if isinstance(event, ev.SessionStarted | ev.SessionResumed):
            self._workspace = event.workspace
        if isinstance(event, ev.SessionStarted | ev.SessionResumed | ev.ModeChanged):
            self._in_review = event.mode == "review"
        match event:
            case ev.SessionStarted():
                yield from _described(event)
                yield _setting(event)
            case ev.SessionResumed():
                yield from _block(f"session {self._session} goes on in {event.workspace}")
                yield _setting(event)
            case ev.ProgressReported(job="image") if event.text and event.job not in self._jobs:
                self._jobs.add(event.job)
                yield from _block(f"preparing the image: {event.text}")
            case ev.MessageQueued() | ev.ModelReplied() if event.text:
                yield ""
                yield from _described(event)
            case ev.CommandProposed():
                yield from _block(
                    f"#{event.n} {'you ran: ' * event.by_person}$ {visible(event.command, exact=True)}"
                )
                if event.purpose:
                    yield from _block(f"#{event.n} says: {event.purpose}")
            # In `review` most of what the policy would ask about runs at once.
            case ev.CommandJudged() if self._in_review and event.judgement.verdict == "ask":
                self._may_ask[event.n] = event
            case ev.CommandDecided(by="mode") if self._in_review:
                self._may_ask.pop(event.n, None)
            case ev.ApprovalRequested() if event.n in self._may_ask:
                yield from _described(self._may_ask.pop(event.n))
            case ev.PreviewFinished() | ev.EffectsRecorded():
                yield from _effects(event)
            case ev.ChangesHeld():
                yield from held_lines(event)
            case ev.CommandDecided(approved=False):
                self._denied.add(event.n)
                yield from _described(event) if event.by != "policy" else ()
            case ev.HoldEnded(applied=False):
                yield from [f"#{event.n} discarded"] if event.n in self._denied else _described(event)
            case ev.NeedRaised():
                how = _how_to_allow(event.need, self._workspace)
                yield exact(f"#{event.n} needs {describe_need(event.need)}. To allow it: {how}")
            case ev.CommandDecided(by="policy") | ev.CommandEnded(state="denied"):
                pass  # The line before has said so.
            case _ if not isinstance(event, _UNREMARKABLE):
                yield from _described(event)

    async def _tail(self, n: int) -> list[str]:
        chunks = self._output.pop(n)
        taken: list[int] = []
        lines = size = 0
        while chunks and lines <= TAIL_LINES and size < _TAIL_BYTES:
            chunk = chunks.pop()
            taken.insert(0, chunk.seq)
            lines, size = lines + chunk.lines, size + chunk.size
            if chunk.gap:
                break
        bodies = await self._bodies(taken)
        text = b"".join(bodies[seq] for seq in taken).decode(errors="replace")
        shown = without_terminal_codes(text).removesuffix("\n").split("\n")
        left_out = [f"#{n} printed more than these last lines:"] if chunks or len(shown) > TAIL_LINES else []
        return left_out + [f"#{n} | {_cut(line)}".rstrip() for line in shown[-TAIL_LINES:]]


def held_lines(held: ev.ChangesHeld) -> Iterator[str]:
    if held.exit_code is not None:
        yield f"#{held.n} ran and exited {held.exit_code}"
    yield from _described(held)
    yield from _listed(held.changes)
    yield from (exact(f"    not taken back: {each.path} ({each.why})") for each in held.left)
    if held.stopped:
        yield "    the processes that it had left running were ended"


def waiting_lines(command: Command, changes: Sequence[Change]) -> Iterator[str]:
    """What a person needs in order to answer: the text, why it waits, and the diff."""
    n = command.n
    yield from _block(f"#{n} $ {visible(command.text, exact=True)}")
    if command.proposal.purpose:
        yield from _block(f"#{n} says: {command.proposal.purpose}")
    if command.held:
        yield from held_lines(command.held)
        yield f"#{n} waits: {describe_hold(command)}"
    else:
        reason = command.judgement.reason if command.judgement else ""
        yield from _block(f"#{n} waits to run: {reason}")
        yield from _effects(command.preview) if command.preview else ()
    content, _ = fold_changes(changes)
    for change in sorted(content, key=lambda change: change.change != "deleted"):
        if change.kind != "folder":
            yield f"#{n} {_change(change)}"
            yield from (f"    {visible(line)}" for line in change.diff.removesuffix("\n").split("\n") if line)


def _setting(event: ev.SessionStarted | ev.SessionResumed) -> str:
    scripted = event.model.startswith("script:")
    who = " ".join(filter(None, (agent_name(str(event.settings.get("agent", "builtin"))), event.model)))
    if not who:
        return f"{event.mode} mode"
    return f"{event.mode} mode, with {'a scripted model; all else is real' if scripted else exact(who)}"


def _how_to_allow(need: Need, workspace: str) -> str:
    match need.kind:
        case "network":
            return f"--allow-host {shlex.quote(need.target or 'HOST')}, or --network on"
        case "write":
            return "a wider --workspace, which holds that folder"
        case "secret" if need.target.startswith(f"{workspace}/"):
            glob = re.sub(r"[][*?\\]", r"\\\g<0>", need.target.removeprefix(f"{workspace}/"))
            return _in_the_config("hide", f"!{glob}")
        case "secret" | "read":
            return _in_the_config("mounts", need.target)


def _in_the_config(key: str, item: str) -> str:
    return f"{key} = [{json.dumps(item, ensure_ascii=False)}] in your config.toml"


def _cut(line: str) -> str:
    return visible(line[:_LONGEST_LINE]) + "…" * (len(line) > _LONGEST_LINE)


def _block(text: str) -> list[str]:
    first, *rest = visible(text).rstrip().split("\n")
    return [first, *(f"    {line}".rstrip() for line in rest)]


def _described(event: ev.Event) -> list[str]:
    line = describe(event)
    return _block(line.text) if line else []


def _effects(event: ev.PreviewFinished | ev.EffectsRecorded) -> Iterator[str]:
    changes = event.changes
    if isinstance(event, ev.PreviewFinished):
        exits = f", and exits {event.exit_code}" if event.exit_code else ""
        yield from _block(f"#{event.n} preview: {changes.headline}{exits}")
        yield from _listed(changes)
        if event.losses:
            yield from _block(f"#{event.n} it {describe_harms(event.losses)}")
        if event.incomplete:
            yield from _block(f"#{event.n} the preview is incomplete: {event.incomplete}")
    elif event.background:
        yield from _block(f"#{event.n} in the background: {event.background}")
    elif changes.created or changes.modified or changes.deleted or changes.folded:
        yield from _block(f"#{event.n} {changes.headline}")
    where = " in the preview" if isinstance(event, ev.PreviewFinished) else ""
    for finding in event.findings:
        yield from _block(f"#{event.n} FINDING{where} ({finding.kind}): {finding.detail}")


def _listed(changes: ChangeSummary) -> Iterator[str]:
    yield from (f"    {_change(change)}" for change in changes.notable)
    yield from (f"    {exact(describe_folded(folded))}" for folded in changes.folded)


def _change(change: Change) -> str:
    words = f"{_SIGNS[change.change]} {exact(change.path)}{'/' * (change.kind == 'folder')}"
    if change.change == "modified" and (change.added or change.removed):
        words += f"  (+{change.added} -{change.removed})"
    return words
