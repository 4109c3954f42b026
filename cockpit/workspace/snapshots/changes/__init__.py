"""The difference between two snapshots, as a person reads it."""
