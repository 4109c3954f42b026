"""One command or connection: what it is and why it asks stay put, while its diff or output scrolls."""

import time
from collections.abc import Hashable
from itertools import islice

from textual.content import Content

from cockpit.protocol import events as ev
from cockpit.state import Command, Connection, wording
from cockpit.ui.feeds.feed import Feed
from cockpit.ui.text import BAD, FAINT, MUTED, WARNING, literal
from cockpit.ui.widgets.diff import Diff, folded_rows
from cockpit.ui.widgets.excerpt import FEWEST_ROWS, excerpt
from cockpit.ui.widgets.facts import (
    Fact,
    can_be_decided,
    command_facts,
    connection_facts,
    fact_rows,
    standing,
)
from cockpit.ui.widgets.guard import GuardedView, subject
from cockpit.ui.widgets.held import held_view
from cockpit.ui.widgets.output import Output, printed_by
from cockpit.ui.widgets.sources import NOTHING, Chain, Listing, RowPosition, RowSource, remark, rows_from
from cockpit.ui.widgets.wrapping import BLANK, clip, dotted

MOST_DIFFED = 3_000
"""Files. Past this the card only names the notable ones, and spares itself reading the evidence."""
ROOMY = 16
LEAST_HEAD = 6
CONTEXT_FROM = 44
"""Rows of the screen. On a smaller one, unchanged lines would push a diff's changes out of view."""
_GUTTER = Content.styled("│ ", FAINT)


class Card(GuardedView):
    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self._feed: Feed | None = None
        self._record: Command | Connection | None = None
        self._live = False

    def show(self, feed: Feed, record: Command | Connection | None, *, live: bool = True) -> None:
        self._feed, self._record, self._live = feed, record, live
        undecided = can_be_decided(record) if isinstance(record, Command) else record and not record.decision
        self.guard.aim(subject(feed.state.id, record) if record and undecided else None)
        source, kind = self._below(feed, record) if isinstance(record, Command) else (NOTHING, "")
        self.present(source, (feed.state.id, kind), follow=isinstance(source, Output))

    def bodies_loaded(self) -> None:
        super().bodies_loaded()
        self._show_again()

    def on_resize(self) -> None:
        self._show_again()

    def _show_again(self) -> None:
        if self._feed and isinstance(self._record, Command) and not isinstance(self._source, Output):
            self.show(self._feed, self._record, live=self._live)

    def _below(self, feed: Feed, command: Command) -> tuple[RowSource, Hashable]:
        output = Output(command, self.bodies(feed), _GUTTER)
        if held := command.unapplied:
            changes = self._held(feed, held, NOTHING if command.held_later else output)
            return Chain(remark("What was discarded:") if command.hold_end else NOTHING, changes), held.seq
        if output.blocks():
            return output, (command.n, "output")
        if command.effects and (changes := self._changes(feed, command.effects)).blocks():
            return changes, command.effects.seq
        if command.started:
            return remark("No output." if command.ended else "No output yet."), command.n
        if preview := command.preview:
            return Chain(self._changes(feed, preview), printed_by(preview)), preview.seq
        return NOTHING, command.n

    def _held(self, feed: Feed, held: ev.ChangesHeld, output: RowSource) -> RowSource:
        summary = held.changes
        is_few = summary.created + summary.modified + summary.deleted <= MOST_DIFFED
        evidence = self.bodies(feed).evidence(held.seq) if is_few else None
        context = self.app.size.height >= CONTEXT_FROM
        room = self.size.height - _least_head(self.size.height)
        return held_view(summary, evidence.changes if evidence else None, output, context=context, room=room)

    def _changes(self, feed: Feed, event: ev.PreviewFinished | ev.EffectsRecorded) -> RowSource:
        summary = event.changes
        total = summary.created + summary.modified + summary.deleted
        wants_diffs = summary.created + summary.modified > 0 and total <= MOST_DIFFED
        evidence = self.bodies(feed).evidence(event.seq) if wants_diffs else None
        # That a file goes matters more than what was in it.
        diffs = {c.path: c for c in evidence.changes if c.change != "deleted"} if evidence else {}
        rest = total - sum(not change.meanwhile for change in summary.notable)
        notable = Diff(
            [diffs.get(c.path, c) for c in summary.notable], context=self.app.size.height >= CONTEXT_FROM
        )
        more = remark(f"  and {rest:,} more, in the details") if rest > 0 else NOTHING
        return Chain(notable, more, Listing(summary.folded, folded_rows))

    def head(self, width: int, height: int) -> list[Content]:
        if self._feed is None or (record := self._record) is None:
            return []
        state = self._feed.state
        if isinstance(record, Connection):
            n = record.request.n
            command, facts = state.command(n) if n else None, connection_facts(record, state)
            # The command's time runs out while its connection waits.
            taken = self._time_taken(command, state.at) if command and not command.ended else BLANK
            title = dotted(literal("connection waiting", f"bold {WARNING}"), taken)
        else:
            title, command, facts = self._title(record, state.at), record, command_facts(record, state)
        if isinstance(record, Command) and (record.started or record.output) and not record.unapplied:
            room = max(height - self._rows_below(width, height - height // 2), FEWEST_ROWS + 2)
        else:
            # What is to be judged is the diff. With none, the command and the facts may take every row.
            room = height - self._rows_below(width, height - _least_head(height))
        return _head(title, command, facts, width, room, spacious=height >= ROOMY)

    def _rows_below(self, width: int, most: int) -> int:
        """How many the diff or the output has a use for. Output may yet grow."""
        if isinstance(self._source, Output):
            return most
        return len(list(islice(rows_from(self._source, RowPosition(), width), most)))

    def _title(self, command: Command, moment: float) -> Content:
        _, words, style = standing(command)
        held, ran = command.unapplied, ""
        if held and not command.held_later:
            ran = "ran" if held.exit_code is None else f"ran, exit {held.exit_code}"
        return dotted(
            literal(f"#{command.n} {words}", style),
            literal(ran, BAD if held and held.exit_code else MUTED),
            self._time_taken(command, moment),
        )

    def _time_taken(self, command: Command, moment: float) -> Content:
        taken = ""
        if command.ended and command.ended.duration is not None:
            taken = wording.duration(command.ended.duration)
        elif command.started and command.held:
            taken = wording.duration(command.held.at - command.started.at)
        elif command.started and command.timeout:
            elapsed = int((time.time() if self._live else moment) - command.started.at)
            so_far = wording.duration(elapsed) if elapsed > 0 else "0 s"
            taken = f"{so_far} of {wording.duration(command.timeout)}"
        return literal(taken, MUTED)


def _least_head(height: int) -> int:
    return max(min(LEAST_HEAD, height), height // 4)


def _head(
    title: Content, command: Command | None, facts: list[Fact], width: int, room: int, *, spacious: bool
) -> list[Content]:
    """The command is always there. The gaps go first, then the minor facts, then the title."""

    def rows_of(facts: list[Fact]) -> int:
        return sum(len(fact_rows(fact, width)) for fact in facts)

    def text_in(most: int) -> list[Content]:
        return excerpt(command, width, most) if command else []

    whole, least = len(text_in(room)), len(text_in(FEWEST_ROWS + 2 * (room > 9)))
    gap = [BLANK] * (spacious and whole + rows_of(facts) + 3 <= room)
    if whole + rows_of(facts) + 1 > room:
        facts = [fact for fact in facts if not fact.minor]
    needed = sum(not fact.hearsay for fact in facts) + 1
    rule = [_rule(title, width)] * (room > LEAST_HEAD or least + needed < room)
    room -= len(rule) + 2 * len(gap)
    told = _fitted(facts, width, room - least)
    return [*rule, *text_in(room - len(told)), *gap, *told, *gap]


def _rule(title: Content, width: int) -> Content:
    return Content.assemble(("── ", FAINT), title, (" " + "─" * (width - title.cell_length - 4), FAINT))


def _fitted(facts: list[Fact], width: int, room: int) -> list[Content]:
    """Minor facts go first, then the longest is shortened, and what still does not fit is counted."""
    wrapped = [(fact, fact_rows(fact, width)) for fact in facts]
    if sum(len(rows) for _, rows in wrapped) > room:
        wrapped = [(fact, rows) for fact, rows in wrapped if not fact.minor]
    if len(wrapped) > room:
        wrapped = [(fact, rows) for fact, rows in wrapped if not fact.hearsay]
    if len(wrapped) > room > 0:
        rest = literal(f"⋯ {len(wrapped) - room + 1} more in the details", f"bold {WARNING}")
        return [*(clip(rows, 1, width)[0] for _, rows in wrapped[: room - 1]), rest]
    heights = [min(len(rows), max(room, 1)) for _, rows in wrapped]
    while sum(heights) > max(room, len(heights)):
        worth = [
            height * (3 if fact.hearsay else 1) for height, (fact, _) in zip(heights, wrapped, strict=True)
        ]
        heights[max((i for i, height in enumerate(heights) if height > 1), key=worth.__getitem__)] -= 1
    return [
        row for height, (_, rows) in zip(heights, wrapped, strict=True) for row in clip(rows, height, width)
    ]
