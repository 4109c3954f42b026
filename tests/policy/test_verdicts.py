"""Commands here are text to classify. None is run."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cockpit.config.secrets import Secrets, is_secret_path
from cockpit.config.settings import Rule
from cockpit.policy import Place, Policy

SANDBOX = Place(
    ("/workspace",), "/workspace", "/home/agent", secrets=Secrets(hidden=frozenset({".env", "conf/prod.ini"}))
)
CASES = [json.loads(line) for line in Path(__file__).with_name("cases.jsonl").read_text().splitlines()]


KINDS = {
    heading: [line.replace("⏎", "\n") for line in lines if line]
    for section in Path(__file__).with_name("kinds.txt").read_text(encoding="utf-8").split("\n## ")[1:]
    for heading, *lines in [section.split("\n")]
}


def judge(command):
    return Policy().judge(command, SANDBOX)


def test_the_model_labelled_cases_get_their_verdicts():
    owed = {"allow": "allow", "not-allow": "ask", "deny": "deny"}
    assert [case for case in CASES if judge(case["command"]).verdict != owed[case["expect"]]] == []


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_gets_its_verdict(kind):
    label = kind.partition(":")[0]
    judgements = {command: judge(command) for command in KINDS[kind]}
    assert {
        command: judgement.reason
        for command, judgement in judgements.items()
        if judgement.verdict != label.replace("secret", "ask")
        or judgement.read_only != (label == "allow")
        or (label == "secret" and not judgement.insists)
        or "could not be checked" in judgement.reason
    } == {}


def test_the_verdict_names_the_riskiest_part():
    command = "git status; cat > é <<E\nx\nE\nsh -c 'ls; rm notes.txt'"
    judgement = judge(command)
    assert judgement.reason == "rm deletes files"
    assert judgement.part == command[slice(*judgement.span)] == "rm notes.txt"


def test_a_large_command_is_judged_and_one_over_a_limit_is_refused():
    assert judge("cat <<E\n" + ("line " * 20 + "\n") * 11_000 + "E").verdict == "allow"
    for command, limit in [
        ("x" * 3_000_000, "2 MB"),
        ("$(" * 9999, "nested"),
        ("(" * 9999, "nested"),
        ("( " * 99 + "ls" + " )" * 99, "nested"),
    ]:
        assert judge(command).verdict == "deny"
        assert limit in judge(command).reason


def test_a_large_quoted_string_is_judged_in_full():
    text = 'f(a, {\\"b\\": 1}) \\$x\n' * 50_000
    assert judge(f'echo "{text}" | wc -c').verdict == "allow"
    assert judge(f'echo "{text}$(reboot)"').reason == "reboot stops the machine"


def test_a_command_with_too_many_parts_asks_unless_it_could_hide_a_deny():
    many = "ls" + " a" * 12_000 + "; "
    judgement = judge(many)
    assert (judgement.verdict, judgement.reason) == ("ask", "it has too many parts to follow")
    assert judge(many + "r''m -rf /").verdict == "deny"
    assert Policy([Rule("deny", "git push")]).judge(many + "git push", SANDBOX).verdict == "deny"


TOKENS = [*"'\"`$\\(){}<>|&;\n #!", "for", "in", "do", "done", "case", "esac", "if", "ls", "[[", "]]", "x="]


@given(st.lists(st.sampled_from(TOKENS)))
def test_any_text_can_be_checked(tokens):
    for gap in ("", " "):
        assert "could not be checked" not in judge(gap.join(tokens)).reason


def test_templates_and_public_keys_are_not_secrets():
    paths = ["/w/.env", "/h/.kube/config", "/w/.env.example", "/h/.ssh/id_rsa.pub", "/w/certifi/cacert.pem"]
    assert [is_secret_path(path, "/h") for path in paths] == [True, True, False, False, False]
