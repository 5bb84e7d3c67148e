"""Recurrent operators: ONNX's own LSTM, RNN and GRU where they fit, and unrolled cells elsewhere.

State starts as zero and is not kept, so the export stands for a model's first call.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from circlecheck.oracle.dialects.circle.recurrent_layout import (
    GATES,
    Direction,
    bias_quantization,
    directions,
    time_axis,
)
from circlecheck.oracle.errors import NotExportable
from circlecheck.oracle.formats.circle_to_onnx.emitter import Emitter, Value, lowering
from circlecheck.oracle.ir import DType, Node, Tensor
from circlecheck.oracle.semantics.recurrent.cells import NORM_EPSILON

#: The order in which ONNX stacks an LSTM's gates.
_STACKED = ("input", "output", "forget", "cell")


def _dequantized(tensor: Tensor) -> Tensor:
    """A quantized constant or state as floats."""
    if tensor.quant is None or not tensor.dtype.is_integer or (tensor.data is None and not tensor.variable):
        return tensor
    data = None if tensor.data is None else tensor.quant.dequantize(tensor.data).astype(np.float32)
    return replace(tensor, dtype=DType.FLOAT32, quant=None, data=data)


class _Cell:
    """Emits one direction. Its inputs and its result are time-major."""

    def __init__(self, b: Emitter, node: Node, direction: Direction) -> None:
        self.b, self.node = b, node
        self.tensors, self.backward = dict(direction.tensors), direction.backward
        for name, tensor in direction.tensors.items():
            quant = bias_quantization(node, direction.tensors, name)
            if quant is not None and tensor.data is not None:
                self.tensors[name] = replace(tensor, quant=quant)
        self.axis = time_axis(node)
        self.like = self.tensors["input"]
        if any(
            t.dtype.is_integer and (t.quant is None or t.dtype is DType.UINT8) for t in self.tensors.values()
        ):
            raise NotExportable("its integers are not plainly quantized")
        # Left quantized, constants would make optimisers quantize values inside the cell that are floats.
        self.real = {name: _dequantized(tensor) for name, tensor in self.tensors.items()}

    def sequence(self, name: str) -> Value:
        b, x = self.b, self.tensors[name]
        if self.axis == 0:
            return x
        # Moved before it is dequantized, so that the cell's input is a DequantizeLinear like any other.
        stored = b.stored(x)
        moved = (
            b.op("Transpose", stored, perm=[1, 0, 2]) if self.axis else b.op("Unsqueeze", stored, b.ints([0]))
        )
        if x.quant is None or not x.dtype.is_integer:
            return moved
        if not x.quant.per_tensor:
            raise NotExportable("its input is quantized by channel")
        return b.op(
            "DequantizeLinear", moved, b.const(x.quant.scale[0]), b.const(x.quant.zero_point[0], x.dtype)
        )

    def restore(self, sequence: str) -> str:
        if self.axis is None:
            return self.b.op("Squeeze", sequence, self.b.ints([0]))
        return self.b.op("Transpose", sequence, perm=[1, 0, 2]) if self.axis else sequence

    def product(self, x: Value, name: str) -> str:
        weights = self.real[name]
        if self.b.rank(weights) == 1:
            return self.b.op("Mul", x, weights)
        return self.b.op("MatMul", x, self.b.transpose(weights, [1, 0]))

    def state(self, name: str, width: int) -> str:
        return self.b.reshape(self.real[name], [-1, width])

    def stack(self, values: Iterable[Value]) -> str:
        """Operands joined, with the leading axis that ONNX has for the direction."""
        return self.b.op("Unsqueeze", self.b.op("Concat", *values, axis=0), self.b.ints([0]))

    def is_native(self, *states: str) -> bool:
        return (
            self.like.dtype is DType.FLOAT32
            and self.node.options["activation"] == "TANH"
            and not self.backward
            and "aux_input" not in self.tensors
            and all(self.tensors[name].variable for name in states)
        )

    def unrolled(self, step: Callable[[Callable[[str], str]], str]) -> str:
        """``step(at)`` gives one time's output, where ``at(sequence)`` is that time's part of a sequence."""
        b = self.b
        length = 1 if self.axis is None else (self.like.shape or (None, None))[self.axis]
        if not length:
            raise NotExportable("unrolling needs a known number of time steps, above zero")
        outputs = {}
        for time in range(length)[:: -1 if self.backward else 1]:
            output = step(lambda sequence, time=time: b.op("Gather", sequence, b.ints(time), axis=0))  # type: ignore[misc]
            outputs[time] = b.op("Unsqueeze", output, b.ints([0]))
        return b.op("Concat", *(outputs[time] for time in range(length)), axis=0)

    def clip(self, x: str, limit: float) -> str:
        b = self.b
        return b.op("Clip", x, b.like(-limit, self.like), b.like(limit, self.like)) if limit > 0 else x

    def on_grid(self, x: str, tensor: Tensor) -> str:
        """The value once an integer cell has stored it like ``tensor``."""
        b, quant = self.b, tensor.quant
        if quant is None or not tensor.dtype.is_integer:
            return x
        scale, zero = b.const(quant.scale[0]), quant.zero_point[0]
        ends = (b.const(end - zero, DType.FLOAT32) for end in (tensor.dtype.min, tensor.dtype.max))
        return b.op("Mul", b.op("Clip", b.op("Round", b.op("Div", x, scale)), *ends), scale)


def _native_lstm(cell: _Cell) -> str:
    b, tensors = cell.b, cell.real
    cells = b.shape(tensors["input_to_forget_weights"])[0]
    weights, recurrent, biases = (
        [tensors[template.format(gate)] for gate in _STACKED]
        for template in ("input_to_{}_weights", "recurrent_to_{}_weights", "{}_gate_bias")
    )
    no_bias = b.like([0.0] * 4 * cells, cell.like)
    operands = cell.stack(weights), cell.stack(recurrent), cell.stack([*biases, no_bias])
    return b.op("Squeeze", b.op("LSTM", cell.sequence("input"), *operands, hidden_size=cells), b.ints([1]))


def _lstm(cell: _Cell) -> str:
    b, node, tensors = cell.b, cell.node, cell.real
    recurrent = b.shape(tensors["recurrent_to_forget_weights"])
    # The input, twelve gate operands and two states: nothing that ONNX's LSTM lacks.
    plain = len(tensors) == 15 and "input_gate_bias" in tensors and "input_to_input_weights" in tensors
    if (
        plain
        and len(recurrent) == 2
        and node.options["cell_clip"] <= 0
        and cell.is_native("output_state", "cell_state")
    ):
        return _native_lstm(cell)
    if cell.like.dtype.is_integer and (node.options["activation"] != "TANH" or len(node.intermediates) != 5):
        raise NotExportable("an integer LSTM needs the activation TANH and five intermediates")
    fed = {
        gate: b.op(
            "Sum",
            *(
                cell.product(cell.sequence(source), name)
                for source in ("input", "aux_input")
                if (name := f"{source}_to_{gate}_weights") in tensors
            ),
        )
        for gate in GATES
        if f"input_to_{gate}_weights" in tensors
    }
    hidden, memory = cell.state("output_state", recurrent[-1]), cell.state("cell_state", recurrent[0])

    def step(at: Callable[[str], str]) -> str:
        nonlocal hidden, memory

        def argument(gate: str) -> str:
            total = b.op("Add", at(fed[gate]), cell.product(hidden, f"recurrent_to_{gate}_weights"))
            if f"cell_to_{gate}_weights" in tensors:
                total = b.op("Add", total, cell.product(memory, f"cell_to_{gate}_weights"))
            bias, coefficients = tensors[f"{gate}_gate_bias"], tensors.get(f"{gate}_layer_norm_coefficients")
            if coefficients is None:
                return b.op("Add", total, bias)
            return b.op("LayerNormalization", total, coefficients, bias, epsilon=NORM_EPSILON)

        forget = b.op("Sigmoid", argument("forget"))
        admit = (
            b.op("Sigmoid", argument("input"))
            if "input" in fed
            else b.op("Sub", b.like(1, cell.like), forget)
        )
        added = b.op("Mul", admit, b.activation(argument("cell"), node))
        memory = cell.clip(b.op("Add", b.op("Mul", forget, memory), added), node.options["cell_clip"])
        memory = cell.on_grid(memory, cell.tensors["cell_state"])
        output = b.op("Mul", b.op("Sigmoid", argument("output")), b.activation(memory, node))
        if "projection_weights" in tensors:
            if cell.like.dtype.is_integer:
                output = cell.on_grid(output, node.intermediates[4])
            output = cell.product(output, "projection_weights")
            if "projection_bias" in tensors:
                output = b.op("Add", output, tensors["projection_bias"])
            output = cell.clip(output, node.options["proj_clip"])
        hidden = cell.on_grid(output, cell.tensors["output_state"])
        return hidden

    return cell.unrolled(step)


def _rnn(cell: _Cell) -> str:
    b, tensors = cell.b, cell.real
    width = b.shape(tensors["weights"])[0]
    if cell.is_native("hidden_state"):
        bias = cell.stack([tensors["bias"], b.like([0.0] * width, cell.like)])
        operands = cell.stack([tensors["weights"]]), cell.stack([tensors["recurrent_weights"]]), bias
        return b.op("Squeeze", b.op("RNN", cell.sequence("input"), *operands, hidden_size=width), b.ints([1]))
    fed = b.op("Add", cell.product(cell.sequence("input"), "weights"), tensors["bias"])
    if "aux_weights" in tensors:
        fed = b.op("Add", fed, cell.product(cell.sequence("aux_input"), "aux_weights"))
    hidden = cell.state("hidden_state", width)

    def step(at: Callable[[str], str]) -> str:
        nonlocal hidden
        hidden = b.activation(b.op("Add", at(fed), cell.product(hidden, "recurrent_weights")), cell.node)
        return hidden

    return cell.unrolled(step)


@lowering("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_LSTM")
@lowering("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN", "BIDIRECTIONAL_SEQUENCE_RNN")
def recurrent(b: Emitter, node: Node, *operands: Tensor) -> list[str]:
    if node.options.get("kernel_type") == "BASIC":
        return _basic_lstm(b, node, *operands[:5])
    cells = [_Cell(b, node, direction) for direction in directions(node)]
    results = [cell.restore((_lstm if node.op.endswith("LSTM") else _rnn)(cell)) for cell in cells]
    return [b.op("Concat", *results, axis=-1)] if len(results) > len(node.outputs) else results


def _basic_lstm(b: Emitter, node: Node, *operands: Tensor) -> list[str]:
    x, hidden, weights, bias, memory = operands
    if not x.dtype.is_float or node.options["activation"] != "TANH":
        raise NotExportable("the BASIC kernel is exported only in floats and with the activation TANH")
    joined = b.op("Concat", x, hidden, axis=1)
    gates = b.op("Gemm", joined, weights, bias, transB=1)
    admit, candidate, forget, emit = b.ops("Split", 4, gates, axis=1, num_outputs=4)
    added = b.op("Mul", b.op("Sigmoid", admit), b.op("Tanh", candidate))
    state = b.op("Add", b.op("Mul", b.op("Sigmoid", forget), memory), added)
    state = _Cell(b, node, Direction({"input": x}, False)).clip(state, node.options["cell_clip"])
    return [b.op("Mul", b.op("Sigmoid", emit), b.op("Tanh", state)), state, joined, gates]


@lowering("SVDF")
def svdf(
    b: Emitter, node: Node, x: Tensor, features: Tensor, times: Tensor, bias: Tensor | None, state: Tensor
) -> str:
    cell = _Cell(b, node, directions(node)[0])
    (filters, memory), rank = b.shape(times), node.options["rank"]
    latest = b.op("Unsqueeze", cell.on_grid(cell.product(x, "weights_feature"), state), b.ints([2]))
    older = b.op(
        "Slice",
        b.reshape(cell.real["state"], [-1, filters, memory]),
        b.ints([1]),
        b.ints([memory]),
        b.ints([2]),
    )
    terms = b.op("Mul", b.op("Concat", older, latest, axis=2), cell.real["weights_time"])
    total = b.op("ReduceSum", b.reshape(terms, [-1, filters // rank, rank * memory]), b.ints([2]), keepdims=0)
    return b.activation(b.op("Add", total, cell.real["bias"]) if bias else total, node)


@lowering("GRU")
def gru(
    b: Emitter,
    node: Node,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None,
    recurrent: Tensor,
    recurrent_bias: Tensor | None,
    state: Tensor,
) -> str:
    if node.options["activation"] not in ("NONE", "TANH"):
        raise NotExportable("a GRU is defined only with tanh")
    cell, width = _Cell(b, node, directions(node)[0]), b.shape(recurrent)[1]
    biases = cell.stack(each or b.like([0.0] * 3 * width, x) for each in (bias, recurrent_bias))
    operands = cell.stack([weights]), cell.stack([recurrent]), biases, None, b.reshape(state, [1, -1, width])
    sequence, last = b.ops("GRU", 2, x, *operands, hidden_size=width, linear_before_reset=1)
    return b.op("Squeeze", sequence, b.ints([1])) if node.options["return_sequences"] else last
