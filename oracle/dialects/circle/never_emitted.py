"""The forms of Circle's operators that the schema allows and that no converter emits."""

from __future__ import annotations

from circlecheck.oracle.ir import Node
from circlecheck.oracle.ops.traits import declare


def _fuses_tanh(node: Node) -> bool:
    return bool(node.options.get("activation") == "TANH")


def _has_plain_bytes(node: Node) -> bool:
    """Kernels take every 8-bit integer for a quantized one."""
    return any(t.dtype.is_integer and t.dtype.bits == 8 and t.quant is None for t in node.inputs[:1] if t)


def _unusual(node: Node) -> bool:
    return _fuses_tanh(node) or _has_plain_bytes(node)


declare(
    "ADD SUB MUL DIV RELU LESS LESS_EQUAL GREATER GREATER_EQUAL EQUAL NOT_EQUAL MAX_POOL_2D AVERAGE_POOL_2D "
    "L2_POOL_2D FULLY_CONNECTED TRANSPOSE_CONV CONV_3D CONV_3D_TRANSPOSE",
    never_emitted=_unusual,
)
declare("CONV_2D DEPTHWISE_CONV_2D", never_emitted=lambda node: _unusual(node) or not any(node.inputs[2:]))
declare("CONCATENATION L2_NORMALIZATION", never_emitted=lambda node: node.options["activation"] != "NONE")
declare(
    "STRIDED_SLICE", never_emitted=lambda node: node.options["new_axis_mask"] or node.options["ellipsis_mask"]
)
