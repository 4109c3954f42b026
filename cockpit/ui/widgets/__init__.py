"""What more than one pane, screen or dialog draws with."""
