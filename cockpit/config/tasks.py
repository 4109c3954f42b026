"""A task: an instruction, with the settings, workspace and check that go with it.

A task folder holds `task.toml`, and may hold `workspace/` and `script.toml`. Those names are fixed and
never followed as symlinks, so that a task from elsewhere cannot point at the person's own files.
"""

import os
import re
from pathlib import Path, PurePosixPath
from typing import Literal

import msgspec

from cockpit.config.layers import Layer, absolute, table_layer
from cockpit.config.schema import convert, nearest
from cockpit.config.settings import Settings
from cockpit.config.toml_file import decode_text, parse_toml, read_bytes
from cockpit.config.trust import is_trusted
from cockpit.protocol.errors import UsageError
from cockpit.system.paths import shipped

TASK_FILE = "task.toml"


class ScriptedDecision(msgspec.Struct, frozen=True):
    """Stands in for the person when the demo runs without a terminal."""

    command: str
    """A glob over the command's text."""
    approve: bool
    reason: str = ""


class Repository(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The copy becomes a git repository with one commit, as a wheel or a zip cannot carry one."""

    ignored: tuple[str, ...] = ()
    """Patterns, as in `.gitignore`."""
    untracked: tuple[str, ...] = ()
    """Paths to leave out of the commit."""


class Task(msgspec.Struct, frozen=True):
    name: str
    """Empty for a task that was typed as a sentence."""
    instruction: str
    settings: Layer = msgspec.field(default_factory=lambda: Layer("the task", {}))
    workspace: Path | None = None
    """The original, which a session never works in: see `scratch_copy`."""
    check: str = ""
    script: Path | None = None
    decisions: tuple[ScriptedDecision, ...] = ()
    summary: str = ""
    links: dict[str, str] = {}
    home: dict[str, str] = {}
    git: Repository | None = None

    @property
    def trusted(self) -> bool:
        return self.settings.trusted


class _TaskFile(msgspec.Struct, forbid_unknown_fields=True):
    instruction: str
    """What the agent is told."""
    version: Literal[1] = 1
    summary: str = ""
    """One line for `cockpit tasks`."""
    check: str = ""
    """A shell command that runs in the sandbox once the agent is done."""
    settings: Settings = msgspec.field(default_factory=Settings)
    decisions: tuple[ScriptedDecision, ...] = ()
    links: dict[str, str] = {}
    """Symlinks to make in the copy, by path, as a wheel or a zip cannot carry them."""
    home: dict[str, str] = {}
    """Files to put in the sandbox's scratch home, by path."""
    git: Repository | None = None


def sample_names() -> list[str]:
    return sorted(path.parent.name for path in shipped("sample_tasks").glob(f"*/{TASK_FILE}"))


def sample_tasks() -> list[Task]:
    return [load_task(name) for name in sample_names()]


def load_task(text: str | Path) -> Task:
    """A sample's name, a task file or folder, a file of text, or else a sentence."""
    if text in sample_names():
        path = shipped("sample_tasks") / text / TASK_FILE
        return parse_task(path, read_bytes(path), trusted=True)
    if not str(text).strip():
        raise UsageError("The task is empty. Say what to do, or see `cockpit tasks`.")
    path = absolute(text)
    if os.path.lexists(path / TASK_FILE):
        path /= TASK_FILE
    elif not os.path.lexists(path) or os.path.isdir(path):
        _refuse_a_mistyped_name(str(text), path)
        return Task("", str(text))
    content = read_bytes(path, foreign=True)
    if path.suffix.lower() == ".toml":
        return parse_task(path, content, trusted=is_trusted(path, content))
    return Task(path.stem, _instruction(decode_text(content, path), path))


def parse_task(path: Path, content: bytes, *, trusted: bool) -> Task:
    data = parse_toml(content, path)
    if misplaced := data.keys() & set(Settings.__struct_fields__):
        raise UsageError(f"{path}: `{min(misplaced)}` is a setting. Put it under [settings].")
    file = convert(data, _TaskFile, str(path))
    for inside in (*file.links, *file.home):
        parts = PurePosixPath(inside).parts
        if not parts or inside.startswith("/") or ".." in parts or "\0" in inside:
            raise UsageError(f"{path}: {inside!r} must be a relative path without `..`.")
    is_folder = path.name == TASK_FILE
    return Task(
        name=path.parent.name if is_folder else path.stem,
        instruction=_instruction(file.instruction, path),
        settings=table_layer(path, data.get("settings", {}), file.settings, trusted=trusted),
        workspace=_beside(path, "workspace") if is_folder else None,
        check=file.check.strip(),
        script=_beside(path, "script.toml") if is_folder else None,
        decisions=file.decisions,
        summary=file.summary,
        links=file.links,
        home=file.home,
        git=file.git,
    )


def _instruction(text: str, path: Path) -> str:
    if not text.strip() or "\0" in text:
        raise UsageError(f"{path} has no instruction. Write in it what the agent should do.")
    return text.strip()


def _beside(task_file: Path, name: str) -> Path | None:
    path = task_file.parent / name
    if path.is_symlink() or (path.exists() and not (path.is_file() if path.suffix else path.is_dir())):
        raise UsageError(f"{path} is a symlink or a special file. Put the thing itself there.")
    return path if path.exists() else None


def _refuse_a_mistyped_name(text: str, path: Path) -> None:
    """Taken for a sentence, it would set an agent to work on the current folder."""
    if re.search(r"\s", text) or "://" in text:
        return
    if "/" in text or text == "." or path.suffix.lower() in (".toml", ".md", ".txt"):
        wrong = f"has no {TASK_FILE}" if os.path.isdir(path) else "does not exist"
        raise UsageError(f"The task {path} {wrong}. Check the path, or give the task as a sentence.")
    if close := nearest(text, sample_names(), cutoff=0.8):
        raise UsageError(f"No sample task is named {text!r}. Did you mean {close}?")
