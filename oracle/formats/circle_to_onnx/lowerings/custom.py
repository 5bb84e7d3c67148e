"""The custom operators that have a public definition."""

from __future__ import annotations

from circlecheck.oracle.dialects.circle.custom import (
    BATCH_MATMUL,
    DETECTION,
    adjoints,
    is_detection,
    known_shapes,
    spread_axes,
)
from circlecheck.oracle.errors import NotEvaluable, NotExportable, RuleViolation
from circlecheck.oracle.formats.circle_to_onnx.emitter import LOWERINGS, Emitter, lowering
from circlecheck.oracle.formats.circle_to_onnx.recasting import recast
from circlecheck.oracle.ir import Node, Tensor
from circlecheck.oracle.ops.rules import UnknownRank


@lowering("CUSTOM")
def custom(b: Emitter, node: Node, *operands: Tensor) -> str:
    try:
        known_shapes(node)
    except (NotEvaluable, RuleViolation, UnknownRank) as cause:
        raise NotExportable(str(cause) or "a custom operator's shapes must be known") from None
    if is_detection(node):
        raise NotExportable(f"{DETECTION} has no ONNX form")
    if node.options["custom_code"] == BATCH_MATMUL:
        adj_x, adj_y = adjoints(node.options["custom_options"])
        product = recast(node, "BATCH_MATMUL", adj_x=adj_x, adj_y=adj_y)
        return str(LOWERINGS[product.op].function(b, product, *operands))
    x, weights, bias = operands
    axes = spread_axes(node)
    cropped = [axis.kernel - 1 - axis.before for axis in axes] + [
        axis.kernel - 1 - axis.after for axis in axes
    ]
    strides = [axis.spacing for axis in axes]
    first = b.transpose(x, (0, 3, 1, 2)), b.transpose(weights, (3, 0, 1, 2))
    return b.transpose(b.op("ConvTranspose", *first, bias, strides=strides, pads=cropped), (0, 2, 3, 1))
