"""Plays a sound backend: evaluates a model on points, with each result moved to an end of its own interval."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from circlecheck.oracle.cases.spread_band import is_real
from circlecheck.oracle.interpreter import Interpreter, Values
from circlecheck.oracle.ir import Array, DType, Graph, Node, Tensor
from circlecheck.oracle.numerics import Interval, Precision
from circlecheck.oracle.numerics.precision import FLOAT32
from circlecheck.oracle.ops import Settings

#: In each group of so many samples a node's errors lean once up, down, away from zero and towards it.
GROUP = 4
#: Of 256 elements, how many follow their node's lean.
_FOLLOWERS = 205
#: A sum in a usual order errs by a third of a rounding of its terms' magnitudes. Wide accumulators can
#: afford a margin for unusual orders; narrow ones would leave no useful spread.
_WIDE_ROUNDINGS, _NARROW_ROUNDINGS = 4, 1
#: Bounds let each of a sum's terms be flushed to zero. Those errors cancel like any others.
_FLUSH_SHARE = 1 / 32


@dataclass(frozen=True, slots=True)
class _TypicalPrecision(Precision):
    """Gives the typical error of a sum in place of the worst, and notes the sums that it is asked about."""

    #: For each sum, its worst relative error if all its roundings go one way, and its typical error.
    sums: list[tuple[float, float]] = field(default_factory=list, compare=False)

    def sum_error(self, terms: int) -> float:
        roundings = _WIDE_ROUNDINGS if self.sum_unit <= FLOAT32.unit else _NARROW_ROUNDINGS
        typical = min(terms, roundings) * self.sum_unit + 3 * self.unit / math.sqrt(max(terms, 1))
        self.sums.append((terms * self.sum_unit, typical))
        return typical

    def with_drift(self, result: Interval) -> Interval:
        """Add the error that follows a sum's own size: terms of one sign may be equal, and all round alike."""
        worst, typical = max(self.sums)
        size = np.abs(result.value)
        magnitudes = (result.upper - result.lower) / (2 * typical)
        uncancelled = np.fmin(size / magnitudes, 1)
        return result.widened(size * (self.unit + uncancelled * (worst / 3)))


@dataclass(frozen=True)
class _TypicalSettings(Settings):
    """A backend's settings, with precisions that give typical errors."""

    precisions: dict[DType, _TypicalPrecision] = field(default_factory=dict)

    def precision_of(self, dtype: DType) -> _TypicalPrecision:
        if dtype not in self.precisions:
            declared = _fields(super().precision_of(dtype))
            declared["tiny"] *= _FLUSH_SHARE
            self.precisions[dtype] = _TypicalPrecision(**declared)
        return self.precisions[dtype]


def _fields(record: Any) -> dict[str, Any]:
    return {each.name: getattr(record, each.name) for each in fields(record) if each.init}


class Sampler(Interpreter):
    """One sampled run, or with no ``number`` the reference run, which moves nothing.

    Each element that it passes on is a point, or is *open*: anything goes, because it depends on an
    unevaluated operator, an undefined operand, an overflow or a tie.
    """

    settings: _TypicalSettings

    def __init__(self, settings: Settings, number: int | None) -> None:
        super().__init__(_TypicalSettings(**_fields(settings)))
        self.number = number
        #: How many results so far could be rounded in more than one way, and how many elements were computed.
        self.roundings = self.work = 0
        #: Whether any of those roundings was coarser than float32's.
        self.coarse = bool(settings.precision or settings.budgets)
        self._random = np.random.default_rng([number or 0, 0])
        self._leans = np.random.default_rng([(number or 0) // GROUP, 1])
        self._habits: dict[Node | Tensor, tuple[int, np.uint64]] = {}
        self._node: Node | None = None
        self.bounding = False
        self._dying: dict[Node, list[Tensor]] = {}

    def outputs(self, graph: Graph, inputs: Any) -> list[Interval | None]:
        """Make one call. Each intermediate is freed after its last use."""
        last_use = {tensor: node for node in graph.nodes for tensor in node.inputs if tensor}
        self._dying = {node: [] for node in graph.nodes}
        for tensor in last_use.keys() - set(graph.outputs):
            self._dying[last_use[tensor]].append(tensor)
        values = self.run(graph, inputs)
        return [values.get(tensor) for tensor in graph.outputs]

    def step(self, node: Node, values: Mapping[Tensor, Interval]) -> Values:
        results = super().step(node, values)
        for tensor in self._dying.get(node, ()):
            values.pop(tensor, None)  # type: ignore[attr-defined]
        return results

    def load(self, tensor: Tensor, array: Array) -> Interval:
        # A weight is rounded in the same way each time that it is read.
        return self._point(super().load(tensor, array), tensor, tensor, by_value=True)

    def carry(self, state: Interval) -> Interval:
        if self.bounding or self._node is None:
            return state
        self.roundings += 1
        return self._point(state, None, self._node)

    def evaluate(self, node: Node, operands: list[Interval | None]) -> list[Interval]:
        if self.bounding:
            return super().evaluate(node, operands)
        if node.subgraphs() or any(tensor.dtype.element for tensor in node.outputs):
            # Its insides or its items have been sampled, so a width comes from a condition that may go either way.
            return [opened(x, x.lower != x.upper) for x in super().evaluate(node, operands)]
        if all(x is None or x.exact or x.value.dtype == object for x in operands):
            return self._sample(node, operands)
        bounds = self.bounds(node, operands)
        points = [x and Interval(x.value) for x in operands]
        own = self.bounds(node, points)
        results = self._sample(node, points)
        for tensor in node.inputs:
            if tensor and tensor.variable:
                self.state[tensor] = opened(self.state[tensor], np.True_)
        return [
            opened(x, self._is_wider(wide, narrow, tensor))
            for x, wide, narrow, tensor in zip(results, bounds, own, node.outputs, strict=True)
        ]

    def bounds(self, node: Node, operands: list[Interval | None]) -> list[Interval]:
        """A node's intervals, with nothing moved and the state left alone."""
        state, self.bounding = dict(self.state), True
        try:
            return super().evaluate(node, operands)
        finally:
            self.state, self.bounding = state, False

    def _is_wider(self, wide: Interval, narrow: Interval, tensor: Tensor) -> Any:
        """Where open operands have reached a result."""
        if wide.shape != narrow.shape:
            return np.True_
        differs = (wide.lower != narrow.lower) | (wide.upper != narrow.upper)
        if not wide.is_float:
            return differs
        # References round a point more tightly than an interval, even one of no width.
        precision = self.settings.precision_of(tensor.dtype)
        usual = 2 * (narrow.upper - narrow.lower) + 8 * (
            precision.unit * np.abs(narrow.value) + precision.tiny
        )
        return differs & ~(wide.upper - wide.lower <= usual)

    def _sample(self, node: Node, operands: list[Interval | None]) -> list[Interval]:
        for precision in self.settings.precisions.values():
            precision.sums.clear()
        self._node = node
        results = super().evaluate(node, operands)
        for tensor in node.inputs:
            if tensor and tensor.variable:
                self.state[tensor] = self._point(self.state[tensor], tensor, node)
        self.roundings += not all(x.exact for x in results)
        self.coarse = self.coarse or any(t and t.quant for t in node.inputs)
        points = []
        for result, tensor in zip(results, node.outputs, strict=True):
            self.work += result.value.size
            precision = self.settings.precision_of(tensor.dtype)
            if self.number is not None and precision.sums and result.is_float and not result.exact:
                result = precision.with_drift(result)
            self.coarse = self.coarse or (tensor.dtype.is_float and precision.unit > FLOAT32.unit)
            points.append(self._point(result, tensor, node))
        return points

    def _point(
        self, x: Interval, tensor: Tensor | None, owner: Node | Tensor, by_value: bool = False
    ) -> Interval:
        """One result that an interval accepts, open where its width is not that of a rounding."""
        kind = x.value.dtype.kind
        if x.exact or kind == "O":
            return x
        if kind in "fc":
            unbounded = np.False_ if x.finite else ~np.isfinite(x.upper - x.lower) & (x.lower != x.upper)
        elif kind in "iu" and tensor and is_real(tensor):
            unbounded = x.unknown()
        else:
            return opened(x, x.lower != x.upper)
        if self.number is None:
            return opened(x, unbounded)
        zero = tensor.quant.zero_point.flat[0] if tensor and tensor.quant and kind in "iu" else 0
        # Real kernels round equal values alike, so a flat image's errors do not average out.
        upward = self._upward(x.value.real, zero, owner, by_value or self.number % 2 == 1)
        return opened(Interval(np.where(upward, x.upper, x.lower)), unbounded)

    def _upward(self, value: Array, zero: int, owner: Node | Tensor, by_value: bool) -> Array:
        """Which elements go to their upper bound. An owner keeps its habits through loops and calls."""
        assert self.number is not None
        if owner not in self._habits:
            lean = self._leans.permutation(GROUP)[self.number % GROUP]
            self._habits[owner] = lean, self._random.integers(2**64, dtype=np.uint64) | np.uint64(1)
        lean, key = self._habits[owner]
        if by_value:
            bits = value.astype(np.float32).view(np.uint32).astype(np.uint64)
            bits += key
            bits *= key
            follows = bits < np.uint64(_FOLLOWERS << 56)
        else:
            follows = (
                np.frombuffer(self._random.bytes(value.size), np.uint8).reshape(value.shape) < _FOLLOWERS
            )
        if lean >= 2:
            follows = follows ^ (value < zero)
        return np.asarray(~follows if lean % 2 else follows)


def opened(x: Interval, mask: Any) -> Interval:
    """The points of an interval's reference values, with anything going where ``mask`` is true."""
    if x.value.dtype == object:
        return x
    if not np.count_nonzero(mask):
        return x if x.exact else Interval(x.value)
    return Interval(x.value).undetermined_where(mask | (False if x.exact else x.unknown()))
