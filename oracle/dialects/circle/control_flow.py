"""Branches, loops and calls. Quantized tensors cross into a subgraph as their stored integers."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import DType, Graph, Node, Shape, shapes
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops import resources, subgraphs
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.options import SUBGRAPH, SUBGRAPHS, Choice
from circlecheck.oracle.ops.record import InferSubgraph, Op, define
from circlecheck.oracle.ops.rules import operand, require
from circlecheck.oracle.ops.subgraphs import match_types, operands, subgraph
from circlecheck.oracle.semantics import control

Branches = dict[str, Graph]


def _branching(
    name: str, selector: DType | None, branches: Callable[[Node], Branches], **record: object
) -> Op:
    """An operator that runs one of its subgraphs on its operands, after the selector if it has one."""
    start = 0 if selector is None else 1
    first = {None: "", DType.BOOL: "condition", DType.INT32: "index"}[selector]

    def leading(node: Node) -> tuple[str, Graph]:
        return next(iter(branches(node).items()))

    def dtype(node: Node) -> list[DType]:
        if selector:
            subgraphs.require_single(operand(node, 0), selector, first)
        leader, results = leading(node)[0], leading(node)[1].outputs
        for label, graph in branches(node).items():
            match_types(operands(node, start), "its data operands", graph.inputs, f"the inputs of {label}")
            match_types(results, f"the outputs of {leader}", graph.outputs, f"those of {label}")
        return [tensor.dtype for tensor in results]

    def shape(node: Node) -> Shape | list[Shape]:
        graphs = branches(node).values()
        if not all(subgraphs.shapes_hold(graph, operands(node, start)) for graph in graphs):
            return None
        each = [[tensor.shape for tensor in graph.outputs] for graph in graphs]
        return [functools.reduce(shapes.generalize, column) for column in zip(*each, strict=True)]

    def bind(node: Node, infer: InferSubgraph) -> None:
        bound = {graph: infer(graph, operands(node, start)) for graph in dict.fromkeys(node.subgraphs())}
        for option, value in node.options.items():
            if isinstance(value, Graph):
                node.options[option] = bound[value]
            elif isinstance(value, tuple):
                node.options[option] = tuple(bound[graph] for graph in value)

    return define(
        name,
        f"{first} inputs*",
        dtype=dtype,
        shape=shape,
        outputs=lambda node: len(leading(node)[1].outputs),
        lead="inputs",
        quantized="stored",
        bind=bind,
        **record,
    )


def _named(*options: str) -> Callable[[Node], Branches]:
    return lambda node: {option: subgraph(node, option) for option in options}


@_branching(
    "IF",
    DType.BOOL,
    _named("then_subgraph", "else_subgraph"),
    table="IfOptions",
    options={"then_subgraph": SUBGRAPH, "else_subgraph": SUBGRAPH},
)
def if_(
    ctx: Context, condition: Interval, *inputs: Interval, then_subgraph: Graph, else_subgraph: Graph
) -> list[Interval]:
    return control.branch(ctx.machine, condition, then_subgraph, else_subgraph, inputs)


def _cases(node: Node) -> Branches:
    graphs = node.options.get("branch_subgraph") or ()
    require(graphs, "needs at least one branch")
    return {f"branch {index}": graph for index, graph in enumerate(graphs)}


@_branching(
    "STABLEHLO_CASE",
    DType.INT32,
    _cases,
    table="StablehloCaseOptions",
    options={"branch_subgraph": SUBGRAPHS},
)
def case(
    ctx: Context, index: Interval, *inputs: Interval, branch_subgraph: Sequence[Graph]
) -> list[Interval]:
    count = len(branch_subgraph)
    value, low, high = control.single(index, "index")
    possible = (value, low, high, *range(max(low, 0), min(high, count)))
    # An index out of range takes the last branch.
    graphs = dict.fromkeys(branch_subgraph[i if 0 <= i < count else -1] for i in possible)
    return control.run_any(ctx.machine, list(graphs), inputs)


@_branching("CALL", None, _named("subgraph"), table="CallOptions", options={"subgraph": SUBGRAPH})
def call_(ctx: Context, *inputs: Interval, subgraph: Graph) -> list[Interval]:
    return control.enter(ctx.machine, subgraph, inputs)


@_branching(
    "STABLEHLO_COMPOSITE",
    None,
    _named("decomposition_subgraph"),
    table="StableHLOCompositeOptions",
    options={
        "composite_name": "",
        "composite_version": 0,
        "decomposition_subgraph": SUBGRAPH,
        "composite_attributes": b"",
        "composite_attributes_format": Choice("FLEXBUFFERS"),
    },
)
def composite(ctx: Context, *inputs: Interval, decomposition_subgraph: Graph) -> list[Interval]:
    return control.enter(ctx.machine, decomposition_subgraph, inputs)


def _no_results(node: Node) -> list[DType]:
    graph = subgraph(node, "init_subgraph")
    require(not graph.inputs and not graph.outputs, "init_subgraph must have no inputs and no outputs")
    return []


def _bind_initializer(node: Node, infer: InferSubgraph) -> None:
    node.options["init_subgraph"] = infer(subgraph(node, "init_subgraph"), [])


@define(
    "CALL_ONCE",
    "",
    dtype=_no_results,
    shape=lambda node: [],
    table="CallOnceOptions",
    options={"init_subgraph": SUBGRAPH},
    outputs=0,
    bind=_bind_initializer,
    stateful=True,
)
def call_once(ctx: Context, *, init_subgraph: Graph) -> list[Interval]:
    if init_subgraph not in ctx.machine.state:
        ctx.machine.state[init_subgraph] = True
        control.enter(ctx.machine, init_subgraph, [])
    elif ctx.machine.state[init_subgraph] is None:
        raise NotEvaluable("it may or may not have run before")
    return []


def _loop_dtypes(node: Node) -> list[DType]:
    cond, body = subgraph(node, "cond_subgraph"), subgraph(node, "body_subgraph")
    carried = operands(node)
    require(carried, "needs at least one operand")
    match_types(carried, "its operands", cond.inputs, "the inputs of cond_subgraph")
    match_types(carried, "its operands", body.inputs, "the inputs of body_subgraph")
    match_types(carried, "its operands", body.outputs, "the outputs of body_subgraph")
    require(len(cond.outputs) == 1, f"cond_subgraph must have 1 output, but has {len(cond.outputs)}")
    subgraphs.require_single(cond.outputs[0], DType.BOOL, "the output of cond_subgraph")
    return [tensor.dtype for tensor in cond.inputs]


def _loop_shapes(node: Node) -> Shape | list[Shape]:
    body, carried = subgraph(node, "body_subgraph"), operands(node)
    if not (subgraphs.shapes_hold(body, carried) and subgraphs.shapes_hold(body, body.outputs)):
        return None
    return [shapes.generalize(a.shape, b.shape) for a, b in zip(carried, body.outputs, strict=True)]


def _bind_loop(node: Node, infer: InferSubgraph) -> None:
    """Forget dimensions until the body keeps the shapes it is given. Each round forgets at least one."""
    carried = operands(node)
    while True:
        body = infer(subgraph(node, "body_subgraph"), carried)
        match_types(carried, "its operands", body.outputs, "the outputs of body_subgraph")
        if subgraphs.shapes_hold(body, body.outputs):
            break
        carried = [
            replace(
                tensor,
                shape=shapes.generalize(tensor.shape, result.shape),
                shape_hint=tensor.shape if shapes.is_static(tensor.shape) else tensor.shape_hint,  # type: ignore[arg-type]
            )
            for tensor, result in zip(carried, body.outputs, strict=True)
        ]
    node.options.update(body_subgraph=body, cond_subgraph=infer(subgraph(node, "cond_subgraph"), carried))


def _loop(name: str, table: str) -> Op:
    return define(
        name,
        "inputs*",
        dtype=_loop_dtypes,
        shape=_loop_shapes,
        table=table,
        options={"cond_subgraph": SUBGRAPH, "body_subgraph": SUBGRAPH},
        outputs=lambda node: len(node.inputs),
        quantized="stored",
        bind=_bind_loop,
    )


@_loop("WHILE", "WhileOptions")
@_loop("STABLEHLO_WHILE", "StablehloWhileOptions")
def while_(ctx: Context, *inputs: Interval, cond_subgraph: Graph, body_subgraph: Graph) -> list[Interval]:
    return control.loop(
        ctx.machine,
        list(inputs),
        condition=lambda carried: ctx.machine.run_subgraph(cond_subgraph, carried)[0],
        body=lambda carried: control.enter(ctx.machine, body_subgraph, carried),
        undefined=ctx.undefined,
        is_stuck=functools.partial(_is_stuck, ctx.node),
    )


def _is_stuck(node: Node, before: Sequence[Interval], after: Sequence[Interval]) -> bool:
    if resources.may_write(node):
        return False
    steering = _sources(node.options["cond_subgraph"], {0})
    while not (more := _sources(node.options["body_subgraph"], steering)) <= steering:
        steering |= more
    return all(
        np.array_equal(before[i].lower, after[i].lower) and np.array_equal(before[i].upper, after[i].upper)
        for i in steering
    )


def _sources(graph: Graph, outputs: set[int]) -> set[int]:
    """The inputs that some outputs depend on, by position."""
    needed = {graph.outputs[index] for index in outputs}
    for node in reversed(graph.nodes):
        if not needed.isdisjoint(node.outputs):
            needed.update(tensor for tensor in node.inputs if tensor)
    return {index for index, tensor in enumerate(graph.inputs) if tensor in needed}
