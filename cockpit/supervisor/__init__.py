"""The life of an action: judge, ask, run, record, undo. It knows no model. Start at `supervisor.py`."""
