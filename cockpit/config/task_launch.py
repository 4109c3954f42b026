"""From a task, or a stored session, to what a session starts with.

A task's own workspace is only ever copied. What a task from elsewhere could do without asking, through
its check, its decisions or the sandbox's home, waits until it is trusted.
"""

import os
import shlex
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import msgspec

from cockpit.config import Settings, Task, load_settings, load_task, scratch_copy
from cockpit.config.launch import Launch
from cockpit.config.layers import workspace_as_typed
from cockpit.config.scratch import copy_into
from cockpit.protocol.errors import UsageError

DEFAULT_DEMO = "fix-failing-test"
Options = Mapping[str, object]


def task_launch(
    task: Task, options: Options, *, config_file: Path | None = None, attended: bool = True
) -> Launch:
    """A task with a workspace runs on a copy: in the `workspace` option if that folder is empty, in a
    scratch folder if there is no such option. Any other folder is worked in as it is."""
    settings, _, notices = load_settings(options, config_file=config_file, task=task, screen=attended)
    named = options.get("workspace") is not None
    on_a_copy = task.workspace is not None and not (named and os.listdir(settings.workspace))
    if not task.trusted:
        _refuse_an_unconfined_check(task, settings)
        if task.git:
            notices += (f"{_untrusted(task)}, so its copy is not made a repository. {_how_to_trust(task)}",)
        if task.home:
            notices += (f"{_untrusted(task)}, so its [home] files are ignored. {_how_to_trust(task)}",)
    if on_a_copy and named:
        copy_into(task, Path(settings.workspace))
    elif on_a_copy:
        settings = msgspec.structs.replace(settings, workspace=str(scratch_copy(task)))
    return Launch(
        settings,
        message=task.instruction,
        title=task.name,
        attended=attended,
        notices=notices,
        check=task.check,
        home_files=task.home if task.trusted else {},
        typed_workspace=workspace_as_typed(options),
    )


def demo_launch(
    name: str | None = None,
    options: Options | None = None,
    *,
    config_file: Path | None = None,
    attended: bool = True,
) -> Launch:
    """A task played by its script. The script was written for the task's workspace and for no other."""
    task = demo_task(name)
    given = {key: value for key, value in (options or {}).items() if value is not None}
    if "workspace" in given and os.listdir(load_settings(given).settings.workspace):
        raise UsageError("The demo changes and deletes files. Give --workspace an empty folder, or omit it.")
    defaults: dict[str, object] = {"model": f"script:{task.script}"}
    if config_file is None:
        # The user's usual mode or sandbox could hide what the demo is there to show.
        mode = "review" if task.name == DEFAULT_DEMO else "guarded"
        shown = {"mode": mode, "sandbox": "local" if sys.platform == "linux" else "auto"}
        defaults |= {key: value for key, value in shown.items() if key not in task.settings.values}
    launch = task_launch(task, defaults | given, config_file=config_file, attended=attended)
    if attended or "model" in given or not task.decisions:
        return launch
    if not task.trusted:
        notice = f"{_untrusted(task)}, so its decisions are ignored. {_how_to_trust(task)}"
        return replace(launch, notices=(*launch.notices, notice))
    return replace(launch, decisions=task.decisions)


def demo_task(name: str | None) -> Task:
    task = load_task(name or DEFAULT_DEMO)
    if not task.script or not task.workspace:
        raise UsageError(f"{name!r} is not a task with a script and a workspace. `cockpit tasks` lists some.")
    return task


def continuation(
    stored: Settings,
    options: Options,
    *,
    config_file: Path | None = None,
    message: str = "",
    attended: bool = True,
) -> Launch:
    """For a resume or a fork: the session's own settings under the options."""
    settings, _, notices = load_settings(options, config_file=config_file, base=stored)
    return Launch(
        settings,
        message=message,
        attended=attended,
        notices=notices,
        typed_workspace=workspace_as_typed(options),
    )


def _refuse_an_unconfined_check(task: Task, settings: Settings) -> None:
    """Nobody approves a check, and only a sandbox makes it harmless. Leaving it out would fake a success."""
    if task.check and settings.sandbox == "host":
        raise UsageError(f"{_untrusted(task)}, so its check cannot run on the host. {_how_to_trust(task)}")


def _untrusted(task: Task) -> str:
    return f"{task.settings.origin} is not trusted"


def _how_to_trust(task: Task) -> str:
    return f"Read it, then run `cockpit trust {shlex.quote(task.settings.origin)}`."
