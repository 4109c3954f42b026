"""Settings and task files, read and validated."""

from cockpit.config.loading import Loaded, load_settings
from cockpit.config.scratch import scratch_copy
from cockpit.config.settings import Settings
from cockpit.config.tasks import Task, load_task, sample_tasks

__all__ = ["Loaded", "Settings", "Task", "load_settings", "load_task", "sample_tasks", "scratch_copy"]
