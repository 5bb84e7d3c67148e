"""One model's reference values on one sample."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from circlecheck.oracle.cases.points import PointInterpreter
from circlecheck.oracle.interpreter import Interpreter, Values
from circlecheck.oracle.ir import Array, DType, Graph, Node, Tensor
from circlecheck.oracle.numerics import Interval, acceptance
from circlecheck.oracle.ops.record import is_quantized


class Run:
    def __init__(self, graph: Graph, inputs: Sequence[Array], interpreter: Interpreter | None = None) -> None:
        interpreter = interpreter or PointInterpreter()
        self.graph, self.inputs = graph, list(inputs)
        self.values = interpreter.run(graph, inputs)
        self.undefined, self.unevaluated = interpreter.undefined, interpreter.unevaluated

    def stored(self, tensor: Tensor) -> Array | None:
        """A tensor's contents in its own type; ``None`` if not even their shape is known."""
        interval = self.values.get(tensor)
        return None if interval is None else np.asarray(acceptance.stored_value(interval, tensor.dtype))

    def real(self, tensor: Tensor) -> Array | None:
        """The same as real numbers."""
        stored = self.stored(tensor)
        return None if stored is None or not is_comparable(tensor) else to_real(tensor, stored)

    def with_result(self, tensor: Tensor, real: Array) -> Run:
        """This run as it would have gone on, had a node given other values."""
        replaced = {tensor: Interval.of(to_stored(tensor, real), tensor.dtype)}
        return Run(self.graph, self.inputs, _Resumed(self.values, replaced))

    @property
    def elements(self) -> int:
        return sum(value.value.size for value in self.values.values())

    def known(self, tensor: Tensor) -> Array:
        """Where the oracle has a value."""
        return np.asarray(~self.values[tensor].unknown())

    def is_whole(self, tensor: Tensor) -> bool:
        """Whether the oracle has a value for every element."""
        return tensor in self.values and (self.values[tensor].exact or bool(self.known(tensor).all()))


def is_comparable(tensor: Tensor) -> bool:
    return tensor.dtype.is_float or tensor.dtype.is_integer or tensor.dtype is DType.BOOL


def holds_same(first: Tensor, second: Tensor) -> bool:
    """Whether two ports hold the same stored values. ONNX's say nothing of the scale that a .tflite gives them."""
    return first.dtype is second.dtype and (
        first.quant == second.quant or None in (first.quant, second.quant)
    )


def is_narrow(tensor: Tensor) -> bool:
    """Whether a tensor's grid is so coarse that rounding to it shows."""
    return (tensor.dtype.is_float or tensor.dtype.is_integer) and tensor.dtype.bits <= 16


def to_real(tensor: Tensor, stored: Array) -> Array:
    if tensor.quant is not None and is_quantized(tensor):
        return tensor.quant.dequantize(stored)
    return np.asarray(stored, np.float64)


def to_stored(tensor: Tensor, real: Array) -> Array:
    """The nearest values that a tensor can hold."""
    if tensor.quant is not None and is_quantized(tensor):
        return tensor.quant.quantize(real, tensor.dtype)
    with np.errstate(all="ignore"):
        if tensor.dtype.is_integer:
            real = np.clip(np.rint(real), tensor.dtype.min, min(tensor.dtype.max, 2**62))
        return np.asarray(real).astype(tensor.dtype.numpy, order="C")


def rms(array: Array) -> float:
    with np.errstate(all="ignore"):
        return float(np.sqrt(np.mean(np.square(array)))) if array.size else 0.0


class Jittered(PointInterpreter):
    """Moves every inexact float by about one rounding: as far as refolding its constants may move a model."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._rng = np.random.default_rng(seed)

    def load(self, tensor: Tensor, array: Array) -> Interval:
        return super().load(tensor, self._moved(tensor, array))

    def step(self, node: Node, values: Mapping[Tensor, Interval]) -> Values:
        results = super().step(node, values)
        for tensor, result in results.items():
            if result.exact and is_comparable(tensor):
                stored = np.asarray(acceptance.stored_value(result, tensor.dtype))
                results[tensor] = Interval.of(self._moved(tensor, stored), tensor.dtype)
        return results

    def _moved(self, tensor: Tensor, array: Array) -> Array:
        if not tensor.dtype.is_float or is_narrow(tensor):
            return array
        # A short number is an exponent, a size or a scale factor, and was never rounded.
        is_short = np.frexp(array)[0] * 256 % 1 == 0
        noise = np.finfo(np.float32).eps * self._rng.standard_normal(array.shape)
        return np.asarray(np.where(is_short, array, array * (1 + noise)), array.dtype)


class Dithered(Jittered):
    """Rounds narrow weights and results once more, in effect: one element in twelve moves by a step."""

    def __init__(self, seed: int, fed: Sequence[Tensor], last: Tensor) -> None:
        super().__init__(seed)
        self._spared = {*fed, last}

    def _moved(self, tensor: Tensor, array: Array) -> Array:
        # Vectors of narrow integers are zero points.
        if tensor in self._spared or not is_narrow(tensor) or (tensor.dtype.is_integer and array.ndim < 2):
            return array
        moves = self._rng.random(array.shape) < max(1 / 12, 1 / max(array.size, 1))
        steps = np.where(moves, self._rng.choice((-1, 1), array.shape), 0)
        if tensor.dtype.is_integer:
            return np.clip(array.astype(np.int64) + steps, tensor.dtype.min, tensor.dtype.max).astype(
                array.dtype
            )
        moved = np.nextafter(array, np.where(steps < 0, -np.inf, np.inf).astype(array.dtype))
        return np.asarray(np.where(moves & np.isfinite(moved) & np.isfinite(array), moved, array))


class _Resumed(PointInterpreter):
    """Repeats an earlier run with some results replaced, and evaluates only what depends on them."""

    def __init__(self, earlier: Values, replaced: Values) -> None:
        super().__init__()
        self._earlier, self._replaced, self._changed = earlier, replaced, set(replaced)

    def step(self, node: Node, values: Mapping[Tensor, Interval]) -> Values:
        if self._depth or not node.outputs:
            return super().step(node, values)
        if self._changed.isdisjoint(node.inputs):
            kept = {tensor: self._earlier[tensor] for tensor in node.outputs if tensor in self._earlier}
            return kept | {
                tensor: self._replaced[tensor] for tensor in node.outputs if tensor in self._replaced
            }
        self._changed.update(node.outputs)
        return super().step(node, values)
