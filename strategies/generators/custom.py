"""The custom operators that have a public definition."""

from __future__ import annotations

import functools
import struct

import numpy as np

from circlecheck.oracle.dialects.circle.custom import BATCH_MATMUL, DETECTION, TRANSPOSE_CONV
from circlecheck.oracle.ir import Array, DType, Quantization
from circlecheck.strategies import kinds, values
from circlecheck.strategies.draft import Draft
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.recipes import generator
from circlecheck.strategies.values import FINITE


@functools.cache
def _matmul_options(adj_x: bool, adj_y: bool) -> bytes:
    from flatbuffers import flexbuffers

    return bytes(flexbuffers.Dumps({"adj_x": adj_x, "adj_y": adj_y}))


@generator("CUSTOM", kinds=kinds.FLOATS + kinds.INTS, weight=0.3)
def batch_matmul(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(2, 5), domain=FINITE)
    adj_x, adj_y = d.source.chance(0.3), d.source.chance(0.3)
    shape = d.shape_of(x)
    matrix = (shape[-2 if adj_x else -1], d.dim(1, 17))
    batch = [1 if d.source.chance(0.3) else size for size in shape[d.source.integer(0, len(shape) - 2) : -2]]
    y = d.operand(kind, (*batch, *(matrix[::-1] if adj_y else matrix)), domain=FINITE, constant=0.4)
    d.emit(op, x, y, custom_code=BATCH_MATMUL, custom_options=_matmul_options(adj_x, adj_y))


@generator("CUSTOM", kinds=[kinds.FLOAT32.with_variant("mediapipe")], weight=0.3)
def transpose_conv(d: Draft, op: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(4, 4), empty=False, domain=FINITE)
    filters, height, width = d.dim(1, 9), d.source.integer(1, 4), d.source.integer(1, 4)
    weights = d.fresh(kind, (filters, height, width, d.shape_of(x)[3]), domain=FINITE, constant=True)
    bias = d.fresh(kind, (filters,), domain=FINITE, constant=True)
    # SAME or VALID, then the strides.
    options = struct.pack("<3i", d.source.choice((2, 1)), d.source.integer(1, 3), d.source.integer(1, 3))
    d.emit(op, x, weights, bias, custom_code=TRANSPOSE_CONV, custom_options=options)


@generator(
    "CUSTOM", kinds=[kind.with_variant("detection") for kind in (kinds.FLOAT32, kinds.QUINT8)], weight=0.3
)
def detection(d: Draft, op: str, kind: Kind) -> None:
    from flatbuffers import flexbuffers

    source, rng = d.source, d.source.rng()
    count, classes, regular = d.dim(1, 64), source.integer(1, 6), source.chance(0.4)
    scales = source.choice(((10.0, 10.0, 5.0, 5.0), (1.0, 1.0, 1.0, 1.0), (8.0, 12.0, 4.0, 6.0)))
    # Keypoints may follow a box's own four coordinates.
    encodings = rng.normal(0, 0.4, (1, count, source.choice((4, 4, 6))))
    encodings[..., :4] *= scales
    scores = rng.random((1, count, classes + source.integer(0, 1)))
    # Large anchors near the middle, so that many boxes overlap.
    anchors = rng.uniform((0.3, 0.3, 0.2, 0.2), 0.7, (count, 4))
    options = {
        "max_detections": source.integer(1, 10 if regular else min(count, 10)),
        "max_classes_per_detection": 1 if regular or source.chance(0.7) else source.integer(1, classes),
        "num_classes": classes,
        "nms_score_threshold": source.choice((1e-8, 0.3, 0.7)),
        "nms_iou_threshold": source.choice((0.6, 0.5, 0.3, 0.1)),
        **dict(zip(("y_scale", "x_scale", "h_scale", "w_scale"), scales, strict=True)),
    }
    if regular:
        options["use_regular_nms"] = True
    if regular and source.chance(0.7):
        options["detections_per_class"] = source.integer(1, 5)
    d.emit(
        op,
        d.input(*_stored(d, kind, encodings)),
        d.input(*_stored(d, kind, scores)),
        d.constant(*_stored(d, kind, anchors)),
        declared=[(DType.FLOAT32, None)] * 4,
        custom_code=DETECTION,
        custom_options=bytes(flexbuffers.Dumps(options)),
    )


def _stored(d: Draft, kind: Kind, real: Array) -> tuple[Array, DType, Quantization | None]:
    """The contents, type and parameters of a tensor of this kind that holds some real numbers."""
    if not kind.quantized:
        return real, kind.dtype, None
    quant = values.covering(d.source, kind.dtype, real.min(), real.max())
    stored = np.rint(real / quant.scale.item()) + quant.zero_point.item()
    return stored.clip(kind.dtype.min, kind.dtype.max), kind.dtype, quant
