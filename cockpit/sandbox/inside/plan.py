"""What Cockpit tells the local sandbox's first process, as JSON."""

from typing import TypedDict


class Plan(TypedDict):
    root: str
    """An empty host folder to build the root on."""
    workspace: str
    alias: str | None
    """The workspace's own path, if it can exist inside."""
    previews: str
    shared: list[str]
    """Host paths to show read-only, parents first."""
    covered: list[str]
    """Folders within those that must look empty."""
    files: dict[str, str]
    """Text files to make, by absolute path."""
    tracer: str | None
    proxy_socket: str | None
    proxy_port: int
    own_network: bool
    tmp_size: int
    processes: int | None
    cores: list[int]


class Preview(TypedDict):
    name: str
    layout: str


class Launch(TypedDict):
    argv: list[str]
    variables: dict[str, str]
    guards: list[tuple[str, str, int]]
    """Path, action and inode."""
    read_only: bool
    preview: Preview | None
