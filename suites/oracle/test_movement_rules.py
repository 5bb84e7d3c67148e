"""Type and shape rules of data movement, luci's virtual Out nodes among them."""

from dataclasses import replace

import numpy as np
import pytest

from circlecheck.oracle.builder import GraphBuilder
from circlecheck.oracle.errors import NodeValidationFailure
from circlecheck.oracle.ir import DType
from circlecheck.oracle.passes import infer_types
from circlecheck.oracle.passes.validation import validate

DATA_TYPES = ["float32", "float16", "int8", "uint8", "int64"]
MULTI_OUTPUT = {
    "SPLIT": lambda g, x: g.split(0, x, num_splits=3),
    "SPLIT_V": lambda g, x: g.split_v(x, [1, -1], 0, num_splits=2),
    "UNPACK": lambda g, x: g.unpack(x, num=6),
    "TOPK_V2": lambda g, x: g.topk_v2(x, 2),
    "UNIQUE": lambda g, x: g.unique(x),
    "UNIQUE int64": lambda g, x: g.unique(x, idx_out_type="int64"),
}


def types(tensors):
    return [tensor.dtype.label for tensor in tensors]


@pytest.mark.parametrize("dtype", DATA_TYPES)
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("SPLIT", [None] * 3),
        ("SPLIT_V", [None] * 2),
        ("UNPACK", [None] * 6),
        ("TOPK_V2", [None, "int32"]),
        ("UNIQUE", [None, "int32"]),
        ("UNIQUE int64", [None, "int64"]),
    ],
)
def test_each_output_is_typed_from_the_input_alone(name, expected, dtype):
    g = GraphBuilder()
    x = g.input("x", "dynamic", [6])
    graph = infer_types(g.build(*MULTI_OUTPUT[name](g, x)), [replace(x, dtype=DType.of(dtype))])
    assert types(graph.outputs) == [each or dtype for each in expected]


@pytest.mark.parametrize("name", MULTI_OUTPUT)
def test_a_last_output_of_another_type_is_named(name):
    g = GraphBuilder()
    graph = g.build(*MULTI_OUTPUT[name](g, g.input("x", "float32", [6])))
    right, graph.outputs[-1].dtype = graph.outputs[-1].dtype, DType.UINT8
    with pytest.raises(
        NodeValidationFailure, match=rf"{name.split()[0]} node .*gives {right}.*declared uint8"
    ):
        validate(graph)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_no_output_of_suppression_takes_the_type_of_the_boxes(dtype):
    g = GraphBuilder()
    operands = g.input("boxes", dtype, [5, 4]), g.input("scores", dtype, [5]), 3, 0.5, 0.0
    hard, soft = g.non_max_suppression_v4(*operands), g.non_max_suppression_v5(*operands, 0.5)
    assert types(hard) == ["int32", "int32"]
    assert types(soft) == ["int32", "float32", "int32"]
    assert [tensor.shape for tensor in soft] == [(3,), (3,), ()]


def test_the_operand_that_gives_the_type():
    g = GraphBuilder()
    value, row = np.int8(1), np.int8([1, 2])
    results = [
        g.fill([2], value),
        g.one_hot([0], 2, value, value),
        g.scatter_nd([[0], [1]], row, [3]),
        g.sparse_to_dense([0, 1], [3], row, value),
        g.gather(row, np.int64([0])),
        g.embedding_lookup([0], row[None]),
    ]
    assert types(results) == ["int8"] * 6
    fixed = [g.rank(row), g.shape(row), g.shape(row, out_type="int64"), g.where(row), g.bucketize(row)]
    assert types(fixed) == ["int32", "int32", "int64", "int64", "int32"]


def test_tf_lite_may_declare_narrow_top_k_indices():
    g = GraphBuilder()
    assert types(g.topk_v2(g.input("x", "float32", [4]), 2, dtype=["float32", "int16"])) == [
        "float32",
        "int16",
    ]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda g, x: g.concatenation(x, np.int32([[1, 2, 3]])), "float32 and int32"),
        (lambda g, x: g.pack(x, np.zeros((2, 3), np.int8), values_count=2), "float32 and int8"),
        (lambda g, x: g.padv2(x, [[0, 0], [1, 1]], np.int32(0)), "float32 and int32"),
        (lambda g, x: g.concatenation(), "at least one operand"),
        (lambda g, x: g.pack(values_count=0), "at least one operand"),
        (lambda g, x: g.pack(x, x, values_count=3), "values_count is 3"),
        (lambda g, x: g.gather(x, np.float32([0])), "indices must be of an integer type"),
        (lambda g, x: g.gather(x, [[0], [1]], axis=0, batch_dims=1), "batch_dims 1"),
        (lambda g, x: g.shape(x, out_type="float32"), "int32 or int64, not float32"),
        (lambda g, x: g.reshape(x, [4, -1]), "cannot reshape"),
        (lambda g, x: g.reshape(x, [-1, -1]), "one -1"),
        (lambda g, x: g.squeeze(x, squeeze_dims=[0]), "cannot squeeze"),
        (lambda g, x: g.transpose(x, [1, -1]), "twice"),
        (lambda g, x: g.slice(x, [0, 2], [1, 2]), "leave axis 1"),
        (lambda g, x: g.strided_slice(x, [0], [1], [0]), "stride is 0"),
        (lambda g, x: g.strided_slice(x, [2], [3], [1], shrink_axis_mask=1), "out of range"),
        (lambda g, x: g.strided_slice(x, [1], [2], [1], offset=True), "leaves an axis of 2"),
        (lambda g, x: g.split(1, x, num_splits=2), "2 does not divide"),
        (lambda g, x: g.split_v(x, [1, 1], 1, num_splits=2), "do not add up to 3"),
        (lambda g, x: g.pad(x, [[0, 0], [-1, 0]]), "0 or more"),
        (lambda g, x: g.mirror_pad(x, [[2, 0], [0, 0]]), "cannot REFLECT"),
        (lambda g, x: g.broadcast_to(x, [2, 1]), "cannot broadcast"),
        (lambda g, x: g.tile(x, [2**20, 2**20]), "exceeds the limits"),
        (lambda g, x: g.range(0, 5, -1), "never lead"),
        (lambda g, x: g.topk_v2(x, 4), "top 4 of 3"),
        (lambda g, x: g.segment_sum(x, [1, 0]), "sorted"),
    ],
)
def test_errors_name_the_cause(build, message):
    g = GraphBuilder()
    with pytest.raises(NodeValidationFailure, match=message):
        build(g, g.input("x", "float32", [2, 3]))


@pytest.mark.parametrize(
    ("build", "shape"),
    [
        (lambda g, x: g.reshape(x, [-1, 6]), (None, 6)),
        (lambda g, x: g.reshape(x, g.input("s", "int32", [3])), (None, None, None)),
        (lambda g, x: g.reshape(x, g.input("s", "int32", [None])), None),
        (lambda g, x: g.squeeze(x), None),
        (lambda g, x: g.concatenation(x, g.input("y", "float32", [5, None, 1]), axis=2), (5, 4, 7)),
        (lambda g, x: g.slice(x, g.input("begin", "int32", [3]), [2, -1, 3]), (2, None, 3)),
        (lambda g, x: g.strided_slice(x, [0, 1], [0, 0], [1, 2], ellipsis_mask=1, end_mask=2), (None, 4, 3)),
        (lambda g, x: g.gather(x, [[0, 1]], axis=1), (None, 1, 2, 6)),
        (lambda g, x: g.where(x), (None, 3)),
    ],
)
def test_partial_shapes_keep_what_is_known(build, shape):
    g = GraphBuilder()
    assert build(g, g.input("x", "float32", [None, 4, 6])).shape == shape


def test_a_shape_computed_in_the_graph_is_inferred():
    g = GraphBuilder()
    x = g.input("x", "float32", [2, 4, 6])
    batch = g.strided_slice(g.shape(x), [0], [1], [1], shrink_axis_mask=1)
    graph = g.build(g.reshape(x, g.pack(batch, -1, values_count=2)))
    assert infer_types(graph).outputs[0].shape == (2, 24)


def test_old_files_ask_for_a_scalar_with_a_zero():
    g = GraphBuilder()
    assert g.reshape(g.input("x", "float32", [1, 1]), new_shape=[0]).shape == ()
