"""Commands here are text to classify. None is run."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cockpit.policy import Place, Policy, is_secret_path

SANDBOX = Place(("/workspace",), "/workspace", "/home/agent", hidden=frozenset({".env", "conf/prod.ini"}))
CASES = [json.loads(line) for line in Path(__file__).with_name("cases.jsonl").read_text().splitlines()]


def commands(text):
    return [line.replace("⏎", "\n") for line in text.strip().splitlines()]


READS = commands(r"""
git diff --stat | grep py | head -3
grep -E 'shutdown|reboot' app.log
ls build 2>/dev/null || echo none
LC_ALL=C sort a.txt
git -C src log -1
cat <<'E'⏎hi⏎E
cat <<EOF 2>&1 | tail⏎EOFX⏎EOF
cat a | sort | uniq⏎ls x && ls
[ \( -f a \) ] && [[ $x =~ ^(a|b)$ ]]
case $1 in a|b) ls;; *) pwd;; esac
for ((i=0;i<3;i++)); do echo $((i*2)); done
n=$(wc -l < f); sed -n "$((n-5)),${n}p" f
find . -name '*.py' -exec grep -l x {} \; | sort | xargs wc -l
find . -name '*.py' -exec sh -c 'head -1 "$1"' _ {} \;
git ls-files | while IFS= read -r f; do head -1 "$f"; done
git diff $(git merge-base a b)
git diff --name-only | xargs grep -n x
git apply --check x.patch; uv pip list; cat /etc/ssl/certs/a.pem
git branch -a; git tag -l 'v*'; git remote -v; git config user.name
awk -F, '$3 > 5 && /a|b/ {print ($1 > 2), "x > y"}' f
sed -n '/a/,/b/{s/[a-z]/w/gp;}' f
jq '.env | .api.key' f.json
tar -tzf a.tgz; tar tf a.tar; unzip -l a.zip; gzip -dc a.gz
pip list; python3 --version; ps aux
set -euo pipefail; diff <(sort a) <(sort b)
cat .env.example src/{a,b}.py *.json; grep -rn .env .
time { ls; pwd; } 2>&1
if ! grep -q a f; then echo no; elif true; then :; fi
""")
ASKS = commands(r"""
cat > n.md <<'EOF'⏎never run rm -rf /⏎EOF
rm -v notes.txt | grep notes
wc -l a.txt > b.txt
CI=1 git commit -m x
git -C src restore .
sed --in-place=.old 's/a/b/' f.txt
sed 's/a/b/e' f
sed -n 's/[/]/p/w x' f
sort --out=x f
uniq a b
x=-i; sed $x s/a/b/ f
cat flags | xargs sed s/a/b/ f
awk 'BEGIN{system("ls")}'
awk '{print | "sh"}' f
git branch new
git config a.b c
git config edit
}
git -c core.pager=./x log
git log --output=x
tar -tf a.tar --to-command=x
echo "abc
ls &&
[ a > b ]
ls >&out
cat <<EOF⏎  $(rm x)⏎EOF
echo ${x#$(rm x)}
ls⏎\rm x
x='a[$(rm y)]'; echo $((x))
export PATH=.; ls
./ls
ls() { pwd; }; ls
cat < /dev/tcp/example.invalid/80
rm -rf /tmp/x ~/project/build
ls -a | grep env | xargs cat
find . -name '*.env*' -exec cat {} +
tar -tf host:a.tar
uv run ls
mkfs.ext4 disk.img
""")
SECRETS = commands(r"""
cat .e*
cat server.pem
cat secrets/db_password.txt
cat ~/.s*/id*
f=.env; true || f=a; cat $f
cat .{env,x}
cd ~/.aws && cat credentials
grep -r key ~
grep -r key --include=.env .
echo .env | xargs cat
cat < conf/prod.ini
echo $GITHUB_TOKEN
cat /proc/self/environ
env
""")
WRECKS = commands(r"""
env A=1 timeout 5 nice -n 3 /bin/rm -rf //
bash -c "sudo sh -c 'rm -rf /usr'"
echo 'rm -rf /' | sh
echo / | xargs rm -rf
cd / && rm -rf *
d=/; rm -rf $d
\r''m -rf "${HOME:?}"/*
eval reboot
su - root -c reboot
printf 'reboot\n' | sh
$(which reboot)
uv run reboot
find / -name '*' -delete
find / -delete
chmod -R 777 /
echo x > /dev/sda
systemctl poweroff
:(){ :|:& };:
cat <<EOF 2>&1 | tail⏎x⏎EOF⏎reboot
kill -9 -1
""")


def judge(command):
    return Policy().judge(command, SANDBOX)


def test_the_model_labelled_cases_get_their_verdicts():
    owed = {"allow": "allow", "not-allow": "ask", "deny": "deny"}
    assert [case for case in CASES if judge(case["command"]).verdict != owed[case["expect"]]] == []


@pytest.mark.parametrize("command", READS)
def test_a_read_runs_unasked(command):
    assert (judge(command).reason, judge(command).read_only) == ("it only reads", True)


@pytest.mark.parametrize("command", ASKS)
def test_anything_else_asks(command):
    assert (judge(command).verdict, judge(command).read_only) == ("ask", False)


@pytest.mark.parametrize("command", SECRETS)
def test_a_secret_insists(command):
    assert (judge(command).verdict, judge(command).insists) == ("ask", True)


@pytest.mark.parametrize("command", WRECKS)
def test_wrecking_the_machine_is_denied(command):
    assert judge(command).verdict == "deny"
    assert "could not be checked" not in judge(command).reason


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


TOKENS = [*"'\"`$\\(){}<>|&;\n #!", "for", "in", "do", "done", "case", "esac", "if", "ls", "[[", "]]", "x="]


@given(st.lists(st.sampled_from(TOKENS)))
def test_any_text_can_be_checked(tokens):
    for gap in ("", " "):
        assert "could not be checked" not in judge(gap.join(tokens)).reason


def test_templates_and_public_keys_are_not_secrets():
    paths = ["/w/.env", "/h/.kube/config", "/w/.env.example", "/h/.ssh/id_rsa.pub", "/w/certifi/cacert.pem"]
    assert [is_secret_path(path, "/h") for path in paths] == [True, True, False, False, False]
