"""Secrets in whole sessions: what commands can read, what asks, and what git makes of a mask."""

import subprocess

import pytest

from cockpit.protocol.values import Need
from tests.support.programs import needs
from tests.support.sandboxes import SANDBOXES
from tests.support.sessions import scripted_launch, told, until
from tests.support.workspaces import GIT

EVERY_WAY = (
    "grep -rs TOKEN .; cat alias twin; python3 -c 'print(open(\"prod.env\").read())'; tar cf - . | strings"
)


def sh(folder, script):
    return subprocess.check_output(["bash", "-ec", script], cwd=folder, text=True)


@pytest.mark.parametrize("sandbox", SANDBOXES)
async def test_no_program_reads_a_secret_but_the_agent_reads_its_own(sandbox, run, hub, workspace):
    sh(workspace, "echo TOKEN=real | tee prod.env .envrc credentials.json; echo TOKEN=blank >.env.example")
    sh(workspace, "echo TOKEN=shown >dev.env; ln -s prod.env alias; ln .envrc twin")
    made = "cp .env.example .env; cp prod.env copy.env; mkdir -p a/b; echo made >a/b/test.key"
    commands = (EVERY_WAY, made, "cat .env dev.env copy.env a/b/test.key")
    session = await run(*commands, sandbox=sandbox, mode="auto", hide=("!dev.env",))
    assert "TOKEN=shown" in (said := await told(hub, session, 1)) and "TOKEN=real" not in said
    assert "TOKEN=blank\nTOKEN=shown\nmade" in await told(hub, session, 3)
    read = session.state.command(3)
    assert (read.judgement.verdict, read.findings) == ("allow", ())


async def test_the_agents_file_stays_visible_on_resume_until_the_person_saves_it(
    run, hub, tmp_path, workspace
):
    session = await run("echo mine | tee .env prod.env", mode="auto")
    await hub.close_session(session)
    (workspace / "prod.env").write_text("TOKEN=real")
    launch = scripted_launch(
        tmp_path, "true", {"text": "Done."}, "grep -r . .", "cat .env", "cat prod.env", attended=False
    )
    session = await hub.resume(session.id, launch)
    await session.settled()
    assert ".env:mine" in (said := await told(hub, session, 2)) and "real" not in said
    assert [command.state for command in session.state.commands[2:]] == ["finished", "denied"]


@pytest.mark.parametrize("trace", [True, False])
async def test_a_secret_that_the_person_saves_during_a_command_is_hidden(trace, start, hub, workspace):
    waits = "echo own >own.env; echo on; until [ -e go ]; do sleep 0.01; done"
    session = await start(waits, "grep -r . .", mode="auto", trace=trace)
    await until(session, lambda state: state.running and state.running.output)
    sh(workspace, "echo TOKEN=real >.env; touch go")
    await session.settled()
    assert "own.env:own" in (said := await told(hub, session, 2)) and "real" not in said


@needs("git")
async def test_around_a_subfolder_only_a_real_read_is_a_finding(run, hub, tmp_path, workspace):
    sh(tmp_path, "echo TOKEN=a >prod.env; git init -q; git add prod.env; echo TOKEN=b >.env; touch prod.env")
    (tmp_path / ".gitattributes").write_text("prod.env filter=crypt")
    session = await run(["git status; git diff", "grep -r ^TOKEN .."], mode="auto")
    status, search = session.state.commands
    assert (status.judgement.verdict, status.findings, search.judgement.verdict) == ("allow", (), "ask")
    assert [finding.detail for finding in search.findings] == [f"tried a secret: {tmp_path}/prod.env"]
    assert "TOKEN=b" not in await told(hub, session, 2)


@needs("git")
@pytest.mark.parametrize("sandbox", SANDBOXES)
async def test_git_commits_no_mask(sandbox, run, workspace):
    sh(workspace, "mkdir vault; echo real | tee 'my conf.ini' vault/a notes a.env; echo '!.env' >.gitignore")
    sh(workspace, f"git init -q; git add .; {GIT} commit -qm first; echo real >.env; echo TOKEN=real >a.env")
    commands = ("echo more >>notes; git commit -qam a", "git add -f .env; git stash -a; git commit -qm b")
    await run(*commands, sandbox=sandbox, mode="auto", hide=("*.ini", "vault"))
    assert sh(workspace, "git log --all --format= --name-only --min-parents=1").split() == ["notes"]
    assert sh(workspace, "cat .env my* vault/a; git status --short") == "real\n" * 3 + " M a.env\n?? .env\n"


@pytest.mark.parametrize("sandbox", SANDBOXES)
@needs("git")
async def test_a_tracked_secret_is_hidden_and_git_takes_it_for_unchanged(sandbox, run, hub, workspace):
    sh(workspace, "echo TOKEN=hush >prod.env; cp prod.env .envrc; chmod +x .envrc; echo 1 >a")
    sh(workspace, "git init -q; git add .; git -c user.name=a -c user.email=a@example.invalid commit -qm a")
    commands = [
        "grep -r TOKEN . --exclude-dir .git; git grep TOKEN HEAD; git log -p; git diff --quiet",
        'test -z "$(git status --porcelain)"',
        "echo 2 >a; git stash -q && git checkout -qb new && git stash pop -q && git commit -qam b",
        "echo 3 >a; git checkout -- . && git reset --hard HEAD~ && git merge -q ORIG_HEAD",
        "git rm -qf prod.env",
    ]
    session = await run(commands, sandbox=sandbox, mode="auto")
    said = [await told(hub, session, command.n) for command in session.state.commands]
    *passing, removal = session.state.commands
    assert [(c.ended.exit_code, c.findings, c.needs) for c in passing] == [(0, (), ())] * 4, said
    assert removal.needs == (Need("secret", f"{workspace}/prod.env"),)
    assert "hush" not in "".join(said)
    sh(workspace, 'test "$(git status -s; git diff --name-only HEAD~; cat a)" = "a\n2"')
