"""Installs Node and the four agents once, at their pinned versions, into a folder outside the checkout."""

import os
import shutil
import subprocess
from pathlib import Path

from cockpit.agents.acp.recipes import RECIPES

WORK = Path(os.environ.get("COCKPIT_AGENTS_DIR") or f"/var/tmp/cockpit-agents-{os.getuid()}").resolve()
NODE = "nodejs=24"


def installed(agent: str) -> list[str]:
    """The folders to put on PATH."""
    recipe, node = RECIPES[agent], _node()
    prefix = WORK / f"{agent}-{recipe.tried}"
    if not (prefix / "complete").exists():
        shutil.rmtree(prefix, ignore_errors=True)
        subprocess.run(
            [
                node / "npm",
                *("install", "--global", "--no-fund", "--no-audit", "--no-update-notifier"),
                *("--prefix", prefix, "--cache", WORK / "npm-cache", f"{recipe.package}@{recipe.tried}"),
            ],
            env=os.environ | {"PATH": f"{node}:{os.environ['PATH']}"},
            check=True,
        )
        (prefix / "complete").touch()
    return [str(prefix / "bin"), str(node)]


def _node() -> Path:
    prefix = WORK / "node"
    if not (prefix / "bin/npm").exists():
        if not shutil.which("micromamba"):
            raise RuntimeError("`make agents` gets Node from conda-forge. Install micromamba first.")
        (home := WORK / "home").mkdir(parents=True, exist_ok=True)
        create = ["micromamba", "create", "--yes", "--quiet", "--root-prefix", WORK / "mamba"]
        subprocess.run(
            [*create, "--prefix", prefix, "--override-channels", "--channel", "conda-forge", NODE],
            # It keeps a list of environments in the home folder.
            env=os.environ | {"HOME": str(home)},
            check=True,
        )
    return prefix / "bin"
