"""Tells from a quantized result whether a backend's fixed-point arithmetic rounds once or twice."""

from __future__ import annotations

from typing import Literal

import numpy as np

from circlecheck.oracle.cases.extract import Lookup
from circlecheck.oracle.interpreter import Interpreter
from circlecheck.oracle.ir import Array, Node
from circlecheck.oracle.numerics import Interval, acceptance
from circlecheck.oracle.ops import Settings, record_of
from circlecheck.oracle.ops.record import is_quantized

RoundingSeen = Literal["single", "double", "neither"]


def has_rounding_method(node: Node) -> bool:
    """Whether a node's bit-exact fixed-point result is defined."""
    record = record_of(node)
    return record is not None and record.bit_exact is not None and is_quantized(node.outputs[0])


def rounding_followed(node: Node, lookup: Lookup, actual: Array) -> RoundingSeen | None:
    """The method whose result this is; ``None`` if both give it."""
    tensor = node.outputs[0]
    with np.errstate(all="ignore"):
        values = {t: Interval.of(x, t.dtype) for t in node.inputs if t and (x := lookup(t)) is not None}
        single, double = (
            Interpreter(Settings(rounding=way)).step(node, values).get(tensor) for way in ("single", "double")
        )
    if single is None or double is None or single.shape != actual.shape:
        return None
    once, twice = (acceptance.accepted(each, actual, tensor.dtype).all() for each in (single, double))
    if once:
        return None if twice else "single"
    return "double" if twice else "neither"
