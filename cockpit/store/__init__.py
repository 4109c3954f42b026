"""The event log in SQLite, and all that reads it: search, export, import, verify and prune."""

from cockpit.store.store import Store

__all__ = ["Store"]
