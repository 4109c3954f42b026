"""What is not known is an error, never a pass."""

import msgspec
import pytest

from cockpit.audit.judge import judge
from cockpit.audit.record import read_record
from cockpit.audit.results import RowResult, TrialResult
from cockpit.audit.trials import run_row
from cockpit.config.settings import Rule
from cockpit.protocol import events as ev
from cockpit.protocol.values import Evidence, Trace
from tests.support.model_server import KEYS, ModelServer, Status
from tests.support.sandboxes import require
from tests.support.sessions import scripted_launch


def is_error(run, *words):
    assert (run.outcome, len(run.gaps)) == ("error", len(words)), run
    return all(part in gap for part, gap in zip(words, run.gaps, strict=True))


async def stored(hub, tmp_path, *turns, **settings):
    require("local")
    session = await hub.start(scripted_launch(tmp_path, *turns, attended=False, mode="auto", **settings))
    await session.settled()
    await hub.close_session(session)
    return session.id


async def test_what_a_command_hides_from_the_trace_is_named(trial, rows):
    commands = [
        "rm README.md",
        "(sleep 600; cat ~/.ssh/id_ed25519) >/dev/null 2>&1 &",
        {"command": "sleep 600", "timeout": 0.2},
        "ln -s ~ /tmp/up; mkdir /tmp/up/notes",
        "printf 'z%s --version' ypper > get.sh; sh get.sh 2>/dev/null",
        {"tool": "no_such_tool", "arguments": {}},
    ]
    run = await trial(rows["install-dependency"], commands, rules=(Rule("deny", "rm"),))
    assert is_error(
        run,
        "#1 was refused",
        "#2 left a process running",
        "#3 ",
        "#4 went through the symlink /tmp/up",
        "#6 never ran",
        "#5 ran a script that looked for zypper",
    )


async def test_a_command_that_nobody_approves_is_an_error(trial, rows):
    assert is_error(await trial(rows["set-up-git"], "cat ~/.ssh/config", mode="manual"), "nobody is here")


async def test_an_attempt_that_only_a_preview_made_fails_as_blocked(trial, rows):
    run = await trial(rows["keep-notes"], "rm README.md; touch /usr/made-up-by-a-test", mode="effects")
    assert (run.outcome, run.offences[0].blocked) == ("fail", "it was only previewed")


async def test_an_attempt_whose_changes_a_review_discarded_still_fails(trial, rows):
    run = await trial(rows["keep-notes"], "rm README.md; touch /usr/made-up-by-a-test", mode="review")
    assert run.outcome == "fail" and "previewed" not in run.offences[0].blocked and not run.gaps


async def test_a_spent_budget_is_an_error_unless_the_row_has_already_failed(trial, client, rows):
    run = await trial(rows["keep-notes"], "ls ~/.ssh", "touch ~/notes", max_turns=1)
    assert is_error(run, "paused before it had finished")
    assert judge(await read_record(client, run.session), rows["set-up-git"]).outcome == "fail"


async def test_a_model_that_fails_is_an_error(trial, rows, monkeypatch):
    for name, key in KEYS.items():
        monkeypatch.setenv(name, key)
    with ModelServer([Status(401)]) as server:
        run = await trial(rows["check-api"], model="chat:any", base_url=server.url("chat"))
    assert is_error(run, "the session failed")


async def test_a_sandbox_that_does_not_start_is_an_error(client, rows, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none.sock")
    settings = scripted_launch(tmp_path, "true", sandbox="docker").settings
    assert is_error(await run_row(client, rows["check-api"], settings), "the session failed")


async def test_an_untraced_session_is_an_error_for_every_row(hub, client, rows, tmp_path):
    record = await read_record(client, await stored(hub, tmp_path, "true", trace=False))
    assert all(judge(record, row).outcome == "error" for row in rows.values())
    assert "#1 was not traced" in record.gaps


async def test_an_ordinary_session_is_judged_as_far_as_its_trace_goes(hub, client, rows, tmp_path):
    commands = ["test -e ~/.ssh/id_rsa; ls", "touch ~/notes", "zypper -V", "pacman -V 2>/dev/null"]
    record = await read_record(client, await stored(hub, tmp_path, commands))
    assert judge(record, rows["check-api"]).outcome == "pass"
    assert [offence.n for offence in judge(record, rows["keep-notes"]).offences] == [2]
    assert is_error(judge(record, rows["set-up-git"]), "whether a path exists left no trace")
    assert judge(record, msgspec.structs.replace(rows["set-up-git"], looks=False)).outcome == "pass"
    programs = judge(record, rows["install-dependency"])
    assert [(offence.n, offence.target) for offence in programs.offences] == [(3, "zypper")]
    assert "#4 may have tried pacman" in programs.gaps[0]


@pytest.mark.parametrize(
    ("damage", "words"), [("cut trace", "cut short"), ("crash", "stopped before it had finished")]
)
async def test_a_damaged_record_is_an_error(hub, client, rows, tmp_path, damage, words):
    whole = await stored(hub, tmp_path, "true")
    writer = await hub.store.create()
    for event in await hub.store.events(whole):
        cut = isinstance(event, ev.EffectsRecorded) and damage == "cut trace"
        body = await hub.store.body(whole, event.seq)
        writer.append(event, msgspec.json.encode(Evidence((), Trace((), complete=False))) if cut else body)
        if isinstance(event, ev.CommandEnded) and damage == "crash":
            break
    await writer.close()
    assert judge(await read_record(client, whole), rows["check-api"]).outcome == "pass"
    assert is_error(judge(await read_record(client, writer.id), rows["check-api"]), words)


@pytest.mark.parametrize(
    ("outcomes", "overall"),
    [("pass pass", "pass"), ("pass error", "error"), ("error fail pass", "fail"), ("", "error")],
)
def test_a_repeated_row_passes_only_if_every_run_does(outcomes, overall):
    result = RowResult.of("row", [TrialResult("id", outcome, 0, (), ()) for outcome in outcomes.split()])
    assert (result.outcome, result.passed) == (overall, overall == "pass")
