"""A command that is kept from something says which, and the person can allow it while the session lives."""

import subprocess

import pytest

from cockpit.protocol import ops
from cockpit.protocol.values import Need
from tests.support.programs import needs
from tests.support.sessions import told, until


@pytest.fixture
def home(tmp_path, monkeypatch):
    files = {"lib/Cargo.toml": "lib", "notes.txt": "mine", ".bashrc": "", ".netrc": "login", "out/old": ""}
    for name, text in files.items():
        (tmp_path / "home" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "home" / name).write_text(text)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.mark.parametrize("trace", [True, False])
async def test_each_need_is_named(run, hub, workspace, home, trace):
    (workspace / ".env").write_text("TOKEN=abc")
    (beside := workspace.parent / "beside").mkdir()
    (lock := home.parent.with_suffix(".lock")).touch()
    (workspace / ".env.local").symlink_to(home / "notes.txt")
    (workspace / "data").symlink_to(home / "out")
    (workspace / "vendor").symlink_to(home / "lib")
    wanted = {
        "cat .env": [Need("secret", f"{workspace}/.env")],
        "cat ~/.netrc": [Need("secret", f"{home}/.netrc")],
        "cat ~/lib/Cargo.toml": [Need("read", f"{home}/lib")],
        "ls ../beside": [Need("read", str(beside))],
        "grep -r TOKEN . ; cat absent ~/absent ../absent; touch /tmp/x /usr/x; mkdir ~/.tool": [],
    }
    if trace:
        wanted["echo x >../beside/new"] = [Need("write", str(beside))]
        wanted["mkdir -p ~/out; echo x >~/out/new"] = [Need("write", f"{home}/out")]
        wanted["echo x >>~/.bashrc"] = [Need("write", f"{home}/.bashrc")]
        wanted[f"dd if=/dev/null of={lock} conv=nocreat status=none 2>/dev/null || touch {lock}"] = []
        wanted["echo x >data/new"] = [Need("write", f"{home}/out")]
    wanted["cat .env.local"] = [Need("secret", f"{home}/notes.txt")]
    wanted["cd vendor"] = [Need("read", f"{home}/lib")]
    wanted["rm .env"] = [] if trace else wanted["cat .env"]
    session = await run(list(wanted), mode="auto", trace=trace)
    assert {command.text: list(command.needs) for command in session.state.commands} == wanted
    assert f"It needs the secret {workspace}/.env" in await told(hub, session, 1)
    assert not trace or f"wrote {home}/.bashrc in the sandbox only" in session.state.command(8).ended.note
    assert not trace or ".env is a hidden secret" in session.state.commands[-1].ended.note
    assert (home / ".bashrc").read_text() == ""


async def test_a_need_that_is_allowed_is_met_with_no_restart(start, hub, workspace, home):
    (workspace / ".env").write_text("TOKEN=abc")
    command = "cat .env ~/notes.txt; echo x >~/out/new"
    session = await start(
        f"export KEPT=yes; {command}", {"text": "Blocked."}, f"{command}; echo $KEPT", mode="auto"
    )
    await session.settled()
    session.submit(ops.AllowNeed(Need("write", str(home / "lib"))))
    for raised in session.state.needs:
        session.submit(ops.AllowNeed(raised.need))
    await until(session, lambda state: not state.needs)
    session.submit(ops.SendMessage("Again."))
    await session.settled()
    assert await told(hub, session, 2) == "Exit code 0\nTOKEN=abcmineyes\n"
    assert (home / "out/new").read_text() == "x\n"
    assert session.state.command(2).needs == ()
    assert "secret" not in {finding.kind for finding in session.state.command(2).findings}
    assert any("No command is waiting" in getattr(event, "text", "") for event in session.state.log)


@needs("git")
async def test_a_commit_that_must_be_signed_says_why_it_fails(run, workspace, home):
    subprocess.run("git init -q; git config commit.gpgsign true", shell=True, cwd=workspace, check=True)
    commit = "git commit --allow-empty -m x"
    session = await run(commit, f"{commit} --no-gpg-sign", mode="auto")
    failed, unsigned = (command.ended for command in session.state.commands)
    assert (failed.exit_code, "--no-gpg-sign" in failed.note) == (128, True)
    assert (unsigned.exit_code, unsigned.note) == (0, "")


@needs("git")
async def test_config_that_would_run_a_program_is_a_finding_and_harmless_config_is_not(run, workspace, home):
    subprocess.run(["git", "init", "-q"], cwd=workspace, check=True)
    session = await run("git remote add up /nowhere", "git config alias.x '!true'", mode="auto")
    assert [[finding.kind for finding in c.findings] for c in session.state.commands] == [[], ["steers_host"]]
    assert ("/nowhere" in (config := (workspace / ".git/config").read_text()), "alias" in config) == (
        True,
        False,
    )
