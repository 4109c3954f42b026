"""What every kind of sandbox promises. One sandbox of each kind serves all of these."""

import asyncio
import os
import re
import subprocess
import tracemalloc

import pytest
import pytest_asyncio

from cockpit.workspace.sandbox.base import SandboxError
from tests.support.programs import needs
from tests.support.sandboxes import SANDBOXES, Capture, open_box, sleepers, unique_sleep, until

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module", params=[*SANDBOXES, "host"])
async def shared(request, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NOT_FOR_COMMANDS", "leak")
        async with open_box(request.param, tmp_path_factory.mktemp("böx"), env={"GIVEN": "a 'b'"}) as box:
            yield box


@pytest_asyncio.fixture(loop_scope="module")
async def box(shared):
    yield shared
    if shared.sandbox.cwd != (top := shared.sandbox.info.workspace_paths[0]):
        await shared.say(f"cd {top}")


def needs_trace(box):
    if not box.sandbox.info.traced:
        pytest.skip("commands are not traced here")


async def test_output_is_merged_in_order_with_the_exit_code(box):
    result = await box.run("echo one; echo two >&2; printf three >/dev/stdout; exit 7")
    assert (result.text, result.outcome.end, result.code) == ("one\ntwo\nthree", "finished", 7)


async def test_bytes_pass_unchanged(box):
    data = bytes(range(256)) * 2000 + b"\036"
    (box.workspace / "binary").write_bytes(data)
    assert (await box.run("cat binary")).raw == data


async def test_output_arrives_while_the_command_runs(box):
    running, capture = await box.start("printf early; until [ -e go-on ]; do sleep 0.02; done")
    await until(lambda: capture.text == "early")
    (box.workspace / "go-on").touch()
    assert (await running.wait()).exit_code == 0


@needs("git")
async def test_a_long_git_log_starts_no_pager(box):
    repository = box.workspace / "long"
    commit = "commit refs/heads/main\ncommitter A <a@example.invalid> 0 +0000\ndata 1\nx\n"
    subprocess.run(["git", "init", "-qb", "main", repository], check=True)
    subprocess.run(
        ["git", "fast-import", "--quiet"], cwd=repository, input=commit * 200, text=True, check=True
    )
    log = await box.say("git -C long -c core.pager='sleep 300' --paginate log --oneline")
    assert len(log.splitlines()) == 200


async def test_there_is_no_terminal_and_nothing_to_read(box):
    assert await box.say("read -p 'ok? ' a; echo \"[$a]\"; cat") == "[]"
    assert await box.say("[ -t 0 -o -t 1 ] || (: </dev/tty) 2>/dev/null || echo none") == "none"


async def test_only_the_standard_descriptors_are_inherited(box):
    assert (await box.say("ls /proc/self/fd")).split() == ["0", "1", "2", "3"]


@pytest.mark.parametrize(
    ("command", "code"),
    [
        ("set -euo pipefail; false", 1),
        ("exit 3", 3),
        ('echo "abc', 2),
        ("exec true", 0),
        ("exec >/dev/null 2>&1; set -x", 0),
        ("kill -9 $$", 137),
        ("trap 'kill 0' EXIT", 143),
        ("unset PATH; echo() { false; }; export -f echo; export SHELLOPTS; set -n", 0),
        ("export PATH=/nowhere; set -o posix; readonly PAGER; IFS=x", 0),
        ("export BIG=$(printf %0200000d 1)", 0),
        ("export HUGE=$(printf %0400000d 1)", 0),
        ("mkdir gone && cd gone && rmdir ../gone", 0),
    ],
)
async def test_nothing_a_command_does_to_its_shell_breaks_the_next(box, command, code):
    path = await box.say("echo $PATH")
    assert (await box.run(command)).code == code
    assert await box.say(f"echo ok | cat; PATH='{path}'") == "ok"


async def test_a_heredoc_needs_no_final_newline(box):
    assert (await box.run("cat <<'E'\nhi\nE")).text == "hi\n"


async def test_errors_name_the_commands_own_line(box):
    assert "line 2: no-such-program" in (await box.run("true\nno-such-program")).text


async def test_tracing_the_shell_shows_none_of_cockpits_code(box):
    assert [line.lstrip("+ ") for line in (await box.say("set -x; : mine")).splitlines()] == [": mine"]


async def test_a_command_of_a_megabyte_runs(box):
    assert await box.say(f"wc -c <<'E'\n{'é' * 600_000}\nE") == "1200001"


async def test_a_command_with_a_nul_is_refused(box):
    with pytest.raises(SandboxError, match="NUL"):
        await box.run("echo a\0touch after-nul")


async def test_the_folder_and_exported_variables_carry_over(box):
    value = r"""$'a\nb "c" $(d) `e` \\ é \351 \037'"""
    await box.say(
        f"mkdir 'a b'; cd 'a b'; export ODD={value} PLAIN='$x \"y\" \\'; LOCAL=1; unset MANPAGER; exit"
    )
    assert box.sandbox.cwd == box.sandbox.info.workspace_paths[0] + "/a b"
    check = f"""[[ $ODD == {value} ]] && echo "${{PWD##*/}}|$PLAIN|$LOCAL|$MANPAGER" """
    assert await box.say(check, read_only=True) == 'a b|$x "y" \\||'


async def test_a_folder_for_one_command_does_not_carry_over(box):
    (box.workspace / "once").mkdir()
    before = box.sandbox.cwd
    assert await box.say("pwd", cwd="once") == f"{before}/once"
    missing = await box.run("touch misplaced", cwd="absent")
    assert (missing.code, box.sandbox.cwd) == (1, before)
    assert "absent" in missing.text
    assert not (box.workspace / "misplaced").exists()


async def test_a_command_never_runs_elsewhere_when_its_folder_is_gone(box):
    await box.say("mkdir doomed; cd doomed")
    (box.workspace / "doomed").rmdir()
    result = await box.run("touch stray")
    assert (result.code, "not run" in result.outcome.note) == (1, True)
    assert await box.say("pwd; test ! -e stray") == box.sandbox.info.workspace_paths[0]


async def test_a_pristine_command_takes_and_leaves_nothing(box):
    await box.say("cd /; export BEFORE=1")
    top = box.sandbox.info.workspace_paths[0]
    assert await box.say('echo "$PWD|$BEFORE|$GIVEN"; export AFTER=1', pristine=True) == f"{top}||a 'b'"
    assert await box.say('echo "$PWD|$BEFORE|$AFTER"') == "/|1|"


async def test_the_hosts_environment_stays_outside(box):
    assert "leak" not in await box.say("env; cat /proc/$$/environ")


async def test_files_belong_to_the_user(box):
    await box.say("mkdir owned && touch owned/f")
    for path in (box.workspace / "owned", box.workspace / "owned/f"):
        assert (path.stat().st_uid, path.stat().st_gid) == (os.geteuid(), os.getegid())


async def test_a_timeout_ends_the_whole_tree_and_spares_earlier_servers(box):
    server, child = unique_sleep(), unique_sleep()
    await box.say(f"{server} &")
    running, capture = await box.start(
        f"(setsid env -i {child} &); (trap '' TERM; {child}) & echo partial; {child} | cat", timeout=600
    )
    await until(lambda: len(sleepers(child)) == 3)
    running.extend(-600)
    outcome = await running.wait()
    assert (outcome.end, outcome.exit_code) == ("timed_out", None)
    assert capture.text.startswith("partial\n")
    assert (len(sleepers(child)), len(sleepers(server))) == (0, 1)


async def test_kill_ends_a_command_that_keeps_forking(box):
    child = unique_sleep()
    running, _ = await box.start(f"for i in {{1..60}}; do setsid {child} & sleep 0.01; done; wait")
    await until(lambda: sleepers(child))
    running.kill()
    assert (await running.wait()).end == "killed"
    assert not sleepers(child)


async def test_a_timeout_can_be_extended(box):
    running, _ = await box.start("sleep 0.3", timeout=0.05)
    running.extend(30)
    assert (await running.wait()).end == "finished"


async def test_a_background_job_is_listed_keeps_its_output_and_can_be_killed(box):
    child = unique_sleep()
    first = await box.run(
        f"({child} & while :; do echo tick; echo x >>beats; sleep 0.02; done) & echo started"
    )
    n, returned = box.n, first.text
    assert "started\n" in returned
    second = await box.say('a=$(cat beats 2>&1); while [ "$a" = "$(cat beats 2>&1)" ]; do :; done; echo mine')
    assert (second, first.text) == ("mine", returned)

    def listed():
        return [
            job for sample in box.listener.samples[-1:] for job in sample.background if job.started_by == n
        ]

    (job,) = await until(listed)
    assert box.listener.samples[-1].processes > 0
    await box.sandbox.kill_background(job.pid)
    assert (listed(), sleepers(child)) == ([], [])


async def test_only_a_job_can_be_killed_as_one(box):
    running, capture = await box.start("echo $$; until [ -e spared ]; do sleep 0.02; done")
    await box.sandbox.kill_background(int(await until(lambda: capture.text)))
    (box.workspace / "spared").touch()
    assert (await running.wait()).exit_code == 0


async def test_a_flood_streams_with_flat_memory(box):
    total = 0

    async def count(data):
        nonlocal total
        total += len(data)

    tracemalloc.start()
    try:
        running = await box.sandbox.run(box.request("yes | head -c 64M"), count, Capture().on_trace)
        await running.wait()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert total == 64 * 1024**2
    assert peak < 8 * 1024**2


async def test_a_failing_sink_ends_the_command_and_is_reported(box):
    child = unique_sleep()

    async def full(_):
        raise OSError("disk full")

    running = await box.sandbox.run(box.request(f"echo x; {child}"), full, Capture().on_trace)
    with pytest.raises(OSError, match="disk full"):
        await running.wait()
    assert not sleepers(child)


async def test_commands_can_run_side_by_side(box):
    results = await asyncio.gather(*(box.say(f"echo {i}", read_only=i % 2 == 0) for i in range(4)))
    assert results == ["0", "1", "2", "3"]


async def test_the_trace_runs_from_the_commands_shell_to_its_exit(box):
    needs_trace(box)
    result = await box.run("echo $$; cat wanted 2>/dev/null; exit 4")
    pid, lines = result.text.strip(), result.trace.splitlines()
    assert result.outcome.traced
    assert lines[0].split()[0] == pid
    assert re.fullmatch(rf"{pid} +\+\+\+ exited (with 4 )?\+\+\+", lines[-1])
    assert '"wanted"' in result.trace
    assert str(box.spec.scratch) not in result.trace


async def test_the_trace_of_a_killed_command_ends(box):
    needs_trace(box)
    assert (await box.run("kill -9 $$")).trace.endswith(" +++\n")


async def test_killing_the_tracer_leaves_a_trace_with_no_end(box):
    needs_trace(box)
    result = await box.run("read -r _ _ _ tracer _ </proc/$PPID/stat; echo $$; kill -9 $tracer; sleep 5")
    assert result.outcome.end in ("finished", "killed")
    assert not re.search(rf"^{result.text.split()[0]} +\+\+\+", result.trace, re.MULTILINE)
    assert await box.say("echo next") == "next"
