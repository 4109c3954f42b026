"""Model names, and the keys that go with them. Nothing here imports an SDK."""

import os
from pathlib import Path

from cockpit.agents.builtin.models.script import load_script
from cockpit.protocol.errors import UsageError

KEY_VARIABLES = {"anthropic": "ANTHROPIC_API_KEY", "openai": "OPENAI_API_KEY", "chat": "OPENAI_API_KEY"}
DEFAULTS = {"anthropic": "claude-sonnet-5-5", "openai": "gpt-6.2-sol"}
SHORTEST_KEY = 8


def split_name(name: str) -> tuple[str, str]:
    """The API and the model's own name, which may have colons of its own."""
    prefix, _, model = name.partition(":")
    api = prefix.strip().lower()
    if api not in (*KEY_VARIABLES, "script") or not model.strip():
        raise UsageError(
            f"{name!r} is not a model's name. Write openai:NAME, anthropic:NAME, "
            "chat:NAME (any Chat Completions server) or script:FILE."
        )
    return api, model.strip()


def key_for(api: str) -> str:
    """Empty only for `chat`, as a local server needs none."""
    variable = KEY_VARIABLES[api]
    key = os.environ.get(variable, "").strip()
    if not key and api != "chat":
        raise UsageError(f"{variable} is not set, and {api}: models need it. Set it, or try `cockpit demo`.")
    if not (key.isascii() and key.isprintable()):
        raise UsageError(f"{variable} has a character that no key has. Copy the key again.")
    return key


def choose_model(name: str | None) -> str:
    """The full name of a model that can be opened. A script's path is made absolute, so that it resumes."""
    api, model = split_name(name or _default_model())
    if api == "script":
        path = Path(os.path.abspath(os.path.expanduser(model)))
        load_script(path)
        return f"script:{path}"
    key_for(api)
    return f"{api}:{model}"


def _default_model() -> str:
    for api, model in DEFAULTS.items():
        if os.environ.get(KEY_VARIABLES[api], "").strip():
            return f"{api}:{model}"
    raise UsageError(
        "No API key is set. Set ANTHROPIC_API_KEY or OPENAI_API_KEY, use a local server with "
        "`--model chat:NAME --base-url URL`, or try `cockpit demo`, which needs neither."
    )


def api_keys() -> tuple[str, ...]:
    """What to scrub, longest first. A short value is a stand-in such as "none", and an ordinary word."""
    variables = (*KEY_VARIABLES.values(), "ANTHROPIC_AUTH_TOKEN", "OPENAI_ADMIN_KEY")
    values = {os.environ.get(variable, "").strip() for variable in variables}
    return tuple(sorted((value for value in values if len(value) >= SHORTEST_KEY), key=len, reverse=True))
