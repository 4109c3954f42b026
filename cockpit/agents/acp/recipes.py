"""All that differs between the agents: how each is found, and started with its own tools off.

The switches only keep a model from tools that would not work. Safety rests on the enclosure.
"""

import json
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import tomli_w

SERVER = "cockpit"
_DAY = 24 * 60 * 60
"""How long a call may take, since a person may have to answer it."""


class Provider(NamedTuple):
    api: str
    """As in the builtin agent's model names."""
    keys: tuple[str, ...]
    url: str
    url_variable: str


ANTHROPIC = Provider(
    "anthropic",
    ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    "https://api.anthropic.com",
    "ANTHROPIC_BASE_URL",
)
OPENAI = Provider(
    "openai", ("OPENAI_API_KEY", "CODEX_API_KEY"), "https://api.openai.com/v1", "OPENAI_BASE_URL"
)
GOOGLE = Provider(
    "google", ("GEMINI_API_KEY",), "https://generativelanguage.googleapis.com", "GOOGLE_GEMINI_BASE_URL"
)
CHAT = Provider("chat", ("OPENAI_API_KEY",), "", "")
"""Any Chat Completions server, which may need no key."""


class Given(NamedTuple):
    """Paths are as the agent sees them."""

    home: Path
    relay: Sequence[str]
    tools: Sequence[str]
    briefing: str
    provider: Provider | None
    key: str
    """The name of the variable that has it, if one does."""
    model: str
    url: str
    probed: bytes
    """What the recipe's probe printed."""


@dataclass(frozen=True)
class Setup:
    arguments: Sequence[str] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)
    """In its home."""
    meta: Mapping[str, Any] = field(default_factory=dict)
    """For the request that opens its session."""
    has_server: bool = False
    """Its config names the MCP server, because ACP cannot say how long a call may take."""


@dataclass(frozen=True)
class Recipe:
    title: str
    command: tuple[str, ...]
    set_up: Callable[[Given], Setup] | None = None
    """Without it, the briefing and the model go by ACP."""
    package: str = ""
    tried: str = ""
    """The version that `make agents` installs."""
    providers: tuple[Provider, ...] = ()
    probe: tuple[str, ...] = ()
    """Arguments for a run of the program before `set_up`."""
    cost_restarts: bool = False
    """It counts its cost from the start of the process, and not of the session."""

    @property
    def install(self) -> str:
        return f"npm install -g {self.package}@{self.tried}"


def _claude(given: Given) -> Setup:
    options = {
        "tools": ["TaskCreate", "TaskUpdate"],
        "allowedTools": [f"mcp__{SERVER}"],
        "settingSources": ["project"],
        "strictMcpConfig": True,
        "promptSuggestions": False,
        "toolAliases": {"Bash": f"mcp__{SERVER}__run_command"},
    }
    return Setup(
        variables={
            "CLAUDE_CONFIG_DIR": str(given.home / ".claude"),
            "ANTHROPIC_BASE_URL": given.url,
            **({"ANTHROPIC_MODEL": given.model} if given.model else {}),
            "ENABLE_TOOL_SEARCH": "false",
            "CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT": "0",
            "CLAUDE_CODE_MCP_AUTO_BACKGROUND_MS": "0",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
        },
        files={".claude/settings.json": json.dumps({"permissions": {"defaultMode": "default"}})},
        meta={"systemPrompt": {"append": given.briefing}, "claudeCode": {"options": options}},
    )


def _codex(given: Given) -> Setup:
    # `apply_patch` has no switch: it comes with each model in the catalogue.
    catalogue = json.loads(given.probed)
    for model in catalogue["models"]:
        model |= dict.fromkeys(("apply_patch_tool_type", "tool_mode", "multi_agent_version"))
        model["supports_search_tool"] = False
    off = "shell_tool unified_exec shell_snapshot view_image hooks multi_agent image_generation goals plugins"
    provider = {"name": "OpenAI", "base_url": given.url, "wire_api": "responses"}
    config = {
        **({"model": given.model} if given.model else {}),
        # Its own provider would save the key in its home.
        "model_provider": SERVER,
        "model_providers": {SERVER: provider | ({"env_key": given.key} if given.key else {})},
        "model_catalog_json": str(given.home / ".codex/models.json"),
        "features": dict.fromkeys((*off.split(), "apps"), False),
        "tools": {"update_plan": {"enabled": True}, "experimental_request_user_input": {"enabled": False}},
        "web_search": "disabled",
        "include_permissions_instructions": False,
        "include_environment_context": False,
        "check_for_update_on_startup": False,
        "analytics": {"enabled": False},
        "feedback": {"enabled": False},
    }
    server = {"required": True, "tool_timeout_sec": _DAY, "default_tools_approval_mode": "approve"}
    of_session = {"developer_instructions": given.briefing, "mcp_servers": {SERVER: _server(given) | server}}
    return Setup(
        variables={
            "CODEX_HOME": str(given.home / ".codex"),
            "CODEX_CONFIG": json.dumps(config | of_session),
            "INITIAL_AGENT_MODE": "read-only",
        },
        # The thread that writes a title reads only the file.
        files={".codex/config.toml": tomli_w.dumps(config), ".codex/models.json": json.dumps(catalogue)},
        has_server=True,
    )


def _gemini(given: Given) -> Setup:
    rules = [{"toolName": "*", "decision": "deny", "priority": 900}]
    rules += [
        {"toolName": f"mcp_{SERVER}_{tool}", "decision": "allow", "priority": 950} for tool in given.tools
    ]
    settings = {
        "mcpServers": {SERVER: _server(given) | {"timeout": _DAY * 1000}},
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "context": {"fileName": ["GEMINI.md", "AGENTS.md"], "includeDirectoryTree": False},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        "privacy": {"usageStatisticsEnabled": False},
        "telemetry": {"enabled": False},
    }
    policy = str(given.home / ".gemini/cockpit.toml")
    return Setup(
        ("--acp", "--allowed-mcp-server-names", SERVER, "--extensions", "none", "--admin-policy", policy),
        {
            "GOOGLE_GEMINI_BASE_URL": given.url,
            **({"GEMINI_MODEL": given.model} if given.model else {}),
            "GEMINI_CLI_NO_RELAUNCH": "true",
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
        },
        {
            ".gemini/settings.json": json.dumps(settings),
            ".gemini/cockpit.toml": tomli_w.dumps({"rule": rules}),
            ".gemini/GEMINI.md": given.briefing,
        },
        has_server=True,
    )


def _opencode(given: Given) -> Setup:
    assert given.provider
    api, url = given.provider.api, given.url.rstrip("/")
    # Its SDKs take the API's version as part of the address.
    version = {"anthropic": "/v1", "google": "/v1beta"}.get(api, "")
    options = {"baseURL": url.removesuffix(version) + version}
    provider: dict[str, Any] = {
        "options": options | ({"apiKey": f"{{env:{given.key}}}"} if given.key else {})
    }
    if given.model:
        provider["models"] = {given.model: {}}
    if given.provider is CHAT:
        provider["npm"] = "@ai-sdk/openai-compatible"
    config = {
        **({"model": f"{api}/{given.model}"} if given.model else {}),
        "enabled_providers": [api],
        "provider": {api: provider},
        "instructions": [str(given.home / "briefing.md")],
        "permission": {"*": "deny", f"{SERVER}_*": "allow"},
        "agent": {"title": {"disable": True}},
        **dict.fromkeys(("snapshot", "formatter", "lsp", "autoupdate"), False),
        "share": "disabled",
        "experimental": {"mcp_timeout": _DAY * 1000},
        "tool_output": {"max_lines": 100_000, "max_bytes": 4_000_000},
    }
    off = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
    return Setup(
        ("acp", "--pure"),
        {"OPENCODE_CONFIG_CONTENT": json.dumps(config), **{f"OPENCODE_DISABLE_{name}": "1" for name in off}},
        {"briefing.md": given.briefing},
    )


def _server(given: Given) -> dict[str, Any]:
    return {"command": given.relay[0], "args": list(given.relay[1:])}


RECIPES = {
    "claude": Recipe(
        "Claude Code",
        ("claude-agent-acp",),
        _claude,
        "@agentclientprotocol/claude-agent-acp",
        "0.101.0",
        (ANTHROPIC,),
        cost_restarts=True,
    ),
    "codex": Recipe(
        "Codex",
        ("codex-acp",),
        _codex,
        "@agentclientprotocol/codex-acp",
        "2.13.0",
        (OPENAI,),
        probe=("cli", "debug", "models", "--bundled"),
    ),
    "gemini": Recipe("Gemini CLI", ("gemini",), _gemini, "@google/gemini-cli", "0.72.0", (GOOGLE,)),
    "opencode": Recipe(
        "OpenCode", ("opencode",), _opencode, "opencode-ai", "1.19.5", (ANTHROPIC, OPENAI, GOOGLE, CHAT)
    ),
}


def recipe_for(agent: str) -> Recipe:
    if agent in RECIPES:
        return RECIPES[agent]
    return Recipe("The agent", tuple(shlex.split(agent.removeprefix("acp:"))))
