"""Branches as If, loops as Loop, and calls inlined."""

from __future__ import annotations

from collections.abc import Sequence

from onnx import GraphProto

from circlecheck.oracle.errors import NotExportable
from circlecheck.oracle.formats.circle_to_onnx.emitter import Emitter, lowering
from circlecheck.oracle.ir import DType, Graph, Node, Tensor
from circlecheck.oracle.ops import resources, subgraphs


def _check(node: Node, operands: Sequence[Tensor]) -> None:
    if resources.may_write(node):
        raise NotExportable("ONNX has no state for a subgraph to change")
    if not all(subgraphs.shapes_hold(graph, operands) for graph in node.subgraphs()):
        raise NotExportable("a subgraph's declared shapes do not cover its operands; infer the types first")


def _scalar(b: Emitter, value: str, tensor: Tensor) -> str:
    return value if tensor.shape == () else b.reshape(value, [])


def _branch(b: Emitter, graph: Graph, inputs: Sequence[str]) -> GraphProto:
    inner = b.child()
    for tensor, value in zip(graph.outputs, inner.inline(graph, inputs), strict=True):
        inner.add_output(value, tensor.dtype, tensor.shape)
    return inner.proto


@lowering("IF", stored=True)
def if_(b: Emitter, node: Node, condition: Tensor, *operands: Tensor) -> list[str]:
    _check(node, operands)
    inputs = list(map(b.stored, operands))
    then, otherwise = (_branch(b, node.options[f"{side}_subgraph"], inputs) for side in ("then", "else"))
    return b.ops("If", len(node.outputs), condition, then_branch=then, else_branch=otherwise)


@lowering("STABLEHLO_CASE", stored=True)
def case(b: Emitter, node: Node, index: Tensor, *operands: Tensor) -> list[str]:
    _check(node, operands)
    inputs, chosen, graphs = list(map(b.stored, operands)), b.stored(index), node.options["branch_subgraph"]
    # Built from the last branch outwards, which also takes every index out of range.
    rest = _branch(b, graphs[-1], inputs) if len(graphs) > 1 else None
    for number in reversed(range(len(graphs) - 1)):
        here = b.child() if number else b
        is_this = here.op("Equal", chosen, here.const(number, DType.INT32))
        then = _branch(b, graphs[number], inputs)
        results = here.ops("If", len(node.outputs), is_this, then_branch=then, else_branch=rest)
        if not number:
            return results
        for tensor, value in zip(node.outputs, results, strict=True):
            here.add_output(value, tensor.dtype, tensor.shape)
        rest = here.proto
    return b.inline(graphs[0], inputs)


@lowering("CALL", "STABLEHLO_COMPOSITE", stored=True)
def call(b: Emitter, node: Node, *operands: Tensor) -> list[str]:
    _check(node, operands)
    return b.inline(node.subgraphs()[0], list(map(b.stored, operands)))


@lowering("WHILE", "STABLEHLO_WHILE", stored=True)
def while_(b: Emitter, node: Node, *operands: Tensor) -> list[str]:
    """Loop tests its condition before the first trip, and then at the end of its body."""
    cond, body = node.options["cond_subgraph"], node.options["body_subgraph"]
    _check(node, operands)
    _check(node, body.outputs)

    def going(where: Emitter, carried: Sequence[str]) -> str:
        return _scalar(where, where.inline(cond, carried)[0], cond.outputs[0])

    inner = b.child()
    inner.add_input(DType.INT64, ())
    inner.add_input(DType.BOOL, ())
    results = inner.inline(body, [inner.add_input(tensor.dtype, tensor.shape) for tensor in body.inputs])
    inner.add_output(going(inner, results), DType.BOOL, ())
    for tensor, value in zip(body.inputs, results, strict=True):
        inner.add_output(value, tensor.dtype, tensor.shape)
    inputs = list(map(b.stored, operands))
    return b.ops("Loop", len(inputs), None, going(b, inputs), *inputs, body=inner.proto)
