"""Where Cockpit keeps things."""

import os
from pathlib import Path

import platformdirs

# Red Hat's Cockpit owns the name "cockpit" in these folders.
_APP = "agent-cockpit"


def _home() -> Path | None:
    home = os.environ.get("COCKPIT_HOME")
    return Path(home).expanduser().absolute() if home else None


def config_dir() -> Path:
    return _home() or platformdirs.user_config_path(_APP)


def data_dir() -> Path:
    return _home() or platformdirs.user_data_path(_APP)


def user_config_file() -> Path:
    return config_dir() / "config.toml"


def scratch_dir() -> Path:
    """Copies of tasks' workspaces, which `cockpit prune` removes with their sessions."""
    return data_dir() / "scratch"


def store_path() -> Path:
    return data_dir() / "sessions.db"


def faults_log() -> Path:
    return data_dir() / "faults.log"


def checkpoints_dir() -> Path:
    return data_dir() / "checkpoints"


def shipped(name: str) -> Path:
    """A top-level folder of the project, which a wheel carries inside the package."""
    package = Path(__file__).parent.parent
    in_wheel = package / "_shipped" / name
    return in_wheel if in_wheel.is_dir() else package.parent / name
