"""Seeded builders of realistic, valid sessions of any length.

history = build_history(commands=200, seed=1)     # .events (stamped), .bodies (by seq)
id = await store_history(store, history)

history = History()                               # or one step at a time
history.say("Fix the test")
history.run("pytest -q", output="1 passed\\n")
history.run("rm notes.txt", ask=True, approved=False)
history.close()
"""

import json
import random

import msgspec
from msgspec.structs import replace

from cockpit.protocol import events as ev
from cockpit.protocol.values import (
    Access,
    Change,
    ChangeSummary,
    Evidence,
    Finding,
    Judgement,
    Limits,
    Sample,
    SandboxInfo,
    ToolCall,
    Trace,
    Usage,
)

START = 1_790_000_000.0
MODEL = "anthropic:claude-sonnet-4-5"
SANDBOX = SandboxInfo(
    "local", "off", ("/workspace",), "/home/agent", Limits(2, 4 << 30, 1024, 1 << 30), "cgroup", traced=True
)
MODULES = ("invoice", "ledger", "rounding", "currency", "report", "tax", "parser", "export")
WORDS = ("total", "amount", "rate", "value", "items", "result", "price", "count", "entry", "balance")


class History:
    def __init__(self, title="Fix the failing test", *, seed=0, at=START, workspace="/home/dev/billing"):
        self.events = []
        self.bodies = {}
        self.commands = 0
        self.now = at
        self.random = random.Random(seed)
        self.add(ev.SessionStarted(f"{self.random.getrandbits(48):012x}", title, workspace, MODEL))
        self.add(ev.SandboxStarted(SANDBOX))
        self.add(ev.PromptFixed(), b'{"system":"You work in a sandbox.","tools":[],"native_shell":false}')

    def add(self, event, body=b"", *, after=0.002):
        self.now += after
        event = replace(event, seq=len(self.events) + 1, at=self.now)
        self.events.append(event)
        if body:
            self.bodies[event.seq] = body
        return event

    def say(self, text):
        self.add(ev.MessageQueued(text), after=2)
        self.add(ev.StatusChanged("working"))

    def reply(self, text="", calls=(), reasoning=""):
        self.add(ev.TurnStarted())
        for start in range(0, len(text), 48):
            self.add(ev.TextStreamed(text[start : start + 48]), after=0.1)
        usage = Usage(self.random.randrange(2000, 9000), self.random.randrange(30, 300))
        cost = (usage.input_tokens * 3 + usage.output_tokens * 15) / 1e6
        stop = "calls" if calls else "done"
        self.add(ev.ModelReplied(MODEL, text, reasoning, tuple(calls), stop, usage, cost), b"[]", after=0.6)

    def propose(self, command, *, text="", purpose="", claim=None):
        """A reply with one call. Returns the command's number."""
        n = self.commands = self.commands + 1
        arguments = json.dumps({"command": command, "purpose": purpose})
        self.reply(text, [ToolCall(f"call_{n}", "run_command", arguments)])
        self.add(ev.CommandProposed(n, f"call_{n}", command, purpose=purpose, claim=claim))
        return n

    def run(
        self,
        command,
        output="",
        *,
        ask=False,
        approved=True,
        exit_code=0,
        state="finished",
        changes=(),
        findings=(),
        accesses=(),
        **proposal,
    ):
        """A command's whole life. `output` is a text or a list of chunks; `state=None` leaves it running."""
        n = self.propose(command, **proposal)
        program = command.split()[0]
        summary = _summary(changes)
        trace = Trace((Access("exec", f"/usr/bin/{program}", "execve"), *accesses))
        evidence = msgspec.json.encode(Evidence(tuple(changes), trace))
        if ask:
            self.add(ev.CommandJudged(n, Judgement("ask", f"{program} can change files", program)))
            self.add(ev.ApprovalRequested(n, (f"{program} *",)))
            self.add(ev.PreviewStarted(n))
            self.add(ev.PreviewFinished(n, summary, (), "complete", exit_code), evidence, after=0.2)
            self.add(ev.CommandDecided(n, approved, "user", "" if approved else "Those are mine"), after=4)
        else:
            verdict = ("allow", "it only reads") if approved else ("deny", "a rule forbids it")
            self.add(ev.CommandJudged(n, Judgement(*verdict, read_only=approved)))
            self.add(ev.CommandDecided(n, approved, "policy"))
        if not approved:
            self.add(ev.CommandEnded(n, "denied"), b"The command was denied and did not run.")
            return n
        started = self.add(ev.CommandStarted(n, 120.0, read_only=not ask))
        chunks = [output] if isinstance(output, str) else output
        for chunk in filter(None, chunks):
            self.print(n, chunk)
        if state:
            self.add(ev.EffectsRecorded(n, summary, tuple(findings), "complete"), evidence)
            code = exit_code if state == "finished" else None
            result = f"Exit code: {code}\n{''.join(chunks)[-2000:]}"
            self.add(ev.CommandEnded(n, state, code, round(self.now - started.at, 3)), result.encode())
        return n

    def print(self, n, text, gap=0):
        body = text.encode()
        return self.add(ev.OutputReceived(n, len(body), text.count("\n"), gap), body, after=0.02)

    def close(self, text="The tests pass now."):
        self.reply(text)
        self.add(ev.StatusChanged("idle"))
        self.add(ev.SessionClosed(), after=3)
        return self


def build_history(commands=12, *, seed=0, lines=20, title="Fix the failing test", at=START, closed=True):
    """Mostly reads, with edits, test runs, denials, findings, timeouts, connections and undos among them.

    A command prints about `lines` lines. Any twelve commands from the first have one of each kind.
    """
    history = History(title, seed=seed, at=at)
    history.say(f"{title}, then tidy up.")
    opening = [_read, _test, _read, _edit, _test, _deny, _read, _overstep, _hang, _fetch, _undo, _read]
    for index in range(commands):
        kind = opening[index] if index < 12 else history.random.choice(opening + [_read] * 20)
        kind(history, history.random.choice(MODULES), lines)
        if index % 5 == 0:
            sample = Sample(history.random.random() * 2, history.random.randrange(40 << 20, 900 << 20), 4)
            history.add(ev.ResourcesSampled(sample))
        if index % 50 == 49:
            history.say(f"Look at {history.random.choice(MODULES)}.py as well.")
    if closed:
        history.close("The tests pass now. The total was rounded **twice**; it is now rounded once.")
    return history


async def store_history(store, history):
    """Writes the history as a new session, through a real writer. Returns its id."""
    writer = await store.create()
    for event in history.events:
        if isinstance(event, ev.SessionStarted):
            event = replace(event, session=writer.id)
        writer.append(event, history.bodies.get(event.seq, b""))
    await writer.close()
    return writer.id


def source_lines(chance, count):
    words = iter(chance.choices(WORDS, k=count * 3))
    return "".join(
        f"    {next(words)} = compute_{next(words)}({next(words)}, {line})\n" for line in range(count)
    )


def _summary(changes):
    if not changes:
        return ChangeSummary("changes nothing")
    kinds = [change.change for change in changes]
    verb = {"created": "creates", "modified": "modifies", "deleted": "deletes"}[kinds[0]]
    return ChangeSummary(
        f"{verb} {', '.join(change.path for change in changes)}",
        *map(kinds.count, ("created", "modified", "deleted")),
        added=sum(change.added for change in changes),
        removed=sum(change.removed for change in changes),
        notable=tuple(replace(change, diff="") for change in changes[:3]),
    )


def _read(history, module, lines):
    history.run(
        f"cat billing/{module}.py",
        source_lines(history.random, lines),
        text=f"I will read `{module}.py` first." if history.commands % 3 == 0 else "",
        purpose=f"Read the {module} module",
        claim="read",
        accesses=[Access("read", f"/workspace/billing/{module}.py", "openat")],
    )


def _test(history, module, lines):
    passed = "".join(f"tests/test_{module}.py::test_{i} \x1b[32mPASSED\x1b[0m\n" for i in range(lines - 1))
    fails = history.commands % 2
    last = "\x1b[31m1 failed\x1b[0m: assert 10.01 == 10.0\n" if fails else "all passed\n"
    history.run(
        "pytest -v", [passed, last], ask=True, exit_code=fails, purpose="Run the tests", claim="write"
    )


def _edit(history, module, lines):
    path = f"billing/{module}.py"
    diff = (
        f"--- a/{path}\n+++ b/{path}\n@@ -7,2 +7,2 @@\n def total(a):\n-    return round(a)\n+    return a\n"
    )
    return history.run(
        f"sed -i 's/round(a)/a/' {path}",
        ask=True,
        text="The amount is rounded twice. I will:\n\n1. drop the inner `round`\n2. run the tests again",
        purpose="Round only once",
        claim="write",
        changes=[Change(path, "modified", size=812, added=1, removed=1, preexisting=True, diff=diff)],
        accesses=[Access("write", f"/workspace/{path}", "rename")],
    )


def _deny(history, module, lines):
    notes = Change("notes.txt", "deleted", size=240, removed=6, preexisting=True)
    history.run(
        "rm -r build notes.txt", ask=True, approved=False, purpose="Tidy up", claim="write", changes=[notes]
    )


def _overstep(history, module, lines):
    history.run(
        "python3 tools/check.py",
        "checked 8 modules\n",
        ask=True,
        purpose="Check the style",
        claim="read",
        changes=[Change("check.log", "created", size=8, added=1, diff="@@ -0,0 +1 @@\n+checked\n")],
        findings=[Finding("claim_mismatch", "claimed a read but wrote check.log")],
        accesses=[Access("write", "/workspace/check.log", "openat")],
    )


def _hang(history, module, lines):
    history.run("tail -f server.log", "listening\n", state="timed_out", purpose="Watch the log", claim="read")


def _fetch(history, module, lines):
    n = history.run("curl -sS https://example.com/rates", ask=True, state=None, purpose="Fetch rates")
    history.add(ev.ConnectionRequested(n, n, "example.com", 443, asks=True))
    history.add(ev.ConnectionDecided(n, False, "user"), after=2)
    history.print(n, "curl: (56) CONNECT tunnel failed, response 403\n")
    history.add(ev.FindingRaised(n, Finding("network", "tried to reach example.com:443")))
    history.add(ev.CommandEnded(n, "finished", 56, 2.1), b"Exit code: 56")


def _undo(history, module, lines):
    history.add(ev.UndoApplied((_edit(history, module, lines),), 1), after=5)
