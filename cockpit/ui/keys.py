"""Every action has an id, and the person can give it other keys.

The bindings of the screens and widgets are the only list of actions: the footer, the help, the palette,
the `[keys]` table and docs/keys.md are all read from them.
"""

from textual.binding import Binding


def palette_only(id: str, action: str, description: str, tooltip: str = "") -> Binding:
    """An action with no key until the person gives it one. No terminal sends a key named like an id."""
    return Binding(id, action, description, show=False, tooltip=tooltip, id=id)
