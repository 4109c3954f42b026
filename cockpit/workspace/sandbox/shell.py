"""A bash that is started beforehand, runs one command, and reports how that ended.

    tracer ─ supervisor (bash) ─ shell (bash, a process group of its own, tagged) ─ the command's tree

Stdin carries the scripts and the command, so none of them is in any argv. Stdout carries the command's
output and the supervisor's frames. Stderr is the tracer's alone: the command inherits no handle on it.
Both streams are drained for as long as a background process holds them. That late output is dropped, but
the trace goes on to its sink, whose last call is with `b""`.
"""

import asyncio
import secrets
from contextlib import suppress
from shlex import quote

from cockpit.system.tasks import within
from cockpit.workspace.sandbox.base import PLUMBING, SandboxError, Sink
from cockpit.workspace.sandbox.channel import Channel
from cockpit.workspace.sandbox.streams import FrameSplitter, TraceWindow

SUPERVISOR_ARGUMENTS = ("-c", "IFS= read -rd '' script && eval \"$script\"", "cockpit-supervisor")
LARGEST_STATE = 256 * 1024
START_SECONDS = 30
_ANSWER_SECONDS = 2

# One line, so that bash numbers the command's lines from 1. A request that was cut off never runs.
_SHELL = (
    """read -r __prelude && printf "$__prelude" && """
    "LC_ALL=C IFS= read -rd '' __prelude && LC_ALL=C IFS= read -rd '' __command || exit; "
    'eval "$__prelude"; eval "$__command"; { __save && :; } 2>/dev/null'
)

_SUPERVISOR = r"""
exec 2>/dev/null
set -m
( ulimit -x {tag}; echo 900 >/proc/self/oom_score_adj; exec "$BASH" -c {shell} bash 2>&1 ) &
set +m
trap '' HUP INT QUIT TERM
frame() {{ printf '\036{nonce}%s%s\0' "$1" "$2"; }}
LC_ALL=C
frame r $!
wait $!
status=$?
IFS= read -rd '' -n {largest} state <{state}
state=${{state//$'\n'/$'\037'}}
for ((at = 0; at < ${{#state}}; at += 3000)); do frame s "${{state:at:3000}}"; done
frame x $status
exec rm -f {state}
"""

# The trace starts at the second open of `begin`; the first gets bash's search for translations over with.
_PRELUDE = r"""
exec </dev/null
unset __prelude
builtin cd -- {folder} 2>/dev/null || {{ printf '\036{nonce}g\0'; exit 1; }}
unset OLDPWD
{setup}
__save() {{
  builtin local __status=$?
  [[ ${{__saved-}} ]] || {{
    builtin set +euxv
    __saved=1
    {{
      builtin declare -px
      builtin echo '#folder'
      [[ -x . ]] && builtin pwd -P
      builtin echo '#end'
    }} >|{state}
  }}
  builtin return $__status
}}
trap '{{ __save && :; }} 2>/dev/null' EXIT
{{ : <{begin}/; : <{begin}; }} 2>&-
"""


class Shell:
    def __init__(self, channel: Channel, *, tag: int, state_folder: str, traced: bool) -> None:
        self.tag = tag
        self.traced = traced
        self.pid: int | None = None
        self.exit_code: int | None = None
        self.state = b""
        self.folder_is_gone = False
        self.failure: Exception | None = None
        """What a sink raised."""
        self.ended = asyncio.Event()
        """The foreground is over, or can no longer be heard from."""

        nonce = secrets.token_hex(12)
        begin, state = f"{PLUMBING}/begin-{nonce}", f"{state_folder}/{nonce}"
        self._names = {"nonce": nonce, "begin": begin, "state": quote(state)}
        self._channel = channel
        self._frames = FrameSplitter(b"\036" + nonce.encode())
        self._window = TraceWindow(begin, state)
        self._output: Sink | None = None
        self._trace: Sink | None = None
        self._started = asyncio.Event()
        self._answered = asyncio.Event()
        self._output_over = False
        self._trace_over = not traced
        script = _SUPERVISOR.format(tag=tag, shell=quote(_SHELL), largest=LARGEST_STATE, **self._names)
        channel.send(script.encode() + b"\0")
        self.drained = asyncio.create_task(channel.pump(self._on_output, self._on_trace))
        self.drained.add_done_callback(self._hang_up)

    async def answers(self, seconds: float = _ANSWER_SECONDS) -> bool:
        """Asked once, just before `begin`: an earlier command may have killed or stopped this shell."""
        self._channel.send(rf"\036{self._names['nonce']}k\0".encode() + b"\n")
        with suppress(TimeoutError):
            await within(seconds, self._answered.wait())
        return self._answered.is_set() and not self._output_over and not (self.traced and self._trace_over)

    async def started(self) -> None:
        with suppress(TimeoutError):
            await within(START_SECONDS, self._started.wait())
        if self.pid is None:
            said = self._window.complaints.decode(errors="replace").strip().rpartition("\n")[2]
            raise SandboxError(f"No shell starts in the sandbox: {said or 'it gave no reason'}")

    def begin(self, command: bytes, *, folder: str, setup: str, output: Sink, trace: Sink) -> None:
        self._output, self._trace = output, trace
        prelude = _PRELUDE.format(folder=quote(folder), setup=setup, **self._names)
        self._channel.send(prelude.encode(errors="surrogateescape") + b"\0" + command + b"\0")

    def detach(self) -> None:
        self._output = None

    def close(self) -> None:
        self.drained.cancel()

    def _hang_up(self, _: object) -> None:
        self._channel.close()
        self._output_over = self._trace_over = True
        self._started.set()
        self._answered.set()
        self.ended.set()

    async def _on_output(self, data: bytes) -> None:
        if self._output_over:
            return
        for letter, payload in self._frames.feed(data):
            if not letter:
                await self._deliver(self._output, payload)
            elif letter == "r" and self.pid is None:
                self.pid = int(payload)
                self._started.set()
            elif letter == "s" and len(self.state) < LARGEST_STATE:
                self.state += payload.replace(b"\037", b"\n")
            elif letter == "k":
                self._answered.set()
            elif letter == "g":
                self.folder_is_gone = True
            elif letter == "x" and payload.isdigit():
                self.exit_code = int(payload[:3])
                break
        if not data or self.exit_code is not None:
            self._output_over = True
            self._answered.set()
            await self._end_if_over()

    async def _on_trace(self, data: bytes) -> None:
        await self._deliver(self._trace, self._window.feed(data))
        if self.traced and not self._trace_over and (not data or self._window.closed):
            self._trace_over = True
            await self._end_if_over()
        if self.traced and not data and self._trace:
            await self._trace(b"")

    async def _end_if_over(self) -> None:
        if self._output_over and self._trace_over:
            if self.exit_code is not None:
                await self._deliver(self._trace, self._window.last_line(self.exit_code))
            self.ended.set()

    async def _deliver(self, sink: Sink | None, data: bytes) -> None:
        if sink is None or not data:
            return
        try:
            await sink(data)
        except Exception as error:
            self.failure = error
            self._output = self._trace = None
            self.ended.set()
