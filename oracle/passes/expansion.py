"""TENSOR_ITERATOR and GRU_CELL in terms of builtin operators."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from circlecheck.oracle.dialects.circle.iteration import trip_count
from circlecheck.oracle.errors import NotExportable
from circlecheck.oracle.ir import Graph, Node, Tensor
from circlecheck.oracle.ir.text import printable
from circlecheck.oracle.ops.ports import Concatenated, Merged, Sliced
from circlecheck.oracle.passes.block import Block
from circlecheck.oracle.passes.inference import infer_types

#: An iterator that would unroll to more nodes than this becomes a WHILE.
MAX_UNROLLED_NODES = 256


def expand_iterator(block: Block, node: Node) -> list[Tensor]:
    return _Iterator(node).emit(block)


def expand_gru(block: Block, node: Node) -> list[Tensor]:
    x, h, w, r, b = (*node.inputs, None)[:5]
    assert h
    size, clip = node.options["hidden_size"], node.options["clip"]

    def rows(tensor: Tensor | None, gate: int) -> Tensor | None:
        span = np.arange(gate * size, (gate + 1) * size)
        if tensor is None:
            return None
        if tensor.data is None:
            return block.op("GATHER", tensor, block.constant(span))
        return block.constant(tensor.data[span], tensor.dtype, tensor.quant)

    def affine(source: Tensor | None, weights: Tensor | None, gate: int, bias: int | None) -> Tensor:
        return block.op(
            "FULLY_CONNECTED", source, rows(weights, gate), None if bias is None else rows(b, bias)
        )

    def activated(function: str, gate: int, recurrent: Tensor) -> Tensor:
        argument = block.op("ADD", affine(x, w, gate, gate), recurrent)
        if clip:
            argument = block.op("MINIMUM", argument, block.constant(clip, argument.dtype))
            argument = block.op("MAXIMUM", argument, block.constant(-clip, argument.dtype))
        return block.op(function, argument)

    if any(tensor and tensor.quant for tensor in node.inputs):
        raise NotExportable(f"GRU_CELL node '{printable(node.name)}' is quantized")
    update, reset = (activated("LOGISTIC", gate, affine(h, r, gate, None)) for gate in (0, 1))
    if node.options["linear_before_reset"]:
        new = activated("TANH", 2, block.op("MUL", reset, affine(h, r, 2, 3)))
    else:
        new = activated("TANH", 2, affine(block.op("MUL", reset, h), r, 2, None))
    rest = block.op("SUB", block.constant(1, h.dtype), update)
    return [block.op("ADD", block.op("MUL", rest, new), block.op("MUL", update, h))]


class _Iterator:
    """Unrolls a short TENSOR_ITERATOR. A long or dynamic one runs once, which gives every result a first
    value of the right shape, and then in a WHILE."""

    def __init__(self, node: Node) -> None:
        self._body: Graph = node.options["body"]
        self._input_ports, self._output_ports = node.options["input_ports"], node.options["output_ports"]
        self._operands = [tensor for tensor in node.inputs if tensor]
        self._count = trip_count(node, [tensor.shape for tensor in self._operands])
        self._label = f"TENSOR_ITERATOR node '{printable(node.name)}'"

    def emit(self, block: Block) -> list[Tensor]:
        size = len(self._body.nodes) + len(self._operands) + 1
        has_state = any(tensor.variable for tensor in self._body.tensors())
        if self._count and (self._count * size <= MAX_UNROLLED_NODES or self._count == 1 or has_state):
            return self._unrolled(block, self._count)
        if has_state:
            raise NotExportable(f"{self._label} has state in its body, so its sliced axis must be static")
        return self._looped(block)

    def _length(self, block: Block, port: Sliced, tensor: Tensor) -> int | Tensor:
        if tensor.shape is None:
            raise NotExportable(f"{self._label} slices a tensor of unknown rank")
        length = tensor.shape[port.axis]
        if length is not None:
            return length
        return block.op("GATHER", block.op("SHAPE", tensor), block.constant(port.axis % len(tensor.shape)))

    def _step(self, block: Block, operands: Sequence[Tensor], iteration: int | Tensor) -> list[Tensor]:
        fed = []
        for port, tensor in zip(self._input_ports, operands, strict=True):
            if isinstance(port, Sliced):
                # A negative start counts from the end.
                terms = [(self._length(block, port, tensor), int(port.start < 0)), (iteration, port.stride)]
                positions = _linear(block, np.arange(port.part_size) + port.first, terms)
                tensor = block.op("GATHER", tensor, positions, axis=port.axis % len(tensor.shape or ()))
            fed.append(tensor)
        return block.inline(self._body, fed)

    def _next(self, operands: Sequence[Tensor], results: list[Tensor]) -> list[Tensor]:
        pairs = zip(self._input_ports, operands, strict=True)
        return [results[port.result] if isinstance(port, Merged) else tensor for port, tensor in pairs]

    def _joined(self, block: Block, port: Concatenated, pieces: list[Tensor]) -> Tensor:
        if any(piece.shape is None for piece in pieces):
            raise NotExportable(f"{self._label} concatenates a result of unknown rank")
        pieces = [
            piece if piece.shape else block.op("RESHAPE", piece, block.constant([1])) for piece in pieces
        ]
        if len(pieces) == 1:
            return pieces[0]
        axis = port.axis % len(pieces[0].shape or ())
        return block.op("CONCATENATION", *(pieces if port.stride > 0 else reversed(pieces)), axis=axis)

    def _unrolled(self, block: Block, count: int) -> list[Tensor]:
        operands, history = self._operands, []
        for iteration in range(count):
            history.append(self._step(block, operands, iteration))
            operands = self._next(operands, history[-1])
        return [
            self._joined(block, port, [results[port.result] for results in history])
            if isinstance(port, Concatenated)
            else history[port.iteration][port.result]
            for port in self._output_ports
        ]

    def _trips(self, block: Block) -> Tensor:
        if self._count:
            return block.constant(self._count)
        pairs = zip(self._input_ports, self._operands, strict=True)
        port, tensor = [pair for pair in pairs if isinstance(pair[0], Sliced)][-1]
        sign = 1 if port.stride > 0 else -1
        length = self._length(block, port, tensor), sign * ((port.end < 0) - (port.start < 0))
        span = _linear(block, sign * (port.end - port.start) + 1, [length])
        return span if port.part_size == 1 else block.op("FLOOR_DIV", span, block.constant(port.part_size))

    def _looped(self, block: Block) -> list[Tensor]:
        first = self._step(block, self._operands, 0)
        kept = [
            self._joined(block, port, [first[port.result]])
            if isinstance(port, Concatenated)
            else first[port.result]
            for port in self._output_ports
        ]
        # The loop carries the iteration, the trip count, the body's operands and the results so far.
        carried = [block.constant(1), self._trips(block), *self._next(self._operands, first), *kept]
        split = 2 + len(self._operands)

        def parameters(inner: Block) -> list[Tensor]:
            return [
                Tensor(inner.name("carried"), t.dtype, t.shape, t.quant, shape_hint=t.shape_hint)
                for t in carried
            ]

        test = Block(f"{block.stem}/cond")
        inputs = parameters(test)
        cond = Graph(inputs, [test.op("LESS", *inputs[:2])], test.nodes, test.stem)
        inner = Block(f"{block.stem}/body")
        inputs = parameters(inner)
        results = self._step(inner, inputs[2:split], inputs[0])
        outputs = [
            inner.op("ADD", inputs[0], inner.constant(1)),
            inputs[1],
            *self._next(inputs[2:split], results),
        ]
        for port, before in zip(self._output_ports, inputs[split:], strict=True):
            result = results[port.result]
            if isinstance(port, Concatenated):
                result = self._joined(inner, port, [before, result])
            elif port.iteration >= 0:
                is_due = inner.op("EQUAL", inputs[0], inner.constant(port.iteration))
                result = inner.op("SELECT_V2", is_due, result, before)
            outputs.append(result)
        # Runtimes overwrite a body's inputs and outputs in place, so no tensor may serve two positions.
        produced = {tensor for node in inner.nodes for tensor in node.outputs}
        for index, tensor in enumerate(outputs):
            if tensor is not inputs[index] and (tensor not in produced or tensor in outputs[:index]):
                outputs[index] = inner.copy(tensor)
        loop = Node(
            "WHILE",
            [*carried],
            parameters(block),
            {"cond_subgraph": cond, "body_subgraph": Graph(inputs, outputs, inner.nodes, inner.stem)},
        )
        # Inference finds which dimensions grow from trip to trip.
        (loop,) = infer_types(Graph([], [], [loop])).nodes
        block.nodes.append(loop)
        return loop.outputs[split:]


def _linear(block: Block, offset: Any, terms: Sequence[tuple[int | Tensor, int]]) -> Tensor:
    """``offset`` plus each term times its factor, as int32; a constant if no term is computed."""
    total = block.constant(offset + sum(term * factor for term, factor in terms if isinstance(term, int)))
    for term, factor in terms:
        if isinstance(term, Tensor) and factor:
            total = block.op(
                "ADD", term if factor == 1 else block.op("MUL", term, block.constant(factor)), total
            )
    return total
