import asyncio
import sqlite3

import pytest

from cockpit.protocol.requests import FORMATS
from cockpit.store import Store
from cockpit.system.paths import store_path
from tests.support.agent_logs import LOGS
from tests.support.histories import build_history, store_history


@pytest.fixture
def session():
    async def store_one():
        async with await Store.open(store_path()) as store:
            return await store_history(store, build_history(3))

    return asyncio.run(store_one())


def test_sessions_are_listed(cockpit, session):
    (record,) = cockpit("sessions", "--json").records
    assert (record["id"], record["commands"]) == (session, 3) and record["started"].endswith("Z")
    assert session in cockpit("sessions").out and cockpit("replay").out == cockpit("sessions").out


def test_search_exits_1_on_no_match(cockpit, session):
    command = cockpit("export", session).records[1]["command"]
    found = cockpit("search", f"kind:command {command}", "--json", "--session", session[:4])
    assert found.code == 0 and (session, 2) in {(hit["session"], hit["n"]) for hit in found.records}
    missed = cockpit("search", "no such words")
    assert (missed.code, missed.out) == (1, "")


@pytest.mark.parametrize("format", FORMATS)
def test_an_export_is_the_same_in_a_file(cockpit, session, workspace, format):
    printed = cockpit("export", "last", "--format", format).out
    assert cockpit("export", "last", "--format", format, "-o", "out").code == 0
    assert printed and (workspace / "out").read_text() == printed


def test_a_failed_export_leaves_the_file_alone(cockpit, session, workspace):
    (workspace / "out").write_text("before")
    assert cockpit("export", "zzz", "-o", "out").refused(2, "no session")
    assert cockpit("export", "last", "-o", "gone/out").refused(1, "Cannot write")
    assert cockpit("export", "last", "-o", store_path()).refused(2, "own store")
    assert [path.read_text() for path in workspace.iterdir()] == ["before"]


def test_an_imported_session_replays_but_does_not_resume(cockpit, session):
    cockpit("export", session, "--format", "events", "-o", "out.jsonl")
    imported = cockpit("import", "out.jsonl").out.strip()
    assert imported != session and "#3 $ " in cockpit("replay", imported).out
    assert cockpit("resume", imported, "go on").refused(2, "imported")


def test_verify_names_a_changed_record(cockpit, session):
    assert cockpit("verify").code == 0
    with sqlite3.connect(store_path()) as database:
        database.execute("DELETE FROM events WHERE seq = 5")
    database.close()
    broken = cockpit("verify", "last")
    assert broken.code == 1 and session in broken.out


def test_prune_removes_only_what_it_is_asked_to(cockpit, session):
    for options in ([], ["--max-size", "1g"], ["--max-size", "0", "--dry-run"]):
        assert cockpit("prune", *options).code == 0 and cockpit("sessions", "--json").records
    assert session in cockpit("prune", "--older-than", "0").out
    assert cockpit("sessions", "--json").records == []


def test_a_damaged_store_is_one_line_and_is_left_as_it_is(cockpit):
    store_path().write_bytes(b"not a database" * 100)
    assert cockpit("sessions").refused(1, str(store_path()))
    assert store_path().read_bytes() == b"not a database" * 100


def test_a_folder_of_agents_logs_is_imported_once_and_a_bad_file_stops_no_other(cockpit, workspace):
    (folder := workspace / "logs" / "2026").mkdir(parents=True)
    assert cockpit("import", "logs").refused(2, "holds no log")
    (folder / "a.jsonl").write_bytes(LOGS["claude"] + b'{"type": "hologram"}\n{"ty')
    (folder / "b.traj.json").write_bytes(LOGS["mini"])
    (folder / "history.jsonl").write_text('{"display": "hello"}\n')
    first = cockpit("import", "logs")
    assert (first.code, len(first.out.split())) == (0, 2)
    assert all(
        words in first.err for words in ("1 unknown record", "cut off in line 10", "Passed over 1 file")
    )
    again = cockpit("import", "gone.jsonl", "logs")
    assert (again.code, again.out) == (2, first.out) and "no such file" in again.err
    assert len(cockpit("sessions", "--json").records) == 2
    assert "#1 $ pytest -q" in cockpit("replay", "last").out
