"""Plans an undo on the stored tree, and carries it out so that a kill at any moment can be made good."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cockpit.workspace.entries import Tree
from cockpit.workspace.snapshots.history import History, HistoryRecord, Restored
from cockpit.workspace.snapshots.storage.ledger import Ledger
from cockpit.workspace.snapshots.undo.copies import copies_dir, keep_copies
from cockpit.workspace.snapshots.undo.plan import Planner, PreparedUndo
from cockpit.workspace.snapshots.undo.restore import Restorer
from cockpit.workspace.snapshots.walks import Walker


class Undoer:
    """For use inside `Walker.opened`."""

    def __init__(self, ledger: Ledger, walker: Walker, workspace: Path) -> None:
        self._ledger, self._walker, self._workspace = ledger, walker, workspace

    @contextmanager
    def planner(self, tree: Tree, history: History, copies: str = "") -> Iterator[Planner]:
        """`copies` names the folder for them, if not the undo's own number."""
        ledger, walker = self._ledger, self._walker
        copies = copies or str(1 + sum(isinstance(each, Restored) for each in ledger.history.records))
        folder = copies_dir(ledger.store.root) / ledger.folder.name / copies
        with walker.cursor() as cursor:
            intent = ledger.journal.intent()
            yield Planner(
                tree, history, ledger.store, cursor, walker.git_data, intent, folder, self._workspace
            )

    def carry_out(self, undo: PreparedUndo, record: HistoryRecord | None) -> None:
        ledger = self._ledger
        if undo.copies:
            keep_copies(undo.copies_folder, undo.copies, ledger.store)
        for path in undo.intent.forced:
            if (entry := ledger.tree.get(path)) and entry.is_file and not entry.unsaved:
                ledger.store.flush(entry.content)
        ledger.store.commit()
        ledger.journal.set_intent(undo.intent)
        ledger.journal.flush()
        with self._walker.scanner() as scanner:
            Restorer(scanner, ledger.store).apply(undo.intent.moves)
        # While the intent stands, the walk does not take undo's work for someone else's.
        self._walker.advance()
        ledger.finish_undo(record)
