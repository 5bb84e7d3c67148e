"""RNN, GRU and LSTM."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from circlecheck.oracle.dialects.onnx.activation_names import parameter_count
from circlecheck.oracle.dialects.onnx.recurrent_rules import DYNAMIC_LSTM, GATES
from circlecheck.oracle.ir import DType, Tensor
from circlecheck.strategies import kinds
from circlecheck.strategies.draft import Draft, Static
from circlecheck.strategies.kinds import FLOAT32, Kind
from circlecheck.strategies.onnx import opsets, stored
from circlecheck.strategies.recipes import generator
from circlecheck.strategies.values import MODERATE

_LAYOUT_OPSET = 14
_USUAL = {1: ("Tanh",), 3: ("Sigmoid", "Tanh"), 4: ("Sigmoid", "Tanh", "Tanh")}
_OTHERS = (
    *("Relu", "HardSigmoid", "Sigmoid", "Tanh", "LeakyRelu", "Softsign"),
    *("Affine", "ScaledTanh", "Elu", "Softplus", "ThresholdedRelu"),
)


def normal(d: Draft, dtype: DType, shape: Static, terms: int = 1, *, fed: float = 0.04) -> Tensor:
    """Trained weights: a sum of ``terms`` products with them stays moderate, so that nothing saturates."""
    data = d.source.rng().standard_normal(shape) / math.sqrt(max(terms, 1))
    return d.input(data, dtype) if d.source.chance(fed) else d.constant(data, dtype)


def _activations(d: Draft, gates: int, directions: int) -> dict[str, Any]:
    names = list(_USUAL[gates] * directions)
    if not d.source.chance(0.3):
        return {"activations": tuple(names)} if d.source.chance(0.3) else {}
    for _ in range(d.source.integer(1, 2)):
        names[d.source.integer(0, len(names) - 1)] = d.source.choice(_OTHERS)
    options: dict[str, Any] = {"activations": tuple(names)}
    if {"Affine", "ScaledTanh"} & set(names) or d.source.chance(0.75):
        for index, option in enumerate(("activation_alpha", "activation_beta")):
            given = [d.source.choice((0.25, 0.375, 0.75)) for name in names if parameter_count(name) > index]
            options[option] = tuple(given) or None
    return options


def _sequence(d: Draft, kind: Kind, layout: int, most_steps: int) -> Tensor:
    found = d.reuse(
        kind, lambda dims: len(dims) == 3 and 0 not in dims and dims[layout] <= most_steps, domain=MODERATE
    )
    if found is not None:
        return found
    time, batch = d.dim(1, most_steps), d.source.choice((1, 1, 2, 3, 5))
    return d.fresh(
        kind, (*((batch, time) if layout else (time, batch)), d.width(17, 64, 512)), domain=MODERATE
    )


def _quantized(d: Draft, shape: Static, dtype: DType, by_column: bool) -> tuple[Tensor, Tensor, Tensor]:
    """Seven-bit weights of [directions, inputs, gates * hidden], their scales and their zero points."""
    (directions, columns, inputs), rng = shape, d.source.rng()
    size = (directions, columns) if by_column else (directions,)
    middle = 128 if dtype is DType.UINT8 else 0
    data = rng.integers(middle - 63, middle + 64, (directions, inputs, columns))
    scale = rng.uniform(0.5, 1, size) / (40 * math.sqrt(inputs))
    zero_point = middle + (d.source.integer(-5, 5) if not by_column or middle else 0)
    return (
        d.constant(data, dtype),
        d.constant(scale, DType.FLOAT32),
        d.constant(np.full(size, zero_point), dtype),
    )


@generator("onnx.LSTM", "onnx.GRU", kinds=kinds.FLOATS, weight=1.2)
@generator("onnx.RNN", kinds=kinds.FLOATS, weight=0.6)
@generator(DYNAMIC_LSTM, kinds=(FLOAT32,), weight=0.3)
def recurrent(d: Draft, op: str, kind: Kind) -> None:
    opset, source, dtype = opsets.need(d, op, kind.dtype), d.source, kind.dtype
    gates, is_dynamic = GATES[op], op == DYNAMIC_LSTM
    layout = int(opset >= _LAYOUT_OPSET and not is_dynamic and source.chance(0.12))
    # Intervals widen with each step, the faster the coarser the arithmetic is.
    x = _sequence(d, kind, layout, 2 if is_dynamic or dtype.bits < 32 or d.scale.is_deployed else 6)
    shape = d.shape_of(x)
    time, batch, hidden = shape[layout], shape[1 - layout], d.width(17, 64, 129)
    direction = source.choice(("forward", "forward", "bidirectional", "reverse"))
    directions = 2 if direction == "bidirectional" else 1
    options = {"direction": direction, "hidden_size": hidden, **_activations(d, gates, directions)}
    if source.chance(0.2):
        options["clip"] = source.choice((0.5, 1.0, 3.0))
    flags = {"layout": layout, "linear_before_reset": gates == 3 and source.chance(0.55)}
    flags["input_forget"] = gates == 4 and source.chance(0.12)
    options |= {name: 1 for name, is_set in flags.items() if is_set}
    sizes = [(directions, gates * hidden, inputs) for inputs in (shape[2], hidden)]
    state = (batch, directions, hidden) if layout else (directions, batch, hidden)
    lengths = None
    if source.chance(0.35):
        counts = np.full(batch, time) if is_dynamic else source.rng().integers(1, time + 1, batch)
        lengths = stored.integers(d, counts, DType.INT32)
    others = [normal(d, dtype, (directions, 2 * gates * hidden), 4) if source.chance(0.8) else None, lengths]
    others += [
        normal(d, dtype, state, 4, fed=0.7) if source.chance(0.55) else None for _ in range(1 + (gates == 4))
    ]
    if gates == 4:
        others.append(normal(d, dtype, (directions, 3 * hidden), 4) if source.chance(0.3) else None)
    if is_dynamic:
        style = source.choice((DType.INT8, DType.UINT8)), source.chance(0.5)
        (w, *w_grid), (r, *r_grid) = (_quantized(d, each, *style) for each in sizes)
        operands = [x, w, r, *others, *w_grid, *r_grid]
    else:
        operands = [x, *(normal(d, dtype, each, each[2]) for each in sizes), *others]
    wanted = [not source.chance(0.25) for _ in range(2 + (gates == 4))]
    stored.with_outputs(d, op, operands, wanted if any(wanted) else [True], **options)
