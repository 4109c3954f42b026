"""One adapter for each API behind one Protocol, and the scripted model. Importing this loads no SDK."""

import asyncio
from pathlib import Path

from cockpit.agents.builtin.models.base import Model
from cockpit.agents.builtin.models.prices import cost
from cockpit.agents.builtin.models.remote import RemoteModel, list_models
from cockpit.agents.builtin.models.routes import api_keys, choose_model, servers_of, split_name
from cockpit.agents.builtin.models.script import ScriptedModel, load_script
from cockpit.config.settings import Settings

__all__ = ["api_keys", "choose_model", "cost", "list_models", "open_model", "servers_of"]


async def open_model(name: str, settings: Settings) -> Model:
    prefix, model = split_name(name, settings)
    if prefix == "script":
        return ScriptedModel(name, await asyncio.to_thread(load_script, Path(model)), settings.prices)
    return await asyncio.to_thread(RemoteModel, name, settings)
