"""Reads a subgraph's tensors: shapes, constants and quantization."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from typing import Any, TypeVar

import numpy as np

from circlecheck.oracle import limits
from circlecheck.oracle.errors import InputError, RuleViolation
from circlecheck.oracle.formats.tflite import constants, sparsity
from circlecheck.oracle.formats.tflite.extras import TensorStorage
from circlecheck.oracle.formats.tflite.flatbuffer import Buffer, Damage
from circlecheck.oracle.formats.tflite.schema import Schema
from circlecheck.oracle.ir import Array, DType, Quantization, Tensor
from circlecheck.oracle.ir.text import printable
from circlecheck.oracle.ops.nodes import check_size

_T = TypeVar("_T")
_NOTHING = np.zeros(0, np.uint8)
#: The dense form of a file's sparse constants may take this many bytes, plus this many times the file's size.
_DENSE_BYTES, _DENSE_RATIO = 2**26, 64


def pick(items: Sequence[_T], index: int, what: str) -> _T:
    if not 0 <= index < len(items):
        raise Damage(f"{what} {index} does not exist")
    return items[index]


class TensorReader:
    def __init__(self, schema: Schema, file: Buffer, buffers: Sequence[int]) -> None:
        self._schema, self._file, self._buffers = schema, file, buffers
        self._decoded: dict[tuple[Any, ...], Array] = {}
        self._dense_allowance = _DENSE_BYTES + _DENSE_RATIO * len(file.data)
        #: Whether a tensor with dimensions has come without ``has_rank``, as all do in older files.
        self.omits_has_rank = False

    def buffer(self, index: int) -> Array:
        if index == 0 and not self._buffers:
            return _NOTHING
        table = self._file.table(self._schema["Buffer"], pick(self._buffers, index, "buffer"))
        if table["offset"] > 1:
            return self._file.span(table["offset"], table["size"])
        return _NOTHING if table["data"] is None else table["data"]

    def read_all(self, positions: Sequence[int], computed: Collection[int]) -> list[Tensor]:
        """``computed`` holds the indices of graph inputs and node outputs; the rest may be constants."""
        tables = [self._file.table(self._schema["Tensor"], position) for position in positions]
        tensors = [
            Tensor(table["name"] or f"tensor_{i}", DType.DYNAMIC, None) for i, table in enumerate(tables)
        ]
        extras: list[dict[str, Any]] = [{} for _ in tables]
        tensor = None
        try:
            for index, tensor in enumerate(tensors):
                self._read(tensor, tables[index], extras[index], index in computed)
            # Blockwise scales are tensors themselves, so they must be read first.
            for tensor, table, extra in zip(tensors, tables, extras, strict=True):
                if table["quantization"] is not None:
                    self._read_quantization(tensor, table["quantization"], extra, tensors)
                if extra:
                    tensor.storage = TensorStorage(**extra)
        except (Damage, RuleViolation, InputError) as cause:
            kind = Damage if isinstance(cause, Damage) else InputError
            raise kind(f"tensor '{printable(tensor.name if tensor else '')[:80]}': {cause}") from None
        return tensors

    def _dtype(self, code: int) -> DType:
        if code not in self._schema.types:
            raise Damage(f"its type {code} is unknown")
        return self._schema.types[code]

    def _read(self, tensor: Tensor, table: dict[str, Any], extra: dict[str, Any], computed: bool) -> None:
        file = self._file
        tensor.dtype, tensor.variable = self._dtype(table["type"]), table["is_variable"]
        sizes, signature = file.numbers(table["shape"]), file.numbers(table["shape_signature"])
        if max(len(sizes), len(signature)) > limits.MAX_RANK:
            raise InputError(f"its rank exceeds the limit of {limits.MAX_RANK}")
        if table.get("external_buffer"):
            raise InputError("its data is in another file; convert the model with its weights inside")
        for position in table["variant_tensors"] or ():
            each = file.plain(self._schema["VariantSubType"], position)
            variant = self._dtype(each["type"]), each["shape"] or (), each["has_rank"]
            extra.setdefault("variants", []).append(variant)
        if len(signature) != len(sizes):
            signature = sizes
        hint = tuple(1 if size == -1 else size for size in sizes)
        check_size(hint)
        tensor.shape = hint
        if sizes and not table["has_rank"]:
            self.omits_has_rank = True
        if not computed and not tensor.variable:
            raw = self.buffer(table["buffer"])
            if raw.size or 0 in hint or table["sparsity"] is not None:
                self._read_constant(tensor, table, extra, raw, hint)
                return
        if -1 in signature or -1 in sizes:
            tensor.shape = tuple(
                None if -1 in pair else pair[0] for pair in zip(sizes, signature, strict=True)
            )
            tensor.shape_hint = hint
        elif computed and not sizes and not table["has_rank"]:
            tensor.shape = None

    def _read_constant(
        self, tensor: Tensor, table: dict[str, Any], extra: dict[str, Any], raw: Array, shape: tuple[int, ...]
    ) -> None:
        dtype = tensor.dtype
        if table.get("compression_type") or not constants.is_decodable(dtype):
            extra.update(raw=raw, compression=table.get("compression_type", 0))
            return
        if table["sparsity"] is not None and dtype.is_numeric and shape:
            self._dense_allowance -= math.prod(shape) * dtype.numpy.itemsize
            if self._dense_allowance < 0:
                raise InputError("the file's sparse constants are too large to be held dense")
            data = np.zeros(shape, dtype.numpy)
            extra["sparsity"], view, places = sparsity.unpack(
                self._schema, self._file, table["sparsity"], data
            )
            view.flat[places] = constants.decode(self._file, raw, dtype, places.shape)
        elif 0 in shape:
            data = np.zeros(shape, dtype.numpy)
        else:
            key = table["buffer"], dtype, shape
            if key not in self._decoded:
                self._decoded[key] = constants.decode(self._file, raw, dtype, shape)
            data = self._decoded[key]
        data.flags.writeable = False
        tensor.data = data

    def _read_quantization(
        self, tensor: Tensor, position: int, extra: dict[str, Any], tensors: Sequence[Tensor]
    ) -> None:
        schema, file = self._schema, self._file
        table = file.table(schema["QuantizationParameters"], position)
        kept = ["min", "max"]
        if table["details_type"] and table["details"] is not None:
            names = [name for name, tag in schema.detail_tags.items() if tag == table["details_type"]]
            name = names[0] if names else f"of kind {table['details_type']}"
            if name not in ("BlockwiseQuantization", "CustomQuantization", "MXQuantization"):
                raise InputError(f"quantization {name} is not supported; use per-channel or blockwise scales")
            details = file.plain(schema[name], table["details"])
            if name == "BlockwiseQuantization":
                self._read_blockwise(tensor, details, extra, tensors)
            else:
                extra["details"] = name, tuple(details.items())
        scale, zero_point = table["scale"], table["zero_point"]
        if tensor.quant is None and scale is not None and scale.size and tensor.dtype.is_integer:
            given = zero_point is not None and zero_point.size
            if given and zero_point.size not in (1, scale.size):
                raise Damage(f"it has {scale.size} scales, but {zero_point.size} zero points")
            file.charge(scale.nbytes + (zero_point.nbytes if given else 0))
            # Old converters gave a bias the axis of its filter.
            axis = 0 if len(tensor.shape or ()) == 1 else table["quantized_dimension"]
            tensor.quant = Quantization(scale, zero_point if given else 0, axis)
        elif tensor.quant is None:
            kept += ["scale", "zero_point"]
        fields = [
            (name, file.numbers(table[name])) for name in kept if table[name] is not None and table[name].size
        ]
        if fields:
            extra["quantization"] = (*fields, ("quantized_dimension", table["quantized_dimension"]))

    def _read_blockwise(
        self, tensor: Tensor, details: dict[str, Any], extra: dict[str, Any], tensors: Sequence[Tensor]
    ) -> None:
        scales = pick(tensors, details["scales"], "its tensor of scales")
        points = None if details["zero_points"] < 0 else pick(tensors, details["zero_points"], "tensor")
        shape = tensor.shape_hint or tuple(each or 0 for each in tensor.shape or ())
        size = details["block_size"]
        blocked = {axis: each for axis, each in enumerate(details.get("block_shape") or ()) if each != 1}
        if len(blocked) > 1:
            raise InputError("blocks that span several dimensions are not supported; use blocks along one")
        if not shape or scales.data is None or not scales.dtype.is_float:
            raise Damage("its blockwise scales are not a float constant")
        if points and (points.data is None or not points.dtype.is_integer):
            raise Damage("its blockwise zero points are not an integer constant")
        # The file's quantized_dimension does not tell: the quantizer always writes 0.
        shorter = [axis for axis, (a, b) in enumerate(zip(shape, scales.data.shape, strict=False)) if a != b]
        axis = shorter[0] if len(shorter) == 1 and scales.data.ndim == len(shape) else len(shape) - 1
        axis, size = next(iter(blocked.items()), (axis, size))
        if size < 1 or axis >= len(shape):
            raise Damage(f"its blocks of {size} on axis {axis} do not fit its shape")
        zero_point = points.data if points and points.data is not None else np.zeros(1, np.int64)
        self._file.charge(scales.data.size + zero_point.size)
        blocks = (*shape[:axis], -(-shape[axis] // size), *shape[axis + 1 :])
        if scales.data.size != math.prod(blocks) or zero_point.size not in (1, scales.data.size):
            raise Damage(f"it needs {math.prod(blocks)} blockwise scales and zero points")
        with np.errstate(all="ignore"):
            zero_point = zero_point.reshape(blocks if zero_point.size != 1 else 1).astype(np.int64)
            tensor.quant = Quantization(scales.data.reshape(blocks), zero_point, axis, size)
        if scales.dtype is not DType.FLOAT16:
            extra["scale_dtype"] = scales.dtype
