"""The sampled spread of a case: how far the runs of sound backends lie apart.

Intervals are worst cases, and useless after a few layers. A *sample* is one run on points in which each
result is moved within what its own operator allows. The samples' scatter is an estimate, not a bound.
"""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.spread_band import THRESHOLD, Spread, is_real, norm, spread_of
from circlecheck.oracle.cases.spread_sampler import GROUP, Sampler, opened
from circlecheck.oracle.interpreter import Values
from circlecheck.oracle.ir import Array, DType, Graph, Node, Tensor
from circlecheck.oracle.numerics import Interval, acceptance
from circlecheck.oracle.ops import Settings
from circlecheck.oracle.ops.record import is_quantized
from circlecheck.oracle.ops.registry import traits_of
from circlecheck.oracle.passes.analysis import ancestors

#: Float32 is sampled far more widely than backends err, so one group is enough. Coarser roundings leave no
#: such room, and get as many samples between these numbers as fit a budget of computed elements.
_FEWEST_COARSE, _MOST_COARSE, _BUDGET = 2 * GROUP, 8 * GROUP, 2**24
#: How many elements of each intermediate are kept for the depth profile.
_KEPT = 4096

#: A node's operands at one of its evaluations in each sample.
Visits = dict[tuple[Node, int], list[list[Interval | None]]]


class Layer(NamedTuple):
    """An intermediate of the first call, on the elements that ``excerpt`` picks, as real numbers."""

    shape: tuple[int, ...]
    #: NaN where the element is open.
    value: Array
    #: The root of the summed squared distances of a sample from the reference.
    spread: float


@dataclass(frozen=True)
class CaseSpread:
    #: For the outputs of all calls in order; ``None`` where the samples say nothing.
    outputs: list[Spread | None]
    layers: dict[Tensor, Layer]


def sampled_spread(case: Case, settings: Settings) -> CaseSpread:
    """Sample a valid case. The result is always the same, and is kept with the case."""
    for used, spread in case._spreads:
        if used == settings:
            return spread
    with np.errstate(all="ignore"):
        runs = sample_runs(case, settings)
        spread = CaseSpread(_outputs(case, settings, runs), _layers(runs))
    case._spreads.append((settings, spread))
    return spread


def excerpt(tensor: Tensor, array: Array) -> Array:
    """The real values of some elements, the same ones for each array of this size."""
    if tensor.quant and tensor.dtype.is_integer:
        array = tensor.quant.dequantize(array)
    return array.flat[_picked(array.size)].astype(np.float64)


@functools.lru_cache(256)
def _picked(size: int) -> Array:
    return np.arange(size) if size <= _KEPT else np.random.default_rng(0).integers(size, size=_KEPT)


class _Run(Sampler):
    """A run through all calls. Samples note the operands of jumps, at whose near-ties the reference run opens."""

    def __init__(self, case: Case, settings: Settings, number: int | None, visits: Visits) -> None:
        super().__init__(settings, number)
        self.excerpts: dict[Tensor, tuple[tuple[int, ...], Array]] = {}
        self._visits = visits
        self._counts: Counter[Node] = Counter()
        self._layers = set(case.graph.nodes)
        self.results: list[Interval | None] = []
        for call in case.calls:
            self.results += self.outputs(case.model.entry(call.signature), call.inputs)
            self._layers = set()

    def step(self, node: Node, values: Mapping[Tensor, Interval]) -> Values:
        results = super().step(node, values)
        if node in self._layers:
            for tensor, x in results.items():
                if is_real(tensor):
                    part = excerpt(tensor, x.value)
                    if not x.exact:
                        part[(x.lower != x.upper).flat[_picked(x.value.size)]] = np.nan
                    self.excerpts[tensor] = x.shape, part
        return results

    def evaluate(self, node: Node, operands: list[Interval | None]) -> list[Interval]:
        if self.bounding or not _jumps(node):
            return super().evaluate(node, operands)
        self._counts[node] += 1
        seen = self._visits[node, self._counts[node]]
        if self.number is not None:
            seen.append(operands)
            return super().evaluate(node, operands)
        bands = [
            self._band(tensor, [operands[index], *(other[index] for other in seen)])
            for index, tensor in enumerate(node.inputs)
        ]
        reached = self.bounds(node, bands)
        return [
            opened(x, _near_tie(wide, tensor) if wide.shape == x.shape else np.True_)
            for x, wide, tensor in zip(super().evaluate(node, operands), reached, node.outputs, strict=True)
        ]

    def _band(self, tensor: Tensor | None, runs: Sequence[Interval | None]) -> Interval | None:
        """What an operand may be on a sound backend."""
        first = runs[0]
        if not (tensor and first and is_real(tensor)):
            return first
        if all(run and run.exact and np.array_equal(run.value, first.value) for run in runs):
            return first
        spread = _spread(tensor, runs, self.settings)
        if spread is None:
            return opened(first, np.True_)
        band = spread.band(tensor, THRESHOLD * spread.each).undetermined_where(~spread.known)
        # An infinite mask stays what it is.
        keep = ~spread.known & np.logical_and.reduce([run and run.lower == first.upper for run in runs])
        return Interval.combine(lambda a, b: np.where(keep, a, b), first, band)


def _jumps(node: Node) -> bool:
    """Whether the least change of a real operand may change a result by much."""
    if node.subgraphs() or not any(t and t.data is None and is_real(t) for t in node.inputs):
        return False
    traits = traits_of(node.op)
    if traits.jumps or (traits.jumps_if and traits.jumps_if(node)):
        return True
    return any((t.dtype is DType.BOOL or t.dtype.is_integer) and not is_real(t) for t in node.outputs)


def _near_tie(reached: Interval, tensor: Tensor) -> Array:
    return ~acceptance.determined(reached, tensor) if is_real(tensor) else reached.lower != reached.upper


class _Stepped(Sampler):
    """The reference run, but with every element a step off where quantized values become floats for good.

    Samples may all round to the same step, and the spread of a float does not show that one more is near.
    """

    def __init__(self, case: Case, settings: Settings, exits: set[Node], seed: int) -> None:
        super().__init__(settings, None)
        self._exits, self._seed = exits, seed
        self.results = [
            x for call in case.calls for x in self.outputs(case.model.entry(call.signature), call.inputs)
        ]

    def evaluate(self, node: Node, operands: list[Interval | None]) -> list[Interval]:
        if node not in self._exits:
            return super().evaluate(node, operands)
        return super().evaluate(
            node,
            [
                self._stepped(x, tensor) if x and tensor and _is_quantized_activation(tensor) else x
                for x, tensor in zip(operands, node.inputs, strict=True)
            ],
        )

    def _stepped(self, x: Interval, tensor: Tensor) -> Interval:
        # Neighbours go opposite ways in one run, since a softmax would not notice a common step.
        order = np.random.default_rng(0).permutation(x.value.size) if self._seed else np.arange(x.value.size)
        down = (order.reshape(x.shape) % 2 == 1) | (x.value == tensor.dtype.max)
        return Interval(np.where(down & (x.value > tensor.dtype.min), x.value - 1, x.value + 1))


def _is_quantized_activation(tensor: Tensor | None) -> bool:
    return tensor is not None and tensor.data is None and is_quantized(tensor)


def _exits(graph: Graph) -> set[Node]:
    """The nodes that turn quantized activations into floats which are never quantized again."""
    requantized = set(ancestors(graph, [t for node in graph.nodes for t in node.outputs if is_quantized(t)]))
    return {
        node
        for node in graph.nodes
        if node not in requantized
        and any(map(_is_quantized_activation, node.inputs))
        and any(tensor.dtype.is_float for tensor in node.outputs)
    }


def sample_runs(case: Case, settings: Settings) -> list[_Run]:
    """The reference run, followed by the samples."""
    visits: Visits = defaultdict(list)
    first = _Run(case, settings, 0, visits)
    count = GROUP
    if first.coarse:
        count = min(max(_BUDGET // max(first.work, 1) // GROUP * GROUP, _FEWEST_COARSE), _MOST_COARSE)
    others = [_Run(case, settings, number, visits) for number in range(1, count)]
    return [_Run(case, settings, None, visits), first, *others]


def _outputs(case: Case, settings: Settings, runs: Sequence[_Run]) -> list[Spread | None]:
    tensors = [tensor for call in case.calls for tensor in case.model.entry(call.signature).outputs]
    if runs[0].roundings < 2:
        # The interval of a lone operator owes nothing to depth: it is all that can be said.
        return [None] * len(tensors)
    exits = {node for graph in case.entries() for node in _exits(graph)}
    stepped = []
    if exits and any(x and x.is_float and not x.unknown().all() for x in runs[0].results):
        stepped = [_Stepped(case, settings, exits, seed).results for seed in range(2)]
    spreads = []
    for index, tensor in enumerate(tensors):
        reference, step = runs[0].results[index], np.zeros(())
        for moved in (results[index] for results in stepped):
            if reference and moved and moved.is_float and moved.shape == reference.shape:
                distance = np.abs(moved.value - reference.value)
                step = np.maximum(step, np.where(np.isfinite(distance) & ~moved.unknown(), distance, 0.0))
        spreads.append(_spread(tensor, [run.results[index] for run in runs], settings, step))
    return spreads


def _layers(runs: Sequence[_Run]) -> dict[Tensor, Layer]:
    layers = {}
    for tensor, (shape, value) in runs[0].excerpts.items():
        parts = [run.excerpts[tensor][1] for run in runs[1:] if run.excerpts.get(tensor, (None,))[0] == shape]
        if len(parts) == len(runs) - 1:
            distances = np.stack(parts) - value
            known = np.isfinite(distances).all(0)
            spread = norm(distances[:, known]) / len(parts) ** 0.5
            layers[tensor] = Layer(shape, np.where(known, value, np.nan), spread)
    return layers


def _spread(
    tensor: Tensor, runs: Sequence[Interval | None], settings: Settings, step: Array | float = 0.0
) -> Spread | None:
    present = [run for run in runs if run and run.value.dtype.kind in "fiub"]
    if len(present) < max(len(runs), 2) or len({run.shape for run in present}) > 1:
        return None
    return spread_of(tensor, present, settings.precision_of(tensor.dtype), step)
