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


def encode(header: dict[str, Any], arrays: Sequence[np.ndarray] = ()) -> bytes:
    """One message, prefix included. Arrays travel in C order and in native byte order."""
    layout = [(dtype_name(array.dtype), array.shape) for array in arrays]
    text = json.dumps([header, layout]).encode()
    parts = [b"", text, _PADDING[: -len(text) % _ALIGNMENT]]
    for array in arrays:
        data = (array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))).tobytes()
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
    """The header and the arrays, which are writable views of `body`."""
    header, layout = json.loads(body[:header_size].decode())
    arrays = []
    offset = header_size
    for name, shape in layout:
        offset += -offset % _ALIGNMENT
        array = np.frombuffer(body, _dtype(name), math.prod(shape), offset).reshape(shape)
        offset += array.nbytes
        arrays.append(array)
    return header, arrays


def split(arrays: list[np.ndarray], counts: Sequence[int]) -> list[list[np.ndarray]]:
    """Consecutive groups of the given sizes."""
    rest = iter(arrays)
    return [[next(rest) for _ in range(count)] for count in counts]
