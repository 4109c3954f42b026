"""What an agent's log holds, gathered step by step and then told as Cockpit's events.

It is gathered whole first, since a log gives a reply's tokens, a call's result and the title later on.
It has no verdicts, decisions, sandbox or effects: no such log holds them in Cockpit's sense.
"""

from collections import Counter, deque
from collections.abc import Callable, Iterator
from typing import Literal

import msgspec

from cockpit.protocol import events as ev
from cockpit.protocol.values import EndState, Stop, ToolCall, Usage
from cockpit.state import wording
from cockpit.store.formats import json_bytes
from cockpit.store.formats.builder import NO_RESULT, EventBuilder
from cockpit.store.formats.logs.fields import Fields
from cockpit.store.recording import Recorded, line_at

UNREADABLE = (msgspec.DecodeError, RecursionError, UnicodeError)
INTERRUPTED = b"the user interrupted it"
REFUSED = "the log says that the user refused it"
FAILED = "the log says that it failed"

_KINDS_NAMED = 5
_UNKNOWN_MODEL = "unknown model"


class Said(msgspec.Struct, gc=False):
    """`note`: the agent's program told the model. `notice`: something happened. `abort`: a turn ended."""

    kind: Literal["person", "note", "notice", "abort"]
    text: bytes


class Result(msgspec.Struct, gc=False):
    output: bytes = b""
    state: EndState = "finished"
    exit_code: int | None = None
    duration: float | None = None
    note: str = ""
    failed: bool = False


class Call(msgspec.Struct, gc=False):
    id: str
    tool: str
    arguments: bytes
    command: bytes
    purpose: str = ""
    cwd: str = ""
    result: Result | None = None
    n: int = 0


class Ending(msgspec.Struct, gc=False):
    call: Call


class Reply(msgspec.Struct, gc=False):
    model: str
    texts: list[bytes] = []
    thoughts: list[bytes] = []
    calls: list[Call] = []
    usage: Usage = Usage()
    cost: float | None = None
    stop: Stop | None = None


Step = Said | Reply | Call | Ending


class Conversation:
    def __init__(self, agent: str) -> None:
        self.agent = agent
        self.version = self.title = self.workspace = self.branch = self.model = ""
        self.is_subagent = False
        self.caveats: list[str] = []
        self.reported_cost: float | None = None
        self.at: float | None = None
        """The time of the record being read."""
        self.first_time: float | None = None
        self.calls: dict[str, Call] = {}
        self.is_empty = True
        self.damaged = 0
        self.first_damage = self.cut_off = ""
        self._steps: deque[tuple[float | None, Step]] = deque()
        self._first_message = self._first_model = ""
        self._unknown: Counter[str] = Counter()

    @property
    def last_step(self) -> Step | None:
        return self._steps[-1][1] if self._steps else None

    def read_lines(self, content: bytearray, read: Callable[[Fields], None]) -> None:
        for start, line in json_bytes.lines(content):
            try:
                read(Fields(line))
            except UNREADABLE as error:
                is_whole = isinstance(error, msgspec.ValidationError | RecursionError)
                if is_whole or json_bytes.NOT_BLANK.search(content, start + len(line)):
                    self.damaged += 1
                    self.first_damage = self.first_damage or f"line {line_at(content, start):,}"
                else:
                    self.cut_off = f"line {line_at(content, start):,}"

    def skip_unknown(self, kind: str) -> None:
        self._unknown[kind[:40] or "no type"] += 1

    def person(self, text: bytes) -> None:
        """In a subagent's log, it is the parent that speaks as the user."""
        if not text.strip():
            return
        if not self._first_message or self._first_message.startswith(("/", "!")):
            self._first_message = text[:4000].decode(errors="ignore")
        self.is_empty = False
        self._add(Said("note" if self.is_subagent else "person", text))

    def say(self, kind: Literal["note", "notice", "abort"], text: bytes) -> None:
        if text.strip():
            self._add(Said(kind, text))

    def take_back_last_step(self) -> None:
        self._steps.pop()

    def reply(self, model: str = "") -> Reply:
        self.model = model or self.model
        self._first_model = self._first_model or self.model
        self.is_empty = False
        self._add(reply := Reply(self.model))
        return reply

    def call(self, reply: Reply | None, call: Call) -> Call:
        if reply:
            reply.calls.append(call)
        self.calls[call.id] = call
        self._add(call)
        return call

    def end(self, call: Call | None, result: Result) -> None:
        """A later result takes the place of an earlier one. One with no call is kept as a note."""
        if call is None:
            self.say("note", result.output)
            return
        if call.result is None:
            self._add(Ending(call))
        call.result = result

    def losses(self) -> list[str]:
        """What of the file is not in the session."""
        losses = []
        if self._unknown:
            kinds = ", ".join(kind for kind, _ in self._unknown.most_common(_KINDS_NAMED))
            kinds += ", …" * (len(self._unknown) > _KINDS_NAMED)
            losses.append(f"Skipped {wording.count(self._unknown.total(), 'unknown record')} ({kinds}).")
        if self.damaged:
            where = "the first at " * (self.damaged > 1) + self.first_damage
            losses.append(f"Skipped {wording.count(self.damaged, 'unreadable record')} ({where}).")
        if self.cut_off:
            losses.append(f"It is cut off in {self.cut_off}, and is imported up to there.")
        return losses

    def events(self, fallback_title: str) -> Iterator[Recorded]:
        """Once only: each step is let go when it has been told."""
        teller = _Teller(self.first_time, len(self._steps), self._first_model or self.model or _UNKNOWN_MODEL)
        title = "Subagent: " * self.is_subagent + (self.title or self._first_message or fallback_title)
        teller.add(ev.SessionStarted("", wording.title(title), self.workspace, teller.model))
        if self.branch:
            teller.add(ev.BranchChanged(self.branch))
        source = f"Imported from a log of {self.agent} {self.version}".strip()
        caveats = [f"{source}. Cockpit did not judge, confine or watch its commands.", *self.caveats]
        if self.reported_cost:
            caveats.append(f"It reports a cost of {wording.dollars(self.reported_cost)}.")
        for caveat in caveats + teller.time_caveats(sum(at is None for at, _ in self._steps)):
            teller.add(ev.NoticeRaised("cockpit", caveat))
        for loss in self.losses():
            teller.add(ev.NoticeRaised("cockpit", loss, "warning"))
        self.calls.clear()
        while self._steps:
            teller.tell(*self._steps.popleft())
            yield from teller.take()
        teller.close()
        yield from teller.take()

    def _add(self, step: Step) -> None:
        self.first_time = self.first_time or self.at
        self._steps.append((self.at, step))


class _Teller(EventBuilder):
    def __init__(self, first_time: float | None, steps: int, model: str) -> None:
        super().__init__(first_time, steps)
        self.model = model
        self._unanswered = False

    def tell(self, at: float | None, step: Step) -> None:
        self.start_step(at)
        match step:
            case Said():
                self._said(step)
            case Reply():
                self._reply(step)
            case Call():
                n = step.n = self.next_command()
                command, cwd = step.command.decode(), step.cwd or None
                step.command = step.arguments = b""
                self.add(ev.CommandProposed(n, step.id, command, step.tool, step.purpose, cwd=cwd))
                if step.result is None:
                    self.add(ev.CommandEnded(n, "interrupted", note=NO_RESULT))
            case Ending(Call(n=n, result=Result() as result)):
                self.add_output(n, result.output)
                note = result.note or FAILED * result.failed
                ended = ev.CommandEnded(n, result.state, result.exit_code, result.duration, note)
                self.add(ended, result.output)

    def close(self) -> None:
        # Or the last message would be said never to have reached the model, which is not known.
        if self._unanswered:
            self.add(ev.TurnStarted())
            self.add(ev.TurnAborted("the log holds no reply", unobserved=True))
        self.add(ev.SessionClosed())

    def _said(self, said: Said) -> None:
        text = said.text.decode()
        match said.kind:
            case "person":
                self._unanswered |= not text.startswith(("/", "!"))
                self.add(ev.MessageQueued(text))
            case "note":
                self.add(ev.NoteQueued(text))
            case "notice":
                self.add(ev.NoticeRaised("agent", text))
            case "abort":
                self._start_turn()
                self.add(ev.TurnAborted(text))

    def _reply(self, reply: Reply) -> None:
        if reply.model and reply.model != self.model:
            self.model = reply.model
            self.add(ev.ModelChanged(reply.model))
        text, reasoning = (
            b"\n\n".join(filter(None, each)).decode() for each in (reply.texts, reply.thoughts)
        )
        calls = tuple(ToolCall(call.id, call.tool, call.arguments.decode()) for call in reply.calls)
        stop = reply.stop or ("calls" if calls else "done")
        self._start_turn()
        self.add(ev.ModelReplied(self.model, text, reasoning, calls, stop, reply.usage, reply.cost))

    def _start_turn(self) -> None:
        self._unanswered = False
        self.add(ev.TurnStarted())
