"""Held changes on the card: what goes, what is rewritten, and what the command printed."""

from collections.abc import Sequence

from textual.content import Content

from cockpit.protocol.values import Change, ChangeSummary
from cockpit.state import fold_changes, wording
from cockpit.ui.text import BAD, MUTED, literal
from cockpit.ui.widgets.diff import SIGNS, Diff, change_rows, folded_rows, path_text
from cockpit.ui.widgets.sources import NOTHING, Chain, Listing, RowSource, heading, remark
from cockpit.ui.widgets.wrapping import dotted, spread

MOST_DELETIONS = 8
"""More would push the edits out of sight."""


def held_view(
    summary: ChangeSummary, changes: Sequence[Change] | None, output: RowSource, *, context: bool, room: int
) -> RowSource:
    """Without `changes`, which are read later or are too many, it names the summary's few.

    The list of files comes first if the diff fits in `room` rows as well. Otherwise one row stands for it.
    """
    files = _ordered(summary, summary.notable if changes is None else changes)
    deleted = [change for change in files if change.change == "deleted"][:MOST_DELETIONS]
    others = [change for change in files if change.change != "deleted"]
    more_deleted = summary.deleted - len(deleted)
    more = summary.created + summary.modified - len(others)
    edits = [change for change in others if change.diff]
    lost = [change for change in deleted if change.preexisting and change.diff]
    printed = _section("It printed", output)
    diff = Diff([*edits, *lost], context=context)
    listing = Chain(
        Listing(deleted, change_rows),
        remark(f"− and {more_deleted:,} more deleted, in the details", BAD) if more_deleted > 0 else NOTHING,
        Listing(others, change_rows),
        remark(f"  and {more:,} more, in the details") if more > 0 else NOTHING,
        Listing(summary.folded, folded_rows),
    )
    if listing.blocks() == diff.blocks() == 1:
        return Chain(diff, printed)
    if not diff.blocks() or listing.blocks() + 2 + sum(map(diff.lines, range(diff.blocks()))) <= room:
        return Chain(listing, _section("The diff", diff), printed)
    overview = Listing([summary], lambda _, width: [_in_one_row([*deleted, *others], summary, width)])
    return Chain(overview, diff, _section("All the files", listing), printed)


def _in_one_row(files: Sequence[Change], summary: ChangeSummary, width: int) -> Content:
    """As many names as fit, and counts of what goes and of all."""
    total = summary.created + summary.modified + summary.deleted
    gone = literal(f"{summary.deleted:,} deleted" if summary.deleted else "", BAD)
    tally = dotted(gone, literal(wording.count(total, "file"), MUTED))
    names = (literal(*SIGNS[change.change]) + path_text(change.path) for change in files[:20])
    return spread(Content("  ").join(names), tally, width)


def _ordered(summary: ChangeSummary, changes: Sequence[Change]) -> list[Change]:
    """Its own, the notable first. A folder that comes or goes with its files needs no row."""
    content, _ = fold_changes(change for change in changes if not change.meanwhile)
    rank = {change.path: index for index, change in enumerate(summary.notable)}
    filled = {change.path.rpartition("/")[0] for change in changes}
    listed = (c for c in content if c.path in rank or c.change == "modified" or c.path not in filled)
    return sorted(listed, key=lambda change: (rank.get(change.path, len(rank)), not change.preexisting))


def _section(title: str, source: RowSource) -> RowSource:
    return Chain(heading(title), source) if source.blocks() else NOTHING
