"""Normalisations and activations written out in small operators, as exporters write them for old opsets."""

from __future__ import annotations

import math

from circlecheck.oracle.ir import DType, Tensor
from circlecheck.strategies import kinds
from circlecheck.strategies.draft import Draft
from circlecheck.strategies.kinds import FLOAT16, FLOAT32, FLOAT64, Kind
from circlecheck.strategies.onnx.patterns.pieces import (
    GENTLE,
    TAME,
    axis_of,
    cast,
    commuted,
    emit,
    parameter,
    pattern,
    start,
    twist,
)
from circlecheck.strategies.templates import number
from circlecheck.strategies.values import Domain

_WIDE = (FLOAT32, FLOAT64)
_NORM_DETAILS = ("exponent", "keepdims", "axis", "epsilon", "sum", "gain", "gain", "two axes")
_EPSILONS = (1e-5, 1e-6, 1e-12, 1e-3, 0.25)


def _norm_operand(d: Draft, kind: Kind, changed: str, domain: Domain = TAME) -> Tensor:
    """With equal axes, a statistic of the wrong axis still broadcasts."""
    if changed in ("axis", "keepdims", "two axes"):
        return start(d, kind, (d.dim(2, 9),) * d.source.integer(2, 3), domain=domain)
    if changed == "gain" and d.source.chance(0.3):
        # A gain may stretch an axis of one element.
        return start(d, kind, (*d.shape(0, 2, empty=False, elements=12), 1), domain=domain)
    return start(d, kind, ranks=(1, 4), empty=False, domain=domain)


def _statistic(d: Draft, op: str, x: Tensor, changed: str) -> Tensor:
    rank = len(d.shape_of(x))
    axes = [d.source.integer(0, rank - 2)] if changed in ("axis", "two axes") else []
    if changed != "axis":
        axes.append(rank - 1)
    return emit(
        d, op, x, axes=tuple(axis_of(d, axis, rank) for axis in axes), keepdims=int(changed != "keepdims")
    )


def _over_root_mean_square(d: Draft, x: Tensor, changed: str) -> Tensor:
    power = emit(d, "Pow", x, number(d, 4 if changed == "exponent" else 2, x))
    mean = _statistic(d, "ReduceSum" if changed == "sum" else "ReduceMean", power, changed)
    if changed == "epsilon":
        epsilon = d.fresh(Kind.of(x), d.shape_of(x)[-1:], domain=Domain(0.01, 2, strict=True), constant=True)
    else:
        epsilon = number(d, d.source.choice(_EPSILONS), x)
    root = emit(d, "Sqrt", commuted(d, "Add", mean, epsilon, 0.1))
    if d.source.chance(0.3):
        return commuted(d, "Mul", x, emit(d, "Div", number(d, 1, x), root))
    return emit(d, "Div", x, root)


def _affine(d: Draft, op: str, x: Tensor, changed: str) -> Tensor:
    dims = d.shape_of(x)
    # The last two may make the result larger than the operand.
    others = ((1,), (), dims, (*dims[:-1], 1), (2, *dims), (max(2, dims[-1]),))
    shape = d.source.choice(others) if changed == "gain" else dims[-1:]
    return commuted(d, op, x, parameter(d, Kind.of(x), shape), 0.15)


@pattern("RMS norm", "Pow ReduceMean Add Sqrt Div Mul", 7, (*_WIDE, FLOAT16), weight=2)
def rms_norm(d: Draft, kind: Kind) -> Tensor:
    changed = twist(d, *_NORM_DETAILS)
    x = _norm_operand(d, kind, changed)
    if kind == FLOAT16:
        unit = cast(d, _over_root_mean_square(d, cast(d, x, DType.FLOAT32), changed), kind.dtype)
    else:
        unit = _over_root_mean_square(d, x, changed)
    return _affine(d, "Mul", unit, changed)


def layer_norm(d: Draft, x: Tensor, changed: str = "") -> Tensor:
    # A changed axis may be in the first mean, the second or both.
    first, second = d.source.choice(((changed, changed), (changed, ""), ("", changed)))
    if changed not in ("axis", "keepdims", "two axes"):
        first, second = "", changed
    unit = _over_root_mean_square(d, emit(d, "Sub", x, _statistic(d, "ReduceMean", x, first)), second)
    return _affine(d, "Add", _affine(d, "Mul", unit, changed), changed)


@pattern("layer norm", "ReduceMean Sub Pow Add Sqrt Div Mul", 9, _WIDE, weight=2)
def spelt_layer_norm(d: Draft, kind: Kind) -> Tensor:
    changed = twist(d, *_NORM_DETAILS)
    return layer_norm(d, _norm_operand(d, kind, changed), changed)


@pattern("residual layer norm", "Add LayerNormalization", 3, weight=1.2)
def residual_layer_norm(d: Draft, kind: Kind) -> Tensor:
    changed = twist(d, "axis", "skip", "rank", "no shift", "gain")
    dims = tuple(d.dim(1, 9) for _ in range(d.source.choice((2, 4)) if changed == "rank" else 3))
    x = start(d, kind, dims, domain=TAME)
    if d.source.chance(0.5):
        x = emit(d, "MatMul", x, parameter(d, kind, (*d.source.choice(((), dims[:-2])), dims[-1], dims[-1])))
    if d.source.chance(0.5):
        x = commuted(d, "Add", x, parameter(d, kind, dims[-1:]))
    skip = d.source.choice((dims[1:], (1, *dims[1:]), (dims[0], 1, dims[-1]))) if changed == "skip" else dims
    x = commuted(d, "Add", x, d.fresh(kind, skip, domain=TAME))
    axis = -2 if changed == "axis" else -1
    shape = d.source.choice(((1,), dims[-1:])) if changed in ("gain", "axis") else dims[axis:]
    operands = [parameter(d, kind, shape) for _ in range(1 if changed == "no shift" else 2)]
    return emit(d, "LayerNormalization", x, *operands, axis=axis, epsilon=d.source.choice(_EPSILONS))


@pattern("L2 norm", "Mul ReduceSum Max Sqrt Div", 5, _WIDE, since=8, weight=0.4)
def l2_norm(d: Draft, kind: Kind) -> Tensor:
    changed = twist(d, "keepdims", "axis", "epsilon")
    x = _norm_operand(d, kind, changed)
    square = emit(d, "Mul", x, x) if d.source.chance(0.5) else emit(d, "Pow", x, number(d, 2, x))
    floor = number(d, 2.0 if changed == "epsilon" else 1e-12, x)
    padded = emit(d, d.source.choice(("Max", "Add")), _statistic(d, "ReduceSum", square, changed), floor)
    return emit(d, "Div", x, emit(d, "Sqrt", padded))


@pattern("softmax", "ReduceMax Sub Exp ReduceSum Div", 5, _WIDE)
def softmax(d: Draft, kind: Kind) -> Tensor:
    changed = twist(d, "keepdims", "axis")
    x = _norm_operand(d, kind, changed, GENTLE)
    if d.source.chance(0.7):
        x = emit(d, "Sub", x, _statistic(d, "ReduceMax", x, changed if d.source.chance(0.5) else ""))
    terms = emit(d, "Exp", x)
    return emit(d, "Div", terms, _statistic(d, "ReduceSum", terms, changed))


@pattern("log of softmax", "Softmax Log", 2, _WIDE, weight=0.2)
def log_of_softmax(d: Draft, kind: Kind) -> Tensor:
    x = start(d, kind, ranks=(1, 4), empty=False, domain=GENTLE)
    return emit(d, "Log", emit(d, "Softmax", x, axis=d.source.integer(0, len(d.shape_of(x)) - 1)))


class _Terms:
    """A formula's constants, of which one may be a little off."""

    def __init__(self, d: Draft, **terms: float) -> None:
        self._draft, self._terms = d, terms
        if changed := twist(d, *terms):
            terms[changed] = 2.0 if changed == "exponent" else terms[changed] * d.source.choice((2, 1.01))

    def apply(self, op: str, x: Tensor, term: str) -> Tensor:
        constant = number(self._draft, self._terms[term], x)
        return commuted(self._draft, op, x, constant, 0.3 if op in ("Add", "Mul") else 0)

    def gated(self, x: Tensor, gate: Tensor) -> Tensor:
        """``x * (gate + one) * half``, in either order that exporters use."""
        d, gate = self._draft, self.apply("Add", gate, "one")
        if d.source.chance(0.5):
            return self.apply("Mul", commuted(d, "Mul", x, gate), "half")
        return commuted(d, "Mul", self.apply("Mul", x, "half"), gate)


def _biased(d: Draft, kind: Kind) -> Tensor:
    x = start(d, kind, ranks=(1, 4), empty=False, domain=TAME)
    return _affine(d, "Add", x, twist(d, "gain")) if d.source.chance(0.4) else x


@pattern("GELU", "Div Erf Add Mul", 5, weight=1.5)
def gelu(d: Draft, kind: Kind) -> Tensor:
    x, terms = _biased(d, kind), _Terms(d, root=math.sqrt(2), one=1.0, half=0.5)
    return terms.gated(x, emit(d, "Erf", terms.apply("Div", x, "root")))


@pattern("tanh GELU", "Pow Mul Add Tanh", 8, _WIDE, weight=1.2)
def tanh_gelu(d: Draft, kind: Kind) -> Tensor:
    x = _biased(d, kind)
    terms = _Terms(d, exponent=3.0, cubic=0.044715, slope=math.sqrt(2 / math.pi), one=1.0, half=0.5)
    inner = commuted(d, "Add", x, terms.apply("Mul", terms.apply("Pow", x, "exponent"), "cubic"))
    return terms.gated(x, emit(d, "Tanh", terms.apply("Mul", inner, "slope")))


@pattern("biased GELU", "Add Gelu", 2, weight=0.4)
def biased_gelu(d: Draft, kind: Kind) -> Tensor:
    x = _affine(d, "Add", start(d, kind, ranks=(1, 4), empty=False, domain=TAME), twist(d, "gain"))
    return emit(d, "Gelu", x, approximate=d.source.choice(("none", "tanh")))


@pattern("swish", "Sigmoid Mul", 2, kinds.FLOATS, weight=1)
def swish(d: Draft, kind: Kind) -> Tensor:
    x = inner = start(d, kind)
    if d.source.chance(0.4):
        inner = commuted(d, "Mul", x, number(d, d.source.choice((1.702, 1.0, -1.0, 0.5)), x, odd=0.3))
    gate = emit(d, "Sigmoid", inner)
    # A gated linear unit multiplies another tensor, in place of the operand or after it.
    result = commuted(d, "Mul", d.fresh(kind, d.shape_of(x)) if d.source.chance(0.15) else x, gate)
    return commuted(d, "Mul", result, d.partner(kind, x)) if d.source.chance(0.2) else result


@pattern("hard swish", "Add Clip Mul Div", 4, weight=0.5)
def hard_swish(d: Draft, kind: Kind) -> Tensor:
    x = start(d, kind, domain=TAME)
    if d.source.chance(0.4):
        return commuted(d, "Mul", x, emit(d, "HardSigmoid", x, alpha=d.source.choice((1 / 6, 0.2))))
    terms = _Terms(d, shift=3.0, divisor=6.0)
    gate = emit(d, "Clip", terms.apply("Add", x, "shift"), min=0.0, max=d.source.choice((6.0, 6.0, 5.0)))
    return terms.apply("Div", commuted(d, "Mul", x, gate), "divisor")
