"""``convert_precision`` and ``specialize_function`` on ONNX, through If, Loop and Scan."""

import numpy as np
import onnx
import pytest

from circlecheck.oracle.errors import CheckFailure, NodeValidationFailure
from circlecheck.oracle.formats import load_model, write_model
from circlecheck.oracle.ir import DType, Model
from circlecheck.oracle.passes import convert_precision, leftovers, specialize_function
from suites.onnx.models import opened, parsed, ramp, run_unoptimised

NESTED = """g (double[N, 2] x, int64 n, bool p) => (double[2] y, int64[M] counts, double[K] joined) {
    size = Constant <value = int64[1] {2}> ()
    zero = ConstantOfShape <value = double[1] {0.5}> (size)
    total = Scan <num_scan_inputs = 1, body = add (double[2] a, double[2] row) => (double[2] b) {
        b = Add (a, row)
    }> (zero, x)
    none = SequenceEmpty <dtype = 11> ()
    y, all, counts = Loop (n, "", total, none) <body = step (int64 i, bool go, double[2] s, seq(double) seen) =>
            (bool more, double[2] t, seq(double) longer, int64 count) {
        more = Identity (go)
        count = Add (i, n)
        real = Cast <to = 11> (count)
        t = If (p) <
            then_branch = up () => (double[2] u) { u = Add (s, real) },
            else_branch = down () => (double[2] d) { d = Sub (s, total) }
        >
        longer = SequenceInsert (seen, t)
    }>
    joined = ConcatFromSequence <axis = 0> (all)
}"""
INPUTS = ramp(3, 2, dtype=np.float64), np.array(2), np.array(True)
EXPECTED = [[11.5, 14.5], [2, 3], [8.5, 11.5, 11.5, 14.5]]


def checked(model):
    data = write_model(model, "onnx")
    onnx.checker.check_model(data, full_check=True)
    return data


@pytest.mark.parametrize("keep_interface", [False, True])
def test_types_change_at_every_depth_and_the_results_stay(keep_interface):
    pairs = {"float64": "float32", "int64": "int32"}
    model = convert_precision(opened(parsed(NESTED)), pairs, keep_interface=keep_interface)
    inputs = [
        array.astype(tensor.dtype.numpy) for array, tensor in zip(INPUTS, model.graph.inputs, strict=True)
    ]
    results = run_unoptimised(checked(model), *inputs)
    assert [x.tolist() for x in results] == EXPECTED
    assert [x.dtype.itemsize for x in results] == [8 if keep_interface else 4] * 3
    assert {each.reason for each in leftovers(model, [DType.FLOAT64])} <= {"interface"}
    adds = [node for node in model.graph.all_nodes() if node.op == "onnx.Add"]
    assert {node.outputs[0].dtype for node in adds} == {DType.FLOAT32, DType.INT32}
    again = convert_precision(model, pairs, keep_interface=keep_interface)
    assert write_model(again, "onnx") == write_model(model, "onnx")


def test_a_type_that_the_opset_lacks_is_refused():
    model = opened(parsed("g (float[2] x) => (float[2] y) { y = Add (x, x) }", 11))
    with pytest.raises(CheckFailure, match="opset 11 has no Cast for bfloat16"):
        convert_precision(model, {"float32": "bfloat16"})


def test_shapes_and_values_are_pinned_at_every_depth():
    graph = opened(parsed(NESTED.replace("[N, 2]", "[N, C]"))).graph
    pinned = specialize_function(graph, shapes=[(3, 2), (), ()], values=[None, 2, None])
    (scan,) = (node for node in pinned.nodes if node.op == "onnx.Scan")
    assert scan.options["body"].inputs[1].shape == (2,)
    results = run_unoptimised(write_model(Model(pinned), "onnx"), INPUTS[0], np.array(9), INPUTS[2])
    assert [x.tolist() for x in results] == EXPECTED
    with pytest.raises(NodeValidationFailure, match="do not broadcast"):
        specialize_function(graph, shapes=[(3, 5), (), ()])


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("silero_vad", ["--precision", "int64:int32", "--shape", "input=1,576", "--shape", "state=2,1,128"]),
        ("bert_tiny_dynamic", ["--precision", "int64:int32"]),
        ("bert_tiny", ["--shape", "input_ids=2,8"]),
        ("greedy_loop", ["--precision", "int64:int32"]),
        ("llama_tiny_external", ["--precision", "bool:int8"]),
    ],
)
def test_a_transformed_model_gives_the_same_results(cli, shared, tmp_path, name, flags):
    path = shared / "onnx-models" / f"{name}.onnx"
    finished = cli("transform", path, "--out", "new.onnx", "--keep-interface", *flags)
    assert finished.status == 0, finished.err
    onnx.checker.check_model(tmp_path / "new.onnx", full_check=True)
    with np.load(path.with_suffix(".inputs.npz")) as arrays:
        inputs = [arrays[tensor.name] for tensor in load_model(path).graph.inputs]
    results = (run_unoptimised(str(each), *inputs) for each in (path, tmp_path / "new.onnx"))
    for before, after in zip(*results, strict=True):
        np.testing.assert_array_equal(before, after, strict=True)
