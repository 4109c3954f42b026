"""The one place that knows which agent a session has."""

from msgspec.structs import replace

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
        return replace(launch.settings, model=None, base_url=None)
    return replace(launch.settings, model=models.choose_model(launch.settings.model))


def make_agent(journal: Journal, store: Store, launch: Launch) -> Agent:
    if launch.over_mcp:
        return McpAgent(journal, launch.settings)
    return BuiltinAgent(journal, store, launch.settings)
