"""What a reference function may ask about the node that it evaluates."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Protocol

from circlecheck.oracle.ir import DType, Graph, Node, Quantization, Tensor
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.numerics.unloaded import Unloaded
from circlecheck.oracle.ops.nodes import output_shapes
from circlecheck.oracle.ops.record import Op
from circlecheck.oracle.ops.settings import Settings


class Machine(Protocol):
    """The interpreter, as references see it."""

    settings: Settings
    #: What lasts from one call to the next, by variable tensor or by any key of an operator's choice.
    state: dict[Any, Any]
    #: Why a backend would be within its rights to fail on this run.
    undefined: list[str]
    #: Chooses the parameters of an output whose quantization is ``UNCALIBRATED``, from its real values.
    calibrate: Callable[[Tensor, Interval], Quantization] | None

    def run_subgraph(self, graph: Graph, inputs: Sequence[Interval]) -> list[Interval]: ...

    def carry(self, state: Interval) -> Interval: ...


#: Stands on a generated tensor until its values are known.
UNCALIBRATED = Quantization(1.0)


class Context:
    """One evaluation of a node. ``ctx["stride_w"]`` is an option."""

    __slots__ = ("_shapes", "dtype", "machine", "node", "op", "operands", "precision")

    def __init__(self, op: Op, node: Node, operands: Sequence[Interval | None], machine: Machine) -> None:
        self.op, self.node, self.machine = op, node, machine
        #: The operands as stored, before any dequantization.
        self.operands = operands
        #: The type to compute the first output in; float32 when it is quantized and computed as real.
        self.dtype = node.outputs[0].dtype if node.outputs else DType.DYNAMIC
        self.precision = machine.settings.precision_of(self.dtype)
        self._shapes: list[Any] | None = None

    def __getitem__(self, option: str) -> Any:
        return self.node.options[option]

    @property
    def concrete(self) -> Node:
        """The node as its rules see it now: with these operands' shapes, and their values where known."""
        inputs: list[Tensor | None] = []
        for index, (tensor, interval) in enumerate(zip(self.node.inputs, self.operands, strict=False)):
            if tensor is None or interval is None:
                inputs.append(None)
                continue
            if isinstance(interval, Unloaded):
                inputs.append(replace(tensor, shape=interval.shape))
                continue
            is_known = interval.exact or index in self.op.structural
            inputs.append(replace(tensor, shape=interval.shape, data=interval.value if is_known else None))
        return replace(self.node, inputs=inputs)

    @property
    def shapes(self) -> list[Any]:
        """The outputs' shapes for these very operands."""
        if self._shapes is None:
            self._shapes = output_shapes(self.op, self.concrete)
        return self._shapes

    @property
    def shape(self) -> tuple[int, ...]:
        return self.shapes[0]

    def undefined(self, why: str) -> None:
        """Note an operand on which a backend may fail outright, such as an index out of range."""
        self.machine.undefined.append(f"{self.node.op}: {why}")
