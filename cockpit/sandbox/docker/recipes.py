"""What each of a sandbox's containers is made of. The methods block.

    keeper     holds the process and network namespaces, /tmp and the home; sees no workspace
    commands   joins the keeper, with the workspace and its guards
    reads      the same, read-only, and with another group, so /proc offers it no way into the others
    preview    stands alone, on overlays or a copy

So renewing the guards replaces only the middle two, and costs neither /tmp nor a background server.
"""

import os
import re
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from docker.types import DriverConfig, LogConfig, Mount

from cockpit.sandbox import environment
from cockpit.sandbox.backend import Layout
from cockpit.sandbox.base import PLUMBING, SandboxError, SandboxSpec
from cockpit.sandbox.docker.engine import Engine
from cockpit.sandbox.docker.leftovers import OWNER, ROLE, SANDBOX, owner_label
from cockpit.sandbox.environment import HOME, WORKSPACE
from cockpit.sandbox.guards import Guard, private_folders
from cockpit.sandbox.mounts import configured_mounts, outermost

Recipe = dict[str, Any]

ORIGINALS = f"{PLUMBING}/originals"
"""Where a preview on a copy finds the session's /tmp and home."""
_READS_GROUP, _KEEPER_GROUP, _WORKER_USER = 65531, 65532, 65533
_HERE = Path(__file__).parent
_KEEPER, _WORKER = (_HERE / "keeper.sh").read_text(), (_HERE / "worker.sh").read_text()
_FORWARDER = (_HERE.parent / "inside" / "forwarder.py").read_text()


class Recipes:
    def __init__(self, engine: Engine, spec: SandboxSpec, image: str, sandbox: str) -> None:
        self._engine = engine
        self._spec = spec
        self._image = image
        self._labels = {OWNER: owner_label(os.getpid()), SANDBOX: sandbox}
        # A rootless engine maps its root to the user.
        self._uid, self._gid = (0, 0) if engine.is_rootless else (os.geteuid(), os.getegid())
        self._groups = [self._gid] if engine.is_rootless else sorted({self._gid, *os.getgroups()})
        self._mounts = configured_mounts(spec)
        self._empty_file, self._empty_folder = spec.scratch / "empty", spec.scratch / "nothing"
        self._passwd = spec.scratch / "passwd"
        self._empty_file.touch(0o444)
        self._empty_folder.mkdir(0o555, exist_ok=True)
        self.user_name = "agent" if self._uid else "root"

    def user(self, *, read_only: bool) -> str:
        return f"{self._uid}:{_READS_GROUP if read_only else self._gid}"

    def adopt_passwd(self, of_image: str) -> None:
        self._passwd.write_text(environment.passwd_with_agent(of_image, self.user_name, self._uid, self._gid))
        self._passwd.chmod(0o644)

    def keeper(self) -> Recipe:
        mounts = [
            self._volume(target, "tmpfs", options) for target, options in self._scratch_options().items()
        ]
        variables = {}
        if self._spec.network == "ask" and (proxy := self._spec.proxy_socket):
            mounts.append(_bind(proxy.parent, environment.PROXY_FOLDER))
            variables = {
                "COCKPIT_FORWARDER": _FORWARDER,
                "COCKPIT_PROXY": f"{environment.PROXY_FOLDER}/{proxy.name}",
            }
        network = "default" if self._spec.network == "on" else "none"
        user = f"{self._uid}:{_KEEPER_GROUP}"
        recipe = self._recipe(
            "keeper", ["bash", "-c", _KEEPER], user, variables, mounts=mounts, network_mode=network
        )
        return {**recipe, "hostname": "cockpit"}

    def worker(self, bash: str, keeper: str, guards: Sequence[Guard], *, read_only: bool) -> Recipe:
        workspace = self._spec.workspace
        mounts = [
            _bind(workspace, WORKSPACE, read_only=read_only),
            *self._guards(guards, read_only=read_only),
        ]
        if read_only:
            mounts += self._submounts(workspace, WORKSPACE, mounts)
        joined = f"container:{keeper}"
        role = "reads" if read_only else "commands"
        return self._worker(role, bash, mounts, network_mode=joined, pid_mode=joined, volumes_from=[keeper])

    def preview(
        self, bash: str, volumes: Mapping[str, Any], guards: Sequence[Guard], folder: Path, layout: Layout
    ) -> Recipe:
        """`volumes` are the keeper's, by where they are mounted."""
        mounts = []
        if layout == "overlay":
            if any(self._spec.workspace in point.parents for point in _mount_points()):
                raise SandboxError("An overlay would leave out what is mounted inside the workspace.")
            lowers = {WORKSPACE: self._spec.workspace, **{at: volumes[at]["Source"] for at in ("/tmp", HOME)}}
            for name, (target, lower) in zip(("workspace", "tmp", "home"), lowers.items(), strict=True):
                layers = {
                    "lowerdir": lower,
                    "upperdir": folder / name / "upper",
                    "workdir": folder / name / "work",
                }
                options = ",".join(f"{key}={_escaped(path)}" for key, path in layers.items())
                mounts.append(self._volume(target, "overlay", f"{options},userxattr"))
        else:
            mounts.append(_bind(folder / "workspace" / "upper", WORKSPACE, read_only=False))
            for target, options in self._scratch_options().items():
                mounts.append(self._volume(target, "tmpfs", options))
                mounts.append(
                    Mount(ORIGINALS + target, volumes[target]["Name"], read_only=True, no_copy=True)
                )
        mounts += self._guards(guards, read_only=True)
        return {**self._worker("preview", bash, mounts, network_mode="none"), "hostname": "cockpit"}

    def verify(self, mountinfo: bytes, guards: Sequence[Guard]) -> None:
        """The engine follows symlinks, and a background process may have planted one since the survey."""
        roots = {target: root for root, target in _parse_mountinfo(mountinfo)}
        for guard in guards:
            source, root = self._spec.workspace / guard.path, roots.get(f"{WORKSPACE}/{guard.path}")
            if root is None or not (guard.action == "hide" or _could_be(root, source)):
                raise SandboxError(f"{guard.path} changed while the sandbox was guarding it. Try again.")

    def cleaner(self, bash: str, folder: Path) -> Recipe:
        """An overlay leaves files that belong to the engine's root."""
        argv = [bash, "-c", "rm -rf /leftovers/*; while read -r; do printf 'end\\0'; done"]
        mounts = [_bind(folder, "/leftovers", read_only=False)]
        return self._recipe(
            "preview", argv, "0:0", {}, mounts=mounts, network_mode="none", cap_add=["DAC_OVERRIDE"]
        )

    def _worker(self, role: str, bash: str, mounts: list[Mount], **host: Any) -> Recipe:
        limits, facts = self._spec.limits, self._engine.facts
        if facts.get("CpuCfsQuota"):
            host["nano_cpus"] = int(min(limits.cpus, facts["NCPU"]) * 1e9)
        return self._recipe(
            role,
            [bash, "-c", _WORKER],
            f"{_WORKER_USER}:{_WORKER_USER}",
            {
                "COCKPIT_GITCONFIG": environment.GITCONFIG,
                "COCKPIT_GITIGNORE": environment.gitignore(self._spec),
            },
            mounts=[*mounts, _bind(self._passwd, "/etc/passwd"), *self._extra_mounts()],
            tmpfs={
                PLUMBING: f"exec,size=16m,mode=755,uid={_WORKER_USER}",
                environment.STATE_FOLDER: f"size=16m,mode=700,uid={self._uid}",
            },
            mem_limit=limits.memory,
            memswap_limit=limits.memory,
            pids_limit=limits.processes,
            shm_size=limits.tmp,
            **host,
        )

    def _recipe(
        self, role: str, argv: list[str], user: str, variables: dict[str, str], **host: Any
    ) -> Recipe:
        bash, _, script = argv
        if host["network_mode"] == "none":
            # A lookup then fails at once, and the trace shows the name.
            host |= {"dns": ["127.0.0.1"], "dns_search": ["."]}
        return {
            "image": self._image,
            "name": f"cockpit-{role}-{secrets.token_hex(4)}",
            # A script in argv would fill every `ps` in the sandbox, and match any `pkill -f`.
            "entrypoint": [bash, "-c", 'eval "$COCKPIT_SCRIPT"', f"cockpit-{role}"],
            "environment": {**variables, "COCKPIT_SCRIPT": script},
            "user": user,
            "working_dir": "/",
            "stdin_open": True,
            "stop_signal": "SIGKILL",
            "healthcheck": {"test": ["NONE"]},
            "use_config_proxy": False,
            "labels": {**self._labels, ROLE: role},
            "host_config": self._engine.api.create_host_config(
                auto_remove=True,
                read_only=True,
                init=False,
                cap_drop=["ALL"],
                security_opt=["no-new-privileges"],
                group_add=[str(group) for group in self._groups],
                log_config=LogConfig(type="none"),
                **host,
            ),
        }

    def _scratch_options(self) -> dict[str, str]:
        common = f"nosuid,nodev,size={self._spec.limits.tmp},uid={self._uid},gid={self._gid}"
        return {"/tmp": f"{common},mode=1777", HOME: f"{common},mode=700"}

    def _volume(self, target: str, kind: str, options: str) -> Mount:
        """Anonymous, so that it goes with the last container that uses it."""
        driver = DriverConfig("local", {"type": kind, "device": kind, "o": options})
        return Mount(target, None, no_copy=True, labels=self._labels, driver_config=driver)

    def _guards(self, guards: Sequence[Guard], *, read_only: bool) -> list[Mount]:
        mounts = []
        for guard in guards:
            nothing = self._empty_folder if guard.is_folder else self._empty_file
            source = nothing if guard.action == "hide" else self._spec.workspace / guard.path
            mounts.append(
                _bind(source, f"{WORKSPACE}/{guard.path}", read_only=read_only or guard.action != "pin")
            )
        return mounts

    def _extra_mounts(self) -> list[Mount]:
        mounts: list[Mount] = []
        unseen = outermost([self._spec.workspace, *private_folders(self._spec)])
        for path in outermost(self._mounts):
            real = path.resolve()
            inner = [folder for folder in unseen if real in folder.parents and folder.is_dir()]
            mounts.append(_bind(real, str(path)))
            mounts += [_bind(self._empty_folder, str(path / folder.relative_to(real))) for folder in inner]
            mounts += self._submounts(real, str(path), mounts)
        return mounts

    def _submounts(self, source: Path, target: str, others: Sequence[Mount]) -> list[Mount]:
        """Older engines leave the mounts below a read-only bind writable."""
        taken = {Path(mount["Target"]) for mount in others}
        hidden = [mount["Target"] for mount in others if mount["Source"] == str(self._empty_folder)]
        below = {Path(target, at.relative_to(source)): at for at in _mount_points() if source in at.parents}
        return [
            _bind(point, str(at))
            for at, point in below.items()
            if at not in taken and not any(map(at.is_relative_to, hidden))
        ]


def _bind(source: Path, target: str, *, read_only: bool = True) -> Mount:
    return Mount(target, str(source), type="bind", read_only=read_only)


def _could_be(root: str, source: Path) -> bool:
    """Whether a mount of `source` would show this root, which is a path within its own file system."""
    points = [point for point in _mount_points() if source.is_relative_to(point)]
    if not points:
        return root.endswith(f"/{source.parent.name}/{source.name}")
    below = source.relative_to(max(points, key=lambda point: len(point.parts))).parts
    return Path(root).parts[len(Path(root).parts) - len(below[-3:]) :] == below[-3:]


def _mount_points() -> list[Path]:
    try:
        return [Path(target) for _, target in _parse_mountinfo(Path("/proc/self/mountinfo").read_bytes())]
    except OSError:
        return []


def _parse_mountinfo(text: bytes) -> list[tuple[str, str]]:
    def unescape(field: bytes) -> str:
        return os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda match: bytes([int(match[1], 8)]), field))

    rows = (line.split(b" ") for line in text.split(b"\n") if line)
    return [(unescape(row[3]), unescape(row[4])) for row in rows]


def _escaped(path: Path | str) -> str:
    return re.sub(r"([\\,:])", r"\\\1", str(path))
