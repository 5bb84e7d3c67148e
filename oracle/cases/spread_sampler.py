"""Plays a sound backend: evaluates a model on points, with each result moved within its own interval."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.spread_band import is_distribution, is_real
from circlecheck.oracle.cases.spread_leans import Leans
from circlecheck.oracle.cases.spread_precision import TypicalSettings
from circlecheck.oracle.cases.spread_sharing import Shared
from circlecheck.oracle.interpreter import Interpreter
from circlecheck.oracle.ir import Array, DType, Node, Tensor
from circlecheck.oracle.numerics import Interval, fusing
from circlecheck.oracle.numerics.precision import FLOAT32
from circlecheck.oracle.numerics.unloaded import Unloaded
from circlecheck.oracle.ops import Settings

#: Narrow floats move only this share of the way to a bound. Their errors are mostly roundings to nearest, and
#: moves as generous as float32's would leave no useful spread.
_NARROW_SHARE = 0.5
#: The work of evaluating a node at all, in elements.
_NODE_WORK = 1000


class Sampler(Interpreter):
    """One sampled run, or with no ``number`` the reference run, which moves nothing.

    Each element that it passes on is a point, or is *open*: anything goes, because it depends on an
    unevaluated operator, an undefined operand, an overflow or a tie.
    """

    settings: TypicalSettings

    def __init__(self, settings: Settings, number: int | None, shared: Shared | None = None) -> None:
        super().__init__(TypicalSettings.of(settings, shared))
        self.number = number
        #: How many results so far could be rounded in more than one way, and how many elements were computed.
        self.roundings = self.work = 0
        #: Whether it has met floats less accurate than float32's, and quantized values.
        self.narrow, self.quantized = bool(settings.precision or settings.budgets), False
        #: Whether nodes give their intervals for now, with nothing moved.
        self.bounding = False
        self._leans = Leans(number or 0)
        self._node: Node | None = None
        self._final_tensors: Sequence[Tensor] = ()
        #: The outputs of all calls so far, in order.
        self.finals: list[Interval | None] = []

    def outputs(self, case: Case) -> list[Interval | None]:
        """Make all calls of a case, and give their outputs in order."""
        with np.errstate(all="ignore"):
            for _ in self.walk_calls(case):
                pass
        return self.finals

    def walk_calls(self, case: Case) -> Iterator[Node]:
        """``outputs``, with a pause after each node."""
        for call in case.calls:
            graph = case.model.entry(call.signature)
            self._final_tensors = graph.outputs
            yield from self.walk(graph, call.inputs, self.finals)

    def load(self, tensor: Tensor, array: Array) -> Interval:
        shared = self.settings.shared
        loaded = shared.constants if shared and array is tensor.data else {}
        if tensor not in loaded:
            loaded[tensor] = super().load(tensor, array)
        # A weight is rounded in the same way each time that it is read.
        return self._point(loaded[tensor], tensor, tensor, by_value=True)

    def carry(self, state: Interval) -> Interval:
        if self.bounding or self._node is None:
            return state
        self.roundings += 1
        self.work += 10 * _NODE_WORK
        return self._point(state, None, self._node)

    def evaluate(self, node: Node, operands: list[Interval | None]) -> list[Interval]:
        if self.bounding:
            return super().evaluate(node, operands)
        if node.subgraphs() or any(tensor.dtype.element for tensor in node.outputs):
            # Its insides or its items have been sampled, so a width comes from a condition that may go either way.
            return [opened(x, x.lower != x.upper) for x in super().evaluate(node, operands)]
        if all(x is None or isinstance(x, Unloaded) or x.exact or x.value.dtype == object for x in operands):
            return self._sample(node, operands)
        # Some operands are open. Sample on their reference values, and open the results that they reach.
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
        self.quantized |= any(
            t and is_real(t) and not t.dtype.is_float for t in (*node.inputs, *node.outputs)
        )
        self.narrow |= any(map(self._is_narrow, node.outputs))
        self.work += _NODE_WORK + sum(x.value.size for x in results)
        return [self._moved(x, tensor, node) for x, tensor in zip(results, node.outputs, strict=True)]

    def _is_narrow(self, tensor: Tensor) -> bool:
        return tensor.dtype.is_float and self.settings.precision_of(tensor.dtype).unit > FLOAT32.unit

    def _moved(self, x: Interval, tensor: Tensor, node: Node) -> Interval:
        """A point of a node's result, which drifts further if it comes from a sum."""
        precision = self.settings.precision_of(tensor.dtype)
        if self.number is None or not precision.sums or not x.is_float or x.exact:
            return self._point(x, tensor, node)
        if tensor in self._final_tensors and is_distribution(x.value):
            # A final softmax drifts as a whole, which ``Probabilities`` allows for.
            return self._point(x, tensor, node)
        if x.value.size < fusing.LARGE or not x.finite or precision.dtype is not DType.FLOAT32:
            return self._point(precision.with_drift(x), tensor, node)
        return _finite(precision.drifted_end(x, self._leans.upward(x.value, 0, node, by_value=False)))

    def _only_rounds(self, owner: Node | Tensor) -> bool:
        """Whether a width is owed to floating point alone, and not to a declared budget or 8-bit arithmetic."""
        if isinstance(owner, Tensor):
            return True
        has_integers = any(t and t.dtype.is_integer and is_real(t) for t in owner.inputs)
        return not has_integers and owner.op not in self.settings.budgets

    def _point(
        self, x: Interval, tensor: Tensor | None, owner: Node | Tensor, by_value: bool = False
    ) -> Interval:
        """One result that an interval accepts, open where its width is not that of a rounding."""
        kind = x.value.dtype.kind
        if x.exact or kind == "O":
            return x
        if kind == "f" and tensor and not x.finite:
            x = self._overflow_decided(x, tensor)
        if kind in "fc":
            unbounded = np.False_ if x.finite else ~np.isfinite(x.upper - x.lower) & (x.lower != x.upper)
        elif kind in "iu" and tensor and is_real(tensor):
            unbounded = x.unknown()
        else:
            return opened(x, x.lower != x.upper)
        if self.number is None:
            return opened(x, unbounded)
        zero = int(tensor.quant.zero_point.flat[0]) if tensor and tensor.quant and kind in "iu" else 0
        upward = self._leans.upward(x.value.real, zero, owner, by_value)
        moved = _either(upward, x.upper, x.lower)
        if tensor and self._is_narrow(tensor) and self._only_rounds(owner):
            moved = _NARROW_SHARE * moved + (1 - _NARROW_SHARE) * x.value
        return _finite(moved) if x.finite else opened(Interval(moved), unbounded)

    def _overflow_decided(self, x: Interval, tensor: Tensor) -> Interval:
        """Make what may overflow, as attention masks do, infinite in every other sample and finite in the rest."""
        huge = self.settings.precision_of(tensor.dtype).dtype.max / 2
        overflows = ((x.lower > huge) & np.isposinf(x.upper)) | ((x.upper < -huge) & np.isneginf(x.lower))
        point = x.value * np.inf if self.number and self.number % 2 else x.value
        return x.map(lambda array: np.where(overflows, point, array))


def _finite(values: Array) -> Interval:
    """Points that are known to be finite, so that no later node needs a pass to find that out."""
    points = Interval(values)
    points._finite = True
    return points


@fusing.fused
def _either(condition: Array, first: Array, second: Array) -> Array:
    return np.where(condition, first, second)


def opened(x: Interval, mask: Any) -> Interval:
    """The points of an interval's reference values, with anything going where ``mask`` is true."""
    if x.value.dtype == object:
        return x
    if not np.count_nonzero(mask):
        return x if x.exact else Interval(x.value)
    return Interval(x.value).undetermined_where(mask | (False if x.exact else x.unknown()))
