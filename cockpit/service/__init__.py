"""Hosts sessions, and serves `Client`: in process, on unix sockets, and on standard input and output."""
