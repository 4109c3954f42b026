"""One adapter for each API behind one Protocol, and the scripted model. Importing this loads no SDK."""

import asyncio
from pathlib import Path

from cockpit.agents.builtin.models.base import Model
from cockpit.agents.builtin.models.names import api_keys, choose_model, split_name
from cockpit.agents.builtin.models.prices import context_window, cost
from cockpit.agents.builtin.models.remote import RemoteModel
from cockpit.agents.builtin.models.script import ScriptedModel, load_script

__all__ = ["api_keys", "choose_model", "context_window", "cost", "open_model"]


async def open_model(
    name: str,
    *,
    base_url: str | None = None,
    reasoning: str | None = None,
    max_output_tokens: int | None = None,
) -> Model:
    api, model = split_name(name)
    if api == "script":
        return ScriptedModel(name, await asyncio.to_thread(load_script, Path(model)))
    return await asyncio.to_thread(
        RemoteModel, name, base_url=base_url, reasoning=reasoning, max_output_tokens=max_output_tokens
    )
