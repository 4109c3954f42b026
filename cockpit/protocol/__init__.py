"""Ops, events and the values in them: plain data that any front end can speak."""
