"""The screen that a person supervises from. Its widgets draw a session's state and send ops."""

from cockpit.ui.panes.panes import Panes

__all__ = ["Panes"]
