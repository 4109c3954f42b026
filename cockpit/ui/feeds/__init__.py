"""Where the panes read a session from, live or replayed."""
