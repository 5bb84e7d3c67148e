"""Activation functions as operators of their own."""

from __future__ import annotations

import math

from circlecheck.oracle.formats.circle_to_onnx.emitter import Emitter, lowering
from circlecheck.oracle.ir import DType, Node, Tensor, shapes
from circlecheck.oracle.semantics.activations import CLAMPS

_DIRECT = {"ELU": "Elu", "LOGISTIC": "Sigmoid", "TANH": "Tanh"}


@lowering(*CLAMPS)
def clamp(b: Emitter, node: Node, x: Tensor) -> str:
    return b.activation(b.read(x), node, node.op)


@lowering(*_DIRECT)
def direct(b: Emitter, node: Node, x: Tensor) -> str:
    return b.op(_DIRECT[node.op], x)


@lowering("LEAKY_RELU")
def leaky_relu(b: Emitter, node: Node, x: Tensor) -> str:
    return b.op("LeakyRelu", x, alpha=node.options["alpha"])


@lowering("PRELU")
def prelu(b: Emitter, node: Node, x: Tensor, alpha: Tensor) -> str:
    if shapes.is_static(x.shape) and x.shape == node.outputs[0].shape:
        return b.op("PRelu", x, alpha)
    # ONNX's slope may not enlarge the other operand.
    return b.op("Where", b.op("Less", x, b.like(0, x)), b.op("Mul", x, alpha), x)


# ONNX defines HardSwish and Gelu with float32 constants, so float64 needs them written out.


@lowering("HARD_SWISH")
def hard_swish(b: Emitter, node: Node, x: Tensor) -> str:
    if x.dtype is not DType.FLOAT64:
        return b.op("HardSwish", x)
    gate = b.activation(b.op("Add", x, b.like(3, x)), node, "RELU6")
    return b.op("Mul", x, b.op("Div", gate, b.like(6, x)))


@lowering("GELU")
def gelu(b: Emitter, node: Node, x: Tensor) -> str:
    real = b.read(x)
    if not node.options["approximate"]:
        # As PyTorch exports it: an optimiser makes Gelu of it again, so both kernels are reached.
        curve = b.op("Erf", b.op("Div", real, b.like(math.sqrt(2), x)))
    elif x.dtype is DType.FLOAT64:
        cubic = b.op("Mul", b.op("Pow", real, b.like(3, x)), b.like(0.044715, x))
        curve = b.op("Tanh", b.op("Mul", b.op("Add", real, cubic), b.like(math.sqrt(2 / math.pi), x)))
    else:
        return b.op("Gelu", real, approximate="tanh")
    return b.op("Mul", b.op("Mul", real, b.like(0.5, x)), b.op("Add", curve, b.like(1, x)))
