"""Operators outside the schema. Those with a public definition are evaluated; the rest are as declared."""

from __future__ import annotations

import functools
import struct
from dataclasses import replace
from typing import Any, NamedTuple

from circlecheck.oracle.dialects.circle import detection
from circlecheck.oracle.dialects.circle.flex_options import flex_number
from circlecheck.oracle.dialects.circle.matmul import batch_matmul_reference, batch_matmul_shape
from circlecheck.oracle.errors import NotEvaluable, RuleViolation
from circlecheck.oracle.ir import DType, Node, Shape, shapes
from circlecheck.oracle.ir.text import printable
from circlecheck.oracle.numerics import Interval, arithmetic
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.record import Reference, ShapeRule, define, is_quantized
from circlecheck.oracle.ops.rules import (
    FLOATS,
    REALS,
    UnknownRank,
    agreed,
    declared,
    declared_shapes,
    dims,
    operand,
    require,
)
from circlecheck.oracle.semantics import products
from circlecheck.oracle.semantics.windows import Axis

BATCH_MATMUL = "BatchMatMulV2"
TRANSPOSE_CONV = "Convolution2DTransposeBias"
DETECTION = "TFLite_Detection_PostProcess"


@functools.lru_cache(64)
def adjoints(custom_options: bytes) -> tuple[bool, bool]:
    """``adj_x`` and ``adj_y``."""
    return bool(flex_number(custom_options, "adj_x")), bool(flex_number(custom_options, "adj_y"))


def _matmul_shape(node: Node) -> Shape:
    agreed(node, [0, 1], REALS)
    return batch_matmul_shape(dims(node, 0), dims(node, 1), *adjoints(node.options["custom_options"]))


def _matmul(ctx: Context, x: Interval, y: Interval) -> Interval:
    return batch_matmul_reference(ctx, x, y, *adjoints(ctx["custom_options"]))


def spread_axes(node: Node) -> list[Axis]:
    """The height and width of MediaPipe's transposed convolution, as a plain one's over a spaced-out input."""
    raw = node.options["custom_options"]
    require(len(raw) >= 12, "its custom options must hold the padding and two strides")
    padding, stride_w, stride_h = struct.unpack_from("<3i", raw)
    require(padding in (1, 2) and min(stride_w, stride_h) > 0, "its padding or a stride is not valid")
    axes = []
    sizes, kernel = dims(node, 0, 4)[1:3], dims(node, 1, 4)[1:3]
    for size, taps, stride in zip(sizes, kernel, (stride_h, stride_w), strict=True):
        if size is None or taps is None:
            raise UnknownRank
        # MediaPipe's SAME takes the remainder from the input's size, not from the output's.
        cropped = max(0, taps - (size - 1) % stride - 1) if padding == 1 else 0
        before, after = taps - 1 - cropped // 2, taps - 1 - (cropped - cropped // 2)
        axes.append(Axis(size, taps, before=before, after=after, spacing=stride))
    return axes


def _transpose_conv_shape(node: Node) -> Shape:
    agreed(node, [0, 1, 2], FLOATS)
    shapes.merge_dim(dims(node, 1, 4)[0], dims(node, 2, 1)[0], "the counts of filters and of biases")
    x, weights = dims(node, 0, 4), dims(node, 1, 4)
    shapes.merge_dim(x[3], weights[3], "the channels of the input and of the filters")
    return x[0], *(axis.count for axis in spread_axes(node)), weights[0]


def _transpose_conv(ctx: Context, x: Interval, weights: Interval, bias: Interval) -> Interval:
    product = products.convolution(x, weights[:, ::-1, ::-1], spread_axes(ctx.node))
    return arithmetic.add(products.bounded(product, None, ctx.precision), bias, ctx.precision)


class _Definition(NamedTuple):
    operands: int
    shape: ShapeRule
    reference: Reference
    results: int = 1
    takes_quantized: bool = False


_KNOWN = {
    BATCH_MATMUL: _Definition(2, _matmul_shape, _matmul),
    TRANSPOSE_CONV: _Definition(3, _transpose_conv_shape, _transpose_conv),
    DETECTION: _Definition(
        3, detection.result_shapes, detection.post_process, results=4, takes_quantized=True
    ),
}


def is_detection(node: Node) -> bool:
    return node.op == "CUSTOM" and node.options["custom_code"] == DETECTION


def known_shapes(node: Node) -> list[Shape]:
    """The results' shapes by the operator's public definition."""
    code = node.options["custom_code"]
    if code not in _KNOWN:
        raise NotEvaluable(f"the custom operator '{printable(code)}' has no known definition")
    known = _KNOWN[code]
    require(
        len(node.inputs) == known.operands and len(node.outputs) == known.results,
        f"{code} takes {known.operands} operands and gives {known.results}",
    )
    if not known.takes_quantized and any(map(is_quantized, node.inputs)):
        raise NotEvaluable(f"{code} is not defined on quantized operands")
    found = known.shape(node)
    return found if isinstance(found, list) else [found]


def _dtypes(node: Node) -> DType | list[DType]:
    code = node.options["custom_code"]
    undeclared = any(tensor.dtype is DType.DYNAMIC for tensor in node.outputs)
    if code == DETECTION and undeclared:
        return DType.FLOAT32
    if code == BATCH_MATMUL or (code in _KNOWN and undeclared):
        return operand(node, 0).dtype
    return declared(node)


def _shapes(node: Node) -> list[Shape]:
    """luci checks nothing here, so a file that contradicts a definition still loads."""
    try:
        found = known_shapes(node)
    except (NotEvaluable, RuleViolation, UnknownRank):
        return declared_shapes(node)
    return list(map(_reconciled, found, declared_shapes(node)))


def _reconciled(defined: Shape, in_file: Shape) -> Shape:
    try:
        shapes.merge(defined, in_file)
    except RuleViolation:
        return shapes.generalize(defined, in_file)
    return defined


@define(
    "CUSTOM",
    "inputs*",
    dtype=_dtypes,
    shape=_shapes,
    options={"custom_code": "", "custom_options": b""},
    outputs=lambda node: len(node.outputs),
    quantized="stored",
)
def custom(ctx: Context, *inputs: Interval, custom_code: str) -> Any:
    actual = [
        tensor and replace(tensor, shape=x.shape) for tensor, x in zip(ctx.node.inputs, inputs, strict=True)
    ]
    results = [replace(tensor, shape=None) for tensor in ctx.node.outputs]
    ctx.node = replace(ctx.node, inputs=actual, outputs=results)
    known_shapes(ctx.node)
    return _KNOWN[custom_code].reference(ctx, *inputs)
