"""Finds what the programs on the user's PATH need in order to run. Blocks."""

import glob
import os
import re
import shutil
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from cockpit.workspace.sandbox.tools.catalog import LIBRARY_FOLDERS, TOOLS, VERSION_FILES, WHOLE_INSTALLATION
from cockpit.workspace.sandbox.tools.view import ToolView, is_system, read_unlinked

_SCRIPT_BYTES, _LARGEST_SCRIPT = 2048, 512 * 1024
_SCRIPT_ENDINGS = (".js", ".cjs", ".mjs", ".py", ".jar")
_PACKAGE_FILES = ("package.json", "pyproject.toml")
_STARTS_A_PROGRAM = re.compile(r"""(?m)\A#!.*|^[ \t']*exec\b.*|^.*"\$@".*""")
_PATH_IN_SCRIPT = re.compile(r"""(["'])((?:/|\$\{?HOME\b).*?)\1|(?<![^\s!])((?:/|~/|\$\{?HOME\b)[^\s"';]*)""")
# Under WSL these are slow to list, and their programs cannot start in a sandbox.
_WINDOWS_DRIVE = re.compile(r"/mnt/[a-z]/(Windows|WINDOWS|Program Files|Users/[^/]+/AppData)")


class Programs:
    def __init__(self, view: ToolView) -> None:
        self.prefixes: set[str] = set()
        """The folders that programs are installed under."""
        self._view = view
        self._seen: set[str] = set()
        self._listed: set[str] = set()

    def show(self) -> None:
        view = self._view
        for place in view.places(" ".join(tool.installed for tool in TOOLS.values())):
            if view.show(place, "installation"):
                self._base_of_environment(place)
        for entry in dict.fromkeys(os.get_exec_path()):
            if os.path.isabs(entry := os.path.expanduser(entry)) and not _WINDOWS_DRIVE.match(entry):
                self._path_entry(entry)
        self._python(f"{sys.base_prefix}/bin")
        self._project_python()
        for folder in (view.home, *map(str, Path(view.workspace).parents)):
            for path in (f"{folder}/{name}" for name in VERSION_FILES.split()):
                # A symlink that came with a repository could lead anywhere.
                if os.path.isfile(path) and (folder == view.home or not os.path.islink(path)):
                    view.show(path)

    def show_only(self, paths: Iterable[str]) -> None:
        """These programs and scripts with what they need, and Cockpit's own Python."""
        view = self._view
        self._python(f"{sys.base_prefix}/bin")
        for path in paths:
            if (real := view.real(path)) is None:
                continue
            view.show(path)
            self._program(path)
            if beside := view.real(os.path.dirname(path)):
                self._environment(os.path.dirname(beside))
            for interpreter in _found_by_env(real):
                self._program(interpreter)
            if real.endswith(_SCRIPT_ENDINGS) and not view.covers(real):
                packages = (p for p in Path(real).parents if any((p / n).is_file() for n in _PACKAGE_FILES))
                view.show(str(next(packages, real)))

    def _path_entry(self, entry: str) -> None:
        view = self._view
        folder = view.real(entry)
        if folder is None:
            return
        self._installation(folder)
        view.show(entry, "installation" if view.covers(folder) else "folder")
        if folder in self._listed:
            return
        self._listed.add(folder)
        packaged = is_system(folder) and not folder.startswith("/usr/local/")
        with suppress(OSError), os.scandir(folder) as entries:
            for program in entries:
                if program.is_symlink():
                    # A link to a neighbour needs nothing that the neighbour does not.
                    if "/" in os.readlink(program.path) or not packaged:
                        self._program(program.path)
                elif not packaged and program.is_file() and os.access(program.path, os.X_OK):
                    self._program(program.path)

    def _program(self, path: str) -> None:
        view = self._view
        real = view.real(path)
        if real is None or (is_system(real) and is_system(path) and not real.startswith("/usr/local/")):
            return
        if not os.path.isfile(real) or not (os.access(real, os.X_OK) or real.endswith(_SCRIPT_ENDINGS)):
            return
        if not view.show(path, "installation") or real in self._seen:
            return
        self._seen.add(real)
        folder, name = os.path.split(real)
        self._installation(folder)
        # An unpacked release, such as zig-0.13/zig, is the program's; and so is what `npm link` points to.
        if os.path.basename(folder).startswith(f"{name}-") and re.search(r"\d\.\d[^/]*$", folder):
            view.show(folder)
        for link in view.links(path):
            if re.search(r"/node_modules/(@[^/]+/)?[^/]+$", link):
                view.show(link)
        for started in _started_by(real):
            self._program(started)
            # A virtualenv's interpreter is a link, and finds its packages from where the link is.
            if beside := view.real(os.path.dirname(started)):
                self._environment(os.path.dirname(beside))

    def _installation(self, folder: str) -> None:
        """Shows what lies around a folder of programs and belongs to them."""
        if folder in self._seen:
            return
        self._seen.add(folder)
        view = self._view
        parent, name = os.path.split(folder)
        prefix = parent if name in ("bin", "sbin", "condabin", "shims") else folder
        self.prefixes.add(prefix)
        if is_system(folder) or self._environment(prefix):
            return
        if found := re.match(r"/opt/[^/]+|/snap(?=/)|.*?/node_modules(?=/)", folder):
            view.show(found[0], "installation")
        if name == "shims":
            view.show(prefix, "installation")
        if prefix != folder:
            view.show(folder, "installation" if view.covers(folder) else "folder")
        if prefix != folder or not view.is_too_wide(prefix):
            has_share = prefix != folder and not view.is_too_wide(prefix)
            for part in (*LIBRARY_FOLDERS, "share") if has_share else LIBRARY_FOLDERS:
                view.show(f"{prefix}/{part}", "installation")

    def _environment(self, prefix: str) -> bool:
        if not any(os.path.exists(f"{prefix}/{mark}") for mark in WHOLE_INSTALLATION):
            return False
        self.prefixes.add(prefix)
        self._base_of_environment(prefix)
        return self._view.show(prefix, "installation")

    def _base_of_environment(self, prefix: str) -> None:
        if os.path.exists(f"{prefix}/pyvenv.cfg"):
            self._program(f"{prefix}/bin/python")
            self._python(_base_of(os.path.realpath(prefix)))

    def _project_python(self) -> None:
        for name in (".venv", "venv"):
            self._python(_base_of(f"{self._view.workspace}/{name}"))

    def _python(self, folder: str) -> None:
        """The agent can write a `pyvenv.cfg`, so only an interpreter and its own library are shown."""
        view = self._view
        real = view.real(folder) if os.path.isabs(folder) else None
        if real is None or is_system(real) or not real.endswith("/bin"):
            return
        prefix = os.path.dirname(real)
        for landmark in glob.glob(f"{glob.escape(prefix)}/lib/py*/os.py"):
            if os.path.isdir(f"{prefix}/conda-meta"):
                view.show(prefix, "installation")
            parts = ("lib/py*", "lib/*.so*", "include/python*") if not view.covers(landmark) else ()
            paths = [path for part in parts for path in glob.glob(f"{glob.escape(prefix)}/{part}")]
            for path in (*paths, *glob.glob(f"{glob.escape(folder)}/py[tp]*")):
                view.show(path, "installation")
            return


def _base_of(virtualenv: str) -> str:
    text = os.fsdecode(read_unlinked(f"{virtualenv}/pyvenv.cfg"))
    found = re.search(r"(?m)^home\s*=\s*(.*?)\s*$", text)
    return found[1] if found else ""


def _found_by_env(script: str) -> list[str]:
    """The interpreter that a first line such as `#!/usr/bin/env node` leads to."""
    with suppress(OSError), open(script, "rb") as file:
        if named := re.match(rb"#! ?\S*/env +(?:-\S+ +)*(\S+)", file.read(_SCRIPT_BYTES)):
            return list(filter(None, [shutil.which(os.fsdecode(named[1]))]))
    return []


def _started_by(script: str) -> list[str]:
    """A script's interpreter, and the program that a wrapper hands over to."""
    try:
        if os.path.getsize(script) > _LARGEST_SCRIPT:
            return []
        with open(script, "rb", buffering=0) as file:
            head = file.read(_SCRIPT_BYTES)
    except OSError:
        return []
    lines = _STARTS_A_PROGRAM.findall(os.fsdecode(head)) if head.startswith(b"#!") else []
    paths = (found[2] or found[3] for line in lines for found in _PATH_IN_SCRIPT.finditer(line))
    return [os.path.expanduser(re.sub(r"^\$\{?HOME\}?", "~", path)) for path in paths]
