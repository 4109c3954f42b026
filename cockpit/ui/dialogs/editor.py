"""Hands a text to the person's own editor. The agents go on working meanwhile."""

import asyncio
import os
import shlex
import tempfile
from pathlib import Path
from typing import Any

from textual.app import App, SuspendNotSupported

from cockpit.protocol.errors import CockpitError


def editor_command() -> list[str]:
    written = os.environ.get("VISUAL", "").strip() or os.environ.get("EDITOR", "").strip()
    if not written:
        raise CockpitError("No editor is set. Set EDITOR, for example to nano, before starting Cockpit.")
    try:
        return shlex.split(written)
    except ValueError as error:
        raise CockpitError(f"The editor {written!r} is not a command: {error}. Fix EDITOR.") from None


async def edited(text: str, editor: list[str], name: str = "command.sh") -> str:
    with tempfile.TemporaryDirectory(prefix="cockpit-edit-") as folder:
        path = Path(folder, name)
        path.write_bytes(f"{text}\n".encode())
        try:
            # Not in the workspace, where the agent could have left settings that an editor runs.
            process = await asyncio.create_subprocess_exec(*editor, path, cwd=folder)
            if code := await process.wait():
                raise CockpitError(f"{editor[0]} exited with {code}, so the {path.stem} is unchanged.")
            return path.read_bytes().decode("utf-8-sig", errors="replace").removesuffix("\n")
        except OSError as error:
            raise CockpitError(f"Cannot edit with {editor[0]}: {error.strerror}. Check EDITOR.") from None


async def edit_outside(app: App[Any], text: str, name: str = "command.sh") -> str:
    editor = editor_command()
    try:
        # The batch keeps frames off the terminal while the editor has it.
        with app.batch_update(), app.suspend():
            # An exception would skip the end of `suspend`, which takes the terminal back.
            (outcome,) = await asyncio.gather(edited(text, editor, name), return_exceptions=True)
    except SuspendNotSupported:
        raise CockpitError("This terminal cannot be handed to an editor. Edit it here.") from None
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome
