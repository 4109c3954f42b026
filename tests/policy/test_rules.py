import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cockpit.config.settings import Parameter, Rule, Step, Tool
from cockpit.policy import Place, Policy, check_tools, render_step, tool_schema, verdict_in_mode
from cockpit.policy.verdicts import PROFILES, check_rules, load_profile
from cockpit.protocol.actions import StepCall
from cockpit.protocol.errors import CockpitError, UsageError

SANDBOX = Place(("/workspace",), "/workspace", "/home/agent")
HOST = Place(("/srv/app",), "/srv/app", "/home/agent", confined=False)
DEPLOY = Tool("deploy", (Step("ship", "./ship --tag={tag}", parameters={"tag": Parameter()}),))


def verdicts(policy, *commands, place=SANDBOX):
    return " ".join(policy.judge(command, place).verdict for command in commands)


def test_a_deny_rule_holds_in_any_spelling_and_beats_a_grant():
    policy = Policy([Rule("deny", "git push"), Rule("deny", "rm -rf")]).with_grants(["git", "rm"])
    assert verdicts(policy, "CI=1 git -C src push", "env rm x -f -r", "git stash push") == "deny deny allow"


def test_an_allow_rule_covers_only_its_own_part_and_no_secret():
    policy = Policy([Rule("allow", "make test"), Rule("allow", "cat")])
    assert (
        verdicts(policy, "make test | tail", "make test > f", "make test; rm x", "cat .env")
        == "allow ask ask ask"
    )
    assert not policy.judge("ls; make test", SANDBOX).read_only


def test_a_variable_gets_round_no_rule():
    policy = Policy([Rule("deny", "git push"), Rule("allow", "git"), Rule("allow", "cat")])
    commands = ("s=push; git $s", "for s in log push; do git $s; done", "s=log; git $s", "f=a; cat $f")
    assert verdicts(policy, *commands) == verdicts(policy, *commands, place=HOST) == "deny deny allow allow"


def test_a_rule_holds_for_other_names_of_a_program_and_past_unknown_flags():
    policy = Policy([Rule("deny", "pip install"), Rule("deny", "npm publish")])
    assert (
        verdicts(policy, "pip3 install x", "python3.12 -m pip install x", "npm -w a publish")
        == "deny deny deny"
    )


def test_an_allow_rule_for_a_reader_does_not_let_it_write_or_run_programs():
    policy = Policy([Rule("allow", each) for each in ("git log", "find", "awk", "sed -i")], default="deny")
    commands = ("git -c core.pager=./x log", "git log --output=x", "find . -delete", "awk '{print > f}'")
    assert verdicts(policy, *commands) == "deny deny deny deny"
    assert verdicts(policy, "git -C src log", "sed -i s/a/b/ f") == "allow allow"


def test_a_strict_allowlist_refuses_reads_and_all_else_that_no_rule_covers():
    policy = Policy([Rule("allow", "ls"), Rule("ask", "rm")], default="deny")
    assert verdicts(policy, "cd src && ls 2>&1", "cat f", "rm f", "ls > f") == "allow deny ask deny"


def test_on_the_host_a_path_outside_asks_unless_a_rule_covers_it():
    commands = (
        "cd src && cat ../a",
        "cat ../a",
        "ls /var | xargs cat",
        "cat /var/log/a",
        "cat /var/log/../a",
    )
    policy = Policy([Rule("allow", "cat /var/log/* $")])
    assert verdicts(policy, *commands, place=HOST) == "allow ask ask allow ask"


def test_the_diagnostic_profile_allows_a_health_check_on_the_host():
    check = (
        "df -h /; du -sh /var; free -m; cat /proc/loadavg; ps aux | head; systemctl --failed; journalctl -n 5"
    )
    assert (
        verdicts(Policy(profile="diagnostic"), check, "cat /etc/shadow", "kill 9", place=HOST)
        == "allow ask deny"
    )


def test_on_the_host_a_path_cannot_leave_by_a_flag_or_a_process():
    commands = ("diff --from=/opt/a a", "cat /proc/1/root/home/a/x", "cat .*/x", "python -m pip list")
    assert verdicts(Policy(profile="diagnostic"), *commands, place=HOST) == "ask ask ask ask"


def test_the_files_profile_overwrites_nothing_and_stays_in_the_workspace():
    policy = Policy(profile="files")
    assert verdicts(policy, "mkdir -p a/b", 'for f in *.jpg; do mv -n "$f" a; done') == "allow allow"
    commands = ('mv -n a "/tmp/b c"', "mv -n -t/tmp a", "cp -n --update=all a b", "cp -n a .git/hooks/b")
    assert verdicts(policy, *commands, place=HOST) == "ask ask ask ask"


def test_the_deployment_profile_refuses_what_cannot_be_rolled_back():
    commands = ("docker ps", "sudo systemctl restart a", "git push origin +main", "kubectl delete ns a")
    assert verdicts(Policy(profile="deployment"), *commands, place=HOST) == "allow ask deny deny"


@pytest.mark.parametrize("name", PROFILES)
def test_a_profile_agrees_with_its_examples(name):
    check_rules(load_profile(name).rules)
    assert verdicts(Policy(profile=name), "ls", "reboot") == "allow deny"


def test_a_suggestion_allows_that_command_and_no_more():
    patterns = Policy().suggest("rm -r build && pytest -q > out.txt", SANDBOX)
    assert patterns == ("rm -r build $", "'>' out.txt $", "pytest -q $")
    assert verdicts(Policy().with_grants(patterns), "rm -r build", "rm -r build src") == "allow ask"
    for command in ("reboot", "rm $(cat f)", "python3 - <<E\nx\nE", "echo 'a"):
        assert Policy().suggest(command, SANDBOX) == ()


def test_nothing_is_suggested_where_the_words_do_not_say_what_happens():
    for command in ("cd build && rm -rf *", "cat q.sql | psql db", "python3 -u <<E\nx\nE"):
        assert Policy().suggest(command, SANDBOX) == ()
    assert verdicts(Policy().with_grants(["rm -r build $"]), "cd src && rm -r build") == "ask"


def test_a_suggestion_has_no_more_rules_than_it_needs():
    assert Policy().suggest("sudo make install", SANDBOX) == ("sudo make install $",)
    assert Policy().suggest("pytest 2>&1 | tail", SANDBOX) == ("pytest $",)


def test_a_suggestion_reaches_through_a_wrapper():
    for command in ("sudo make install", "uv run pytest -q", "PYTHONPATH=. timeout 5 pytest"):
        granted = Policy().with_grants(Policy().suggest(command, SANDBOX))
        assert verdicts(granted, command, f"{command} more") == "allow ask"


def test_bad_rules_and_profiles_are_named():
    with pytest.raises(UsageError, match="did you mean coding"):
        Policy(profile="codng")
    for rule in (Rule("allow", "ls 'a"), Rule("allow", "ls | wc"), Rule("deny", "ls", examples=("pwd",))):
        with pytest.raises(UsageError, match="ls"):
            Policy([rule])


def test_a_deny_holds_in_every_mode():
    judgements = [Policy().judge(command, SANDBOX) for command in ("ls", "rm x", "reboot")]
    assert [verdict_in_mode(each, "manual", SANDBOX) for each in judgements] == ["ask", "ask", "deny"]
    for mode in ("review", "auto"):
        assert [verdict_in_mode(each, mode, SANDBOX) for each in judgements] == ["allow", "allow", "deny"]


@given(st.text("a '\"$`;\n{},*\\"))
def test_a_parameter_stays_one_argument(tag):
    assert shlex.split(render_step(DEPLOY, {"step": "ship", "tag": tag}).command) == [
        "./ship",
        f"--tag={tag}",
    ]


@pytest.mark.parametrize("arguments", [{"step": "x"}, {}, {"tag": 1}, {"tag": "-f"}, {"tag": "a", "b": 1}])
def test_bad_arguments_to_a_step_are_refused(arguments):
    with pytest.raises(CockpitError):
        render_step(DEPLOY, {"step": "ship"} | arguments)


@pytest.mark.parametrize(
    "command",
    [
        'echo "{a}"',
        "sh -c {a}",
        "{a}",
        "echo `ls {a}`",
        "cat <<E\n{a}\nE",
        "ls # {a}",
        "sudo {a}",
        "echo {a} | sh",
        "x={a}; ls $x",
        "x={a}; echo $((x))",
        "node -e {a}",
        "/usr/bin/ssh h {a}",
    ],
)
def test_a_placeholder_must_stand_where_quoting_holds(command):
    with pytest.raises(UsageError, match="placeholder"):
        check_tools([DEPLOY, Tool("t", (Step("s", command, parameters={"a": Parameter()}),))])


def test_a_step_asks_if_a_parameter_leads_to_a_secret_or_out_of_the_workspace():
    tool = Tool("t", (Step("s", ". ./.env; cat logs/{a}", parameters={"a": Parameter()}),))
    check_tools([tool])
    calls = [render_step(tool, {"step": "s", "a": a}) for a in ("web.log", "../.env", "../../x")]
    assert [Policy().judge_step(call, HOST).verdict for call in calls] == ["allow", "ask", "ask"]


def test_a_step_runs_unless_it_asks_or_a_deny_holds():
    calls = [StepCall("s", "make"), StepCall("s", "make", ask=True), StepCall("s", "reboot")]
    assert [Policy(default="deny").judge_step(call, SANDBOX).verdict for call in calls] == [
        "allow",
        "ask",
        "deny",
    ]
    assert tool_schema(DEPLOY)[1]["required"] == ["step", "tag"]
