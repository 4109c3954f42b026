"""The event log in SQLite, and all that reads it: search, export, import, verify and prune."""

from cockpit.store.audit import audit_record
from cockpit.store.errors import SessionBusy, StoreError
from cockpit.store.pruning import prune
from cockpit.store.query import KINDS, STATES, Hit, Query
from cockpit.store.store import Store
from cockpit.store.summary import SessionSummary
from cockpit.store.verification import Problem, verify
from cockpit.store.writer import SessionWriter

__all__ = [
    "KINDS",
    "STATES",
    "Hit",
    "Problem",
    "Query",
    "SessionBusy",
    "SessionSummary",
    "SessionWriter",
    "Store",
    "StoreError",
    "audit_record",
    "prune",
    "verify",
]
