"""Git in a sandbox behaves as in the user's terminal, and gets none of their credentials."""

import os
import subprocess

import pytest
import pytest_asyncio

from cockpit.workspace.sandbox.git.config import (
    Setting,
    is_harmless,
    parse_listing,
    render,
    without_credentials,
)
from cockpit.workspace.sandbox.repository import repository_of
from tests.support.programs import needs
from tests.support.sandboxes import open_box
from tests.support.workspaces import picture

pytestmark = needs("git")
in_module = pytest.mark.asyncio(loop_scope="module")

USERS_FILES = {
    ".gitconfig": """\
[user]
    name = Zoë \\"Z\\" Example
    email = home@example.invalid
    signingkey = SECRET
[includeIf "gitdir:**/main/"]
    path = .config/work.inc
[core]
    autocrlf = input
[commit]
    gpgsign = true
[init]
    defaultBranch = main
[credential]
    helper = "!echo password=SECRET"
[url "https://me:SECRET@example.invalid/"]
    insteadOf = work:
[alias]
    co = checkout
[filter "shout"]
    clean = tr a-z A-Z
[protocol "file"]
    allow = always
""",
    ".config/work.inc": "[user]\nemail = work@example.invalid\n[github]\ntoken = SECRET\n",
    ".config/git/ignore": "private.md\r\n",
    ".config/git/attributes": "*.loud filter=shout\n",
    ".git-credentials": "https://me:SECRET@example.invalid\n",
}
REPOSITORIES = """
    git() { command git -c commit.gpgsign=false "$@"; }
    git init -q library; git -C library commit -q --allow-empty -m library
    git init -q origin; cd origin; mkdir -p packages/api; echo top >top.txt; echo api >packages/api/a.txt
    git submodule -q add ../library library
    git add -A; git commit -qm first; for name in x y z; do git branch $name; done; cd ..
    git clone -q --no-hardlinks --recurse-submodules origin main; cd main
    git worktree add -q ../linked -b linked; git worktree add -q ../other -b other
    git remote add work https://me:SECRET@example.invalid/r.git
    git config http.https://example.invalid/.extraheader 'AUTHORIZATION: basic SECRET'
    git -C library remote add work https://SECRET@example.invalid/r.git
    printf '#!/bin/sh\\necho hook ran\\n' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit
    echo TOKEN=SECRET >.env
    printf '[github]\\ntoken = SECRET\\n' >.git/more; git config include.path more
    git init -q packages/api/vendor; git -C packages/api/vendor remote add o https://SECRET@example.invalid/r
    echo vendor >>.git/info/exclude
"""
PLACES = {"root": "main", "subfolder": "main/packages/api", "worktree": "linked", "submodule": "main/library"}


def shell(folder, script):
    done = subprocess.run(["bash", "-ec", script], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def make_home(folder, patch, files):
    for name, text in files.items():
        (folder / "home" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "home" / name).write_text(text)
    patch.setenv("HOME", str(folder / "home"))
    for name in [name for name in os.environ if name.startswith(("GIT_", "XDG_", "EMAIL"))]:
        patch.delenv(name)


@pytest_asyncio.fixture(
    scope="module",
    loop_scope="module",
    params=[*(("local", place) for place in PLACES), ("docker", "root"), ("docker", "worktree")],
    ids="-".join,
)
async def box(request, tmp_path_factory):
    kind, place = request.param
    folder = tmp_path_factory.mktemp("git")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COCKPIT_HOME", str(folder / "data"))
        make_home(folder, patch, USERS_FILES)
        shell(folder, REPOSITORIES)
        async with open_box(kind, folder, workspace=folder / PLACES[place]) as box:
            box.folder, box.place = folder, place
            yield box


@in_module
async def test_git_says_what_it_says_in_the_terminal(box):
    script = """
        git status --short --branch -- ':!/.env'; git rev-parse --show-toplevel --git-dir
        git log --oneline --all
        git worktree list --porcelain; git config user.name; git config user.email; git submodule status
    """
    assert await box.say(script, read_only=True) == shell(box.workspace, script)


@in_module
async def test_a_commit_has_the_users_identity_ignore_rules_filters_and_line_endings(box):
    before = picture(box.folder)
    script = (
        "echo mine >private.md; echo quiet >a.loud; printf 'a\\r\\n' >crlf.txt; git add -A; git commit -qm x"
    )
    assert ("hook ran" in await box.say(script)) == (box.place != "submodule")
    assert shell(box.workspace, "git log -1 --format='%an %ae'") == 'Zoë "Z" Example work@example.invalid'
    committed = shell(box.workspace, "git show --relative --name-only --format= HEAD").split()
    assert committed == ["a.loud", "crlf.txt"]
    assert shell(box.workspace, "git show HEAD:./a.loud; git cat-file -s HEAD:./crlf.txt") == "QUIET\n2"
    changed = {path for path, _ in picture(box.folder).items() ^ before.items()}
    own = (f"{PLACES[box.place]}/", "main/.git/", "scratch/", "data")
    assert [path for path in changed if not path.startswith(own)] == []
    assert any("not signed" in caveat for caveat in box.sandbox.info.caveats)


@in_module
async def test_no_credential_comes_along(box):
    script = (
        f"git config --list; git remote -v; grep -rs SECRET {box.folder} ~ /run/cockpit /etc/gitconfig; env"
    )
    for read_only in (True, False):
        said = await box.say(script, read_only=read_only)
        assert "https://example.invalid/r.git" in said
        assert "SECRET" not in said
    async with box.preview(script) as (_, capture):
        assert ("example.invalid" in capture.text, "SECRET" in capture.text) == (True, False)


@in_module
async def test_harmless_config_is_saved_and_keeps_the_login(box):
    script = "git remote add up /nowhere; git remote rename work job; git config pull.rebase true; git remote"
    result = await box.run(script)
    assert (result.text.split(), result.outcome.note) == (["job", "origin", "up"], "")
    assert [path.name for path in result.outcome.saved] == ["config"]
    assert "SECRET@" in shell(box.workspace, "git remote get-url job")
    assert shell(box.workspace, "git config remote.up.url; git config pull.rebase") == "/nowhere\ntrue"
    if box.place != "submodule":
        await box.say("git reset -q --soft origin/x; git branch t origin/y")
        await box.say("git co -q -b x --track origin/x; git branch -m x w")
        assert shell(box.workspace, "git rev-parse --abbrev-ref HEAD @{u} t@{u}") == "w\norigin/x\norigin/y"


@in_module
async def test_a_second_init_leaves_the_config_as_it_was(box):
    if box.place == "root":
        before = shell(box.workspace, "git config --list")
        result = await box.run("git init -q")
        assert (result.code, result.text, result.outcome.note) == (0, "", "")
        assert shell(box.workspace, "git config --list") == before


@in_module
async def test_config_that_runs_a_program_is_not_saved(box):
    config = box.folder / shell(box.workspace, "git rev-parse --path-format=absolute --git-path config")
    before = config.read_text()
    for script, key in {
        "git config core.fsmonitor ./x": "core.fsmonitor",
        "git remote add e 'ext::sh -c x'; git config --unset remote.e.fetch": "remote.e.url",
        f"printf '[include]\\npath = x\\n' >>{config}": "include.path",
        f"echo '[' >>{config}": "bad config",
    }.items():
        outcome = (await box.run(script)).outcome
        assert ("not saved" in outcome.note, key in outcome.note) == (True, True)
        assert outcome.refused_config == (() if key == "bad config" else (key,))
    assert config.read_text() == before
    assert (await box.run("git config core.fsmonitor")).code == 1


@in_module
async def test_a_copy_of_the_repository_has_a_config_of_its_own(box):
    if box.place == "root":
        await box.say("cp -r . /tmp/copy && git -C /tmp/copy config user.email copy@example.invalid")
        assert shell(box.workspace, "git config user.email") == "work@example.invalid"
    else:
        pointers = f"{box.folder}/main/.git/worktrees/*/commondir .git ../../top.txt"
        assert await box.say(f"for p in {pointers}; do test -w $p && echo $p; done; true") == ""


@in_module
async def test_other_worktrees_are_left_alone(box):
    await box.say("git worktree prune; git gc -q")
    assert shell(box.folder / "other", "git status --short --branch") == "## other"


@in_module
async def test_a_preview_shows_what_git_would_write_and_changes_nothing(box):
    before = picture(box.folder / "main")
    async with box.preview("git tag previewed && git config pull.ff only") as (run, capture):
        git_data = run.git_tree or run.tree / ".git"
        assert (capture.text, (git_data / "refs/tags/previewed").exists()) == ("", True)
        assert "ff = only" in (git_data / "config").read_text()
    assert picture(box.folder / "main") == before
    assert (await box.run("git config pull.ff")).code == 1


@needs("git-lfs")
async def test_lfs_stores_a_pointer_and_works_in_a_read(tmp_path, monkeypatch):
    make_home(tmp_path, monkeypatch, {".gitconfig": "[user]\nname = A\nemail = a@example.invalid\n"})
    shell(tmp_path, "git lfs install; git init -q workspace; cd workspace; git lfs track '*.bin'")
    async with open_box("local", tmp_path) as box:
        await box.say("echo one >a.bin; git add -A; git commit -qm x; echo two >a.bin")
        assert "+oid sha256:" in await box.say("git diff", read_only=True)
    assert shell(box.workspace, "git show HEAD:a.bin").startswith("version https://git-lfs")
    assert shell(box.workspace, "git lfs fsck --objects") == "Git LFS fsck OK"


@pytest.mark.parametrize("broken", ["home/.gitconfig", "home/included", "workspace/.git/config"])
async def test_a_broken_config_is_named_and_git_does_not_go_on_without_it(broken, tmp_path, monkeypatch):
    make_home(tmp_path, monkeypatch, {".gitconfig": "[include]\npath = included\n", "included": ""})
    shell(tmp_path, "git init -q workspace")
    (tmp_path / broken).write_text("\n[user\ntoken = SECRET\n")
    async with open_box("local", tmp_path) as box:
        result = await box.run("cat .git/config ~/.gitconfig /run/cockpit/git/inc*; git status")
    assert (result.code, "bad config line 2" in result.text, "SECRET" in result.text) == (128, True, False)
    assert any("line 2" in notice and broken.partition("/")[2] in notice for notice in box.listener.notices)


async def test_a_git_file_cannot_lead_into_another_repository(tmp_path, monkeypatch):
    make_home(tmp_path, monkeypatch, {".gitconfig": "[user]\nname = A\nemail = a@example.invalid\n"})
    script = "git init -q other; cd other; git commit -q --allow-empty -m x; git worktree add -q ../linked"
    shell(tmp_path, f"mkdir workspace; {script}")
    for aim in ("other/.git", "other/.git/worktrees/linked"):
        (tmp_path / "workspace/.git").write_text(f"gitdir: {tmp_path / aim}\n")
        assert repository_of(tmp_path / "workspace") is None
    async with open_box("local", tmp_path) as box:
        assert "No such file" in (await box.run(f"ls {tmp_path}/other")).text
        assert any("git worktree repair" in caveat for caveat in box.sandbox.info.caveats)


def test_any_setting_is_written_as_git_reads_it():
    settings = [
        Setting('a.s "x" \\.b', ' two\nlines "q" \\ # ; '),
        Setting("a.flag", None),
        Setting("b..empty", ""),
        Setting("b.name", os.fsdecode(b"\xe9\t")),
    ]
    listing = subprocess.check_output(["git", "config", "-f-", "-lz"], input=render(settings))
    assert parse_listing(listing) == settings


@pytest.mark.parametrize(
    ("key", "value", "kept"),
    [
        ("remote.o.url", "https://SECRET@example.invalid/r", "https://example.invalid/r"),
        ("remote.o.url", "https://me:SE@CRET@example.invalid/r", "https://example.invalid/r"),
        ("remote.o.url", "ssh://me:SECRET@example.invalid/r", "ssh://example.invalid/r"),
        ("remote.o.url", "ssh://me@example.invalid:29418/r", "ssh://me@example.invalid:29418/r"),
        ("http.proxy", "http://example.invalid", None),
        ("remote.o.url", "git@example.invalid:r.git", "git@example.invalid:r.git"),
        ("alias.st", "status -sb", "status -sb"),
        ("author.name", "A", "A"),
        ("alias.pr", "!GH_TOKEN=SECRET gh pr list", "! gh pr list"),
        ("alias.up", "!curl -u me:SECRET 127.0.0.1", "!curl  127.0.0.1"),
        ("alias.pu", "push -u origin a:b", "push -u origin a:b"),
        (
            "remote.o.url",
            "https://127.0.0.1/auth/authentication-service",
            "https://127.0.0.1/auth/authentication-service",
        ),
        ("jira.pat", "SECRET", None),
        ("sendemail.smtppass", "SECRET", None),
        ("credential.https://example.invalid.username", "me", None),
        ("http.https://example.invalid/.sslkey", "~/key", None),
        ("core.sshcommand", "ssh -i key", None),
    ],
)
def test_credentials_are_told_from_other_settings(key, value, kept):
    assert without_credentials([Setting(key, value)]) == ([Setting(key, kept)] if kept else [])


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("core.hookspath", "x"),
        ("core.worktree", "/"),
        ("alias.x", "!x"),
        ("submodule.s.update", "!x"),
        ("branch.b.mergeoptions", "-s x"),
        ("remote.o.uploadpack", "x"),
        ("remote.o.push", "+refs/*:refs/*"),
        ("remote.o.url", "helper://x"),
        ("remote.o.url", "ssh://-oProxyCommand=x"),
        ("branch.b.remote", "ext::x"),
        ("diff.x.textconv", "x"),
    ],
)
def test_these_settings_are_not_harmless(key, value):
    assert not is_harmless(key, value)
