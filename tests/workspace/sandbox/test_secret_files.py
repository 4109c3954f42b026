"""What a survey masks, and that the policy agrees with it."""

import subprocess
from pathlib import Path

import pytest

from cockpit.policy import Place, Policy
from cockpit.workspace.sandbox import SandboxSpec
from cockpit.workspace.sandbox.guards import Surveyor
from cockpit.workspace.sandbox.tracked import TrackedFiles
from tests.support.programs import needs
from tests.support.sandboxes import LIMITS
from tests.support.workspaces import GIT

SECRETS = {
    **dict.fromkeys(
        """
        .env prod.env a/.env.local .envrc credentials.json .env~ prod.env.bak tls/server.key id_ed25519 .netrc
        secrets/db_password .aws/credentials infra/terraform.tfstate .flaskenv .secrets.toml .kube/config
        .docker/config.json .cargo/credentials.toml republic.env .env.public-api.local
        """.split(),  # noqa: SIM905
        "x",
    ),
    "tls/cert.pem": "-----BEGIN PRIVATE KEY-----",
    "web/.npmrc": "//registry/:_authToken=abc",
}
PLAIN = {
    **dict.fromkeys(
        """
        .env.example secrets.py id_ed25519.pub id_rsa.go env.d.ts secrets/README go.env credentials/views.py
        venv/.env/pyvenv.cfg venv/lib/site-packages/certifi/cacert.pem node_modules/a/test.key
        jwt/public_key.pem .env.public docker/config.json
        """.split(),  # noqa: SIM905
        "x",
    ),
    "tls/root.pem": "-----BEGIN CERTIFICATE-----",
    ".npmrc": "shamefully-hoist=true\n//registry/:_authToken=${NPM_TOKEN}",
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def sh(folder, script):
    subprocess.run(["bash", "-ec", script.replace("git ", f"{GIT} ")], cwd=folder, check=True)


def surveyor_of(folder, *hide):
    return Surveyor(SandboxSpec(folder, Path("/nonexistent"), LIMITS, hidden=hide))


def hidden(surveyor):
    guards = surveyor.survey(thorough=True)
    surveyor.close()
    return {guard.path for guard in guards if guard.action == "hide"}


def asks(surveyor, command):
    place = Place(("/w",), "/w", "/home/u", secrets=surveyor.secrets)
    return Policy().judge(command, place).verdict == "ask"


def test_exactly_what_cat_asks_about_is_masked(tmp_path):
    write(tmp_path, SECRETS | PLAIN)
    surveyor = surveyor_of(tmp_path)
    assert hidden(surveyor) == set(SECRETS)
    assert {name for name in SECRETS | PLAIN if asks(surveyor, f"cat {name}")} == set(SECRETS)
    assert not asks(surveyor, "grep -r TOKEN .")


@pytest.mark.parametrize(
    ("hide", "expected"),
    [
        (["!.env"], {"prod.env"}),
        (["!/.env"], {"a/.env", "prod.env"}),
        (["!./a/"], {".env", "prod.env"}),
        (["!*.env", ".env"], {".env", "a/.env"}),
        (["!*.env", "vault"], {"vault"}),
        (["!*.env", "vault/", "!vault/open"], {"vault/shut"}),
    ],
)
def test_the_last_glob_that_matches_hides_or_shows(hide, expected, tmp_path):
    write(tmp_path, files := dict.fromkeys([".env", "a/.env", "prod.env", "vault/open", "vault/shut"], "x"))
    surveyor = surveyor_of(tmp_path, *hide)
    assert hidden(surveyor) == expected
    asked = {name for name in files if asks(surveyor, f"cat {name}")}
    assert asked == {name for name in files if name in expected or name.partition("/")[0] in expected}


@needs("git")
def test_ignore_rules_hold_around_a_line_that_is_no_pattern(tmp_path):
    sh(tmp_path, "git init -q")
    (tmp_path / ".gitignore").write_bytes(b"\xef\xbb\xbf*.o\r\nbad\\\n!keep.o\na\rb\n")
    assert list(filter(TrackedFiles(tmp_path).ignores, ["x.o", "keep.o", "a"])) == ["x.o"]


def test_showing_uncovers_one_file_under_all_its_names_for_one_session(tmp_path):
    sh(tmp_path, "mkdir 'a [1]'; echo x | tee .env 'a [1]/.env' >/dev/null; ln 'a [1]/.env' twin")
    surveyor = surveyor_of(tmp_path)
    assert hidden(surveyor) == {".env", "a [1]/.env", "twin"}
    surveyor.show("a [1]/.env")
    assert {guard.path for guard in surveyor.survey(thorough=False)} == {".env"}
    assert not asks(surveyor, "cat 'a [1]/.env' twin")
    assert hidden(surveyor_of(tmp_path)) == {".env", "a [1]/.env", "twin"}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("true", {"conf/prod.ini", "real.txt"}),
        ("mv conf node_modules", {"node_modules/prod.ini", "real.txt"}),
        ("mv conf old; mkdir conf; touch conf/prod.ini", {"old/prod.ini", "conf/prod.ini", "real.txt"}),
        ("rm .env", {"conf/prod.ini", "real.txt"}),
        ("mv real.txt notes.txt", {"conf/prod.ini", "notes.txt"}),
        (
            "mkdir node_modules; ln conf/prod.ini node_modules/a",
            {"conf/prod.ini", "node_modules/a", "real.txt"},
        ),
    ],
)
@pytest.mark.parametrize("later", [False, True], ids=["live", "next session"])
def test_no_move_uncovers_a_secret(change, expected, later, tmp_path):
    sh(tmp_path, "mkdir conf; echo x >conf/prod.ini; echo y >real.txt; ln -s real.txt .env")
    hidden(surveyor := surveyor_of(tmp_path, "conf/prod.ini"))
    sh(tmp_path, change)
    for _ in range(2):
        assert hidden(surveyor_of(tmp_path, "conf/prod.ini") if later else surveyor) == expected


def test_a_moved_file_is_shown_once_hide_no_longer_names_it(tmp_path):
    write(tmp_path, {"conf/prod.ini": "x"})
    hidden(surveyor_of(tmp_path, "conf/prod.ini"))
    sh(tmp_path, "mv conf old")
    assert hidden(surveyor_of(tmp_path)) == set()


@needs("git")
@pytest.mark.parametrize(
    ("then", "workspace"),
    [
        ("true", "repo/app"),
        ("git update-index --split-index; echo A=2 >>app/.envrc; git add app/.envrc", "repo/app"),
        ("git worktree add -q ../tree", "tree/app"),
        (
            "git init -q ../top; cd ../top; git -c protocol.file.allow=always submodule -q add ../repo",
            "top/repo/app",
        ),
    ],
    ids=["subfolder", "split index", "worktree", "submodule"],
)
def test_a_tracked_secret_that_cannot_be_masked_makes_a_search_ask(then, workspace, tmp_path):
    files = {"conf/prod.env": "TOKEN=abc", ".envrc": "use flake\n", "tests/a.key": "x", "src/a.py": "x"}
    files |= {"credentials.json": '{"token": "abc"}', ".gitattributes": "prod.env filter=crypt"}
    write(tmp_path / "repo/app", files)
    sh(tmp_path / "repo", f"git init -q; git add .; git commit -qm first; {then}")
    write(tmp_path / workspace, {".env": "TOKEN=abc"})
    surveyor = surveyor_of(tmp_path / workspace)
    assert hidden(surveyor) == {".env", "credentials.json"}
    asking = ["cat conf/prod.env", "grep -r TOKEN .", "git grep TOKEN", "cat conf/*"]
    passing = ["cat .envrc tests/a.key", "grep -r TOKEN src"]
    assert [command for command in asking + passing if asks(surveyor, command)] == asking


@needs("git")
def test_a_tracked_file_is_masked_for_the_token_that_git_does_not_have_unless_it_has_a_filter(tmp_path):
    write(tmp_path, dict.fromkeys([".env", "later.env", "crypt.env", "big.dat"], "TOKEN=\n"))
    sh(tmp_path, "git init -q; git add .; printf 'crypt.env filter=a\\n*.dat filter=b' >.gitattributes")
    sh(tmp_path, "echo TOKEN=real | tee -a .env crypt.env")
    hidden(surveyor := surveyor_of(tmp_path, "*.dat"))
    sh(tmp_path, "echo TOKEN=a-commands >>later.env")
    assert hidden(surveyor) == {".env"}
    assert surveyor.secrets.exposed == {"later.env", "crypt.env", "big.dat"}


@needs("git")
def test_a_forged_index_entry_uncovers_nothing_but_the_persons_own_commit_does(tmp_path):
    sh(tmp_path, "git init -q; echo A=1 >.env")
    hidden(surveyor_of(tmp_path))
    sh(tmp_path, 'git update-index --add --cacheinfo 100644,"$(echo x | git hash-object -w --stdin)",.env')
    assert hidden(surveyor_of(tmp_path)) == {".env"}
    sh(tmp_path, "git add .env")
    assert hidden(surveyor_of(tmp_path)) == set()


@needs("git")
def test_a_split_index_reads_as_git_lists_it(tmp_path):
    names = [f"f{number:03}" for number in range(300)]
    write(tmp_path, {name: name for name in names})
    sh(tmp_path, "git init -q; git config splitIndex.maxPercentChange 100; git add .")
    sh(tmp_path, "git update-index --split-index; git rm -q --cached f0[0-7]* f299")
    sh(tmp_path, "echo >>f200; echo x >new; git add f200 new")
    listed = subprocess.check_output(["git", "ls-files"], cwd=tmp_path, text=True).split()
    tracked = TrackedFiles(tmp_path)
    assert [name for name in (*names, "new") if tracked.has(name, with_contents=True)] == listed
