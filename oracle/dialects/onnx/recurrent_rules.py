"""The shapes and traits of RNN, GRU and LSTM."""

from __future__ import annotations

from dataclasses import replace

from circlecheck.oracle.dialects.onnx.pointwise import wanted_shapes
from circlecheck.oracle.ir import Dim, Dims, Node, Shape, Tensor, shapes
from circlecheck.oracle.ops.rules import dims, operand, optional, require
from circlecheck.oracle.ops.traits import declare

DYNAMIC_LSTM = "com.microsoft.DynamicQuantizeLSTM"
GATES = {"onnx.RNN": 1, "onnx.GRU": 3, "onnx.LSTM": 4, DYNAMIC_LSTM: 4}
_LENGTHS = 4


def time_axis(node: Node) -> int:
    return int(node.options.get("layout", 0))


def _weight_dims(node: Node, index: int) -> Dims:
    """[directions, gates * hidden, inputs]; integer weights are stored transposed."""
    directions, rows, columns = dims(node, index, 3)
    return (directions, columns, rows) if node.op == DYNAMIC_LSTM else (directions, rows, columns)


def result_shapes(node: Node) -> list[Shape]:
    layout = time_axis(node)
    require(layout in (0, 1), "layout must be 0 or 1")
    x = dims(node, 0, 3)
    time, batch, inputs = x[layout], x[1 - layout], x[2]
    directions = 2 if node.options["direction"] == "bidirectional" else 1
    hidden = shapes.merge_dim(
        _weight_dims(node, 2)[2], node.options["hidden_size"], "hidden_size and R's width"
    )
    require(hidden != 0, "has no hidden units")

    def times(count: int) -> Dim:
        return hidden and hidden * count

    state: Dims = (batch, directions, hidden) if layout else (directions, batch, hidden)
    gates = GATES[node.op]
    shapes.merge(_weight_dims(node, 1), (directions, times(gates), inputs))
    shapes.merge(_weight_dims(node, 2), (directions, times(gates), hidden))
    expected = (directions, times(2 * gates)), (batch,), state, state, (directions, times(3))
    for index, shape in enumerate(expected, 3):
        if tensor := optional(node, index):
            shapes.merge(tensor.shape, shape)
    sequence = (batch, time, directions, hidden) if layout else (time, directions, batch, hidden)
    return wanted_shapes(node, [sequence, state, state])


def _prefix(node: Node, steps: int) -> Node | None:
    """The node on its first steps, all of which every sequence then has."""
    axis, x = time_axis(node), operand(node, 0)
    if x.shape is None or (x.shape[axis] or steps + 1) <= steps:
        return None

    def cut(tensor: Tensor) -> Tensor:
        shape = tensor.shape and (*tensor.shape[:axis], steps, *tensor.shape[axis + 1 :])
        data = None if tensor.data is None else tensor.data.take(range(steps), axis)
        return replace(tensor, shape=shape, shape_hint=None, data=data)

    others = [None if index == _LENGTHS else tensor for index, tensor in enumerate(node.inputs)][1:]
    sequence, *states = node.outputs
    return replace(node, inputs=[cut(x), *others], outputs=[cut(sequence), *map(replace, states)])


def _restated_size(node: Node) -> dict[str, Dim]:
    return {"hidden_size": _weight_dims(node, 2)[2]} if node.options["hidden_size"] else {}


declare(
    " ".join(GATES),
    time_axis=time_axis,
    prefix=_prefix,
    helper_group="onnx.recurrent",
    flag_options=("layout", "input_forget", "linear_before_reset"),
    redundant_options=("hidden_size",),
    refit_options=_restated_size,
)
declare("onnx.LSTM onnx.GRU", mainstream=True)
