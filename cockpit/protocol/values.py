"""The plain values that ops and events carry.

These are stored, so a field is never renamed or removed, and a new one needs a default.
Every string is valid Unicode: bytes of a file name that are not are spelled as `\\xNN`.
"""

from typing import Literal

import msgspec

Mode = Literal["manual", "guarded", "effects", "review", "auto"]
SandboxKind = Literal["docker", "local", "host"]
Network = Literal["off", "ask", "on"]
Verdict = Literal["allow", "ask", "deny"]
Claim = Literal["read", "write", "network"]
DecidedBy = Literal["policy", "preview", "mode", "user", "headless"]
EndState = Literal["finished", "denied", "not_run", "killed", "timed_out", "interrupted"]
CommandState = Literal["queued", "waiting", "running"] | EndState
RuleKind = Literal["command", "changes_by", "changes_in"]
"""A command that runs unasked; one whose changes `review` does not hold; a kind of change in a folder."""
Scope = Literal["once", "session", "always"]
Level = Literal["info", "warning", "error"]
Source = Literal["agent", "policy", "sandbox", "network", "effects", "cockpit"]
Status = Literal["starting", "idle", "working", "stopped", "paused", "failed"]
PauseCause = Literal[
    "turns", "tokens", "cost", "time", "repetition", "preview_mismatch", "steers_host", "background"
]
Stop = Literal["done", "calls", "continue", "cut_off", "refusal"]
ChangeKind = Literal["created", "modified", "deleted"]
ChangeGroup = Literal["build", "cache", "git"]
Doubt = Literal["untraced", "shared", "unwatched"]
"""Why a change's author is not known. `untraced`: it happened while the command ran, with no trace to tell.
`shared`: someone else seems to have written the file too. `unwatched`: it may as well be anyone's."""
AccessKind = Literal["read", "write", "exec", "connect", "probe", "signal"]
TraceStatus = Literal["complete", "cut_short", "not_traced"]
NeedKind = Literal["network", "secret", "read", "write"]
FindingKind = Literal[
    "claim_mismatch",
    "outside_workspace",
    "network",
    "secret",
    "preview_mismatch",
    "steers_host",
    "not_undoable",
    "background_harm",
]


class Value(msgspec.Struct, frozen=True, gc=False):
    """Immutable and free of cycles, so the garbage collector need not visit a long session."""


class Usage(Value, frozen=True):
    input_tokens: int = 0
    """Includes the cached tokens, whichever way the API counts them."""
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cache_write_1h_tokens: int = 0
    """Those of the written ones that are kept for an hour, at a higher price."""


class Budget(Value, frozen=True):
    turns: int = 25
    tokens: int | None = None
    cost: float | None = None
    seconds: float | None = None


class ToolCall(Value, frozen=True):
    id: str
    name: str
    arguments: str
    """JSON text, as the model wrote it."""
    error: str = ""
    """Why the call must not run, such as a reply that was cut off."""


class PlanStep(Value, frozen=True):
    text: str
    status: Literal["pending", "in_progress", "completed"] = "pending"


class Judgement(Value, frozen=True):
    verdict: Verdict
    reason: str
    part: str = ""
    """The piece of the command that caused the verdict."""
    span: tuple[int, int] = (0, 0)
    """Where that piece stands in the command, in characters."""
    rule: str = ""
    """The pattern of the rule that decided, if one did."""
    read_only: bool = False
    """Allowed because it only reads, so it can run on the read-only view."""
    insists: bool = False
    """Asks because a rule says so, which a harmless preview does not override."""
    may_steer: bool = False
    """Allowed by a rule, but it could write what the host runs later, so a preview is to check that first."""
    steers_by_rule: bool = False
    """It writes what the host runs later, and a rule that spells that out allows it."""
    irreversible: str = ""
    """Why a review afterwards would come too late, as for a push. In `review` it then asks first."""


class Grant(Value, frozen=True):
    kind: RuleKind | Literal["host"]
    pattern: str
    scope: Literal["session", "always"]


class Width(Value, frozen=True):
    """One way to always allow the like of what waits."""

    name: str
    kind: RuleKind
    rules: tuple[str, ...]
    through: tuple[int, ...]
    """The other commands that have asked, and would not have with these rules."""


class AttachedFile(Value, frozen=True):
    path: str
    text: str


class AppliedWork(Value, frozen=True):
    """What was brought from a copy into its original folder, or taken out of it again."""

    folder: str
    session: str = ""
    """The one that records it there, if anything changed."""
    changes: tuple["Change", ...] = ()
    left_out: tuple[str, ...] = ()
    """What holds the build output and git's data that stay in the copy."""


class Need(Value, frozen=True):
    """Something that the sandbox kept from a command, and that the person can allow for the live session."""

    kind: NeedKind
    target: str = ""
    """An absolute path on this machine; for the network, the host if it is known."""


class Limits(Value, frozen=True):
    cpus: float
    memory: int
    processes: int
    tmp: int


class SandboxInfo(Value, frozen=True):
    kind: SandboxKind
    network: Network
    workspace_paths: tuple[str, ...]
    """Where commands see the workspace; they start in the first."""
    home: str
    limits: Limits | None = None
    enforcement: str = ""
    """What holds the limits, such as "cgroup" or "rlimits and a watchdog"."""
    image: str = ""
    traced: bool = False
    caveats: tuple[str, ...] = ()
    """What does not work here, a sentence each, for the person and the model."""
    git_paths: tuple[str, ...] = ()
    """Git's data outside the workspace, which commands may write to and undo covers."""
    cache_paths: tuple[str, ...] = ()
    """The user's package caches. What commands write there stays in the sandbox."""


class BackgroundJob(Value, frozen=True):
    pid: int
    command: str
    started_by: int | None = None


class Sample(Value, frozen=True):
    cpu: float
    """Cores in use."""
    memory: int
    processes: int
    background: tuple[BackgroundJob, ...] = ()
    ports: tuple[int, ...] = ()
    """The TCP ports of the loopback on which commands listen."""


class Change(Value, frozen=True):
    path: str
    """Relative to the workspace."""
    change: ChangeKind
    kind: Literal["file", "folder", "symlink", "other"] = "file"
    size: int = 0
    added: int = 0
    removed: int = 0
    preexisting: bool = False
    """It was here before the session, or someone other than the agent made it."""
    meanwhile: bool = False
    """The trace does not explain it, so it may be the person's own edit."""
    diff: str = ""
    """A unified diff, or a remark such as "binary file". Empty in a summary."""
    unsaved: str = ""
    """Why undo cannot put back what was here, if it cannot."""
    group: ChangeGroup | None = None
    """Set for what a tool keeps by itself, which is shown in one line, after the content."""
    root: str = ""
    """With a `group`: what holds it, such as `target/` or `.git/`."""
    background: bool = False
    """It changed after the command had ended, while a process of the command lived on."""
    doubt: Doubt | None = None


class ChangedFile(Value, frozen=True):
    """All that a session has done to one path."""

    change: Change
    commands: tuple[int, ...]
    version: str
    """Another one means that the change reads differently."""
    is_new: bool = True
    """The person has not looked at this version."""
    new_hunks: tuple[int, ...] = ()
    """Those of the diff that they have seen in no version. They count from 1."""


class PatchPiece(Value, frozen=True):
    data: bytes = b""
    missing: dict[str, str] = {}
    """By path, why the patch lacks a file."""
    remarks: dict[str, str] = {}
    build: tuple[str, ...] = ()
    """What holds the build output that is left out."""


class FoldedChanges(Value, frozen=True):
    """All the changes of one group."""

    group: ChangeGroup
    roots: tuple[str, ...]
    created: int = 0
    modified: int = 0
    deleted: int = 0


class ChangeSummary(Value, frozen=True):
    headline: str = ""
    """Such as "deletes 15 files, among them notes.txt, which was here before this session"."""
    created: int = 0
    modified: int = 0
    deleted: int = 0
    added: int = 0
    removed: int = 0
    notable: tuple[Change, ...] = ()
    """The few that matter most, the person's own files first."""
    folded: tuple[FoldedChanges, ...] = ()
    """Build output and git's bookkeeping, which the counts and `notable` leave out."""


class Finding(Value, frozen=True):
    kind: FindingKind
    detail: str


class Harm(Value, frozen=True):
    """Why a command's changes wait for the person in `review` mode."""

    kind: Literal["loss", "sweeping", "permissions", "finding"]
    detail: str
    """Such as "deletes notes.txt, which is yours and is not in git"."""


class Access(Value, frozen=True):
    kind: AccessKind
    target: str
    """An absolute path in the sandbox, "host:port", or a pid."""
    call: str = ""
    error: str = ""
    """The errno name, if the attempt failed."""
    program: str = ""
    routine: bool = False
    """Library and interpreter noise, which the screen folds away."""
    in_passing: bool = False
    """The program came across the path, as `grep -r` does; the command did not name it."""


class Trace(Value, frozen=True):
    accesses: tuple[Access, ...] = ()
    complete: bool = True
    outlived: bool = False
    """A process was still running when the command ended. What it did from then on is not here."""


class Evidence(Value, frozen=True):
    """All that is known of a run or a preview. It can be large, so it travels as an event's body."""

    changes: tuple[Change, ...] = ()
    trace: Trace | None = None
    refused_config: tuple[str, ...] = ()
    """Keys of git's config that the command set to a program, and that were not saved."""


class Part(Value, frozen=True):
    """What an undo takes back, keeping all else: a command, a file or folder, or a hunk of a file."""

    command: int = 0
    path: str = ""
    hunk: int = 0
    """In the session's diff of the path, from 1."""
    version: str = ""
    """Of the `ChangedFile` in which the person picked the hunk."""


UndoTarget = int | Part | None
"""A number is that command and all later ones. None is the latest undo."""


class UndoStep(Value, frozen=True):
    path: str
    action: Literal["restore", "remove"]
    group: ChangeGroup | None = None
    root: str = ""
    """As in `Change`."""
    merges: bool = False
    """Other changes to the file are kept."""


class UndoObstacle(Value, frozen=True):
    path: str
    why: str


class UndoPlan(Value, frozen=True):
    commands: tuple[int, ...]
    """The commands whose changes go away, or come back when an undo is itself undone."""
    steps: tuple[UndoStep, ...] = ()
    conflicts: tuple[UndoObstacle, ...] = ()
    """Changed since by someone else. Nothing is applied unless forced."""
    lost: tuple[UndoObstacle, ...] = ()
    """Cannot be put back, even by force, so left as they are."""
    unsure: tuple[UndoObstacle, ...] = ()
    """Perhaps someone else's changes, so left as they are unless forced."""
    kept: tuple[UndoObstacle, ...] = ()
    """Rightly left, as someone else's or needed for their work."""
    copies: str = ""
    """The folder that gets copies of what is replaced or removed, if any are made."""
    untraced: bool = False
    """Some of the steps take back changes that no trace shows to be the commands'."""
    stops: tuple[int, ...] = ()
    """The commands whose background processes are ended first."""
    part: str = ""
    """In words, if it is about a `Part`."""


class SessionSummary(Value, frozen=True):
    id: str
    title: str
    started: float
    updated: float
    workspace: str
    model: str
    outcome: str
    """Live: `waiting` or its status. Over: `done`, `passed`, `check failed`, `failed`, `stopped`,
    `paused`, `crashed`, or `imported` when the source does not say."""
    commands: int
    tokens: int
    cost: float | None
    findings: int
    live: bool
    imported: bool
    applied_from: str = ""
