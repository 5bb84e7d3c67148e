"""What must hold for the control-flow, custom, bit and StableHLO records on any operands and options."""

import contextlib
from dataclasses import replace

import numpy as np
import pytest

from circlecheck.oracle.errors import CheckFailure, NotEvaluable
from circlecheck.oracle.interpreter import Interpreter
from circlecheck.oracle.ir import DType, shapes
from circlecheck.oracle.numerics import Interval, acceptance
from circlecheck.oracle.ops.nodes import output_types
from circlecheck.strategies.recipes import RECIPES
from suites.oracle.control_helpers import generated

FAMILIES = ("control_flow", "custom", "bits", "spectral", "stablehlo")
TYPES = ("float32", "int32", "bool", "complex64")
NAMES = sorted(
    {
        r.name
        for r in RECIPES
        if r.function.__module__.rpartition(".")[2].startswith(FAMILIES) and r.kind.type_label in TYPES
    }
)
COUNT = 8


def evaluate(node, intervals):
    with np.errstate(all="ignore"):
        return Interpreter().evaluate(node, list(intervals))


def exact(node, arrays):
    return [
        Interval.of(np.asarray(array), tensor.dtype)
        for tensor, array in zip(node.inputs, arrays, strict=True)
    ]


def damaged(node, arrays, rng):
    """The node with one option or one operand changed at random."""
    options, inputs, arrays = dict(node.options), list(node.inputs), list(arrays)
    numbers = [
        n
        for n, v in options.items()
        if type(v) is int or (type(v) is tuple and all(type(each) is int for each in v))
    ]
    wild = int(rng.choice([0, 1, 2, 3, -1, -4, 7, 2**31, -(2**62)]))
    if numbers and rng.random() < 0.6:
        name = rng.choice(numbers)
        value = options[name]
        if type(value) is tuple:
            at = rng.integers(len(value) + 1)
            wild = (*value[:at], *[wild][: rng.integers(3)], *value[at + (rng.random() < 0.8) :])
        options[name] = wild
    elif inputs:
        at = rng.integers(len(inputs))
        shape = (
            tuple(rng.integers(4, size=rng.integers(4)).tolist())
            if rng.random() < 0.7
            else np.shape(arrays[at])
        )
        dtype = (
            inputs[at].dtype if rng.random() < 0.8 else rng.choice([DType.BOOL, DType.INT64, DType.FLOAT16])
        )
        arrays[at] = np.asarray(rng.integers(-1, 3, shape)).astype(dtype.numpy)
        inputs[at] = replace(inputs[at], dtype=dtype, shape=shape, data=None)
        if rng.random() < 0.1:
            del inputs[at], arrays[at]
    return replace(node, inputs=inputs, options=options), arrays


@pytest.mark.parametrize("op", NAMES)
def test_a_damaged_node_is_refused_or_gives_its_inferred_shapes(op, monkeypatch):
    monkeypatch.setattr("circlecheck.oracle.limits.MAX_LOOP_TRIPS", 50)
    rng = np.random.default_rng(0)
    for original, operands, _ in generated(op, COUNT, TYPES):
        for _ in range(6):
            node, arrays = damaged(original, operands, rng)
            with contextlib.suppress(CheckFailure, NotEvaluable):
                types = output_types(node)
                node.outputs = [
                    replace(t, dtype=d, shape=s) for t, (d, s) in zip(node.outputs, types, strict=True)
                ]
                results = evaluate(node, exact(node, arrays))
                assert all(
                    shapes.refines(x.shape, t.shape) for x, t in zip(results, node.outputs, strict=True)
                ), node


@pytest.mark.parametrize("op", NAMES)
def test_unknown_dimensions_and_ranks_only_lose_information(op):
    rng = np.random.default_rng(0)
    for node, _, _ in generated(op, COUNT, TYPES):
        vague = [
            replace(
                t,
                data=None,
                shape=tuple(d if rng.random() < 0.5 else None for d in t.shape)
                if rng.random() < 0.8
                else None,
            )
            for t in node.inputs
        ]
        for tensor, (dtype, shape) in zip(
            node.outputs, output_types(replace(node, inputs=vague)), strict=True
        ):
            assert dtype is tensor.dtype and shapes.refines(tensor.shape, shape), node


@pytest.mark.parametrize("op", NAMES)
@pytest.mark.filterwarnings("ignore:overflow encountered in cast")
def test_inexact_operands_cover_the_results_of_the_values_within(op):
    rng = np.random.default_rng(0)
    for node, arrays, _ in generated(op, COUNT, TYPES):
        near = [
            np.asarray(x * (1 + 1e-3 * rng.standard_normal(x.shape))).astype(x.dtype)
            if x.dtype.kind == "f"
            else x
            for x in map(np.asarray, arrays)
        ]
        wide = [
            a.hull(b) if a.is_float else a
            for a, b in zip(exact(node, arrays), exact(node, near), strict=True)
        ]
        with np.errstate(all="ignore"):
            for tensor, outer, inner in zip(
                node.outputs, evaluate(node, wide), evaluate(node, exact(node, near)), strict=True
            ):
                judged = acceptance.determined(inner, tensor)
                actual = acceptance.stored_value(inner, tensor.dtype)
                assert acceptance.accepted(outer, actual, tensor.dtype)[judged].all(), node
