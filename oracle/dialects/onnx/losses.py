"""The two losses over class labels."""

from __future__ import annotations

import numpy as np

from circlecheck.oracle.dialects.onnx.pointwise import require_shape, wanted_shapes
from circlecheck.oracle.dialects.onnx.records import onnx_op
from circlecheck.oracle.dialects.onnx.softmax import along
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Node, Shape, shapes
from circlecheck.oracle.numerics import Interval, arithmetic
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.options import Choice
from circlecheck.oracle.ops.rules import dims, operand, require
from circlecheck.oracle.ops.traits import Range, declare
from circlecheck.oracle.semantics import normalization, reductions


def _shapes(node: Node) -> list[Shape]:
    scores = dims(node)
    require(len(scores) >= 2, "needs a batch and classes")
    samples = shapes.merge((scores[0], *scores[2:]), operand(node, 1).shape)
    require_shape(node, 2, (scores[1],))
    return wanted_shapes(node, [samples if node.options["reduction"] == "none" else (), scores])


_OPTIONS = {"reduction": Choice("mean", "sum", "none")}


@onnx_op("NegativeLogLikelihoodLoss", shape=_shapes, options=_OPTIONS)
def negative_log_likelihood(
    ctx: Context,
    scores: Interval,
    labels: Interval,
    weights: Interval | None,
    *,
    reduction: str,
    ignore_index: int | None,
) -> Interval:
    counts = labels.value != ignore_index
    classes = np.where(counts, labels.value, 0)
    if not (labels.is_point() and scores.shape[1] and ((classes >= 0) & (classes < scores.shape[1])).all()):
        ctx.undefined("a label may be out of range")
        raise NotEvaluable("a label is out of range, or not determined")
    picked = scores.map(
        lambda array: np.where(counts, np.take_along_axis(array, classes[:, None], 1)[:, 0], 0)
    )
    weights = weights or arithmetic.constant(np.ones(scores.shape[1]))
    weights = weights.map(lambda array: np.where(counts, array[classes], 0))
    losses = arithmetic.multiply(arithmetic.negate(picked), weights, ctx.precision)
    if reduction == "none":
        return losses
    every = tuple(range(classes.ndim))
    loss, weight = (
        reductions.total(each, every, False, ctx.dtype, ctx.precision) for each in (losses, weights)
    )
    return loss if reduction == "sum" else arithmetic.divide(loss, weight, ctx.precision)


@onnx_op("SoftmaxCrossEntropyLoss", shape=_shapes, options=_OPTIONS)
def cross_entropy(
    ctx: Context,
    scores: Interval,
    labels: Interval,
    weights: Interval | None,
    *,
    reduction: str,
    ignore_index: int | None,
) -> list[Interval]:
    logarithms = along(1, scores, lambda rows: normalization.log_softmax(rows, ctx.precision))
    loss = negative_log_likelihood(
        ctx, logarithms, labels, weights, reduction=reduction, ignore_index=ignore_index
    )
    return [loss, logarithms][: len(ctx.node.outputs)]


def _labels(node: Node) -> dict[int, Range]:
    shape = operand(node, 0).shape
    return {1: Range(0, (shape[1] or 1) - 1 if shape else 0)}


declare("onnx.NegativeLogLikelihoodLoss onnx.SoftmaxCrossEntropyLoss", domain=_labels)
declare("onnx.NegativeLogLikelihoodLoss", index_operand="target")
declare("onnx.SoftmaxCrossEntropyLoss", index_operand="labels")
