"""Where the file formats and their runtimes insist on a type, beyond what the operators' rules say."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from circlecheck.oracle.ir import DType, Graph, Model, Node, Tensor
from circlecheck.oracle.ir.dialects import dialect_of
from circlecheck.oracle.ops import record_of
from circlecheck.oracle.ops.record import is_quantized, onnx_dialect
from circlecheck.oracle.passes.rewriting import entries_of, graphs_of

#: The options that hold a subgraph whose result must stay bool.
_PREDICATES = ("cond_subgraph", "comparator_subgraph")

#: Operators that see their operands' bytes, or whose kernels take one set of types.
_FIXED_TYPES = {"BITCAST", "LSH_PROJECTION", "STABLEHLO_RNG_BIT_GENERATOR"}
_FIXED_TYPES |= {"HASHTABLE", "HASHTABLE_FIND", "HASHTABLE_IMPORT", "HASHTABLE_SIZE"}
#: Every kernel takes int32 for an axis, a size or an index. These take int64 too, at these operands.
_INT64_OPERANDS = {
    "ARG_MAX": (1,),
    "ARG_MIN": (1,),
    "BCQ_GATHER": (2,),
    "BROADCAST_ARGS": (0, 1),
    "BROADCAST_TO": (1,),
    "DYNAMIC_UPDATE_SLICE": (2,),
    "EXPAND_DIMS": (1,),
    "FILL": (0,),
    "GATHER": (1,),
    "GATHER_ND": (1,),
    "MIRROR_PAD": (1,),
    "ONE_HOT": (0,),
    "PAD": (1,),
    "PADV2": (1,),
    "REVERSE_SEQUENCE": (1,),
    "SLICE": (1, 2),
    "SPARSE_TO_DENSE": (0, 1),
    "SPLIT_V": (1,),
    "TILE": (1,),
}
#: Operands at which kernels want a truth value as bool, not as an integer.
_BOOL_OPERANDS = {
    **dict.fromkeys(("LOGICAL_AND", "LOGICAL_OR", "EQUAL", "NOT_EQUAL"), (0, 1)),
    **dict.fromkeys(("LOGICAL_NOT", "REDUCE_ALL", "REDUCE_ANY", "SELECT", "SELECT_V2", "IF"), (0,)),
}
#: Shape operands that their records do not list as integers.
_UNCHECKED_SHAPES = {("RESHAPE", 1), ("BROADCAST_ARGS", 0), ("BROADCAST_ARGS", 1)}
#: Outputs that count or index, and so are int32 or int64.
_INDEX_OUTPUTS = {
    **dict.fromkeys(("SHAPE", "ARG_MAX", "ARG_MIN", "WHERE", "BUCKETIZE", "MULTINOMIAL"), (0,)),
    **dict.fromkeys(("TOPK_V2", "UNIQUE"), (1,)),
    "NON_MAX_SUPPRESSION_V4": (0, 1),
    "NON_MAX_SUPPRESSION_V5": (0, 2),
}
_BIASED = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV")


def onnx_rules() -> Any:
    """What this module says of Circle's operators, for ONNX's."""
    return onnx_dialect().retyping


def is_onnx(node: Node) -> bool:
    return dialect_of(node.op) == "onnx"


def is_cast(node: Node) -> bool:
    """Whether the node only changes a type. Converters widen float16 weights with DEQUANTIZE."""
    tensors = (*node.inputs, *node.outputs)
    if node.op not in ("CAST", "DEQUANTIZE", "onnx.Cast") or any(map(is_quantized, tensors)):
        return False
    if is_onnx(node):
        return not node.unread and all(tensor and tensor.dtype.is_numeric for tensor in tensors)
    source = node.inputs[0]
    return source is not None and (node.op == "CAST" or source.dtype.is_float)


def fixed_ends(node: Node, option: str, subgraph: Graph) -> tuple[int, int]:
    """How many of the first inputs and outputs of a node's subgraph keep their types."""
    if is_onnx(node):
        return (
            (len(subgraph.inputs), len(subgraph.outputs))
            if has_fixed_types(node)
            else onnx_rules().fixed_ends(node)
        )
    return 0, len(subgraph.outputs) if option in _PREDICATES else 0


def has_fixed_types(node: Node) -> bool:
    """Whether none of the node's types may change. Nothing is known of an operator without a record."""
    if is_onnx(node):
        return bool(onnx_rules().has_fixed_types(node))
    if node.op == "CUSTOM" or node.subgraphs():
        return False
    return node.op in _FIXED_TYPES or record_of(node) is None


def takes_operand(node: Node, index: int, dtype: DType) -> bool:
    if is_onnx(node):
        return bool(onnx_rules().takes_operand(node, index, dtype))
    op, tensor = record_of(node), node.inputs[index]
    if tensor and tensor.dtype is DType.BOOL and index in _BOOL_OPERANDS.get(node.op, ()):
        return False
    is_index = op is not None and (index in op.integers or (node.op, index) in _UNCHECKED_SHAPES)
    if not is_index or dtype is DType.INT32:
        return True
    return dtype is DType.INT64 and index in _INT64_OPERANDS.get(node.op, ())


def gives_output(node: Node, index: int, dtype: DType) -> bool:
    if is_onnx(node):
        return bool(onnx_rules().gives_output(node, index, dtype))
    return index not in _INDEX_OUTPUTS.get(node.op, ()) or dtype in (DType.INT32, DType.INT64)


def empty_result(node: Node) -> tuple[str, Any] | None:
    """For a maximum or minimum that may have no elements: the type's limit, which it then gives, and the
    operator that restores that limit after the type has been widened."""
    operand = node.inputs[0] if node.inputs else None
    if operand is None or not (operand.dtype.is_float or operand.dtype.is_integer):
        return None
    is_empty = operand.dtype.is_integer and 0 in (operand.shape or ())
    if node.op == "UNSORTED_SEGMENT_MAX" or (node.op == "REDUCE_MAX" and is_empty):
        return "MAXIMUM", operand.dtype.min
    if node.op == "UNSORTED_SEGMENT_MIN" or (node.op == "REDUCE_MIN" and is_empty):
        return "MINIMUM", operand.dtype.max
    return None


def is_narrowable_bias(node: Node, tensor: Tensor) -> bool:
    """Whether this is the int64 bias of 16-bit activations, and no sum can overflow if it becomes int32.

    Kernels take both types, and accumulate in that of the bias.
    """
    if node.op not in _BIASED or tensor.dtype is not DType.INT64 or tensor.data is None:
        return False
    weights = node.inputs[1]
    if weights is None or weights.data is None or weights.data.ndim < 2:
        return False
    sizes = np.abs(weights.data.astype(np.float64))
    sizes = np.moveaxis(sizes, -1, 0) if node.op == "DEPTHWISE_CONV_2D" else sizes
    products = 2**15 * sizes.sum(tuple(range(1, sizes.ndim))).max(initial=0)
    return bool(products + np.abs(tensor.data.astype(np.float64)).max(initial=0) < 2**31)


class Leftover(NamedTuple):
    graph: Graph
    tensor: Tensor
    reason: str


def leftovers(subject: Graph | Model, dtypes: Collection[DType]) -> list[Leftover]:
    """Every tensor of one of the types, at any depth, with what ties it to its type."""
    found = []
    entries = entries_of(subject)
    for graph in graphs_of(subject):
        reasons: dict[Tensor | None, str] = {}
        for node in graph.nodes:
            if not is_cast(node) or node.outputs[0].dtype is DType.BOOL:
                tied = node.outputs if is_cast(node) else (*node.inputs, *node.outputs)
                for each in tied:
                    reasons.setdefault(each, f"fixed by {node.op}")
        if graph in entries:
            reasons.update(dict.fromkeys((*graph.inputs, *graph.outputs), "interface"))
        for tensor in graph.tensors():
            if tensor.dtype in dtypes:
                reason = "quantized" if is_quantized(tensor) else reasons.get(tensor, "interface")
                found.append(Leftover(graph, tensor, reason))
    return found
