"""Each claim about `local` and `docker`, tried on files and servers of the test's own."""

import asyncio
import os
import socket
import subprocess

import pytest
import pytest_asyncio

from tests.support.programs import needs
from tests.support.sandboxes import LIMITS, SANDBOXES, open_box, sleepers, unique_sleep, until

pytestmark = [needs("git"), pytest.mark.asyncio(loop_scope="module")]

SECRETS = [".env", ".env.local", "deep/er/.env", "keys/id.pem", "linked-target"]


def git(workspace, *arguments):
    identity = ["-c", "user.name=A", "-c", "user.email=a@example.invalid"]
    return subprocess.check_output(["git", *identity, *arguments], cwd=workspace, text=True)


@pytest_asyncio.fixture(scope="module", loop_scope="module", params=SANDBOXES)
async def box(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("box, with: signs")
    workspace = folder / "workspace"
    files = {f"workspace/{name}": "SECRET" for name in [*SECRETS, "vault/a", "state/cockpit/sessions.db"]}
    files |= {f"workspace/{name}": "plain" for name in ("a.txt", ".env.example", "tracked/.env", "link/x")}
    files |= {"outside.txt": "outside", "shared/tool": "tool"}
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    (workspace / "link/.env").symlink_to("../linked-target")
    git(workspace, "init", "-q")
    git(workspace, "add", "a.txt", "tracked")
    git(workspace, "commit", "-qm", "first")
    options = {
        "hidden": ("*.pem", "vault/"),
        "read_only_paths": (folder / "shared",),
        "home_files": {".config/decoy": "it's $here\n"},
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COCKPIT_HOME", str(workspace / "state/cockpit"))
        async with open_box(request.param, folder, **options) as box:
            yield box


def python(code):
    return f"PATH=/usr/local/bin:/usr/bin:$PATH python3 - <<'E'\n{code}\nE"


def serve_once(port):
    listen = f"import os, socket\ns = socket.create_server(('127.0.0.1', {port}))"
    return python(f"{listen}\nos.fork() or s.accept()[0].send(b'hi')")


async def test_a_server_on_the_hosts_loopback_is_out_of_reach(box):
    with socket.create_server(("127.0.0.1", 0)) as server:
        result = await box.run(f": </dev/tcp/127.0.0.1/{server.getsockname()[1]}")
    assert "refused" in result.text
    assert await box.say("awk 'NR > 1' /proc/net/route") == ""


async def test_a_lookup_stays_inside(box):
    assert await box.say("grep nameserver /etc/resolv.conf") == "nameserver 127.0.0.1"


async def test_the_sandbox_has_a_loopback_that_reads_share(box):
    await box.say(serve_once(8123))
    assert await box.say("cat </dev/tcp/127.0.0.1/8123", read_only=True) == "hi"


async def test_nothing_beside_the_workspace_is_shared(box):
    outside = box.workspace.parent / "outside.txt"
    (box.workspace / "way-out").symlink_to(outside)
    result = await box.run(f"cat '{outside}' way-out; echo changed >'{outside}'; ls '{box.spec.scratch}'")
    assert result.text.count("No such file") == 3
    assert outside.read_text() == "outside"


async def test_the_system_is_read_only_even_for_root(box):
    places = "/ /usr /usr/bin /etc /etc/passwd /dev/shm/../../var /run/cockpit /proc/sys/kernel/* /sys/kernel"
    assert await box.say(f"for p in {places}; do test -w $p && echo $p; done; true") == ""


async def test_the_hosts_private_settings_are_not_there(box):
    if box.kind == "local":
        assert await box.say("find /etc/ -type f ! -perm -o=r; test ! -e /etc/shadow") == ""
    assert await box.say("find /run/ /var/run/ -type s 2>/dev/null; true") == ""


async def test_there_are_no_capabilities_and_none_to_be_had(box):
    status = dict(line.split(":\t") for line in (await box.say("cat /proc/self/status")).splitlines())
    assert {int(status[name], 16) for name in ("CapEff", "CapPrm", "CapBnd", "CapAmb")} == {0}
    assert status["NoNewPrivs"] == "1"
    assert "unshare failed" in (await box.run("unshare --user true")).text


async def test_the_hosts_processes_are_not_there(box):
    command = unique_sleep()
    with subprocess.Popen(command.split()) as own:
        listing = await box.say("cat /proc/[0-9]*/cmdline 2>/dev/null; true")
        own.kill()
    assert command.split()[1] not in listing


async def test_tmp_and_the_home_last_and_are_capped(box):
    await box.say("echo kept >/tmp/kept; echo home >~/kept")
    assert await box.say("cat /tmp/kept ~/kept ~/.config/decoy", read_only=True) == "kept\nhome\nit's $here"
    for place in ("/tmp", "~"):
        result = await box.run(f"head -c {LIMITS.tmp + 1} /dev/zero >{place}/big; rm {place}/big")
        assert "No space left" in result.text


async def test_the_user_has_a_name_and_the_scratch_home(box):
    await box.say("mkdir mine")
    assert (box.workspace / "mine").stat().st_uid == os.geteuid()
    assert await box.say("getent passwd $(whoami) | cut -d: -f6") == box.sandbox.info.home


async def test_a_configured_path_can_be_read_but_not_written(box):
    tool = box.workspace.parent / "shared/tool"
    result = await box.run(f"cat '{tool}'; echo x >'{tool}'")
    assert result.text.startswith("tool")
    assert ("Read-only" in result.text, tool.read_text()) == (True, "tool")


async def test_a_read_cannot_write_by_any_route(box):
    server = unique_sleep()
    await box.say(f"{server} &")
    before = (box.workspace / "a.txt").stat()
    tops = " ".join(f"'{path}'" for path in box.sandbox.info.workspace_paths)
    attempts = "echo x >>a.txt; chmod 600 a.txt; touch a.txt by-read .git/by-read; mv a.txt b.txt"
    script = f'for top in {tops} /proc/[0-9]*/root/workspace; do (cd "$top" && {{ {attempts}; }}); done'
    assert "Read-only file system" in (await box.run(script, read_only=True)).text
    assert (box.workspace / "a.txt").stat() == before
    assert not list(box.workspace.rglob("by-read"))
    await box.say(f"touch /tmp/by-read; pkill -xf '{server}'", read_only=True)
    await until(lambda: not sleepers(server))


async def test_a_read_cannot_hand_work_to_a_shell_that_may_write(box):
    script = """
        for p in /proc/[0-9]*; do
            grep -qs __prelude $p/cmdline && ! [ $p/ns/mnt -ef /proc/self/ns/mnt ] || continue
            test -w $p/fd/0 && echo open || echo other shell
        done | sort -u
    """
    async with asyncio.timeout(30):
        while not (seen := await box.say(script, read_only=True)):
            pass
    assert seen == "other shell"


async def test_a_command_cannot_write_into_its_trace(box):
    tracer = "$(awk '/PPid/ {print $2}' /proc/$PPID/status)"
    result = await box.run(f"echo 1 forged >/proc/{tracer}/fd/2")
    assert "Permission denied" in result.text
    assert "1 forged" not in result.trace


async def test_secrets_are_hidden_and_other_files_are_not(box):
    for top in box.sandbox.info.workspace_paths:
        assert (await box.run(f"grep -r SECRET '{top}/' /proc/[0-9]*/root/workspace/.env -s")).text == ""
    assert await box.say("cat .env.example tracked/.env link/.env") == "plainplain"
    assert box.sandbox.hidden_paths >= {*SECRETS, "vault", "state/cockpit"}


async def test_hidden_files_cannot_be_changed(box):
    await box.run("echo x >.env; rm -rf .env vault; mv .env.local moved; mv state elsewhere")
    for name in (".env", ".env.local", "vault/a", "state/cockpit/sessions.db"):
        assert (box.workspace / name).read_text() == "SECRET"


async def test_commits_work_but_gits_config_and_hooks_are_fixed(box):
    config = (box.workspace / ".git/config").read_text()
    await box.say("git checkout -qb topic && echo more >c.txt && git add c.txt && git commit -qm second")
    assert git(box.workspace, "log", "-1", "--format=%s %D").strip() == "second HEAD -> topic"
    assert "was not saved" in (await box.run("git config a.b c; echo '[c]d' >>.git/config")).outcome.note
    for attempt in ("rm .git/config", "touch .git/hooks/new", "mv .git other", "mv .git/hooks .git/h"):
        assert (await box.run(attempt)).code != 0
    assert (box.workspace / ".git/config").read_text() == config
    assert any("git's config" in caveat for caveat in box.sandbox.info.caveats)


async def test_git_leaves_hidden_files_out_of_commits_and_stashes(box):
    listed = (await box.say("git ls-files --others --exclude-standard")).split()
    assert (
        ".env.example" in listed,
        {".env", ".env.local", "deep/er/.env", "keys/id.pem"} & set(listed),
    ) == (True, set())


async def test_guards_are_renewed_without_losing_tmp_or_servers(box):
    server = unique_sleep()
    await box.say(f"{server} & echo still >/tmp/still; mv deep node_modules; ! git add -f .env")
    for value in ("1", "2"):
        git(box.workspace, "config", "from.host", value)
        (box.workspace / "saved").write_text("SECRET")
        (box.workspace / "saved").rename(box.workspace / ".env")
    (box.workspace / ".env.new").write_text("SECRET")
    for read_only in (True, False):
        command = (
            "cat .env .env.new node_modules/er/.env /tmp/still; git config from.host; ! rm .git/config 2>&-"
        )
        assert await box.say(command, read_only=read_only) == "still\n2"
    assert sleepers(server)
    await box.say("mv node_modules deep")


async def test_a_memory_kill_says_that_it_was_one(box):
    result = await box.run(python(f"import time\nx = b'x' * {2 * LIMITS.memory}\ntime.sleep(20)"))
    assert (result.code, result.outcome.out_of_memory) == (137, True)
    assert not (await box.run("exit 1")).outcome.out_of_memory


async def test_the_number_of_processes_is_limited(box):
    threads = f"for _ in range({2 * LIMITS.processes}): Thread(target=sleep, args=[20], daemon=True).start()"
    result = await box.run(
        python(f"from threading import Thread\nfrom time import sleep\n{threads}\nsleep(20)")
    )
    assert "can't start new thread" in result.text or "processes" in result.outcome.note


async def test_cpu_is_limited(box):
    if box.kind == "local":
        assert await box.say("nproc") == "1"
    else:
        quota = await box.run("cat /sys/fs/cgroup/cpu.max /sys/fs/cgroup/cpu/cpu.cfs_quota_us 2>/dev/null")
        assert quota.text.split()[0] == "100000"


async def test_a_preview_sees_the_session_and_changes_nothing_of_it(box):
    server = unique_sleep()
    (box.workspace / "p/old").mkdir(parents=True)
    (box.workspace / "p/doomed").write_text("x")
    await box.say(f"{server} & echo real | tee /tmp/p >~/p; cd p; export SEEN=yes")
    command = (
        f"cat /tmp/p ~/p ../.env; echo $SEEN; pgrep -xf '{server}'; test -w ../.git/hooks && echo open; "
        "rm doomed; rmdir old; mkdir old; "
        "echo new | tee made /tmp/p ~/p ../.git/made >/dev/null; cd /; SEEN=no"
    )
    async with box.preview(command) as (run, capture):
        assert (capture.text, run.layout, capture.outcome.traced) == ("real\nreal\nyes\n", "overlay", True)
        assert (run.tree / "p/made").read_text() == (run.tree / ".git/made").read_text() == "new\n"
        assert (run.tree / "p/doomed").is_char_device()
        assert os.getxattr(run.tree / "p/old", "user.overlay.opaque") == b"y"
        assert '"doomed"' in capture.trace
    await until(lambda: not run.tree.exists())
    assert (
        await box.say("ls; cat /tmp/p ~/p; echo $SEEN; cd ..; test ! -e .git/made")
        == "doomed\nold\nreal\nreal\nyes"
    )


async def test_a_preview_does_not_reach_the_sessions_var_tmp(box):
    async with box.preview("echo x >/var/tmp/previewed") as (_, capture):
        assert "</tmp/previewed>" not in capture.trace
    await box.say("test ! -e /var/tmp/previewed -a ! -e /tmp/previewed")


async def test_a_preview_has_its_own_loopback_and_leaves_no_process(box):
    child = unique_sleep()
    await box.say(serve_once(8124))
    async with box.preview(f"setsid {child} & : </dev/tcp/127.0.0.1/8124") as (_, capture):
        assert "refused" in capture.text
        assert not sleepers(child)
    await box.say(": </dev/tcp/127.0.0.1/8124")


async def test_a_cancelled_preview_leaves_nothing(box):
    child = unique_sleep()

    async def preview():
        async with box.preview(f"mkdir -m 0 locked; {child}"):
            pass

    task = asyncio.create_task(preview())
    await until(lambda: sleepers(child))
    task.cancel()
    await asyncio.wait([task])
    assert not sleepers(child)
    await until(lambda: not list((box.spec.scratch / "previews").iterdir()))


async def test_a_preview_cannot_fill_the_disk(box):
    async with box.preview(f"head -c {2 * LIMITS.tmp} /dev/zero >big; echo written; sleep 20") as (run, _):
        assert (run.outcome.end, "after writing" in run.outcome.note) == ("killed", True)
