"""ONNX Runtime's operators on weights of a few bits, which are packed into bytes and scaled in blocks."""

from __future__ import annotations

from typing import Any

import numpy as np

from circlecheck.oracle.dialects.onnx.products import require_broadcast_to
from circlecheck.oracle.dialects.onnx.records import onnx_op
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Array, Dims, DType, Node, shapes
from circlecheck.oracle.numerics import Interval, arithmetic, dynamic_range
from circlecheck.oracle.numerics.precision import PRECISIONS
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.rules import dims, operand, optional, require
from circlecheck.oracle.ops.traits import declare
from circlecheck.oracle.semantics import products

#: The types to which an ``accuracy_level`` lets activations be narrowed.
_NARROWED = {2: DType.FLOAT16, 3: DType.BFLOAT16}
_INT8_LEVEL = 4
#: The magnitudes of bitsandbytes' FP4 codes, in twelfths; the highest bit is the sign.
_FP4 = np.array([0, 1 / 16, 8, 12, 4, 6, 2, 3]) / 12
#: The NormalFloat values of the QLoRA paper, as float32 holds them.
_NF4 = np.array(
    [
        *(-1.0, -0.6961928, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.091050036, 0.0),
        *(0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1.0),
    ]
)
_CODE_BOOKS = np.concatenate([_FP4, -_FP4]), _NF4


def unpacked(packed: Array, bits: int) -> Array:
    """The fields of each byte along the last axis, lowest first."""
    fields = (packed[..., None] >> np.arange(0, 8, bits, dtype=np.uint8)) & (2**bits - 1)
    return fields.reshape(*packed.shape[:-1], packed.shape[-1] * 8 // bits)


def _block_size(node: Node) -> int:
    size = int(node.options["block_size"])
    require(size >= 16 and size.bit_count() == 1, "block_size must be a power of two, from 16 up")
    return size


def _require_count(node: Node, index: int, count: int) -> None:
    """Older files hold these operands flattened."""
    if (tensor := optional(node, index)) and tensor.shape is not None:
        require(
            shapes.element_count(tensor.shape) in (None, count), f"operand {index} needs {count} elements"
        )


def _product_shape(node: Node, inner: int, units: int) -> Dims:
    require(dims(node, 0) and min(inner, units) > 0, "A must not be a scalar, and K and N must be positive")
    *outer, last = dims(node, 0)
    shapes.merge_dim(last, inner, "the inner dimensions")
    return *outer, units


def _nbits_shape(node: Node) -> Dims:
    inner, units, bits = (node.options[name] for name in ("K", "N", "bits"))
    _require_count(node, 5, units)
    if bits in (2, 4, 8) and not node.options["weight_prepacked"] and 0 not in dims(node, 1):
        blocks, zero_points = -(-inner // _block_size(node)), optional(node, 3)
        _require_count(node, 1, units * blocks * _block_size(node) * bits // 8)
        _require_count(node, 2, units * blocks)
        is_packed = zero_points and zero_points.dtype is DType.UINT8
        _require_count(node, 3, units * (-(-blocks * bits // 8) if is_packed else blocks))
    return _product_shape(node, inner, units)


def _coarse_activations(ctx: Context, a: Interval, level: int) -> Interval | None:
    """What a kernel may make of its activations at an accuracy level; ``None`` if it must leave them."""
    if level in _NARROWED:
        return arithmetic.rounded_once(a, PRECISIONS[_NARROWED[level]])
    if level != _INT8_LEVEL or not a.value.size:
        return None
    size, inner = _block_size(ctx.node), a.shape[-1]
    padded = a.map(lambda array: np.pad(array, [(0, 0)] * (array.ndim - 1) + [(0, -inner % size)]))
    return dynamic_range.quantized_rows(padded, size)[0][..., :inner]


@onnx_op(
    "com.microsoft.MatMulNBits", shape=_nbits_shape, known="B scales zero_points g_idx", integers="g_idx"
)
def matmul_nbits(ctx: Context, a: Interval, *operands: Any, bits: int, accuracy_level: int) -> Interval:
    packed, scales, zero_points, block_indices, bias = operands
    if bits not in (2, 4, 8) or ctx["weight_prepacked"] or not packed.value.size:
        raise NotEvaluable("no reference for weights that are prepacked, empty, or not of 2, 4 or 8 bits")
    inner, units = ctx["K"], ctx["N"]
    steps = scales.value.reshape(units, -1)
    block_of = np.arange(inner) // _block_size(ctx.node)
    if block_indices is not None:
        block_of = block_indices.value.ravel()[:inner]
        fits = len(block_of) == inner and ((block_of >= 0) & (block_of < steps.shape[1])).all()
        require(fits, "g_idx does not name a block for each input")
    offsets = np.full(steps.shape, 2.0 ** (bits - 1))
    if zero_points is not None:
        stored = zero_points.value.reshape(units, -1)
        offsets = stored if zero_points.is_float else unpacked(stored, bits)[:, : steps.shape[1]]
    steps, offsets = steps[:, block_of], offsets[:, block_of].astype(np.float64)
    weights = Interval((unpacked(packed.value.reshape(units, -1), bits)[:, :inner] - offsets) * steps)
    # Kernels scale the integers and the zero point apart, so both products' roundings remain.
    weights = arithmetic.rounded(weights, ctx.precision, 2, 4 * ctx.precision.unit * np.abs(offsets * steps))
    bias = bias and bias.map(np.ravel)
    result = products.bounded(products.dense(a, weights), bias, ctx.precision)
    if coarse := _coarse_activations(ctx, a, accuracy_level):
        precision = PRECISIONS[_NARROWED[accuracy_level]] if accuracy_level in _NARROWED else ctx.precision
        precision = max(precision, ctx.precision, key=lambda each: each.unit)
        result = result.hull(products.bounded(products.dense(coarse, weights), bias, precision))
    return result


def _bnb4_shape(node: Node) -> Dims:
    inner, units = node.options["K"], node.options["N"]
    require(node.options["quant_type"] in (0, 1), "quant_type must be 0 or 1")
    _require_count(node, 1, -(-inner * units // 2))
    _require_count(node, 2, -(-inner * units // _block_size(node)))
    return (
        _product_shape(node, inner, units) if node.options["transB"] else _product_shape(node, units, inner)
    )


@onnx_op("com.microsoft.MatMulBnb4", shape=_bnb4_shape, known="B absmax")
def matmul_bnb4(ctx: Context, a: Interval, packed: Interval, peaks: Interval, *, quant_type: int) -> Interval:
    shape = ctx["N"], ctx["K"]
    positions = np.arange(shape[0] * shape[1])
    # Here the higher half of a byte comes first.
    codes = unpacked(packed.value.ravel(), 4)[positions ^ 1]
    real = _CODE_BOOKS[quant_type][codes] * peaks.value.ravel()[positions // _block_size(ctx.node)]
    matrix = real.reshape(shape) if ctx["transB"] else real.reshape(shape).T
    # Runtimes spell the thirds and sixths of FP4 to eight digits.
    weights = arithmetic.rounded(Interval(matrix), ctx.precision, 4)
    return products.bounded(products.dense(a, weights), None, ctx.precision)


def _table_shape(node: Node) -> Dims:
    """The shape of the data once it is unpacked."""
    shape, bits = dims(node, 0), node.options["bits"]
    require(shape, "its data must not be a scalar")
    if operand(node, 0).dtype is not DType.UINT8:
        return shape
    require(bits in (2, 4, 8), "bits must be 2, 4 or 8")
    return *shape[:-1], shape[-1] and shape[-1] * 8 // bits


def _gather_shape(node: Node) -> Dims:
    table = _table_shape(node)
    axis = shapes.normalize_axis(node.options["gather_axis"], len(table))
    shapes.normalize_axis(node.options["quantize_axis"], len(table))
    return *table[:axis], *dims(node, 1), *table[axis + 1 :]


@onnx_op(
    "com.microsoft.GatherBlockQuantized",
    shape=_gather_shape,
    known="data scales zero_points",
    integers="indices",
    lead="scales",
)
def gather_block_quantized(
    ctx: Context,
    data: Interval,
    indices: Interval,
    scales: Interval,
    zero_points: Interval | None,
    *,
    bits: int,
) -> Interval:
    dtype, rank = operand(ctx.node, 0).dtype, len(data.shape)
    if not dtype.is_integer or not data.value.size:
        raise NotEvaluable("no reference for data that is empty, or no integer")
    gathered, blocked = ctx["gather_axis"] % rank, ctx["quantize_axis"] % rank
    is_packed = dtype is DType.UINT8
    table = unpacked(data.value, bits) if is_packed else data.value
    blocks = tuple(
        -(-n // _block_size(ctx.node)) if axis == blocked else n for axis, n in enumerate(table.shape)
    )
    shapes.merge(scales.shape, blocks)
    offsets = np.full(blocks, 2 ** (bits - 1) if is_packed else 0)
    if zero_points is not None:
        offsets = unpacked(zero_points.value, bits)[..., : blocks[-1]] if is_packed else zero_points.value
        require_broadcast_to(offsets.shape, blocks, "zero_points")
    size = table.shape[gathered]
    is_inside = (indices.value >= -size) & (indices.value < size)
    rows = np.where(is_inside, indices.value % size, 0).ravel()

    def picked(parameter: Array) -> Array:
        """Each picked element's scale or zero point, without spreading them over the whole table."""
        if gathered == blocked:
            return parameter.take(rows // _block_size(ctx.node), gathered)
        return parameter.take(rows, gathered).take(
            np.arange(table.shape[blocked]) // _block_size(ctx.node), blocked
        )

    centred = table.take(rows, gathered).astype(np.float64) - picked(np.broadcast_to(offsets, blocks))
    real = (centred * picked(scales.value)).reshape(ctx.shape)
    spread = (..., *[None] * (rank - gathered - 1))
    result = arithmetic.rounded(Interval(np.where(is_inside[spread], real, 0.0)), ctx.precision, 2)
    return result.undetermined_where((indices.lower != indices.upper)[spread])


declare("com.microsoft.MatMulNBits", mainstream=True, redundant_options=("K", "N"))
declare("com.microsoft.MatMulBnb4", redundant_options=("K", "N"))
declare("com.microsoft.GatherBlockQuantized", index_operand="indices")
