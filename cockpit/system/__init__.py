"""Plain helpers for paths, processes and tasks, which know nothing of sessions."""
