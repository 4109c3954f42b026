"""A file tool may do no more than the command that does the same."""

from dataclasses import replace
from itertools import product

import pytest

from cockpit.config.settings import Rule
from cockpit.policy import FileTarget, Place, Policy
from cockpit.policy.verdicts import PROFILES
from cockpit.protocol.actions import CreateFile, EditFile, ViewFile

SANDBOX = Place(("/srv/app", "/workspace"), "/srv/app", "/home/agent")
HOST = Place(("/srv/app",), "/srv/app", "/home/agent", confined=False)
STRICTNESS = ["allow", "ask", "deny"]


def policy_of(rules, **options):
    return Policy([Rule(*rule.split(" ", 1)) for rule in rules.split("; ") if rule], **options)


def judge(policy, path, place=SANDBOX, **target):
    """A view, a creation and an edit."""
    target = FileTarget(path if path[0] == "/" else f"/srv/app/{path}", **target)
    calls = (ViewFile(path), CreateFile(path, "x"), EditFile(path, "x", "y"))
    return [policy.judge_file(call, target, place) for call in calls]


def verdicts(*arguments, **options):
    return " ".join(judgement.verdict for judgement in judge(*arguments, **options))


@pytest.mark.parametrize(
    ("rules", "path", "expected"),
    [
        ("", "a", "allow ask ask"),
        ("", ".env", "ask ask ask"),
        ("", "/etc/passwd", "allow deny deny"),
        ("", "/dev/null", "deny deny deny"),
        ("deny cat secret*", "secret.txt", "deny ask deny"),
        ("deny cat /workspace/secret*", "secret.txt", "deny ask deny"),
        ("deny cat", "a", "deny ask deny"),
        ("ask cat *.log", "logs/a.log", "ask ask ask"),
        ("deny * *.lock", "uv.lock", "deny deny deny"),
        ("deny > prod/*; allow > *", "prod/a", "allow deny deny"),
        ("deny > prod/*; allow > *", "dev/a", "allow allow allow"),
        ("deny tee prod/*", "prod/a", "allow deny deny"),
        ("deny sed -i * a", "a", "allow deny deny"),
        ("deny head secret*", "secret", "deny ask deny"),
        ("deny sed; deny tail; deny tee *", "a", "allow ask ask"),
        ("allow > *", ".github/workflows/ci.yml", "allow ask ask"),
        ("allow sed; allow tee", "a", "allow ask ask"),
        ("allow edit_file src/*", "src/a", "allow ask allow"),
        ("allow edit_file; deny > src/*", "src/a", "allow deny deny"),
        ("deny view_file; ask create_file; allow > *", "a", "deny ask allow"),
    ],
)
def test_rules(rules, path, expected):
    assert verdicts(policy_of(rules), path) == expected


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ("", "deny deny deny"),
        ("allow cat notes/*", "allow deny deny"),
        ("allow > notes/*; allow date", "deny deny deny"),
        ("allow > notes/*; allow echo", "deny allow deny"),
        ("allow > notes/*; allow cat", "allow allow allow"),
        ("allow edit_file notes/*", "deny deny allow"),
    ],
)
def test_an_allowlist(rules, expected):
    assert verdicts(policy_of(rules, default="deny"), "notes/a") == expected


def test_a_missing_folder_takes_a_mkdir_and_a_symlink_is_judged_at_both_ends():
    policy = policy_of("allow > *; deny > link; deny cat real")
    assert verdicts(policy, "new/a", lacks_folder=True) == "allow ask allow"
    assert verdicts(policy, "real", spellings=("/srv/app/link",)) == "deny deny deny"


def test_a_rule_for_a_write_names_it_from_the_top_whatever_the_current_folder():
    policy, below = (
        policy_of("allow > notes/*; allow edit_file notes/*"),
        replace(SANDBOX, cwd="/srv/app/src"),
    )
    assert verdicts(policy, "src/notes/a", below) == "allow ask ask"


def test_no_profile_or_rule_allows_more_than_for_the_command():
    rules = ("", "allow *", "allow > *; allow cat", "ask cat a; ask > a", "allow > ./a; allow > /srv/app/a")
    paths = ("a", ".env", ".git/config", "cockpit.toml", "/var/log/x", "/home/agent/.ssh/id_rsa", "/tmp/x")
    for profile, default, own, place in product(PROFILES, ("ask", "deny"), rules, (SANDBOX, HOST)):
        policy = policy_of(own, profile=profile, default=default)
        for path in paths:
            commands = (f"cat {path}", f"cat > {path}", f"cat {path} > {path}")
            for ours, command in zip(judge(policy, path, place), commands, strict=True):
                theirs = policy.judge(command, place)
                assert STRICTNESS.index(ours.verdict) >= STRICTNESS.index(theirs.verdict), (own, command)
                if ours.verdict == theirs.verdict:
                    assert ours.insists >= theirs.insists and bool(ours.irreversible) >= bool(
                        theirs.irreversible
                    )
                    assert ours.read_only == theirs.read_only
