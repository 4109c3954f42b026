"""What each of a sandbox's containers is made of. The methods block.

    keeper     holds the process and network namespaces, /tmp, the home and the caches; sees no workspace
    commands   joins the keeper, with the workspace and its guards
    reads      the same, read-only, and with another group, so /proc offers it no way into the others
    preview    stands alone, on overlays or a copy
    network    joins the keeper to make sockets there for Cockpit; sees no workspace

So renewing the guards replaces only `commands` and `reads`, and costs neither /tmp nor a server.
"""

import mmap
import os
import re
import secrets
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from docker.types import DriverConfig, LogConfig, Mount

from cockpit.system.mounts import mount_points, parse_mountinfo
from cockpit.workspace.sandbox import environment, tracers
from cockpit.workspace.sandbox.base import PLUMBING, Layout, SandboxError, SandboxSpec
from cockpit.workspace.sandbox.docker.engine import Engine
from cockpit.workspace.sandbox.docker.helper import SOCKET
from cockpit.workspace.sandbox.docker.leftovers import OWNER, ROLE, SANDBOX, owner_label
from cockpit.workspace.sandbox.filesystem import Filesystem
from cockpit.workspace.sandbox.mounts import View

Recipe = dict[str, Any]

ORIGINALS = f"{PLUMBING}/originals"
"""Where a preview on a copy finds the session's /tmp and home."""
TRACER = f"{PLUMBING}/python"
_HOSTNAME = "cockpit"
_CACHES = f"{PLUMBING}/caches"
_SKELETON = f"{PLUMBING}/skeleton"
_READS_GROUP, _KEEPER_GROUP, _WORKER_USER = 65531, 65532, 65533
_HERE = Path(__file__).parent
_KEEPER, _WORKER = (_HERE / "keeper.sh").read_text(), (_HERE / "worker.sh").read_text()
_SOCKETS = (_HERE.parent / "inside" / "sockets.py").read_text()
_NETWORK = f"""exec python3 -I -c 'import os; exec(os.environ["COCKPIT_SOCKETS"])' {PLUMBING}/{SOCKET}"""


class Recipes:
    def __init__(
        self, engine: Engine, spec: SandboxSpec, filesystem: Filesystem, image: str, sandbox: str
    ) -> None:
        self.uses_layers = True
        """Whether this engine can put an overlay on the caches."""
        self.named_volumes: list[str] = []
        """They stay until they are removed."""
        self._filesystem = filesystem
        self._engine = engine
        self._spec = spec
        self._image = image
        self._labels = {OWNER: owner_label(os.getpid()), SANDBOX: sandbox}
        # A rootless engine maps its root to the user.
        self._uid, self._gid = (0, 0) if engine.is_rootless else (os.geteuid(), os.getegid())
        self._groups = [self._gid] if engine.is_rootless else sorted({self._gid, *os.getgroups()})
        self._empty_file, self._empty_folder = spec.scratch / "empty", spec.scratch / "nothing"
        self._passwd = spec.scratch / "passwd"
        self._resolver = spec.scratch / "resolv.conf"
        self._resolver.write_text("nameserver 127.0.0.1\n")
        self._empty_file.touch(0o444)
        self._empty_folder.mkdir(0o555, exist_ok=True)
        self._tracer = spec.scratch / "python"
        shutil.copytree(tracers.SOURCE, self._tracer / "tracer", dirs_exist_ok=True)
        for path in (self._tracer, *self._tracer.rglob("*")):
            path.chmod(0o755)
        self.user_name = "agent" if self._uid else "root"

    def user(self, *, read_only: bool) -> str:
        return f"{self._uid}:{_READS_GROUP if read_only else self._gid}"

    def adopt_passwd(self, of_image: str) -> None:
        home = self._filesystem.home
        self._passwd.write_text(
            environment.passwd_with_agent(of_image, self.user_name, self._uid, self._gid, home)
        )
        self._passwd.chmod(0o644)

    def keeper(self, layers: Path) -> Recipe:
        """`layers` is a new host folder for what commands write to the caches."""
        mounts = [
            self._volume(target, "tmpfs", options) for target, options in self._scratch_options().items()
        ]
        mounts.append(_bind(self._filesystem.skeleton, _SKELETON))
        for number, cache in enumerate(self._filesystem.caches if self.uses_layers else ()):
            lower = cache if cache.is_dir() else self._empty_folder
            mounts.append(self._overlay(f"{_CACHES}/{number}", lower, layers / str(number), volatile=True))
        variables = {"COCKPIT_SKELETON": _SKELETON, "COCKPIT_HOME": str(self._filesystem.home)}
        network = "default" if self._spec.network == "on" else "none"
        user = f"{self._uid}:{_KEEPER_GROUP}"
        recipe = self._recipe(
            "keeper", ["bash", "-c", _KEEPER], user, variables, mounts=mounts, network_mode=network
        )
        return {**recipe, "hostname": _HOSTNAME}

    def worker(
        self, bash: str, keeper: str, volumes: Mapping[str, Any], view: View, *, read_only: bool
    ) -> Recipe:
        """`volumes` are the keeper's, by where they are mounted."""
        # Podman would put a /tmp of its own over the keeper's.
        mounts = [_same_volume("/tmp", volumes["/tmp"])] if self._engine.is_podman else []
        for cache, volume in self._layers(volumes):
            # The keeper has it elsewhere, since it makes the folders above this place first.
            mounts.append(_same_volume(str(cache), volume))
            inside = (path for path in self._filesystem.hidden if cache in path.parents and path.exists())
            mounts += [self._mask(path, volume["Destination"] / path.relative_to(cache)) for path in inside]
        mounts += self._viewed(view, read_only=read_only)
        joined = f"container:{keeper}"
        role = "reads" if read_only else "commands"
        return self._worker(role, bash, mounts, network_mode=joined, pid_mode=joined, volumes_from=[keeper])

    def preview(
        self, bash: str, volumes: Mapping[str, Any], view: View, folder: Path, layout: Layout
    ) -> Recipe:
        mounts = []
        for mount in (mount for mount in view if mount.layer):
            if layout == "copy":
                mounts.append(_bind(folder / mount.layer / "upper", str(mount.target), read_only=False))
            elif any(mount.source in point.parents for point in _mount_points()):
                raise SandboxError("An overlay would leave out what is mounted inside the workspace.")
            else:
                mounts.append(self._overlay(str(mount.target), mount.source, folder / mount.layer))
        for name, (target, options) in zip(("tmp", "home"), self._scratch_options().items(), strict=True):
            if layout == "overlay":
                mounts.append(self._overlay(target, volumes[target]["Source"], folder / name))
            else:
                mounts.append(self._volume(target, "tmpfs", options))
                mounts.append(_same_volume(f"{ORIGINALS}/{name}", volumes[target], read_only=True))
        for number, (cache, volume) in enumerate(self._layers(volumes)):
            if layout == "overlay":
                mounts.append(self._overlay(str(cache), volume["Source"], folder / f"cache-{number}"))
            else:
                mounts.append(_same_volume(str(cache), volume, read_only=True))
        mounts += self._viewed(tuple(mount for mount in view if not mount.layer), read_only=False)
        return {**self._worker("preview", bash, mounts, network_mode="none"), "hostname": _HOSTNAME}

    def network(self, bash: str, keeper: str, meeting_place: Path, routing: bool) -> Recipe:
        """One that can add a route is out of the commands' sight. The other must see their descriptors."""
        joined = f"container:{keeper}"
        return self._recipe(
            "network",
            [bash, "-c", _NETWORK],
            "0:0" if routing else self.user(read_only=False),
            {"COCKPIT_SOCKETS": _SOCKETS},
            mounts=[_bind(meeting_place, PLUMBING)],
            network_mode=joined,
            **({"cap_add": ["NET_ADMIN"]} if routing else {"pid_mode": joined}),
        )

    def verify(self, mountinfo: bytes, view: View, *, overlaid: bool) -> None:
        """The engine follows symlinks, and a background process may have planted one since the survey."""
        points = {point.target: point for point in parse_mountinfo(mountinfo)}
        roots = {target: point.root for target, point in points.items()}
        for mount in (
            mount for mount in view if mount.action != "frame" and not mount.target.is_relative_to("/etc")
        ):
            root = roots.get(str(mount.target))
            if root is None or not (mount.action == "hide" or mount.layer or _could_be(root, mount.source)):
                raise SandboxError(f"{mount.target} changed while the sandbox was guarding it.", "Try again.")
            if overlaid and mount.layer and points[str(mount.target)].kind != "overlay":
                raise SandboxError("This engine mounts no overlay.")

    def cleaner(self, bash: str, folder: Path) -> Recipe:
        """An overlay leaves files that belong to the engine's root."""
        argv = [bash, "-c", "rm -rf /leftovers/*; while read -r; do printf 'end\\0'; done"]
        mounts = [_bind(folder, "/leftovers", read_only=False)]
        return self._recipe(
            "preview", argv, "0:0", {}, mounts=mounts, network_mode="none", cap_add=["DAC_OVERRIDE"]
        )

    def _worker(self, role: str, bash: str, mounts: list[Mount], **host: Any) -> Recipe:
        limits, engine = self._spec.limits, self._engine
        plumbing = [_bind(self._passwd, "/etc/passwd"), _bind(self._tracer, TRACER)]
        if engine.is_podman and self._spec.network != "on":
            # It would hand on the host's name servers.
            plumbing.append(_bind(self._resolver, "/etc/resolv.conf"))
        if engine.can_limit("CpuCfsQuota"):
            host["nano_cpus"] = int(min(limits.cpus, engine.facts["NCPU"]) * 1e9)
        if engine.can_limit("MemoryLimit"):
            host |= {"mem_limit": limits.memory, "memswap_limit": limits.memory}
        if engine.can_limit("PidsLimit"):
            host["pids_limit"] = limits.processes
        # Podman takes no owner for a tmpfs, but can give it to the container's user.
        workers, users = (
            ("U", "mode=1777") if engine.is_podman else (f"uid={_WORKER_USER}", f"mode=700,uid={self._uid}")
        )
        # It gives a new volume to that user too, and a preview's workspace is one.
        as_user = engine.is_podman and role == "preview"
        return self._recipe(
            role,
            [bash, "-c", _WORKER],
            self.user(read_only=False) if as_user else f"{_WORKER_USER}:{_WORKER_USER}",
            {"COCKPIT_WORKSPACE": str(self._filesystem.workspace)},
            mounts=self._with_submounts([*plumbing, *self._shared(), *mounts]),
            tmpfs={
                PLUMBING: f"exec,size=16m,mode=755,{workers}",
                environment.STATE_FOLDER: f"size=16m,{users}",
            },
            shm_size=limits.tmp,
            **host,
        )

    def _recipe(
        self, role: str, argv: list[str], user: str, variables: dict[str, str], **host: Any
    ) -> Recipe:
        bash, _, script = argv
        if host["network_mode"] == "none":
            # A lookup then fails at once, and the trace shows the name. Servers look up their own.
            host |= {"dns": ["127.0.0.1"], "dns_search": ["."], "extra_hosts": {_HOSTNAME: "127.0.0.1"}}
        if self._engine.remaps_users:
            # Or the user's id would be a stranger's in the workspace.
            host["userns_mode"] = "host"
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
        # Podman takes `size` for a quota on its own disk.
        most = self._spec.limits.tmp
        size = f"nr_blocks={max(most // mmap.PAGESIZE, 1)}" if self._engine.is_podman else f"size={most}"
        common = f"nosuid,nodev,{size},uid={self._uid},gid={self._gid}"
        return {"/tmp": f"{common},mode=1777", str(self._filesystem.home): f"{common},mode=700"}

    def _volume(self, target: str, kind: str, options: str) -> Mount:
        """Anonymous, so that it goes with the last container that uses it."""
        settings = {"type": kind, "device": kind, "o": options}
        if self._engine.is_podman:
            # It would make a plain, empty volume of an anonymous one.
            made = self._engine.api.create_volume(driver="local", driver_opts=settings, labels=self._labels)
            self.named_volumes.append(made["Name"])
            return Mount(target, made["Name"], no_copy=True)
        driver = DriverConfig("local", settings)
        return Mount(target, None, no_copy=True, labels=self._labels, driver_config=driver)

    def _overlay(self, target: str, lower: Path | str, folder: Path, *, volatile: bool = False) -> Mount:
        layers = {"lowerdir": lower, "upperdir": folder / "upper", "workdir": folder / "work"}
        for name in () if folder.exists() else ("upper", "work"):
            (folder / name).mkdir(parents=True)
        options = ",".join(f"{key}={_escaped(path)}" for key, path in layers.items())
        return self._volume(target, "overlay", f"{options},userxattr{',volatile' * volatile}")

    def _layers(self, volumes: Mapping[str, Any]) -> list[tuple[Path, Any]]:
        caches = self._filesystem.caches if self.uses_layers else ()
        return [(cache, volumes[f"{_CACHES}/{number}"]) for number, cache in enumerate(caches)]

    def _viewed(self, view: View, *, read_only: bool) -> list[Mount]:
        mounts = []
        for mount in view:
            if mount.action == "frame":
                mounts += self._frame(mount.target)
                continue
            nothing = self._empty_folder if mount.is_folder else self._empty_file
            source = nothing if mount.action == "hide" else mount.source
            above = [
                other for other in view if other.target in mount.target.parents and other.action != "pin"
            ]
            writes = mount.action == "write" or (mount.action == "pin" and above[-1].action == "write")
            mounts.append(_bind(source, str(mount.target), read_only=read_only or not writes))
        return mounts

    def _frame(self, folder: Path) -> list[Mount]:
        """None where it would cover a symlink that leads to the workspace or to a tool."""
        covered = (self._filesystem.skeleton / folder.relative_to("/")).glob("*")
        is_bare = not any(path.is_symlink() or path.is_file() for path in covered)
        return [Mount(str(folder), None, type="tmpfs", read_only=True)] if is_bare else []

    def _shared(self) -> list[Mount]:
        filesystem = self._filesystem
        mounts = [_bind(source, str(target)) for target, source in filesystem.shared.items()]
        if not self.uses_layers:
            mounts += [_bind(cache, str(cache)) for cache in filesystem.caches if cache.is_dir()]
        return mounts + [self._mask(path, path) for path in filesystem.hidden if path.exists()]

    def _mask(self, path: Path, target: Path) -> Mount:
        return _bind(self._empty_folder if path.is_dir() else self._empty_file, str(target))

    def _with_submounts(self, mounts: list[Mount]) -> list[Mount]:
        """The last for each target. Older engines leave the mounts below a read-only bind writable."""
        by_target = {Path(mount["Target"]): mount for mount in mounts}
        given, points = dict(by_target), _mount_points()
        for target, mount in given.items():
            source = Path(mount["Source"] or "")
            for point in points if mount["Type"] == "bind" and mount["ReadOnly"] else ():
                at = target / point.relative_to(source) if source in point.parents else None
                if at and next(path for path in (at, *at.parents) if path in given) == target:
                    by_target[at] = _bind(point, str(at))
        return list(by_target.values())


def _same_volume(target: str, volume: Mapping[str, Any], *, read_only: bool = False) -> Mount:
    return Mount(target, volume["Name"], read_only=read_only, no_copy=True)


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
    return [Path(point.target) for point in mount_points()]


def _escaped(path: Path | str) -> str:
    return re.sub(r"([\\,:])", r"\\\1", str(path))
