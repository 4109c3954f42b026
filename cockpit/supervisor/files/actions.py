"""A session's file actions, from the file that was judged to the answer."""

import asyncio
from dataclasses import dataclass, replace
from pathlib import Path
from shlex import quote

from cockpit.policy import FileTarget, Place
from cockpit.policy.values import PATH_MAX
from cockpit.protocol.actions import CreateFile, EditFile, ViewFile
from cockpit.protocol.errors import CockpitError
from cockpit.protocol.values import Change
from cockpit.state import Command
from cockpit.supervisor.files import scripts
from cockpit.supervisor.files.jobs import CHANGED, Answer, Found, Job, viewed, written
from cockpit.supervisor.files.scripts import Exit
from cockpit.supervisor.files.targets import locate
from cockpit.supervisor.files.text import Scrub
from cockpit.workspace import effects
from cockpit.workspace.sandbox import Outcome, RunRequest, Sandbox

_HIDDEN = "The file is hidden from you as a secret. Only the person can show it."


@dataclass
class _Glance:
    """What a write came to when it began to wait."""

    n: int
    job: Job
    path: str
    found: Found | None
    is_final: bool = False


class FileActions:
    def __init__(self, sandbox: Sandbox, workspace: Path, timeout: float, scrub: Scrub) -> None:
        self._sandbox, self._workspace, self._timeout, self._scrub = sandbox, workspace, timeout, scrub
        self._targets: dict[int, FileTarget] = {}
        self._glance: _Glance | None = None

    def locate(self, path: str, place: Place) -> FileTarget:
        return locate(path[: PATH_MAX + 1], place, self._workspace)

    def target(self, n: int, path: str, place: Place) -> FileTarget:
        """For the policy. The action then touches this file or none, wherever its path leads by then."""
        self._targets[n] = self.locate(path, place)
        return self._targets[n]

    def needs_a_glance(self, command: Command) -> bool:
        return isinstance(command.proposal.file, CreateFile | EditFile) and not self._glance_at(command.n)

    async def glance(self, command: Command) -> None:
        """Before a write waits, so that it can tell what is saved meanwhile."""
        job, found = await self._plan(command)
        self._glance = _Glance(command.n, job, self._targets[command.n].real, found)

    def is_bound_to_fail(self, n: int) -> bool:
        return bool((glance := self._glance_at(n)) and glance.job.answer and glance.job.answer.failed)

    def let_fail(self, n: int) -> None:
        """It runs unasked only because it fails, so it must, whatever becomes of the file."""
        if glance := self._glance_at(n):
            glance.is_final = True

    def foresee(self, n: int) -> tuple[tuple[Change, ...], Answer] | None:
        """What the glance showed, for where no preview can run. Blocks."""
        if not (glance := self._glance_at(n)) or not (job := glance.job).answer:
            return None
        name = self._in_workspace(n) or self._targets[n].real
        is_secret = name in self._sandbox.secrets
        changes = () if job.after is None else (effects.foreseen(name, job.before, job.after, is_secret),)
        return changes, job.answer._replace(text=job.answer.text.partition("\n")[0])

    async def prepare(self, command: Command, request: RunRequest) -> tuple[RunRequest, Job]:
        """The request's `command` is one that would do the same, for whatever goes by a command's words."""
        if isinstance(command.proposal.file, ViewFile):
            job = Job(scripts.reading(*self._place(command.n), to_write=False))
        elif (glance := self._glance_at(command.n)) and glance.is_final:
            job = Job(":", glance.job.answer)
        else:
            job, _ = await self._plan(command)
        words = f"{'cat' if job.after is None else 'tee'} {quote(self._targets[command.n].real)}"
        return replace(request, command=words, script=job.script, pristine=True), job

    async def conclude(self, command: Command, job: Job, outcome: Outcome) -> tuple[Outcome, Answer]:
        if outcome.end != "finished":
            return outcome, Answer("", failed=True)
        call, answer = command.proposal.file, job.answer
        try:
            if not (answer and answer.failed):
                self._check(command.n, job, outcome)
            if isinstance(call, ViewFile):
                answer = await asyncio.to_thread(viewed, call, Found.of(bytes(job.output)), self._scrub)
        except CockpitError as error:
            answer = _failure(command, error)
        assert answer
        return replace(outcome, exit_code=int(answer.failed)), answer

    async def _plan(self, command: Command) -> tuple[Job, Found | None]:
        """Reads the file as it is now. A write that fails only reads it again, and so leaves a true trace."""
        call, n, (top, path) = command.proposal.file, command.n, self._place(command.n)
        assert isinstance(call, CreateFile | EditFile)
        read, found = Job(scripts.reading(top, path, to_write=True)), None
        outcome = await self._run(n, read)
        try:
            if outcome.exit_code != Exit.MISSING or isinstance(call, EditFile) or self._is_hidden(n):
                self._check(n, read, outcome)
                found = Found.of(bytes(read.output))
            self._check_unchanged(n, call, found)
            if not found and call.path.endswith("/"):
                raise CockpitError("The path ends in a slash, so it names a folder and not a file.")
            content, answer = await asyncio.to_thread(written, call, found, self._scrub)
        except CockpitError as error:
            return Job(read.script, _failure(command, error)), found
        if found is None:
            makes_folders = self._targets[n].lacks_folder or top == "/"
            script = scripts.creating(top, path, content, makes_folders=makes_folders)
        elif found.content == content and found.size == len(content):
            return Job(":", Answer(f"{call.path} has this content already.")), found
        else:
            script = await asyncio.to_thread(
                scripts.replacing, top, path, found.checksum, found.content, content
            )
        return Job(script, answer, found.content if found else None, content), found

    def _check_unchanged(self, n: int, call: CreateFile | EditFile, found: Found | None) -> None:
        if glance := self._glance_at(n):
            # One match is the same edit in any version of the file, and leaves the rest of it alone.
            fits_any = isinstance(call, EditFile) and not call.all
            if glance.path != self._targets[n].real or not (fits_any or glance.found == found):
                raise CockpitError(CHANGED)

    async def _run(self, n: int, job: Job) -> Outcome:
        request = RunRequest(n, ":", self._timeout, read_only=True, pristine=True, script=job.script)
        running = await self._sandbox.run(request, job.hear)
        try:
            return await running.wait()
        finally:
            running.kill()

    def _check(self, n: int, job: Job, outcome: Outcome) -> None:
        if job.after is None and self._is_hidden(n):
            raise CockpitError(_HIDDEN)
        if outcome.end != "finished":
            raise CockpitError(f"The file could not be read: {outcome.note or outcome.end.replace('_', ' ')}")
        if outcome.exit_code != 0:
            raise CockpitError(job.trouble(outcome.exit_code, self._targets[n].real))

    def _is_hidden(self, n: int) -> bool:
        """What the sandbox shows in its place must not pass for the file."""
        if name := self._in_workspace(n):
            return not self._sandbox.hidden_paths.isdisjoint(map(str, (name, *Path(name).parents)))
        return self._sandbox.hides(Path(self._targets[n].real))

    def _in_workspace(self, n: int) -> str | None:
        return effects.in_workspace(self._targets[n].real, self._sandbox.info)

    def _place(self, n: int) -> tuple[str, str]:
        top = "/" if self._in_workspace(n) is None else self._sandbox.info.workspace_paths[0]
        return top, self._targets[n].real

    def _glance_at(self, n: int) -> _Glance | None:
        return self._glance if self._glance and self._glance.n == n else None


def _failure(command: Command, error: CockpitError) -> Answer:
    start = "Not shown." if isinstance(command.proposal.file, ViewFile) else "Nothing was changed."
    return Answer(f"{start} {error}", failed=True)
