"""ONNX Runtime's operators on weights of a few bits."""

from __future__ import annotations

import math

from circlecheck.oracle.ir import DType, Tensor
from circlecheck.strategies import kinds, weights
from circlecheck.strategies.draft import Draft, Reject, Static
from circlecheck.strategies.kinds import FLOAT32, Kind
from circlecheck.strategies.onnx import opsets
from circlecheck.strategies.onnx.operands import without_trailing_gaps
from circlecheck.strategies.recipes import generator

_BLOCKS = {32: 5, 16: 4, 64: 2, 128: 2, 256: 0.5}


def _codes(d: Draft, shape: Static, dtype: DType = DType.UINT8) -> Tensor:
    if math.prod(shape) > 4 * d.scale.weights:
        raise Reject
    return d.constant(d.source.rng().integers(dtype.min, dtype.max + 1, shape), dtype)


def _scales(d: Draft, shape: Static, dtype: DType, *, signed: bool = True) -> Tensor:
    rng = d.source.rng()
    signs = rng.choice((-1, 1), shape) if signed and d.source.chance(0.4) else 1
    return d.constant(signs * 0.05 * 4 ** rng.uniform(-1, 1, shape), dtype)


def _activations(d: Draft, kind: Kind, block: int) -> Tensor:
    """Rows that mostly span several blocks, of which the last may be short."""
    if found := d.reuse(kind, lambda dims: 1 <= len(dims) <= 4 and dims[-1] > 0):
        return found
    if d.scale.is_deployed:
        return d.operand(kind, ranks=(1, 3), empty=False)
    inner = block * d.source.integer(1, 3) - (d.source.integer(1, block - 1) if d.source.chance(0.3) else 0)
    return d.fresh(kind, (*d.shape(0, 2, elements=9), inner))


@generator("com.microsoft.MatMulNBits", kinds=(FLOAT32, kinds.FLOAT16), weight=1.2)
def matmul_nbits(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    block, bits = d.source.weighted(_BLOCKS), d.source.weighted({4: 6, 8: 2, 2: 1})
    a = _activations(d, kind, block)
    *outer, inner = d.shape_of(a)
    units, blocks = weights.units(d, inner, math.prod(outer)), -(-inner // block)
    packed, scales = _codes(d, (units, blocks, block * bits // 8)), _scales(d, (units, blocks), kind.dtype)
    zero_points = indices = None
    if d.source.chance(0.5):
        zero_points = _codes(d, (units, -(-blocks * bits // 8)))
        if bits == 4 and d.source.chance(0.25):
            zero_points = d.constant(d.source.rng().uniform(0, 15, (units, blocks)), kind.dtype)
    if bits == 4 and inner % block == 0 and d.source.chance(0.08):
        indices = d.ints(d.source.rng().permutation(inner) // block)
    bias = d.fresh(kind, (units,), constant=True) if d.source.chance(0.3) else None
    level = d.source.weighted({0: 6, 4: 3, 1: 1, 2: 0.3, 3: 0.1})
    operands = without_trailing_gaps([a, packed, scales, zero_points, indices, bias])
    d.emit(op, *operands, K=inner, N=units, bits=bits, block_size=block, accuracy_level=level)


@generator("com.microsoft.MatMulBnb4", kinds=(FLOAT32,), weight=0.3)
def matmul_bnb4(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    block = d.source.weighted(_BLOCKS)
    a = _activations(d, kind, block)
    *outer, inner = d.shape_of(a)
    units, is_transposed = weights.units(d, inner, math.prod(outer)), not d.source.chance(0.15)
    packed = _codes(d, (-(-inner * units // 2),))
    peaks = _scales(d, (-(-inner * units // block),), kind.dtype, signed=False)
    sizes = {"K": inner, "N": units} if is_transposed else {"K": units, "N": inner, "transB": 0}
    d.emit(op, a, packed, peaks, block_size=block, quant_type=d.source.integer(0, 1), **sizes)


@generator("com.microsoft.GatherBlockQuantized", kinds=(FLOAT32, kinds.FLOAT16), weight=0.3)
def gather_block_quantized(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    dtype, block = d.source.choice((DType.UINT8, DType.INT4, DType.UINT4)), d.source.choice((16, 32, 128))
    is_packed = dtype is DType.UINT8
    bits = d.source.choice((4, 8, 2)) if is_packed else 4
    table = [*d.shape(1, 2, empty=False, elements=12), 4 * d.source.integer(1, 20)]
    gathered, blocked = (0, -1) if is_packed else (d.axis(len(table)), d.axis(len(table)))
    blocks = list(table)
    blocks[blocked] = -(-table[blocked] // block)

    def codes(shape: list[int]) -> Tensor:
        return _codes(d, (*shape[:-1], -(-shape[-1] * bits // 8) if is_packed else shape[-1]), dtype)

    size, shape = table[gathered], d.shape(0, 2, elements=8)
    picks = d.source.rng().integers(-size if d.source.chance(0.3) else 0, size, shape)
    indices = d.input(picks, d.source.choice((DType.INT64, DType.INT32)))
    zero_points = codes(blocks) if d.source.chance(0.5) else None
    operands = without_trailing_gaps(
        [codes(table), indices, _scales(d, tuple(blocks), kind.dtype), zero_points]
    )
    d.emit(op, *operands, bits=bits, block_size=block, gather_axis=gathered, quantize_axis=blocked)
