"""Colours, and the choice among them."""
