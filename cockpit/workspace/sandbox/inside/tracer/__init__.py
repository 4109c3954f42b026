"""Cockpit's own tracer, which needs no ptrace. It also runs on an image's Python, from 3.8 on."""
