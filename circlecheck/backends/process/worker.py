"""A backend in a process of its own, so that a crash or a hang costs one case."""

import os
import re
import tempfile
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from circlecheck.backends import registry
from circlecheck.backends.contract import BackendInfo, BackendSpec, Call, Outcome
from circlecheck.backends.process import wire
from circlecheck.backends.process.connection import Died, Link
from circlecheck.oracle.errors import InputError

_STARTUP_SECONDS = 180.0
_CONSOLE_LINES = 8
_MESSAGE_CHARACTERS = 4000
#: What LiteRT prints once a process. It would make a message depend on which case came first.
_GREETINGS = re.compile(r"INFO: |WARNING: \[npu_registry")
_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f]")

#: A model, as bytes or as a file, and the calls to make on it.
Run = tuple[bytes | Path, Sequence[Call]]


class Worker:
    """Runs models on one backend. It starts at once, in the background; use it from one thread at a time."""

    def __init__(self, spec: BackendSpec) -> None:
        if not hasattr(os, "fork"):
            raise InputError("backends run only on Linux and macOS; on Windows, use WSL")
        registry.locate(spec.name)
        self.spec = spec
        self._link: Link | None = Link(spec)
        self._info: BackendInfo | None = None
        self._greeted = False
        #: How many of its processes have ended in a run or retired after one.
        self.generation = 0
        #: Why it no longer starts, if it did before: a crash may leave a device wedged.
        self.lost = ""
        #: How many replies the latest request has had, and how many it still awaits.
        self._answered = self._awaited = 0
        #: How long the backend took for the latest run that it answered.
        self.run_seconds = 0.0
        self._outcomes: deque[Outcome] = deque()
        self._accepted: dict[tuple[str, str], bool] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def info(self) -> BackendInfo:
        """The backend's declarations. Waits for it to start, and raises InputError if it cannot."""
        if self._info is None:
            self._ready()
        assert self._info is not None
        return self._info

    def run(self, model: bytes, calls: Sequence[Call]) -> Outcome:
        """Load the model once and make the calls in order."""
        self.submit(model, calls)
        self._settle()
        return self._outcomes.pop()

    def submit(
        self, model: bytes | Path, calls: Sequence[Call], options: Mapping[str, str] | None = None
    ) -> None:
        """Start a run, with further ``options`` for it alone. This waits only if an earlier one is still going."""
        self.submit_many([(model, calls)], options)

    def submit_many(self, runs: Sequence[Run], options: Mapping[str, str] | None = None) -> None:
        """Start some runs, to be made one after another. Collect them while ``has_outcomes``.

        The rest is dropped after one that ends the process, and when they take long. The first is always made.
        """
        self._settle()
        models = [b"" if isinstance(model, Path) else model for model, _ in runs]
        headers, arrays = [], []
        for model, calls in runs:
            headers.append(
                {
                    "counts": [len(call.inputs) for call in calls],
                    "signatures": [call.signature for call in calls],
                    "options": dict(options or {}),
                    "file": str(model) if isinstance(model, Path) else None,
                }
            )
            arrays += [_portable(array) for call in calls for array in call.inputs]
        self._send(wire.encode({"runs": headers, "model_bytes": list(map(len, models))}, arrays), models)

    @property
    def has_outcomes(self) -> bool:
        """Whether a run that was submitted is still to be collected."""
        return bool(self._outcomes or self._awaited)

    def collect(self, timeout: float | None = None) -> Outcome:
        """The outcome of the oldest run not yet collected. The time limit, by default the spec's, counts from here."""
        if not self.has_outcomes:
            raise RuntimeError("collect() without submit()")
        return self._outcomes.popleft() if self._outcomes else self._outcome(timeout)

    def accepts(self, op: str, dtype: str) -> bool:
        """Whether the backend wants this operator on this dtype; true if it does not say."""
        if not self.info.has_accepts:
            return True
        if (op, dtype) not in self._accepted:
            self._settle()
            self._send(wire.encode({"accepts": [op, dtype]}))
            reply, _ = self._reply(self.spec.timeout)
            if reply["status"] not in ("ok", "unsupported"):
                reason = reply["message"].partition("\n")[0]
                raise InputError(f"backend {self.spec.name} failed in accepts({op!r}, {dtype!r}): {reason}")
            self._accepted[op, dtype] = reply.get("accepts", False)
        return self._accepted[op, dtype]

    def restart(self) -> None:
        """Go on in a fresh process. The runtime is not imported again, so this is quick."""
        self._settle()
        self._outcomes.clear()
        if self._link is not None and self._link.host_alive and self._greeted:
            self._link.stop_runner(gently=True)
            self._greeted = False
            if self._link.host_alive:
                self._link.start_runner()

    def close(self) -> None:
        """End the backend's processes. Using the worker again starts new ones."""
        link, self._link = self._link, None
        idle = self._greeted and not self._awaited
        self._greeted, self._awaited = False, 0
        if link is not None:
            try:
                if idle and link.host_alive:
                    link.stop_runner(gently=True)
            finally:
                link.close()

    def scratch_folder(self) -> tempfile.TemporaryDirectory[str]:
        """A folder for the next run's files, which is not left behind even if this process is killed."""
        self._settle()
        return tempfile.TemporaryDirectory(dir=self._live_link().scratch)

    def _live_link(self) -> Link:
        if self._link is None or not self._link.host_alive:
            self.close()
            self._link = Link(self.spec)
        return self._link

    def _send(self, request: bytes, models: Sequence[bytes] = ()) -> None:
        """Each model gets a reply, and a question with none gets one."""
        link = self._live_link()
        self._answered, self._awaited = 0, len(models) or 1
        link.send(request, *models)

    def _ready(self) -> Link:
        """The link, once its runner has made the backend."""
        link = self._link = self._link or Link(self.spec)
        if self._greeted:
            return link
        limit = max(_STARTUP_SECONDS, self.spec.timeout)
        failure = f"backend {self.spec.name} failed to start: its process"
        try:
            greeting, _ = link.receive(limit)
        except TimeoutError:
            greeting = {"error": f"{failure} was not ready after {limit:g} s"}
        except Died as death:
            last_words = _clean(link.printed()).splitlines()[-1:]
            greeting = {"error": ": ".join([f"{failure} {death}", *last_words])}
        if "error" in greeting:
            self.close()
            raise InputError(greeting["error"])
        texts = {key: " ".join(_clean(greeting["info"][key]).split()) for key in ("name", "version")}
        self._info = self._info or BackendInfo(**greeting["info"] | texts)
        self._greeted = True
        return link

    def _settle(self) -> None:
        """Wait for the runs in progress, if any, and queue their outcomes."""
        while self._awaited:
            self._outcomes.append(self._outcome())

    def _outcome(self, timeout: float | None = None) -> Outcome:
        reply, arrays = self._reply(timeout or self.spec.timeout)
        self.run_seconds = reply.get("seconds", 0.0)
        outputs = wire.split(arrays, reply.get("counts", ()))
        status, message, offloaded = reply["status"], reply.get("message", ""), reply.get("offloaded")
        return Outcome(status, outputs, message, offloaded, None, reply.get("fell_back", ()))

    def _reply(self, timeout: float) -> wire.Message:
        reply: dict[str, Any]
        arrays: list[np.ndarray] = []
        gone = True
        try:
            link = self._ready()
            reply = wire.PROGRESS
            while reply == wire.PROGRESS:
                reply, arrays = link.receive(timeout)
            gone = False
        except TimeoutError:
            reply = {"status": "timeout", "message": f"no result within {timeout:g} s"}
        except Died as death:
            reply = {"status": "crash", "message": f"the backend's process {death}"}
        except InputError as error:
            if self._info is None:
                raise
            self.lost = str(error)
            return {"status": "unsupported", "message": self.lost}, []
        except BaseException:  # Ctrl-C amid a message leaves the channel out of step
            self.close()
            raise
        self._awaited = 0 if gone or "last" in reply else self._awaited - 1
        self._answered += 1
        if reply["status"] != "ok":
            printed = _clean(link.printed(self._answered - 1)).splitlines()
            console = [line for line in printed if not _GREETINGS.match(line)][-_CONSOLE_LINES:]
            reply["message"] = "\n".join([_clean(reply["message"])[:_MESSAGE_CHARACTERS], *console])
        if reply.get("retire"):
            link.stop_runner(gently=True)
        if gone or reply.get("retire"):
            self.generation += 1
            self._greeted = False
            if link.host_alive:
                link.start_runner()
        return reply, arrays


def _portable(given: np.ndarray) -> np.ndarray:
    array = np.asarray(given)
    if not wire.can_carry(array):
        raise InputError(f"an input has dtype {array.dtype}; backends take numbers, bools and strings")
    return array


def _clean(text: str) -> str:
    """Text that is safe to print: no terminal codes, blank lines or lone surrogates."""
    lines = _TERMINAL_CODES.sub("", text).encode(errors="replace").decode().splitlines()
    return "\n".join(line.rstrip() for line in lines if line.strip())
