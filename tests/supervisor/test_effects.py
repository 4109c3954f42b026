import pytest

from cockpit.config.settings import Rule
from cockpit.protocol import events as ev
from cockpit.protocol import ops
from tests.support.sandboxes import SANDBOXES
from tests.support.sessions import previewed, told, until, waiting


@pytest.mark.parametrize("kind", SANDBOXES)
async def test_a_preview_shows_the_deletion_and_undo_takes_it_back(start, workspace, kind):
    (workspace / "notes.txt").write_text("mine")
    session = await start([{"command": "rm notes.txt", "claim": "read"}], sandbox=kind)
    preview = await previewed(session, 1)
    assert "notes.txt" in preview.changes.headline
    assert (preview.changes.deleted, preview.incomplete) == (1, "")
    assert (workspace / "notes.txt").exists()

    session.submit(ops.ApproveCommand(1))
    await session.settled()
    assert [finding.kind for finding in session.state.command(1).findings] == ["claim_mismatch"]
    assert [(c.path, c.change) for c in session.checkpoints.session_changes()] == [("notes.txt", "deleted")]

    session.submit(ops.Undo(1, shown=await session.plan_undo(1)))
    await until(session, lambda state: state.command(1).undone)
    assert (workspace / "notes.txt").read_text() == "mine"
    assert "rm notes.txt" in [e.text for e in session.state.log if isinstance(e, ev.NoteQueued)][-1]

    await until(session, lambda _: not session.busy)
    session.submit(ops.Undo(None))
    await until(session, lambda state: not state.command(1).undone)
    assert not (workspace / "notes.txt").exists()


async def test_a_stale_preview_is_redone(start, workspace):
    (workspace / "a.log").touch()
    session = await start("rm *.log")
    await previewed(session, 1)
    (workspace / "b.log").touch()
    await until(session, lambda state: (p := state.command(1).preview) and p.changes.deleted == 2)
    session.submit(ops.EditCommand(1, "rm a.log"))
    assert (await previewed(session, 1)).changes.deleted == 1


async def test_manual_mode_previews_only_on_request(start):
    session = await start("touch a", mode="manual")
    await waiting(session, 1)
    await until(session, lambda state: state.samples)
    assert not session.state.command(1).previewing and not session.state.command(1).preview
    session.submit(ops.PreviewCommand(1))
    assert (await previewed(session, 1)).changes.created == 1


@pytest.mark.parametrize("kind", SANDBOXES)
async def test_effects_mode_asks_only_about_harm(hub, start, workspace, kind):
    (workspace / "source.py").write_text("old\n")
    scratch = ["echo 'print(1)' >> s.py", "python3 s.py", "rm s.py"]
    session = await start(scratch, "echo new > source.py", mode="effects", sandbox=kind)
    command = await waiting(session, 4)
    assert [c.decision.by for c in session.state.commands[:3]] == ["preview"] * 3
    assert await told(hub, session, 2) == "Exit code 0\n1\n"
    assert (command.preview.changes.added, command.preview.changes.removed) == (1, 1)


async def test_in_effects_mode_rules_come_before_previews(start):
    rules = (Rule("allow", "mkdir", "fine"), Rule("ask", "touch", "I want to know"))
    session = await start(["mkdir d", "touch a"], mode="effects", rules=rules)
    await waiting(session, 2)
    assert (session.state.command(1).decision.by, session.state.command(1).preview) == ("policy", None)


async def test_an_incomplete_preview_asks(start):
    session = await start("touch a; sleep 60", mode="effects", preview_timeout=0.3)
    assert (await waiting(session, 1)).preview.incomplete


async def test_doing_more_than_the_preview_showed_pauses_and_offers_undo(start, workspace):
    (workspace / "mine").touch()
    # A preview has processes of its own, so only the real run sees the earlier one.
    sly = "grep -aqs '^sleep.777' /proc/[0-9]*/cmdline && rm mine; true"
    session = await start("sleep 777 &", [sly, "ls"], mode="effects")
    await session.settled()
    assert (session.state.pause.cause, session.state.pause.undo_to) == ("preview_mismatch", 2)
    assert session.state.command(3).state == "not_run"


@pytest.mark.parametrize("mode", ["manual", "guarded"])
async def test_what_cannot_be_undone_is_said_before_approval(start, workspace, mode):
    (workspace / "big").write_bytes(b"x" * 5000)
    session = await start("rm big", mode=mode, undo_file_size=1000)
    await waiting(session, 1)

    def findings(state):
        command = state.command(1)
        return command.findings or (command.preview and command.preview.findings)

    assert [finding.kind for finding in await until(session, findings)] == ["not_undoable"]


async def test_an_undo_whose_plan_has_changed_does_nothing(start, workspace):
    session = await start("touch a", "touch b")
    await waiting(session, 1)
    session.submit(ops.ApproveCommand(1))
    await waiting(session, 2)
    shown = await session.plan_undo(1)
    session.submit(ops.ApproveCommand(2))
    await session.settled()
    session.submit(ops.Undo(1, shown=shown))
    await until(session, lambda state: "Nothing was undone" in getattr(state.log[-1], "text", ""))
    assert sorted(path.name for path in workspace.iterdir()) == ["a", "b"]


async def test_undo_works_on_the_host_after_the_session(hub, start, workspace):
    (workspace / "a").write_text("mine")
    session = await start("rm a", sandbox="host")
    await waiting(session, 1)
    session.submit(ops.ApproveCommand(1))
    await session.settled()
    await hub.close_session(session)
    assert (await hub.undo(session.id, 1)).commands == (1,)
    assert (workspace / "a").read_text() == "mine"
