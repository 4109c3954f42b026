"""Plans an undo and carries it out."""
