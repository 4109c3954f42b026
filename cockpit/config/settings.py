"""Every setting, with its default. The names are the keys of the TOML files."""

from typing import Literal

import msgspec

from cockpit.config.rules import Rule
from cockpit.config.steps import Tool
from cockpit.protocol.values import Mode, Network

MB = 1024**2
GB = 1024**3


class Price(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """US dollars for a million tokens."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    model: str | None = None
    base_url: str | None = None
    reasoning: str | None = None
    max_output_tokens: int | None = None
    context_window: int | None = None
    prices: dict[str, Price] = {}

    workspace: str = "."
    allow_broad_workspace: bool = False
    sandbox: Literal["auto", "docker", "local", "host"] = "auto"
    image: str | None = None
    base_image: str | None = None
    timeout: float = 120.0
    memory: int = 4 * GB
    cpus: float = 2.0
    processes: int = 1024
    tmp_size: int = 1 * GB
    pass_env: tuple[str, ...] = ()
    hide: tuple[str, ...] = ()
    mounts: tuple[str, ...] = ()
    network: Network = "off"
    allow_host: tuple[str, ...] = ()

    mode: Mode = "guarded"
    profile: str = "coding"
    default: Literal["ask", "deny"] | None = None
    rules: tuple[Rule, ...] = ()
    shell: Literal["run_command", "native", "none"] = "run_command"
    tools: tuple[Tool, ...] = ()

    max_turns: int = 25
    max_tokens: int | None = None
    max_cost: float | None = None
    max_time: float | None = None

    trace: bool = True
    preview_timeout: float = 15.0
    max_output: int = 64 * MB
    undo_file_size: int = 256 * MB
    undo_storage: int = 10 * GB
    log: str | None = None

    theme: str | None = None
    keys: dict[str, str] = {}
