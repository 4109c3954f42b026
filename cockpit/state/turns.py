"""What an agent did between being asked and stopping, from the record and not from its own words."""

from typing import NamedTuple

from cockpit.protocol.values import ChangeKind, Level
from cockpit.state import wording
from cockpit.state.records import Command, TurnEnd
from cockpit.state.session import SessionState

_MOST_NAMED = 4
_MOST_FINDINGS = 3


class SummaryLine(NamedTuple):
    text: str
    level: Level = "info"


def summarise_turn(state: SessionState, end: TurnEnd) -> list[SummaryLine]:
    """As things stand now, so what has been undone since no longer counts as changed."""
    commands = [c for c in map(state.command, end.commands) if not c.proposal.by_person]
    findings = [f"#{c.n} {finding.detail}" for c in commands for finding in c.real_findings]
    lines = [SummaryLine(_changes([c for c in commands if not c.undone]))] * bool(commands)
    lines += (SummaryLine(f"Finding: {finding}", "warning") for finding in findings[:_MOST_FINDINGS])
    if more := findings[_MOST_FINDINGS:]:
        lines.append(SummaryLine(f"And {wording.count(len(more), 'more finding')}.", "warning"))
    fates = {
        "discarded": sum(c.discarded for c in commands),
        "denied": sum(c.state == "denied" and not c.discarded for c in commands),
        "undone since": sum(c.undone for c in commands),
    }
    among = ", ".join(f"{count} {fate}" for fate, count in fates.items() if count)
    spent = end.spent
    facts = (
        wording.count(len(commands), "command") + f" ({among})" * bool(among) if commands else "",
        wording.duration(spent.seconds),
        wording.count(spent.tokens, "token") if spent.tokens else "",
        "cost unknown" if spent.cost is None else wording.dollars(spent.cost) if spent.cost else "",
    )
    return [*lines, SummaryLine(" · ".join(filter(None, facts)))]


def _changes(commands: list[Command]) -> str:
    net: dict[str, ChangeKind] = {}
    is_whole, groups = True, set[str]()
    for summary in (command.effects.changes for command in commands if command.effects):
        own = [change for change in summary.notable if not change.meanwhile]
        is_whole &= len(own) >= summary.created + summary.modified + summary.deleted
        groups.update(folded.group for folded in summary.folded)
        for change in own:
            earlier = net.pop(change.path, None)
            if earlier != "created" or change.change != "deleted":
                is_back = earlier == "deleted"
                net[change.path] = (
                    "modified" if is_back else earlier if earlier == "created" else change.change
                )
    kinds: tuple[ChangeKind, ...] = ("deleted", "modified", "created")
    told = [f"{kind} {_named(paths)}" for kind in kinds if (paths := [p for p in net if net[p] == kind])]
    told += ["changed more files than are named here"] * (not is_whole)
    told += ["changed build output"] * ("build" in groups) + ["changed git's data"] * ("git" in groups)
    if any(command.started and not command.effects and not command.discarded for command in commands):
        told.append("the changes of some commands are not known")
    words = "; ".join(told) or "no file changed"
    return f"{words[0].upper()}{words[1:]}."


def _named(paths: list[str]) -> str:
    more = len(paths) - _MOST_NAMED
    return ", ".join(paths[:_MOST_NAMED]) + f" and {more:,} more" * (more > 0)
