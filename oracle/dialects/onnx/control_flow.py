"""Branches. The outer values that a subgraph captures are the node's last operands, and the subgraph's inputs."""

from __future__ import annotations

from dataclasses import replace

from circlecheck.oracle.dialects.onnx.records import onnx_op
from circlecheck.oracle.errors import CheckFailure
from circlecheck.oracle.ir import DType, Graph, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops import subgraphs
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.record import InferSubgraph
from circlecheck.oracle.ops.rules import operand
from circlecheck.oracle.ops.traits import declare, trailing_operands
from circlecheck.oracle.semantics import control

_BRANCHES = ("then_branch", "else_branch")

declare("onnx.If", is_control_flow=True, is_branch=True, is_inlined=True, subgraph_operands=trailing_operands)


def _branches(node: Node) -> list[Graph]:
    return [subgraphs.subgraph(node, option) for option in _BRANCHES]


def _dtypes(node: Node) -> list[DType]:
    subgraphs.require_single(operand(node, 0), DType.BOOL, "cond")
    then, otherwise = _branches(node)
    for graph in then, otherwise:
        subgraphs.match_types(subgraphs.operands(node, 1), "its captures", graph.inputs, "a branch's inputs")
    subgraphs.match_types(then.outputs, "then_branch's outputs", otherwise.outputs, "else_branch's")
    pairs = zip(then.outputs, otherwise.outputs, strict=True)
    return [b.dtype if a.dtype is DType.DYNAMIC else a.dtype for a, b in pairs]


def _shapes(node: Node) -> Shape | list[Shape]:
    then, otherwise = _branches(node)
    if not all(subgraphs.shapes_hold(graph, subgraphs.operands(node, 1)) for graph in (then, otherwise)):
        return None
    return [shapes.generalize(a.shape, b.shape) for a, b in zip(then.outputs, otherwise.outputs, strict=True)]


def _bind(node: Node, infer: InferSubgraph) -> None:
    """One branch need not fit the operands' shapes: exporters choose by those very shapes."""
    operands = subgraphs.operands(node, 1)
    has_failed = False
    for option, graph in zip(_BRANCHES, _branches(node), strict=True):
        try:
            node.options[option] = infer(graph, operands)
        except CheckFailure:
            if has_failed:
                raise
            has_failed = True
            node.options[option] = infer(graph, [replace(t, shape=None, data=None) for t in operands])


@onnx_op(
    "If",
    dtype=_dtypes,
    shape=_shapes,
    outputs=lambda node: len(_branches(node)[0].outputs),
    lead="captured",
    bind=_bind,
)
def if_(
    ctx: Context, cond: Interval, *captured: Interval, then_branch: Graph, else_branch: Graph
) -> list[Interval]:
    return control.branch(ctx.machine, cond, then_branch, else_branch, captured)
