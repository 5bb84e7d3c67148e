"""The checker's end of the processes in supervisor.py: starting them, talking to them, noticing their death."""

import contextlib
import dataclasses
import json
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
import weakref
from pathlib import Path

from circlecheck.backends import registry
from circlecheck.backends.contract import BackendSpec
from circlecheck.backends.process import wire

_GUEST = str(Path(__file__).with_name("guest.py"))
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_CONSOLE_BYTES = 4096
_SOCKET_BYTES = 4 << 20
#: What one system call takes.
_MOST_PARTS = 1024
_GRACE_SECONDS = 2.0

_links: "weakref.WeakSet[Link]" = weakref.WeakSet()


class Died(Exception):
    """The runner is gone; the message says how."""


class Link:
    """One guardian and zygote, and their current runner. Closing it, or losing it, ends them."""

    def __init__(self, spec: BackendSpec) -> None:
        self.host_alive = True
        #: The end of what each run of the latest request has printed.
        self._printed = [b""]
        self._unsent: list[memoryview] = []
        self._channel: socket.socket | None = None
        self._runner = 0
        self._control, their_control = socket.socketpair()
        self._lifeline, their_lifeline = socket.socketpair()
        console, their_console = os.pipe()
        os.set_blocking(console, False)
        self._console = open(console, "rb", buffering=0)  # noqa: SIM115
        _links.add(self)
        #: A folder that the supervisor removes, however this process ends.
        self.scratch = tempfile.mkdtemp(prefix="circlecheck-")
        python = registry.interpreter(spec.name)
        settings = {
            "spec": dataclasses.asdict(spec),
            "path": None if python else [*map(str, sys.path), str(Path(__file__).parents[3])],
            "control": their_control.fileno(),
            "lifeline": their_lifeline.fileno(),
            "scratch": self.scratch,
        }
        environment = os.environ | dict.fromkeys(_THREAD_VARIABLES, "1")
        with their_control, their_lifeline, open(their_console, "wb") as output:
            self._process = subprocess.Popen(
                [*([python] if python else [sys.executable, "-P"]), "-u", _GUEST, json.dumps(settings)],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=(their_control.fileno(), their_lifeline.fileno()),
                env=environment | {"ORT_DISABLE_TELEMETRY": "1", "TMPDIR": self.scratch},
                start_new_session=True,  # Ctrl-C is for the checker alone
            )
        self._poll = select.poll()
        self._poll.register(self._control, select.POLLIN)
        self._poll.register(self._console, select.POLLIN)
        self.start_runner()

    def start_runner(self) -> None:
        """Ask for a new runner, without waiting for it. Its first message is its greeting."""
        self._channel, theirs = socket.socketpair()
        self._channel.setblocking(False)
        # Each refill of a buffer has to win Python's lock back from the oracle's threads.
        for end in self._channel, theirs:
            with contextlib.suppress(OSError):
                end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BYTES)
        self._poll.register(self._channel, select.POLLIN)
        with theirs, contextlib.suppress(OSError):  # a dead zygote shows in receive()
            socket.send_fds(self._control, [b"r"], [theirs.fileno()])

    def stop_runner(self, *, gently: bool) -> str:
        """End the runner and say how it ended. Gently, it has a moment to close its backend or to die."""
        if self._channel is not None:
            self._poll.unregister(self._channel)
            self._channel.close()
            self._channel = None
        self._unsent = []
        for kill in (False, True) if gently else (True,):
            deadline = time.monotonic() + _GRACE_SECONDS
            try:
                while True:
                    if kill and self._runner:
                        with contextlib.suppress(ProcessLookupError, PermissionError):
                            os.killpg(self._runner, signal.SIGKILL)
                    self._wait(deadline)
            except Died as death:
                return str(death)
            except TimeoutError:
                continue
        self.host_alive = False
        return "stopped answering"

    def send(self, *parts: bytes) -> None:
        """Send what fits in the socket's buffer; receive() sends the rest."""
        self._read_console()
        self._printed = [b""]
        self._unsent = [memoryview(part) for part in parts]
        self._flush()

    def receive(self, seconds: float) -> wire.Message:
        """The runner's next message. After Died or TimeoutError the runner is gone."""
        deadline = time.monotonic() + seconds
        try:
            header_size, body_size = wire.sizes(self._read(wire.PREFIX.size, deadline, wait=True))
            return wire.decode(self._read(body_size, deadline, wait=False), header_size)
        except TimeoutError:
            self.stop_runner(gently=False)
            raise
        except (EOFError, ConnectionError):
            raise Died(self.stop_runner(gently=True)) from None
        except (ValueError, TypeError, MemoryError, OverflowError):
            self.stop_runner(gently=False)
            raise Died("sent a garbled reply") from None

    def printed(self, run: int = 0) -> str:
        """The end of what was printed during one run of the latest request."""
        self._read_console()
        return b"".join(self._printed[run : run + 1]).decode(errors="replace")

    def close(self) -> None:
        """End all three processes, and wait for that."""
        self.drop()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(2 * _GRACE_SECONDS)

    def drop(self) -> None:
        """Let go of the descriptors. The guardian acts when the last holder of the lifeline has."""
        self.host_alive = False
        for stream in (self._lifeline, self._channel, self._control, self._console):
            if stream is not None:
                stream.close()

    def _flush(self) -> None:
        assert self._channel is not None
        try:
            sent = self._channel.sendmsg(self._unsent[:_MOST_PARTS])
            while self._unsent and sent >= len(self._unsent[0]):
                sent -= len(self._unsent.pop(0))
            if sent:
                self._unsent[0] = self._unsent[0][sent:]
        except BlockingIOError:
            pass
        except ConnectionError:
            self._unsent = []
        self._poll.modify(self._channel, select.POLLIN | (select.POLLOUT if self._unsent else 0))

    def _read(self, size: int, deadline: float, *, wait: bool) -> bytearray:
        assert self._channel is not None
        buffer = bytearray(size)
        rest = memoryview(buffer)
        while rest:
            while wait and not self._wait(deadline):
                pass
            try:
                count = self._channel.recv_into(rest)
            except BlockingIOError:
                wait = True
                continue
            if not count:
                raise EOFError
            rest = rest[count:]
        return buffer

    def _wait(self, deadline: float) -> bool:
        """Serve one round of events; true if the channel has something to read."""
        seconds = deadline - time.monotonic()
        ready = dict(self._poll.poll(1000 * min(max(seconds, 0), 3600)))
        if self._console.fileno() in ready:
            self._read_console()
        events = ready.get(self._channel.fileno(), 0) if self._channel else 0
        if events & ~select.POLLOUT:
            return True  # before any news of a death: the runner's last words come first
        if events:
            self._flush()
        if self._control.fileno() in ready:
            self._read_event()
        elif seconds <= 0:
            raise TimeoutError
        return False

    def _read_console(self) -> None:
        text = self._printed.pop() + (self._console.read(1 << 16) or b"")
        self._printed += [part[-_CONSOLE_BYTES:] for part in text.split(wire.NEXT_RUN)]

    def _read_event(self) -> None:
        try:
            kind, number = wire.EVENT.unpack(self._control.recv(wire.EVENT.size, socket.MSG_WAITALL))
        except Exception:  # the guardian is gone too
            kind, number = wire.HOST_ENDED, self._process.wait()
        if kind == wire.STARTED:
            self._runner = number
            return
        self._runner = 0
        self.host_alive = kind == wire.ENDED
        if self._channel is not None:
            self._poll.unregister(self._channel)
            self._channel.close()
            self._channel = None
        raise Died(describe_exit(number))


def describe_exit(status: int) -> str:
    """A process's exit status, as subprocess gives it, in words."""
    if status >= 0:
        return f"exited with status {status}"
    try:
        return f"was killed by {signal.Signals(-status).name}"
    except ValueError:
        return f"was killed by signal {-status}"


def _drop_inherited_links() -> None:
    """A forked copy of the checker must not keep the original's workers alive."""
    for link in _links:
        link.drop()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_drop_inherited_links)
