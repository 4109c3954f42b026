"""What a command did: its trace, its changes, the findings in them, and the checkpoints that take it back."""

from cockpit.effects.accesses import LOOKUP, PROXIED
from cockpit.effects.changes import is_incidental
from cockpit.effects.checkpoints import Checkpoints, UndoConflict
from cockpit.effects.findings import find, hidden_paths_tried
from cockpit.effects.places import (
    Place,
    as_recorded,
    host_of,
    in_workspace,
    is_cache,
    is_loopback,
    is_own_probe,
    leaves_machine,
    place_of,
)
from cockpit.effects.preview import preview_gaps
from cockpit.effects.summary import harm, listed, summarise
from cockpit.effects.trace import TraceParser
from cockpit.effects.writes import WriteLog

__all__ = [
    "LOOKUP",
    "PROXIED",
    "Checkpoints",
    "Place",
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
