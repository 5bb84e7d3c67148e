"""Seeded inputs for a model that comes without any."""

from __future__ import annotations

import math

import numpy as np

from circlecheck.oracle.errors import InputError
from circlecheck.oracle.ir import Array, Graph, Tensor
from circlecheck.oracle.ir.text import printable
from circlecheck.oracle.ops.registry import named_operands, traits_of


def seeded_array(tensor: Tensor, rng: np.random.Generator) -> Array:
    """Plausible contents. Plain integers are 0 or 1, since they are mostly indices, lengths or counts."""
    shape = tensor.shape_hint or tuple(1 if size is None else size for size in tensor.shape or ())
    dtype = tensor.dtype
    if dtype.is_float or dtype.is_complex:
        # A lone number is mostly a factor or a length, which should not round to zero.
        low, high = (1, 2) if math.prod(shape) == 1 else (-1, 1)
        return np.asarray(rng.uniform(low, high, shape)).astype(dtype.numpy)
    if not dtype.is_numeric:
        raise InputError(f"input '{printable(tensor.name)}' is of type {dtype}, which backends cannot be fed")
    if dtype.is_integer and (tensor.quant is not None or dtype.bits <= 16):
        return np.asarray(rng.integers(dtype.min, dtype.max, shape, dtype.numpy, endpoint=True))
    return np.asarray(rng.integers(math.prod(shape) == 1, 2, shape)).astype(dtype.numpy)


def seeded_inputs(graph: Graph, seed: int) -> list[Array]:
    rng = np.random.default_rng(seed)
    sizes = _fed_shapes(graph)
    return [sizes[tensor] if tensor in sizes else seeded_array(tensor, rng) for tensor in graph.inputs]


def _fed_shapes(graph: Graph) -> dict[Tensor, Array]:
    """For an operand that spells out a result's shape, the shape that the result is declared with."""
    found = {}
    for node in graph.nodes:
        for tensor in named_operands(node, traits_of(node.op).shape_operand):
            shape = node.outputs[0].shape_hint or node.outputs[0].shape
            if shape and None not in shape and tensor.shape == (len(shape),):
                found[tensor] = np.array(shape, tensor.dtype.numpy)
    return found
