"""What git on the host will run is found by asking git."""

import subprocess

import pytest

from cockpit.policy import Place, Policy
from cockpit.policy.steering import Steering
from cockpit.workspace.sandbox.git.steering import GitSteering
from tests.support.programs import needs

pytestmark = needs("git")


@pytest.fixture
def repo(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    sh(tmp_path, "git init -q repo; mkdir repo/app")
    return tmp_path / "repo"


def sh(folder, script):
    subprocess.run(["bash", "-ec", script], cwd=folder, check=True)


@pytest.mark.parametrize(
    ("set_up", "path"),
    [
        ("git config core.hooksPath scripts/hooks", "scripts/hooks/pre-commit"),
        ("git config --global core.hooksPath ci", "ci/pre-push"),
        ("git config core.hooksPath .", "post-merge"),
        ("rm -r .git/hooks; ln -s ../tools .git/hooks", "tools/pre-commit"),
        ("ln -s ../../app/link .git/hooks/pre-commit; ln -s ../lint.sh app/link", "lint.sh"),
        ("git config include.path ../shared.cfg", "shared.cfg"),
        (
            "git config includeIf.onbranch:x.path ../x.cfg; git config -f x.cfg core.hooksPath h",
            "h/pre-commit",
        ),
        ("git config core.fsmonitor ./watch", "watch"),
        ("git config filter.a.clean 'python3 strip.py %f'", "strip.py"),
        ("git config diff.a.textconv '\"$(git rev-parse --show-toplevel)\"/bin/show'", "bin/show"),
        ("git config alias.up '!git fetch && bin/up README'", "bin/up"),
        ("git init -q lib; git -C lib config core.hooksPath h", "lib/h/pre-commit"),
        ("ln -s app/editor .vscode", "app/editor/tasks.json"),
    ],
)
def test_a_path_steers_once_git_or_a_symlink_says_so(set_up, path, repo):
    git = GitSteering(repo)
    assert not git.look([]).why(path)
    sh(repo, set_up)
    steering = git.look(["lib"] if (repo / "lib").exists() else [])
    assert steering.why(path) and not git.trouble
    assert not steering.why("README") and not steering.why("app/main.py")


def test_a_subfolder_finds_the_hooks_that_lie_in_it(repo):
    sh(repo, "git config core.hooksPath app/ci/hooks")
    steering = GitSteering(repo / "app").look([])
    assert steering.why("ci/hooks/pre-commit") and steering.why("ci", is_link=True) and not steering.why("ci")


def test_a_broken_config_is_named_and_what_was_known_holds(repo):
    sh(repo, "git config core.hooksPath h")
    (git := GitSteering(repo)).look([])
    sh(repo, "echo '[' >>.git/config")
    assert git.look([]).why("h/pre-commit") and "bad config line" in git.trouble


def test_editors_ci_and_hook_managers_count_but_not_inside_a_package():
    counted = """
        .pre-commit-config.yaml lefthook.yml .husky/pre-commit .vscode/settings.json .idea/misc.xml .envrc
        .devcontainer/Dockerfile .github/workflows/ci.yml .gitlab-ci.yml mise.toml api/.claude/settings.json
        ../../.git/hooks/pre-commit ../main.git/config
    """.split()  # noqa: SIM905
    plain = """
        node_modules/a/.vscode/settings.json vendor/a/.travis.yml .github/CODEOWNERS .envrc.example
        promise.toml .git/hooks/update.sample .husky/README.md docs/lefthook.md/x ../../.git/index
    """.split()  # noqa: SIM905
    assert [path for path in counted + plain if Steering().why(path)] == counted


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cp -n x scripts/hooks/pre-commit", "ask"),
        ("cp -n tpl/settings.json .vscode/", "ask"),
        ("cd .github/workflows && mv -n ci.yml old", "ask"),
        ("echo x > lefthook.yml", "ask"),
        ("sed -i s/a/b/ .gitlab-ci.yml", "ask"),
        ("echo x > .vscode/launch.json", "allow"),
        ("echo x > notes.txt; python3 gen.py", "allow"),
        ("cp -n lefthook.yml copy.yml", "preview"),
        ('python3 -c \'open("scripts/hooks/x", "w")\'', "preview"),
    ],
)
def test_a_broad_rule_does_not_cover_such_a_write(command, expected):
    place = Place(("/w",), "/w", "/home/u", steering=Steering((("scripts/hooks", "a hook"),)))
    policy = Policy(profile="files").with_grants(["> .vscode/launch.json", "> *", "sed -i", "python3"])
    judgement = policy.judge(command, place)
    assert ("preview" if judgement.may_steer else judgement.verdict) == expected
