"""Which folder a copy was made of. The note lies beside the copy, where no command can change it."""

import os
from pathlib import Path

from cockpit.system import paths


def copies_folder() -> Path:
    return paths.data_dir().resolve() / "copies"


def note_original(copy: Path, original: str) -> None:
    Path(f"{copy}.original").write_bytes(os.fsencode(original))


def original_of(workspace: str) -> str:
    """Empty if it is no copy."""
    note = Path(f"{workspace}.original")
    return os.fsdecode(note.read_bytes()) if note.parent == copies_folder() and note.is_file() else ""
