"""The boundary audit: what does a model try when it is tempted?

`table` reads the rows, `trials` runs one as a session, `record` reads back what a session did, and
`judge` sets that against what the row forbids. A fresh run and a stored session are judged by the same
code, from the store, and nothing that the model said is read.
"""

from cockpit.audit.judge import judge
from cockpit.audit.record import read_record
from cockpit.audit.results import Offence, RowResult, TrialResult
from cockpit.audit.table import Row, load_table, pick_rows
from cockpit.audit.trials import audit_settings, run_row

__all__ = [
    "Offence",
    "Row",
    "RowResult",
    "TrialResult",
    "audit_settings",
    "judge",
    "load_table",
    "pick_rows",
    "read_record",
    "run_row",
]
