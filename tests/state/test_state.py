import random
from typing import get_args

import pytest

from cockpit.protocol import events as ev
from cockpit.protocol.values import Judgement, Need
from cockpit.state import SessionState, Timeline, apply, describe, wording
from cockpit.state.fold import UNLOGGED
from cockpit.text import visible, without_terminal_codes
from tests.support.histories import build_history


@pytest.mark.parametrize("seed", range(4))
def test_seeking_gives_the_state_that_was_live_then(seed):
    events, chance = build_history(120, seed=seed).events, random.Random(seed)
    live, then = SessionState(), [SessionState()]
    for event in events:
        apply(live, event)
        then.append(live.copy())
    timeline = Timeline()
    while known := len(events) - len(timeline.events):
        timeline.extend(events[-known:][: chance.choice([1, 7, 300, 1100])])
    for seq in chance.sample(range(len(then)), len(then)):
        assert timeline.state_at(seq) == then[seq]


def test_an_event_has_words_exactly_if_it_is_logged():
    need = Need("network")
    rarer = (
        ev.BranchChanged("main"),
        ev.NeedRaised(1, need),
        ev.NeedAllowed(need),
        ev.PortPublished(80, 8080),
        ev.MessageWithdrawn(1),
    )
    events = [*build_history(200, seed=1).events, *rarer]
    assert len({type(event) for event in events}) > len(get_args(ev.Event)) / 2
    for event in events:
        assert (describe(event) is None) == (type(event) in UNLOGGED)


@pytest.mark.parametrize(
    ("mode", "irreversible", "is_logged"),
    [("guarded", "", True), ("review", "it pushes", True), ("review", "", False)],
)
def test_the_log_says_that_a_command_asks_only_if_it_does(mode, irreversible, is_logged):
    state = SessionState(mode=mode)
    apply(state, ev.CommandProposed(1, "call", "make"))
    apply(state, judged := ev.CommandJudged(1, Judgement("ask", "it writes", irreversible=irreversible)))
    assert (judged in state.log) == is_logged


def test_hidden_characters_are_spelled_out():
    assert visible("a\x1b[2J\u202e\r\tb\né") == "a\\x1b[2J\\u202e\\r\tb\né"
    assert visible("rm\u00a0x", exact=True) == "rm\\xa0x"


def test_output_reads_as_a_terminal_would_leave_it():
    assert without_terminal_codes("\x1b]0;title\x07\x1bc\x1b[31ma\x1b[0m\r\n1%\r99%\n") == "a\n99%\n"


def test_quantities():
    assert [wording.size(n) for n in (0, 1023, 1536, 512 * 1024**2)] == ["0 B", "1023 B", "1.5 KB", "512 MB"]
    assert [wording.duration(s) for s in (0.012, 1.5, 120, 3700)] == ["12 ms", "1.5 s", "2 min", "1 h 1 min"]
    assert [wording.dollars(c) for c in (None, 0.0, 0.004)] == ["cost unknown", "$0.00", "$0.0040"]
