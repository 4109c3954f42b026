"""The first process of the local sandbox. It builds the root, then forks a shell whenever Cockpit asks.

It ends when Cockpit's socket closes, however that came about, and the kernel then ends all the rest.
No signal from inside reaches it. Each shell gets a user namespace of its own, so none can reach into
another, or into this process, through /proc. Nothing can be imported once the root has changed.
"""

import array  # noqa: F401  (socket imports it late)
import itertools
import json
import os
import resource
import select
import signal
import socket
import warnings  # noqa: F401  (os.execvp imports it late)
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from . import kernel, root, sockets, view
from .plan import Plan, ProcessPlan
from .tracer import listener, seccomp

_DESCRIPTORS = 1 << 16


def main(control_descriptor: int) -> None:
    control = socket.socket(fileno=control_descriptor)
    plan: Plan = _receive(control)[0]["plan"]
    namespaces = kernel.NEW_USER | kernel.NEW_MOUNTS | kernel.NEW_PIDS | kernel.NEW_IPC | kernel.NEW_HOSTNAME
    try:
        kernel.unshare(namespaces | (kernel.NEW_NETWORK if plan["own_network"] else 0), follow_host=True)
    except OSError as error:
        raise SystemExit(error.strerror) from error
    first = _fork(partial(_serve, control, plan))
    control.close()
    os.waitpid(first, 0)


def _fork(work: Callable[[], None]) -> int:
    if pid := os.fork():
        return pid
    try:
        work()
    except BaseException as error:
        os.write(2, f"{getattr(error, 'strerror', None) or error}\n".encode(errors="replace"))
    finally:
        os._exit(1)


def _receive(control: socket.socket) -> tuple[dict[str, Any], list[int]]:
    header, descriptors, _, _ = socket.recv_fds(control, 8, 4)
    size, body = int(header or 0), b""
    # A child's end interrupts the wait, so even MSG_WAITALL may give only a part.
    while len(body) < size and (part := control.recv(size - len(body))):
        body += part
    if not body or len(body) < size:
        os._exit(0)
    return json.loads(body), descriptors


def _serve(control: socket.socket, plan: Plan) -> None:
    kernel.die_with_parent()
    kernel.rename_process("cockpit-init")
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    host = os.open("/proc/self/ns/mnt", os.O_RDONLY)
    kernel.unshare(kernel.NEW_MOUNTS)
    sysctl = root.build(plan)
    child_ended, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    socket.send_fds(control, [b"ready"], [os.open("/proc", os.O_RDONLY)])
    while True:
        ready = select.select([control.fileno(), child_ended], [], [])[0]
        if child_ended in ready:
            os.read(child_ended, 4096)
            _reap()
        if control.fileno() in ready:
            _obey(*_receive(control), plan, sysctl, host)


def _obey(order: dict[str, Any], descriptors: list[int], plan: Plan, sysctl: int, host: int) -> None:
    for pid in order.get("kill", ()):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    with suppress(OSError):
        if "launch" in order:
            _fork(partial(_launch, plan, order["launch"], descriptors, sysctl, host))
        elif "routing" in order:
            _fork(partial(_make_sockets, descriptors[0], order["routing"]))
    for descriptor in descriptors:
        os.close(descriptor)


def _reap() -> None:
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _leave_init(*keep: int) -> None:
    signal.set_wakeup_fd(-1)
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_DFL)
    edges = [2, *sorted(keep), _DESCRIPTORS]
    for low, high in itertools.pairwise(edges):
        os.closerange(low + 1, high)
    os.setsid()


def _make_sockets(cockpit: int, routing: bool) -> None:
    _leave_init(cockpit)
    if not routing:
        kernel.drop_privileges()
    sockets.serve(socket.socket(fileno=cockpit))


def _launch(plan: Plan, launch: ProcessPlan, descriptors: list[int], sysctl: int, host: int) -> None:
    for standard, descriptor in enumerate(descriptors[:3]):
        os.dup2(descriptor, standard)
    _leave_init(sysctl, host, *descriptors[3:])
    trees = view.fetch(launch, host)
    os.close(host)
    if launch["preview"] is None:
        kernel.unshare(kernel.NEW_MOUNTS)
        view.enter(plan, launch, trees)
        _become_shell(plan, launch, sysctl)
    else:
        kernel.unshare(kernel.NEW_MOUNTS | kernel.NEW_PIDS | kernel.NEW_NETWORK | kernel.NEW_IPC)
        first = _fork(partial(_hold_preview, plan, launch, trees, descriptors[3], sysctl))
        os.closerange(0, 3)
        os.waitpid(first, 0)


def _hold_preview(plan: Plan, launch: ProcessPlan, trees: dict[str, int], leash: int, sysctl: int) -> None:
    """The first process of a preview. It ends, and the preview with it, when Cockpit lets the leash go."""
    view.enter(plan, launch, trees)
    _fork(partial(_become_shell, plan, launch, sysctl))
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    os.closerange(0, 3)
    os.read(leash, 1)


def _become_shell(plan: Plan, launch: ProcessPlan, sysctl: int) -> None:
    os.sched_setaffinity(0, plan["cores"])
    if plan["processes"]:
        inherited = resource.getrlimit(resource.RLIMIT_NPROC)[1]
        most = plan["processes"] if inherited < 0 else min(plan["processes"], inherited)
        resource.setrlimit(resource.RLIMIT_NPROC, (most, most))
    kernel.unshare(kernel.NEW_USER)
    # This limit belongs to the namespace just made. A further one would bring capabilities back.
    kernel.write("user/max_user_namespaces", "0", sysctl)
    kernel.drop_privileges()
    os.closerange(3, _DESCRIPTORS)
    seccomp.refuse_needless_calls()
    if launch["argv"][0] == listener.NAME:
        listener.run(launch["argv"][1:], launch["variables"])
    os.execve(launch["argv"][0], launch["argv"], launch["variables"])
