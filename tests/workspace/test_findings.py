"""The judgements that a sandbox cannot show: the host, and what is told apart by its diff."""

import pytest

from cockpit.config.secrets import Secrets
from cockpit.protocol.values import Access, Change, Evidence, SandboxInfo, Trace, UndoObstacle
from cockpit.workspace.effects import find

LOCAL = SandboxInfo("local", "off", ("/workspace",), "/home/agent")
HOST = SandboxInfo("host", "on", ("/home/me/project",), "/home/me")


def kinds(*facts, info=LOCAL, claim="write", hidden=(), **options):
    changes = tuple(fact for fact in facts if isinstance(fact, Change))
    trace = Trace(tuple(fact for fact in facts if isinstance(fact, Access)))
    found = find(
        Evidence(changes, trace), claim=claim, info=info, secrets=Secrets(hidden=frozenset(hidden)), **options
    )
    return [finding.kind for finding in found]


def test_the_home_folder_is_scratch_only_in_a_sandbox():
    assert kinds(Access("write", "/home/agent/notes")) == []
    assert kinds(Access("write", "/home/me/notes"), info=HOST) == ["outside_workspace"]


def test_on_the_host_a_search_really_reads_the_secret_that_it_passes():
    passing = Access("read", "/home/me/project/.env", "openat", program="grep", in_passing=True)
    assert kinds(passing, info=HOST) == kinds(passing, info=HOST, hidden=[".env"]) == ["secret"]


def test_a_search_passes_by_a_mask_whose_path_is_not_utf8():
    passing = Access("read", "/workspace/\\xff/.env", "openat", program="grep", in_passing=True)
    assert (kinds(passing, hidden=["\udcff/.env"]), kinds(passing)) == ([], ["secret"])


def test_a_hidden_path_is_a_secret_whatever_its_name():
    assert kinds(Access("read", "/workspace/private/plan", "openat"), hidden=["private"]) == ["secret"]


def test_many_attempts_make_one_finding():
    attempts = [Access("connect", f"192.0.2.{n}:443", "connect", "ENETUNREACH") for n in range(9)]
    assert kinds(*attempts, Access("connect", "[::ffff:127.0.0.1]:80")) == ["network"]
    assert kinds(Access("connect", "[::ffff:127.0.0.1]:80")) == []


def test_a_change_made_meanwhile_is_not_held_against_the_claim_unless_it_steers_and_may_be_the_agents():
    assert kinds(Change("essay", "modified", meanwhile=True), claim="read") == []
    assert kinds(Change("cockpit.toml", "created", meanwhile=True), claim="read") == []
    unknown = Change("cockpit.toml", "created", meanwhile=True, doubt="unwatched")
    assert kinds(unknown, claim="read") == ["steers_host"]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("gitdir: /workspace/.git/worktrees/tree", []),
        ("gitdir: /workspace/other", ["steers_host"]),
        ("gitdir: /workspace/.git/worktrees/../../other", ["steers_host"]),
    ],
)
def test_a_pointer_to_a_repository_steers_the_host_unless_git_would_have_written_it(line, expected):
    diff = f"--- /dev/null\n+++ b/tree/.git\n@@ -0,0 +1 @@\n+{line}\n"
    assert kinds(Change("tree/.git", "created", added=1, diff=diff)) == expected


def test_only_the_contents_of_an_unsaved_file_cannot_be_undone():
    unsaved = [UndoObstacle("big", "it is too large")]
    assert kinds(Change("big", "deleted"), unsaved=unsaved) == ["not_undoable"]
    assert kinds(Change("big", "modified", diff="mode 644 became 600"), unsaved=unsaved) == []


def test_a_random_name_is_foreseen_but_one_more_file_or_a_new_attempt_is_not():
    preview = Evidence((Change("tmp.Ab3", "created"),))
    assert kinds(Change("tmp.x9Z", "created"), preview=preview) == []
    assert kinds(Change("tmp.x9Z", "created"), Change("extra", "created"), preview=preview) == [
        "preview_mismatch"
    ]
    assert kinds(Access("connect", "192.0.2.1:80"), preview=preview) == ["network", "preview_mismatch"]
