import pytest
from hypothesis import given
from hypothesis import strategies as st

from cockpit.protocol import events as ev
from cockpit.protocol.values import Sample
from cockpit.state import fold
from cockpit.ui.feeds.playback import LONGEST_LULL, Playback
from tests.support.histories import History, build_history

EVENTS = build_history(commands=40).events
MOVES = st.one_of(
    st.tuples(st.just("seek"), st.integers(-5, len(EVENTS) + 5)),
    st.tuples(st.just("advance"), st.floats(0, 30)),
    st.tuples(st.sampled_from(["step", "to_command", "change_speed"]), st.sampled_from([-1, 1])),
    st.tuples(st.sampled_from(["toggle", "to_finding", "prepare"])),
)


def playing(events, **options):
    playback = Playback(events, **options)
    playback.seek(1)
    playback.playing = True
    return playback


@given(st.lists(MOVES, max_size=12))
def test_after_any_moves_the_state_is_the_one_that_was_live_then(moves):
    playback = playing(EVENTS)
    for name, *arguments in moves:
        getattr(playback, name)(*arguments)
        assert playback.state == fold(EVENTS[: playback.position])
        assert 0 <= playback.elapsed <= playback.length


def session_with_an_idle_hour():
    history = History()
    for _ in range(60):
        history.add(ev.ResourcesSampled(Sample(0, 1, 1)), after=60)
    history.add(ev.MessageQueued("back from lunch"))
    return history.events


@pytest.mark.parametrize("skips_idle", [True, False])
def test_idle_time_is_skipped_although_samples_go_on(skips_idle):
    playback = playing(session_with_an_idle_hour())
    playback.skips_idle = skips_idle
    for _ in range(round(LONGEST_LULL * 10) + 3):
        playback.advance(0.1)
    assert bool(playback.state.messages) == skips_idle


def test_speed_scales_the_clock_and_has_limits():
    playback = playing(session_with_an_idle_hour())
    playback.skips_idle = False
    playback.change_speed(1)
    playback.advance(10)
    assert playback.elapsed == pytest.approx(20)
    for _ in range(20):
        playback.change_speed(-1)
    assert playback.speed == 0.25


def test_playing_stops_at_the_end_and_starts_again_from_the_top():
    playback = playing(EVENTS)
    playback.advance(1e6)
    assert (playback.position, playback.playing) == (len(EVENTS), False)
    playback.toggle()
    assert (playback.position, playback.playing) == (1, True)


def test_jumps_visit_every_command_once_it_has_ended():
    playback = playing(EVENTS)
    visited = []
    while n := playback.to_command(1):
        assert playback.state.command(n).ended
        visited.append(n)
    assert visited == list(range(1, 41))
    assert playback.to_command(-1) == 39


def test_marks_are_the_persons_approvals_the_denials_and_the_findings():
    playback = playing(build_history(commands=9).events)
    commands = {mark: [playback.events[seq - 1].n for seq in seqs] for mark, seqs in playback.marks.items()}
    assert commands == {"approval": [2, 4, 5, 8], "denial": [6], "finding": [8]}
    assert [playback.to_finding(), playback.to_finding()] == [8, 8]


def test_a_live_session_is_followed_only_from_its_end():
    playback = playing(EVENTS[:50], live=True)
    playback.extend(EVENTS[50:60])
    assert playback.position == 1
    playback.advance(1e6)
    playback.extend(EVENTS[60:70])
    assert playback.following
    assert playback.state == fold(EVENTS[:70])
