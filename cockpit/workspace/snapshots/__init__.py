"""The workspace before and after each command, and whose each change is. Start at `checkpoints.py`."""
