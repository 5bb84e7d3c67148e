"""Non-maximum suppression."""

from __future__ import annotations

from circlecheck.oracle.errors import NotExportable
from circlecheck.oracle.formats.circle_to_onnx.emitter import Emitter, lowering
from circlecheck.oracle.formats.circle_to_onnx.indices import int64, unsqueeze
from circlecheck.oracle.ir import DType, Node, Tensor


@lowering("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5")
def suppress(
    b: Emitter,
    node: Node,
    boxes: Tensor,
    scores: Tensor,
    max_output_size: Tensor,
    overlap: Tensor,
    floor: Tensor,
    sigma: Tensor | None = None,
) -> list[str]:
    if boxes.dtype is not DType.FLOAT32 or (sigma and b.values(sigma).any()):
        raise NotExportable("ONNX has only hard suppression, of float32 boxes")
    most = int64(b, max_output_size, [1])
    thresholds = b.reshape(overlap, [1]), b.reshape(floor, [1])
    triples = b.op("NonMaxSuppression", unsqueeze(b, boxes, 0), unsqueeze(b, scores, 0, 1), most, *thresholds)
    picked = b.op("Gather", triples, b.ints(2), axis=1)
    count = b.op("Size", picked)
    spare = b.op("Concat", b.ints([0]), b.op("Sub", most, count), axis=0)
    kept = [b.op("Pad", b.op("Gather", scores, picked), spare)] if sigma else []
    return [
        b.cast(b.op("Pad", picked, spare), node.outputs[0].dtype),
        *kept,
        b.cast(count, node.outputs[-1].dtype),
    ]
