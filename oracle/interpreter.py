"""Carries intervals through graphs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from circlecheck.oracle import limits, progress
from circlecheck.oracle.errors import NotEvaluable, RuleViolation
from circlecheck.oracle.ir import Array, DType, Graph, Node, Quantization, Tensor, shapes
from circlecheck.oracle.ir.text import printable
from circlecheck.oracle.numerics import Interval, arithmetic, unloaded
from circlecheck.oracle.ops import Context, Settings, quantized, record_of, resources

#: Intervals by tensor. A tensor is absent when not even its shape is known.
Values = dict[Tensor, Interval]


class Interpreter:
    """One loaded model: state lasts from one ``run`` to the next."""

    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or _DEFAULT_SETTINGS
        self.state: dict[Any, Any] = {}
        self.undefined: list[str] = []
        #: The nodes that had no answer, and why.
        self.unevaluated: dict[Node, str] = {}
        self.calibrate: Callable[[Tensor, Interval], Quantization] | None = None
        self._depth = 0

    def run(self, graph: Graph, inputs: Sequence[Array]) -> Values:
        """Every tensor of a valid graph, end to end."""
        with np.errstate(all="ignore"):
            values = self._run(graph, self._loaded(graph, inputs))
        # No backend hands a sequence back, so one that is an output has nothing to be held against.
        for tensor in graph.outputs:
            if tensor.dtype.element:
                values.pop(tensor, None)
        return values

    def results(self, graph: Graph, inputs: Sequence[Array]) -> list[Interval | None]:
        """The outputs of ``run`` alone. Each intermediate is freed after its last use."""
        results: list[Interval | None] = []
        with np.errstate(all="ignore"):
            for _ in self.walk(graph, inputs, results):
                pass
        return results

    def walk(self, graph: Graph, inputs: Sequence[Array], results: list[Interval | None]) -> Iterator[Node]:
        """Pause after each node, and at the end add to ``results``. NumPy's warnings must be off."""
        last_use = {tensor: node for node in graph.nodes for tensor in node.inputs if tensor}
        kept = set(graph.outputs)
        values = self._loaded(graph, inputs)
        self._overwrite_state(values)
        for node in graph.nodes:
            values.update(self.step(node, values))
            for tensor in node.inputs:
                if tensor and last_use[tensor] is node and tensor not in kept:
                    values.pop(tensor, None)
            yield node
        results += [None if tensor.dtype.element else self.read(tensor, values) for tensor in graph.outputs]

    def run_subgraph(self, graph: Graph, inputs: Sequence[Interval]) -> list[Interval]:
        if self._depth >= limits.MAX_NESTING:
            raise NotEvaluable(f"subgraphs are nested deeper than {limits.MAX_NESTING}")
        self._depth += 1
        try:
            values = self._run(graph, dict(zip(graph.inputs, inputs, strict=True)))
        finally:
            self._depth -= 1
        if not all(tensor in values for tensor in graph.outputs):
            raise NotEvaluable(f"an output of subgraph '{graph.name}' has an unknown shape")
        return [values[tensor] for tensor in graph.outputs]

    def _loaded(self, graph: Graph, inputs: Sequence[Array]) -> Values:
        return {tensor: self.load(tensor, array) for tensor, array in zip(graph.inputs, inputs, strict=True)}

    def _run(self, graph: Graph, values: Values) -> Values:
        self._overwrite_state(values)
        for node in graph.nodes:
            values.update(self.step(node, values))
        for tensor in graph.outputs:
            if (tensor.variable or tensor not in values) and (interval := self.read(tensor, values)):
                values[tensor] = interval
        return values

    def _overwrite_state(self, written: Values) -> None:
        """A variable that is fed or computed holds those values from then on."""
        for tensor in written:
            if tensor.variable:
                self.state[tensor] = written[tensor]

    def load(self, tensor: Tensor, array: Array) -> Interval:
        """The interval of given contents, rounded to the working precision if that is narrower."""
        interval = Interval.of(array, tensor.dtype)
        if self.settings.precision and tensor.dtype is DType.FLOAT32:
            return arithmetic.rounded_once(interval, self.settings.precision_of(tensor.dtype))
        return interval

    def carry(self, state: Interval) -> Interval:
        """The float state with which a recurrent operator begins its next time step."""
        return state

    def read(self, tensor: Tensor, values: Mapping[Tensor, Interval]) -> Interval | None:
        if tensor.variable:
            if tensor not in self.state:
                self.state[tensor] = values.get(tensor) or self.load(tensor, _initial_state(tensor))
            return self.state[tensor]
        interval = values.get(tensor)
        if interval is not None or tensor.data is None:
            return interval
        if tensor.data.size > unloaded.LOADED_WHOLE and tensor.dtype.is_float:
            return unloaded.Unloaded(tensor.data, functools.partial(self.load, tensor))
        return self.load(tensor, tensor.data)

    def step(self, node: Node, values: Mapping[Tensor, Interval]) -> Values:
        """One node's outputs. Where the oracle has no answer anything goes, so that the rest can be judged."""
        operands = [None if tensor is None else self.read(tensor, values) for tensor in node.inputs]
        try:
            for tensor, interval in zip(node.inputs, operands, strict=True):
                if tensor and not interval:
                    raise NotEvaluable(_why_absent(tensor))
            results = dict(zip(node.outputs, self.evaluate(node, operands), strict=True))
        except NotEvaluable as cause:
            self.unevaluated[node] = str(cause)
            resources.forget(node, self.state)
            results = {
                tensor: Interval.anything(tensor.shape, tensor.dtype)  # type: ignore[arg-type]
                for tensor in node.outputs
                if shapes.is_static(tensor.shape) and tensor.dtype.is_numeric
            }
        self._overwrite_state(results)
        if listener := progress.on_step.get():
            listener()
        return results

    def evaluate(self, node: Node, operands: list[Interval | None]) -> list[Interval]:
        """Run a node's reference. NumPy's floating-point warnings must be off."""
        op = record_of(node)
        if op is None or op.reference is None:
            raise NotEvaluable(op.reason if op else "unknown operator")
        if node.unread:
            raise NotEvaluable(f"the oracle does not read {node.unread}")
        reshaped = any(t and x and t.shape != x.shape for t, x in zip(node.inputs, operands, strict=True))
        operands = operands + [None] * (len(op.operands) - op.variadic - len(operands))
        for index in op.structural:
            operand = operands[index]
            if operand and (tensor := node.inputs[index]) and tensor.data is None:
                if not operand.is_point():
                    self.undefined.append(f"{node.op}: {op.operands[index]} is not determined")
                    raise NotEvaluable(f"{op.operands[index]} is not determined")
                operands[index], reshaped = Interval(operand.value), True
        folds = _mark_constants(node, operands) and not (op.stateful or op.bind)
        ctx = Context(op, node, operands, self)
        try:
            if reshaped:
                # Validation could not see these shapes; the rule now does.
                _ = ctx.shapes
            if quantized.needs_real_values(ctx):
                results = quantized.evaluate_as_real(ctx)
            else:
                results = op.evaluate(ctx, operands)
        except RuleViolation as violation:
            ctx.undefined(str(violation))
            raise NotEvaluable(str(violation)) from None
        if budget := self.settings.budgets.get(node.op):
            results = [_deviate(x, tensor, budget) for x, tensor in zip(results, node.outputs, strict=True)]
        if folds:
            for result in results:
                result.constant = True
        return results


def _mark_constants(node: Node, operands: Sequence[Interval | None]) -> bool:
    """Mark the operands that are constants, and tell whether all are."""
    every = True
    for tensor, operand in zip(node.inputs, operands, strict=False):
        if tensor and operand:
            if tensor.data is not None and not tensor.variable:
                operand.constant = True
            every = every and operand.constant
    return every


_DEFAULT_SETTINGS = Settings()


def _why_absent(operand: Tensor) -> str:
    if operand.is_opaque:
        return f"its operand '{printable(operand.name)}' is scratch memory, or in an encoding of its own"
    return "an operand has an unknown shape"


def _initial_state(tensor: Tensor) -> Array:
    zero = tensor.quant.zero_point.flat[0] if tensor.quant is not None and tensor.dtype.is_integer else 0
    shape = tensor.shape_hint or tensor.shape or ()
    return np.full([dim if dim is not None else 1 for dim in shape], zero, tensor.dtype.numpy)


def _deviate(result: Interval, tensor: Tensor, budget: Mapping[str, float]) -> Interval:
    """Widen a result by the deviation that a backend declares for its operator."""
    absolute, relative = budget.get("absolute", 0.0), budget.get("relative", 0.0)
    if tensor.dtype.is_float:
        return result.widened(absolute + relative * result.magnitude())
    if tensor.quant is None or not tensor.dtype.is_integer:
        return result
    scale, zero_point = tensor.quant.parameters(result.shape)
    size = np.abs(result.value.astype(np.float64) - zero_point)
    steps = np.ceil(budget.get("steps", 0.0) + absolute / scale + relative * size)
    lower = np.maximum(result.lower - steps, tensor.dtype.min).astype(tensor.dtype.numpy)
    return Interval(
        result.value, lower, np.minimum(result.upper + steps, tensor.dtype.max).astype(lower.dtype)
    )
