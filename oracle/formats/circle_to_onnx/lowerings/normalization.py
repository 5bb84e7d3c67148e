"""Operators that scale each element by a statistic of its neighbours, and the rotary embedding."""

from __future__ import annotations

from circlecheck.oracle.dialects.circle.normalization import L2_EPSILON
from circlecheck.oracle.errors import NotExportable
from circlecheck.oracle.formats.circle_to_onnx.emitter import Emitter, lowering
from circlecheck.oracle.ir import Node, Tensor
from circlecheck.oracle.semantics.normalization import rotary_partners

_TO_NCHW, _TO_NHWC = (0, 3, 1, 2), (0, 2, 3, 1)


def _last_dimension(x: Tensor) -> int:
    if not x.shape or x.shape[-1] is None:
        raise NotExportable(f"the last dimension of '{x.name}' must be known")
    return x.shape[-1]


def _vector(b: Emitter, x: Tensor) -> str:
    return b.read(x) if b.rank(x) == 1 else b.reshape(x, [-1])


@lowering("SOFTMAX")
def softmax(b: Emitter, node: Node, x: Tensor) -> str:
    beta = node.options["beta"]
    return b.op("Softmax", x if beta == 1 else b.op("Mul", x, b.like(beta, x)), axis=-1)


@lowering("LOG_SOFTMAX")
def log_softmax(b: Emitter, node: Node, x: Tensor) -> str:
    return b.op("LogSoftmax", x, axis=-1)


@lowering("L2_NORMALIZATION")
def l2_normalization(b: Emitter, node: Node, x: Tensor) -> str:
    # LpNormalization has no epsilon.
    norm = b.op("Clip", b.op("ReduceL2", x, b.ints([-1])), b.like(L2_EPSILON, x))
    return b.activation(b.op("Div", x, norm), node)


@lowering("LOCAL_RESPONSE_NORMALIZATION")
def local_response_normalization(b: Emitter, node: Node, x: Tensor) -> str:
    if b.rank(x) != 4:
        raise NotExportable("LRN is exported only for rank 4")
    options = node.options
    size = 2 * options["radius"] + 1
    result = b.op(
        "LRN",
        b.transpose(x, _TO_NCHW),
        size=size,
        alpha=options["alpha"] * size,
        beta=options["beta"],
        bias=options["bias"],
    )
    return b.transpose(result, _TO_NHWC)


@lowering("INSTANCE_NORM")
def instance_norm(b: Emitter, node: Node, x: Tensor, gamma: Tensor, beta: Tensor) -> str:
    channels = _last_dimension(x)
    scale, bias = (
        each if each.shape == (channels,) else b.op("Expand", _vector(b, each), b.ints([channels]))
        for each in (gamma, beta)
    )
    result = b.op(
        "InstanceNormalization", b.transpose(x, _TO_NCHW), scale, bias, epsilon=node.options["epsilon"]
    )
    return b.activation(b.transpose(result, _TO_NHWC), node)


@lowering("RMS_NORM")
def rms_norm(b: Emitter, node: Node, x: Tensor, gamma: Tensor) -> str:
    real = b.read(x)
    power = b.op("ReduceMean", b.op("Pow", real, b.like(2, x)), b.ints([-1]))
    root = b.op("Sqrt", b.op("Add", power, b.like(node.options["epsilon"], x)))
    return b.op("Mul", b.op("Div", real, root), _vector(b, gamma))


@lowering("ROPE")
def rope(b: Emitter, node: Node, x: Tensor, sin_table: Tensor, cos_table: Tensor) -> str:
    width = _last_dimension(x)
    partners, signs = rotary_partners(width, node.options["mode"] == "GPT_J")
    sine, cosine = (
        b.op("Slice", _vector(b, table), b.ints([0]), b.ints([width])) for table in (sin_table, cos_table)
    )
    rotated = b.op("Mul", b.op("Gather", x, b.ints(partners), axis=-1), b.like(signs, x))
    return b.op("Add", b.op("Mul", x, cosine), b.op("Mul", rotated, sine))
