"""The custom operator ``TFLite_Detection_PostProcess``, in which SSD models end."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from circlecheck.oracle.dialects.circle.flex_options import flex_number
from circlecheck.oracle.errors import NotEvaluable, RuleViolation
from circlecheck.oracle.ir import Array, DType, Node, Shape, Tensor, shapes
from circlecheck.oracle.numerics import Interval, Precision
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.nodes import check_size
from circlecheck.oracle.ops.rules import dims, operand, require
from circlecheck.oracle.semantics import conversion, detection, quantization


class Options(NamedTuple):
    """Those without a default must be in the file."""

    max_detections: int
    max_classes_per_detection: int
    num_classes: int
    nms_score_threshold: float
    nms_iou_threshold: float
    y_scale: float
    x_scale: float
    h_scale: float
    w_scale: float
    detections_per_class: int = 100
    use_regular_nms: bool = False


_COUNTS = ("max_detections", "max_classes_per_detection", "num_classes", "detections_per_class")


@functools.lru_cache(64)
def options_of(raw: bytes) -> Options:
    found: dict[str, Any] = {}
    for name in Options._fields:
        value = flex_number(raw, name)
        if value is None:
            require(name in Options._field_defaults, f"its custom options lack {name}")
            continue
        require(math.isfinite(value), f"{name} must be finite")
        if name in _COUNTS:
            found[name] = int(value)
        elif name == "use_regular_nms":
            found[name] = bool(value)
        else:
            # The map may hold a double, which kernels read as a float.
            with np.errstate(over="ignore"):
                found[name] = float(np.float32(value))
    return Options(**found)


def packed_options(node: Node) -> dict[str, Any]:
    """The options by name; none if they are not valid."""
    try:
        return options_of(node.options["custom_options"])._asdict()
    except RuleViolation:
        return {}


def result_shapes(node: Node) -> list[Shape]:
    """The shapes of the boxes, the classes, the scores and their number."""
    options = options_of(node.options["custom_options"])
    encodings, scores, anchors = dims(node, 0, 3), dims(node, 1, 3), dims(node, 2, 2)
    count = shapes.merge_dim(encodings[1], anchors[0], "the numbers of boxes and of anchors")
    shapes.merge(scores[:2], (1, count))
    shapes.merge_dim(encodings[0], 1, "the batch size and 1")
    shapes.merge_dim(anchors[1], 4, "the coordinates of an anchor and 4")
    require(encodings[2] is None or encodings[2] >= 4, "a box needs at least 4 coordinates")
    require(options.num_classes > 0, "num_classes must be positive")
    require(
        scores[2] in (None, options.num_classes, options.num_classes + 1),
        "there must be a score for each class, and at most one for the background",
    )
    require(
        min(options.max_detections, options.max_classes_per_detection) > 0,
        "max_detections and max_classes_per_detection must be positive",
    )
    require(
        options.detections_per_class > 0 or not options.use_regular_nms,
        "detections_per_class must be positive",
    )
    require(0 < options.nms_iou_threshold <= 1, "nms_iou_threshold must be above 0 and at most 1")
    rows = options.max_detections * options.max_classes_per_detection
    check_size((rows, 4))
    return [(1, rows, 4), (1, rows), (1, rows), (1,)]


def post_process(
    ctx: Context, encodings: Interval, predictions: Interval, anchors: Interval
) -> list[Interval]:
    options, precision = options_of(ctx["custom_options"]), ctx.precision
    if any(tensor.dtype is not DType.FLOAT32 for tensor in ctx.node.outputs):
        raise NotEvaluable("its results must be declared as float32")
    anchors = _floats(anchors, operand(ctx.node, 2), precision)
    if np.any(anchors.value[:, 2:] < 0):
        ctx.undefined("an anchor has a negative size")
        raise NotEvaluable("an anchor has a negative size")
    scales = options.y_scale, options.x_scale, options.h_scale, options.w_scale
    encodings = _floats(encodings, operand(ctx.node, 0), precision)
    boxes = detection.decode_boxes(encodings[0, :, :4], anchors, scales, precision)
    classes = np.s_[0, :, -options.num_classes :]
    scores = _floats(predictions, operand(ctx.node, 1), precision)[classes]
    ranks, least = scores, Interval(np.float64(options.nms_score_threshold))
    if not predictions.is_float and (quant := operand(ctx.node, 1).quant) and quant.per_tensor:
        # Equal integers are dequantized alike, so the roundings matter only at the threshold.
        ranks = quantization.dequantize(predictions, quant)[classes]
        least = _blurred(least, ranks, scores)
    limits = detection.Limits(options.max_detections, least, options.nms_iou_threshold)
    rows = options.max_detections * options.max_classes_per_detection
    if options.use_regular_nms:
        found = detection.by_class(boxes, scores, ranks, limits, options.detections_per_class, precision)
    else:
        found = detection.by_box(boxes, scores, ranks, limits, options.max_classes_per_detection, precision)
    return [*(_with_unwritten(each, rows) for each in found[:3]), found.number[None]]


def _floats(x: Interval, tensor: Tensor, precision: Precision) -> Interval:
    if tensor.dtype is DType.FLOAT32:
        return x
    if tensor.quant is None or not tensor.dtype.is_integer:
        raise NotEvaluable(f"it takes float32 or quantized operands, not {tensor.dtype}")
    held = tensor.dtype.bits <= 16 and precision.dtype is DType.FLOAT32
    return conversion.to_float(x, tensor.quant, precision, operands_held=held)


def _blurred(threshold: Interval, exact: Interval, rounded: Interval) -> Interval:
    """A threshold for exact scores, widened over those that rounding may carry across it."""
    error: Array = np.maximum(rounded.upper - exact.upper, exact.lower - rounded.lower)
    near = (rounded.lower < threshold.value) & (rounded.upper >= threshold.value)
    return threshold.widened(error.max(where=near, initial=0.0))


def _with_unwritten(x: Interval, rows: int) -> Interval:
    """A batch of one, with further rows that the kernel leaves as it finds them."""
    rest = Interval.anything((rows - x.shape[0], *x.shape[1:]), DType.FLOAT32)
    return Interval.combine(lambda a, b: np.concatenate([a, b])[None], x, rest)
