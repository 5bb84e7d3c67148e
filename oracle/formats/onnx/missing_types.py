"""Works out the types of results that neither a rule nor the file gives, from the nodes that read them.

Without a type, the result of an unknown operator could not be fetched, and nothing after it be judged.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from onnx.defs import OpSchema

from circlecheck.oracle.dialects.onnx.records import schema_at
from circlecheck.oracle.ir import DType, Graph, Tensor


def fill_missing_types(graph: Graph, declared: Sequence[DType]) -> bool:
    """Fill them in place, given the types that the graph declares for its outputs. Tells if any was found."""
    missing = [tensor for each in graph.walk() for tensor in each.tensors() if tensor.dtype is DType.DYNAMIC]
    if not missing:
        return False
    for tensor, dtype in zip(graph.outputs, declared, strict=True):
        if tensor.dtype is DType.DYNAMIC:
            tensor.dtype = dtype
    for node in reversed(list(graph.all_nodes())):
        if (schema := schema_at(node.op, node.version)) is None or node.subgraphs():
            continue
        sharing: dict[str, list[Tensor]] = defaultdict(list)
        for formal, tensor in (*_paired(schema.inputs, node.inputs), *_paired(schema.outputs, node.outputs)):
            sharing[formal.type_str].append(tensor)
        for tensors in sharing.values():
            known = next((t.dtype for t in tensors if t.dtype.is_numeric), DType.DYNAMIC)
            for tensor in tensors:
                if tensor.dtype is DType.DYNAMIC:
                    tensor.dtype = known
    return any(tensor.dtype is not DType.DYNAMIC for tensor in missing)


def _paired(
    formals: Sequence[OpSchema.FormalParameter], tensors: Iterable[Tensor | None]
) -> list[tuple[OpSchema.FormalParameter, Tensor]]:
    pairs = [(formals[min(index, len(formals) - 1)], t) for index, t in enumerate(tensors) if t and formals]
    return [(formal, tensor) for formal, tensor in pairs if formal.is_homogeneous]
