"""A constant's values as the bytes of a buffer, and back."""

from __future__ import annotations

import itertools
import math

import numpy as np

from circlecheck.oracle.errors import NotExportable
from circlecheck.oracle.formats.tflite.flatbuffer import Buffer, Damage
from circlecheck.oracle.ir import Array, DType

#: Fewer elements are sooner copied than viewed.
_LEAST_VIEWED = 2**12


def is_decodable(dtype: DType) -> bool:
    return dtype.is_numeric or dtype is DType.STRING


def encode(data: Array, dtype: DType) -> bytes | memoryview:
    if dtype.bits >= 8:
        stored = data if data.dtype == dtype.numpy else data.astype(dtype.numpy)
        return stored.tobytes() if stored.size < _LEAST_VIEWED else stored.ravel().view(np.uint8).data
    if dtype is DType.STRING:
        items = [item.encode() if isinstance(item, str) else bytes(item) for item in data.flat]
        offsets = itertools.accumulate(map(len, items), initial=4 * len(items) + 8)
        return np.array([len(items), *offsets], "<i4").tobytes() + b"".join(items)
    if not dtype.is_integer:
        raise NotExportable(f"a constant of type {dtype} cannot be written from values")
    if data.size and (data.min() < dtype.min or data.max() > dtype.max):
        raise NotExportable(f"a constant of type {dtype} holds values outside {dtype.min} to {dtype.max}")
    # Several to a byte, the first in the lowest bits.
    shifts = np.arange(0, 8, dtype.bits, dtype=np.uint8)
    padded = np.zeros(data.size + -data.size % shifts.size, np.uint8)
    padded[: data.size] = data.ravel()
    fields = (padded.reshape(-1, shifts.size) & (1 << dtype.bits) - 1) << shifts
    return np.bitwise_or.reduce(fields, axis=1).tobytes()


def decode(file: Buffer, raw: Array, dtype: DType, shape: tuple[int, ...]) -> Array:
    """The values; a view of ``raw`` where they need no unpacking."""
    count = math.prod(shape)
    if dtype is DType.STRING:
        return _decode_strings(file, raw, count).reshape(shape)
    size = -(-count * dtype.bits // 8)
    if raw.size < size:
        raise Damage(f"it has {raw.size} bytes of data, but its type and shape need {size}")
    raw = raw[:size]
    if dtype is DType.BOOL:
        file.charge(size)
        return (raw != 0).reshape(shape)
    if dtype.bits >= 8:
        return raw.view(dtype.numpy).reshape(shape)
    file.charge(size)
    # Move each field to the top of a byte, so that shifting it down extends its sign.
    raised = raw[:, None] << np.arange(8 - dtype.bits, -1, -dtype.bits, dtype=np.uint8)
    return (raised.view(dtype.numpy) >> 8 - dtype.bits).ravel()[:count].reshape(shape)


def _decode_strings(file: Buffer, raw: Array, count: int) -> Array:
    head = 4 * count + 8
    if raw.size < head:
        raise Damage(f"its data is too short for {count} strings")
    stated, *offsets = file.numbers(raw[:head].view("<i4"))
    if stated != count or offsets != sorted(offsets) or offsets[0] < head or offsets[-1] > raw.size:
        raise Damage(f"its data is not a table of {count} strings")
    data = file.copy(raw)
    strings = np.empty(count, object)
    strings[:] = [data[start:end] for start, end in itertools.pairwise(offsets)]
    return strings
