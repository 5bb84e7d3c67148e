"""Finds the near-ties of jumps: results that the least change of a real operand may change by much."""

from __future__ import annotations

import numpy as np

from circlecheck.oracle.cases.spread_band import THRESHOLD, is_real
from circlecheck.oracle.cases.spread_estimate import Runs, spread_of
from circlecheck.oracle.cases.spread_sampler import opened
from circlecheck.oracle.ir import Array, DType, Graph, Node, Tensor
from circlecheck.oracle.numerics import Interval, acceptance
from circlecheck.oracle.ops import Settings
from circlecheck.oracle.ops.registry import traits_of


def jumps(node: Node) -> bool:
    """Whether a node turns computed real numbers into indices or truth values, or has steps of its own."""
    if node.subgraphs() or not any(map(is_real, _computed(node))):
        return False
    traits = traits_of(node.op)
    if traits.jumps or (traits.jumps_if and traits.jumps_if(node)):
        return True
    if traits.gives_accumulators or traits.reads_only_shape:
        return False
    return any((t.dtype is DType.BOOL or t.dtype.is_integer) and not is_real(t) for t in node.outputs)


def operand_band(tensor: Tensor | None, runs: Runs, settings: Settings) -> Interval | None:
    """What the operand of a jump may be on a sound backend."""
    first = runs[0]
    if not (tensor and first and is_real(tensor)):
        return first
    if all(run and run.exact and np.array_equal(run.value, first.value) for run in runs):
        return first
    spread = spread_of(tensor, runs, settings)
    if spread is None:
        return opened(first, np.True_)
    band = spread.band(tensor, THRESHOLD * spread.each).undetermined_where(~spread.known)
    # An infinite mask stays what it is.
    keep = ~spread.known & np.logical_and.reduce([run.lower == first.upper for run in runs if run])
    return Interval.combine(lambda a, b: np.where(keep, a, b), first, band)


def near_ties(result: Interval, reached: Interval, tensor: Tensor) -> Array:
    """Where a result may jump, given all that it ``reached`` on the bands of its operands."""
    if reached.shape != result.shape:
        return np.asarray(True)
    return ~acceptance.determined(reached, tensor) if is_real(tensor) else reached.lower != reached.upper


def label_tensors(graph: Graph) -> set[Tensor]:
    """The plain integers that come from indices or truth values alone, such as an arg-max cast to a byte."""
    labels: set[Tensor] = set()
    for node in graph.nodes:
        operands = _computed(node)
        if jumps(node) or (operands and all(t in labels or not is_real(t) for t in operands)):
            labels.update(t for t in node.outputs if t.dtype.is_integer and t.quant is None)
    return labels


def _computed(node: Node) -> list[Tensor]:
    return [tensor for tensor in node.inputs if tensor and tensor.data is None]
