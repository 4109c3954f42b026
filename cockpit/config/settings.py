"""Every setting, with its default. The names are the keys of the TOML files."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from cockpit.config.quantities import GB, KB, MB
from cockpit.config.schema import DURATION, SIZE
from cockpit.protocol.values import Mode, Network, Verdict

Count = Annotated[int, Meta(gt=0)]
Dollars = Annotated[float, Meta(ge=0)]
Seconds = Annotated[float, Meta(gt=0, extra=DURATION)]
Size = Annotated[int, Meta(ge=KB, extra=SIZE)]


class Rule(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    verdict: Verdict
    command: str
    """A program and its arguments, such as `git push`."""
    reason: str = ""
    examples: tuple[str, ...] = ()
    counter_examples: tuple[str, ...] = ()
    workspace_only: bool = False
    """The rule matches only if every path that the command names is in the workspace."""


class Parameter(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    type: Literal["string", "integer", "number", "boolean"] = "string"
    description: str = ""
    choices: tuple[str, ...] = ()


class Step(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    command: str
    """A template in which `{name}` stands for a parameter, always as one argument."""
    description: str = ""
    parameters: dict[str, Parameter] = {}
    requires: tuple[str, ...] = ()
    ask: bool = False


class Tool(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A named tool with declared steps."""

    name: str
    steps: tuple[Step, ...]
    description: str = ""


class Price(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """US dollars for a million tokens."""

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None


class Server(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    base_url: str
    api_key_env: str = ""
    """The variable that holds its key. Without one it is sent none."""
    api: Literal["chat", "openai", "anthropic"] = "chat"
    context_window: Count | None = None


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    agent: str = "builtin"
    """`builtin`, `claude`, `codex`, `gemini`, `opencode`, or `acp:COMMAND` for any other ACP agent."""
    agent_env: tuple[str, ...] = ()
    """Names of the host's variables that an outside agent gets, beside its usual key."""
    agent_host: tuple[str, ...] = ()
    """`HOST` or `HOST:PORT` that an outside agent may reach, beside its model's."""
    agent_timeout: Seconds = 300.0
    """The longest that an outside agent may be silent while it works."""
    allow_unconfined_agent: bool = False
    """Lets an outside agent run on a machine where its process cannot be confined."""
    model: str | None = None
    """`openai:NAME`, `anthropic:NAME`, `chat:NAME` or `script:FILE`. None chooses by which key is set."""
    base_url: str | None = None
    """The model server's address, as that SDK takes it."""
    api_key_env: str | None = None
    """The variable that holds that server's key; empty for no key. None takes the vendor's."""
    servers: dict[str, Server] = {}
    """Model servers by name, for `SERVER:NAME` as the model."""
    reasoning: str | None = None
    """How hard the model should think, in its API's own words, such as `low`."""
    max_output_tokens: Count | None = None
    """The most tokens in one reply."""
    context_window: Count | None = None
    """The model's context in tokens, where the price table does not know it."""
    prices: dict[str, Price] = {}
    """By model name, where the price table has none or the wrong one."""

    workspace: str = "."
    """The folder that the agent works in. Absolute once loaded."""
    allow_broad_workspace: bool = False
    """Lets the workspace be `/`, the home folder or a folder above it."""
    sandbox: Literal["auto", "local-first", "docker", "local", "host"] = "auto"
    """Where commands run. `auto` is `docker` or else `local`, `local-first` the reverse; never `host`."""
    image: str | None = None
    """A Docker image with bash, in place of Cockpit's own."""
    base_image: str | None = None
    """What Cockpit's own image is built from."""
    timeout: Seconds = 120.0
    """The most that one command may take."""
    memory: Annotated[int, Meta(ge=16 * MB, extra=SIZE)] = 4 * GB
    """The sandbox's memory, in bytes (in docker, for each container)."""
    cpus: Annotated[float, Meta(ge=0.01)] = 2.0
    """The sandbox's cores (in docker, for each container)."""
    processes: Count = 1024
    """The most processes and threads in the sandbox (in docker, for each container)."""
    tmp_size: Size = 1 * GB
    """The size of the sandbox's `/tmp`, in bytes."""
    pass_env: tuple[str, ...] = ()
    """Names of the host's variables that commands may see."""
    hide: tuple[str, ...] = ()
    """Globs in the workspace that commands may not see, beside the usual secrets. `!GLOB` shows a file."""
    mounts: tuple[str, ...] = ()
    """Host paths that commands may read."""
    network: Network = "off"
    """`ask` goes through Cockpit's proxy, host by host; `on` is open access."""
    allow_host: tuple[str, ...] = ()
    """`HOST`, `HOST:PORT` or `*.DOMAIN`, which the proxy lets through unasked."""
    publish: tuple[int | str, ...] = ()
    """`PORT` or `"HOST_PORT:PORT"`: ports of the sandbox that answer on this machine's loopback."""

    mode: Mode = "guarded"
    """What asks: everything, all but reads, what a preview shows to do harm, or nothing."""
    profile: str = "coding"
    """The named set of rules to start from."""
    default: Literal["ask", "deny"] | None = None
    """The verdict on what no rule covers. None leaves it to the profile."""
    rules: tuple[Rule, ...] = ()
    """Allow, ask or deny by program and arguments."""
    shell: Literal["run_command", "native", "none"] = "run_command"
    """The model's free shell: Cockpit's tool, the provider's own, or none."""
    tools: tuple[Tool, ...] = ()
    """Named tools with declared steps."""

    max_turns: Count = 25
    """Replies of the model since the person last spoke or decided, before the session pauses."""
    max_tokens: Count | None = None
    """Tokens in and out before the session pauses."""
    max_cost: Annotated[float, Meta(gt=0)] | None = None
    """US dollars before the session pauses."""
    max_time: Seconds | None = None
    """Seconds of work before the session pauses. Waiting for the person does not count."""

    trace: bool = True
    """Whether the files, programs and connections of commands are traced."""
    preview_timeout: Seconds = 15.0
    """The most that a preview may take."""
    max_output: Size = 64 * MB
    """Bytes of one command's output to keep: its head and its tail."""
    undo_file_size: Size = 256 * MB
    """The largest file that is saved for undo, in bytes."""
    undo_storage: Size = 10 * GB
    """The most bytes that saved files may take."""
    log: str | None = None
    """A file that gets each command's audit record as it ends."""

    theme: str | None = None
    """The screen's theme. None takes the one last chosen there."""
    keys: dict[str, str] = {}
    """Keys by action id, such as `"command.approve" = "ctrl+a"`."""


def agent_kind(agent: str) -> str:
    """All commands are of one kind."""
    return agent.partition(":")[0]
