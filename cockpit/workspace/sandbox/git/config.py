"""Git's settings as data: which hold a credential, and which may be saved for git on the host. Pure."""

import os
import re
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from cockpit.config.credentials import clean_text, names_a_credential
from cockpit.config.secrets import any_of


class Setting(NamedTuple):
    key: str
    """As git lists it: in lower case, but for the subsection."""
    value: str | None
    """None for a key that stands alone, which means true."""


_any_of = partial(any_of, flags=re.IGNORECASE)
_CREDENTIAL_KEY = _any_of(
    """
    credential.* gpg.* user.signingkey core.askpass core.sshcommand core.gitproxy
    http*.extraheader http*.cookiefile http*.*sslkey http*.*sslcert
    """
)
_CREDENTIAL_NAME = re.compile(r"token|passw|pass\Z|secret|(api|access)-?key")
"""Git's own names run their words together."""
_CREDENTIAL_VALUE = re.compile(r"(?i)authorization:|bearer\s")

_HARMLESS_KEY = _any_of(
    """
    user.name user.email user.useconfigonly author.* committer.* init.defaultbranch
    branch.*.merge branch.*.rebase branch.*.description branch.autosetupmerge branch.autosetuprebase
    branch.sort remote.*.fetch remote.*.tagopt remote.*.prune remote.*.skipdefaultupdate
    submodule.active submodule.*.active submodule.*.branch submodule.*.ignore submodule.recurse
    core.autocrlf core.eol core.safecrlf core.filemode core.ignorecase core.quotepath core.whitespace
    core.abbrev core.logallrefupdates core.precomposeunicode core.sparsecheckout core.sparsecheckoutcone
    pull.rebase pull.ff push.default push.autosetupremote push.followtags fetch.prune merge.ff
    merge.conflictstyle rebase.autostash rebase.autosquash rebase.updaterefs rerere.* diff.algorithm
    diff.renames diff.context status.short status.branch log.date log.decorate tag.sort color.* advice.*
    checkout.defaultremote lfs.repositoryformatversion lfs.*.access lfs.*.locksverify
    """
)
_ADDRESS_KEY = _any_of(
    "remote.*.url remote.*.pushurl remote.pushdefault branch.*.remote branch.*.pushremote submodule.*.url"
)
# `ext::` and unknown schemes start a helper, and a dash would be an option to ssh.
_PLAIN_ADDRESS = re.compile(r"(?:https?|ssh|git|file)://(?!-)[^\n]+|(?!-|.*://|[\w+.-]*::)[^\n]+")

INCLUDE = re.compile(r"include\.path|includeif\..*\.path")
_RUNS = re.compile(
    r"core\.(?:fsmonitor|editor|pager|sshcommand|askpass|gitproxy|alternaterefscommand)|diff\.external|pager\..*"
    r"|sequence\.editor|interactive\.difffilter|.*\.(?:clean|smudge|process|textconv|command|driver|cmd|program"
    r"|helper|uploadpack|receivepack)|(?:diff|merge)tool\..*\.path|lfs\.customtransfer\..*\.path"
)
_RUNS_AFTER_A_BANG = re.compile(r"alias\..*|submodule\..*\.update")


def parse_listing(listing: bytes) -> list[Setting]:
    """Of `git config --list --null`."""
    records = (os.fsdecode(record).partition("\n") for record in listing.split(b"\0")[:-1])
    return [Setting(key, value if has_value else None) for key, has_value, value in records]


def render(settings: Iterable[Setting]) -> bytes:
    lines, current = [], ""
    for key, value in settings:
        group, _, name = key.rpartition(".")
        if group != current:
            section, has_subsection, subsection = group.partition(".")
            lines.append(f"[{section} {_quoted(subsection)}]" if has_subsection else f"[{section}]")
            current = group
        lines.append(f"\t{name}" if value is None else f"\t{name} = {_quoted(value)}")
    return os.fsencode("".join(f"{line}\n" for line in lines))


def _quoted(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text).replace("\n", "\\n") + '"'


def without_credentials(settings: Iterable[Setting]) -> list[Setting]:
    plain = (Setting(clean_text(key), value and clean_text(value)) for key, value in settings)
    return [setting for setting in plain if not _is_credential(setting)]


def _is_credential(setting: Setting) -> bool:
    name = setting.key.rpartition(".")[2]
    if _CREDENTIAL_KEY.match(setting.key) or _CREDENTIAL_VALUE.search(setting.value or ""):
        return True
    return not setting.key.startswith("alias.") and bool(
        _CREDENTIAL_NAME.search(name) or names_a_credential(name)
    )


def is_harmless(key: str, value: str | None) -> bool:
    """Whether git on the host would run no program because of it. An unknown key is not."""
    if _ADDRESS_KEY.match(key):
        return bool(_PLAIN_ADDRESS.fullmatch(value or ""))
    return bool(_HARMLESS_KEY.match(key))


def is_command(setting: Setting) -> bool:
    """Whether git hands the value to a shell."""
    if _RUNS_AFTER_A_BANG.fullmatch(setting.key):
        return (setting.value or "").startswith("!")
    return bool(_RUNS.fullmatch(setting.key))


def names_a_program(setting: Setting) -> bool:
    """Known to, which is narrower than not being harmless."""
    key = setting.key
    return (
        is_command(setting)
        or key == "core.hookspath"
        or bool(INCLUDE.fullmatch(key) or _ADDRESS_KEY.match(key))
    )
