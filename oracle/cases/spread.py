"""The sampled spread of a case: how far the runs of sound backends lie apart.

Intervals are worst cases, and useless after a few layers. A *sample* is one run on points in which each
result is moved within what its own operator allows (``spread_sampler``). The *reference run* moves nothing, and
*opens* the results of near-ties, so that anything goes there (``spread_jumps``). The samples' scatter is an
estimate, not a bound (``spread_estimate``); ``spread_band`` measures an error by it.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from circlecheck.oracle import threads
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.spread_band import Spread, is_real, norm
from circlecheck.oracle.cases.spread_estimate import directions, spread_of
from circlecheck.oracle.cases.spread_jumps import jumps, label_tensors, near_ties, operand_band
from circlecheck.oracle.cases.spread_leans import GROUP
from circlecheck.oracle.cases.spread_sampler import Sampler, opened
from circlecheck.oracle.cases.spread_sharing import Shared
from circlecheck.oracle.cases.spread_steps import step_sizes
from circlecheck.oracle.interpreter import Values
from circlecheck.oracle.ir import Array, DType, Node, Tensor
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops import Settings

#: A quantized model is sampled until the samples times the directions in which each output scatters reach this...
_OBSERVATIONS = 32
#: ...or until so many elements have been computed, which takes about ten seconds.
_BUDGET = 2**27
#: How many elements of each intermediate are kept for the depth profile.
_KEPT = 4096
#: Beyond so many, most weights come in tiles, which runs cannot share.
_MOST_SHARED_WEIGHTS = 2**26
_FLOAT32_MODEL = frozenset({DType.FLOAT32, DType.INT32, DType.INT64, DType.BOOL})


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
        runs = _runs(case, settings)
        spread = CaseSpread(_outputs(case, settings, runs), _layers(runs))
    case._spreads.append((settings, spread))
    return spread


def _runs(case: Case, settings: Settings) -> list[_Run]:
    """The reference run, and then the samples."""
    samples: list[_Run] = []
    shared = Shared() if _gains_by_sharing(case, settings) else None
    reference = _Run(case, settings, None, samples, shared)
    # Without jumps the reference run needs no sample, and goes on beside the first.
    is_apart = not any(jumps(node) for graph in case.entries() for node in graph.all_nodes())
    while not _suffice(samples):
        group = [_Run(case, settings, len(samples) + index, (), shared) for index in range(GROUP)]
        _evaluate(case, [reference, *group] if is_apart and not samples else group, shared)
        samples += group
    if not is_apart:
        _evaluate(case, [reference], shared)
    return [reference, *samples]


def _gains_by_sharing(case: Case, settings: Settings) -> bool:
    """Whether the runs stay near one another, and have the same weights, few of them in tiles."""
    graphs = case.entries()
    if not case.is_large or settings.precision or any(n.subgraphs() for graph in graphs for n in graph.nodes):
        return False
    tensors = [tensor for graph in graphs for tensor in graph.tensors()]
    weights = sum(tensor.data.size for tensor in tensors if tensor.data is not None)
    return weights <= _MOST_SHARED_WEIGHTS and all(tensor.dtype in _FLOAT32_MODEL for tensor in tensors)


def _evaluate(case: Case, runs: Sequence[_Run], shared: Shared | None) -> None:
    """Runs that share their work take each node in turn. Other large ones go side by side."""
    if shared:
        for _ in zip(*(run.walk_calls(case) for run in runs), strict=True):
            shared.clear()
    else:
        tasks = [functools.partial(run.outputs, case) for run in runs]
        with threads.started(tasks, threaded=case.is_large) as wait:
            wait()


def excerpt(tensor: Tensor, array: Array) -> Array:
    """The real values of some elements, the same ones for each array of this size."""
    picked = _picked(array.size)
    part = (array.take(picked) if array.flags.c_contiguous else array.flat[picked]).astype(np.float64)
    if not (tensor.quant and tensor.dtype.is_integer):
        return part
    scale, zero = (np.broadcast_to(x, array.shape).flat[picked] for x in tensor.quant.parameters(array.shape))
    return np.asarray((part - zero) * scale)


@functools.lru_cache(256)
def _picked(size: int) -> Array:
    return np.arange(size) if size <= _KEPT else np.random.default_rng(0).integers(size, size=_KEPT)


class _Run(Sampler):
    """A run through all calls. Samples note the operands of jumps, at whose near-ties the reference run opens."""

    def __init__(
        self,
        case: Case,
        settings: Settings,
        number: int | None,
        samples: Sequence[_Run],
        shared: Shared | None,
    ) -> None:
        super().__init__(settings, number, shared)
        self.excerpts: dict[Tensor, tuple[tuple[int, ...], Array]] = {}
        #: A jump's operands at each of its evaluations.
        self.visits: dict[tuple[Node, int], list[Interval | None]] = {}
        self._samples = samples
        self._counts: Counter[Node] = Counter()
        self._layers_to_come = set(case.graph.nodes)

    def step(self, node: Node, values: Mapping[Tensor, Interval]) -> Values:
        results = super().step(node, values)
        if node in self._layers_to_come:
            self._layers_to_come.remove(node)
            for tensor, x in results.items():
                if is_real(tensor):
                    part = excerpt(tensor, x.value)
                    if not x.exact:
                        part[(x.lower != x.upper).flat[_picked(x.value.size)]] = np.nan
                    self.excerpts[tensor] = x.shape, part
        return results

    def evaluate(self, node: Node, operands: list[Interval | None]) -> list[Interval]:
        if self.bounding or not jumps(node):
            return super().evaluate(node, operands)
        self._counts[node] += 1
        visit = node, self._counts[node]
        if self.number is not None:
            self.visits[visit] = operands
            return super().evaluate(node, operands)
        seen = [sample.visits[visit] for sample in self._samples if visit in sample.visits]
        bands = [
            operand_band(tensor, [operands[index], *(other[index] for other in seen)], self.settings)
            for index, tensor in enumerate(node.inputs)
        ]
        reached = self.bounds(node, bands)
        return [
            opened(x, near_ties(x, wide, tensor))
            for x, wide, tensor in zip(super().evaluate(node, operands), reached, node.outputs, strict=True)
        ]


def _suffice(samples: Sequence[_Run]) -> bool:
    """Whether there are enough samples: the closer real errors come to the sampled ones, the more it takes."""
    if not samples:
        return False
    first, count = samples[0], len(samples)
    if count < 2 * GROUP:
        return first.roundings < 2 or not (first.narrow or first.quantized)
    if not first.quantized or count >= _OBSERVATIONS or count * first.work >= _BUDGET:
        return True
    outputs = zip(*(sample.finals for sample in samples), strict=True)
    return all(count * directions(runs) >= _OBSERVATIONS for runs in outputs)


def _outputs(case: Case, settings: Settings, runs: Sequence[_Run]) -> list[Spread | None]:
    tensors = [tensor for call in case.calls for tensor in case.model.entry(call.signature).outputs]
    if runs[0].roundings < 2:
        # The interval of a lone operator owes nothing to depth: it is all that can be said.
        return [None] * len(tensors)
    steps = step_sizes(case, settings, runs[0].finals)
    labels = {tensor for graph in case.entries() for tensor in label_tensors(graph)}
    return [
        spread_of(tensor, [run.finals[i] for run in runs], settings, step=steps[i], labels=tensor in labels)
        for i, tensor in enumerate(tensors)
    ]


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
