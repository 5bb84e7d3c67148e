"""Decodes a recurrent node's operands into weights, and chooses the cells that a backend may use."""

from __future__ import annotations

from dataclasses import replace

from circlecheck.oracle.dialects.circle.recurrent_layout import (
    GATES,
    bias_quantization,
    intermediate_quantization,
)
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import DType, Quantization, Tensor
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.numerics.precision import QUANTIZED
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.semantics.quantization import dequantize
from circlecheck.oracle.semantics.recurrent.cells import Cell, Gate, Weights
from circlecheck.oracle.semantics.recurrent.integer import IntegerCell, Storage
from circlecheck.oracle.semantics.recurrent.steps import Lstm

_UNQUANTIZED_INTERMEDIATE = "an intermediate tensor has no quantization parameters"


class Operands:
    """One direction's operands, by name."""

    def __init__(self, ctx: Context, tensors: dict[str, Tensor]) -> None:
        self.tensors = tensors
        self._node = ctx.node
        stored = dict(zip(ctx.node.inputs, ctx.operands, strict=False))
        self.real = {
            name: _real(tensor, stored[tensor], bias_quantization(ctx.node, tensors, name) or tensor.quant)
            for name, tensor in tensors.items()
        }

    def storage(self, name: str) -> Storage:
        quant = self.tensors[name].quant
        assert quant is not None
        return Storage(quant, self.tensors[name].dtype)

    def weights(self, name: str) -> Weights:
        return Weights(
            self.real[name], self.storage(name).step if self.tensors[name].dtype.is_integer else None
        )

    def optional_weights(self, name: str) -> Weights | None:
        return self.weights(name) if name in self.tensors else None

    def lstm(self) -> Lstm:
        return Lstm(
            self._gate("input") if "input_to_input_weights" in self.tensors else None,
            self._gate("forget"),
            self._gate("cell"),
            self._gate("output"),
            self.optional_weights("projection_weights"),
            self.real.get("projection_bias"),
        )

    def _gate(self, name: str) -> Gate:
        norm, scale = self.optional_weights(f"{name}_layer_norm_coefficients"), None
        if norm and self.tensors["input"].dtype.is_integer:
            quant = intermediate_quantization(self._node, GATES.index(name))
            if quant is None:
                raise NotEvaluable(_UNQUANTIZED_INTERMEDIATE)
            scale = float(quant.scale.max())
        sources = [source for source in ("input", "aux_input") if source in self.tensors]
        return Gate(
            [self.optional_weights(f"{source}_to_{name}_weights") for source in sources],
            self.weights(f"recurrent_to_{name}_weights"),
            self.real.get(f"{name}_gate_bias"),
            self.optional_weights(f"cell_to_{name}_weights"),
            norm,
            scale,
        )


def float_cell(ctx: Context) -> Cell:
    options = ctx.node.options
    return Cell(
        ctx.precision,
        options["activation"],
        options.get("cell_clip", 0.0),
        options.get("proj_clip", 0.0),
        carry=ctx.machine.carry,
    )


def cells_for(ctx: Context, tensors: dict[str, Tensor]) -> list[Cell]:
    """A cell for each method that a backend may choose."""
    if not tensors["input"].dtype.is_float:
        if "cell_state" not in tensors or not all(tensor.dtype.is_integer for tensor in tensors.values()):
            raise NotEvaluable("with an integer input it has no agreed definition")
        return [_integer_cell(ctx, tensors)]
    if any(tensor.dtype is DType.UINT8 for tensor in tensors.values()):
        raise NotEvaluable("kernels read uint8 weights as int8, which their parameters do not say")
    cell = float_cell(ctx)
    if not any(tensor.dtype.is_integer for tensor in tensors.values()):
        return [cell]
    return [cell, replace(cell, grid="asymmetric" if ctx["asymmetric_quantize_inputs"] else "symmetric")]


def _integer_cell(ctx: Context, tensors: dict[str, Tensor]) -> IntegerCell:
    if len(ctx.node.intermediates) > 5:
        raise NotEvaluable("an LSTM with 8-bit gates has no agreed definition")
    if ctx["activation"] != "TANH":
        raise NotEvaluable("an integer LSTM is defined only with the activation TANH")
    output, memory = tensors["output_state"].quant, tensors["cell_state"].quant
    if not (output and memory and output.per_tensor and memory.per_tensor):
        raise NotEvaluable("the state of an integer LSTM needs per-tensor quantization parameters")
    hidden, projects = intermediate_quantization(ctx.node, len(GATES)), "projection_weights" in tensors
    if output != ctx.node.outputs[0].quant or (not projects and hidden not in (None, output)):
        raise NotEvaluable("the output and the output state are quantized differently")
    if hidden is None and (projects or any("layer_norm" in name for name in tensors)):
        raise NotEvaluable(_UNQUANTIZED_INTERMEDIATE)
    dtype = tensors["output_state"].dtype
    return IntegerCell(
        QUANTIZED,
        cell_clip=ctx["cell_clip"],
        projection_clip=ctx["proj_clip"],
        carry=ctx.machine.carry,
        memory=Storage(memory, tensors["cell_state"].dtype),
        hidden=Storage(hidden or output, dtype),
        output=Storage(output, dtype),
    )


def _real(tensor: Tensor, stored: Interval | None, quant: Quantization | None) -> Interval:
    assert stored is not None
    if tensor.dtype.is_float:
        return stored
    if quant is None:
        raise NotEvaluable(f"an operand of {tensor.dtype} has no quantization parameters")
    return dequantize(stored, quant)
