"""Elementwise operators, reductions and normalisations, on what ONNX's own node tests leave out."""

import math

import numpy as np
import onnx
import pytest

from circlecheck.oracle.errors import CheckFailure, InputError
from circlecheck.oracle.numerics import acceptance
from suites.onnx.models import intervals, is_accepted, opened, parsed

INF, NAN = math.inf, math.nan
f16, f32, f64, i32, i64 = np.float16, np.float32, np.float64, np.int32, np.int64


def one_node(op, opset, *inputs, **attributes):
    """A model of one node whose operands are all inputs. ``None`` omits one."""
    domain, _, op_type = op.rpartition(".")
    names = ["" if x is None else f"x{index}" for index, x in enumerate(inputs)]
    outputs = ["y", "indices"] if op == "TopK" else ["y"]
    declared = [
        onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in zip(names, inputs, strict=True)
        if name
    ]
    node = onnx.helper.make_node(op_type, names, outputs, domain=domain, **attributes)
    graph = onnx.helper.make_graph([node], "g", declared, [onnx.ValueInfoProto(name=y) for y in outputs])
    imports = [onnx.helper.make_opsetid("", opset), onnx.helper.make_opsetid("com.microsoft", 1)]
    return opened(onnx.helper.make_model(graph, opset_imports=imports))


def bounds(op, opset, *inputs, **attributes):
    """The first output's interval, and its tensor."""
    model = one_node(op, opset, *inputs, **attributes)
    return intervals(model, *[x for x in inputs if x is not None])[0], model.graph.outputs[0]


def accepts(interval, tensor, values):
    values = np.asarray(values, tensor.dtype.numpy)
    with np.errstate(all="ignore"):
        return interval.shape == values.shape and acceptance.accepted(interval, values, tensor.dtype).all()


CUBE = np.log(f32([[[1, 3], [2, 2]]]))
ROW, PAIRS = f32([[1, 3]]), f32([[[1], [3], [10], [14]]])

#: The operator, its opset, operands and attributes, the right result, and what a likely fault gives.
WORKED_OUT = [
    ("Softmax", 11, [CUBE], {}, [[[1 / 8, 3 / 8], [2 / 8, 2 / 8]]], [[[1 / 3, 3 / 5], [2 / 3, 2 / 5]]]),
    ("Softmax", 13, [CUBE], {}, [[[1 / 4, 3 / 4], [1 / 2, 1 / 2]]], [[[1 / 8, 3 / 8], [2 / 8, 2 / 8]]]),
    ("Hardmax", 11, [CUBE], {}, [[[0, 1], [0, 0]]], [[[0, 1], [1, 0]]]),
    ("LogSoftmax", 9, [CUBE], {"axis": 0}, CUBE - math.log(8), 0 * CUBE),
    ("Clip", 9, [f32([-5, INF])], {"min": 0.0}, [0, np.finfo(f32).max], [0, INF]),
    ("Clip", 13, [f32([0, 9]), f32(5), f32(2)], {}, [2, 2], [5, 2]),
    ("Clip", 12, [i64([2**60 + 1, -3]), None, i64(2**61)], {}, [2**60 + 1, -3], [2**60, -3]),
    ("Cast", 13, [np.int16([200, -129])], {"to": onnx.TensorProto.INT8}, [-56, 127], [127, -128]),
    ("Cast", 21, [i32([9, -9])], {"to": onnx.TensorProto.INT4}, [-7, 7], [7, -8]),
    ("Cast", 13, [f32([-1.7, 2.5])], {"to": onnx.TensorProto.INT32}, [-1, 2], [-2, 2]),
    ("Div", 14, [i32([-11]), i32([3])], {}, [-3], [-4]),
    ("Mod", 13, [i32([-11]), i32([3])], {}, [1], [-2]),
    ("Pow", 15, [i64([3]), f32([39])], {}, [3**39], [int(3.0**39)]),
    ("Pow", 15, [i32([7]), f32([0.5])], {}, [2], [3]),
    ("Shrink", 9, [i32([-3, 1, 2**24 + 3])], {"lambd": 1.5, "bias": 2.0}, [-1, 0, 2**24 + 1], [-1, 0, 2**24]),
    ("ThresholdedRelu", 10, [f32([1, 1.5])], {}, [0, 1.5], [1, 1.5]),
    ("PRelu", 9, [i32([-2, 2]), i32([3])], {}, [-6, 2], [-6, 6]),
    ("ReduceSum", 11, [ROW], {"axes": [0]}, [[1, 3]], [[4]]),
    ("ReduceSum", 13, [ROW, i64([])], {}, [[4]], [[1, 3]]),
    ("ReduceSumSquare", 18, [ROW], {"noop_with_empty_axes": 1}, [[1, 9]], [[1, 3]]),
    ("ReduceMean", 13, [i32([-3, -4])], {"keepdims": 0}, -3, -4),
    ("ReduceLogSumExp", 13, [f32([200, 200])], {}, [200 + math.log(2)], [INF]),
    ("ArgMin", 12, [i32([1, 0, 0])], {"select_last_index": 1}, [2], [1]),
    ("TopK", 9, [f32([1, 3, 2])], {"k": 2}, [3, 2], [2, 3]),
    ("TopK", 11, [np.uint8([9, 0, 255]), i64([2])], {"largest": 0}, [0, 9], [255, 9]),
    ("LRN", 13, [f32([[[1], [2]]])], {"size": 2, "alpha": 2.0, "beta": 1.0}, [[[1 / 6], [0.4]]], [[[0.5], [1 / 3]]]),
    (
        "BatchNormalization",
        7,
        [f32([[[1, 3]]]), *[f32([each]) for each in ([1, 2], [0, 10], [0, 1], [3, 15])]],
        {"spatial": 0, "epsilon": 1.0},
        [[[0.5, 11]]],
        [[[0.5, 1.5]]],
    ),
    (
        "GroupNormalization",
        18,
        [PAIRS, f32([1, 10]), f32([0, 0])],
        {"num_groups": 2, "epsilon": 0.0},
        [[[-1], [1], [-10], [10]]],
        [[[-1], [10], [-1], [10]]],
    ),
    ("LayerNormalization", 17, [ROW, f32([1, 1])], {"epsilon": 3.0}, [[-0.5, 0.5]], [[-0.25, 0.25]]),
    ("SimplifiedLayerNormalization", 13, [ROW, f32([1, 2])], {"epsilon": 11.0}, [[0.25, 1.5]], [[-0.25, 0.5]]),
    (
        "com.microsoft.SkipLayerNormalization",
        13,
        [ROW, f32([[0, 1]]), f32([1, 1]), f32([0, 7]), f32([0, 1])],
        {"epsilon": 12.0},
        [[-0.5, 7.5]],
        [[-0.5, 1.5]],
    ),
    ("LpNormalization", 9, [f32([[0, 0], [-1, 3]])], {"p": 1}, [[0, 0], [-0.25, 0.75]], [[NAN, NAN], [-0.25, 0.75]]),
    ("com.microsoft.QuickGelu", 13, [f32([math.log(3) / 1.702])], {}, [0.75 * math.log(3) / 1.702], [0.4235]),
    ("com.microsoft.BiasGelu", 13, [f32([0]), f32([1])], {}, [0.8413447], [0.8411920]),
    ("com.microsoft.FastGelu", 13, [f32([0]), f32([1])], {}, [0.8411920], [0.8413447]),
    ("Affine", 9, [f32([2])], {"alpha": 3.0, "beta": 1.0}, [7], [9]),
    ("ImageScaler", 9, [f32([[[[2]], [[2]]]])], {"scale": 3.0, "bias": [1.0, 2.0]}, [[[[7]], [[8]]]], [[[[7]], [[7]]]]),
    ("DFT", 17, [f32([[[1], [2]]]), i64(4)], {"onesided": 1}, [[[3, 0], [1, -2], [-1, 0]]], [[[3, 0], [-1, 0]]]),
    ("HammingWindow", 17, [i64(2)], {}, [4 / 46, 1], [0.08, 1]),
]  # fmt: skip


@pytest.mark.parametrize(
    ("op", "opset", "inputs", "attributes", "right", "wrong"),
    WORKED_OUT,
    ids=[f"{op}-{opset}" for op, opset, *_ in WORKED_OUT],
)
def test_the_right_result_is_accepted_and_a_likely_fault_is_not(op, opset, inputs, attributes, right, wrong):
    inputs = [None if x is None else np.asarray(x) for x in inputs]
    interval, tensor = bounds(op, opset, *inputs, **attributes)
    assert accepts(interval, tensor, right), interval
    assert acceptance.determined(interval, tensor).all()
    assert not accepts(interval, tensor, wrong)


@pytest.mark.parametrize(
    ("op", "opset", "inputs", "attributes", "readings"),
    [
        ("Clip", 13, [f32([INF]), f32(0)], {}, ([INF], [np.finfo(f32).max])),
        ("ReduceMax", 13, [f32([NAN, 1])], {}, ([NAN], [1])),
        ("ReduceMean", 13, [f32([])], {}, ([NAN], [0])),
        ("Add", 14, [np.uint8([200]), np.uint8([100])], {}, ([44], [255])),
        ("Cast", 13, [f32([3e9])], {"to": onnx.TensorProto.INT32}, ([2**31 - 1], [-(2**31)])),
        ("BitShift", 11, [np.uint8([1]), np.uint8([8])], {"direction": "LEFT"}, ([0], [1])),
        ("TopK", 11, [f32([1, 3, 2]), i64([2])], {"sorted": 0}, ([3, 2], [2, 3])),
    ],
)
def test_what_is_disputed_goes_either_way_and_is_not_counted(op, opset, inputs, attributes, readings):
    interval, tensor = bounds(op, opset, *map(np.asarray, inputs), **attributes)
    assert all(accepts(interval, tensor, reading) for reading in readings)
    with np.errstate(all="ignore"):
        assert not acceptance.determined(interval, tensor).any()


def by_two_passes(x):
    mean = np.cumsum(x)[-1] / f32(x.size)
    return mean, np.cumsum((x - mean) ** 2)[-1] / f32(x.size)


def by_welford(x):
    mean = squares = f32(0)
    for count, value in enumerate(x, 1):
        step = value - mean
        mean += step / f32(count)
        squares += step * (value - mean)
    return mean, squares / f32(x.size)


def by_difference(x):
    mean = np.cumsum(x)[-1] / f32(x.size)
    return mean, np.cumsum(x * x)[-1] / f32(x.size) - mean * mean


@pytest.mark.parametrize("offset", [0, 3, 300])
@pytest.mark.parametrize("method", [by_two_passes, by_welford, by_difference])
def test_only_a_normalisation_whose_function_body_cancels_may_do_so(method, offset):
    x = f32(np.random.default_rng(0).normal(offset, 1, (1, 1, 64)))
    mean, variance = method(x.ravel())
    factor = 1 / np.sqrt(variance + f32(1e-5))
    folded = x * factor - mean * factor
    assert accepts(*bounds("LayerNormalization", 17, x, np.ones(64, f32)), folded)
    is_sound = method is not by_difference or offset < 300
    assert accepts(*bounds("InstanceNormalization", 17, x, f32([1]), f32([0])), folded) == is_sound


@pytest.mark.parametrize(
    ("op", "x", "parameters"),
    [
        ("InstanceNormalization", (1, 2, 224, 224), [f32([1, 1]), f32([0, 0])]),
        ("LayerNormalization", (4, 4096), [np.ones(4096, f32)]),
        ("RMSNormalization", (4, 4096), [np.ones(4096, f16)]),
    ],
)
def test_normalisations_are_determined_at_deployed_sizes(op, x, parameters):
    data = np.random.default_rng(0).normal(0.5, 1, x).astype(parameters[0].dtype)
    assert acceptance.determined(*bounds(op, 23, data, *parameters)).mean() > 0.95


def test_a_batch_norm_may_be_folded_into_the_convolution_before_it():
    text = """g (float[1, 2, 1] x) => (float y)
        <float[1, 2, 1] w = {0.7, -0.3}, float[1] s = {1.3}, float[1] b = {0.001},
         float[1] m = {400.1}, float[1] v = {0.3}>
    {
        c = Conv (x, w)
        y = BatchNormalization (c, s, b, m, v)
    }"""
    model, x = opened(parsed(text)), f32([[[1000.3], [1000.1]]])
    factor = f32(1.3) / np.sqrt(f32(0.3) + f32(1e-5))
    folded = (x.ravel() * (f32([0.7, -0.3]) * factor)).sum() + (f32(0.001) - f32(400.1) * factor)
    assert is_accepted(model, [x], [folded.reshape(1, 1, 1)])
    assert not is_accepted(model, [x], [folded.reshape(1, 1, 1) + f32(0.01)])


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "complaint"),
    [
        ("Softmax", [ROW], {"axis": 2}, "axis 2 is out of range"),
        ("ReduceMean", [ROW], {"axes": [-3]}, "axis -3 is out of range"),
        ("PRelu", [ROW, f32([[1], [2]])], {}, "does not broadcast"),
        ("Clip", [ROW, f32([1, 2])], {}, "min must be a scalar"),
        ("InstanceNormalization", [PAIRS, f32([1]), f32([1])], {}, "shapes must be equal"),
        ("BitShift", [np.uint8([1]), np.uint8([1])], {"direction": "UP"}, "LEFT or RIGHT"),
        ("LRN", [PAIRS], {"size": 0}, "size must be positive"),
    ],
)
def test_an_invalid_node_is_refused_with_its_cause(op, inputs, attributes, complaint):
    with pytest.raises((InputError, CheckFailure), match=complaint):
        one_node(op, 13, *inputs, **attributes)
