"""Seeded inputs for a model that comes without any, and notes on inputs that do not suit a model."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from circlecheck.oracle.errors import InputError
from circlecheck.oracle.ir import Array, DType, Graph, Tensor
from circlecheck.oracle.ir.text import printable
from circlecheck.oracle.ops.record import is_quantized
from circlecheck.oracle.ops.registry import named_operands, traits_of
from circlecheck.oracle.ops.traits import Range
from circlecheck.strategies.input_ranges import Ranges, expected_ranges, representable
from circlecheck.strategies.input_shapes import Static, input_shapes, with_input_shapes

#: Mixed with a model's own strings, so that some lookups miss.
_WORDS = (b"alpha", b"beta gamma", b"", "na\u00efve".encode(), b"12345")
#: A model whose results have more elements than this in all takes seconds for each set of inputs.
_LARGE_MODEL = 4_000_000
#: A fault that shows on one value in ten is missed by so many values once in 200 runs.
_ENOUGH_VALUES = 50
_USUAL_SETS, _MOST_SETS = 3, 10


def _uniform(rng: np.random.Generator, shape: Static) -> Any:
    return rng.random(shape)


def _bell(rng: np.random.Generator, shape: Static) -> Any:
    return rng.beta(6, 6, shape)


def _smooth(rng: np.random.Generator, shape: Static) -> Any:
    """Patches with a little noise, as in images and spectrograms. Pooling averages plain noise away."""
    field = rng.random([min(size, 4) for size in shape])
    for axis, size in enumerate(shape):
        field = field.take(np.arange(size) * min(size, 4) // max(size, 1), axis)
    return 0.9 * field + 0.1 * rng.random(shape)


def _mostly_low(rng: np.random.Generator, shape: Static) -> Any:
    return rng.random(shape) ** 3


class _Regime(NamedTuple):
    #: Draws positions within a range, from 0 up to 1.
    draw: Callable[[np.random.Generator, Static], Any]
    #: The range of floats of which the model tells nothing.
    floats: Range


_REGIMES = (
    _Regime(_uniform, Range(-1, 1)),
    _Regime(_smooth, Range(0, 1)),
    _Regime(_bell, Range(-4, 4)),
    _Regime(_smooth, Range(-2, 2)),
    _Regime(_mostly_low, Range(0, 4)),
)
#: Sets of inputs so far apart have the same distribution.
DISTRIBUTIONS = len(_REGIMES)


def seeded_inputs(graph: Graph, seed: int) -> list[Array]:
    """An array for each input, spread evenly over the range that the model expects there."""
    return seeded_input_sets(graph, seed, 1)[0]


def seeded_input_sets(graph: Graph, seed: int, count: int) -> list[list[Array]]:
    """Sets of inputs of the same shapes, each distributed otherwise. The first is ``seeded_inputs``."""
    rng = np.random.default_rng(seed)
    shapes = dict(zip(graph.inputs, input_shapes(graph), strict=True))
    ranges, fixed = expected_ranges(graph), _fed_structure(graph, shapes)

    def draw(tensor: Tensor, regime: _Regime) -> Array:
        if tensor in fixed:
            return fixed[tensor].copy()
        if tensor.dtype is DType.STRING:
            return _strings(shapes[tensor], rng, _vocabulary(graph))
        return _numbers(tensor, shapes[tensor], rng, regime, ranges)

    regimes = [_REGIMES[index % len(_REGIMES)] for index in range(count)]
    return [[draw(tensor, regime) for tensor in graph.inputs] for regime in regimes]


def usual_set_count(graph: Graph) -> int:
    """How many sets of inputs to try: one for a large model, and more where even the largest input is tiny."""
    # ONNX files give no hints of their unknown sizes.
    graph = with_input_shapes(graph) if graph.dialect == "onnx" else graph
    results = [tensor for node in graph.nodes for tensor in node.outputs]
    if sum(map(_elements, results)) > _LARGE_MODEL:
        return 1
    largest = max(map(_elements, graph.inputs), default=_ENOUGH_VALUES)
    return min(max(_USUAL_SETS, math.ceil(_ENOUGH_VALUES / largest)), _MOST_SETS)


def _elements(tensor: Tensor) -> int:
    return math.prod(size or 1 for size in tensor.shape_hint or tensor.shape or ())


def seeded_array(tensor: Tensor, rng: np.random.Generator) -> Array:
    """Plausible contents for a tensor of which only the type is known."""
    shape = tensor.shape_hint or tuple(1 if size is None else size for size in tensor.shape or ())
    if tensor.dtype is DType.STRING:
        return _strings(shape, rng, [])
    return _numbers(tensor, shape, rng, _REGIMES[0], Ranges({}, {}, {}))


def _numbers(
    tensor: Tensor, shape: Static, rng: np.random.Generator, regime: _Regime, ranges: Ranges
) -> Array:
    dtype = tensor.dtype
    if not dtype.is_numeric:
        raise InputError(f"input '{printable(tensor.name)}' is of type {dtype}, which backends cannot be fed")
    is_lone = math.prod(shape) == 1
    if dtype is DType.BOOL:
        # A lone flag mostly guards the branch that does the work, so the first set takes that.
        return np.asarray((rng.random(shape) < 0.5) | (is_lone and regime is _REGIMES[0]))
    low, high = _range_of(tensor, is_lone, regime, ranges)
    positions = np.asarray(regime.draw(rng, shape))
    if not dtype.is_integer:
        real = low + positions * (high - low)
        return np.asarray(real + 1j * rng.uniform(-1, 1, shape) if dtype.is_complex else real, dtype.numpy)
    scale, zero_point = tensor.quant.parameters(shape) if tensor.quant else (1, 0)
    # The margin keeps a limit that is a whole number of steps from being rounded inwards.
    first = np.clip(np.ceil(low / scale - 1e-6) + zero_point, dtype.min, dtype.max)
    last = np.clip(np.floor(high / scale + 1e-6) + zero_point, first, dtype.max)
    return np.asarray(np.minimum(first + np.floor(positions * (last - first + 1)), last), dtype.numpy)


def _range_of(tensor: Tensor, is_lone: bool, regime: _Regime, ranges: Ranges) -> Range:
    """The real values to draw: those that are usual for the input, as far as they are valid."""
    valid = ranges.valid.get(tensor, Range(-math.inf, math.inf))
    if tensor in ranges.calibrated:
        usual = ranges.calibrated[tensor]
    elif math.isfinite(valid.high - valid.low):
        usual = valid
    elif tensor in ranges.raw and not is_quantized(tensor):
        usual = ranges.raw[tensor]
    else:
        usual = _by_type(tensor, is_lone, regime)
    if not tensor.dtype.is_complex:
        usual = usual.overlap(_of_type(tensor)) or usual
    inside = usual.overlap(valid)
    if inside and (inside.low < inside.high or usual.low == usual.high):
        return inside
    # The usual values are all invalid: take as wide a range from the valid ones.
    width = max(1.0, usual.high - usual.low)
    if math.isfinite(valid.low):
        return Range(valid.low, min(valid.high, valid.low + width))
    return Range(valid.high - width, valid.high)


def _of_type(tensor: Tensor) -> Range:
    return representable(tensor) if is_quantized(tensor) else Range(tensor.dtype.min, tensor.dtype.max)


def _by_type(tensor: Tensor, is_lone: bool, regime: _Regime) -> Range:
    """The usual values of an input of which the model tells nothing."""
    if not tensor.dtype.is_integer:
        # A lone number is mostly a factor or a length, which should not round to zero.
        return Range(1, 2) if is_lone else regime.floats
    if tensor.quant is not None or tensor.dtype.bits <= 16:
        return _of_type(tensor)
    # Wide integers are mostly masks, lengths or counts.
    return Range(1, 1) if is_lone else Range(0, 1)


def _fed_structure(graph: Graph, shapes: dict[Tensor, Static]) -> dict[Tensor, Array]:
    """Contents for inputs that name axes, or that spell out the shape which a result is declared with."""
    found = {}
    for node in graph.nodes:
        traits = traits_of(node.op)
        for tensor in named_operands(node, traits.axis_operand):
            if tensor in shapes:
                axes = np.arange(math.prod(shapes[tensor]), dtype=tensor.dtype.numpy)
                found[tensor] = axes.reshape(shapes[tensor])
        for tensor in named_operands(node, traits.shape_operand):
            shape = node.outputs[0].shape_hint or node.outputs[0].shape
            if shape and None not in shape and tensor.shape == (len(shape),):
                found[tensor] = np.array(shape, tensor.dtype.numpy)
    return found


def _vocabulary(graph: Graph) -> list[bytes]:
    """The strings in a model's constants, such as the keys of its tables."""
    tables = [t.data for each in graph.walk() for t in each.tensors() if t.dtype is DType.STRING]
    return [word for table in tables if table is not None for word in table.ravel()]


def _strings(shape: Static, rng: np.random.Generator, vocabulary: Sequence[bytes]) -> Array:
    strings = np.empty(shape, object)
    for index in np.ndindex(shape):
        words = vocabulary if vocabulary and rng.random() < 0.8 else _WORDS
        strings[index] = words[int(rng.integers(len(words)))]
    return strings


def clipping_notes(graph: Graph, inputs: Sequence[Array]) -> list[str]:
    """A sentence for each input that is mostly outside the range for which the model was quantized."""
    calibrated = expected_ranges(graph).calibrated
    notes = []
    for tensor, array in zip(graph.inputs, inputs, strict=True):
        if array.size == 0 or not (tensor.dtype.is_float or tensor.dtype.is_integer):
            continue
        note = _at_limits(tensor, array)
        if note is None and tensor in calibrated:
            note = _clipped(tensor, array, calibrated[tensor])
        if note:
            notes.append(f"input '{printable(tensor.name)}': {note}; check its scaling")
    return notes


def _at_limits(tensor: Tensor, array: Array) -> str | None:
    if tensor.quant is None or not tensor.dtype.is_integer:
        return None
    # A limit that stands for zero, such as a black background, has not been clipped to.
    at_limits = np.isin(array, (tensor.dtype.min, tensor.dtype.max)) & (tensor.quant.dequantize(array) != 0)
    share = at_limits.mean()
    return f"{share:.0%} of its values sit at the limits of {tensor.dtype}" if share > 0.5 else None


def _clipped(tensor: Tensor, array: Array, calibrated: Range) -> str | None:
    real = tensor.quant.dequantize(array) if tensor.quant else array.astype(np.float64)
    # Calibration moves a range by up to half a step, to put zero on one.
    margin = (calibrated.high - calibrated.low) / 500
    share = ((real < calibrated.low - margin) | (real > calibrated.high + margin)).mean()
    if share <= 0.5:
        return None
    return (
        f"{share:.0%} of its values clip at the first quantizer, "
        f"which takes {calibrated.low:.4g} to {calibrated.high:.4g}"
    )
