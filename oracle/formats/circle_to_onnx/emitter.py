"""Builds ONNX graphs on behalf of the lowerings."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import onnx
from onnx import AttributeProto, GraphProto, TensorProto

from circlecheck.oracle.errors import NotExportable
from circlecheck.oracle.ir import Array, DType, Graph, Node, Quantization, Tensor, shapes
from circlecheck.oracle.limits import MAX_INLINED_VALUES
from circlecheck.oracle.ops import OPS
from circlecheck.oracle.ops.record import is_quantized
from circlecheck.oracle.semantics.activations import CLAMPS

#: An ONNX value's name, a tensor of our graph, or an omitted operand.
Value = str | Tensor | None
_F = TypeVar("_F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Lowering:
    function: Callable[..., Any]
    stored: bool


LOWERINGS: dict[str, Lowering] = {}


def lowering(*ops: str, stored: bool = False) -> Callable[[_F], _F]:
    """Register ``function(b, node, *operands)``, which returns a value or a list of them.

    Operands are tensors, padded with ``None`` to the record's count. Quantized ones are dequantized
    when used, and the results are quantized, unless ``stored`` asks for the integers themselves.
    """

    def register(function: _F) -> _F:
        LOWERINGS.update(dict.fromkeys(ops, Lowering(function, stored)))
        return function

    return register


def onnx_type(dtype: DType) -> int:
    if dtype not in _TYPES:
        raise NotExportable(f"ONNX has no tensors of {dtype}")
    return _TYPES[dtype]


_TYPES = {dtype: onnx.helper.np_dtype_to_tensor_dtype(dtype.numpy) for dtype in DType if dtype.is_numeric}
_TYPES_BY_NUMPY = {dtype.numpy: code for dtype, code in _TYPES.items()}


class Emitter:
    """Appends nodes to one ``GraphProto``."""

    def __init__(self, proto: GraphProto, counter: Iterator[int] | None = None) -> None:
        self.proto = proto
        self._counter = counter or itertools.count()
        self._names: dict[Tensor, str] = {}
        self._dequantize = False

    def fresh(self) -> str:
        return f"v{next(self._counter)}"

    def op(self, op_type: str, /, *inputs: Value, **attributes: Any) -> str:
        """An ONNX node with one output. Attributes that are ``None`` are left out."""
        return self.ops(op_type, 1, *inputs, **attributes)[0]

    def ops(self, op_type: str, count: int, /, *inputs: Value, **attributes: Any) -> list[str]:
        """An ONNX node with ``count`` outputs."""
        names = [self.read(value) for value in inputs]
        while names and not names[-1]:
            names.pop()
        outputs = [self.fresh() for _ in range(count)]
        node = self.proto.node.add(op_type=op_type, input=names, output=outputs)
        for name, value in attributes.items():
            if isinstance(value, int):
                node.attribute.add(name=name, type=AttributeProto.INT, i=int(value))
            elif isinstance(value, list | tuple) and (not value or isinstance(value[0], int)):
                node.attribute.add(name=name, type=AttributeProto.INTS, ints=value)
            elif value is not None:
                node.attribute.append(onnx.helper.make_attribute(name, value))
        return outputs

    def const(self, values: Any, dtype: DType | None = None) -> str:
        array = np.asarray(values, dtype.numpy if dtype else None)
        if array.dtype not in _TYPES_BY_NUMPY:
            raise NotExportable(f"constants of {dtype or array.dtype} are not exported")
        name = self.fresh()
        code = _TYPES_BY_NUMPY[array.dtype]
        self.proto.initializer.add(name=name, data_type=code, dims=array.shape, raw_data=array.tobytes())
        return name

    def ints(self, values: Any) -> str:
        return self.const(values, DType.INT64)

    def like(self, values: Any, tensor: Tensor) -> str:
        """A constant of the type in which a tensor is computed."""
        return self.const(values, self.dtype(tensor))

    def dtype(self, tensor: Tensor) -> DType:
        """The type that ``read`` gives for a tensor."""
        return DType.FLOAT32 if self._dequantize and is_quantized(tensor) else tensor.dtype

    def cast(self, value: Value, dtype: DType) -> str:
        if isinstance(value, Tensor) and self.dtype(value) is dtype:
            return self.read(value)
        return self.op("Cast", value, to=onnx_type(dtype))

    def reshape(self, value: Value, shape: Sequence[int]) -> str:
        return self.op("Reshape", value, self.ints(shape), allowzero=1 if 0 in shape else None)

    def transpose(self, value: Value, perm: Sequence[int]) -> str:
        """A constant is transposed here and now, so that optimisers see plain weights."""
        if (
            isinstance(value, Tensor)
            and value.data is not None
            and not (value.quant and value.quant.block_size)
        ):
            quant, data = value.quant, value.data.transpose(perm)
            if quant is not None and not quant.per_tensor:
                quant = Quantization(quant.scale, quant.zero_point, list(perm).index(quant.axis))
            return self.read(replace(value, shape=data.shape, data=data, quant=quant))
        return self.op("Transpose", value, perm=list(perm))

    def activation(self, value: str, node: Node, activation: str | None = None) -> str:
        """Apply a node's fused activation, or the one named."""
        activation = activation or node.options["activation"]
        if activation == "NONE":
            return value
        dtype = self.dtype(node.outputs[0])
        if activation == "TANH" or (activation == "RELU" and dtype.is_float):
            return self.op(activation.capitalize(), value)
        if activation not in CLAMPS:
            raise NotExportable(f"the fused activation {activation} has no ONNX form")
        low, high = CLAMPS[activation]
        return self.op(
            "Clip", value, self.const(max(low, dtype.min), dtype), self.const(min(high, dtype.max), dtype)
        )

    def shape(self, tensor: Tensor) -> tuple[int, ...]:
        if not shapes.is_static(tensor.shape):
            raise NotExportable(f"the shape of '{tensor.name}' must be static")
        return tensor.shape  # type: ignore[return-value]

    def rank(self, tensor: Tensor) -> int:
        if tensor.shape is None:
            raise NotExportable(f"the rank of '{tensor.name}' must be known")
        return len(tensor.shape)

    def values(self, tensor: Tensor) -> Array:
        if tensor.data is None:
            raise NotExportable(f"'{tensor.name}' must be a constant")
        return tensor.data

    def read(self, value: Value) -> str:
        """A value's ONNX name. Each use of a quantized tensor gets its own DequantizeLinear, as in QDQ models."""
        if not isinstance(value, Tensor):
            return value or ""
        return self.dequantized(value) if self._dequantize and is_quantized(value) else self.stored(value)

    def stored(self, tensor: Tensor) -> str:
        if tensor not in self._names:
            if tensor.variable:
                # Right for the first call, which is all that an ONNX backend is given.
                zero = tensor.quant.zero_point.flat[0] if tensor.quant else 0
                self._names[tensor] = self.const(np.full(self.shape(tensor), zero), tensor.dtype)
            else:
                self._names[tensor] = self.const(self.values(tensor), tensor.dtype)
        return self._names[tensor]

    def dequantized(self, tensor: Tensor) -> str:
        if tensor.dtype is DType.INT64 and tensor.quant:
            # DequantizeLinear stops at 32 bits.
            return self.const(tensor.quant.dequantize(self.values(tensor)), DType.FLOAT32)
        return self._linear("DequantizeLinear", self.stored(tensor), tensor)

    def quantized(self, value: Value, tensor: Tensor) -> str:
        """Real values, quantized with a tensor's parameters."""
        if tensor.dtype.bits not in (8, 16):
            raise NotExportable(f"QuantizeLinear cannot give {tensor.dtype}")
        return self._linear("QuantizeLinear", self.read(value), tensor)

    def _linear(self, op_type: str, name: str, tensor: Tensor) -> str:
        quant = tensor.quant
        assert quant is not None
        shape: list[int] = []
        attributes = {}
        if quant.block_size:
            shape = list(self.shape(tensor))
            shape[quant.axis] = -1
            attributes = {"axis": quant.axis, "block_size": quant.block_size}
        elif not quant.per_tensor:
            shape, attributes = [-1], {"axis": quant.axis if self.rank(tensor) > 1 else 0}
        zero_point = self.const(quant.zero_point.reshape(shape), tensor.dtype)
        return self.op(op_type, name, self.const(quant.scale.reshape(shape)), zero_point, **attributes)

    def inline(self, graph: Graph, inputs: Sequence[str]) -> list[str]:
        """Emit a graph's nodes here. Inputs and results are stored values."""
        # Subgraphs that each call the next twice would grow without bound.
        if next(self._counter) > MAX_INLINED_VALUES:
            raise NotExportable(
                f"with its subgraphs inlined the model has over {MAX_INLINED_VALUES:,} values"
            )
        outer = self._names, self._dequantize
        self._names = dict(zip(graph.inputs, inputs, strict=True))
        for node in graph.nodes:
            self._lower(node)
        outputs = [self.stored(tensor) for tensor in graph.outputs]
        self._names, self._dequantize = outer
        return outputs

    def child(self) -> Emitter:
        """An emitter for the body of an If or a Loop. It may use this one's names."""
        return Emitter(GraphProto(name=self.fresh()), self._counter)

    def add_input(self, dtype: DType, shape: shapes.Shape, name: str | None = None) -> str:
        return _describe(self.proto.input.add(name=name or self.fresh()), dtype, shape)

    def add_output(self, value: str, dtype: DType, shape: shapes.Shape) -> str:
        """Outputs must be distinct and produced in this very graph; an Identity makes them so where needed."""
        if all(value not in node.output for node in reversed(self.proto.node)) or any(
            value == output.name for output in self.proto.output
        ):
            value = self.op("Identity", value)
        return _describe(self.proto.output.add(name=value), dtype, shape)

    def _lower(self, node: Node) -> None:
        found = LOWERINGS.get(node.op)
        if found is None:
            raise NotExportable(f"{node.op} has no ONNX form")
        op = OPS[node.op]
        self._dequantize = not found.stored
        omitted = [None] * (len(op.operands) - op.variadic - len(node.inputs))
        result = found.function(self, node, *node.inputs, *omitted)
        for tensor, value in zip(node.outputs, result if isinstance(result, list) else [result], strict=True):
            real = not found.stored and is_quantized(tensor)
            self._names[tensor] = self.quantized(value, tensor) if real else self.read(value)


def _describe(info: onnx.ValueInfoProto, dtype: DType, shape: shapes.Shape) -> str:
    tensor_type = info.type.tensor_type
    tensor_type.elem_type = onnx_type(dtype) if dtype is not DType.STRING else TensorProto.STRING
    if shape is not None:
        tensor_type.shape.SetInParent()
        for dim in shape:
            tensor_type.shape.dim.add(dim_value=dim)
    return str(info.name)
