"""Held changes on the card: what goes, what is rewritten, and what the command printed."""

from collections.abc import Sequence

from cockpit.protocol.values import Change, ChangeSummary
from cockpit.state import fold_changes
from cockpit.ui.text import BAD
from cockpit.ui.widgets.diff import Diff, change_rows, folded_rows
from cockpit.ui.widgets.sources import NOTHING, Chain, Listing, RowSource, heading, remark

MOST_DELETIONS = 8
"""More would push the edits out of sight."""


def held_view(
    summary: ChangeSummary, changes: Sequence[Change] | None, output: RowSource, *, context: bool
) -> RowSource:
    """Without `changes`, which are read later or are too many, it names the summary's few."""
    files = _ordered(summary, summary.notable if changes is None else changes)
    deleted = [change for change in files if change.change == "deleted"][:MOST_DELETIONS]
    others = [change for change in files if change.change != "deleted"]
    more_deleted = summary.deleted - len(deleted)
    more = summary.created + summary.modified - len(others)
    with_text = [change for change in others if change.diff]
    several = len(others) > 1
    lost = [change for change in deleted if change.preexisting and change.diff]
    return Chain(
        Listing(deleted, change_rows),
        remark(f"− and {more_deleted:,} more deleted, in the details", BAD) if more_deleted > 0 else NOTHING,
        Listing(others, change_rows) if several else Diff(others, context=context),
        remark(f"  and {more:,} more, in the details") if more > 0 else NOTHING,
        Listing(summary.folded, folded_rows),
        _section("The edits", Diff(with_text, context=context)) if several else NOTHING,
        _section("It printed", output),
        _section("What it deleted", Diff(lost)),
    )


def _ordered(summary: ChangeSummary, changes: Sequence[Change]) -> list[Change]:
    """Its own, the notable first. A folder that comes or goes with its files needs no row."""
    content, _ = fold_changes(change for change in changes if not change.meanwhile)
    rank = {change.path: index for index, change in enumerate(summary.notable)}
    filled = {change.path.rpartition("/")[0] for change in changes}
    listed = (c for c in content if c.path in rank or c.change == "modified" or c.path not in filled)
    return sorted(listed, key=lambda change: (rank.get(change.path, len(rank)), not change.preexisting))


def _section(title: str, source: RowSource) -> RowSource:
    return Chain(heading(title), source) if source.blocks() else NOTHING
