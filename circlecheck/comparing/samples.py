"""The inputs on which two models are compared."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from circlecheck.comparing.pairs import Pair
from circlecheck.comparing.runs import Run, holds_same, is_comparable, to_real, to_stored
from circlecheck.files.matching import Arrays, conform, in_order
from circlecheck.oracle.errors import InputError
from circlecheck.oracle.ir import Array, Graph, Tensor, shapes
from circlecheck.oracle.ir.text import format_type, printable
from circlecheck.oracle.ops.record import is_quantized
from circlecheck.strategies.input_ranges import expected_ranges
from circlecheck.strategies.input_shapes import with_other_sizes
from circlecheck.strategies.model_inputs import (
    DISTRIBUTIONS,
    seeded_array,
    seeded_input_sets,
    usual_set_count,
)

_USUAL = 3
#: A calibrated range spans the rarest values, so usual ones are weaker than those that fill it.
_STRENGTHS = (0.8, 1.0, 0.6, 0.4)
#: With this share of its values at the limit, a tensor is plainly clipped.
_CLIPPED = 0.02
#: Clipping may raise a false alarm, and a grid that is little used cannot.
_USE_WEIGHT = 0.1
#: Integers that are valid only in a narrower range are indices, and are left as they are.
_MOST_INDICES = 1 << 24
Change = Callable[[Array, np.random.Generator], Array]
#: What is done to usual values, to reach what they do not.
_EDGES: dict[str, Change] = {
    "zeros": lambda x, rng: 0 * x,
    "negative values": lambda x, rng: -np.abs(x) - 0.25,
    "ties": lambda x, rng: rng.integers(-6, 7, x.shape) / 2,
    "large values": lambda x, rng: 100 * rng.standard_normal(x.shape),
    "some zeros and tiny values": lambda x, rng: x * rng.choice((0, 1e-7, 1, 1), x.shape),
}


class Sample(NamedTuple):
    label: str
    #: In the order of one model's inputs.
    arrays: Sequence[Array]


def calibrated_samples(graph: Graph, seed: int) -> Iterator[Sample]:
    """For a quantized model: values of the distribution and the strength that are likest to its calibration."""
    sets = seeded_input_sets(graph, seed, _USUAL * DISTRIBUTIONS)
    if not any(is_quantized(tensor) for node in graph.nodes for tensor in node.outputs):
        return (Sample("seeded values", arrays) for arrays in sets[:_USUAL])

    @functools.cache
    def misfit(distribution: int, strength: float) -> float:
        return _misfit(Run(graph, _weakened(graph, sets[distribution], strength)))

    best = min(range(DISTRIBUTIONS), key=lambda each: misfit(each, _STRENGTHS[0]))
    strength = min(_STRENGTHS, key=lambda each: misfit(best, each))
    return (
        Sample("seeded values", _weakened(graph, arrays, strength)) for arrays in sets[best::DISTRIBUTIONS]
    )


def _misfit(run: Run) -> float:
    """How far a run's tensors overflow their grids or leave them unused. No single tensor counts for much."""
    grids = [(t.dtype, x.value) for t, x in run.values.items() if is_quantized(t) and t.data is None]
    return sum(
        min(1.0, np.mean(x == dtype.max) / _CLIPPED) - _USE_WEIGHT * np.ptp(x.astype(float)) / 2**dtype.bits
        for dtype, x in grids
        if x.size
    )


def _weakened(graph: Graph, arrays: Sequence[Array], strength: float) -> list[Array]:
    """Real inputs moved towards their mean."""

    def weakened(tensor: Tensor, array: Array) -> Array:
        real = to_real(tensor, array)
        return to_stored(tensor, real.mean() + strength * (real - real.mean()))

    pairs = zip(graph.inputs, arrays, strict=True)
    return [weakened(t, x) if x.size and (t.dtype.is_float or is_quantized(t)) else x for t, x in pairs]


def seeded_samples(graph: Graph, seed: int) -> Iterator[Sample]:
    """Values that follow the model, then other sizes of its dynamic dimensions, then edge cases."""
    usual = seeded_input_sets(graph, seed, min(_USUAL, usual_set_count(graph)))
    yield from (Sample("usual values", arrays) for arrays in usual)
    for resized in with_other_sizes(graph):
        yield Sample("other sizes", seeded_input_sets(resized, seed + 1, 1)[0])
    yield from edge_samples(graph, usual[0], seed)


def edge_samples(graph: Graph, usual: Sequence[Array], seed: int) -> Iterator[Sample]:
    """Zeros, negative values, ties and the like, in the shapes of a usual sample."""
    rng, ranges = np.random.default_rng(seed), expected_ranges(graph)
    bounded = {tensor for tensor, valid in ranges.valid.items() if valid.high - valid.low < _MOST_INDICES}
    indices = {tensor for tensor in bounded if not tensor.dtype.is_float and tensor.quant is None}
    for label, change in _EDGES.items():
        arrays = [
            to_stored(tensor, change(to_real(tensor, array), rng))
            if is_comparable(tensor) and tensor not in indices
            else array
            for tensor, array in zip(graph.inputs, usual, strict=True)
        ]
        yield Sample(label, arrays)
    if any(tensor.dtype.is_integer and tensor.quant is None for tensor in graph.inputs):
        yield Sample(
            "small integers",
            [_signed(t, x, rng) if t not in indices else x for t, x in zip(graph.inputs, usual, strict=True)],
        )


def _signed(tensor: Tensor, array: Array, rng: np.random.Generator) -> Array:
    """Integers of both signs, none of them a zero to divide by."""
    if not tensor.dtype.is_integer or tensor.quant is not None:
        return array
    return to_stored(tensor, rng.choice((-1, 1), array.shape) * rng.integers(1, 10, array.shape))


def given_samples(graph: Graph, arrays: Arrays, aliases: Mapping[str, Tensor]) -> list[Sample]:
    """A user's arrays: one sample, or many along a further first axis or along a fixed batch dimension."""
    ordered = in_order(graph.inputs, arrays, "input", aliases)
    columns = [_split(tensor, array) for tensor, array in zip(graph.inputs, ordered, strict=True)]
    counts = {len(column) for column in columns} - {1}
    if len(counts) > 1 or 0 in counts:
        raise InputError(
            f"the inputs hold {' and '.join(map(str, sorted(counts)))} samples; give as many of each"
        )
    return [
        Sample(
            "your inputs",
            [
                conform(t, column[index % len(column)], "input")
                for t, column in zip(graph.inputs, columns, strict=True)
            ],
        )
        for index in range(max(counts, default=1))
    ]


def _split(tensor: Tensor, array: Array) -> list[Array]:
    if shapes.refines(array.shape, tensor.shape) or not array.ndim:
        return [array]
    if shapes.refines(array.shape[1:], tensor.shape):
        return [np.asarray(each) for each in array]
    batch = tensor.shape[0] if tensor.shape else None
    if batch and len(array) % batch == 0 and shapes.refines((batch, *array.shape[1:]), tensor.shape):
        return np.split(array, len(array) // batch)
    return [array]


def inputs_for_after(
    pairs: Sequence[Pair], before: Graph, after: Graph, arrays: Sequence[Array]
) -> list[Array]:
    given = dict(zip(before.inputs, arrays, strict=True))
    fed = {p.after: _converted(p.before, p.after_as_read, p.to_after(given[p.before])) for p in pairs}
    return [fed[t] if t in fed else seeded_array(t, np.random.default_rng(0)) for t in after.inputs]


def inputs_for_before(
    pairs: Sequence[Pair], before: Graph, after: Graph, arrays: Sequence[Array]
) -> list[Array]:
    given = dict(zip(after.inputs, arrays, strict=True))
    fed = {}
    for pair in pairs:
        shape = pair.before.shape if shapes.is_static(pair.before.shape) else None
        fed[pair.before] = _converted(pair.after, pair.before, pair.to_before(given[pair.after], shape))  # type: ignore[arg-type]
    return [fed[t] if t in fed else seeded_array(t, np.random.default_rng(0)) for t in before.inputs]


def _converted(source: Tensor, target: Tensor, array: Array) -> Array:
    if not shapes.refines(array.shape, target.shape):
        try:
            array = array.reshape([-1 if size is None else size for size in target.shape or ()])
        except ValueError:
            raise InputError(
                f"input '{printable(source.name)}' of shape {shapes.format_shape(array.shape)} does not fit "
                f"'{printable(target.name)}' {format_type(target)}"
            ) from None
    if holds_same(source, target) or not is_comparable(source):
        return np.asarray(array, order="C")
    return to_stored(target, to_real(source, array))
