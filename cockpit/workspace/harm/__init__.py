"""Whether a command's changes need the person: what they lose, sweep away, or open up."""
