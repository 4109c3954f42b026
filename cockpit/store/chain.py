"""The hash chains: one through each session's events and bodies, one through the ledger of sessions."""

import hashlib
import sqlite3
from typing import Literal


def origin(session: str) -> bytes:
    return hashlib.sha256(session.encode()).digest()


def link(previous: bytes, data: bytes, body: bytes) -> bytes:
    digest = hashlib.sha256(previous + len(data).to_bytes(8))
    digest.update(data)
    digest.update(body)
    return digest.digest()


def enter_in_ledger(db: sqlite3.Connection, action: Literal["created", "pruned"], session: str) -> None:
    last = db.execute("SELECT CAST(digest AS BLOB) FROM ledger ORDER BY entry DESC LIMIT 1").fetchone()
    digest = link(last[0] if last else b"", action.encode(), session.encode())
    db.execute("INSERT INTO ledger (action, session, digest) VALUES (?, ?, ?)", (action, session, digest))
