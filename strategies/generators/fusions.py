"""Layers written out in small operators, which optimisers fuse: exact, or with one detail changed."""

from __future__ import annotations

import math

from circlecheck.oracle.ir import Tensor
from circlecheck.strategies import kinds
from circlecheck.strategies.draft import Draft
from circlecheck.strategies.generators.normalization import EPSILONS
from circlecheck.strategies.kinds import FLOAT32, FLOAT64, Kind
from circlecheck.strategies.outputs import prescribed
from circlecheck.strategies.recipes import pattern
from circlecheck.strategies.templates import commuted, number
from circlecheck.strategies.values import MODERATE, Domain

_WIDE = (FLOAT32, FLOAT64)
_TAME = Domain(-100, 100, strict=True)


def _twist(d: Draft, *details: str) -> str:
    """The one detail that differs from the real layer, if any."""
    return d.source.choice(details) if d.source.chance(0.6) else ""


def _square_operand(d: Draft, kind: Kind, twist: str, domain: Domain = _TAME) -> Tensor:
    """With equal axes, a statistic of the wrong axis still broadcasts."""
    if twist not in ("axis", "keep_dims"):
        return d.operand(kind, ranks=(1, 4), empty=False, domain=domain)
    found = d.reuse(
        kind, lambda shape: len(shape) > 1 and len(set(shape)) == 1 and shape[0] > 1, domain=domain
    )
    return found or d.fresh(kind, (d.dim(2, 9),) * d.source.integer(2, 3), domain=domain)


def _statistic(d: Draft, op: str, x: Tensor, twist: str) -> Tensor:
    rank = len(d.shape_of(x))
    axis = d.source.integer(0, rank - 2) if twist == "axis" else d.source.choice((-1, -1, rank - 1))
    result: Tensor = d.emit(op, x, d.ints([axis]), keep_dims=twist != "keep_dims")
    return result


def _over_root_mean_square(d: Draft, x: Tensor, twist: str) -> Tensor:
    """Five nodes, mostly as PyTorch exports them and otherwise as TensorFlow does."""
    tensorflow = d.source.chance(0.35)
    if tensorflow and twist != "exponent":
        power = d.emit("MUL", x, x) if d.source.chance(0.3) else d.emit("SQUARE", x)
    else:
        power = d.emit("POW", x, number(d, 4 if twist == "exponent" else 2, x))
    mean = _statistic(d, "SUM" if twist == "sum" else "MEAN", power, twist)
    if twist == "epsilon":
        epsilon = d.fresh(Kind.of(x), d.shape_of(x)[-1:], domain=Domain(0.01, 2, strict=True), constant=True)
    else:
        epsilon = number(d, d.source.choice(EPSILONS[:4]), x)
    padded = commuted(d, "ADD", mean, epsilon, 0.15)
    if tensorflow:
        return commuted(d, "MUL", x, d.emit("RSQRT", padded))
    result: Tensor = d.emit("DIV", x, d.emit("SQRT", padded))
    return result


def _affine(d: Draft, op: str, x: Tensor, twist: str) -> Tensor:
    shape = d.shape_of(x)[-1:]
    if twist == "gain":
        shape = d.source.choice(((1,), (), d.shape_of(x), (*d.shape_of(x)[:-1], 1)))
    parameter = d.fresh(Kind.of(x), shape, domain=MODERATE, constant=not d.source.chance(0.15))
    return commuted(d, op, x, parameter, 0.15)


_NORM_DETAILS = ("exponent", "keep_dims", "axis", "keep_dims", "exponent", "epsilon", "sum", "gain")


@pattern("RMS norm", ops="POW MEAN ADD SQRT DIV", size=5, kinds=kinds.FLOATS, weight=2)
@pattern("scaled RMS norm", ops="POW MEAN ADD SQRT DIV MUL", size=6, kinds=kinds.FLOATS, weight=3)
def rms_norm(d: Draft, name: str, kind: Kind) -> None:
    twist = _twist(d, *_NORM_DETAILS)
    unit = _over_root_mean_square(d, _square_operand(d, kind, twist), twist)
    if name == "scaled RMS norm":
        _affine(d, "MUL", unit, twist)


@pattern("layer norm", ops="MEAN SUB POW ADD SQRT DIV", size=7, kinds=_WIDE, weight=2)
@pattern("affine layer norm", ops="MEAN SUB POW ADD SQRT DIV MUL", size=9, kinds=_WIDE, weight=5)
def layer_norm(d: Draft, name: str, kind: Kind) -> None:
    twist = _twist(d, *_NORM_DETAILS)
    x = _square_operand(d, kind, twist)
    # A changed axis or keep_dims may be in the first mean, the second or both.
    first, second = d.source.choice(((twist, twist), (twist, ""), ("", twist)))
    if twist not in ("axis", "keep_dims"):
        first, second = "", twist
    unit = _over_root_mean_square(d, d.emit("SUB", x, _statistic(d, "MEAN", x, first)), second)
    if name == "affine layer norm":
        _affine(d, "ADD", _affine(d, "MUL", unit, twist), twist)


@pattern("L2 norm", ops="SQUARE SUM MAXIMUM RSQRT MUL", size=5, kinds=_WIDE, weight=0.7)
def l2_norm(d: Draft, name: str, kind: Kind) -> None:
    twist = _twist(d, "keep_dims", "axis", "epsilon")
    x = _square_operand(d, kind, twist)
    total = _statistic(d, "SUM", d.emit("SQUARE", x), twist)
    floor = number(d, 2.0 if twist == "epsilon" else 1e-12, x)
    commuted(d, "MUL", x, d.emit("RSQRT", d.emit(d.source.choice(("MAXIMUM", "ADD")), total, floor)))


@pattern("bare softmax", ops="EXP SUM DIV", size=3, kinds=_WIDE, weight=0.5)
@pattern("softmax", ops="REDUCE_MAX SUB EXP SUM DIV", size=5, kinds=_WIDE, weight=1.5)
def softmax(d: Draft, name: str, kind: Kind) -> None:
    twist = _twist(d, "keep_dims", "axis", "minimum")
    x = _square_operand(d, kind, twist, MODERATE)
    if name == "softmax":
        op = "REDUCE_MIN" if twist == "minimum" else "REDUCE_MAX"
        x = d.emit("SUB", x, _statistic(d, op, x, twist if d.source.chance(0.5) else ""))
    terms = d.emit("EXP", x)
    d.emit("DIV", terms, _statistic(d, "SUM", terms, twist))


@pattern("log of softmax", ops="SOFTMAX LOG", size=2, kinds=_WIDE, weight=0.2)
def log_of_softmax(d: Draft, name: str, kind: Kind) -> None:
    x = d.operand(kind, ranks=(1, 4), domain=MODERATE)
    d.emit("LOG", d.emit("SOFTMAX", x, beta=d.source.choice((1.0, 0.5))))


@pattern("biased GELU", ops="ADD GELU", size=2, kinds=kinds.FLOATS, weight=0.4)
def biased_gelu(d: Draft, name: str, kind: Kind) -> None:
    biased = _affine(d, "ADD", d.operand(kind, ranks=(1, 4)), _twist(d, "gain"))
    d.emit("GELU", biased, approximate=d.source.chance(0.4))


@pattern("tanh GELU", ops="POW MUL ADD TANH", size=8, kinds=_WIDE, weight=2)
def tanh_gelu(d: Draft, name: str, kind: Kind) -> None:
    terms = {"exponent": 3.0, "cubic": 0.044715, "slope": math.sqrt(2 / math.pi), "one": 1.0, "half": 0.5}
    if twist := _twist(d, *terms):
        terms[twist] = 2.0 if twist == "exponent" else terms[twist] * d.source.choice((2, 1.01))
    x = d.operand(kind, ranks=(1, 4), domain=_TAME)

    def with_term(op: str, operand: Tensor, term: str) -> Tensor:
        return commuted(d, op, operand, number(d, terms[term], x), 0 if op == "POW" else 0.3)

    inner = commuted(d, "ADD", x, with_term("MUL", with_term("POW", x, "exponent"), "cubic"))
    gate = with_term("ADD", d.emit("TANH", with_term("MUL", inner, "slope")), "one")
    if d.source.chance(0.5):
        with_term("MUL", commuted(d, "MUL", x, gate), "half")
    else:
        commuted(d, "MUL", with_term("MUL", x, "half"), gate)


def _gated_operand(d: Draft, kind: Kind, x: Tensor) -> Tensor:
    """What a gate computed from ``x`` multiplies: ``x``, or another tensor as in a gated linear unit."""
    return d.fresh(kind, d.shape_of(x)) if d.source.chance(0.2) else x


@pattern("swish", ops="LOGISTIC MUL", size=2, kinds=kinds.FLOATS + kinds.QUANTIZED, weight=0.6)
@pattern("scaled swish", ops="LOGISTIC MUL", size=3, kinds=kinds.FLOATS, weight=0.5)
def swish(d: Draft, name: str, kind: Kind) -> None:
    x = inner = d.operand(kind, ranks=(0, 5))
    if name == "scaled swish":
        inner = commuted(d, "MUL", x, number(d, d.source.choice((1.702, 1.0, -1.0, 0.5)), x, odd=0.3))
    gate = d.emit("LOGISTIC", inner, quant=prescribed("LOGISTIC", x))
    commuted(d, "MUL", _gated_operand(d, kind, x), gate)


@pattern("hard swish", ops="ADD MUL", size=3, kinds=kinds.FLOATS, weight=0.6)
def hard_swish(d: Draft, name: str, kind: Kind) -> None:
    twist = _twist(d, "shift", "clamp", "sixth")
    x = d.operand(kind, ranks=(0, 5))
    shift = number(d, 2.5 if twist == "shift" else 3, x)
    gate = d.emit("ADD", x, shift, activation="RELU" if twist == "clamp" else "RELU6")
    divisor = 5.9 if twist == "sixth" else 6
    op, factor = d.source.choice((("MUL", 1 / divisor), ("DIV", divisor)))
    if d.source.chance(0.5):
        commuted(d, "MUL", _gated_operand(d, kind, x), d.emit(op, gate, number(d, factor, x)))
    else:
        d.emit(op, commuted(d, "MUL", _gated_operand(d, kind, x), gate), number(d, factor, x))


@pattern("attention", ops="BATCH_MATMUL MUL SOFTMAX", size=4, kinds=_WIDE, weight=0.8)
@pattern("masked attention", ops="BATCH_MATMUL MUL ADD SOFTMAX", size=5, kinds=_WIDE, weight=1.2)
def attention(d: Draft, name: str, kind: Kind) -> None:
    twist = _twist(d, "beta", "transposed", "shared heads")
    domain = Domain(-4, 4, strict=True)
    query = d.reuse(
        kind, lambda shape: len(shape) in (3, 4) and 0 < min(shape) <= max(shape) < 18, domain=domain
    )
    query = query or d.fresh(
        kind, (*d.shape(1, 2, empty=False, elements=6), d.dim(1, 9), d.dim(1, 17)), domain=domain
    )
    *batch, length, width = d.shape_of(query)
    keys = length if twist == "transposed" or d.source.chance(0.6) else d.dim(1, 9)
    if twist == "shared heads":
        batch[-1] = 1
    key, value = (d.fresh(kind, (*batch, keys, width), domain=domain) for _ in range(2))
    scores = d.emit("BATCH_MATMUL", query, key, adj_y=True)
    op, factor = d.source.choice((("MUL", width**-0.5), ("DIV", width**0.5)))
    scores = d.emit(op, scores, number(d, factor, scores, odd=0.15))
    if name == "masked attention":
        hidden = d.source.rng().random(d.source.choice(((length, keys), (keys,), d.shape_of(scores)))) < 0.3
        hidden[..., 0] = False
        mask = hidden.astype(float)
        mask[hidden] = d.source.choice((-1e4, -1e9, -math.inf))
        scores = commuted(
            d, "ADD", scores, (d.input if d.source.chance(0.5) else d.constant)(mask, kind.dtype)
        )
    weights = d.emit("SOFTMAX", scores, beta=0.5 if twist == "beta" else 1.0)
    d.emit("BATCH_MATMUL", weights, value, adj_x=twist == "transposed")
