"""From a model's name to its server, and the key that may go there. Nothing here imports an SDK."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from cockpit.agents.builtin.models.script import load_script
from cockpit.config.launch import is_for_base_url
from cockpit.config.settings import Settings
from cockpit.protocol.errors import UsageError

DEFAULTS = {"anthropic": "claude-sonnet-5-5", "openai": "gpt-6.2-sol"}
SHORTEST_KEY = 8
_VENDOR_KEYS = {"anthropic": ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"), "openai": ("OPENAI_API_KEY",)}
_VENDOR_URLS = {"anthropic": "https://api.anthropic.com", "openai": "https://api.openai.com/v1"}
_VENDORS = {"anthropic": "anthropic", "openai": "openai", "chat": "openai"}


@dataclass(frozen=True)
class Route:
    api: str
    model: str
    """Without its prefix."""
    url: str
    key_variable: str
    key: str = field(repr=False)
    has_own_key: bool = False
    """The person named the variable for this server, so nothing of the vendor's may go there."""
    server: str = ""
    """Its name in the config, if it has one."""

    @property
    def vendor(self) -> str:
        """Whose SDK speaks the API."""
        return _VENDORS[self.api]

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def is_vendors(self) -> bool:
        return f".{self.host}".endswith(f".{urlsplit(_VENDOR_URLS[self.vendor]).hostname}")

    @property
    def notice(self) -> str:
        if self.has_own_key or self.is_vendors or not self.key:
            return ""
        return (
            f"The key in {self.key_variable} is sent to {self.host}. "
            'Name this server\'s own variable with --api-key-env, or send no key with --api-key-env "".'
        )


def split_name(name: str, settings: Settings) -> tuple[str, str]:
    """The API or the named server, and the model's own name, which may have colons of its own."""
    prefix, _, model = name.partition(":")
    prefix = prefix.strip().lower()
    if prefix not in (*_VENDORS, "script", *settings.servers) or not model.strip():
        named = "".join(f"{server}:NAME, " for server in settings.servers)
        raise UsageError(
            f"{name!r} is not a model's name. Write {named}openai:NAME, anthropic:NAME, "
            "chat:NAME (any Chat Completions server) or script:FILE."
        )
    return prefix, model.strip()


def route_for(name: str, settings: Settings) -> Route:
    prefix, model = split_name(name, settings)
    if server := settings.servers.get(prefix):
        variable = server.api_key_env
        return Route(server.api, model, _checked(server.base_url), variable, _own_key(variable), True, prefix)
    vendor, is_chosen = _VENDORS[prefix], is_for_base_url(name, settings)
    url = (is_chosen and settings.base_url) or os.environ.get(f"{vendor.upper()}_BASE_URL")
    if is_chosen and (own := settings.api_key_env) is not None:
        if not url and prefix == "chat":
            raise _no_address()
        return Route(prefix, model, _checked(url or _VENDOR_URLS[vendor]), own, _own_key(own), True)
    variable = next(filter(_key_in, _VENDOR_KEYS[vendor]), _VENDOR_KEYS[vendor][0])
    if not (key := _key_in(variable)) and prefix != "chat":
        raise UsageError(
            f"{variable} is not set, and {prefix}: models need it. Set it, or try `cockpit demo`."
        )
    if not (key or url):
        raise _no_address()
    return Route(prefix, model, _checked(url or _VENDOR_URLS[vendor]), variable, key)


def choose_model(name: str | None, settings: Settings) -> str:
    """The full name of a model that can be opened. A script's path is made absolute, so that it resumes."""
    prefix, model = split_name(name or _default_model(settings), settings)
    if prefix == "script":
        path = Path(os.path.abspath(os.path.expanduser(model)))
        load_script(path)
        return f"script:{path}"
    route_for(f"{prefix}:{model}", settings)
    return f"{prefix}:{model}"


def servers_of(settings: Settings) -> list[str]:
    """The prefixes under which a model could be chosen."""
    in_use = (settings.model or "").partition(":")[0]
    vendors = [vendor for vendor in _VENDOR_KEYS if _has_key(vendor)]
    return list(dict.fromkeys([*[in_use] * (in_use in _VENDORS), *settings.servers, *vendors]))


def api_keys(settings: Settings) -> tuple[str, ...]:
    """What to scrub, longest first. A short value is a stand-in such as "none", and an ordinary word."""
    variables = [name for names in _VENDOR_KEYS.values() for name in names]
    variables += ["OPENAI_ADMIN_KEY", settings.api_key_env or ""]
    variables += (server.api_key_env for server in settings.servers.values())
    values = {os.environ.get(variable, "").strip() for variable in variables}
    return tuple(sorted((value for value in values if len(value) >= SHORTEST_KEY), key=len, reverse=True))


def _default_model(settings: Settings) -> str:
    if settings.api_key_env is not None:
        raise UsageError("api_key_env is set, but no model. Give --model, such as chat:NAME.")
    for vendor, model in DEFAULTS.items():
        if _has_key(vendor):
            return f"{vendor}:{model}"
    if settings.servers:
        raise UsageError(f"No model is chosen. Give --model, such as {next(iter(settings.servers))}:NAME.")
    raise UsageError(
        "No API key is set. Set ANTHROPIC_API_KEY or OPENAI_API_KEY, use a local server with "
        "`--model chat:NAME --base-url URL`, or try `cockpit demo`, which needs neither."
    )


def _has_key(vendor: str) -> bool:
    return any(os.environ.get(variable, "").strip() for variable in _VENDOR_KEYS[vendor])


def _key_in(variable: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise UsageError(f"{variable} has a character that no key has. Copy the key again.")
    return key


def _own_key(variable: str) -> str:
    if not (key := _key_in(variable)) and variable:
        raise UsageError(f"{variable} is not set, and api_key_env names it as this server's key. Set it.")
    return key


def _no_address() -> UsageError:
    return UsageError(
        "A chat: model needs its server's address. Give --base-url, such as http://localhost:11434/v1."
    )


def _checked(url: str) -> str:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not url.isprintable() or " " in url:
        raise UsageError(
            "The model's base URL is not an http or https URL. Write it like http://localhost:11434/v1."
        )
    return url
