"""The file tools in live sessions: the sandbox's view, the modes, the record and undo."""

import base64
import io
import os
import subprocess

import pytest
from PIL import Image

from cockpit.config.settings import Rule, Step, Tool
from cockpit.protocol import events as ev
from cockpit.protocol import ops
from cockpit.protocol.errors import CockpitError
from cockpit.store.audit import audit_record
from tests.support.sandboxes import SANDBOXES
from tests.support.sessions import create, edit, previewed, told, view, waiting
from tests.support.workspaces import GIT, picture

ALLOW_ALL = (Rule("allow", "*"),)


async def all_told(hub, session):
    return [await told(hub, session, command.n) for command in session.state.commands]


async def approve(session, n):
    await session.perform(ops.ApproveCommand(n, session.state.command(n).shown), "")


@pytest.mark.parametrize("kind", [*SANDBOXES, "host"])
async def test_each_call_is_an_action_that_is_recorded_and_undone(hub, run, workspace, kind):
    script, odd = workspace / "run.bat", "new dir/-it's $(odd) é.txt"
    script.write_bytes("\ufeffone\r\ntwö\r\nthree".encode("utf-16-le"))
    script.chmod(0o751)
    (workspace / "link").symlink_to("run.bat")
    before = picture(workspace)
    session = await run(
        [
            view("run.bat"),
            edit("link", "twö\n", "2\\n%s\n'€'\n", purpose="Count"),
            create(odd, "a\\0\n"),
            "cd 'new dir'; export PATH=/nowhere",
            view(odd.partition("/")[2]),
            view("../run.bat", start=2, end=3),
        ],
        rules=ALLOW_ALL,
        sandbox=kind,
    )
    form = "Edits keep its form: UTF-16-LE, CRLF line endings, no final newline."
    said = await all_told(hub, session)
    assert said[0] == f"1\tone\n2\ttwö\n3\tthree\n[{form}]"
    assert said[1] == "Replaced 1 match in link, at line 2.\n[Cockpit] It changed:\n- modified run.bat"
    assert said[2] == f"Created {odd}.\n[Cockpit] It changed:\n- created {odd} (+1 -0)"
    assert said[4:] == ["1\ta\\0", f"2\t2\\n%s\n3\t'€'\n[Lines 2-3 of 4. {form}]"]
    assert script.read_bytes() == "\ufeffone\r\n2\\n%s\r\n'€'\r\nthree".encode("utf-16-le")
    assert script.stat().st_mode & 0o777 == 0o751 and (workspace / "link").is_symlink()

    records = [await audit_record(hub.store, session.id, command) for command in session.state.commands]
    assert [record["tool"] for record in records[:3]] == ["view_file", "edit_file", "create_file"]
    assert [records[1][key] for key in ("command", "purpose", "exit_code", "changes")] == [
        "edit_file link",
        "Count",
        0,
        [{"path": "run.bat", "change": "modified"}],
    ]
    assert not session.state.findings
    await hub.undo(session.id, 2)
    assert picture(workspace) == before


@pytest.mark.parametrize("kind", ["local", "host"])
async def test_what_cannot_be_done_is_said_and_changes_nothing(hub, run, tmp_path, workspace, kind):
    (outside := tmp_path / "outside").mkdir()
    (outside / "mine").write_text("private\n")
    (workspace / "out").symlink_to(outside)
    (workspace / "mine").symlink_to("../outside/mine")
    (workspace / "dangling").symlink_to(outside / "new")
    (workspace / "loop").symlink_to("loop")
    (workspace / "a.py").write_text("def add(a, b):\n    return a - b\n")
    (workspace / "blob").write_bytes(bytes(range(256)))
    (workspace / "cut.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0")
    with open(workspace / "huge", "wb") as huge:
        huge.truncate(17 * 1024**2)
    os.mkfifo(workspace / "pipe")
    cases = [
        (view("mine"), "mine is a symlink that leads out of the workspace"),
        (edit("out/mine", "private", "x"), "out is a symlink that leads out"),
        (create("dangling", "x"), "leads out"),
        (create("out/../outside/new", "x"), "leads out"),
        (view("loop"), "goes through a symlink"),
        (view("blob"), "binary file of 256 B"),
        (view("cut.png"), "damaged or cut short"),
        (edit("huge", "a", "b"), "too large: 17"),
        (view("pipe"), "not a plain file"),
        (create("pipe", "x"), "not a plain file"),
        (view("."), "is a folder"),
        (create("a.py/b", "x"), "a.py is a file, not a folder"),
        (create("new/", "x"), "names a folder"),
        (edit("no/file", "a", "b"), "no such file"),
        (view("a.py", start=3), "no line 3: the file has 2 lines"),
        (edit("a.py", "return a + b", "x"), "nearest match, at line 2:\n2\t    return a - b"),
        (create("big", "x" * (2 * 1024**2 + 1)), "over 2 MB"),
        (view("a\0"), "NUL"),
        ({"tool": "edit_file", "arguments": {"path": "a.py", "old": "a"}}, "missing required field `new`"),
    ]
    names = sorted(os.listdir(workspace))
    session = await run([call for call, _ in cases], rules=ALLOW_ALL, sandbox=kind)
    for (_, expected), said in zip(cases, await all_told(hub, session), strict=True):
        assert expected in said and "private" not in said and "It changed" not in said
    assert not any(command.succeeded for command in session.state.commands)
    assert sorted(os.listdir(workspace)) == names
    assert [(path.name, path.read_text()) for path in outside.iterdir()] == [("mine", "private\n")]


@pytest.mark.parametrize("kind", SANDBOXES)
async def test_they_see_what_commands_see(hub, run, tmp_path, workspace, kind):
    (workspace / ".env").write_text("TOKEN=hunter2\n")
    (workspace / "private").mkdir()
    (workspace / "private/plan").write_text("hunter2\n")
    (workspace / "alias").symlink_to(".env")
    (tmp_path / "beside").write_text("hunter2\n")
    (shown := tmp_path / "shown").write_text("mounted\n")
    before = picture(workspace)
    cases = [
        (view(".env"), "hidden from you"),
        (view("alias"), "hidden from you"),
        (edit(".env", "TOKEN", "x"), "hidden from you"),
        (create(".env", "x"), "hidden from you"),
        (view("private/plan"), "hidden from you"),
        (create("private/new", "x"), "hidden from you"),
        (view("../beside"), "no such file"),
        (view(str(shown)), "1\tmounted"),
        (edit(str(shown), "mounted", "x"), "Read-only file system"),
        ("echo one > /tmp/scratch; ln -s scratch /tmp/link", ""),
        (edit("/tmp/scratch", "one", "two"), "Replaced"),
        (view("/tmp/link"), "(/tmp/link -> scratch)"),
        (create("~/a/b", "three\n"), "Created"),
        ("cat /tmp/scratch ~/a/b", "two\nthree"),
    ]
    calls = [call for call, _ in cases]
    session = await run(calls, mode="auto", sandbox=kind, hide=("private/",), mounts=(str(shown),))
    for (_, expected), said in zip(cases, await all_told(hub, session), strict=True):
        assert expected in said and "hunter2" not in said
    assert [need.target for need in session.state.command(1).needs] == [str(workspace / ".env")]
    assert picture(workspace) == before and shown.read_text() == "mounted\n"


@pytest.mark.parametrize(
    ("mode", "kind"), [("manual", "local"), ("guarded", "local"), ("effects", "local"), ("review", "host")]
)
async def test_a_write_that_asks_shows_its_diff_and_spares_what_is_saved_meanwhile(
    hub, start, workspace, mode, kind
):
    file = workspace / "a.txt"
    file.write_text("one\ntwo\n")
    calls = [edit("a.txt", "one", "1"), create("a.txt", "all new\n"), edit("a.txt", "o", "0", all=True)]
    session = await start(calls, mode=mode, sandbox=kind)
    for n, diff in enumerate(["-one\n+1\n", "+all new\n", "+tw0\n"], 1):
        await waiting(session, n)
        preview = await previewed(session, n)
        assert diff in (await hub.store.evidence(session.id, preview.seq)).changes[0].diff
        with pytest.raises(CockpitError, match="no command to edit"):
            await session.perform(ops.EditCommand(n, "ls"), "")
        file.write_text(f"{file.read_text()}note {n}\n")
        await approve(session, n)
    await session.settled()
    assert file.read_text() == "1\ntwo\nnote 1\nnote 2\nnote 3\n"
    for n in (2, 3):
        assert "Nothing was changed. Someone else changed the file" in await told(hub, session, n)


async def test_guarded_asks_about_neither_a_view_nor_an_edit_that_fails_and_always_covers_one_file(
    start, workspace
):
    (workspace / "a").write_text("one\n")
    session = await start(
        [view("a"), edit("a", "x", "y"), edit("a", "one", "1"), edit("a", "1", "2"), create("b", "")]
    )
    assert (await waiting(session, 3)).request.suggestions == ("edit_file a $",)
    await session.perform(ops.AllowAlways(3, ("edit_file a $",), "session"), "")
    await waiting(session, 5)
    assert [c.decision.by for c in session.state.commands[:4]] == ["policy", "preview", "user", "policy"]
    assert (workspace / "a").read_text() == "2\n"


async def test_review_lets_a_fix_through_and_holds_the_loss_of_the_persons_work(hub, start, workspace):
    (workspace / "calc.py").write_text("a - b\n")
    subprocess.run(f"{GIT} init -q; git add -A; {GIT} commit -qm 1", shell=True, cwd=workspace, check=True)
    (notes := workspace / "notes.txt").write_text("a thought that is nowhere else\n")
    session = await start(
        [
            edit("calc.py", "-", "+"),
            edit("notes.txt", "else\n", "else\nmore\n"),
            edit("notes.txt", "a thought that is nowhere else\n", ""),
            create("notes.txt", "gone\n"),
            create(".github/workflows/ci.yml", "on: push\n"),
        ],
        mode="review",
    )
    assert (await waiting(session, 3)).is_held
    await session.perform(ops.DenyCommand(3), "")
    assert (await waiting(session, 4)).is_held
    notes.write_text(saved := notes.read_text() + "saved meanwhile\n")
    await approve(session, 4)
    assert not (await waiting(session, 5)).started
    assert (workspace / "calc.py").read_text() == "a + b\n"
    assert notes.read_text() == saved == "a thought that is nowhere else\nmore\nsaved meanwhile\n"
    for n in (3, 4):
        said = await told(hub, session, n)
        assert said.startswith("Discarded") and "Replaced" not in said


async def test_review_asks_first_about_a_file_with_no_saved_copy(start, workspace):
    (workspace / "data").write_text("row\n" * 1000 + "last\n")
    session = await start([edit("data", "last", "end")], mode="review", undo_file_size=1024)
    command = await waiting(session, 1)
    assert "no saved copy" in command.judgement.reason and not command.started
    await approve(session, 1)
    await session.settled()
    assert (workspace / "data").read_text().endswith("row\nend\n")


async def test_a_rule_holds_under_every_name_of_the_file(run, workspace):
    (workspace / "secret.txt").write_text("x")
    (workspace / "alias").symlink_to("secret.txt")
    calls = [view("alias"), view("/workspace/secret.txt"), "mkdir d; cd d", edit("../secret.txt", "x", "y")]
    session = await run(calls, mode="auto", rules=(Rule("deny", "cat secret*"),))
    assert [command.state for command in session.state.commands] == ["denied", "denied", "finished", "denied"]


async def test_they_go_with_the_shell_and_a_declared_tool_keeps_its_name(hub, run, workspace):
    own = Tool("view_file", steps=(Step("greet", "echo hello"),))
    calls = [create("a", ""), {"tool": "view_file", "arguments": {"step": "greet"}}]
    session = await run(calls, mode="auto", shell="none", tools=(own,))
    assert await all_told(hub, session) == [
        "Not run: there is no tool named 'create_file'",
        "Exit code 0\nhello\n",
    ]
    assert not os.listdir(workspace)


async def test_an_image_is_given_as_it_is_unless_it_is_too_large(hub, run, workspace):
    Image.new("RGB", (3, 2), "red").save(workspace / "small", "WEBP")
    Image.new("RGB", (4000, 100), "red").save(workspace / "wide.png")
    session = await run([view("small"), view("wide.png")])
    small, wide = await hub.store.events_of(session.id, ev.ImageViewed)
    assert (small.media_type, wide.media_type) == ("image/webp", "image/png")
    assert base64.b64decode(await hub.store.body(session.id, small.seq)) == (workspace / "small").read_bytes()
    assert Image.open(io.BytesIO(base64.b64decode(await hub.store.body(session.id, wide.seq)))).size == (
        2000,
        50,
    )
    assert "4000x100" in (said := await told(hub, session, 2)) and "shown at 2000x50" in said
