"""What the command line and the exports say of changes that `review` mode held."""

import json

from tests.support import services


def test_a_detached_session_shows_applies_and_discards_and_every_record_agrees(cockpit, tmp_path):
    folder = tmp_path / "work"
    notes = folder / "notes.txt"
    turns = "rm notes.txt; exit 3", "echo lost > notes.txt", "echo new > notes.txt"
    log = tmp_path / "log.jsonl"
    id = services.detach(folder, *turns, options=("--sandbox=local", "--mode=review", f"--log={log}"))
    with services.Watcher(id) as watcher:
        watcher.until("approval_requested", n=1)
        shown = cockpit("waiting").out
        assert "#1 is held: it deletes notes.txt" in shown and "    -mine\n" in shown
        (record,) = cockpit("export", id, "--format", "audit").records
        assert (record["state"], record["changes"], record["held"]["applied"]) == ("waiting", [], None)
        assert cockpit("deny", id, 1).out.startswith("Discarded the changes of #1")

        watcher.until("approval_requested", n=2)
        notes.write_text("saved meanwhile\n")
        assert cockpit("approve", id, 2).refused(1, "notes.txt")
        assert notes.read_text() == "saved meanwhile\n"

        watcher.until("approval_requested", n=3)
        assert cockpit("approve", id, 3).out.startswith("Applied the changes of #3")
        watcher.until("session_closed")
    assert notes.read_text() == "new\n" and cockpit("verify").code == 0

    def fates(records):
        return [(r["state"], r["changes"], r["held"]["applied"], r["held"]["exit_code"]) for r in records]

    expected = [
        ("denied", [], False, 3),
        ("denied", [], False, 0),
        ("finished", [{"path": "notes.txt", "change": "modified"}], True, 0),
    ]
    assert fates(cockpit("export", id, "--format", "audit").records) == expected
    assert fates(map(json.loads, log.read_text().splitlines())) == expected
    for format in ("markdown", "html"):
        report = cockpit("export", id, "--format", format).out
        assert report.count("Held, and not applied") == 2 and report.count("held, then applied") == 1
        assert "no longer as it left it" in report
    seen = {id}
    for format in ("events", "atif"):
        assert cockpit("export", id, "--format", format, "-o", tmp_path / format).code == 0
        assert cockpit("import", tmp_path / format).code == 0
        (newest,) = {each["id"] for each in cockpit("sessions", "--json").records} - seen
        seen.add(newest)
        assert fates(cockpit("export", newest, "--format", "audit").records) == expected
