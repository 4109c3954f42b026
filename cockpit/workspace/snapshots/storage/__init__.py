"""Snapshots on disk: contents stored once, and a journal for each session."""
