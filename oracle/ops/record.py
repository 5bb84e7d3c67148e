"""The operator record: all that the oracle knows about one operator."""

from __future__ import annotations

import functools
import importlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

from circlecheck.oracle.errors import RuleViolation
from circlecheck.oracle.ir import DType, Graph, Node, Shape, Tensor
from circlecheck.oracle.ir.dialects import dialect_of
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.numerics.fixed_point import Rounding
from circlecheck.oracle.ops import options as option_specs

if TYPE_CHECKING:
    from circlecheck.oracle.ops.context import Context

#: A rule gives one result for all outputs, or a *list* with one for each.
DTypeRule = Callable[[Node], DType | list[DType]]
ShapeRule = Callable[[Node], Shape | list[Shape]]
#: ``reference(ctx, *operands, **options)`` gives an ``Interval`` or a list. An omitted operand is ``None``.
Reference = Callable[..., Any]
#: ``infer(subgraph, tensors)`` gives the subgraph inferred anew for inputs typed like those tensors.
InferSubgraph = Callable[[Graph, Sequence[Tensor]], Graph]

_F = TypeVar("_F", bound=Reference)

#: Enough for two roundings in a row, or a float32 multiplier, and too little to accept truncation.
DEFAULT_SLACK = 0.25


class BitExact(NamedTuple):
    """An operator's public fixed-point method. Its functions give ``None`` where it does not apply."""

    #: The stored result, bit for bit, under a rounding.
    result: Callable[[Context, Rounding], Interval | None]
    #: The steps beyond the nearest that the method may stray from a real result; it replaces ``Op.slack``.
    slack: Callable[[Node, Interval], Any]
    #: A faster way to the interval that the reference and the slack give.
    shortcut: Callable[[Context], Interval | None] = lambda ctx: None


class Op:
    """One operator.

    :param operands: names in file order. ``bias?`` may be omitted; a last ``values*`` repeats.
    :param dtype: the output types. A rule that follows the file reads ``node.outputs[i].dtype``.
    :param shape: the output shapes, from partial shapes and constant operands.
    :param table: the schema's options table, if the operator has one.
    :param options: each option's default; see ``options.py``.
    :param outputs: how many results, or a function that tells from the node.
    :param structural: operands whose values fix the output's shape. The reference gets them exact.
    :param integers: operands that must have an integer type.
    :param lead: the operand whose type names the node in reports; by default the first data operand.
    :param quantized: what the reference sees of quantized tensors. With ``"real"`` it gets real numbers,
        and its results are rounded to stored integers within ``slack`` steps beyond the nearest.
        With ``"stored"`` it deals in stored integers. ``"moves"`` is ``"stored"`` when all parameters
        are equal and ``"real"`` otherwise.
    :param bit_exact: its fixed-point method, where that is public.
    :param bind: for an operator with subgraphs, replaces them in ``node.options`` by newly inferred ones.
    :param stateful: whether the operator does more than compute its outputs from its operands.
    :param reason: why there is no reference.
    :param version: the first version that the record describes, in a dialect whose operators change.
    """

    def __init__(
        self,
        name: str,
        operands: str,
        *,
        dtype: DTypeRule,
        shape: ShapeRule,
        table: str | None = None,
        options: Mapping[str, Any] | None = None,
        outputs: int | Callable[[Node], int] = 1,
        structural: str = "",
        integers: str = "",
        lead: str | None = None,
        quantized: Literal["real", "stored", "moves"] = "real",
        slack: float | Callable[[Context], Any] = DEFAULT_SLACK,
        bit_exact: BitExact | None = None,
        bind: Callable[[Node, InferSubgraph], None] | None = None,
        stateful: bool = False,
        reason: str = "",
        version: int | None = None,
    ) -> None:
        specs = operands.split()
        self.name, self.version = name, version
        self.operands = tuple(spec.rstrip("?*") for spec in specs)
        self.variadic = bool(specs) and specs[-1].endswith("*")
        self.required = tuple(index for index, spec in enumerate(specs) if spec[-1] not in "?*")
        self.dtype, self.shape = dtype, shape
        self.table = table
        self.options = dict(options or {})
        self.defaults = option_specs.defaults_of(self.options)
        self.outputs = outputs
        self.structural = tuple(map(self.operands.index, structural.split()))
        self.integers = tuple(map(self.operands.index, integers.split()))
        data = [index for index in range(len(specs)) if index not in self.structural + self.integers]
        self.lead = self.operands.index(lead) if lead else min(data, default=0)
        self.quantized, self.slack = quantized, slack
        self.bit_exact = bit_exact
        self.bind = bind
        self.stateful = stateful
        self.reason = reason
        self.reference: Reference | None = None
        self._keywords: tuple[str, ...] = ()

    def __call__(self, reference: _F) -> _F:
        """Use the record as a decorator on its reference."""
        self.reference = reference
        parameters = inspect.signature(reference).parameters.values()
        self._keywords = tuple(
            each.name
            for each in parameters
            if each.kind is each.KEYWORD_ONLY and (each.name in self.options or each.default is each.empty)
        )
        return reference

    def evaluate(self, ctx: Context, operands: Sequence[Interval | None]) -> list[Interval]:
        """Call the reference, with the options that it names as keyword-only parameters."""
        assert self.reference is not None
        options = ctx.node.options
        result = self.reference(ctx, *operands, **{name: options[name] for name in self._keywords})
        return [result] if isinstance(result, Interval) else list(result)

    def operand_name(self, index: int) -> str:
        last = len(self.operands) - 1
        return (
            f"{self.operands[last]}[{index - last}]"
            if self.variadic and index >= last
            else self.operands[index]
        )

    def complete_options(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return option_specs.complete(self.options, self.defaults, given)

    def check_operands(self, node: Node) -> None:
        count = len(node.inputs)
        if count > len(self.operands) and not self.variadic:
            raise RuleViolation(f"takes at most {len(self.operands)} operands, but has {count}")
        for index in self.required:
            if index >= count or node.inputs[index] is None:
                raise RuleViolation(f"operand {index} ({self.operands[index]}) is missing")
        if self.variadic and None in node.inputs[len(self.operands) - 1 :]:
            raise RuleViolation(f"none of its {self.operands[-1]} may be omitted")
        for index in self.integers:
            tensor = node.inputs[index] if index < count else None
            if tensor is not None and not tensor.dtype.is_integer and tensor.dtype is not DType.DYNAMIC:
                raise RuleViolation(f"{self.operands[index]} must be of an integer type, not {tensor.dtype}")


#: Circle's records. Use ``record_of`` for a node, which may be of another dialect.
OPS: dict[str, Op] = {}


def define(name: str, operands: str, **record: Any) -> Op:
    """Register an operator. Decorate its reference with the result, or give a ``reason``."""
    if name in OPS:
        raise AssertionError(f"{name} is defined twice")
    OPS[name] = Op(name, operands, **record)
    return OPS[name]


def record_at(name: str, version: int | None = None) -> Op | None:
    """An operator's newest record at or below a version."""
    op = OPS.get(name)
    if op is None and dialect_of(name) == "onnx":
        op = onnx_dialect().record_at(name, version)
    return op


@functools.cache
def onnx_dialect() -> ModuleType:
    """The package of ONNX's records, imported only now: ``onnx`` is slow to load."""
    return importlib.import_module("circlecheck.oracle.dialects.onnx")


def lead_tensor(node: Node) -> Tensor | None:
    op = record_at(node.op, node.version)
    index = op.lead if op else 0
    lead = node.inputs[index] if index < len(node.inputs) else None
    return lead or (node.outputs[0] if node.outputs else None)


def type_label(tensor: Tensor | None) -> str:
    """``float32``, ``int8`` and so on; quantized integers are ``qint8``, ``quint8``, ``qint16``."""
    if tensor is None:
        return "none"
    return "q" + tensor.dtype.label if is_quantized(tensor) else tensor.dtype.label


def is_quantized(tensor: Tensor | None) -> bool:
    return tensor is not None and tensor.quant is not None and tensor.dtype.is_integer
