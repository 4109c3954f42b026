"""Finds the package managers' config, variables and caches. Blocks."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from urllib.parse import unquote

from cockpit.config.credentials import clean_text, mentions_a_credential, names_a_credential
from cockpit.config.secrets import is_within
from cockpit.workspace.sandbox.repository import repository_of
from cockpit.workspace.sandbox.tools.catalog import (
    INSTALLED_CONFIGS,
    NAMES_A_PATH,
    PROJECT_CONFIGS,
    TOOLS,
    Cache,
    Format,
)
from cockpit.workspace.sandbox.tools.formats import LARGEST_CONFIG, Unparsable, cleaned
from cockpit.workspace.sandbox.tools.view import ToolView, is_system, read_unlinked
from cockpit.workspace.sandbox.tracked import TrackedFiles

_REFERENCE = re.compile(r"\$\{(?:env\.)?(\w+)\}")


class Packages:
    def __init__(self, view: ToolView, *, programs: bool) -> None:
        self.variables: dict[str, str] = {}
        self._view = view
        self._programs = programs
        self._read: set[str] = set()

    def show(self, prefixes: Iterable[str]) -> None:
        view = self._view
        self._variables()
        for prefix in prefixes:
            self._configs({f"{prefix}/{name}": format for name, format in INSTALLED_CONFIGS.items()})
        settings: dict[str, dict[str, str]] = {}
        for name, tool in TOOLS.items():
            configs = {path: format for place, format in tool.configs.items() for path in view.places(place)}
            settings[name] = self._configs(configs)
            # `go env -w` stores variables, and other places are built on this one.
            if gopath := settings[name].get("GOPATH"):
                view.environment.setdefault("GOPATH", gopath)
            for cache in tool.caches:
                self._cache(cache, settings[name])
        self._project()
        # No hard link leads from a cache's layer to the workspace, and a symlink would outlive the layer.
        self.variables["UV_LINK_MODE"] = "copy"
        self._pnpm_store(settings["pnpm"] | settings["npm"])

    def _variables(self) -> None:
        patterns = [tool.variables for tool in TOOLS.values()]
        patterns += [tool.host_variables for tool in TOOLS.values() if self._programs]
        wanted = re.compile("|".join(filter(None, patterns)))
        for name in filter(wanted.fullmatch, os.environ):
            self._pass_on(name)

    def _pass_on(self, name: str) -> None:
        if name in os.environ and not names_a_credential(name):
            self.variables[name] = clean_text(os.environ[name])
            self._show_named(name, self.variables[name], None)

    def _configs(self, configs: Mapping[str, Format]) -> dict[str, str]:
        settings: dict[str, str] = {}
        for path, format in configs.items():
            if os.path.isfile(path):
                settings |= self._config(path, format)
        return settings

    def _config(self, path: str, format: Format, added: Mapping[str, str] | None = None) -> dict[str, str]:
        view = self._view
        self._read.add(path)
        trusted = view.real(path) is not None
        if os.path.lexists(path) and not trusted:
            # The agent can write it, so it is read as the project's own are, and names nothing to show.
            real = os.path.realpath(path)
            content = read_unlinked(real) if is_within(real, view.workspace) else None
        else:
            content = _content(path) if trusted else b""
        if content is None:
            return {}
        try:
            config = cleaned(content, format, added)
        except Unparsable:
            self._leave_out(path)
            if not added:
                return {}
            config = cleaned(b"", format, added)
        in_sight = is_within(path, view.workspace) or (self._programs and view.can_see(path))
        if added or not in_sight or mentions_a_credential(os.fsdecode(content)):
            view.put(path, config.content)
        if not trusted:
            return {}
        folder = os.path.dirname(path)
        # Cargo's paths start from the folder that holds `.cargo`.
        base = os.path.dirname(folder) if os.path.basename(path) in ("config", "config.toml") else folder
        for key, value in config.settings:
            for name in _REFERENCE.findall(value):
                if name not in ("HOME", "PATH", "PWD"):
                    self._pass_on(name)
            self._show_named(key, _expanded(value), base if format == "toml" else None)
        return {re.sub(r"(?<=[a-z])Dir$|_dir$", "-dir", key): value for key, value in config.settings}

    def _leave_out(self, path: str) -> None:
        view, real = self._view, os.path.realpath(path)
        view.notices.append(f"{path} cannot be parsed, so commands do not get it: it may hold a credential.")
        if view.can_see(real) or is_within(real, view.workspace):
            view.files[real] = b""

    def _show_named(self, key: str, value: str, base: str | None) -> None:
        if not NAMES_A_PATH.search(key):
            return
        for word in {value, *re.split(r"[\s,|]+|:(?=/[^/])(?<!file:)", value)} - {""}:
            if found := re.search(r"(?:^|[+=])file:(?://[^/]*)?(/.*)", word):
                word = unquote(found[1])
            elif "://" in word or (base is None and not word.startswith(("/", "~"))):
                continue
            path = os.path.join(base or "/", os.path.expanduser(word))
            # A container has an /etc of its own, which may lack the CA bundle that is named.
            if self._view.show(path) and not self._programs and is_system(path) and os.path.isfile(path):
                self._view.files[path] = _content(path) or b""

    def _cache(self, cache: Cache, settings: Mapping[str, str]) -> None:
        view = self._view
        moved = view.variable(cache.variable) or settings.get(cache.key)
        path = _expanded(moved) if moved else next(view.places(cache.default), "")
        self._show_cache(path)

    def _show_cache(self, path: str) -> None:
        view = self._view
        if not os.path.isabs(path) or view.show(path, "cache") or os.path.lexists(path):
            return
        # One that is yet to be made needs a writable place, which the private home is already.
        real = os.path.realpath(path)
        if not view.can_see(real) and not is_within(real, view.home) and not is_within(real, view.workspace):
            view.shown[real] = "cache"

    def _project(self) -> None:
        """The project's own config is in sight already, so only one that holds a credential is replaced."""
        view = self._view
        workspace = Path(view.workspace)
        repository = repository_of(workspace)
        top = repository.top if repository else workspace
        for folder in (workspace, *workspace.parents):
            for name, format in PROJECT_CONFIGS.items():
                path = folder / name
                if str(path) in self._read or not os.path.lexists(path):
                    continue
                if not folder.is_relative_to(top):
                    if name.startswith(".cargo/") and path.is_file():
                        self._config(str(path), format)
                    continue
                content = read_unlinked(str(path))
                if mentions_a_credential(os.fsdecode(content)) and not TrackedFiles(top).has(
                    str(path.relative_to(top))
                ):
                    try:
                        view.files[str(path)] = cleaned(content, format).content
                    except Unparsable:
                        self._leave_out(str(path))
                        view.files[str(path)] = b""

    def _pnpm_store(self, settings: Mapping[str, str]) -> None:
        """Left to itself, pnpm picks a store that it can hard-link from, and records it in node_modules.

        So the store that it would pick outside is named in its own config, about which npm cannot warn.
        """
        view = self._view
        named = view.variable("PNPM_CONFIG_STORE_DIR") or view.variable("NPM_CONFIG_STORE_DIR")
        store = _expanded(named or settings.get("store-dir", "")) or self._usual_pnpm_store()
        self._show_cache(store)
        added: dict[Format, dict[str, str]] = {
            "npmrc": {"store-dir": store, "package-import-method": "clone-or-copy"},
            "yaml": {"storeDir": store, "packageImportMethod": "clone-or-copy"},
        }
        for place, format in TOOLS["pnpm"].configs.items():
            for path in view.places(place):
                self._config(path, format, added[format])

    def _usual_pnpm_store(self) -> str:
        """In pnpm's home if that is on the project's file system, or else at the top of that one."""
        workspace = Path(self._view.workspace)
        store = Path(next(self._view.places("$PNPM_HOME/store"), f"{self._view.home}/.pnpm-store"))
        device = workspace.stat().st_dev
        if next(path for path in store.parents if os.path.exists(path)).stat().st_dev == device:
            return str(store)
        near = [path for path in reversed(workspace.parents) if path.stat().st_dev == device]
        return str(next((path for path in near if os.access(path, os.W_OK)), workspace) / ".pnpm-store")


def _content(path: str) -> bytes | None:
    try:
        with open(path, "rb") as file:
            return file.read(LARGEST_CONFIG + 1)
    except OSError:
        return None


def _expanded(value: str) -> str:
    value = _REFERENCE.sub(lambda found: os.environ.get(found[1], found[0]), value)
    return os.path.expanduser(value.replace("${user.home}", "~"))
