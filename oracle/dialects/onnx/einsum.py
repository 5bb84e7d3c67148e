"""Einsum."""

from __future__ import annotations

import collections
import math
import re
from typing import NamedTuple

import numpy as np

from circlecheck.oracle.dialects.onnx.records import onnx_op
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import Array, Dim, Dims, Node, shapes
from circlecheck.oracle.numerics import Interval, integers
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.rules import dims, require
from circlecheck.oracle.semantics import contraction

_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")
#: NumPy names an axis by one of so many letters.
_MAX_LABELS = 52


class Equation(NamedTuple):
    """A label for each axis. Those that an ellipsis stands for are numbers, counted from the last."""

    operands: list[list[str]]
    result: list[str]
    sizes: dict[str, Dim]


def _labels(term: str, hidden: int) -> list[str]:
    match = _TERM.fullmatch(term)
    require(match, f"cannot read the term {term!r}")
    assert match is not None
    middle = [str(index) for index in reversed(range(hidden))] if match[2] else []
    return [*match[1], *middle, *match[3]]


def parsed(text: str, operands: list[Dims]) -> Equation:
    left, arrow, right = text.replace(" ", "").partition("->")
    terms = left.split(",")
    require(len(terms) == len(operands), f"its equation has {len(terms)} terms for {len(operands)} operands")
    labelled = []
    sizes: dict[str, int | None] = {}
    for term, shape in zip(terms, operands, strict=True):
        labels = _labels(term, len(shape) - len(term.replace("...", "")))
        require(len(labels) == len(shape), f"the term {term!r} does not fit a rank of {len(shape)}")
        own: dict[str, Dim] = {}
        for label, size in zip(labels, shape, strict=True):
            own[label] = shapes.merge_dim(own.get(label), size, "the sides of a diagonal")
        for label, size in own.items():
            (sizes[label],) = shapes.broadcast((sizes.get(label, 1),), (size,))
        labelled.append(labels)
    if not arrow:
        counts = collections.Counter(left)
        right = "..." + "".join(sorted(each for each in counts if each.isalpha() and counts[each] == 1))
    result = _labels(right, sum(label.isdigit() for label in sizes))
    require(len(set(result)) == len(result), "its result repeats a label")
    require(sizes.keys() >= set(result), "its result has a label that no operand has")
    return Equation(labelled, result, sizes)


def _shape(node: Node) -> Dims:
    equation = parsed(node.options["equation"], [dims(node, index) for index in range(len(node.inputs))])
    return tuple(equation.sizes[label] for label in equation.result)


@onnx_op("Einsum", shape=_shape)
def einsum(ctx: Context, *operands: Interval, equation: str) -> Interval:
    terms, result, sizes = parsed(equation, [each.shape for each in operands])
    if len(sizes) > _MAX_LABELS:
        raise NotEvaluable(f"more than {_MAX_LABELS} different axes")
    numbers = {label: index for index, label in enumerate(sizes)}
    summed = math.prod(size or 0 for label, size in sizes.items() if label not in result)
    # Finding an order of contraction costs more than a small sum does.
    is_large = summed * math.prod(ctx.shape) > 2**14

    def apply(*arrays: Array) -> Array:
        pairs = [
            (array, [numbers[label] for label in term]) for array, term in zip(arrays, terms, strict=True)
        ]
        arguments = [each for pair in pairs for each in pair]
        return np.asarray(np.einsum(*arguments, [numbers[label] for label in result], optimize=is_large))

    if len(operands) == 1 and len(result) == len(sizes):
        return operands[0].map(apply)
    if not operands[0].is_float:
        return integers.exactly(apply, ctx.dtype, *operands)
    return contraction.bounded(apply, operands, summed, ctx.precision)
