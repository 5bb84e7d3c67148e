import numpy as np
import pytest

from circlecheck.oracle.builder import GraphBuilder
from circlecheck.oracle.errors import CheckFailure
from circlecheck.oracle.formats import read_model, write_model
from circlecheck.oracle.ir import DType, Graph, Node, Quantization, Tensor
from circlecheck.oracle.passes import PrecisionChanges, convert_precision, leftovers, validate
from suites.passes.support import accepts, counting_loop, dtypes_in, evaluate, gru_iterator, run_on

NARROW = {"int64": "int32", "float16": "float32"}


def ops(graph):
    return [node.op for node in graph.nodes]


def test_the_iterator_loses_float16_and_int64_inside_and_out():
    graph = gru_iterator()
    before = repr(graph)
    assert dtypes_in(graph.walk()[1]) == {"float16", "int64"}
    stepwise = convert_precision(convert_precision(graph, ("int64", "int32")), ("float16", "float32"))
    outer, body = stepwise.walk()
    assert {tensor.dtype.label for tensor in outer.tensors()} == {"float32"}
    assert dtypes_in(body) == {"float32", "int32"}
    assert repr(convert_precision(graph, NARROW)) == repr(stepwise)
    assert repr(graph) == before
    assert evaluate(stepwise, np.zeros((2, 1, 16)), np.ones((1, 128)))[0][:, 0, 0].tolist() == [0.5, 0.25]


def test_the_converted_iterator_gives_the_right_values(default_backend):
    rng = np.random.default_rng(0)
    w, r, b = (rng.normal(0, 0.1, shape).astype(np.float16) for shape in ((384, 16), (384, 128), 384))
    graph = convert_precision(gru_iterator((w, r, b)), NARROW)
    x, y = (rng.normal(size=shape).astype(np.float32) for shape in ((2, 1, 16), (1, 128)))
    outputs = run_on(default_backend, graph, [x, y])
    assert accepts(graph, [x, y], outputs)
    h = y.astype(np.float64)
    for step, actual in zip(x.astype(np.float64), outputs[0], strict=True):
        a = step @ w.T + b
        z, reset = np.split(1 / (1 + np.exp(-a[:, :256] - h @ r[:256].T)), 2, 1)
        h = (1 - z) * np.tanh(a[:, 256:] + (reset * h) @ r[256:].T) + z * h
        np.testing.assert_allclose(actual, h, atol=1e-5)


def test_a_cast_with_nothing_to_do_goes_and_the_output_keeps_its_name():
    g = GraphBuilder()
    graph = g.build(g.cast(g.relu(g.input("x", "float16", [2])), dtype="float32", name="y"))
    changes = PrecisionChanges()
    result = convert_precision(graph, NARROW, changes=changes)
    assert (ops(result), result.outputs[0].name, changes.casts_removed) == (["RELU"], "y", 1)


def converted_constant(values, source, target):
    g = GraphBuilder()
    constant = g.constant(np.array(values, DType.of(source).numpy), name="c")
    graph = g.build(g.reshape(constant, [-1]))
    changes = PrecisionChanges()
    data = convert_precision(graph, {source: target}, changes=changes).nodes[0].inputs[0].data
    np.testing.assert_array_equal(constant.data, np.array(values, constant.data.dtype))
    assert data.dtype == DType.of(target).numpy
    return data.astype(object).tolist(), sum(clamp.clamped for clamp in changes.clamps)


@pytest.mark.parametrize(
    ("values", "source", "target", "expected", "clamped"),
    [
        (
            [2**63 - 1, -(2**63), 2**31, 2**31 - 1, -7],
            "int64",
            "int32",
            [2**31 - 1, -(2**31), 2**31 - 1, 2**31 - 1, -7],
            3,
        ),
        ([2**64 - 1, 2**63 - 1], "uint64", "int64", [2**63 - 1] * 2, 1),
        ([2**32 - 1, 3], "uint32", "int32", [2**31 - 1, 3], 1),
        ([-5, 300], "int32", "uint8", [0, 255], 2),
        ([-5, 100], "int8", "uint64", [0, 100], 1),
        ([True, False], "bool", "uint8", [1, 0], 0),
        (
            [1e6, 65520, np.inf, -1e6, -np.inf, 1e-9],
            "float32",
            "float16",
            [65504] * 3 + [-65504] * 2 + [0],
            5,
        ),
        ([np.inf, -np.inf], "float16", "float32", [np.inf, -np.inf], 0),
        ([1e30, 2], "bfloat16", "float16", [65504, 2], 1),
        ([1e300 + 1j], "complex128", "complex64", [complex(DType.FLOAT32.max, 1)], 1),
    ],
)
def test_constants_clamp_at_both_ends(values, source, target, expected, clamped):
    assert converted_constant(values, source, target) == (expected, clamped)


def test_nan_stays_nan():
    (value,), clamped = converted_constant([np.nan], "float32", "float16")
    assert np.isnan(value) and not clamped


def test_a_slice_to_the_largest_int64_still_runs_to_the_end():
    g = GraphBuilder()
    begin, end, strides = (g.constant([value] * 4, "int64") for value in (0, 2**63 - 1, 1))
    graph = convert_precision(
        g.build(g.strided_slice(g.input("x", "float16", [5] * 4), begin, end, strides)), NARROW
    )
    assert graph.nodes[0].inputs[2].data.tolist() == [2**31 - 1] * 4
    assert graph.outputs[0].shape == (5, 5, 5, 5)


BOXES = np.array([[0, 0, 1, 1], [0, 0, 1, 1.1], [2, 2, 3, 3]], np.float32)
FUSED = {
    "CAST": (lambda g, x: [g.cast(x, dtype="int64")], "int64", "int32"),
    "SHAPE": (lambda g, x: [g.shape(x, out_type="int64")], "int64", "int32"),
    "ARG_MAX": (lambda g, x: [g.arg_max(x, g.constant(0, "int64"), output_type="int64")], "int64", "int32"),
    "ARG_MIN": (lambda g, x: [g.arg_min(x, 0, output_type="int32")], "int32", "int64"),
    "UNIQUE": (lambda g, x: g.unique(x, idx_out_type="int64"), "int64", "int32"),
    "WHERE": (lambda g, x: [g.where(x)], "int64", "int32"),
    "TOPK_V2": (lambda g, x: g.topk_v2(x, 2), "int32", "int64"),
    "BUCKETIZE": (lambda g, x: [g.bucketize(x, boundaries=(1, 2))], "int32", "int64"),
    "NON_MAX_SUPPRESSION_V4": (
        lambda g, x: g.non_max_suppression_v4(BOXES, x, 2, 0.5, -1.0),
        "int32",
        "int64",
    ),
    "NON_MAX_SUPPRESSION_V5": (
        lambda g, x: g.non_max_suppression_v5(BOXES, x, 2, 0.5, -1.0, 0.0),
        "int32",
        "int64",
    ),
}


@pytest.mark.parametrize("op", FUSED)
def test_the_type_is_fused_into_the_node_and_the_file_is_still_valid(op, default_backend):
    make, source, target = FUSED[op]
    g = GraphBuilder()
    graph = g.build(*make(g, g.input("x", "float32", [3])))
    result = convert_precision(graph, {source: target})
    assert ops(result) == [op]
    assert [t.dtype.label for t in result.outputs] == [
        t.dtype.label.replace(source, target) for t in graph.outputs
    ]
    validate(read_model(write_model(result, "tflite")))
    x = np.array([3, 0, 1.5], np.float32)
    outputs = run_on(default_backend, result, [x])
    if outputs is None:
        assert default_backend.info.format == "onnx" and op.startswith("NON_MAX")
        return
    assert accepts(result, [x], outputs)
    for actual, expected in zip(outputs, evaluate(graph, x), strict=True):
        np.testing.assert_array_equal(actual, expected)


def test_an_opaque_custom_operator_changes_its_declared_output():
    x, y = Tensor("x", DType.FLOAT16, (2,)), Tensor("y", DType.INT64, (2, 7))
    graph = Graph([x], [y], [Node("CUSTOM", [x], [y], {"custom_code": "Mine", "custom_options": b"\1"})])
    (node,) = convert_precision(graph, NARROW).nodes
    assert (node.inputs[0].dtype, node.outputs[0].dtype, node.outputs[0].shape) == (
        DType.FLOAT32,
        DType.INT32,
        (2, 7),
    )


def test_casts_surround_what_cannot_change():
    g = GraphBuilder()
    graph = g.build(g.bitcast(g.neg(g.input("x", "float32", [2])), dtype="int32"))
    result = convert_precision(graph, {"float32": "float64", "int32": "int64"})
    assert ops(result) == ["NEG", "CAST", "BITCAST", "CAST"]
    assert [each.reason for each in leftovers(result, [DType.FLOAT32, DType.INT32])] == [
        "fixed by BITCAST"
    ] * 2
    assert evaluate(result, [1, 2])[0].tolist() == evaluate(graph, [1, 2])[0].tolist()


def test_a_cast_to_bool_still_compares_with_zero():
    g = GraphBuilder()
    graph = convert_precision(g.build(g.cast(g.input("x", "int32", [3]), dtype="bool")), {"bool": "uint8"})
    assert graph.outputs[0].dtype is DType.UINT8
    assert evaluate(graph, [0, 5, 256])[0].tolist() == [0, 1, 1]


def test_an_empty_segment_keeps_the_limit_of_its_old_type():
    g = GraphBuilder()
    graph = g.build(g.unsorted_segment_max(g.input("x", "int32", [2]), [0, 0], 2))
    assert evaluate(convert_precision(graph, {"int32": "int64"}), [1, 2])[0].tolist() == [2, -(2**31)]


def test_a_loop_keeps_its_bool_condition():
    graph = convert_precision(counting_loop(), {"bool": "uint8"})
    assert graph.nodes[0].options["cond_subgraph"].outputs[0].dtype is DType.BOOL


def test_the_interface_can_be_kept():
    graph = counting_loop()
    result = convert_precision(graph, NARROW, keep_interface=True)
    assert repr(result.inputs + result.outputs) == repr(graph.inputs + graph.outputs)
    assert ops(result) == ["CAST", "WHILE", "CAST"]
    assert [(each.graph, each.reason) for each in leftovers(result, [DType.INT64])] == [
        (result, "interface")
    ] * 2
    assert evaluate(result, [1, 2], [1, 1])[0].tolist() == [12, 59]


def test_quantized_tensors_keep_their_type_but_a_small_int64_bias_narrows():
    def convert(bias):
        g, one = GraphBuilder(), Quantization(1.0)
        x, weights = g.input("x", "int16", [1, 2], one), g.constant([[1, 2]], "int8", one)
        y = g.fully_connected(x, weights, g.constant([bias], "int64", one), quantized_bias_type="int64")
        return convert_precision(g.build(y), {"int64": "int32", "int8": "int32"})

    assert dtypes_in(convert(5)) == {"int16", "int8", "int32"}
    assert convert(5).nodes[0].options["quantized_bias_type"] is DType.INT32
    assert [each.reason for each in leftovers(convert(2**31 - 1000), [DType.INT64])] == ["quantized"]


@pytest.mark.parametrize(
    ("pairs", "named"),
    [
        ({"float32": "int8"}, "float32 to int8"),
        ({"int64": "int32", "string": "int32"}, "string to int32"),
        ({"int32": "int4"}, "int32 to int4"),
        ({"int63": "int32"}, "int63"),
        ([("int64", "int32"), ("int64", "int16")], "both int32 and int16"),
        ({"float64": "float32", "float32": "float16"}, "which is to become float16"),
        ("int64:int32", "pairs"),
    ],
)
def test_an_unsupported_precision_is_named(pairs, named):
    with pytest.raises(CheckFailure, match=named):
        convert_precision(counting_loop(), pairs)
