"""What Cockpit tells the local sandbox's first process, as JSON."""

from typing import TypedDict


class Plan(TypedDict):
    root: str
    """An empty host folder to build the root on."""
    skeleton: str
    """A host folder whose files, folders and symlinks the root starts with."""
    layers: str
    """A host folder for what commands write to the caches."""
    workspace: str
    home: str
    shared: list[tuple[str, str]]
    """Where to show a host path read-only, and that path."""
    caches: list[str]
    covered: list[str]
    """Paths within those that must look empty."""
    files: dict[str, str]
    """Text files to make, by absolute path."""
    strace: str | None
    own_network: bool
    tmp_size: int
    processes: int | None
    cores: list[int]


class Preview(TypedDict):
    folder: str
    layout: str


class PlannedMount(TypedDict):
    """See `cockpit.workspace.sandbox.mounts`."""

    target: str
    action: str
    source: str
    is_folder: bool
    inode: int | None
    layer: str


class ProcessPlan(TypedDict):
    argv: list[str]
    variables: dict[str, str]
    mounts: list[PlannedMount]
    read_only: bool
    preview: Preview | None
