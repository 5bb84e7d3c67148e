"""Packs and unpacks FlatBuffers tables, given their layout.

The ``flatbuffers`` package is too slow to write a model for each test case, and it checks nothing on reading.

Every packed object is a *blob*: position-independent bytes that hold the object and all that it points to.
A blob starts 4 bytes before a multiple of 16 and its length is a multiple of 16, so blobs can be cached and
concatenated, and the elements of every vector are aligned to 16 bytes.
"""

from __future__ import annotations

import functools
import struct
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, Literal, NamedTuple

import numpy as np

from circlecheck.oracle.ir import Array

_PADDING = [bytes(-length % 16) for length in range(16)]
_LENGTH = struct.Struct("<I")
_SIGNED = struct.Struct("<i")
_SHORT = struct.Struct("<H")


class Damage(Exception):
    """The bytes are not a well-formed model. The message says where."""


class Field(NamedTuple):
    slot: int
    kind: Literal["scalar", "string", "vector", "table", "tables"]
    #: The ``struct`` code of a scalar or of a vector's elements.
    code: str = "I"
    default: Any = None


class Layout:
    """One table type."""

    def __init__(self, name: str, fields: Mapping[str, Field]) -> None:
        self.name = name
        self.fields = fields
        self.defaults = {name: field.default for name, field in fields.items()}
        self.by_slot = {
            field.slot: (name, field.kind, field.code, struct.Struct("<" + field.code))
            for name, field in fields.items()
        }
        self.slots = max(self.by_slot, default=-1) + 1
        self._plans: dict[tuple[str, ...], tuple[struct.Struct, int, bytes, list[tuple[int, int]]]] = {}

    def pack(self, /, **fields: Any) -> bytes:
        """The table's blob, from numbers for scalars and blobs for all else."""
        names = tuple(fields)
        head, size, vtable, pointers = self._plans.get(names) or self._plan(names)
        values = list(fields.values())
        parts = [b""]
        end = head.size
        for index, position in pointers:
            child = values[index]
            parts.append(child)
            values[index] = end - position
            end += len(child)
        parts[0] = head.pack(-size, *values, vtable)
        return b"".join(parts)

    def head(self, /, **fields: Any) -> bytes:
        """The part of ``pack``'s blob before the children. It fits any others of the same lengths."""
        blob = self.pack(**fields)
        return blob[: self._plans[tuple(fields)][0].size]

    def pack_plain(self, fields: Mapping[str, Any]) -> bytes:
        """The blob of a table of scalars, strings and vectors, given as ``Buffer.plain`` returns them."""
        packed = {}
        for name, value in fields.items():
            field = self.fields[name]
            if field.kind == "scalar":
                packed[name] = value
            elif value is not None:
                packed[name] = string(value) if field.kind == "string" else vector(field.code, value)
        return self.pack(**packed)

    def _plan(self, names: tuple[str, ...]) -> tuple[struct.Struct, int, bytes, list[tuple[int, int]]]:
        codes, size, pointers = "<i", 4, []
        positions = [0] * max((self.fields[name].slot + 1 for name in names), default=0)
        for index, name in enumerate(names):
            field = self.fields[name]
            code = field.code if field.kind == "scalar" else "I"
            width = struct.calcsize("<" + code)
            gap = (4 - size) % width
            positions[field.slot] = size + gap
            if field.kind != "scalar":
                pointers.append((index, size + gap))
            codes += "x" * gap + code
            size += gap + width
        codes += "x" * (size % 2)
        size += size % 2
        vtable = struct.pack(f"<{len(positions) + 2}H", 2 * len(positions) + 4, size, *positions)
        head = struct.Struct(f"{codes}{len(vtable) + -(size + len(vtable)) % 16}s")
        self._plans[names] = head, size, vtable, pointers
        return self._plans[names]


@functools.lru_cache(256)
def _vector_format(code: str, count: int) -> struct.Struct:
    return struct.Struct(f"<I{count}{code}{-(4 + count * struct.calcsize('<' + code)) % 16}x")


def vector(code: str, values: Sequence[Any] | Array) -> bytes:
    if isinstance(values, np.ndarray):
        return raw_vector(values.astype("<" + code, copy=False).tobytes(), values.size)
    return _vector_format(code, len(values)).pack(len(values), *values)


@functools.lru_cache(4096)
def integers(values: tuple[int, ...]) -> bytes:
    return _vector_format("i", len(values)).pack(len(values), *values)


def raw_vector(data: bytes, count: int) -> bytes:
    return b"".join((_LENGTH.pack(count), data, _PADDING[(len(data) + 4) % 16]))


def raw_vector_parts(data: bytes | memoryview) -> list[bytes | memoryview]:
    """The blob of a vector of bytes, yet to be joined."""
    return [_LENGTH.pack(len(data)), data, _PADDING[(len(data) + 4) % 16]]


def string(text: str | bytes) -> bytes:
    data = text.encode(errors="surrogateescape") if isinstance(text, str) else text
    return raw_vector(data + b"\0", len(data))


def tables(blobs: Sequence[bytes]) -> bytes:
    return b"".join((_tables_head(list(map(len, blobs))), *blobs))


def _tables_head(lengths: Sequence[int]) -> bytes:
    head = _vector_format("I", len(lengths))
    offsets = []
    distance = head.size - 4
    for length in lengths:
        offsets.append(distance)
        distance += length - 4
    return head.pack(len(lengths), *offsets)


def finish(root: bytes, identifier: bytes, last_tables: Sequence[Sequence[bytes | memoryview]]) -> bytes:
    """A file whose root's last child, left empty in ``root``, is a vector of tables given in parts.

    The parts hold a model's weights, which are thus copied only once.
    """
    vector = _tables_head([sum(map(len, parts)) for parts in last_tables])
    return b"".join((b"\x0c\0\0\0", identifier, b"\0\0\0\0", root, vector, *chain(*last_tables)))


class Buffer:
    """Untrusted bytes. Offsets may alias, so all work is charged against an allowance tied to their size."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self._allowance = 4 * len(data) + 2**16

    def charge(self, size: int) -> None:
        self._allowance -= size
        if self._allowance < 0:
            raise Damage("it unfolds to far more than its size")

    def root(self) -> int:
        return _LENGTH.unpack_from(self.data)[0]

    def table(self, layout: Layout, position: int) -> dict[str, Any]:
        """Every field. Strings are text, vectors read-only views, and tables positions to read later."""
        data = self.data
        fields = dict(layout.defaults)
        self.charge(64)
        try:
            vtable = position - _SIGNED.unpack_from(data, position)[0]
            count = min(_SHORT.unpack_from(data, vtable)[0] // 2 - 2, layout.slots) if vtable >= 0 else -1
            for slot, offset in enumerate(struct.unpack_from(f"<{count}H", data, vtable + 4)):
                if offset and slot in layout.by_slot:
                    name, kind, code, scalar = layout.by_slot[slot]
                    at = position + offset
                    if kind == "scalar":
                        fields[name] = scalar.unpack_from(data, at)[0]
                    else:
                        fields[name] = self._follow(at + _LENGTH.unpack_from(data, at)[0], kind, code)
        except (struct.error, ValueError):
            raise Damage(f"a {layout.name} table points outside the file") from None
        return fields

    def has_newer_fields(self, layout: Layout, position: int) -> bool:
        """Whether a table that has been read holds a field beyond those that its layout knows."""
        vtable = position - _SIGNED.unpack_from(self.data, position)[0]
        known, size = 4 + 2 * layout.slots, _SHORT.unpack_from(self.data, vtable)[0]
        return size > known and any(self.copy(self.span(vtable + known, size - known)))

    def plain(self, layout: Layout, position: int) -> dict[str, Any]:
        """A table whose vectors are copied into tuples, or bytes if they are of bytes."""
        fields = self.table(layout, position)
        for name, value in fields.items():
            if isinstance(value, np.ndarray):
                fields[name] = self.copy(value) if value.dtype == np.uint8 else self.numbers(value)
        return fields

    def numbers(self, values: Array | None) -> tuple[Any, ...]:
        if values is None:
            return ()
        self.charge(4 * values.size)
        return tuple(values.tolist())

    def copy(self, values: Array | None) -> bytes:
        if values is None:
            return b""
        self.charge(values.nbytes)
        return values.tobytes()

    def span(self, offset: int, size: int) -> Array:
        if offset + size > len(self.data):
            raise Damage("a buffer lies outside the file")
        return np.frombuffer(self.data, np.uint8, size, offset)

    def _follow(self, at: int, kind: str, code: str) -> Any:
        if kind == "table":
            return at
        count = _LENGTH.unpack_from(self.data, at)[0]
        if kind == "string":
            return self.copy(self.span(at + 4, count)).decode(errors="surrogateescape")
        values = np.frombuffer(self.data, "<" + code, count, at + 4)
        if kind == "vector":
            return values
        return [at + 4 + 4 * index + offset for index, offset in enumerate(self.numbers(values))]
