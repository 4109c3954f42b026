"""What a command did: its trace, its changes, the findings in them, and the checkpoints that take it back."""

from cockpit.workspace.entries import Tree, spell
from cockpit.workspace.findings.needs import Shortfall, shortfall
from cockpit.workspace.findings.rules import background_harm, find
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
from cockpit.workspace.snapshots.changes.describe import foreseen, is_incidental
from cockpit.workspace.snapshots.changes.session import SessionChanges
from cockpit.workspace.snapshots.changes.summary import harm, listed, summarise
from cockpit.workspace.snapshots.checkpoints import Checkpoints, UndoConflict
from cockpit.workspace.snapshots.finder import FileFinder, read_plain_file
from cockpit.workspace.snapshots.merging import Work
from cockpit.workspace.snapshots.preview import preview_gaps
from cockpit.workspace.snapshots.rescue import Rescuer
from cockpit.workspace.snapshots.storage.prune import Pruner, Sweep
from cockpit.workspace.snapshots.trials import Verdict
from cockpit.workspace.snapshots.undo.copies import copies_dir
from cockpit.workspace.trace.accesses import LOOKUP, PROXIED
from cockpit.workspace.trace.parser import TraceParser
from cockpit.workspace.trace.writes import WriteLog

__all__ = [
    "LOOKUP",
    "PROXIED",
    "Checkpoints",
    "FileFinder",
    "Pruner",
    "Rescuer",
    "SessionChanges",
    "Shortfall",
    "Sweep",
    "TraceParser",
    "Tree",
    "UndoConflict",
    "Verdict",
    "Work",
    "WriteLog",
    "as_recorded",
    "background_harm",
    "copies_dir",
    "find",
    "foreseen",
    "harm",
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
    "read_plain_file",
    "shortfall",
    "spell",
    "summarise",
]
