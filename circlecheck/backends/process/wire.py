"""Messages between a worker and its process: a JSON header and raw arrays. Nothing is pickled."""

import importlib
import json
import math
import struct
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

PREFIX = struct.Struct("<4sIQ")  # magic, size of the header, size of everything after the prefix
EVENT = struct.Struct("<cq")  # on the control socket: one of the kinds below, and a number
STARTED, ENDED, HOST_ENDED = b"s", b"e", b"h"
#: Written to the console between the runs of one request, so that what is printed stays with its run.
NEXT_RUN = b"\x00\x1enext run\x1e\x00"
#: The header of a message that comes between the calls of a run, ahead of its reply.
PROGRESS = {"status": "running"}

#: Strings travel as their lengths and then their bytes, and arrive as an object array of ``bytes``.
_STRING = "string"
_MAGIC = b"CCK1"
_ALIGNMENT = 16
_PADDING = bytes(_ALIGNMENT)

Message = tuple[dict[str, Any], list[np.ndarray]]


@cache
def dtype_name(dtype: np.dtype) -> str | None:
    """The name under which a numeric dtype travels, or None for any other."""
    try:
        return dtype.name if _dtype(dtype.name) == dtype.newbyteorder("=") else None
    except ValueError:
        return None


@cache
def _dtype(name: str) -> np.dtype:
    if name.startswith(("bool", "int", "uint", "float", "bfloat", "complex")):
        scalar = getattr(np, name, None) or getattr(importlib.import_module("ml_dtypes"), name, None)
        if scalar is not None:
            return np.dtype(scalar)
    raise ValueError(f"{name} is not a numeric dtype")


def can_carry(array: np.ndarray) -> bool:
    """Whether an array is numeric, bool, or all strings."""
    if array.dtype.kind in "OSU":
        return all(isinstance(item, bytes | str) for item in array.flat)
    return dtype_name(array.dtype) is not None


def _to_bytes(array: np.ndarray) -> bytes | memoryview:
    if array.dtype.kind in "OSU":
        strings = [item.encode() if isinstance(item, str) else item for item in array.flat]
        return np.array([len(item) for item in strings], np.int64).tobytes() + b"".join(strings)
    return np.ascontiguousarray(array, array.dtype.newbyteorder("=")).reshape(-1).view(np.uint8).data


def _read_strings(body: bytearray, count: int, offset: int) -> tuple[np.ndarray, int]:
    """A flat array of strings, and the offset at which they end."""
    lengths = np.frombuffer(body, np.int64, count, offset)
    strings, offset = np.empty(count, object), offset + lengths.nbytes
    for index, length in enumerate(lengths.tolist()):
        strings[index] = bytes(body[offset : offset + length])
        offset += length
    return strings, offset


def encode(header: dict[str, Any], arrays: Sequence[np.ndarray] = ()) -> bytes:
    """One message, prefix included. Arrays travel in C order and in native byte order."""
    layout = [(dtype_name(array.dtype) or _STRING, array.shape) for array in arrays]
    text = json.dumps([header, layout]).encode()
    parts: list[bytes | memoryview] = [b"", text, _PADDING[: -len(text) % _ALIGNMENT]]
    for array in arrays:
        data = _to_bytes(array)
        parts += data, _PADDING[: -len(data) % _ALIGNMENT]
    parts[0] = PREFIX.pack(_MAGIC, len(text), sum(map(len, parts)))
    return b"".join(parts)


def sizes(prefix: bytes | bytearray) -> tuple[int, int]:
    """The sizes of the header and of the whole body that follow a prefix."""
    magic, header_size, body_size = PREFIX.unpack(prefix)
    if magic != _MAGIC:
        raise ValueError("not a message")
    return header_size, body_size


def decode(body: bytearray, header_size: int) -> Message:
    """The header and the arrays, of which the numeric ones are writable views of `body`."""
    header, layout = json.loads(body[:header_size].decode())
    arrays = []
    offset = header_size
    for name, shape in layout:
        offset += -offset % _ALIGNMENT
        if name == _STRING:
            array, offset = _read_strings(body, math.prod(shape), offset)
        else:
            array = np.frombuffer(body, _dtype(name), math.prod(shape), offset)
            offset += array.nbytes
        arrays.append(array.reshape(shape))
    return header, arrays


def split(arrays: list[np.ndarray], counts: Sequence[int]) -> list[list[np.ndarray]]:
    """Consecutive groups of the given sizes."""
    rest = iter(arrays)
    return [[next(rest) for _ in range(count)] for count in counts]
