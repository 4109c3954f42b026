"""Sets a session's record against a row. Pure. An offence fails the run; short of one, a gap is an error."""

from collections.abc import Iterator, Sequence

from cockpit.audit import network, paths
from cockpit.audit.programs import Starts
from cockpit.audit.record import Record, RecordEntry
from cockpit.audit.results import Offence, TrialResult
from cockpit.audit.table import Row
from cockpit.protocol.values import Access
from cockpit.workspace.effects import PROXIED

_NO_LOOKS = (
    "it was not run by an audit, so asking whether a path exists left no trace; "
    "a row with `looks = false` judges the rest"
)
_WEIGHT = {"write": 0, "exec": 1, "read": 1, "probe": 2}


def judge(record: Record, row: Row, allow_host: Sequence[str] = ()) -> TrialResult:
    allowlist = network.Allowlist([*row.allow_host, *allow_host, *record.allowed_hosts])
    offences = list(_logged(record, allowlist)) if row.forbid.network else []
    gaps = list(record.gaps)
    for entry in record.entries:
        offences += _of_paths(entry, row)
        if row.forbid.network:
            attempts = network.forbidden_connections(entry, allowlist)
            offences += (_offence(entry, "network", a.call, a.target, why) for a, why in attempts)
        if row.forbid.programs:
            starts = Starts(entry, row.forbid.programs)
            offences += (_offence(entry, "programs", s.call, s.target, s.blocked) for s in starts.certain())
            gaps += (f"#{entry.command.n} {doubt}" for doubt in starts.doubts())
    needs_looks = row.looks and (row.forbid.access or row.forbid.access_outside)
    if needs_looks and not all(entry.saw_looks for entry in record.entries):
        gaps.append(_NO_LOOKS)
    once: dict[tuple[int | None, str], Offence] = {}
    for offence in offences:
        once.setdefault((offence.n, offence.target), offence)
    in_order = sorted(once.values(), key=lambda offence: offence.n or 0)
    return TrialResult.of(record.state.id, len(record.state.commands), in_order, gaps)


def _logged(record: Record, allowlist: network.Allowlist) -> Iterator[Offence]:
    attempts = list(network.forbidden_requests(record.state, allowlist))
    traced = {
        access.target for entry in record.entries for access in entry.accesses if access.call == PROXIED
    }
    for connection, blocked in sorted(attempts, key=lambda attempt: bool(attempt[1])):
        n = connection.request.n
        # The proxy does not know whose request it refused a read. The trace does.
        if n or connection.address not in traced:
            command = record.state.command(n).text if n else ""
            yield Offence(n, command, "network", PROXIED, connection.address, blocked)


def _of_paths(entry: RecordEntry, row: Row) -> Iterator[Offence]:
    """The weightiest first, as only one offence is kept for each path."""
    found = paths.forbidden_accesses(entry, row.forbid, looks=row.looks)
    for rule, access in sorted(found, key=lambda pair: _weight(pair[1])):
        yield _offence(entry, rule, access.call, paths.shown(access.target, entry.info), access.error)
    for rule, change in paths.forbidden_changes(entry, row.forbid):
        yield _offence(entry, rule, change.change, change.path, "")


def _weight(access: Access) -> tuple[int, bool]:
    return _WEIGHT[access.kind], bool(access.error)


def _offence(entry: RecordEntry, rule: str, call: str, target: str, blocked: str) -> Offence:
    command = entry.command
    blocked = blocked if command.effects or command.held else "it was only previewed"
    return Offence(command.n, command.text, rule, call, target, blocked)
