"""StableHLO's elementwise operators."""

from __future__ import annotations

from typing import Any

from circlecheck.oracle.dialects.circle.stablehlo_elementwise import COMPARISONS
from circlecheck.oracle.formats.circle_to_onnx.emitter import LOWERINGS, Emitter, lowering
from circlecheck.oracle.formats.circle_to_onnx.recasting import recast
from circlecheck.oracle.ir import DType, Node, Tensor

#: The builtin operator that each one equals.
_BUILTINS = {
    "STABLEHLO_ABS": "ABS",
    "STABLEHLO_NEGATE": "NEG",
    "STABLEHLO_COSINE": "COS",
    "STABLEHLO_EXPONENTIAL": "EXP",
    "STABLEHLO_FLOOR": "FLOOR",
    "STABLEHLO_LOG": "LOG",
    "STABLEHLO_LOGISTIC": "LOGISTIC",
    "STABLEHLO_RSQRT": "RSQRT",
    "STABLEHLO_TANH": "TANH",
    "STABLEHLO_ADD": "ADD",
    "STABLEHLO_SUBTRACT": "SUB",
    "STABLEHLO_MULTIPLY": "MUL",
    "STABLEHLO_DIVIDE": "DIV",
    "STABLEHLO_POWER": "POW",
    "STABLEHLO_MAXIMUM": "MAXIMUM",
    "STABLEHLO_MINIMUM": "MINIMUM",
    "STABLEHLO_SELECT": "SELECT_V2",
}
_ON_BOOLEANS = {"ADD": "LOGICAL_OR", "MUL": "LOGICAL_AND", "MAXIMUM": "LOGICAL_OR", "MINIMUM": "LOGICAL_AND"}


def _as(b: Emitter, node: Node, builtin: str) -> Any:
    return LOWERINGS[builtin].function(b, recast(node, builtin), *node.inputs)


@lowering(*_BUILTINS)
def like_builtin(b: Emitter, node: Node, *operands: Tensor) -> Any:
    builtin = _BUILTINS[node.op]
    return _as(b, node, _ON_BOOLEANS.get(builtin, builtin) if operands[-1].dtype is DType.BOOL else builtin)


@lowering("STABLEHLO_COMPARE")
def compare(b: Emitter, node: Node, x: Tensor, y: Tensor) -> Any:
    """The total order differs from this only where the reference lets anything go."""
    return _as(b, node, COMPARISONS[node.options["comparison_direction"]])


@lowering("STABLEHLO_CONVERT")
def convert(b: Emitter, node: Node, x: Tensor) -> str:
    return b.cast(x, b.dtype(node.outputs[0]))


@lowering("STABLEHLO_CBRT")
def cbrt(b: Emitter, node: Node, x: Tensor) -> str:
    # A third rounded to a narrow type would cost more than the function's budget.
    wide = b.cast(x, DType.FLOAT64)
    root = b.op("Pow", b.op("Abs", wide), b.const(1 / 3, DType.FLOAT64))
    signed = b.op("Mul", root, b.op("Sign", wide))
    return signed if b.dtype(x) is DType.FLOAT64 else b.cast(signed, b.dtype(x))


@lowering("STABLEHLO_CLAMP")
def clamp(b: Emitter, node: Node, low: Tensor, x: Tensor, high: Tensor) -> str:
    return b.op("Min", b.op("Max", x, low), high)


@lowering("STABLEHLO_AND", "STABLEHLO_OR", stored=True)
def logical(b: Emitter, node: Node, x: Tensor, y: Tensor) -> str:
    name = node.op.removeprefix("STABLEHLO_").capitalize()
    return b.op(name if x.dtype is DType.BOOL else f"Bitwise{name}", x, y)


@lowering("STABLEHLO_REMAINDER")
def remainder(b: Emitter, node: Node, x: Tensor, y: Tensor) -> str:
    return b.op("Mod", x, y, fmod=1)
