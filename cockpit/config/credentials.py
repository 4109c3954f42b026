"""Takes the credentials out of a tool's settings. Pure."""

import re
from typing import Any

from cockpit.config.secrets import is_secret_variable

# Proxies go too: they often carry a login, and the sandbox's only way out is Cockpit's own.
_WORDS = re.compile(
    r"""(?x) (^|_) (
        auth(enticate|orization|token)? | tokens? | pass(word|wd|phrase)? | pwd | secrets? | credentials?
        | (api|private)?key | keyfile | certfile | client_cert | keyring | username | otp | http_basic
        | goauth | gpg | login | pw | pat
    ) (_|$) | (^|_)proxy$ | (token|passw(or)?d|secret)$"""
)
_TABLES_OF_NAMES = frozenset({"registries", "source", "crates-io", "alias", "npmScopes", "npmRegistries"})
# To the last @ of the authority, since people leave an @ in a password unescaped.
# The user of an ssh address is only a role, but over HTTP it is often the token itself.
_LOGIN = re.compile(r"(?<=://)(?!git@|(?<=ssh://)[^:/\s]*@)(?:[^/\s]*|[^/\s:@]+:(?!\d+/)[^\s@,|]*)@")
_ASSIGNMENT = re.compile(r"""(?<![^\s?&"'!])(?:-D|--)?([\w.-]+)=("[^"]*"|'[^']*'|[^\s&"']*)&?""")
_OPTION = re.compile(
    r"""(?<!\S)(?:--(?:password|token|api-key) +|(?:-u|--user) +["']?[^\s:]+:(?!//))[^\s-]\S*"""
)
# Where conda, MyGet, packagecloud, Gemfury and Cloudsmith put a token.
_IN_PATH = re.compile(
    r"""(?x) (://[^/\s]+/) (?:
        ((?:[^/\s]+/){0,3}(?:t|auth|priv|token)/) (?=[a-zA-Z_-]*\d)[\w-]{16,}
        | (?:(?<=\.fury\.io/)|(?<=\.cloudsmith\.io/)) (?=[a-z_-]*[A-Z\d])[\w-]{16,} (?=/[^/\s])
    )"""
)
_SIGNATURE = re.compile(r"(?i)(?<=[?&])(?:x-\w+-)?sig(?:nature)?=[^\s&]*&?")
_KNOWN_TOKEN = re.compile(
    r"\b(?:gh[pousr]_|github_pat_|glpat-|[sr]k_live_|sk-(?:ant|proj)-|pypi-AgE|xox[abp]-)[\w-]{8,}"
    r"|\b(?:npm_[a-zA-Z\d]{36}|AKIA[A-Z\d]{16})\b"
)


def names_a_credential(key: str) -> bool:
    """For a key in any style: `_authToken`, `//host/:_password`, `UV_PUBLISH_TOKEN`, `client-cert`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[^A-Za-z0-9]+", "_", key.rpartition(":")[2])
    return _WORDS.search(words.lower()) is not None or (words.isupper() and is_secret_variable(words))


def clean_text(text: str) -> str:
    """Without logins and tokens in URLs, nor the likes of `-Dpassword=x` and `--token x`."""
    text = _IN_PATH.sub(r"\1\2hidden", text)
    for credential in (_LOGIN, _OPTION, _SIGNATURE, _KNOWN_TOKEN):
        text = credential.sub("", text)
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
