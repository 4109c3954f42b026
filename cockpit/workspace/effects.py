"""What a command did: its trace, its changes, the findings in them, and the checkpoints that take it back."""

from cockpit.workspace.findings.rules import find, hidden_paths_tried
from cockpit.workspace.places import (
    as_recorded,
    host_of,
    in_workspace,
    is_cache,
    is_loopback,
    is_own_probe,
    leaves_machine,
    place_of,
)
from cockpit.workspace.snapshots.changes.describe import is_incidental
from cockpit.workspace.snapshots.changes.summary import harm, listed, summarise
from cockpit.workspace.snapshots.checkpoints import Checkpoints, UndoConflict
from cockpit.workspace.snapshots.preview import preview_gaps
from cockpit.workspace.trace.accesses import LOOKUP, PROXIED
from cockpit.workspace.trace.parser import TraceParser
from cockpit.workspace.trace.writes import WriteLog

__all__ = [
    "LOOKUP",
    "PROXIED",
    "Checkpoints",
    "TraceParser",
    "UndoConflict",
    "WriteLog",
    "as_recorded",
    "find",
    "harm",
    "hidden_paths_tried",
    "host_of",
    "in_workspace",
    "is_cache",
    "is_incidental",
    "is_loopback",
    "is_own_probe",
    "leaves_machine",
    "listed",
    "place_of",
    "preview_gaps",
    "summarise",
]
