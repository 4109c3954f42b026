"""The event log in SQLite, and all that reads it: search, export, import, verify and prune."""

from cockpit.store.audit import audit_record
from cockpit.store.errors import SessionBusy, StoreError
from cockpit.store.exporting import FORMATS, export
from cockpit.store.formats.event_lines import event_line
from cockpit.store.importing import import_file, load_recording
from cockpit.store.recording import Recording
from cockpit.store.store import Store
from cockpit.store.verification import Problem, verify
from cockpit.store.writer import SessionWriter

__all__ = [
    "FORMATS",
    "Problem",
    "Recording",
    "SessionBusy",
    "SessionWriter",
    "Store",
    "StoreError",
    "audit_record",
    "event_line",
    "export",
    "import_file",
    "load_recording",
    "verify",
]
