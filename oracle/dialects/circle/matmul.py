"""Matrix products."""

from __future__ import annotations

import math

from circlecheck.oracle.dialects.circle import bit_exact
from circlecheck.oracle.dialects.circle.options import ACTIVATION
from circlecheck.oracle.dialects.circle.weighted import input_type, output_channels, weighted
from circlecheck.oracle.errors import NotEvaluable, RuleViolation
from circlecheck.oracle.ir import Array, Dims, DType, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.options import Choice
from circlecheck.oracle.ops.record import define
from circlecheck.oracle.ops.rules import dims, operand, require
from circlecheck.oracle.semantics import products
from circlecheck.oracle.semantics.products import Product


def _fully_connected_type(node: Node) -> DType:
    dtype, declared = input_type(node), node.outputs[0].dtype
    # Beyond luci's rule, TF Lite widens an 8-bit product to 16 bits when the file declares it so.
    return declared if dtype in (DType.UINT8, DType.INT8) and declared is DType.INT16 else dtype


def _fully_connected_shape(node: Node) -> Shape:
    units, inner = dims(node, 1, 2)
    units = output_channels(node, units)
    if node.options["weights_format"] == "SHUFFLED16x1FLOAT32":
        require(not (units or 0) % 16, "shuffled weights must have a multiple of 16 rows")
    shape = operand(node, 0).shape
    if node.options["keep_num_dims"] or (inner == 0 and shape is not None):
        x = dims(node, 0)
        require(x, "the input must have at least one axis")
        shapes.merge_dim(x[-1], inner, "the last dimensions of the input and the weights")
        return (*x[:-1], units) if node.options["keep_num_dims"] else (shapes.element_count(x[:-1]), units)
    count = None if shape is None else shapes.element_count(shape)
    if count is None or inner is None:
        return None, units
    if count % inner:
        raise RuleViolation(f"the input's {count} elements do not make whole rows of {inner}")
    return count // inner, units


@weighted(
    define(
        "FULLY_CONNECTED",
        "input weights bias?",
        dtype=_fully_connected_type,
        shape=_fully_connected_shape,
        table="FullyConnectedOptions",
        options={
            "activation": ACTIVATION,
            "weights_format": Choice("DEFAULT", "SHUFFLED4x16INT8", "SHUFFLED16x1FLOAT32"),
            "keep_num_dims": False,
            "asymmetric_quantize_inputs": False,
            "quantized_bias_type": DType.FLOAT32,
        },
        bit_exact=bit_exact.WEIGHTED,
    ),
    channel_axis=0,
)
def fully_connected(ctx: Context, x: Interval, weights: Interval) -> Product:
    units, inner = weights.shape
    if ctx["weights_format"] == "SHUFFLED16x1FLOAT32":
        weights = weights.map(
            lambda w: w.reshape(units // 16, inner, 16).swapaxes(1, 2).reshape(units, inner)
        )
    elif ctx["weights_format"] != "DEFAULT":
        raise NotEvaluable(f"the weights format {ctx['weights_format']} is private to one kernel")
    if not ctx["keep_num_dims"]:
        rows = x.value.size // inner if inner else math.prod(x.shape[:-1])
        x = x.map(lambda array: array.reshape(rows, inner))
    return products.dense(x, weights)


def batch_matmul_shape(x: Dims, y: Dims, adj_x: bool, adj_y: bool) -> Dims:
    """The last two axes multiply, transposed first if adjoint, and those before them broadcast."""
    if len(x) < 2 or len(y) < 2:
        raise RuleViolation(f"operands must have at least rank 2, but have ranks {len(x)} and {len(y)}")
    rows, inner = (x[-1], x[-2]) if adj_x else x[-2:]
    depth, columns = (y[-1], y[-2]) if adj_y else y[-2:]
    shapes.merge_dim(inner, depth, "the inner dimensions")
    return *shapes.broadcast(x[:-2], y[:-2]), rows, columns


def batch_matmul_reference(ctx: Context, x: Interval, y: Interval, adj_x: bool, adj_y: bool) -> Interval:
    """The product of two float operands, or of two plain integer ones."""
    product = _matrices(x, y, adj_x, adj_y)
    if x.is_float:
        return products.bounded(product, None, ctx.precision)
    return products.exact(product, None, ctx.dtype)


def _matrices(x: Interval, y: Interval, adj_x: bool, adj_y: bool) -> Product:
    return products.matmul(x.map(_transposed) if adj_x else x, y.map(_transposed) if adj_y else y)


def _transposed(array: Array) -> Array:
    return array.swapaxes(-1, -2)


def _batch_matmul_shape(node: Node) -> Shape:
    x, y = operand(node, 0).shape, operand(node, 1).shape
    # An operand of unknown rank still lets the other one be checked.
    matrix = None, None
    found = batch_matmul_shape(
        matrix if x is None else x, matrix if y is None else y, node.options["adj_x"], node.options["adj_y"]
    )
    return None if x is None or y is None else found


def _batch_matmul_type(node: Node) -> DType:
    dtype = input_type(node)
    # Beyond luci's rule, TF Lite gives the accumulators of an int8 product when the file declares int32.
    return DType.INT32 if dtype is DType.INT8 and node.outputs[0].dtype is DType.INT32 else dtype


@weighted(
    define(
        "BATCH_MATMUL",
        "x y",
        dtype=_batch_matmul_type,
        shape=_batch_matmul_shape,
        table="BatchMatMulOptions",
        options={"adj_x": False, "adj_y": False, "asymmetric_quantize_inputs": False},
    ),
    channel_axis=-1,
)
def batch_matmul(ctx: Context, x: Interval, y: Interval) -> Product:
    return _matrices(x, y, ctx["adj_x"], ctx["adj_y"])
