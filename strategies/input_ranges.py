"""Works out which values a model expects in each input, by following ranges back from where they are needed."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from circlecheck.oracle.ir import Array, Graph, Node, Tensor
from circlecheck.oracle.ops.record import is_quantized
from circlecheck.oracle.ops.registry import record_of, traits_of
from circlecheck.oracle.ops.traits import Range

_PIXELS, _AUDIO = Range(0, 255), Range(-32768, 32767)
#: The raw data that a model expects if it divides by one of these.
_DIVISORS = {255: _PIXELS, 256: _PIXELS, 127.5: _PIXELS, 128: _PIXELS, 32767: _AUDIO, 32768: _AUDIO}
#: A model that subtracts constants in this range is centring pixels.
_PIXEL_MEANS = Range(90, 140)


class Ranges(NamedTuple):
    """Ranges of real values, each for the tensors that have one."""

    #: Outside this, some operator is not defined: an index, a divisor, a root.
    valid: dict[Tensor, Range]
    #: Outside this, the first quantizer clips.
    calibrated: dict[Tensor, Range]
    #: That of raw pixels or audio samples, which the model rescales.
    raw: dict[Tensor, Range]


class _Affine(NamedTuple):
    """A node whose result is ``scale * operand + offset``, with constant factors."""

    operand: Tensor
    scale: Array
    offset: Array


#: The ranges that a node itself asks of its operands.
_Demands = Callable[[Node, _Affine | None], Mapping[Tensor, Range]]


def expected_ranges(graph: Graph) -> Ranges:
    """The ranges that a graph's operators ask of its tensors, and so of its inputs."""
    with np.errstate(all="ignore"):
        return Ranges(*(_followed_back(graph, demands) for demands in (_valid, _calibrated, _raw)))


def representable(tensor: Tensor) -> Range:
    """The real values that every channel of a quantized tensor can hold."""
    assert tensor.quant
    scale, zero_point = tensor.quant.scale.astype(np.float64), tensor.quant.zero_point
    low, high = (scale * (float(limit) - zero_point) for limit in (tensor.dtype.min, tensor.dtype.max))
    return Range(float(low.max()), float(high.min()))


def _valid(node: Node, affine: _Affine | None) -> dict[Tensor, Range]:
    domain = traits_of(node.op).domain
    if domain is None:
        return {}
    return {tensor: wanted for index, wanted in domain(node).items() if (tensor := node.inputs[index])}


def _calibrated(node: Node, affine: _Affine | None) -> dict[Tensor, Range]:
    if not (traits_of(node.op).is_conversion and is_quantized(node.outputs[0])):
        return {}
    return dict.fromkeys(_carried(node), representable(node.outputs[0]))


def _raw(node: Node, affine: _Affine | None) -> dict[Tensor, Range]:
    # One constant, or one for each colour.
    if affine is None or max(affine.scale.size, affine.offset.size) > 4:
        return {}
    for divisor, data in _DIVISORS.items():
        if np.allclose(affine.scale * divisor, 1, rtol=0, atol=1e-5):
            return {affine.operand: data}
    if ((-affine.offset >= _PIXEL_MEANS.low) & (-affine.offset <= _PIXEL_MEANS.high)).all():
        return {affine.operand: _PIXELS} if affine.operand.dtype.is_float else {}
    return {}


def _followed_back(graph: Graph, demands: _Demands) -> dict[Tensor, Range]:
    """What all users ask of each tensor. Of two ranges that exclude each other, the later user's holds."""
    constants = _constants(graph)
    ranges: dict[Tensor, Range] = {}
    for node in reversed(graph.nodes):
        affine = _affine(node, constants)
        asked = [*demands(node, affine).items(), *_asked_by_subgraphs(node, demands)]
        computes = affine is not None or traits_of(node.op).is_conversion
        for result in node.outputs:
            # Only the first quantizer was calibrated on the input itself.
            is_later_quantizer = demands is _calibrated and computes and is_quantized(result)
            if result in ranges and not is_later_quantizer:
                asked += _passed_through(node, affine, ranges[result])
        for tensor, wanted in asked:
            known = ranges.get(tensor, wanted)
            ranges[tensor] = known.overlap(wanted) or known
    return ranges


def _asked_by_subgraphs(node: Node, demands: _Demands) -> Iterator[tuple[Tensor, Range]]:
    operands_of = traits_of(node.op).subgraph_operands
    if operands_of is None:
        return
    for subgraph in node.subgraphs():
        inner = _followed_back(subgraph, demands)
        for operand, parameter in zip(operands_of(node, subgraph), subgraph.inputs, strict=False):
            # A counter that indexes in the body must start low, not anywhere in its range.
            is_counter = traits_of(node.op).is_loop and parameter.dtype.is_integer and not parameter.shape
            if operand and parameter in inner and not is_counter:
                yield operand, inner[parameter]


def _passed_through(node: Node, affine: _Affine | None, wanted: Range) -> list[tuple[Tensor, Range]]:
    """Ranges of a node's operands that keep its result in a range."""
    if affine:
        ends = [(end - affine.offset) / affine.scale for end in wanted]
        low, high = float(np.minimum(*ends).max()), float(np.maximum(*ends).min())
        return [(affine.operand, Range(low, high))] if low <= high else []
    only_sign = wanted.low >= 0 and wanted.high == math.inf
    if only_sign and traits_of(node.op).arithmetic in ("add", "multiply", "divide"):
        x, y = node.inputs
        is_square = x is y and traits_of(node.op).arithmetic == "multiply"
        return [] if is_square else [(tensor, wanted) for tensor in (x, y) if tensor]
    return [(tensor, wanted) for tensor in _carried(node)]


def _carried(node: Node) -> list[Tensor]:
    """The operands within whose range a node's results lie."""
    record, traits = record_of(node), traits_of(node.op)
    if traits.is_conversion:
        return [tensor for tensor in node.inputs[:1] if tensor]
    if record is None or not (record.quantized == "moves" or traits.keeps_range):
        return []
    operands = enumerate(node.inputs)
    return [
        tensor for index, tensor in operands if tensor and index not in record.structural + record.integers
    ]


def _constants(graph: Graph) -> dict[Tensor, Tensor]:
    """For each constant, and for each result that is only a constant in another type, that constant."""
    found = {tensor: tensor for tensor in graph.tensors() if tensor.data is not None}
    for node in graph.nodes:
        if traits_of(node.op).is_conversion and node.inputs[0] in found:
            found[node.outputs[0]] = found[node.inputs[0]]
    return found


def _affine(node: Node, constants: Mapping[Tensor, Tensor]) -> _Affine | None:
    operation = traits_of(node.op).arithmetic
    if operation is None:
        return None
    x, y = node.inputs
    assert x and y
    if (x in constants) == (y in constants):
        return None
    operand, constant = (y, constants[x]) if x in constants else (x, constants[y])
    assert constant.data is not None
    value = (
        constant.quant.dequantize(constant.data) if constant.quant else constant.data.real.astype(np.float64)
    )
    one, zero = np.ones(()), np.zeros(())
    if value.size == 0 or not np.isfinite(value).all():
        return None
    if operation == "add":
        return _Affine(operand, one, value)
    if operation == "subtract":
        return _Affine(operand, one, -value) if operand is x else _Affine(operand, -one, value)
    if not value.all() or (operation == "divide" and operand is y):
        return None
    return _Affine(operand, value if operation == "multiply" else 1 / value, zero)
