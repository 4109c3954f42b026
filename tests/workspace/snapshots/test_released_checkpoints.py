"""Checkpoints as released versions wrote them. Add one for each new format, and never remake one.

Each numbered one holds a workspace and a session of two commands, the second of which was undone. From
version 2, a background process of the first also deleted a file that is stored in pieces.
"""

import subprocess
from pathlib import Path

import pytest

from cockpit.workspace.snapshots.storage.journal import VERSION
from tests.support.workspaces import Workspace

FIXTURES = Path(__file__).parents[2] / "fixtures"


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_an_old_sessions_undo_still_works(tmp_path, version):
    subprocess.run(["tar", "-xpzf", FIXTURES / f"checkpoints-v{version}.tar.gz"], cwd=tmp_path, check=True)
    workspace = Workspace(tmp_path)
    workspace.checkpoints.undo(None)
    assert workspace.read("made") == "made\nmore\n"
    workspace.checkpoints.undo(1)
    assert workspace.picture() == {
        "notes.txt": ("0o100644", b"mine\n"),
        "run": ("0o100755", b"old\n"),
        "link": ("0o120777", "notes.txt"),
        "empty": ("0o40755", None),
        **({"large": ("0o100644", b"large\n" * 50_000)} if version > 1 else {}),
    }


def test_an_old_reviewed_sessions_undo_still_works(tmp_path):
    """An edit was kept, a deletion discarded and another applied. Then a hunk of the edit was taken back."""
    subprocess.run(["tar", "-xpzf", FIXTURES / "checkpoints-v2-reviewed.tar.gz"], cwd=tmp_path, check=True)
    workspace = Workspace(tmp_path)
    trials = workspace.checkpoints.trials
    assert [(each.n, trials.was_applied(each.n)) for each in trials.harmful()] == [(2, False), (3, True)]
    workspace.checkpoints.undo(None)
    assert "two" in workspace.read("code.py")
    workspace.checkpoints.undo(1)
    assert {path: contents for path, (_, contents) in workspace.picture().items()} == {
        "notes.txt": b"mine\n",
        "draft.txt": b"draft\n",
        "code.py": b"".join(b"%d\n" % line for line in range(1, 31)),
    }
