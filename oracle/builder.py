"""Builds graphs by hand, inferring and checking each node as it is added."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from circlecheck.oracle.errors import CheckFailure
from circlecheck.oracle.ir import Dim, DType, DTypeLike, Graph, Node, Quantization, Shape, Tensor
from circlecheck.oracle.ops import OPS
from circlecheck.oracle.ops.nodes import failure, make_node
from circlecheck.oracle.ops.record import is_quantized, lead_tensor
from circlecheck.oracle.ops.registry import find_op
from circlecheck.oracle.passes.validation import validate


class GraphBuilder:
    """Each operator is a method with its name in lower case; ``op`` takes the name as a string.

    >>> g = GraphBuilder()
    >>> x = g.input("x", "float32", [2, 3])
    >>> graph = g.build(g.relu(g.add(x, 1.0)))
    """

    def __init__(self, name: str = "main") -> None:
        self._graph = Graph([], [], [], name)
        self._count = 0

    def input(
        self, name: str, dtype: DTypeLike, shape: Sequence[Dim] | None, quant: Quantization | None = None
    ) -> Tensor:
        """A graph input. ``None`` is an unknown dimension or, for the whole shape, an unknown rank."""
        tensor = Tensor(name, DType.of(dtype), _shape(shape), quant)
        self._graph.inputs.append(tensor)
        return tensor

    def constant(
        self,
        values: ArrayLike,
        dtype: DTypeLike | None = None,
        quant: Quantization | None = None,
        *,
        name: str | None = None,
    ) -> Tensor:
        """Stored values. Python floats become float32 and Python integers int32."""
        data = np.array(values)
        if dtype is None and not isinstance(values, np.ndarray | np.generic):
            dtype = {"f": DType.FLOAT32, "i": DType.INT32}.get(data.dtype.kind)
        found = DType.of(dtype or data.dtype)
        return Tensor(name or self._name("const"), found, data.shape, quant, data.astype(found.numpy))

    def variable(
        self, name: str, dtype: DTypeLike, shape: Sequence[int], quant: Quantization | None = None
    ) -> Tensor:
        """State for a recurrent operator. It starts as zero."""
        return Tensor(name, DType.of(dtype), tuple(shape), quant, variable=True)

    def op(
        self,
        op: str,
        /,
        *operands: Tensor | ArrayLike | None,
        name: str | None = None,
        dtype: DTypeLike | Sequence[DTypeLike] | None = None,
        shape: Sequence[Any] | None = None,
        quant: Quantization | None = None,
        **options: Any,
    ) -> Any:
        """Add a node and return its output, or the list of them if the operator may have several.

        Operands that are not tensors become constants. ``dtype`` and ``shape`` declare the outputs of
        operators that cannot infer them (lists of them for several outputs). A quantized result keeps
        its operand's parameters unless ``quant`` is given.
        """
        record = find_op(op)
        lead_first = (*operands[record.lead : record.lead + 1], *operands)
        like = next((each for each in lead_first if isinstance(each, Tensor)), None)
        inputs = [
            self._operand(operand, None if index in record.structural + record.integers else like)
            for index, operand in enumerate(operands)
        ]
        if isinstance(dtype, list | tuple):
            shapes = shape or [None] * len(dtype)
            declared = [(DType.of(each), _shape(dims)) for each, dims in zip(dtype, shapes, strict=True)]
        else:
            declared = [(DType.of(dtype or DType.DYNAMIC), _shape(shape))]  # type: ignore[arg-type]
        node = make_node(record, inputs, options, name or self._name(record.name.lower()), declared)
        for tensor, (wanted, _) in zip(node.outputs, declared, strict=False):
            if wanted not in (DType.DYNAMIC, tensor.dtype):
                raise failure(node, f"gives {tensor.dtype}, but {wanted} was asked for")
        _quantize_outputs(node, quant)
        self._graph.nodes.append(node)
        return node.outputs[0] if record.outputs == 1 else node.outputs

    def build(self, *outputs: Tensor) -> Graph:
        """The validated graph."""
        if not all(isinstance(tensor, Tensor) for tensor in outputs):
            raise CheckFailure("build() takes tensors, one argument each; unpack a list with *")
        graph = Graph(list(self._graph.inputs), list(outputs), list(self._graph.nodes), self._graph.name)
        validate(graph)
        return graph

    def __getattr__(self, name: str) -> Callable[..., Any]:
        op = name.rstrip("_").upper()
        if op not in OPS:
            raise AttributeError(f"{name!r} is not an operator; `circlecheck ops` lists them")
        return functools.partial(self.op, op)

    def _name(self, stem: str) -> str:
        self._count += 1
        return f"{stem}_{self._count}"

    def _operand(self, operand: Any, like: Tensor | None) -> Tensor | None:
        if operand is None or isinstance(operand, Tensor):
            return operand
        if like is None or isinstance(operand, np.ndarray | np.generic) or not like.dtype.is_numeric:
            return self.constant(operand)
        kind = np.asarray(operand).dtype.kind
        fits = (like.dtype.is_float and kind in "fi") or (like.dtype.is_integer and kind == "i")
        return self.constant(operand, like.dtype, like.quant) if fits else self.constant(operand)


def _shape(shape: Sequence[Dim] | None) -> Shape:
    if shape is None:
        return None
    return tuple(None if dim is None or dim == -1 else int(dim) for dim in shape)


def _quantize_outputs(node: Node, quant: Quantization | None) -> None:
    lead = lead_tensor(node)
    for tensor in node.outputs:
        if quant is not None and tensor is node.outputs[0]:
            tensor.quant = quant
        elif lead is not None and is_quantized(lead) and tensor.dtype is lead.dtype:
            tensor.quant = quant or lead.quant
