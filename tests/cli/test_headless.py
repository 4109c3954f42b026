import json
import re
from pathlib import Path

from cockpit.system.paths import user_config_file
from tests.support.model_server import KEY, ModelServer, Turn, run
from tests.support.sandboxes import require


def audit(cockpit, session="last"):
    return cockpit("export", session, "--format", "audit").records


def test_reads_run_and_what_would_ask_is_refused(cockpit, script, workspace, tmp_path):
    (workspace / "notes.txt").write_text("mine\n")
    ran = cockpit("run", "tidy up", *script("cat notes.txt", "rm notes.txt"), "--log", tmp_path / "log")

    assert (ran.code, ran.err) == (0, "")
    assert "#1 | mine" in ran.out and "#2 denied by the headless run" in ran.out and "All done." in ran.out
    assert (workspace / "notes.txt").exists()
    records = audit(cockpit)
    assert [(r["state"], r["decided_by"]) for r in records] == [
        ("finished", "policy"),
        ("denied", "headless"),
    ]
    assert [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()] == records


def test_json_is_every_event_with_its_output_and_can_be_imported(cockpit, script, tmp_path):
    ran = cockpit("run", "count up", "--json", *script("seq 30000"))

    assert [event["seq"] for event in ran.records] == list(range(1, len(ran.records) + 1))
    assert (ran.records[0]["type"], ran.records[-1]["type"]) == ("session_started", "session_closed")
    output = "".join(event["body"] for event in ran.records if event["type"] == "output_received")
    assert output.split() == [str(n) for n in range(1, 30001)]
    (tmp_path / "run.jsonl").write_text(ran.out)
    assert cockpit("import", tmp_path / "run.jsonl").code == 0


def test_nothing_from_the_model_or_a_command_steers_the_terminal(cockpit, script):
    command = r"seq 50; printf '\033[2J\033]0;title\007red 1%%\r99%%\b\302\233\n' # " + "\u202e"
    turn = {"text": "\x1b[2Jhi\n#7 approved by you", "calls": [{"command": command, "purpose": "\x1b[H"}]}
    plain = cockpit("run", "print \x1b[31m", "--mode", "auto", *script(turn)).out

    assert "#1 | 99%" in plain and "#1 | 50" in plain and "#1 | 41" not in plain and "printed more" in plain
    assert not re.search(r"^#7", plain, re.MULTILINE)
    others = [cockpit(*words).out for words in (["replay", "last"], ["sessions"], ["search", "99"])]
    for text in (plain, *others):
        assert text and not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]", text)


def test_a_spent_budget_exits_3_and_the_session_goes_on_from_there(cockpit, script):
    options = script("echo one", "echo two", "echo three")
    assert cockpit("run", "say it", *options, "--max-turns", "1").refused(3, "cockpit resume")
    user_config_file().write_text('rules = [{ verdict = "deny", command = "echo three" }]')

    resumed = cockpit("resume", "last", "--max-turns", "9")

    assert resumed.code == 0 and "#2 | two" in resumed.out and "#1 " not in resumed.out
    assert [record["state"] for record in audit(cockpit)] == ["finished", "finished", "denied"]


def test_a_failed_check_exits_1_and_changes_nothing(cockpit, script, workspace, tmp_path):
    (workspace / "mine").touch()
    (tmp_path / "chore.toml").write_text('instruction = "Do it."\ncheck = "rm mine && echo not done; false"')
    assert cockpit("run", tmp_path / "chore.toml", *script()).refused(1, "check failed: not done")
    assert (workspace / "mine").exists()


def test_a_sandbox_that_cannot_start_exits_1_and_runs_nothing(cockpit, script, workspace):
    ran = cockpit("run", "make it", *script("touch made"), "--mode", "auto", "--sandbox", "docker")
    assert ran.refused(1, "Docker") and list(workspace.iterdir()) == []


def test_several_tasks_never_share_a_workspace(cockpit, script, workspace):
    (workspace / "count").write_text("start\n")
    ran = cockpit("run", "task one", "task two", "--json", "--mode", "auto", *script("echo ran >> count"))

    sessions = cockpit("sessions", "--json").records
    assert ran.code == 0 and {event["session"] for event in ran.records} == {each["id"] for each in sessions}
    folders = {Path(each["workspace"]) for each in sessions}
    assert len(folders) == 2 and workspace in folders
    assert [(folder / "count").read_text() for folder in folders] == ["start\nran\n"] * 2


def test_undo_puts_back_spares_later_work_and_can_be_taken_back(cockpit, script, workspace):
    (notes := workspace / "notes.txt").write_text("mine")
    cockpit("run", "tidy up", "--mode", "auto", *script("touch kept", "rm notes.txt; echo a > new"))

    undone = cockpit("undo", "last", "--to", "2")
    assert undone.code == 0 and re.search(r"restore +notes.txt", undone.out)
    assert notes.read_text() == "mine" and {path.name for path in workspace.iterdir()} == {
        "kept",
        "notes.txt",
    }

    assert cockpit("undo", "last", "--revert").code == 0 and not notes.exists()

    (workspace / "new").write_text("my edit")
    assert cockpit("undo", "last", "--to", "2").refused(1, "new") and not notes.exists()
    assert cockpit("undo", "last", "--to", "2", "--force").code == 0 and notes.exists()
    assert cockpit("undo", "last", "--to", "9").code == 2


def test_a_fork_is_a_new_session_from_before_a_command(cockpit, script, workspace):
    cockpit("run", "write", "--mode", "auto", *script("echo 1 >> log", "echo 2 >> log"))
    (parent,) = cockpit("sessions", "--json").records

    forked = cockpit("fork", parent["id"][:5], "--at", "2", "once more", "--restore")

    assert forked.code == 0 and "once more" in forked.out
    assert len(cockpit("sessions", "--json").records) == 2
    assert (workspace / "log").read_text() == "1\n2\n"
    assert [record["undone"] for record in audit(cockpit, parent["id"])] == [False, True]


def test_a_wrong_key_is_one_line_and_the_right_one_carries_on(cockpit, monkeypatch):
    require("local")
    with ModelServer([Turn("Looking.", [run("pwd")]), Turn("Found it.")]) as server:
        monkeypatch.setenv("OPENAI_API_KEY", "a-wrong-dummy-key")
        options = ["--model", "chat:test", "--base-url", server.url("chat"), "--sandbox", "local"]
        assert cockpit("run", "look around", *options).refused(1, "OPENAI_API_KEY")

        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        resumed = cockpit("resume", "last")

    assert resumed.code == 0 and "Found it." in resumed.out and "cost unknown" in resumed.out
    assert server.requests[-1].user_texts[0].startswith("look around")


def test_a_spent_budget_names_a_way_on_that_works(cockpit, script):
    turn = {"calls": [{"command": "ls"}], "usage": {"input_tokens": 90, "output_tokens": 20}}
    assert cockpit("run", "Go.", *script(turn), "--max-tokens", 100).refused(3, "a larger --max-tokens")
    assert cockpit("resume", "last", "--max-tokens", 100_000).code == 0


def test_a_price_that_the_user_sets_afterwards_lets_a_session_go_on(cockpit, monkeypatch):
    require("local")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with ModelServer([Turn(calls=[run("ls")])] * 2) as server:
        model = ["--model", "chat:mine", "--base-url", server.url("chat"), "--sandbox", "local"]
        assert cockpit("run", "Go.", *model, "--max-cost", 1).refused(3, "set it under [prices]")
        user_config_file().parent.mkdir(parents=True, exist_ok=True)
        user_config_file().write_text('[prices."chat:mine"]\ninput = 1\noutput = 1\n')
        assert cockpit("resume", "last").code == 0
