"""From a key press to an action."""
