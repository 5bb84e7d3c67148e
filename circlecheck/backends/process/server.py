"""The loop that holds a backend and answers a worker's requests."""

import contextlib
import ctypes
import dataclasses
import os
import resource
import socket
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from circlecheck.backends import registry
from circlecheck.backends.contract import (
    BackendSpec,
    FallenNode,
    are_options,
    declare,
    describe,
    is_converter,
    own_options,
)
from circlecheck.backends.process import wire
from circlecheck.oracle.errors import InputError

_MEGABYTE = 1 << 20
_LEAK_ALLOWANCE = 128 * _MEGABYTE
_CASES_PER_LEAK_CHECK = 16
#: After so long the rest of a request is handed back, so that a slow backend's campaign still stops promptly.
_REQUEST_SECONDS = 0.25
#: How often a run of several calls says that it is getting on, which starts its time limit anew.
_PROGRESS_SECONDS = 0.02


class _BadResult(Exception):
    """A backend returned something other than a list of numeric arrays."""


def serve(
    spec: BackendSpec, factory: Callable[[], Any] | BaseException, channel: socket.socket, console: int
) -> None:
    """Greet the worker with the backend's declarations, then answer until the channel closes."""
    try:
        if isinstance(factory, BaseException):
            raise factory
        backend = _configured(factory(), spec)
        info = describe(backend, spec.name)
    except BaseException as error:
        reason = str(error)
        if not isinstance(error, InputError):
            reason = f"backend {spec.name} failed to start: {_explain(error)}"
        channel.sendall(wire.encode({"error": " ".join(reason.split())}))
        return
    _cap_memory(spec.memory_mb)
    channel.sendall(wire.encode({"info": dataclasses.asdict(info)}))
    leaks = _leaks()
    while runs := _receive(channel):
        end = time.monotonic() + _REQUEST_SECONDS
        for number, run in enumerate(runs):
            if number:
                os.write(console, wire.NEXT_RUN)
            start = time.monotonic()
            reply, outputs = _answer(backend, factory, spec, channel, *run)
            reply["seconds"] = time.monotonic() - start
            if next(leaks):
                reply["retire"] = True
            if "retire" in reply or start + reply["seconds"] > end:
                reply["last"] = True
            channel.sendall(wire.encode(reply, outputs))
            if "last" in reply:
                break
        # A large model must not stay while the next arrives.
        del runs, run
    _close(backend)


def _leaks() -> Iterator[bool]:
    """After each run, whether the process has grown too much since it settled."""
    settled_size = 0
    while True:
        yield from [False] * (_CASES_PER_LEAK_CHECK - 1)
        size = _resident_bytes()
        settled_size = settled_size or size
        yield size > settled_size + _LEAK_ALLOWANCE


def _configured(backend: Any, spec: BackendSpec) -> Any:
    options = own_options(spec.options)
    if callable(getattr(backend, "configure", None)):
        defaults: Any = getattr(backend, "defaults", None) if spec.with_defaults else None
        options = {**(defaults if are_options(defaults) else {}), **options}
        if options or registry.is_plug_in(spec.name):
            backend.configure(options)
    elif options:
        raise InputError(f"backend {spec.name} takes no options; leave out {', '.join(options)}")
    declare(backend, spec.options)
    return backend


@contextlib.contextmanager
def _variant(factory: Callable[[], Any], spec: BackendSpec, options: dict[str, str]) -> Iterator[Any]:
    """A second instance with further options, so that the first stays as it was configured."""
    backend = _configured(factory(), dataclasses.replace(spec, options={**spec.options, **options}))
    try:
        yield backend
    finally:
        _close(backend)


def _close(backend: Any) -> None:
    if callable(getattr(backend, "close", None)):
        backend.close()


def _answer(
    backend: Any,
    factory: Callable[[], Any],
    spec: BackendSpec,
    channel: socket.socket,
    request: dict[str, Any],
    arrays: list[np.ndarray],
    model: bytes,
) -> wire.Message:
    reply: dict[str, Any]
    try:
        if "accepts" in request:
            return {"status": "ok", "accepts": bool(backend.accepts(*request["accepts"]))}, []
        inputs = wire.split(arrays, request["counts"])
        options = request["options"]
        with _variant(factory, spec, options) if options else contextlib.nullcontext(backend) as chosen:
            if request["file"]:
                results = [_checked(_as_arrays(chosen, chosen.run_file(request["file"], inputs[0])))]
            else:
                results = _run(chosen, model, inputs, request["signatures"], channel)
            offloaded, fell_back = (_member(chosen, name) for name in ("offloaded", "fell_back"))
        reply = {"status": "ok", "counts": [len(result) for result in results]}
        if isinstance(fell_back, list | tuple | set | range):
            reply["fell_back"] = list(map(_fallen_node, fell_back))
        elif fell_back is True:
            offloaded = False
        if offloaded is not None:
            reply["offloaded"] = bool(offloaded)
        return reply, [array for result in results for array in result]
    except NotImplementedError as error:
        reply = {"status": "unsupported", "message": str(error).strip() or "not supported"}
    except _BadResult as error:
        reply = {"status": "crash", "message": str(error)}
    except MemoryError as error:
        message = f"out of memory (the cap is {spec.memory_mb} MB): {_explain(error)}"
        reply = {"status": "crash", "message": message, "retire": True}
    except BaseException as error:
        reply = {"status": "crash", "message": _explain(error)}
    ctypes.CDLL(None).fflush(None)  # the reason may still be in C's buffer of standard output
    return reply, []


def _fallen_node(given: Any) -> FallenNode:
    if isinstance(given, int | np.integer):
        return int(given)
    is_pair = isinstance(given, list | tuple) and len(given) == 2
    return (str(given[0]), str(given[1])) if is_pair else (str(given), str(given))


def _member(backend: Any, name: str) -> Any:
    value = getattr(backend, name, None)
    return value() if callable(value) else value


def _run(
    backend: Any,
    model: bytes,
    inputs: list[list[np.ndarray]],
    signatures: list[str | None],
    channel: socket.socket,
) -> list[list[np.ndarray]]:
    if is_converter(backend):
        return [[_converted(backend, model, signatures)]]
    if signatures == [None]:
        return [_checked(_as_arrays(backend, backend.run(model, inputs[0])))]
    if not callable(getattr(backend, "load", None)):
        raise NotImplementedError("several calls, or a signature, need a backend with load(model)")
    results, told = [], time.monotonic()
    session = backend.load(model)
    for arrays, signature in zip(inputs, signatures, strict=True):
        result = session.run(arrays) if signature is None else session.run(arrays, signature)
        outputs = _checked(_as_arrays(backend, result))
        results.append([array.copy() for array in outputs])  # the next call may reuse the buffers
        if time.monotonic() > told + _PROGRESS_SECONDS:
            channel.sendall(wire.encode(wire.PROGRESS))
            told = time.monotonic()
    return results


def _converted(converter: Any, model: bytes, signatures: list[str | None]) -> np.ndarray:
    if signatures != [None]:
        raise NotImplementedError("a converter is checked on one call of the main graph")
    result = converter.convert(model)
    if not isinstance(result, bytes | bytearray | memoryview):
        raise _BadResult(f"convert() returned {_kind(result)}; it must return the model's bytes")
    return np.frombuffer(result, np.uint8)


def _as_arrays(backend: Any, result: object) -> object:
    """Put an empty string in the place of each of ONNX's sequences, maps and absent optional values."""
    if backend.format != "onnx" or not isinstance(result, list | tuple):
        return result
    return [np.asarray(b"", object) if isinstance(x, list | dict | None) else x for x in result]


def _checked(result: object) -> list[np.ndarray]:
    if not isinstance(result, list | tuple):
        raise _BadResult(f"run() returned {_kind(result)}; it must return a list of NumPy arrays")
    for index, array in enumerate(result):
        if not isinstance(array, np.ndarray | np.generic):
            raise _BadResult(f"output {index} is {_kind(array)}; it must be a NumPy array")
        if not wire.can_carry(np.asarray(array)):
            raise _BadResult(f"output {index} has dtype {array.dtype}; it must be numeric, bool or strings")
    return [np.asarray(array) for array in result]


def _kind(value: object) -> str:
    return "None" if value is None else f"a value of type {type(value).__name__}"


def _explain(error: BaseException) -> str:
    """An exception in a line, with its place if that is in the user's code."""
    text = f"{type(error).__name__}: {str(error).strip()}".removesuffix(": ")
    frames = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    not_theirs = (os.path.dirname(os.path.dirname(__file__)), sys.prefix, sys.base_prefix, "<")
    places = [
        f" ({os.path.basename(file)}:{line})" for file, line in frames if not file.startswith(not_theirs)
    ]
    return text + "".join(places[-1:])


def _receive(channel: socket.socket) -> list[tuple[dict[str, Any], list[np.ndarray], bytes]] | None:
    """What a request asks, in order: each run with its inputs and its model.

    The models follow the message bare, so that each arrives as the bytes that the backend gets, with no copy.
    """
    prefix = bytearray(wire.PREFIX.size)
    if not _fill(channel, prefix):
        return None
    header_size, body_size = wire.sizes(prefix)
    body = bytearray(body_size)
    if not _fill(channel, body):
        return None
    header, arrays = wire.decode(body, header_size)
    if "runs" not in header:
        return [(header, arrays, b"")]
    models = [_read_bytes(channel, size) for size in header["model_bytes"]]
    if list(map(len, models)) != header["model_bytes"]:
        return None
    if len(models) > 1:
        # Side by side in one buffer, a write past the end of an input would always hit the next run's.
        arrays = [array.copy() for array in arrays]
    inputs = wire.split(arrays, [sum(run["counts"]) for run in header["runs"]])
    return list(zip(header["runs"], inputs, models, strict=True))


def _read_bytes(channel: socket.socket, size: int) -> bytes:
    """Fewer if the channel closes."""
    data = b""
    while len(data) < size and (more := channel.recv(size - len(data), socket.MSG_WAITALL)):
        data += more
    return data


def _fill(channel: socket.socket, buffer: bytearray) -> bool:
    rest = memoryview(buffer)
    while rest:
        count = channel.recv_into(rest)
        if not count:
            return False
        rest = rest[count:]
    return True


def _memory_field(index: int) -> int | None:
    try:
        with open("/proc/self/statm", "rb") as file:
            return int(file.read().split()[index]) * resource.getpagesize()
    except OSError:
        return None


def _resident_bytes() -> int:
    # Without /proc this is macOS, which gives the peak in bytes.
    return _memory_field(1) or resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _cap_memory(megabytes: int) -> None:
    """Cap writable memory, beyond what starting took. A cap on address space would count mapped libraries."""
    in_use = _memory_field(5)
    if megabytes and in_use is not None:
        hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
        cap = in_use + megabytes * _MEGABYTE
        resource.setrlimit(resource.RLIMIT_DATA, (cap if hard < 0 else min(cap, hard), hard))
