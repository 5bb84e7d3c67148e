"""What a limit can speak of. Each *measure* gives the values that a node has, mostly several or none."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import Any

from circlecheck.oracle.ir import DType, Graph, Node, Tensor
from circlecheck.oracle.ops.record import lead_tensor, type_label
from circlecheck.oracle.ops.registry import record_of, traits_of

#: The positions of the weights and of the bias.
_WEIGHTS = {
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D", "CONV_3D", "FULLY_CONNECTED", "BATCH_MATMUL"), (1, 2)),
    **dict.fromkeys(("TRANSPOSE_CONV", "CONV_3D_TRANSPOSE"), (1, 3)),
    **dict.fromkeys(("onnx.Conv", "onnx.ConvTranspose", "onnx.Gemm", "onnx.MatMul"), (1, 2)),
    **dict.fromkeys(("com.microsoft.FusedConv", "com.microsoft.FusedGemm"), (1, 2)),
    **dict.fromkeys(("onnx.ConvInteger", "onnx.MatMulInteger"), (1,)),
    **dict.fromkeys(("onnx.QLinearConv", "com.microsoft.QLinearConv", "onnx.QLinearMatMul"), (3, 8)),
}
#: The options that a measure stands for.
WINDOW_OPTIONS = {
    "kernel": re.compile("filter_(height|width)|kernel_shape"),
    "stride": re.compile("stride_[dhw]|strides"),
    "dilation": re.compile("dilation_[dhw]_factor|dilations"),
}


def channel_axis(op: str, rank: int) -> int:
    """The last axis; in ONNX the second, for images."""
    return 1 if "." in op and rank > 2 and (rank > 3 or traits_of(op).batch_axis is not None) else rank - 1


def _weights(node: Node) -> list[Tensor]:
    return [t for index, t in enumerate(node.inputs) if t and index in _WEIGHTS.get(node.op, ())]


def _shapes(node: Node) -> list[tuple[int | None, ...]]:
    """Those of the activations: the data that is fed or computed."""
    record, weights = record_of(node), _weights(node)
    apart = (*record.structural, *record.integers) if record else ()
    operands = [t for index, t in enumerate(node.inputs) if t and index not in apart and t not in weights]
    tensors = [t for t in (*operands, *node.outputs) if t.data is None]
    return [shape for t in tensors if (shape := t.shape_hint or t.shape) is not None]


def _window(node: Node, measure: str) -> list[int]:
    if traits_of(node.op).batch_axis is None:
        return []
    given = [value for name, value in node.options.items() if WINDOW_OPTIONS[measure].fullmatch(name)]
    return [step for value in given for step in (value if isinstance(value, tuple) else (value or 1,))]


def _kernel(node: Node) -> Iterable[Any]:
    if traits_of(node.op).batch_axis is None or not (weights := _weights(node)):
        return _window(node, "kernel")
    shape = weights[0].shape or ()
    return shape[2:] if "." in node.op else shape[1:3] if len(shape) == 4 else shape[:3]


def _groups(node: Node) -> Iterable[Any]:
    if node.op != "CONV_2D":
        return [node.options["group"]] if "group" in node.options else []
    x, filters = (tensor.shape[-1] if tensor and tensor.shape else None for tensor in node.inputs[:2])
    return [x // filters] if x and filters else []


MEASURES: dict[str, Callable[[Node], Iterable[Any]]] = {
    "dtype": lambda node: [type_label(lead_tensor(node))],
    "rank": lambda node: map(len, _shapes(node)),
    "size": lambda node: (size for shape in _shapes(node) for size in shape),
    "batch": lambda node: (shape[0] for shape in _shapes(node) if len(shape) > 1),
    "channels": lambda node: (shape[channel_axis(node.op, len(shape))] for shape in _shapes(node) if shape),
    "kernel": _kernel,
    "stride": lambda node: _window(node, "stride"),
    "dilation": lambda node: _window(node, "dilation"),
    "groups": _groups,
    "weight_dtype": lambda node: (tensor.dtype.label for tensor in _weights(node)[:1]),
    "constant_weights": lambda node: (tensor.data is not None for tensor in _weights(node)),
    "static_shapes": lambda node: (
        t.shape is not None and None not in t.shape for t in (*node.inputs, *node.outputs) if t
    ),
}


def measured(node: Node, name: str) -> list[Any]:
    """A node's values of a measure or of an option. Unknown sizes are left out."""
    if name in MEASURES:
        return [value for value in MEASURES[name](node) if value is not None]
    value = node.options.get(name)
    if value is None or isinstance(value, Graph):
        return []
    values = value if isinstance(value, tuple) else (value,)
    return [each.label if isinstance(each, DType) else each for each in values]
