"""The screens around the four panes: agents, past sessions, replay, search and small questions."""
