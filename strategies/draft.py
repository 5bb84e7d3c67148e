"""A graph under construction, evaluated as it grows."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from circlecheck.oracle.errors import CheckFailure, NotEvaluable, TooLarge
from circlecheck.oracle.interpreter import Interpreter
from circlecheck.oracle.ir import Array, DType, Graph, Node, Quantization, Tensor
from circlecheck.oracle.limits import MAX_TENSOR_ELEMENTS
from circlecheck.oracle.numerics import Interval, acceptance
from circlecheck.oracle.ops.context import UNCALIBRATED
from circlecheck.oracle.ops.nodes import make_node
from circlecheck.oracle.ops.record import Op, is_quantized, lead_tensor, record_at
from circlecheck.strategies import fitting, shapes, values
from circlecheck.strategies.kinds import Kind
from circlecheck.strategies.limits import Table
from circlecheck.strategies.measures import channel_axis
from circlecheck.strategies.scales import LIMITED, SMALL, Scale
from circlecheck.strategies.source import Source, Weights
from circlecheck.strategies.values import ANY, Domain

if TYPE_CHECKING:
    from circlecheck.strategies.plan import Plan
    from circlecheck.strategies.recipes import Recipe

#: How many of the latest tensors are tried for reuse; a limit keeps long graphs linear in cost.
_REACH = 12
#: How often quantization parameters are those of an operand, wholly or in part.
_COINCIDING = 0.1
_ACTIVATIONS = Weights({"NONE": 64, "RELU": 14, "RELU6": 11, "RELU_N1_TO_1": 9, "TANH": 2})

Static = tuple[int, ...]


class Reject(Exception):
    """This attempt does not fit; whatever it added to the draft is taken back."""


class Draft:
    """What a generator works with: it takes operands, draws options from ``source`` and emits a node.

    Every operand has a static shape. Dynamic shapes are brought in when the graph is finished.
    """

    def __init__(
        self,
        source: Source,
        plan: Plan,
        *,
        wild: bool = False,
        scale: Scale = SMALL,
        parent: Draft | None = None,
    ) -> None:
        self.source, self.plan = source, plan
        #: Whether new float data may be huge, infinite or NaN.
        self.wild = wild
        #: How large new tensors are.
        self.scale: Scale = parent.scale if parent else scale
        #: Whether to keep a node even if little of its result is determined.
        self.lenient = False
        #: How many subgraphs deep this one is. A subgraph's new operands are constants.
        self.depth: int = parent.depth + 1 if parent else 0
        #: The opset of an ONNX graph, once its first generator has drawn one.
        self.opset: int | None = parent.opset if parent else None
        #: The recipe being applied.
        self.recipe: Recipe | None = None
        self.nodes: list[Node] = []
        self.inputs: list[Tensor] = []
        #: The data of the inputs that were made here.
        self.feeds: dict[Tensor, Array] = {}
        #: For the inputs whose data was drawn freely, its domain.
        self.domains: dict[Tensor, Domain] = {}
        #: The domains that reused tensors had to lie in.
        self.demands: list[tuple[Tensor, Domain]] = []
        #: For inputs whose sizes the finished graph should leave open, a name for each such axis.
        self.symbols: dict[Tensor, tuple[str, ...]] = {}
        self.values: dict[Tensor, Interval] = {}
        #: Inputs and results that later nodes may use, oldest first.
        self.pool: list[Tensor] = []
        self.constants: list[Tensor] = []
        self.interpreter = Interpreter(plan.settings)
        # Not a method: the cycle would keep every case's arrays until the next garbage collection.
        self.interpreter.calibrate = functools.partial(_calibrate, source)
        self._counter: list[int] = parent._counter if parent else [0]

    # Limits

    @property
    def limits(self) -> Table:
        """Those of the operator that is being generated."""
        return self.plan.limits.of(self.recipe.name) if self.plan.limits and self.recipe else {}

    @property
    def ceiling(self) -> Scale:
        """The sizes beyond which a node is turned down. Limits may demand more than the draft's scale gives."""
        return LIMITED if "channels" in self.limits else self.scale

    def fit(self, value: Any, *measures: str) -> Any:
        """A drawn value, or one that the limits on some measures allow."""
        return fitting.fit(self.source, self.limits, value, *measures) if self.plan.limits else value

    def fit_shape(self, shape: Static, channels: int | None = None) -> Static:
        if not (self.plan.limits and self.recipe):
            return shape
        axis = channel_axis(min(self.recipe.ops), len(shape)) if channels is None else channels
        return fitting.fit_shape(self.source, self.limits, shape, axis, self.scale.results)

    # Shapes and options

    def dim(self, low: int = 1, high: int = shapes.MAX_ELEMENTS) -> int:
        return shapes.dim(self.source, low, high)

    def shape(self, min_rank: int = 0, max_rank: int = shapes.MAX_RANK, **limits: Any) -> Static:
        """A shape at the draft's scale, unless ``elements`` limits it."""
        if self.plan.limits:
            min_rank, max_rank = fitting.fit_ranks(self.source, self.limits, min_rank, max_rank)
        if self.scale.is_deployed and "elements" not in limits:
            return self.fit_shape(shapes.deployed_shape(self.source, self.scale, min_rank, max_rank))
        return self.fit_shape(shapes.shape(self.source, min_rank, max_rank, **limits))

    def repeated_shape(self, min_rank: int, max_rank: int, times: int, elements: int) -> Static:
        """A shape that a tensor holds ``times`` over. In a small draft it has at most ``elements``."""
        if self.scale.is_deployed:
            return shapes.deployed_shape(self.source, self.scale, min_rank, max_rank, max(1, times))
        return self.shape(min_rank, max_rank, elements=elements)

    def width(self, usual: int, each: int, most: int = shapes.LONGEST) -> int:
        """A size up to ``usual``, or mostly a long one in a deployed draft. Each unit adds ``each`` elements."""
        if self.scale.is_deployed and self.source.chance(0.85):
            return shapes.deployed_width(self.source, self.scale, max(1, each), most) or self.dim(1, usual)
        return self.dim(1, usual)

    def shape_of(self, tensor: Tensor) -> Static:
        return self.values[tensor].shape

    def axis(self, rank: int) -> int:
        """An axis, sometimes counted from the end."""
        axis = self.source.integer(0, rank - 1)
        return axis - rank if self.source.chance(0.3) else axis

    def activation(self, kind: Kind) -> str:
        """A fused activation that is defined for the kind."""
        activation = self.source.weighted(_ACTIVATIONS)
        return "NONE" if activation == "TANH" and not kind.dtype.is_float else activation

    # Operands

    def operand(
        self,
        kind: Kind,
        shape: Static | None = None,
        *,
        ranks: tuple[int, int] = (0, shapes.MAX_RANK),
        empty: bool = True,
        domain: Domain = ANY,
        quant: Quantization | None = None,
        constant: float = 0.0,
    ) -> Tensor:
        """A tensor that fits, reused if there is one. ``constant`` is the chance that it is a constant."""

        def fits(dims: Static) -> bool:
            if shape is not None:
                return dims == shape
            return ranks[0] <= len(dims) <= ranks[1] and (empty or 0 not in dims)

        is_constant = self.source.chance(constant)
        found = self.reuse(kind, fits, domain=domain, quant=quant, constant=is_constant)
        if found is not None:
            return found
        dims = self.shape(*ranks, empty=empty) if shape is None else shape
        return self.fresh(kind, dims, domain=domain, quant=quant, constant=is_constant)

    def partner(
        self,
        kind: Kind,
        other: Tensor,
        *,
        max_rank: int = shapes.MAX_RANK,
        domain: Domain = ANY,
        quant: Quantization | None = None,
    ) -> Tensor:
        """A second operand that broadcasts with ``other``."""
        dims = self.shape_of(other)

        def fits(candidate: Static) -> bool:
            pairs = list(itertools.zip_longest(reversed(dims), reversed(candidate), fillvalue=1))
            broadcasts = len(candidate) <= max_rank and all(a == b or a == 1 or b == 1 for a, b in pairs)
            return broadcasts and math.prod(map(max, pairs)) <= MAX_TENSOR_ELEMENTS

        style = self.source.integer(0, 9)
        if style >= 6:
            avoid = None if self.source.chance(0.2) else other
            found = self.reuse(kind, fits, domain=domain, quant=quant, constant=style == 9, avoid=avoid)
            if found is not None:
                return found
        shape = shapes.broadcastable(self.source, dims, max_rank)
        return self.fresh(kind, shape, domain=domain, quant=quant, constant=style % 2 == 1)

    def reuse(
        self,
        kind: Kind,
        fits: Callable[[Static], bool],
        *,
        domain: Domain = ANY,
        quant: Quantization | None = None,
        constant: bool = False,
        avoid: Tensor | None = None,
    ) -> Tensor | None:
        """A tensor already in the graph, mostly the latest that fits. Constants are shared now and then."""
        candidates = [
            tensor
            for tensor in (self.constants if constant else self.pool)[-_REACH:]
            if tensor.dtype is kind.dtype
            and (tensor.quant is not None) == kind.quantized
            and tensor is not avoid
            and fits(tensor.shape)  # type: ignore[arg-type]
            and (tensor.quant is None or (tensor.quant == quant if quant else tensor.quant.per_tensor))
        ]
        if not candidates or self.source.chance(0.5 if constant else 0.02):
            return None
        found = self.source.choice(candidates) if self.source.chance(0.25) else candidates[-1]
        return found if self.within(found, domain) else None

    def within(self, tensor: Tensor, domain: Domain) -> bool:
        """Whether a tensor's values lie in a domain. If so, those of any further call must as well."""
        if domain is ANY or (self.wild and tensor.dtype.is_float and not domain.strict):
            return True
        if not domain.holds(self.real(tensor)):
            return False
        self.demands.append((tensor, domain))
        return True

    def real(self, tensor: Tensor) -> Interval:
        """A tensor's values, dequantized if it is quantized."""
        return real_values(tensor, self.values[tensor])

    def fresh(
        self,
        kind: Kind,
        shape: Sequence[int],
        *,
        domain: Domain = ANY,
        quant: Quantization | None = None,
        constant: bool = False,
    ) -> Tensor:
        """A new input or constant with drawn data."""
        if math.prod(shape) > 4 * self.ceiling.results:
            raise Reject
        if kind.quantized and quant is None:
            quant = values.quantization(self.source, kind.dtype, domain)
            latest = self.pool[-1] if self.pool else None
            if latest and latest.dtype is kind.dtype and domain is ANY and self.source.chance(_COINCIDING):
                quant = values.resembling(self.source, latest) or quant
        data = values.fill(self.source, kind.dtype, tuple(shape), domain, quant, wild=self.wild)
        tensor = self.constant(data, kind.dtype, quant) if constant else self.input(data, kind.dtype, quant)
        if tensor.data is not None:
            self.constants.append(tensor)
        else:
            self.domains[tensor] = domain
        return tensor

    def constant(self, data: Any, dtype: DType, quant: Quantization | None = None) -> Tensor:
        array = np.asarray(data, dtype.numpy)
        tensor = Tensor(self._name("c"), dtype, array.shape, quant, array)
        self.values[tensor] = Interval.of(array, dtype)
        return tensor

    def ints(self, data: Any, dtype: DType = DType.INT32) -> Tensor:
        """A constant for an axis, a shape, a padding and the like."""
        return self.constant(data, dtype)

    def input(self, data: Any, dtype: DType, quant: Quantization | None = None) -> Tensor:
        """A graph input with these very values; in a subgraph, a constant."""
        if self.depth:
            return self.constant(data, dtype, quant)
        array = np.asarray(data, dtype.numpy)
        tensor = self.parameter(Tensor("", dtype, array.shape, quant), Interval.of(array, dtype))
        self.feeds[tensor] = array
        return tensor

    def parameter(self, like: Tensor, interval: Interval) -> Tensor:
        """An input of a subgraph, with the values that it gets on the first trip."""
        tensor = Tensor(self._name("x"), like.dtype, interval.shape, like.quant)
        self.inputs.append(tensor)
        self.pool.append(tensor)
        self.values[tensor] = interval
        return tensor

    def variable(self, dtype: DType, shape: Sequence[int], quant: Quantization | None = None) -> Tensor:
        return Tensor(self._name("state"), dtype, tuple(shape), quant, variable=True)

    # Nodes

    def emit(
        self,
        op: str,
        /,
        *operands: Tensor | None,
        dtype: Any = None,
        declared: Any = (),
        quant: Any = None,
        intermediates: Any = (),
        options: Any = None,
        **named: Any,
    ) -> Any:
        """Add and evaluate a node. Gives its output, or the list of them if the operator may have several.

        ``dtype``, or (dtype, shape) pairs in ``declared``, serves operators that follow the declared type.
        A quantized result is calibrated on its values, or keeps its operand's parameters if the operator
        only moves data; ``quant`` overrides that, and may be ``UNCALIBRATED``. ``options`` holds
        those whose names this method uses itself.
        """
        # Other domains count their versions apart from the standard one.
        opset = self.opset if op.startswith("onnx.") else None
        record = record_at(op, opset)
        assert record is not None, op
        declared = [(dtype, None)] if dtype else declared
        node = self._node(record, operands, {**(options or {}), **named}, declared, opset)
        node.intermediates = intermediates
        lead = lead_tensor(node)
        for tensor in node.outputs:
            if tensor.shape and math.prod(size or 1 for size in tensor.shape) > self.ceiling.results:
                raise Reject
            if quant is not None and tensor is node.outputs[0]:
                tensor.quant = quant
            elif lead is not None and is_quantized(lead) and tensor.dtype is lead.dtype:
                tensor.quant = UNCALIBRATED if record.quantized == "real" else lead.quant
                if record.quantized == "real" and self.source.chance(_COINCIDING):
                    tensor.quant = values.resembling(self.source, lead) or UNCALIBRATED
        self.add(node)
        return node.outputs[0] if record.outputs == 1 else node.outputs

    def _node(
        self,
        record: Op,
        operands: Sequence[Tensor | None],
        options: dict[str, Any],
        declared: Any,
        opset: int | None,
    ) -> Node:
        if self.plan.limits:
            options = fitting.fit_options(self.source, self.plan.limits.of(record.name), record, options)
        try:
            return make_node(record, operands, options, self._name("t"), declared, opset)
        except CheckFailure as failure:
            # What was fitted to the limits need not fit the rest of the node. Otherwise a generator has a bug.
            if self.plan.limits or isinstance(failure.__context__, TooLarge):
                raise Reject from None
            raise

    def add(self, node: Node) -> None:
        """Evaluate a finished node, and keep it if its results are defined and mostly determined."""
        interpreter = self.interpreter
        operands = [interpreter.read(tensor, self.values) if tensor else None for tensor in node.inputs]
        if not self.plan.admits(self, node):
            raise Reject
        try:
            results = interpreter.evaluate(node, operands)
        except NotEvaluable:
            raise Reject from None
        if interpreter.undefined:
            raise Reject
        for tensor, result in zip(node.outputs, results, strict=True):
            self.values[tensor] = result
            if not (self.lenient or is_mostly_determined(tensor, result)):
                raise Reject
            if tensor.shape == result.shape and tensor.dtype.is_numeric:
                self.pool.append(tensor)
        self.nodes.append(node)

    # Subgraphs and backtracking

    def child(self) -> Draft:
        """A draft for a subgraph. Give it inputs with ``parameter``, and nodes with ``plan.grow``."""
        return Draft(self.source, self.plan, parent=self)

    def graph(self, outputs: Sequence[Tensor], name: str) -> Graph:
        return Graph(
            list(self.inputs), list(outputs), list(self.nodes), self._name(name) if self.depth else name
        )

    def mark(self) -> tuple[Any, ...]:
        return (
            len(self.nodes),
            len(self.inputs),
            len(self.pool),
            len(self.constants),
            len(self.demands),
            dict(self.interpreter.state),
            self.opset,
        )

    def rollback(self, mark: tuple[Any, ...]) -> None:
        nodes, inputs, pool, constants, demands, self.interpreter.state, self.opset = mark
        del self.nodes[nodes:], self.inputs[inputs:], self.pool[pool:], self.constants[constants:]
        del self.demands[demands:]
        self.interpreter.undefined.clear()

    def _name(self, stem: str) -> str:
        self._counter[0] += 1
        return f"{stem}{self._counter[0]}"


def real_values(tensor: Tensor, stored: Interval) -> Interval:
    return stored.map(tensor.quant.dequantize) if tensor.quant else stored


def is_mostly_determined(tensor: Tensor, result: Interval) -> bool:
    if result.exact:
        return True
    return int(np.count_nonzero(acceptance.determined(result, tensor))) >= 0.9 * result.value.size


def _calibrate(source: Source, tensor: Tensor, real: Interval) -> Quantization:
    if real.value.size == 0:
        return values.quantization(source, tensor.dtype)
    return values.covering(source, tensor.dtype, float(real.value.min()), float(real.value.max()))
