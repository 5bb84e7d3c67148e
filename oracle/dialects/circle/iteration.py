"""OpenVINO's TensorIterator and GRUCell. No file holds them: ``passes.lowering`` rewrites them."""

from __future__ import annotations

import functools
from dataclasses import replace

import numpy as np

from circlecheck.oracle import limits
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import DType, Graph, Node, Shape, Tensor, shapes
from circlecheck.oracle.numerics import Interval, arithmetic, budgets, sums
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.options import OPAQUE, SUBGRAPH
from circlecheck.oracle.ops.ports import Concatenated, InputPort, IterValue, Merged, OutputPort, Sliced
from circlecheck.oracle.ops.record import InferSubgraph, define
from circlecheck.oracle.ops.rules import FLOATS, dims, operand, optional, require, same


def _ports(node: Node) -> tuple[Graph, tuple[InputPort, ...], tuple[OutputPort, ...]]:
    body, inputs, outputs = (node.options[name] for name in ("body", "input_ports", "output_ports"))
    for ports, kind, names in (
        (inputs, InputPort, "input_ports must list Sliced, Merged or Invariant"),
        (outputs, OutputPort, "output_ports must list IterValue or Concatenated"),
    ):
        require(isinstance(ports, list | tuple) and all(isinstance(port, kind) for port in ports), names)
    require(
        len(node.inputs) == len(inputs) == len(body.inputs),
        f"has {len(node.inputs)} operands, {len(inputs)} input ports and {len(body.inputs)} body inputs",
    )
    for port in (*inputs, *outputs):
        if isinstance(port, Merged | IterValue | Concatenated):
            require(0 <= port.result < len(body.outputs), f"its body has no output {port.result}")
        if isinstance(port, Sliced | Concatenated):
            require(port.stride and port.part_size > 0, "a port needs a stride and a positive part_size")
    return body, inputs, outputs


def trip_count(node: Node, operand_shapes: list[Shape]) -> int | None:
    """The number of iterations, if the shapes tell. The last sliced input decides."""
    _, inputs, outputs = _ports(node)
    sliced = [
        (port, None if shape is None else shape[shapes.normalize_axis(port.axis, len(shape))])
        for port, shape in zip(inputs, operand_shapes, strict=True)
        if isinstance(port, Sliced)
    ]
    if sliced:
        counts = [None if length is None else port.count(length) for port, length in sliced]
        if (count := counts[-1]) is None:
            return None
    else:
        joined = [port for port in outputs if isinstance(port, Concatenated)]
        require(joined, "needs a sliced input or a concatenated output to count its iterations")
        count = abs(joined[0].end - joined[0].start) // joined[0].part_size
    require(count, "needs at least one iteration")
    for port, length in sliced:
        if length is not None:
            port.begin(0, length)
            port.begin(count - 1, length)
    for output in outputs:
        if isinstance(output, IterValue):
            require(-1 <= output.iteration < count, f"has no iteration {output.iteration}, only {count}")
    return count


def _fed(node: Node) -> list[Tensor]:
    """What the body gets on the first iteration."""
    tensors = []
    for index, port in enumerate(_ports(node)[1]):
        tensor = replace(operand(node, index), data=None)
        if isinstance(port, Sliced) and tensor.shape is not None:
            axis = shapes.normalize_axis(port.axis, len(tensor.shape))
            tensor.shape = (*tensor.shape[:axis], port.part_size, *tensor.shape[axis + 1 :])
        tensors.append(tensor)
    return tensors


def _sources(node: Node) -> list[tuple[Tensor, Tensor]]:
    """Each of the body's inputs with everything that flows into it."""
    body, ports, _ = _ports(node)
    edges = list(zip(body.inputs, _fed(node), strict=True))
    return edges + [
        (parameter, body.outputs[port.result])
        for parameter, port in zip(body.inputs, ports, strict=True)
        if isinstance(port, Merged)
    ]


def _iterator_dtypes(node: Node) -> list[DType]:
    for parameter, source in _sources(node):
        require(
            parameter.dtype is source.dtype or DType.DYNAMIC in (parameter.dtype, source.dtype),
            f"its body's input '{parameter.name}' is {parameter.dtype}, but gets {source.dtype}",
        )
        require(
            parameter.quant == source.quant, f"its body's input '{parameter.name}' is quantized otherwise"
        )
    body, _, outputs = _ports(node)
    return [body.outputs[port.result].dtype for port in outputs]


def _iterator_shapes(node: Node) -> list[Shape]:
    body, _, outputs = _ports(node)
    for parameter, source in _sources(node):
        shapes.merge(parameter.shape, source.shape)
    count = trip_count(node, [tensor.shape for tensor in node.inputs if tensor])
    found = []
    for port in outputs:
        shape = body.outputs[port.result].shape
        if isinstance(port, Concatenated) and shape is not None:
            shape = shape or (1,)
            axis = shapes.normalize_axis(port.axis, len(shape))
            shape = (*shape[:axis], shapes.element_count((count, shape[axis])), *shape[axis + 1 :])
        found.append(shape)
    return found


def _bind(node: Node, infer: InferSubgraph) -> None:
    """Loosen the merged inputs' shapes until they cover what comes back to them."""
    body, ports, _ = _ports(node)
    fed = _fed(node)
    settled = False
    while not settled:
        node.options["body"] = inferred = infer(body, fed)
        settled = True
        for tensor, port in zip(fed, ports, strict=True):
            if isinstance(port, Merged):
                shape = shapes.generalize(tensor.shape, inferred.outputs[port.result].shape)
                settled, tensor.shape = settled and shape == tensor.shape, shape


@define(
    "TENSOR_ITERATOR",
    "inputs*",
    dtype=_iterator_dtypes,
    shape=_iterator_shapes,
    options={"body": SUBGRAPH, "input_ports": OPAQUE, "output_ports": OPAQUE},
    outputs=lambda node: len(_ports(node)[2]),
    quantized="stored",
    bind=_bind,
)
def tensor_iterator(ctx: Context, *operands: Interval) -> list[Interval]:
    body, inputs, outputs = _ports(ctx.node)
    count = trip_count(ctx.node, [x.shape for x in operands])
    assert count
    if count > limits.MAX_LOOP_TRIPS:
        raise NotEvaluable(f"it has more than {limits.MAX_LOOP_TRIPS:,} iterations")
    kept: list[list[Interval]] = [[] for _ in outputs]
    results: list[Interval] = []
    for iteration in range(count):
        fed = list(operands)
        for index, port in enumerate(inputs):
            if isinstance(port, Sliced):
                axis = port.axis % len(fed[index].shape)
                begin = port.begin(iteration, fed[index].shape[axis])
                fed[index] = fed[index][(slice(None),) * axis + (slice(begin, begin + port.part_size),)]
            elif isinstance(port, Merged) and iteration:
                fed[index] = results[port.result]
        results = ctx.machine.run_subgraph(body, fed)
        for output, pieces in zip(outputs, kept, strict=True):
            if isinstance(output, Concatenated) or output.iteration % count == iteration:
                pieces.append(results[output.result])
    return [
        _joined(port, pieces) if isinstance(port, Concatenated) else pieces[0]
        for port, pieces in zip(outputs, kept, strict=True)
    ]


def _joined(port: Concatenated, pieces: list[Interval]) -> Interval:
    require(len({piece.shape for piece in pieces}) == 1, "a concatenated output changes its shape")
    return Interval.combine(
        lambda *arrays: np.concatenate([np.atleast_1d(array) for array in arrays], port.axis),
        *(pieces if port.stride > 0 else reversed(pieces)),
    )


def _gru_shape(node: Node) -> Shape:
    size = node.options["hidden_size"]
    require(size > 0, f"hidden_size must be positive, not {size}")
    require(node.options["clip"] >= 0, "clip must not be negative")
    x, h, w, r = (dims(node, index, 2) for index in range(4))
    shapes.merge_dim(x[1], w[1], "the columns of x and w")
    shapes.merge_dim(w[0], 3 * size, "the rows of w and 3 * hidden_size")
    shapes.merge(r, (3 * size, size))
    shapes.merge_dim(h[1], size, "the columns of h and hidden_size")
    if optional(node, 4):
        gates = 3 + node.options["linear_before_reset"]
        shapes.merge_dim(dims(node, 4, 1)[0], gates * size, f"the length of b and {gates} * hidden_size")
    return shapes.merge_dim(x[0], h[0], "the batch sizes of x and h"), size


@define(
    "GRU_CELL",
    "x h w r b?",
    dtype=same(allow=FLOATS),
    shape=_gru_shape,
    options={"hidden_size": 0, "linear_before_reset": False, "clip": 0.0},
)
def gru_cell(
    ctx: Context,
    x: Interval,
    h: Interval,
    w: Interval,
    r: Interval,
    b: Interval | None,
    *,
    hidden_size: int,
    clip: float,
    linear_before_reset: bool,
) -> Interval:
    size, precision = hidden_size, ctx.precision

    def rows(tensor: Interval, gate: int) -> Interval:
        return tensor[gate * size : (gate + 1) * size]

    def affine(inputs: list[Interval], weights: list[Interval], gate: int) -> Interval:
        """One dot product over all inputs, so that the bound holds however a kernel groups the terms."""
        left, right = (Interval.combine(lambda *a: np.concatenate(a, 1), *side) for side in (inputs, weights))
        return sums.bilinear(
            lambda a, m: a @ m.T, left, right, b and rows(b, gate), left.shape[1] + 1, precision
        )

    def activated(name: str, argument: Interval) -> Interval:
        if clip:
            limit = arithmetic.rounded_once(arithmetic.constant(clip), precision)
            low, high = (arithmetic.clamp(argument, -float(c), float(c)) for c in (limit.lower, limit.upper))
            argument = arithmetic.clamp(argument, -clip, clip).hull(low).hull(high)
        function = np.tanh if name == "TANH" else lambda a: 1 / (1 + np.exp(-a))
        return budgets.elementary(name, function, argument, precision)

    times = functools.partial(arithmetic.multiply, precision=precision)
    update, reset = (activated("LOGISTIC", affine([x, h], [rows(w, i), rows(r, i)], i)) for i in (0, 1))
    if linear_before_reset:
        recurrent = times(reset, affine([h], [rows(r, 2)], 3))
        new = activated("TANH", arithmetic.add(affine([x], [rows(w, 2)], 2), recurrent, precision))
    else:
        new = activated("TANH", affine([x, times(reset, h)], [rows(w, 2), rows(r, 2)], 2))
    rest = arithmetic.subtract(arithmetic.constant(1.0), update, precision)
    state = arithmetic.add(times(rest, new), times(update, h), precision)
    # Kernels also compute it as new + update * (h - new), which rounds at the size of both.
    return state.widened(np.nan_to_num(2 * precision.unit * (new.magnitude() + h.magnitude()), posinf=0.0))
