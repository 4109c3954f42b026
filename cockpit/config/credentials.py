"""Takes the credentials out of a tool's settings. Pure."""

import re
from typing import Any

from cockpit.config.secrets import is_secret_variable

# Proxies go too: they often carry a login, and the sandbox's only way out is Cockpit's own.
_WORDS = re.compile(
    r"""(?x) (^|_) (
        auth(enticate|orization|token)? | tokens? | pass(word|wd|phrase)? | pwd | secrets? | credentials?
        | (api|private)?key | keyfile | certfile | client_cert | keyring | username | otp | http_basic
        | goauth | gpg | login
    ) (_|$) | (^|_)proxy$"""
)
_TABLES_OF_NAMES = frozenset({"registries", "source", "crates-io", "alias", "npmScopes", "npmRegistries"})
# To the last @ of the authority, since people leave an @ in a password unescaped.
# The user of an ssh address is only a role, but over HTTP it is often the token itself.
_LOGIN = re.compile(r"(?<=://)(?!git@|(?<=ssh://)[^:/\s]*@)(?:[^/\s]*|[^/\s:@]+:(?!\d+/)[^\s@,|]*)@")
_ASSIGNMENT = re.compile(r"""(?<![^\s?&"'!])(?:-D|--)?([\w.-]+)=("[^"]*"|'[^']*'|[^\s&"']*)&?""")


def names_a_credential(key: str) -> bool:
    """For a key in any style: `_authToken`, `//host/:_password`, `UV_PUBLISH_TOKEN`, `client-cert`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[^A-Za-z0-9]+", "_", key.rpartition(":")[2])
    return _WORDS.search(words.lower()) is not None or (words.isupper() and is_secret_variable(words))


def clean_text(text: str) -> str:
    """Without logins in URLs, nor the likes of `?token=x` and `-Dpassword=x`."""
    text = _LOGIN.sub("", text)
    return _ASSIGNMENT.sub(lambda found: "" if names_a_credential(found[1]) else found[0], text)


def clean(value: Any, parent: str = "") -> Any:
    if isinstance(value, dict):
        return {
            clean(key): clean(inner, str(key))
            for key, inner in value.items()
            if parent in _TABLES_OF_NAMES or not names_a_credential(str(key))
        }
    if isinstance(value, list):
        return [clean(inner) for inner in value]
    return clean_text(value) if isinstance(value, str) else value


def mentions_a_credential(text: str) -> bool:
    """Comments count, as people keep an old token in one."""
    keys = set(re.findall(r"""(?<![\w-])([\w-]+)["']?\s*[=:>]""", text))
    return clean_text(text) != text or any(map(names_a_credential, keys))
