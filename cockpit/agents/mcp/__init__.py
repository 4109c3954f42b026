"""Cockpit's tools over the Model Context Protocol: `server` speaks it, and `desk` takes the calls."""
