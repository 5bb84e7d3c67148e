"""Replaces element types throughout a model, for targets that lack some."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from circlecheck.oracle.errors import CheckFailure
from circlecheck.oracle.ir import Array, DType, Graph, Model, Node, Tensor
from circlecheck.oracle.ops.nodes import failure
from circlecheck.oracle.ops.record import is_quantized
from circlecheck.oracle.passes import fixed_types
from circlecheck.oracle.passes.conversions import Pairs, clamped, precision_map
from circlecheck.oracle.passes.rewriting import (
    Subject,
    cast_node,
    entries_of,
    options_with_subgraphs,
    with_roots,
)
from circlecheck.oracle.passes.validation import checked_output_types, validate


class Clamp(NamedTuple):
    """A constant with values that its new type cannot hold."""

    name: str
    source: DType
    target: DType
    clamped: int
    size: int


@dataclass
class PrecisionChanges:
    """What ``convert_precision`` did."""

    #: How many tensors changed type, by old type.
    tensors: dict[DType, int] = field(default_factory=dict)
    casts_added: int = 0
    casts_removed: int = 0
    clamps: list[Clamp] = field(default_factory=list)


def convert_precision(
    subject: Subject, pairs: Pairs, *, keep_interface: bool = False, changes: PrecisionChanges | None = None
) -> Subject:
    """A new graph or model in which each source type has become its target, in subgraphs too.

    ``pairs`` is like ``{"int64": "int32"}``. Narrowed constants clamp, and NaN stays NaN. Where an operator
    insists on a type, a CAST leads to it or from it; ``leftovers`` lists those places. ``keep_interface``
    keeps the types of the inputs and outputs. What was done is added to ``changes``.

    :raises CheckFailure: for a pair that is not supported, or a subject that is not valid.
    """
    converter = _Converter(precision_map(pairs), changes or PrecisionChanges(), _cast_maker(subject))
    validate(subject)
    kept = entries_of(subject) if keep_interface else []

    def convert(graph: Graph) -> Graph:
        ends = (len(graph.inputs), len(graph.outputs)) if graph in kept else (0, 0)
        return converter.graph(graph, *ends)

    result = with_roots(subject, convert)
    validate(result)
    return result


def _cast_maker(subject: Graph | Model) -> Callable[[Tensor, Tensor], Node]:
    """Makes the casts of the subject's dialect and opset."""
    if subject.dialect != "onnx":
        return cast_node
    model = subject if isinstance(subject, Model) else Model(subject)
    versions = (node.version for node in model.graph.all_nodes() if node.op.startswith("onnx."))
    return functools.partial(fixed_types.onnx_rules().cast_node, opset=next(versions, model.opsets.get("")))


class _Converter:
    """What the graphs of one model share."""

    def __init__(
        self, mapping: dict[DType, DType], changes: PrecisionChanges, cast: Callable[[Tensor, Tensor], Node]
    ) -> None:
        self.mapping, self.changes, self.cast = mapping, changes, cast
        self.graph = functools.cache(self._graph)
        self._arrays: dict[tuple[int, DType, DType], Array] = {}

    def _graph(self, graph: Graph, kept_inputs: int, kept_outputs: int) -> Graph:
        """So many of its first inputs and outputs keep their types."""
        return _GraphConverter(self).convert(graph, kept_inputs, kept_outputs)

    def subgraph(self, node: Node, option: str, graph: Graph) -> Graph:
        return self.graph(graph, *fixed_types.fixed_ends(node, option, graph))

    def target(self, tensor: Tensor) -> DType:
        """The type that a tensor should get. Quantized tensors and raw bytes keep theirs."""
        if item := tensor.dtype.element:
            # ONNX's sequence operators do not take bfloat16.
            wanted = self.mapping.get(item, item)
            return tensor.dtype if wanted is DType.BFLOAT16 else wanted.sequence
        is_raw = tensor.storage is not None and tensor.storage.raw is not None
        return (
            tensor.dtype if is_quantized(tensor) or is_raw else self.mapping.get(tensor.dtype, tensor.dtype)
        )

    def retyped(self, tensor: Tensor, dtype: DType) -> Tensor:
        """A constant, a variable or a declaration in another type. Shared arrays stay shared."""
        if tensor.data is None or dtype is tensor.dtype:
            return replace(tensor, dtype=dtype)
        key = id(tensor.data), tensor.dtype, dtype
        if key not in self._arrays:
            self._arrays[key], count = clamped(tensor.data, tensor.dtype, dtype)
            if count:
                self.changes.clamps.append(Clamp(tensor.name, tensor.dtype, dtype, count, tensor.data.size))
        return replace(tensor, dtype=dtype, data=self._arrays[key])


class _GraphConverter:
    def __init__(self, shared: _Converter) -> None:
        self._shared = shared
        self._nodes: list[Node] = []
        #: Each old tensor's value in the types that it has been needed in. The first is how it is produced.
        self._forms: dict[Tensor, dict[DType, Tensor]] = {}

    def convert(self, graph: Graph, kept_inputs: int, kept_outputs: int) -> Graph:
        shared = self._shared
        for index, tensor in enumerate(graph.inputs):
            dtype = tensor.dtype if index < kept_inputs else shared.target(tensor)
            self._define(tensor, replace(tensor, dtype=dtype))
        inputs = [self._produced(tensor) for tensor in graph.inputs]
        wanted = {tensor: shared.target(tensor) for tensor in graph.outputs}
        # Nothing casts a sequence back.
        wanted |= {
            tensor: tensor.dtype for tensor in graph.outputs[:kept_outputs] if not tensor.dtype.element
        }
        for node in graph.nodes:
            if fixed_types.is_cast(node):
                self._cast(node)
            else:
                self._node(node)
            # An output's cast follows its node at once, where a second run would put it too.
            for tensor in node.outputs:
                if tensor in wanted:
                    self._as(tensor, wanted[tensor])
        named = self._named(wanted, inputs)
        outputs = [named[tensor] for tensor in graph.outputs]
        for old, forms in self._forms.items():
            if old.dtype not in forms:
                shared.changes.tensors[old.dtype] = shared.changes.tensors.get(old.dtype, 0) + 1
        return Graph(inputs, outputs, self._nodes, graph.name)

    def _define(self, old: Tensor, new: Tensor) -> None:
        self._forms[old] = {new.dtype: new}

    def _produced(self, old: Tensor) -> Tensor:
        if _is_stored(old):
            return self._as(old, self._shared.target(old))
        return next(iter(self._forms[old].values()))

    def _as(self, old: Tensor, dtype: DType) -> Tensor:
        forms = self._forms.setdefault(old, {})
        if dtype not in forms:
            if _is_stored(old) or not forms:
                forms[dtype] = self._shared.retyped(old, dtype)
            else:
                source = self._produced(old)
                forms[dtype] = self._append_cast(source, f"{source.name}_{dtype}", dtype)
                self._shared.changes.casts_added += 1
        return forms[dtype]

    def _append_cast(self, source: Tensor, name: str, dtype: DType) -> Tensor:
        result = Tensor(name, dtype, source.shape, shape_hint=source.shape_hint)
        self._nodes.append(self._shared.cast(source, result))
        return result

    def _cast(self, node: Node) -> None:
        (old_source,), (old,) = node.inputs, node.outputs
        assert old_source
        source = self._produced(old_source)
        # A cast to bool is a comparison with zero, which a cast to an integer would not do.
        is_test = old.dtype is DType.BOOL and old_source.dtype is not DType.BOOL
        dtype = old.dtype if is_test else self._shared.target(old)
        if source.dtype is dtype:
            self._forms[old] = {dtype: source} if _is_stored(old_source) else self._forms[old_source]
            self._shared.changes.casts_removed += 1
            return
        self._define(old, result := replace(old, dtype=dtype))
        unchanged = (source.dtype, dtype) == (old_source.dtype, old.dtype)
        self._nodes.append(
            replace(node, inputs=[source], outputs=[result])
            if unchanged
            else self._shared.cast(source, result)
        )

    def _node(self, old: Node) -> None:
        shared = self._shared
        options = options_with_subgraphs(old, functools.partial(shared.subgraph, old))
        problem: Exception | None = None
        for operand_types, retypes_node in self._attempts(old):
            # Rules look only at types and shapes here, so nothing is converted until they agree.
            node = replace(
                old,
                inputs=[
                    t and d and replace(t, dtype=d) for t, d in zip(old.inputs, operand_types, strict=True)
                ],
                outputs=[replace(tensor) for tensor in old.outputs],
                options=dict(options),
            )
            if retypes_node:
                self._retype_node(old, node)
            try:
                inferred = checked_output_types(node)
            except CheckFailure as refusal:
                problem = problem or refusal
                continue
            # A rule may fall back on a third integer type, such as a narrow accumulator, that could overflow.
            results = zip(old.outputs, inferred, strict=True)
            if all(
                not d.is_integer or t.dtype in (d, DType.DYNAMIC) or d is shared.target(t)
                for t, (d, _) in results
            ):
                break
        else:
            raise problem or failure(old, "its types cannot be converted")
        node.inputs = [t and d and self._as(t, d) for t, d in zip(old.inputs, operand_types, strict=True)]
        node.intermediates = tuple(self._as(tensor, shared.target(tensor)) for tensor in old.intermediates)
        for before, tensor, (dtype, _) in zip(old.outputs, node.outputs, inferred, strict=True):
            tensor.dtype = tensor.dtype if dtype is DType.DYNAMIC else dtype
            self._define(before, tensor)
        self._nodes.append(node)
        if empty := fixed_types.empty_result(old):
            self._restore_limit(node, *empty)

    def _restore_limit(self, node: Node, op: str, limit: Any) -> None:
        (result,) = node.outputs
        if result.dtype.min < limit < result.dtype.max:
            node.outputs = [replace(result, name=f"{result.name}_wide")]
            bound = Tensor(f"{result.name}_limit", result.dtype, (), data=np.array(limit, result.dtype.numpy))
            self._nodes.append(Node(op, [node.outputs[0], bound], [result]))

    def _attempts(self, node: Node) -> Iterator[tuple[list[DType | None], bool]]:
        """Operand types to try, from all converted to none, and whether to convert the node's own types."""
        before = [tensor.dtype if tensor else None for tensor in node.inputs]
        if not fixed_types.has_fixed_types(node):
            wanted = [
                self._operand_type(node, index, t) if t else None for index, t in enumerate(node.inputs)
            ]
            changed = [index for index, dtype in enumerate(wanted) if dtype is not before[index]]
            # Spare nothing, then all operands of one old type; a selector goes alone, before the data.
            by_type = {before[i]: [j for j in changed if before[j] is before[i]] for i in changed}
            for spared in [], changed[:1], *by_type.values():
                dtypes = [before[index] if index in spared else dtype for index, dtype in enumerate(wanted)]
                yield dtypes, True
                yield dtypes, False
            yield before, True
        yield before, False

    def _operand_type(self, node: Node, index: int, tensor: Tensor) -> DType:
        dtype = self._shared.target(tensor)
        if self._shared.mapping.get(tensor.dtype) is DType.INT32 and fixed_types.is_narrowable_bias(
            node, tensor
        ):
            return DType.INT32
        return dtype if fixed_types.takes_operand(node, index, dtype) else tensor.dtype

    def _retype_node(self, old: Node, node: Node) -> None:
        """Change the types that the node itself states: its declared outputs and its options."""
        for index, tensor in enumerate(node.outputs):
            dtype = self._shared.target(tensor)
            if fixed_types.gives_output(node, index, dtype):
                tensor.dtype = dtype
        if fixed_types.is_onnx(node):
            fixed_types.onnx_rules().restate_type(old, node, self._shared.retyped)
            return
        pairs = zip((*old.inputs, *old.outputs), (*node.inputs, *node.outputs), strict=True)
        changed = {a.dtype: b.dtype for a, b in pairs if a and b and a.dtype is not b.dtype}
        outputs = {a.dtype: b.dtype for a, b in zip(old.outputs, node.outputs, strict=True)}
        for name, value in node.options.items():
            if type(value) is DType:
                node.options[name] = outputs.get(value) or changed.get(value, value)

    def _named(self, outputs: dict[Tensor, DType], inputs: list[Tensor]) -> dict[Tensor, Tensor]:
        """The outputs under their old names, even where a removed cast leaves two values one tensor."""
        named: dict[Tensor, Tensor] = {}
        for old, dtype in outputs.items():
            new = self._as(old, dtype)
            is_taken = new in inputs or _is_stored(new) or new in named.values()
            if is_taken and new.name != old.name:
                new = self._append_cast(new, old.name, dtype)
                self._shared.changes.casts_removed -= 1
            for other in self._forms[old].values():
                if other is not new and other.name == old.name and other not in (*inputs, *named.values()):
                    other.name = f"{old.name}_{other.dtype}"
            new.name = old.name
            named[old] = new
        return named


def _is_stored(tensor: Tensor) -> bool:
    return tensor.data is not None or tensor.variable
