"""Seeded inputs follow the model."""

import numpy as np
import pytest

from circlecheck import Checker
from circlecheck.backends.runtimes.raw_files import input_files
from circlecheck.oracle.builder import GraphBuilder
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.expectation import expect
from circlecheck.oracle.ir import DType, Quantization
from circlecheck.strategies.model_inputs import (
    clipping_notes,
    seeded_input_sets,
    seeded_inputs,
    usual_set_count,
)

#: Takes -200 to 310.
COARSE = Quantization(2.0, -28)
TABLE = np.ones((300, 2), np.float32)


def graph_of(build, dtype="float32", shape=(50, 40), quant=None):
    g = GraphBuilder()
    return g.build(build(g, g.input("x", dtype, shape, quant)))


def quantize(g, x, quant=COARSE):
    return g.quantize(x, dtype="int8", quant=quant)


def in_a_branch(g, x):
    branch = graph_of(lambda inner, ids: inner.gather(TABLE, ids), "int32")
    return g.op("IF", np.bool_(True), x, then_subgraph=branch, else_subgraph=branch)[0]


def with_negative_ids_wrapped(g, x):
    return g.gather(TABLE, g.select(g.less(x, 0), g.add(x, 300), x))


@pytest.mark.parametrize(
    ("build", "dtype", "low", "high"),
    [
        (lambda g, x: g.tanh(x), "float32", -1, 1),
        (quantize, "float32", -200, 310),
        (lambda g, x: quantize(g, g.transpose(g.reshape(x, [20, 100]), [1, 0])), "float32", -200, 310),
        (lambda g, x: quantize(g, g.sub(10.0, g.mul(x, 2.0))), "float32", -150, 105),
        (lambda g, x: quantize(g, g.dequantize(quantize(g, x)), Quantization(0.01)), "float32", -200, 310),
        (lambda g, x: g.sqrt(g.dequantize(quantize(g, x))), "float32", 0, 310),
        (lambda g, x: g.sub(g.div(x, 127.5), 1.0), "float32", 0, 255),
        (lambda g, x: g.mul(g.cast(x, dtype="float32"), 1 / 255), "int32", 0, 255),
        (lambda g, x: g.sub(x, 116.8), "float32", 0, 255),
        (lambda g, x: g.sqrt(g.sub(x, 5.0)), "float32", 5, 7),
        (lambda g, x: g.rsqrt(g.add(g.mean(g.mul(x, x), [1]), 1e-6)), "float32", -1, 1),
        (lambda g, x: g.gather(TABLE, g.reshape(x, [-1])), "int32", 0, 299),
        (lambda g, x: g.gather(TABLE, g.cast(x, dtype="int32")), "float32", 0, 299),
        (lambda g, x: g.embedding_lookup(g.reshape(g.add(x, 100), [-1]), TABLE), "int32", -100, 199),
        (lambda g, x: g.one_hot(x, 7, 1.0, 0.0), "int64", 0, 6),
        (with_negative_ids_wrapped, "int32", 0, 299),
        (in_a_branch, "int32", 0, 299),
    ],
)
def test_an_input_fills_the_range_that_the_model_expects(build, dtype, low, high):
    (x,) = seeded_inputs(graph_of(build, dtype), 0)
    margin = (high - low) / 50
    assert x.dtype == dtype
    assert low <= x.min() <= low + margin
    assert high - margin <= x.max() <= high


@pytest.mark.parametrize(
    ("build", "dtype", "quant"),
    [
        (lambda g, x: g.div(7, x), "int32", None),
        (lambda g, x: g.floor_mod(np.int8(7), x), "int8", None),
        (lambda g, x: g.log(g.reshape(x, [-1])), "float32", None),
        (lambda g, x: g.log(g.add(x, g.transpose(g.reshape(x, [40, 50]), [1, 0]))), "float32", None),
        (lambda g, x: g.pow(x, 0.3), "float32", None),
        (lambda g, x: g.rsqrt(x), "int8", COARSE),
        (lambda g, x: g.right_shift(np.int16(9), x), "int16", None),
    ],
)
def test_every_set_is_within_the_operators_domains(build, dtype, quant):
    graph = graph_of(build, dtype, quant=quant)
    for inputs in seeded_input_sets(graph, 3, 5):
        expectation = expect(Case.of(graph, inputs))
        assert not expectation.undefined
        assert np.isfinite(expectation.values[0][graph.outputs[0]].value).all()
        assert quant is None or (quant.dequantize(inputs[0]) > 0).all()


def test_sets_differ_and_begin_with_the_seeded_inputs():
    graph = graph_of(quantize)
    sets = [x for (x,) in seeded_input_sets(graph, 1, 7)]
    assert np.array_equal(sets[0], seeded_inputs(graph, 1)[0])
    assert len({x.tobytes() for x in sets}) == 7
    assert sets[2].std() < 0.6 * sets[0].std()
    assert all(x.min() >= -200 and x.max() <= 310 for x in sets)


@pytest.mark.parametrize(
    ("build", "shape", "expected"),
    [
        (lambda g, x: g.relu(x), (None, None, 3), (1, 32, 3)),
        (lambda g, x: g.relu(x), None, (2, 32)),
        (lambda g, x: g.batch_matmul(x, np.ones((7, 5), np.float32)), None, (2, 7)),
        (lambda g, x: g.max_pool_2d(x, filter_height=40, padding="VALID"), (1, None, 1, 1), (1, 64, 1, 1)),
    ],
)
def test_unknown_sizes_and_ranks_are_chosen_to_fit(build, shape, expected):
    assert seeded_inputs(graph_of(build, shape=shape), 0)[0].shape == expected


def test_a_files_own_sizes_are_kept_unless_they_cannot_work():
    def seeded_shape(kernel):
        graph = graph_of(
            lambda g, x: g.conv_2d(x, kernel, None, padding="VALID"), shape=(None, None, None, 1)
        )
        graph.inputs[0].shape_hint = (1, 1, 1, 1)
        return seeded_inputs(graph, 0)[0].shape

    assert seeded_shape(np.ones((1, 1, 1, 1), np.float32)) == (1, 1, 1, 1)
    assert min(seeded_shape(np.ones((1, 3, 3, 1), np.float32))[1:3]) >= 3


def test_strings_come_mostly_from_the_model_and_reach_a_backend():
    def lookup(g, x):
        table = g.hashtable(key_dtype="string", value_dtype="int64")
        g.hashtable_import(
            table, g.constant(np.array([b"cat", b"dog"], object), DType.STRING), np.int64([1, 2])
        )
        return g.hashtable_find(table, x, np.int64([-1]))

    for graph in (
        graph_of(lookup, "string", (40,)),
        graph_of(lambda g, x: g.gather(x, [3, 0]), "string", (40,)),
    ):
        with Checker("litert-builtin") as checker:
            assert checker.check(Case.of(graph, seeded_inputs(graph, 0))).verdict == "pass"
    words = set(seeded_inputs(graph_of(lookup, "string", (40,)), 0)[0])
    assert words > {b"cat", b"dog"}


def test_a_command_gets_strings_as_a_table():
    table = input_files([np.array([b"abc", b""], object)])["input_0.bin"]
    assert table == np.int32([2, 16, 19, 19]).tobytes() + b"abc"


def test_inputs_that_mostly_clip_are_noted():
    graph = graph_of(lambda g, x: quantize(g, g.reshape(x, [-1]), Quantization(1 / 128)), shape=(10,))
    (note,) = clipping_notes(graph, [np.linspace(0, 255, 10, dtype=np.float32)])
    assert "'x': 90% of its values clip at the first quantizer, which takes -1 to 0.9922" in note
    assert not clipping_notes(graph, [np.linspace(-1.1, 1.1, 10, dtype=np.float32)])


def test_quantized_inputs_at_their_limits_are_noted_unless_that_is_zero():
    graph = graph_of(lambda g, x: g.relu(x), "int8", (4,), Quantization(1 / 255, -128))
    (note,) = clipping_notes(graph, [np.int8([127, 127, 127, 3])])
    assert "75% of its values sit at the limits of int8" in note
    assert not clipping_notes(graph, [np.int8([-128, -128, -128, 3])])


@pytest.mark.parametrize(("shape", "count"), [((), 10), ((6,), 9), ((17,), 3), ((2048, 2048), 1)])
def test_tiny_inputs_get_more_sets_and_large_models_one(shape, count):
    g = GraphBuilder()
    assert usual_set_count(g.build(g.neg(g.input("x", "float32", shape)))) == count
