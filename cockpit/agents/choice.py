"""The one place that knows which agent a session has."""

from msgspec.structs import replace

from cockpit.agents.acp.agent import AcpAgent
from cockpit.agents.acp.target import find_target, keys_of
from cockpit.agents.base import Agent
from cockpit.agents.builtin import models
from cockpit.agents.builtin.agent import BuiltinAgent
from cockpit.agents.mcp.agent import McpAgent
from cockpit.config.launch import Launch
from cockpit.config.settings import Settings
from cockpit.store import Store
from cockpit.supervisor.journal import Journal


def checked_settings(launch: Launch) -> Settings:
    """With the model's name in full. Refuses, before anything is stored, an agent that could not start."""
    if launch.over_mcp:
        return replace(launch.settings, agent="builtin", model=None, base_url=None, api_key_env=None)
    if launch.settings.agent != "builtin":
        find_target(launch.settings, launch.settings.model or "")
        return launch.settings
    return replace(launch.settings, model=models.choose_model(launch.settings.model, launch.settings))


def keys_to_scrub(settings: Settings) -> list[str]:
    return [*models.api_keys(settings), *keys_of(settings)]


def make_agent(journal: Journal, store: Store, launch: Launch) -> Agent:
    if launch.over_mcp:
        return McpAgent(journal, launch.settings)
    if launch.settings.agent != "builtin":
        return AcpAgent(journal, store, launch.settings)
    return BuiltinAgent(journal, store, launch.settings)
