"""When the agent has to pause for a person."""

from cockpit.config.settings import Settings
from cockpit.protocol import events as ev
from cockpit.protocol.values import Budget
from cockpit.state import Command, SessionState, wording

REPEATS = 3


def budget_of(settings: Settings) -> Budget:
    return Budget(settings.max_turns, settings.max_tokens, settings.max_cost, settings.max_time)


def reason_to_pause(state: SessionState, *, commands_seen: int) -> ev.SessionPaused | None:
    """`commands_seen` is how many commands there were when the person last spoke or chose to go on."""
    budget = state.budget
    if budget.cost is not None and state.price_unknown:
        detail = f"the price of {state.model} is unknown, so max_cost cannot be kept; set it under [prices]"
        return ev.SessionPaused("cost", detail)
    if budget.cost is not None and state.known_cost >= budget.cost:
        spent, most = wording.dollars(state.known_cost), wording.dollars(budget.cost)
        return ev.SessionPaused("cost", f"{spent} spent, of a budget of {most}")
    if budget.tokens is not None and state.tokens >= budget.tokens:
        return ev.SessionPaused("tokens", f"{state.tokens:,} tokens used, of a budget of {budget.tokens:,}")
    if budget.seconds is not None and state.worked >= budget.seconds:
        worked, most = wording.duration(state.worked), wording.duration(budget.seconds)
        return ev.SessionPaused("time", f"worked for {worked}, of a budget of {most}")
    if state.turns >= budget.turns:
        return ev.SessionPaused("turns", f"{wording.count(state.turns, 'turn')} without a word from you")
    if _is_stuck(state.commands[max(commands_seen, len(state.commands) - REPEATS) :]):
        return ev.SessionPaused("repetition", f"the same command failed {REPEATS} times in a row")
    return None


def extended(state: SessionState, settings: Settings) -> Budget:
    """Each budget that has run out gets its allowance once more."""
    tokens, cost, seconds = state.budget.tokens, state.budget.cost, state.budget.seconds
    if tokens is not None and state.tokens >= tokens:
        tokens = state.tokens + (settings.max_tokens or tokens)
    if state.price_unknown:
        cost = None
    elif cost is not None and state.known_cost >= cost:
        cost = state.known_cost + (settings.max_cost or cost)
    if seconds is not None and state.worked >= seconds:
        seconds = state.worked + (settings.max_time or seconds)
    return Budget(state.budget.turns, tokens, cost, seconds)


def _is_stuck(latest: list[Command]) -> bool:
    same = len({(command.proposal.command, command.proposal.file) for command in latest}) == 1
    return len(latest) == REPEATS and same and not any(command.succeeded for command in latest)
