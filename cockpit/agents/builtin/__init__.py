"""Cockpit's own agent: a loop over a model's API."""
