"""The changes and the trace of a run or a preview, in full."""

from collections import Counter
from collections.abc import Sequence

from textual.content import Content

from cockpit.protocol.values import Access, AccessKind, Change, Trace
from cockpit.state import fold_changes, wording
from cockpit.ui.text import BAD, MUTED, WARNING, literal, one_line
from cockpit.ui.widgets.diff import Diff, change_rows, folded_rows, path_text
from cockpit.ui.widgets.sources import NOTHING, Chain, Listing, RowSource, heading, paragraphs, remark
from cockpit.ui.widgets.wrapping import BLANK, Wrapped, dotted

_SECTIONS: dict[AccessKind, str] = {
    "connect": "Connections",
    "signal": "Signals",
    "write": "Writes",
    "exec": "Programs",
    "read": "Reads",
    "probe": "Looked at",
}


def changes_view(changes: Sequence[Change]) -> RowSource:
    if not changes:
        return remark("No file changed.")
    content, folded = fold_changes(changes)
    groups = Listing(folded, folded_rows)
    files = [change for change in content if change.kind != "folder"]
    kinds = Counter(change.change for change in files or content)
    tally = literal(", ".join(f"{count:,} {kind}" for kind, count in sorted(kinds.items())), "bold")
    # The person's own files first. In a session from before changes had groups, git's data comes last.
    ordered = sorted(
        content,
        key=lambda c: (".git" in c.path.split("/"), not c.preexisting, c.change != "deleted", not c.diff),
    )
    if len(content) <= 1:
        return Chain(Diff(ordered), paragraphs(BLANK) if content and folded else NOTHING, groups)
    if len(content) > 20:
        return Chain(paragraphs(tally, BLANK), Diff(ordered), groups)
    with_text = [change for change in ordered if change.diff]
    return Chain(paragraphs(tally), Listing(ordered, change_rows), groups, paragraphs(BLANK), Diff(with_text))


def trace_view(trace: Trace | None, *, with_noise: bool, noise_key: str) -> RowSource:
    if trace is None:
        return remark("Not traced, so what it read, started or tried to reach is not known.", WARNING)
    shown = [access for access in trace.accesses if with_noise or not access.routine]
    folded = len(trace.accesses) - len(shown)
    sections: list[RowSource] = []
    for kind, title in _SECTIONS.items():
        if accesses := [access for access in shown if access.kind == kind]:
            sections += [heading(f"{title} ({len(accesses):,})"), Listing(accesses, _access_rows)]
    noise = f"{wording.count(folded, 'routine call')} of libraries and interpreters folded away"
    return Chain(
        NOTHING if trace.complete else remark("The trace was cut short, so it may have done more.", WARNING),
        remark(f"{noise}; {noise_key} shows them." if folded else "Every call is shown."),
        *sections,
    )


def _access_rows(access: Access, width: int) -> Sequence[Content]:
    notes = dotted(
        one_line(f"failed: {access.error}", 40, MUTED if access.routine else BAD) if access.error else BLANK,
        one_line(f"by {access.program.rpartition('/')[2]}", 40, MUTED) if access.program else BLANK,
    )
    line = Content.assemble(path_text(access.target, MUTED if access.routine else ""), "  ", notes)
    return Wrapped(line.rstrip(), width, Content("  "), Content("    "))
