"""How recurrent operators lay out their operands and their time steps."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from circlecheck.oracle.ir import Node, Quantization, Tensor
from circlecheck.oracle.ops.record import OPS

GATES = ("input", "forget", "cell", "output")
#: A normalized gate has 10 fractional bits.
_NORMALIZED = Quantization(2.0**-10)

_SEQUENCE_OPS = frozenset(
    f"{kind}DIRECTIONAL_SEQUENCE_{cell}" for kind in ("UNI", "BI") for cell in ("LSTM", "RNN")
)


class Direction(NamedTuple):
    """One pass over the sequence."""

    #: The operands that are present, by their names without ``fw_`` or ``bw_``.
    tensors: dict[str, Tensor]
    backward: bool


def directions(node: Node) -> list[Direction]:
    named = {name: t for name, t in zip(OPS[node.op].operands, node.inputs, strict=False) if t is not None}
    if not node.op.startswith("BI"):
        return [Direction(named, False)]
    forward, backward = (
        {name.removeprefix(own): tensor for name, tensor in named.items() if not name.startswith(other)}
        for own, other in (("fw_", "bw_"), ("bw_", "fw_"))
    )
    if "aux_input" in named and not any(name.startswith(("fw_aux", "bw_aux")) for name in named):
        # With no weights of its own, the auxiliary input is the backward cell's input.
        del forward["aux_input"]
        backward["input"] = backward.pop("aux_input")
    return [Direction(forward, False), Direction(backward, True)]


def intermediate_quantization(node: Node, index: int) -> Quantization | None:
    """That of an integer LSTM's gate sum, or after the four gates that of the state before its projection."""
    return node.intermediates[index].quant if index < len(node.intermediates) else None


def bias_quantization(node: Node, tensors: dict[str, Tensor], name: str) -> Quantization | None:
    """The scale at which an integer kernel adds the operand ``name``, whatever the file gives it.

    It is that of the products in the same accumulator; ``None`` for any operand but such a bias.
    """
    if not (name.endswith("bias") and tensors["input"].dtype.is_integer and tensors[name].dtype.is_integer):
        return None
    quants = {each: tensor.quant for each, tensor in tensors.items()}
    gate = name.removesuffix("_gate_bias")
    if name == "bias":
        x, weights = quants.get("state"), quants.get("weights_time")
    elif name == "projection_bias":
        x, weights = intermediate_quantization(node, len(GATES)), quants.get("projection_weights")
    elif f"{gate}_layer_norm_coefficients" in quants:
        x, weights = _NORMALIZED, quants[f"{gate}_layer_norm_coefficients"]
    else:
        x, weights = quants["input"], quants.get(f"input_to_{gate}_weights")
    if not (x and weights and x.per_tensor and weights.per_tensor):
        return None
    return Quantization(x.scale * weights.scale)


def time_axis(node: Node) -> int | None:
    """The time axis of a sequence operator's input and of every output; ``None`` for any other node."""
    if node.op == "GRU":
        return 0
    if node.op not in _SEQUENCE_OPS:
        return None
    return 0 if node.options["time_major"] else 1


def prefix(node: Node, steps: int) -> Node | None:
    """The same node on the first steps of its input; ``None`` unless it runs over more than that.

    The outputs and the sequence operands are new tensors: feed the latter with the original values, cut
    along ``time_axis``. Weights and state are shared with ``node``.
    """
    axis = time_axis(node)
    first = node.inputs[0] if axis is not None else None
    if axis is None or first is None or first.shape is None:
        return None
    length = first.shape[axis]
    if length is not None and length <= steps:
        return None

    def cut(tensor: Tensor) -> Tensor:
        shape, hint = (
            dims and (*dims[:axis], steps, *dims[axis + 1 :]) for dims in (tensor.shape, tensor.shape_hint)
        )
        data = None if tensor.data is None else tensor.data.take(range(steps), axis)
        return replace(tensor, shape=shape, shape_hint=hint, data=data)  # type: ignore[arg-type]

    named = list(zip(OPS[node.op].operands, node.inputs, strict=False))
    shorter = {tensor: cut(tensor) for name, tensor in named if tensor and name in ("input", "aux_input")}
    keeps_time = node.options.get("return_sequences", True)
    return replace(
        node,
        inputs=[tensor and shorter.get(tensor, tensor) for tensor in node.inputs],
        outputs=[cut(tensor) if keeps_time else replace(tensor) for tensor in node.outputs],
    )
