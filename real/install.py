"""Installs each project once, into a work folder outside the checkout, and hands out fresh copies of it."""

import atexit
import hashlib
import os
import shutil
import subprocess
from pathlib import Path

from real.projects import GIT_SETUP, Project
from real.user import CHECKOUT, User

WORK = Path(os.environ.get("COCKPIT_REAL_DIR") or f"/var/tmp/cockpit-real-{os.getuid()}").resolve()
_ALWAYS = {"git": "/usr/bin/git", "strace": "/usr/bin/strace"}
_MIRROR_CONFIG = (".npmrc", ".config/pip/pip.conf", ".config/uv/uv.toml")
_IMAGE = "cockpit-real:uv"


def fresh(project: Project) -> User:
    """Always at the same path, since environments have theirs written into them."""
    live, saved = WORK / project.name, _saved(project)
    user = User(live / "home")
    if live.exists():
        shutil.rmtree(live)
    if saved.exists():
        _copy(saved, live)
        return user
    _install_debian(_ALWAYS | project.debian)
    for name in _MIRROR_CONFIG:
        (user.home / name).parent.mkdir(parents=True, exist_ok=True)
        if (Path.home() / name).is_file():
            (user.home / name).symlink_to(Path.home() / name)
    user.run(GIT_SETUP + project.setup, user.home)
    commit = f"git init -q; git add -A; git commit -qm Import; git worktree add -qb fix ../{project.name}-fix"
    user.run(commit, user.home / "src" / project.name)
    partial = saved.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    _copy(live, partial)
    partial.rename(saved)
    return user


def image_with_uv(user: User) -> str:
    """A container has only its image's programs. The base is the tests' own, made of Debian's packages."""
    if not os.environ.get("DOCKER_HOST"):
        engine = CHECKOUT / ".ci/docker-engine"
        if subprocess.call([engine, "running"]):
            atexit.register(subprocess.call, [engine, "stop"])
        os.environ["DOCKER_HOST"] = subprocess.check_output([engine, "start"], text=True).strip()
    base = os.environ.setdefault("COCKPIT_BASE_IMAGE", "cockpit-test-base:bookworm")
    container = subprocess.check_output(["docker", "create", base, "true"], text=True).strip()
    try:
        uv = (user.home / ".local/bin/uv").resolve()
        subprocess.check_output(["docker", "cp", uv, f"{container}:/usr/local/bin/uv"])
        subprocess.check_output(["docker", "commit", container, _IMAGE])
    finally:
        subprocess.check_output(["docker", "rm", container])
    return _IMAGE


def _saved(project: Project) -> Path:
    recipe = hashlib.sha256((GIT_SETUP + project.setup).encode()).hexdigest()[:12]
    return WORK / "saved" / f"{project.name}-{recipe}"


def _copy(source: Path, target: Path) -> None:
    """With the hard links between a store and its project."""
    target.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["cp", "-a", source, target], check=True)


def _install_debian(packages: dict[str, str]) -> None:
    if missing := [name for name, file in packages.items() if not os.path.exists(file)]:
        as_root = ["sudo"] if os.geteuid() else []
        subprocess.run([*as_root, CHECKOUT / ".ci/apt-install", *missing], check=True)
