"""Activation functions as operators of their own."""

from __future__ import annotations

import math

from circlecheck.oracle.formats.emitter import Emitter, lowering
from circlecheck.oracle.ir import Node, Tensor, shapes
from circlecheck.oracle.ops.activation import CLAMPS

_DIRECT = {"ELU": "Elu", "HARD_SWISH": "HardSwish", "LOGISTIC": "Sigmoid", "TANH": "Tanh"}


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


@lowering("GELU")
def gelu(b: Emitter, node: Node, x: Tensor) -> str:
    if node.options["approximate"]:
        return b.op("Gelu", x, approximate="tanh")
    # As PyTorch exports it: an optimiser makes Gelu of it again, so both kernels are reached.
    real = b.read(x)
    gate = b.op("Add", b.op("Erf", b.op("Div", real, b.like(math.sqrt(2), x))), b.like(1, x))
    return b.op("Mul", b.op("Mul", real, b.like(0.5, x)), gate)
