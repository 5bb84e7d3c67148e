"""Pairs two models' inner tensors by value, whatever they are named."""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from circlecheck.comparing.pairs import Pair, any_layouts, distance
from circlecheck.comparing.runs import Run, is_narrow, to_real, to_stored
from circlecheck.oracle.cases.points import PointInterpreter
from circlecheck.oracle.interpreter import Values
from circlecheck.oracle.ir import Array, Graph, Node, Tensor
from circlecheck.oracle.numerics import Interval, acceptance
from circlecheck.oracle.ops.record import is_quantized
from circlecheck.oracle.passes.analysis import ancestors, from_constants

#: Fewer elements agree by chance.
_FEWEST_ELEMENTS = 4
#: Each of AFTER's tensors is tried against so many of BEFORE's, whose quantiles are most like its own.
_CANDIDATES = 6
_QUANTILES = np.linspace(0.02, 0.98, 13)
#: Distances below this are all rounding, and tell nothing apart.
_NOISE = 1e-5
#: In a lossy conversion, a sound layer lies this near its partner; a spoilt one may lie as far as the second.
_SOUND, _SPOILT = 0.12, 1.3
#: So many spoilt layers are looked for, each among so many of the first tensors without a partner.
_MOST_SPOILT, _TRIES = 3, 4
#: How many elements may be computed anew for BEFORE, after layers that clip.
_RERUN_BUDGET = 1e8


def equal_pairs(before: Run, after: Run, within: float) -> list[Pair]:
    """The results on one grid whose values are at most ``within`` apart, each with one partner, in AFTER's order."""
    partners, theirs = _Partners(before), _results(after)
    place = {tensor: index for results in (partners.results, theirs) for index, tensor in enumerate(results)}

    def rank(fit: tuple[float, Pair]) -> tuple[float, ...]:
        """Among equals the namesake wins, and then the latest, since a fused operator gives the last result."""
        apart, pair = fit
        return (
            max(apart, _NOISE),
            pair.before.name != pair.after.name,
            -place[pair.before],
            -place[pair.after],
        )

    # Constant tensors agree by chance too.
    theirs = {tensor: array for tensor, array in theirs.items() if array.min() < array.max()}
    fits = [fit for tensor, array in theirs.items() for fit in partners.fits(tensor, array, same_grid=True)]
    pairs: dict[Tensor, Pair] = {}
    taken: set[Tensor] = set()
    for apart, pair in sorted(fits, key=rank):
        if apart <= within and pair.after not in pairs and pair.before not in taken:
            pairs[pair.after] = pair
            taken.add(pair.before)
    return [pairs[tensor] for tensor in theirs if tensor in pairs]


def lossy_pairs(before: Run, after: Run) -> list[Pair]:
    """Pairs for a lossy conversion, whose errors grow with depth until nothing looks alike.

    So AFTER is run with each result replaced by its partner's, once it has found one. A spoilt layer finds none, nor
    do those behind it: it is taken to be the one whose replacement lets the most others pair again.
    """
    results = _results(after)
    best = _Guided(before, after, results, [])
    for _ in range(_MOST_SPOILT):
        spoilt = list(best.spoilt.values())
        tries = (_Guided(before, after, results, [*spoilt, pair]) for pair in best.suspects()[:_TRIES])
        better = max(tries, key=lambda each: len(each.pairs), default=None)
        if better is None or len(better.pairs) <= len(best.pairs) + 1:
            break
        best = better
    pairs = {
        pair.before: pair for pair in reversed(best.suspects(alone=True)) if is_narrow(pair.after)
    } | best.pairs
    return sorted(pairs.values(), key=lambda pair: list(results).index(pair.after))


class _Partners:
    """BEFORE's results, to look for partners among."""

    def __init__(self, run: Run) -> None:
        self.run, self.results = run, _results(run)
        self._profile = functools.cache(lambda tensor: _profile(self.results[tensor]))
        self._by_size: dict[int, list[Tensor]] = defaultdict(list)
        for tensor, array in self.results.items():
            self._by_size[array.size].append(tensor)

    def fits(self, tensor: Tensor, array: Array, *, same_grid: bool) -> Iterator[tuple[float, Pair]]:
        """The likeliest partners for one of AFTER's results, and how far from it they lie on its grid."""
        held, profile = _onto_grid(tensor), _profile(array)
        others = [t for t in self._by_size[array.size] if not same_grid or _grid(t) == _grid(tensor)]
        others.sort(key=lambda t: (t.name != tensor.name, np.abs(held(self._profile(t)) - profile).sum()))
        for other in others[:_CANDIDATES]:
            ours = self.results[other]
            layouts = dict.fromkeys(any_layouts(ours.shape, array.shape))
            apart, axes = min(((distance(ours, array, x, held), x) for x in layouts), key=lambda fit: fit[0])
            yield apart, Pair(other, tensor, axes, "inner")


class _Guided(PointInterpreter):
    """Runs AFTER, and replaces each result that finds a partner by the partner's values."""

    def __init__(
        self, before: Run, after: Run, results: Mapping[Tensor, Array], spoilt: Sequence[Pair]
    ) -> None:
        super().__init__()
        self._partners, self._results = _Partners(before), results
        self._reruns = int(_RERUN_BUDGET / max(before.elements, 1))
        self.spoilt = {pair.after: pair for pair in spoilt}
        #: By BEFORE's tensor.
        self.pairs: dict[Tensor, Pair] = {}
        #: For each result in order, its nearest partner if that is too far off, or else ``None``.
        self._misses: list[Pair | None] = []
        self.run(after.graph, after.inputs)

    def suspects(self, *, alone: bool = False) -> list[Pair]:
        """The results with only a distant partner: all, or those where the next has no near one either."""
        neighbours = itertools.pairwise([*self._misses, None])
        return [pair for pair, following in neighbours if pair and (alone or following)]

    def step(self, node: Node, values: Mapping[Tensor, Interval]) -> Values:
        results = super().step(node, values)
        for tensor in filter(self._results.__contains__, results):
            array = to_real(tensor, np.asarray(acceptance.stored_value(results[tensor], tensor.dtype)))
            pair = self.spoilt.get(tensor) or self._partner(tensor, array)
            if pair and pair.before in self._partners.results:
                ours = pair.to_after(self._partners.results[pair.before], array.shape)
                results[tensor] = Interval.of(to_stored(tensor, ours), tensor.dtype)
                self._follow_clipping(pair, ours)
                earlier = self.pairs.get(pair.before)
                # The quantized form of a value knows its range.
                if earlier is None or is_quantized(tensor) or not is_quantized(earlier.after):
                    self.pairs[pair.before] = pair
        return results

    def _follow_clipping(self, pair: Pair, ours: Array) -> None:
        """Where AFTER cannot hold its partner's values, BEFORE goes on with what it can hold too."""
        held = _onto_grid(pair.after)(ours)
        if self._reruns and distance(ours, held, None) > _SOUND / 2:
            self._reruns -= 1
            shape = self._partners.results[pair.before].shape
            self._partners = _Partners(
                self._partners.run.with_result(pair.before, pair.to_before(held, shape))
            )

    def _partner(self, tensor: Tensor, array: Array) -> Pair | None:
        def rank(fit: tuple[float, Pair]) -> tuple[float, ...]:
            """A range that starts at zero does a ReLU's work, so of equals the one that needs no clipping wins. Of
            those with the same values, such as a reshape's operand and result, a free one does."""
            apart, pair = fit
            unrounded = distance(self._partners.results[pair.before], array, pair.axes)
            return round(apart, 4), round(unrounded, 4), pair.before in self.pairs

        apart, pair = min(
            self._partners.fits(tensor, array, same_grid=False), key=rank, default=(np.inf, None)
        )
        if apart <= _SPOILT:
            self._misses.append(None if apart <= _SOUND else pair)
        return pair if apart <= _SOUND else None


def _results(run: Run) -> dict[Tensor, Array]:
    """The inner tensors of real numbers that depend on the inputs and lead to the outputs."""
    if _has_side_effects(run.graph):
        return {}
    skipped = {*from_constants(run.graph), *run.graph.outputs}
    results = {}
    for tensor in (t for node in ancestors(run.graph, run.graph.outputs) for t in node.outputs):
        if (tensor.dtype.is_float or is_quantized(tensor)) and tensor not in skipped and run.is_whole(tensor):
            real = run.real(tensor)
            if real is not None and real.size >= _FEWEST_ELEMENTS:
                results[tensor] = real
    return results


def _has_side_effects(graph: Graph) -> bool:
    return any(not node.outputs for node in graph.nodes)


def _profile(array: Array) -> Array:
    sample = (
        array.flat[np.random.default_rng(0).integers(array.size, size=4096)] if array.size > 4096 else array
    )
    with np.errstate(all="ignore"):
        return np.asarray(np.nan_to_num(np.quantile(sample, _QUANTILES), posinf=1e30, neginf=-1e30))


def _onto_grid(tensor: Tensor) -> Callable[[Array], Array]:
    if tensor.quant is None or not tensor.quant.per_tensor or not is_quantized(tensor):
        return lambda real: real
    return lambda real: to_real(tensor, to_stored(tensor, real))


def _grid(tensor: Tensor) -> object:
    return (
        (tensor.dtype.bits, tensor.quant.scale.tobytes() if tensor.quant else None)
        if is_narrow(tensor)
        else None
    )
