"""The dtype and shape rules that follow from a schema."""

from __future__ import annotations

import functools
from collections.abc import Collection

import onnx
from onnx.defs import OpSchema

from circlecheck.oracle.dialects.onnx import groups, types
from circlecheck.oracle.dialects.onnx.attributes import attribute_proto, attribute_types
from circlecheck.oracle.errors import RuleViolation
from circlecheck.oracle.ir import DType, Node, Shape, Tensor
from circlecheck.oracle.ops.rules import agreed

#: Constants up to this size are shown to ONNX's inference: shapes may depend on them.
_SHAPE_SIZED = 64


def has_subgraphs(schema: OpSchema) -> bool:
    return any(each.type == OpSchema.AttrType.GRAPH for each in schema.attributes.values())


def output_count(schema: OpSchema, node: Node) -> int:
    return min(max(len(node.outputs), schema.min_output), schema.max_output)


def output_dtypes(schema: OpSchema, node: Node) -> list[DType]:
    """Check the operands against the type constraints, and give the types that follow."""
    if groups.is_group(node):
        return [groups.result_dtype(schema, node)]
    bound = bound_types(schema, node)
    is_settled = all(parameter in bound for parameter, _ in _results(schema)[: len(node.outputs)])
    if is_settled or not schema.has_type_and_shape_inference_function:
        return [_result_dtype(schema, index, tensor, bound) for index, tensor in enumerate(node.outputs)]
    return [dtype for dtype, _ in _inferred(schema, node)]


def _result_dtype(schema: OpSchema, index: int, result: Tensor, bound: dict[str, DType]) -> DType:
    """A result's type from the constraints alone; as it is declared where they leave a choice."""
    formal = _results(schema)
    parameter, allowed = formal[min(index, len(formal) - 1)]
    if is_omitted(result):
        return result.dtype
    if len(allowed) == 1:
        return types.CONSTRAINED.get(min(allowed), result.dtype)
    return bound.get(parameter, result.dtype)


@functools.cache
def _results(schema: OpSchema) -> list[tuple[str, Collection[str]]]:
    """Each result's type parameter and types. The schema copies these out of C++ whenever it is asked."""
    return [(each.type_str, each.types) for each in schema.outputs]


def output_shapes(schema: OpSchema, node: Node) -> list[Shape]:
    return [shape for _, shape in _inferred(schema, node)]


def bound_types(schema: OpSchema, node: Node) -> dict[str, DType]:
    """The type that each type parameter has in a node's operands, where they tell."""
    bound: dict[str, DType] = {}
    for parameter, (indices, allowed) in _constraints(schema).items():
        if -1 in indices:
            indices = (*indices[:-1], *range(len(schema.inputs) - 1, len(node.inputs)))
        dtype = agreed(node, indices, allowed)
        if dtype is not DType.DYNAMIC:
            bound[parameter] = dtype
    return bound


@functools.cache
def _constraints(schema: OpSchema) -> dict[str, tuple[tuple[int, ...], frozenset[DType]]]:
    """For each type parameter, the operands that share it (-1 for all that repeat) and its types."""
    found: dict[str, tuple[tuple[int, ...], frozenset[DType]]] = {}
    for index, operand in enumerate(schema.inputs):
        repeats = operand.option == OpSchema.FormalParameterOption.Variadic
        if repeats and not operand.is_homogeneous:
            continue
        allowed = {types.CONSTRAINED[each] for each in operand.types if each in types.CONSTRAINED}
        if not all(each.startswith("tensor") for each in operand.types):
            allowed.update(dtype.sequence for dtype in types.CODES)
        earlier = found[operand.type_str][0] if operand.type_str in found else ()
        found[operand.type_str] = (*earlier, -1 if repeats else index), frozenset(allowed)
    return found


def _inferred(schema: OpSchema, node: Node) -> list[tuple[DType, Shape]]:
    """The outputs as ONNX's own inference gives them; as they are declared where it cannot tell."""
    declared = [(tensor.dtype, tensor.shape) for tensor in node.outputs]
    operands = {f"x{index}": tensor for index, tensor in enumerate(node.inputs) if tensor is not None}
    if not schema.has_type_and_shape_inference_function:
        return declared
    if has_subgraphs(schema) or any(tensor.dtype not in types.CODES for tensor in operands.values()):
        return declared
    if groups.is_group(node):
        # ONNX knows only the float operator in its middle.
        for index in groups.data_operands(schema, node):
            operands[f"x{index}"] = Tensor("", DType.FLOAT32, operands[f"x{index}"].shape)
    proto = node_proto(schema, node)
    given = {name: types.type_proto(tensor.dtype, tensor.shape) for name, tensor in operands.items()}
    constants = {
        name: types.tensor_proto(name, tensor.data, tensor.dtype)
        for name, tensor in operands.items()
        if tensor.data is not None and tensor.data.size <= _SHAPE_SIZED
    }
    try:
        results = onnx.shape_inference.infer_node_outputs(schema, proto, given, constants)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, RuntimeError) as error:
        raise RuleViolation(str(error).partition("\n")[0]) from None
    return [
        types.dtype_and_shape(results[name]) if name in results else fallback
        for name, fallback in zip(proto.output, declared, strict=True)
    ]


def node_proto(schema: OpSchema, node: Node) -> onnx.NodeProto:
    proto = onnx.NodeProto(op_type=schema.name, domain=schema.domain)
    proto.input.extend("" if tensor is None else f"x{index}" for index, tensor in enumerate(node.inputs))
    proto.output.extend(
        "" if is_omitted(tensor) else f"y{index}" for index, tensor in enumerate(node.outputs)
    )
    for name, value in node.options.items():
        if value is not None and name in schema.attributes:
            proto.attribute.append(attribute_proto(name, value, attribute_types(schema)[name]))
    return proto


def is_omitted(output: Tensor) -> bool:
    """Whether an output only holds the place of an optional one that nobody wants."""
    return output.dtype is DType.VARIANT and not output.name
