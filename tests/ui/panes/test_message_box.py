"""Files, actions and the person's own commands from the message box, on real sessions."""

import pytest
from textual import events

from cockpit.agents.builtin.history import ModelHistory
from cockpit.agents.builtin.models.base import UserText
from cockpit.protocol import ops, requests
from cockpit.store.audit import audit_record
from tests.support.ui import see, see_no, type_text, until
from tests.ui.panes.harness import SMALL, answer, pane_text, reaches, see_in, supervising

FILES = {
    "tax.py": "RATE = 0.2\n",
    "my notes.txt": "mine\n",
    "syntax.md": "# Syntax\n",
    ".env": "KEY=hunter2\n",
}


def box(pilot):
    return pilot.app.query_one("MessageBox")


async def idle(pilot, replies=0):
    await until(pilot, lambda: pilot.state.status == "idle" and pilot.state.replies >= replies)


async def model_was_told(pilot):
    store, id = pilot.hub.store, pilot.session.id
    events = await store.events(id)
    history = ModelHistory.of(events, await store.bodies(id, ModelHistory.bodies_needed(events)))
    return [item.text for item in history.items if isinstance(item, UserText)]


@pytest.mark.parametrize("key", ["tab", "enter"])
async def test_a_file_is_completed_and_attached(tmp_path, key):
    async with supervising(tmp_path, files=FILES, message="") as pilot:
        await idle(pilot)
        await type_text(pilot, "Compare @TAX")
        await until(pilot, lambda: "my notes" not in pane_text(pilot, "suggestions"))
        await see_in(pilot, "suggestions", "▌tax.py", " syntax.md")
        await until(pilot, lambda: pilot.app.query_one("Suggestions").chosen)
        await pilot.press(key)
        await type_text(pilot, "and @note")
        await until(pilot, lambda: pilot.app.query_one("Suggestions").chosen == "my notes.txt")
        await pilot.press(key)
        assert box(pilot).text == 'Compare @tax.py and @"my notes.txt" '
        await type_text(pilot, "with @property, a@tax.py and @syntax.md.\r")
        await idle(pilot, 1)
        (told,) = await model_was_told(pilot)
        assert [file.path for file in pilot.state.messages[0].files] == [
            "tax.py",
            "my notes.txt",
            "syntax.md",
        ]
        assert "RATE = 0.2" in told and "mine" in told
        await see(pilot, "attached tax.py")


@pytest.mark.parametrize(
    ("name", "why"),
    [
        (".env", "hidden from the agent"),
        ("./src/../.env", "hidden from the agent"),
        (".git/config", "hidden from the agent"),
        ("link", "not a plain file"),
        ("big.txt", "one message can attach 256"),
        ("a.bin", "not text"),
    ],
)
async def test_what_cannot_be_attached_is_named_and_the_message_is_kept(tmp_path, name, why):
    (tmp_path / "workspace/.git").mkdir(parents=True)
    (tmp_path / "workspace/link").symlink_to(".env")
    files = {**FILES, "big.txt": "x" * 300_000, "a.bin": "abcd\0\1", ".git/config": ""}
    async with supervising(tmp_path, files=files, message="") as pilot:
        await idle(pilot)
        heard = []
        pilot.session.subscribe(heard.append)
        await type_text(pilot, f"See @{name} now\r")
        await until(pilot, lambda: any(why in getattr(event, "text", "") for event in heard))
        assert (box(pilot).text, pilot.state.messages) == (f"See @{name} now", [])


async def test_the_models_key_is_not_sent_in_an_attached_file(tmp_path, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", key := "a-dummy-key-of-some-length")
    async with supervising(tmp_path, files={"run.sh": f"KEY={key}\n"}, message="") as pilot:
        await pilot.session.ask(ops.SendMessage("See @run.sh", ("run.sh",)))
        await idle(pilot, 1)
        assert "KEY=REDACTED_API_KEY" in (await model_was_told(pilot))[0]


async def test_files_are_found_as_they_are_now_without_secrets_or_installed_packages(tmp_path):
    for path in ("node_modules/a/env.js", "v/pyvenv.cfg", "v/env.py", "deep/er/env.py", "src/dotenv.py"):
        (tmp_path / "workspace" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "workspace" / path).touch()
    async with supervising(tmp_path, files=FILES, message="") as pilot:
        await idle(pilot)

        async def found(typed):
            return await pilot.session.client.call(requests.FindFiles(pilot.session.id, typed))

        assert await found("env") == ["deep/er/env.py", "src/dotenv.py"]
        (pilot.workspace / "Envoy.txt").touch()
        assert await found("") == [
            "Envoy.txt",
            "my notes.txt",
            "syntax.md",
            "tax.py",
            "src/dotenv.py",
            "deep/er/env.py",
        ]
        assert await found("er/e") == ["deep/er/env.py"]


async def test_a_slash_offers_actions_but_no_decision_and_a_path_is_a_message(tmp_path):
    async with supervising(tmp_path, "rm tax.py", files=FILES) as pilot:
        await reaches(pilot, 1, "waiting")
        await type_text(pilot, "/mode")
        await see_in(pilot, "suggestions", "▌Switch the approval mode", "f5")
        await pilot.press("enter")
        await see(pilot, "Deny rules hold")
        await pilot.press("escape")
        await type_text(pilot, "/approve\r/usr/bin is full\r")
        await until(pilot, lambda: len(pilot.state.pending) == 2)
        assert [m.text for m in pilot.state.messages[-2:]] == ["/approve", "/usr/bin is full"]
        await type_text(pilot, "/zo")
        await see(pilot, "the whole screen")
        await pilot.press("escape")
        await see_no(pilot, "the whole screen")
        assert pilot.state.command(1).state == "waiting" and pilot.state.status == "working"


async def test_the_persons_command_runs_unasked_as_theirs_and_the_agent_hears_of_it(tmp_path):
    turns = ("echo agent > a.txt", {"text": "Made."}, "rm own.txt")
    async with supervising(tmp_path, *turns, files=FILES, mode="review") as pilot:
        await idle(pilot, 2)
        await type_text(pilot, "!rm syntax.md; echo kept > own.txt; cat .env; expr 40 + 2")
        await see(pilot, "Your own command")
        await type_text(pilot, "\rNow tidy up\r")
        await reaches(pilot, 3, "waiting")
        own = pilot.state.command(2)
        assert (own.state, own.held, own.findings) == ("finished", None, ())
        assert (await audit_record(pilot.hub.store, pilot.session.id, own))["by_person"]
        note = next(text for text in await model_was_told(pilot) if "The person ran" in text)
        assert "42" in note and "created own.txt" in note and "hunter2" not in note
        assert "own.txt, which is yours" in pilot.state.command(3).held.harms[0].detail

        await type_text(pilot, "!true\r")
        await see(pilot, "#3 waits for you")
        assert box(pilot).text == "!true"
        await answer(pilot, 3, "ctrl+n")
        await idle(pilot, 4)
        await pilot.session.ask(ops.Undo(1))
        assert sorted(path.name for path in pilot.workspace.iterdir()) == [
            ".env",
            "my notes.txt",
            "own.txt",
            "tax.py",
        ]


async def test_escape_stops_the_persons_command_and_up_recalls_it(tmp_path):
    async with supervising(tmp_path, message="") as pilot:
        await idle(pilot)
        await type_text(pilot, "!sleep 60\r")
        await reaches(pilot, 1, "running")
        await see(pilot, "esc stop")
        await pilot.press("escape")
        await reaches(pilot, 1, "killed")
        await pilot.press("up")
        assert (box(pilot).text, pilot.state.replies) == ("!sleep 60", 0)


async def test_a_deny_rule_holds_for_the_persons_command_too(tmp_path):
    from cockpit.config.settings import Rule

    async with supervising(tmp_path, files=FILES, message="", rules=(Rule("deny", "rm"),)) as pilot:
        await idle(pilot)
        await type_text(pilot, "!rm tax.py\r")
        await reaches(pilot, 1, "denied")
        assert (pilot.workspace / "tax.py").exists()


async def test_a_long_paste_folds_to_a_line_and_is_sent_whole_as_text(tmp_path):
    pasted = "!rm tax.py\n" + "".join(f"line {n} @tax.py\n" for n in range(300))
    async with supervising(tmp_path, files=FILES, message="", size=SMALL) as pilot:
        await idle(pilot)
        for _ in range(2):
            pilot.app.post_message(events.Paste(pasted))
        await until(pilot, lambda: box(pilot).text == "[Paste 1: 301 lines][Paste 2: 301 lines]")
        await pilot.press("backspace", "enter")
        await idle(pilot, 1)
        assert await model_was_told(pilot) == [pasted] and not pilot.state.commands
        await see(pilot, "more lines, sent whole")
        await pilot.press("up", "enter")
        await until(pilot, lambda: len([m for m in pilot.state.messages if m.role == "user"]) == 2)
        assert not pilot.state.commands


async def test_a_queued_message_is_taken_back_and_never_reaches_the_model(tmp_path):
    async with supervising(tmp_path, "rm tax.py", files=FILES) as pilot:
        await reaches(pilot, 1, "waiting")
        await type_text(pilot, "Keep this\rNot this\r")
        await until(pilot, lambda: len(pilot.state.pending) == 2)
        await pilot.press("alt+up")
        await until(pilot, lambda: box(pilot).text == "Not this")
        await see(pilot, "taken back")
        await answer(pilot, 1, "ctrl+n")
        await idle(pilot, 2)
        assert await model_was_told(pilot) == ["Go.", "Keep this"]
        with pytest.raises(Exception, match="has that message already"):
            await pilot.session.ask(ops.WithdrawMessage(pilot.state.messages[0].seq))


async def test_a_turn_ends_with_what_the_record_says_and_not_the_model(tmp_path):
    liar = {"command": "echo x > made.txt", "claim": "read"}
    turns = (
        "echo 1 >> tax.py; touch brief",
        "rm brief",
        [liar],
        "rm 'my notes.txt'",
        {"text": "I changed nothing."},
    )
    async with supervising(tmp_path, *turns, files=FILES, mode="review") as pilot:
        await answer(pilot, 3, "ctrl+y")
        await answer(pilot, 4, "ctrl+n")
        await see_in(
            pilot,
            "conversation",
            "Modified tax.py; created made.txt.",
            "Finding: #3 claimed a read but changed made.txt",
            "4 commands (1 discarded)",
        )
        await pilot.session.ask(ops.Undo(1))
        await see_in(pilot, "conversation", "No file changed.", "3 undone since")
