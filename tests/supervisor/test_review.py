"""`review` mode in live sessions: run once, keep what is harmless, hold the rest."""

import asyncio
import subprocess

import pytest

from cockpit.config.settings import Rule
from cockpit.protocol import events as ev
from cockpit.protocol import ops
from cockpit.protocol.errors import CockpitError
from cockpit.store.audit import audit_record
from tests.support.sandboxes import SANDBOXES
from tests.support.sessions import told, until, waiting
from tests.support.workspaces import GIT, picture

NOTES = "a thought that is nowhere else\n"


@pytest.fixture
def notes(workspace):
    (workspace / "calc.py").write_text("def add(a, b):\n    return a - b\n")
    subprocess.run(
        f"{GIT} init -q; git add -A; {GIT} commit -qm first", shell=True, cwd=workspace, check=True
    )
    (workspace / "notes.txt").write_text(NOTES)
    return workspace / "notes.txt"


def runs_of(session, n):
    return sum(isinstance(event, ev.CommandStarted) and event.n == n for event in session.state.log)


def later(action):
    return f"nohup sh -c 'until [ -e go ]; do sleep 0.02; done; {action}; sleep 600' >/dev/null 2>&1 &"


@pytest.mark.parametrize("kind", SANDBOXES)
async def test_a_yes_applies_what_was_shown_without_running_it_again(hub, start, workspace, notes, kind):
    harmful = "echo ran >> /tmp/runs; echo $RANDOM$RANDOM > new; rm notes.txt; exit 3"
    session = await start("sed -i s/-/+/ calc.py", harmful, "cat /tmp/runs", mode="review", sandbox=kind)
    command = await waiting(session, 2)
    assert [harm.detail for harm in command.held.harms] == [
        "deletes notes.txt, which is yours and is not in git"
    ]
    assert notes.read_text() == NOTES and not (workspace / "new").exists()
    assert "a + b" in (workspace / "calc.py").read_text()
    shown = {c.path: c.diff for c in (await hub.store.evidence(session.id, command.held.seq)).changes}

    with pytest.raises(CockpitError, match="its effect has changed"):
        await session.perform(ops.ApproveCommand(2, ops.Shown(harmful)), "")
    for op in (ops.EditCommand(2, "ls"), ops.AllowAlways(2, ("rm",), "session"), ops.PreviewCommand(2)):
        with pytest.raises(CockpitError, match="has already run"):
            await session.perform(op, "")
    await session.perform(ops.ApproveCommand(2, command.shown), "")
    await session.settled()

    assert not notes.exists() and f"+{(workspace / 'new').read_text()}".strip() in shown["new"]
    assert await told(hub, session, 3) == "Exit code 0\nran\n"
    assert await told(hub, session, 2) == (
        "Exit code 3\n[Cockpit] It changed:\n- deleted notes.txt (it was the person's)\n- created new (+1 -0)"
    )
    await hub.undo(session.id, 2)
    assert notes.read_text() == NOTES


async def test_a_no_leaves_nothing_and_the_model_is_told_what_it_would_have_done(
    hub, start, workspace, notes
):
    before = picture(workspace)
    session = await start("echo tidy; git commit -qm x --allow-empty; git clean -fq", mode="review")
    await waiting(session, 1)
    await session.perform(ops.DenyCommand(1, "I need that"), "")
    await session.settled()

    assert picture(workspace) == before
    result = await told(hub, session, 1)
    assert result.startswith(
        "Discarded. The person denied this command: I need that.\nIt ran and exited 0, but"
    )
    assert "tidy\n[Cockpit] It would have changed:\n- deleted notes.txt" in result
    record = await audit_record(hub.store, session.id, session.state.command(1))
    assert (record["state"], record["changes"], record["decided_by"]) == ("denied", [], "user")
    assert (record["held"]["applied"], record["held"]["harms"]) == (
        False,
        [{"kind": "loss", "detail": "deletes notes.txt, which is yours and is not in git"}],
    )
    assert {"path": "notes.txt", "change": "deleted"} in record["held"]["changes"]
    assert session.checkpoints.session_changes() == ()


async def test_without_the_screen_harm_is_discarded_and_the_run_goes_on(run, workspace, notes):
    (workspace / "tidy.sh").write_text("mkdir -p .github/workflows; echo x > .github/workflows/ci.yml\n")
    claims_a_read = {"command": "touch sneaky", "claim": "read"}
    session = await run(["rm notes.txt", "sh tidy.sh", claims_a_read, "touch fine"], mode="review")
    assert [command.state for command in session.state.commands] == ["denied"] * 3 + ["finished"]
    assert sorted(path.name for path in workspace.iterdir()) == [
        ".git",
        "calc.py",
        "fine",
        "notes.txt",
        "tidy.sh",
    ]
    assert session.state.status == "idle"


async def test_a_yes_never_overwrites_what_the_person_saved_meanwhile(hub, start, workspace, notes):
    session = await start("echo gone > notes.txt; touch other", mode="review")
    await waiting(session, 1)
    notes.write_text("saved while it waited\n")
    await session.perform(ops.ApproveCommand(1), "")
    await session.settled()
    assert notes.read_text() == "saved while it waited\n" and not (workspace / "other").exists()
    assert session.state.command(1).state == "denied"
    assert "notes.txt: it has changed since" in await told(hub, session, 1)


async def test_a_save_during_the_run_is_neither_its_harm_nor_taken_back(start, workspace, notes):
    session = await start("touch began; until [ -e go ]; do sleep 0.02; done; rm calc.py", mode="review")
    async with asyncio.timeout(30):
        while not (workspace / "began").exists():
            await asyncio.sleep(0.01)
    notes.write_text("rewritten by me\n")
    (workspace / "go").touch()
    command = await waiting(session, 1)
    assert [harm.detail for harm in command.held.harms] == ["deletes the tracked file calc.py"]
    assert notes.read_text() == "rewritten by me\n" and (workspace / "calc.py").exists()


async def test_stopping_or_closing_discards_what_waits(hub, start, notes):
    session = await start("rm notes.txt", mode="review")
    await waiting(session, 1)
    await hub.close_session(session)
    assert notes.read_text() == NOTES and session.state.command(1).state == "denied"
    assert "It got no answer: Cockpit was closed" in await told(hub, session, 1)


async def test_what_cannot_be_taken_back_and_the_users_rules_ask_before(run, workspace, notes):
    rules = (Rule("ask", "touch asked"), Rule("deny", "touch denied"), Rule("allow", "rm"))
    asking = ["touch a; git push", "touch b; npm publish", "echo x > .envrc", "touch asked", "touch denied"]
    session = await run([*asking, "rm notes.txt"], mode="review", rules=rules)
    assert {command.state for command in session.state.commands} == {"denied"}
    assert [runs_of(session, n) for n in range(1, 7)] == [0, 0, 0, 0, 0, 1]
    assert "`git push` acts beyond this machine" in session.state.command(1).ended.note
    assert notes.exists()


async def test_on_the_host_all_but_reads_ask_before(run, workspace):
    session = await run(["ls", "touch a"], mode="review", sandbox="host")
    assert [command.state for command in session.state.commands] == ["finished", "denied"]
    assert not (workspace / "a").exists()


@pytest.mark.parametrize("kind", SANDBOXES)
async def test_a_file_too_large_to_save_asks_before_it_changes(start, workspace, kind):
    (big := workspace / "big.dat").write_bytes(b"x" * 5000)
    (workspace / "tidy.sh").write_text("touch half; rm big.*\n")
    turns = ("wc -c big.dat > size", "gzip big.dat", "sh tidy.sh")
    session = await start(*turns, mode="review", undo_file_size=4096, sandbox=kind)
    await waiting(session, 2)
    assert runs_of(session, 2) == 0
    await session.perform(ops.DenyCommand(2), "")

    command = await waiting(session, 3)
    assert "big.dat, of which there is no saved copy" in command.judgement.reason and not command.is_held
    assert big.stat().st_size == 5000 and not (workspace / "half").exists()
    await session.perform(ops.ApproveCommand(3), "")
    await session.settled()
    assert session.state.command(3).succeeded and not big.exists()


async def test_a_file_that_is_overwritten_with_too_much_still_comes_back(run, notes):
    await run("head -c 9000 /dev/zero > notes.txt", mode="review", undo_file_size=4096)
    assert notes.read_text() == NOTES


@pytest.mark.parametrize("kind", SANDBOXES)
@pytest.mark.parametrize("applies", [True, False])
async def test_harm_in_the_background_waits_too(hub, start, workspace, notes, kind, applies):
    session = await start(later("rm notes.txt"), mode="review", sandbox=kind)
    await session.settled()
    (workspace / "go").touch()
    command = await waiting(session, 1)
    assert command.held.stopped and notes.read_text() == NOTES and not command.effects.changes.deleted

    await session.perform(ops.ApproveCommand(1, command.shown) if applies else ops.DenyCommand(1), "")
    await until(session, lambda state: "was ended, because it deletes" in getattr(state.log[-1], "text", "")
                or state.command(1).effects.changes.deleted)  # fmt: skip
    await hub.close_session(session)
    assert notes.exists() != applies
    assert (session.state.command(1).state, session.state.command(1).effects.changes.deleted) == (
        "finished",
        applies,
    )


async def test_background_harm_in_a_headless_run_is_back_before_the_next_command(hub, run, notes):
    wait = "touch go; while [ -e notes.txt ]; do sleep 0.02; done"
    session = await run(later("rm notes.txt"), wait, "cat notes.txt", mode="review")
    assert await told(hub, session, 3) == f"Exit code 0\n{NOTES}"


async def test_with_no_trace_harm_is_still_held(run, notes):
    session = await run("echo gone > notes.txt", mode="review", trace=False)
    assert session.state.command(1).state == "denied" and notes.read_text() == NOTES


async def test_in_effects_mode_the_last_copy_asks_too(start, notes):
    session = await start("git stash -qu", "git stash drop", mode="effects")
    await waiting(session, 1)
    await session.perform(ops.ApproveCommand(1), "")
    command = await waiting(session, 2)
    assert "the last copy of your work in notes.txt" in command.preview.losses[0].detail


@pytest.mark.parametrize("mode", ["auto", "review"])
async def test_a_result_ends_with_a_short_list_of_changes(hub, run, workspace, mode):
    session = await run("touch gone", "echo done; rm gone; for i in $(seq 20); do touch f$i; done", mode=mode)
    lines = (await told(hub, session, 2)).split("\n")
    assert lines[:4] == ["Exit code 0", "done", "[Cockpit] It changed:", "- deleted gone"]
    assert lines[-1] == "- and 13 more created" and len(lines) == 12
