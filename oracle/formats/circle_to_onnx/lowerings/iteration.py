"""TENSOR_ITERATOR and GRU_CELL."""

from __future__ import annotations

from dataclasses import replace

from circlecheck.oracle.formats.circle_to_onnx.emitter import Emitter, lowering
from circlecheck.oracle.ir import Graph, Node, Tensor
from circlecheck.oracle.passes.block import Block
from circlecheck.oracle.passes.expansion import expand_iterator


@lowering("TENSOR_ITERATOR", stored=True)
def tensor_iterator(b: Emitter, node: Node, *operands: Tensor) -> list[str]:
    block = Block(node.name)
    inputs = [replace(tensor, data=None) for tensor in operands]
    outputs = expand_iterator(block, replace(node, inputs=[*inputs]))
    return b.inline(Graph(inputs, outputs, block.nodes), [b.stored(tensor) for tensor in operands])


@lowering("GRU_CELL")
def gru_cell(b: Emitter, node: Node, x: Tensor, h: Tensor, w: Tensor, r: Tensor, bias: Tensor | None) -> str:
    size, linear_before_reset = node.options["hidden_size"], node.options["linear_before_reset"]
    first = b.ints([0])

    def stacked(value: Tensor | str) -> str:
        """ONNX's GRU has a leading axis for the time step or the direction."""
        if isinstance(value, Tensor) and value.data is not None:
            return b.const(value.data[None], value.dtype)
        return b.op("Unsqueeze", value, first)

    biases = None
    if bias is not None:
        # ONNX has three biases for the input, then three for the state; only the last of those may be needed.
        places = [*range(3 * size), *[-1] * (2 * size)]
        places += range(3 * size, 4 * size) if linear_before_reset else [-1] * size
        padded = b.op("Concat", bias, b.like([0], bias), axis=0)
        biases = stacked(b.op("Gather", padded, b.ints(places)))
    _, state = b.ops(
        "GRU",
        2,
        *map(stacked, (x, w, r)),
        biases,
        None,
        stacked(h),
        hidden_size=size,
        linear_before_reset=int(linear_before_reset),
        clip=node.options["clip"] or None,
    )
    return b.op("Squeeze", state, first)
