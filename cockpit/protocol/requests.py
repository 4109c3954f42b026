"""Requests: what a front end can ask for. The type in brackets is that of the reply."""

from typing import Any, Generic, Literal, TypeVar

import msgspec

from cockpit.protocol.events import Event, snake_case
from cockpit.protocol.ops import Op
from cockpit.protocol.search import Hit, Query
from cockpit.protocol.values import (
    AppliedWork,
    Change,
    ChangedFile,
    Evidence,
    Judgement,
    PatchPiece,
    SessionSummary,
    UndoPlan,
    UndoTarget,
    Width,
)

T = TypeVar("T")
Data = dict[str, Any]
"""A `Launch` or `Settings` of `config`, in plain types."""
FORMATS = ("audit", "events", "markdown", "html", "atif")


class BaseRequest(msgspec.Struct, frozen=True, tag=snake_case):
    pass


class Call(Generic[T]):
    """Has one reply."""

    __slots__ = ()


class Stream(Generic[T]):
    """Has any number of replies."""

    __slots__ = ()


class AboutSession(BaseRequest, frozen=True):
    """Goes to whoever holds that session."""

    session: str


class ListSessions(BaseRequest, Call[list[SessionSummary]], frozen=True):
    """The most recently active first."""


class ListLive(BaseRequest, Call[list[str]], frozen=True):
    """The ids of the sessions that can be attached to."""


class ListAbsent(BaseRequest, Call[list[str]], frozen=True):
    """A sentence for each machine that was named and is left out, as it did not answer."""


class Resolve(BaseRequest, Call[str], frozen=True):
    ref: str
    """An id, the start of one, or `last`."""


class Search(BaseRequest, Stream[Hit], frozen=True):
    query: Query

    @property
    def session(self) -> str | None:
        return self.query.session


class Verify(BaseRequest, Call[list[str]], frozen=True):
    """What is wrong with the hash chain of one session, or of all."""

    only: str | None = None


class Imported(msgspec.Struct):
    session: str
    remarks: list[str]
    """What the person should know, such as what was left out."""


class Import(BaseRequest, Call[Imported], frozen=True):
    path: str
    only_logs: bool = False
    """A file that is not another agent's conversation is passed over, and the session is empty."""


class Export(AboutSession, Stream[bytes], frozen=True):
    format: str


class Pruned(msgspec.Struct):
    sessions: dict[str, str] = {}
    """The titles of those that go, by id."""
    kept: int = 0
    leftovers: list[str] = []
    """Sessions that are not in the store, and whose checkpoints go."""
    copies: list[str] = []
    unclaimed_copies: list[str] = []
    """They stay, as nothing says whose they are."""
    contents_size: int = 0
    size: int = 0
    """Reckoned for a dry run, and measured for a real one."""
    undo_copies: tuple[str, int] | None = None
    """Their folder, which stays, and its size."""


class Prune(BaseRequest, Call[Pruned], frozen=True):
    older_than: float | None = None
    max_size: int | None = None
    dry_run: bool = False
    force: bool = False
    """The person's word stands in for proof."""


class Judge(BaseRequest, Call[tuple[list[Judgement], str]], frozen=True):
    """The verdicts that a session would give, and what went wrong in looking its workspace over."""

    settings: Data
    typed_workspace: str
    commands: tuple[str, ...] = ()
    """With none, it only looks. Later commands with the same settings are judged by that look."""


class Diagnosis(msgspec.Struct):
    name: str
    status: Literal["ok", "warn", "fail"]
    """`fail`: no session can start until it is fixed."""
    detail: str
    mend: str = ""


class Examine(BaseRequest, Stream[Diagnosis], frozen=True):
    """Tries each thing that a session needs."""

    options: Data
    config_file: str | None


class CheckModel(BaseRequest, Call[str], frozen=True):
    """The name in full. Fails if a new session could not use that model."""

    settings: Data


class ServerModels(msgspec.Struct, frozen=True):
    server: str
    models: list[str]
    """By their full names."""
    trouble: str = ""


class ListModels(AboutSession, Stream[ServerModels], frozen=True):
    """What each server that the session could use reports, as each answers."""


class FindSandbox(BaseRequest, Call[tuple[str | None, str]], frozen=True):
    """The kind that starts soonest, or why none does."""

    image: str | None
    base_image: str | None


class CopyWorkspace(BaseRequest, Call[str], frozen=True):
    workspace: str
    session: str | None = None
    """On the machine that has this one."""


class Start(BaseRequest, Call[str], frozen=True):
    launch: Data


class ServeMcp(BaseRequest, Stream[str], frozen=True):
    """Starts a session for the service's MCP client, and ends with it. The replies are for the person."""

    launch: Data


class Resume(AboutSession, Call[str], frozen=True):
    launch: Data


class Fork(AboutSession, Call[str], frozen=True):
    at: int
    launch: Data
    restore: bool = False


class Describe(AboutSession, Call[SessionSummary], frozen=True):
    pass


class ReadSettings(AboutSession, Call[Data], frozen=True):
    """As the session was last run, with the mode and the model that it ended on."""


class PlanResume(AboutSession, Call[Data], frozen=True):
    """The launch to go on with, under the config of the machine that has the session's folder."""

    config_file: str | None = None


class ReadBodies(AboutSession, Call[dict[int, bytes]], frozen=True):
    seqs: tuple[int, ...]


class ReadEvidence(AboutSession, Call[Evidence], frozen=True):
    seq: int


class Batch(msgspec.Struct, frozen=True):
    events: list[Event]
    is_latest: bool
    """No more had happened yet."""
    machine: str = ""
    """The host name, if it is another machine's session."""


class Follow(AboutSession, Stream[Batch], frozen=True):
    """Its events after this one, each once, until nothing drives the session."""

    after: int = 0
    attach: bool = False
    """A person is there, so the session stays open while it is idle."""


class Submit(AboutSession, Call[None], frozen=True):
    op: Op
    who: str = ""


class FindFiles(AboutSession, Call[list[str]], frozen=True):
    """The best matches for the start of a name, without hidden files."""

    typed: str


class ListWidths(AboutSession, Call[list[Width]], frozen=True):
    n: int


class ApplyCopy(AboutSession, Call[AppliedWork], frozen=True):
    """Merges the work in the session's copy into the original folder. On a conflict nothing changes."""

    revert: bool = False
    """Takes back the latest such merge instead."""


class ReadChanges(AboutSession, Call[tuple[Change, ...]], frozen=True):
    pass


class ListChangedFiles(AboutSession, Call[list[ChangedFile]], frozen=True):
    """Without their diffs."""

    last: int | None = None
    """Later commands do not count."""


class ReadChangedFile(AboutSession, Call[ChangedFile | None], frozen=True):
    path: str
    last: int | None = None


class MarkSeen(AboutSession, Call[None], frozen=True):
    """The person has looked at that version of a `ChangedFile`."""

    path: str
    version: str


class ReadPatch(AboutSession, Stream[PatchPiece], frozen=True):
    all: bool = False
    """With build output and caches."""


class PlanUndo(AboutSession, Call[UndoPlan], frozen=True):
    to: UndoTarget
    force: bool = False


class ApplyUndo(AboutSession, Call[UndoPlan], frozen=True):
    """As the op `Undo`, but also for a session that is not open."""

    to: UndoTarget
    force: bool = False
    shown: UndoPlan | None = None


class Settle(AboutSession, Call[None], frozen=True):
    """Replies once the agent has stopped working."""


class Close(AboutSession, Call[bool], frozen=True):
    """Ends the session and its processes. Replies whether it did."""

    unless_in_use: bool = False
    """That is while the agent works, or someone other than the asker is attached."""


Request = (
    ListSessions
    | ListLive
    | ListAbsent
    | Resolve
    | Search
    | Verify
    | Import
    | Export
    | Prune
    | Judge
    | Examine
    | CheckModel
    | ListModels
    | FindSandbox
    | CopyWorkspace
    | Start
    | ServeMcp
    | Resume
    | Fork
    | Describe
    | ReadSettings
    | PlanResume
    | ReadBodies
    | ReadEvidence
    | Follow
    | Submit
    | FindFiles
    | ListWidths
    | ApplyCopy
    | ReadChanges
    | ListChangedFiles
    | ReadChangedFile
    | MarkSeen
    | ReadPatch
    | PlanUndo
    | ApplyUndo
    | Settle
    | Close
)
