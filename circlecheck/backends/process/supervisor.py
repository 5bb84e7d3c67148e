"""The processes behind a worker.

    checker -> guardian -> zygote -> runner

The guardian runs no foreign code, so it can always clean up: when the checker goes, however it goes, the
lifeline pipe closes and the guardian kills the other two. The zygote imports the backend once and forks a
runner, and another after each crash. The runner makes the backend and serves cases.
"""

import contextlib
import gc
import mmap
import os
import resource
import shutil
import signal
import socket
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any, NoReturn

from circlecheck.backends import registry
from circlecheck.backends.contract import BackendSpec
from circlecheck.backends.process import server, wire


def main(settings: dict[str, Any]) -> NoReturn:
    """Be the guardian."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core dump a crash would fill the disk
    control = socket.socket(fileno=settings["control"])
    control.set_inheritable(False)
    runner_pid = memoryview(mmap.mmap(-1, 8)).cast("q")  # shared with the zygote and its runners
    zygote = os.fork()
    if zygote == 0:
        os.setpgid(0, 0)
        os.close(settings["lifeline"])
        _exit_after(_zygote, BackendSpec(**settings["spec"]), control, runner_pid)
    with contextlib.suppress(OSError):
        os.setpgid(zygote, zygote)

    def watch_lifeline() -> None:
        os.read(settings["lifeline"], 1)
        deadline = time.monotonic() + 1
        while runner_pid[0] and time.monotonic() < deadline:  # lets the zygote reap it: no zombie is left
            kill_group(runner_pid[0])
            time.sleep(0.002)
        kill_group(zygote)

    threading.Thread(target=watch_lifeline, daemon=True).start()
    status = _reap(zygote)
    kill_group(runner_pid[0])
    shutil.rmtree(settings["scratch"], ignore_errors=True)
    with contextlib.suppress(OSError):
        control.sendall(wire.EVENT.pack(wire.HOST_ENDED, status))
    os._exit(0)


def kill_group(leader: int) -> None:
    """Kill a process and all that it started."""
    if leader > 0:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)


def _zygote(spec: BackendSpec, control: socket.socket, runner_pid: memoryview) -> None:
    factory: Callable[[], Any] | BaseException
    console = os.dup(1)  # a backend may redirect its own output
    try:
        factory = registry.import_backend(spec.name)
    except BaseException as error:  # even SystemExit: the runner reports it
        factory = error
    # Threads do not survive a fork. The built-in runtimes are known not to need theirs.
    can_fork = registry.bare(spec.name) in registry.BUILTINS or _thread_count() == 1
    gc.freeze()  # or each runner's first collection would copy every page
    while descriptors := socket.recv_fds(control, 1, 1)[1]:
        with socket.socket(fileno=descriptors[0]) as channel:
            channel.set_inheritable(False)
            pid = os.fork() if can_fork else 0
            if pid == 0:
                runner_pid[0] = os.getpid()
                os.setpgid(0, 0)
                control.sendall(wire.EVENT.pack(wire.STARTED, os.getpid()))
                control.close()
                _exit_after(server.serve, spec, factory, channel, console)
        status = _reap(pid)
        runner_pid[0] = 0
        control.sendall(wire.EVENT.pack(wire.ENDED, status))


def _reap(pid: int) -> int:
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    kill_group(pid)
    return status


def _thread_count() -> int:
    try:
        return len(os.listdir("/proc/self/task"))
    except OSError:
        return threading.active_count()


def _exit_after(function: Callable[..., None], *arguments: Any) -> NoReturn:
    """A forked process must never return into its parent's code."""
    status = 1
    try:
        function(*arguments)
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)
