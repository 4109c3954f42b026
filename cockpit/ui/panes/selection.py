"""Which command or connection the Commands pane shows."""

from cockpit.state import Command, Connection, SessionState


def awaited(state: SessionState) -> Command | Connection | None:
    """What waits for the person. A connection comes first, as the command behind it is already running."""
    return state.connections[state.waiting_connections[0]] if state.waiting_connections else state.waiting


class Selection:
    """It follows the work until the person picks something else."""

    def __init__(self) -> None:
        self._n: int | None = None
        self._connection: int | None = None

    def follow(self) -> None:
        self._n = self._connection = None

    def pick(self, state: SessionState, record: Command | Connection) -> None:
        self.follow()
        if record is not self.of(state):
            if isinstance(record, Command):
                self._n = record.n
            else:
                self._connection = record.request.id

    def of(self, state: SessionState) -> Command | Connection | None:
        if self._connection in state.waiting_connections:
            return state.connections[self._connection]
        if self._n is not None and self._n <= len(state.commands):
            return state.command(self._n)
        if state.open_commands:
            return awaited(state) or state.running or state.command(state.open_commands[0])
        return awaited(state) or (state.commands[-1] if state.commands else None)
