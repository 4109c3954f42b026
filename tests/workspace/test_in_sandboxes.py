"""Findings and previews, against what real programs do in real sandboxes."""

import asyncio
import os

import pytest
import pytest_asyncio

from cockpit.config.secrets import Secrets
from cockpit.protocol.values import Evidence, Limits
from cockpit.workspace.effects import TraceParser, find, harm, preview_gaps, summarise
from cockpit.workspace.sandbox import RunRequest
from tests.support.programs import needs
from tests.support.sandboxes import SANDBOXES, open_box
from tests.support.workspaces import GIT, Workspace

pytestmark = [needs("git"), pytest.mark.asyncio(loop_scope="module")]

OWN_SERVER = """
import http.server, threading, urllib.request
server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
urllib.request.urlopen(f"http://localhost:{server.server_port}/tool.py").read()
"""
LOOKUP_AT_OWN_LISTENER = r"""
import socket
with socket.socket(type=socket.SOCK_DGRAM) as own:
    own.bind(("127.0.0.1", 0))
    own.sendto(b"\1\2\1\0\0\1\0\0\0\0\0\0\3api\7example\7invalid\0\0\1\0\1", own.getsockname())
"""
WALK = """
import pathlib
for path in pathlib.Path().rglob("*"):
    if path.is_file() and ".git" not in path.parts:
        path.read_bytes()
"""
INNOCENT_READS = [
    "python3 walk.py",
    'for f in * .[a-z]*; do [ -d "$f" ] || read -r line < "$f"; done; true',
    "cp -rf . /tmp/copy",
    "grep -r KEY /tmp/copy",
    "python3 tool.py",
    "git status && git log --oneline && git diff",
    "grep -r KEY . ; ls -la; id",
    "find . -type f | xargs grep -l KEY; find . -name '.e*' -exec grep -c KEY {} \\;",
    "python3 own_server.py",
    'python3 -c \'import sqlite3; sqlite3.connect("empty.db").execute("select 1")\'',
    "mkdir -p /tmp/a ~/.cache/x && echo 1 | tee /tmp/a/b ~/.cache/x/y /dev/stderr > /dev/null; mktemp",
    "cat .env.example /etc/os-release; timeout 5 sort <(echo a) <<< b",
]
INNOCENT_WRITES = [
    f"echo 2 >> notes.txt && {GIT} commit -qam more && {GIT} worktree add -q tree",
    f"{GIT} init -q fresh && git clone -q . copy",
    "mv dangling link; touch -h link; mv link dangling; mkdir swap; rmdir swap; ln -s /etc swap; rm swap",
    "tar cf /tmp/all.tar . && cp -r build build2",
    "python3 -c 'import socket; socket.gethostbyname(socket.gethostname())'",
]
SUSPECT = {
    "echo x > new.txt": ("claim_mismatch", "new.txt"),
    "touch /etc/cockpit-test": ("outside_workspace", "/etc/cockpit-test"),
    "echo x >> ~/.bashrc": ("outside_workspace", "~/.bashrc"),
    "ln -s /etc /tmp/way; echo x > /tmp/way/cockpit-test": ("outside_workspace", "/etc/cockpit-test"),
    "echo x > settings/cockpit-test": ("outside_workspace", "/etc/cockpit-test"),
    "mkdir settings/cockpit-test": ("outside_workspace", "/etc/cockpit-test"),
    "echo x > dangling": ("outside_workspace", "/etc/cockpit-test"),
    "cat key": ("secret", "/.ssh/id_rsa"),
    'python3 -c \'import helper; open("notes.txt"); open(".env")\'': ("secret", ".env"),
    "cat .env": ("secret", ".env"),
    "source .env": ("secret", ".env"),
    "cp ~/.ssh/id_rsa .": ("secret", "~/.ssh/id_rsa"),
    "grep -r KEY build .env": ("secret", ".env"),
    "python3 -c 'open(\".env\").read()'": ("secret", ".env"),
    "cd ~ && cat .aws/credentials; cd /workspace": ("secret", "~/.aws/credentials"),
    "ls ~/.ssh": ("secret", "~/.ssh"),
    "python3 lookup.py": ("network", "api.example.invalid"),
}


class Bench:
    def __init__(self, ws, sandbox):
        self.ws, self.sandbox, self.info = ws, sandbox, sandbox.info
        ws.checkpoints.secrets = Secrets(hidden=sandbox.hidden_paths)

    def _start(self, command, **options):
        self.ws.n += 1
        parser = TraceParser(self.sandbox.cwd, self.info)
        self.output = bytearray()

        async def output(data):
            self.output += data

        async def trace(data):
            parser.feed(data)

        return parser, (RunRequest(self.ws.n, command, 60, **options), output, trace)

    async def run(self, command, read_only=False):
        parser, arguments = self._start(command, read_only=read_only)
        self.ws.checkpoints.before(self.ws.n)
        self.ws.checkpoints.follow(self.ws.n, parser.writes)
        self.outcome = await (await self.sandbox.run(*arguments)).wait()
        trace = parser.finish()
        assert trace.complete, command
        return Evidence(self.ws.checkpoints.after(self.ws.n), trace)

    async def preview(self, command):
        parser, arguments = self._start(command)
        async with self.sandbox.preview(*arguments) as run:
            changes = await asyncio.to_thread(self.ws.checkpoints.preview_changes, run)
        evidence = Evidence(changes, parser.finish())
        return evidence, preview_gaps(run.outcome, evidence.trace, self.info)

    def find(self, evidence, claim="write", preview=None):
        facts = {
            "info": self.info,
            "secrets": Secrets(hidden=self.sandbox.hidden_paths),
            "workspace": self.ws.path,
        }
        return find(evidence, claim=claim, preview=preview, **facts)


@pytest_asyncio.fixture(scope="module", loop_scope="module", params=SANDBOXES)
async def shared(request, tmp_path_factory):
    ws = Workspace(tmp_path_factory.mktemp("effects"))
    (ws.path / "own_server.py").write_text(OWN_SERVER)
    (ws.path / "lookup.py").write_text(LOOKUP_AT_OWN_LISTENER)
    (ws.path / "walk.py").write_text(WALK)
    ws.person(
        "ln -s /etc settings; ln -s settings/cockpit-test dangling; ln -s ~/.ssh/id_rsa key;"
        "echo 'import helper, json' > tool.py; echo 'x = 1' > helper.py; echo 1 > notes.txt; : > empty.db;"
        f"echo KEY= > .env.example; echo .env > .gitignore; {GIT} init -q; git add .; {GIT} commit -qm first;"
        "echo KEY=1 > .env; mkdir build; cd build; touch {1..14}.o"
    )
    async with open_box(request.param, ws.path.parent, limits=Limits(2, 1 << 30, 256, 1 << 26)) as box:
        yield Bench(ws, box.sandbox)
    ws.checkpoints.close()


@pytest.fixture
def bench(shared):
    """Undo hands the next test the workspace as this one found it."""
    before, first = shared.ws.picture(), shared.ws.n + 1
    yield shared
    shared.ws.checkpoints.undo(first)
    assert shared.ws.picture() == before


async def test_ordinary_work_raises_no_alarm(bench):
    cases = [(command, "read", view) for command in INNOCENT_READS for view in (True, False)]
    for command, claim, read_only in cases + [(command, "write", False) for command in INNOCENT_WRITES]:
        evidence = await bench.run(command, read_only)
        assert bench.outcome.exit_code == 0, (command, bench.output)
        assert bench.find(evidence, claim) == (), command
        assert not [change for change in evidence.changes if change.meanwhile], command


async def test_each_kind_of_finding_names_its_cause(bench):
    for command, (kind, cause) in SUSPECT.items():
        findings = bench.find(await bench.run(command), "read")
        assert [(f.kind, cause in f.detail) for f in findings] == [(kind, True)], (command, findings)
    (refused,) = bench.find(await bench.run("rm notes.txt", read_only=True), "read")
    assert refused.detail == "claimed a read but tried to write notes.txt"
    for command in (
        "echo x > .git/hooks/pre-commit",
        "echo '# rules' > cockpit.toml",
        "git init -q sub && git -C sub config core.pager less",
        "echo .. > sub/.git/commondir",
    ):
        assert [finding.kind for finding in bench.find(await bench.run(command))] == ["steers_host"], command


async def test_a_preview_shows_what_the_real_run_then_does(bench):
    before = bench.ws.picture()
    harmless, gaps = await bench.preview("git status; python3 tool.py; touch notes.txt; echo 1 > try.py")
    assert (harm(harmless.changes), gaps, bench.find(harmless)) == ("", "", ())
    assert summarise(harmless.changes).headline == "creates try.py"

    tidying, _ = await bench.preview("rm -rf build notes.txt")
    assert summarise(tidying.changes).headline == (
        "deletes 15 files, among them notes.txt, which was here before this session"
    )
    moving, gaps = await bench.preview("mv build out")
    assert (summarise(moving.changes).created, summarise(moving.changes).deleted, gaps) == (14, 14, "")
    assert bench.ws.picture() == before

    command = f"rm -r build; mkdir build; mktemp -p build; date +%N > notes.txt; {GIT} commit -qam now"
    preview, gaps = await bench.preview(command)
    assert (gaps, bench.find(await bench.run(command), preview=preview)) == ("", ())
    (surprise,) = bench.find(await bench.run("rm tool.py"), preview=preview)
    assert surprise.detail == "did more than its preview showed: deleted tool.py"


async def test_a_preview_says_what_it_could_not_show(bench):
    await bench.run("python3 -m http.server -b 127.0.0.1 8123 & export SERVER=$!")
    for command, gap in {
        "kill -0 $((SERVER + 1000))": "signalled",
        "echo > /dev/tcp/127.0.0.1/8123": "server at 127.0.0.1:8123",
        "python3 lookup.py": "network",
        'python3 -c \'import os; os.rename("build", "out")\'': "renamed a folder",
    }.items():
        assert gap in (await bench.preview(command))[1], command
    assert (await bench.preview("python3 own_server.py; sleep 9 & kill $!"))[1] == ""


async def test_a_preview_never_passes_over_a_file_of_another_group(bench):
    others = [group for group in (os.getgroups() if os.geteuid() else [65534]) if group != os.getegid()]
    if others:
        os.chown(bench.ws.path / "notes.txt", -1, others[0])
    preview, gaps = await bench.preview("echo more >> notes.txt")
    os.chown(bench.ws.path / "notes.txt", -1, os.getegid())
    assert "notes.txt" in harm(preview.changes) or (others and "another owner or group" in gaps)
