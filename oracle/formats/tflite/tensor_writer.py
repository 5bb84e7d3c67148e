"""Packs tensors and collects their buffers."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from circlecheck.oracle.errors import NotExportable
from circlecheck.oracle.formats.tflite import constants, flatbuffer, sparsity
from circlecheck.oracle.formats.tflite.extras import TensorStorage
from circlecheck.oracle.formats.tflite.schema import Schema
from circlecheck.oracle.ir import Array, DType, Quantization, Shape, Tensor

_PLAIN = TensorStorage()
#: FlatBuffers address 2 GB. The rest is room for the graph.
_MAX_DATA_BYTES = 2**31 - 2**26


class TensorWriter:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        empty, self._buffer_head = _buffer_parts(schema)
        #: Buffer 0 is empty by convention. Each is a blob in parts.
        self.buffers: list[list[bytes | memoryview]] = [[empty]]
        # The arrays are held so that their ids stay theirs.
        self._shared: dict[tuple[int, DType], tuple[int, Array]] = {}
        self._size = 0

    def add_buffer(self, data: bytes | memoryview) -> int:
        self._size += len(data)
        if self._size > _MAX_DATA_BYTES:
            raise NotExportable("models with 2 GB of constants or more cannot be written")
        self.buffers.append([self._buffer_head, *flatbuffer.raw_vector_parts(data)])
        return len(self.buffers) - 1

    def pack(self, tensor: Tensor, name: str, append: Callable[[Tensor], int]) -> bytes:
        """The tensor's table. ``append`` adds a further tensor to its subgraph and returns the index."""
        schema, data, shape, storage = self._schema, tensor.data, tensor.shape, tensor.storage or _PLAIN
        if storage is _PLAIN and shape is not None and None not in shape and not tensor.variable:
            # Nearly all tensors are like this, and differ from one another only in their children.
            sizes, buffer = (
                flatbuffer.integers(shape),
                0 if data is None else self._constant(data, tensor.dtype),
            )
            if tensor.quant is None:
                return _tensor_head(schema, tensor.dtype, buffer, len(sizes), 0) + sizes + _name(name)
            quant = self._quantization(tensor, storage, append)
            return (
                _tensor_head(schema, tensor.dtype, buffer, len(sizes), len(quant))
                + sizes
                + quant
                + _name(name)
            )
        fields = _type_fields(schema, tensor.dtype, shape, tensor.shape_hint)
        fields["name"] = _name(name)
        if tensor.variable:
            fields["is_variable"] = True
        elif data is not None and storage.sparsity is not None:
            fields["sparsity"], values = sparsity.pack(schema, data, storage.sparsity)
            fields["buffer"] = self.add_buffer(constants.encode(values, tensor.dtype))
        elif data is not None:
            fields["buffer"] = self._constant(data, tensor.dtype)
        if storage is not _PLAIN:
            self._add_stored(fields, storage, data is None)
        if tensor.quant is not None or storage.quantization or storage.details:
            fields["quantization"] = self._quantization(tensor, storage, append)
        return schema["Tensor"].pack(**fields)

    def _constant(self, data: Array, dtype: DType) -> int:
        key = id(data), dtype
        if key not in self._shared:
            self._shared[key] = self.add_buffer(constants.encode(data, dtype)), data
        return self._shared[key][0]

    def _add_stored(self, fields: dict[str, Any], storage: TensorStorage, lacks_data: bool) -> None:
        schema = self._schema
        if storage.raw is not None and lacks_data:
            fields["buffer"] = self.add_buffer(storage.raw.tobytes())
            if storage.compression:
                if schema.format != "circle":
                    raise NotExportable("only a .circle file can hold a compressed constant")
                fields["compression_type"] = storage.compression
        if storage.variants:
            fields["variant_tensors"] = flatbuffer.tables(
                [
                    schema["VariantSubType"].pack(
                        shape=flatbuffer.integers(shape), type=schema.type_code(dtype), has_rank=has_rank
                    )
                    for dtype, shape, has_rank in storage.variants
                ]
            )

    def _quantization(self, tensor: Tensor, storage: TensorStorage, append: Callable[[Tensor], int]) -> bytes:
        schema, quant, details = self._schema, tensor.quant, storage.details
        fields = dict(storage.quantization)
        for name, value in storage.quantization:
            if type(value) is tuple:
                fields[name] = flatbuffer.vector("q" if name == "zero_point" else "f", value)
        if quant is not None and quant.block_size:
            details = "BlockwiseQuantization", _blockwise(tensor, quant, storage.scale_dtype, append)
        elif quant is not None:
            fields["scale"] = flatbuffer.raw_vector(quant.scale.tobytes(), quant.scale.size)
            fields["zero_point"] = flatbuffer.raw_vector(quant.zero_point.tobytes(), quant.zero_point.size)
            # Runtimes refuse an axis beyond the rank, such as the filter's axis on its bias.
            rank = len(tensor.shape or ())
            fields["quantized_dimension"] = quant.axis % rank if rank > 1 and not quant.per_tensor else 0
        if details:
            if details[0] not in schema.detail_tags:
                raise NotExportable(f"a .{schema.format} file cannot hold {details[0]}")
            fields["details_type"] = schema.detail_tags[details[0]]
            fields["details"] = schema[details[0]].pack_plain(dict(details[1]))
        return schema["QuantizationParameters"].pack(**fields)


def _blockwise(
    tensor: Tensor, quant: Quantization, dtype: DType, append: Callable[[Tensor], int]
) -> tuple[tuple[str, int], ...]:
    blocks = list(tensor.shape_hint or tensor.shape or (1,))
    blocks[quant.axis] = -(-(blocks[quant.axis] or 1) // quant.block_size)
    shape = tuple(size or 1 for size in blocks)
    with np.errstate(all="ignore"):
        scales = quant.scale.reshape(shape).astype(dtype.numpy)
    if not np.array_equal(scales.ravel(), quant.scale.ravel(), equal_nan=True):
        raise NotExportable(f"blockwise scales are stored as {dtype}, which cannot hold those of {tensor!r}")
    points = Tensor(f"{tensor.name}_zero_points", DType.INT32, shape)
    points.data = quant.zero_point.reshape(shape).astype(np.int32)
    return (
        ("scales", append(Tensor(f"{tensor.name}_scales", dtype, shape, data=scales))),
        ("zero_points", append(points) if quant.zero_point.any() else -1),
        ("block_size", quant.block_size),
    )


@functools.cache
def _buffer_parts(schema: Schema) -> tuple[bytes, bytes]:
    """An empty buffer, and what comes before the data of any other."""
    return schema["Buffer"].pack(), schema["Buffer"].head(data=b"")


_name = functools.lru_cache(4096)(flatbuffer.string)


@functools.lru_cache(4096)
def _tensor_head(schema: Schema, dtype: DType, buffer: int, shape_bytes: int, quant_bytes: int) -> bytes:
    quant = {"quantization": bytes(quant_bytes)} if quant_bytes else {}
    return schema["Tensor"].head(
        buffer=buffer,
        shape=bytes(shape_bytes),
        **quant,
        name=b"",
        type=schema.type_code(dtype),
        has_rank=True,
    )


def _type_fields(schema: Schema, dtype: DType, shape: Shape, hint: tuple[int, ...] | None) -> dict[str, Any]:
    fields: dict[str, Any] = {"type": schema.type_code(dtype), "has_rank": shape is not None}
    if shape is None or None not in shape:
        return fields | {"shape": flatbuffer.integers(shape or ())}
    sizes = hint if hint and len(hint) == len(shape) else (1,) * len(shape)
    return fields | {
        "shape": flatbuffer.integers(tuple(b if a is None else a for a, b in zip(shape, sizes, strict=True))),
        "shape_signature": flatbuffer.integers(tuple(-1 if size is None else size for size in shape)),
    }
