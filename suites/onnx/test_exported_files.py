"""Files as exporters write them: functions, external data, stale declarations, unusual constants and results."""

import os

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import circlecheck
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.parts import exposed
from circlecheck.oracle.errors import InputError
from circlecheck.oracle.formats import load_model, read_model, write_model
from circlecheck.strategies.model_inputs import seeded_inputs
from suites.onnx.models import intervals, opened, parsed, ramp, run_unoptimised

FUNCTIONS = """
g (float[1, 1, 4] x) => (float[1, 1, 4] y, float[1, 1, 4] same) <float[1, 1, 2] w = {1, 10}> {
    [first] h, same = local.Block <sides = [1, 0]> (x, w)
    [second] y = local.Block (h, w)
}
<domain: "local", opset_import: ["": 17, "local": 1]>
Block <sides: ints = [0, 1]> (a, filter, bias) => (out, a) {
    [inner] convolved = local.Filter <pads: ints = @sides> (a, filter, bias)
    out = Add (convolved, a)
}
<domain: "local", opset_import: ["": 17]>
Filter <pads, strides> (a, filter, bias) => (out) {
    [conv] out = Conv <pads: ints = @pads, strides: ints = @strides> (a, filter, bias)
}
"""


def with_functions(text=FUNCTIONS):
    return parsed(text, imports=', "local": 1')


def test_local_functions_are_inlined_under_the_names_of_their_calls():
    model = opened(with_functions())
    convs = [node for node in model.graph.nodes if node.op == "onnx.Conv"]
    assert [node.name for node in convs] == ["first/convolved", "second/convolved"]
    assert [node.storage.name for node in convs] == ["first/inner/conv", "second/inner/conv"]
    assert [tensor.name for tensor in model.graph.outputs] == ["y", "same"]
    # h is [0, 11, 23, 35]: padded before. The second call pads after, by default.
    expected = [[110, 252, 396, 70], [0, 1, 2, 3]]
    assert [x.value.ravel().tolist() for x in intervals(model, ramp(1, 1, 4))] == expected
    again = run_unoptimised(write_model(model, "onnx"), ramp(1, 1, 4))
    assert [x.ravel().tolist() for x in again] == expected


def test_functions_that_never_end_or_multiply_are_refused():
    def function(name, callee):
        return f"""<domain: "local", opset_import: ["": 17, "local": 1]>
            {name} (a) => (c) {{ b = {callee} (a) c = {callee} (b) }}"""

    main = "g (float x) => (float y) { y = local.F0 (x) }"
    doubling = "".join(function(f"F{i}", f"local.F{i + 1}") for i in range(25)) + function("F25", "Identity")
    for functions, cause in (function("F0", "local.F0"), "call themselves"), (doubling, "expand to more"):
        with pytest.raises(InputError, match=cause):
            opened(with_functions(main + functions))


@pytest.fixture
def split_model(tmp_path):
    proto = parsed("g (float[1, 64] x) => (float[1, 64] y) { p = MatMul (x, w) y = Add (p, x) }")
    proto.graph.initializer.append(numpy_helper.from_array(ramp(64, 64) % 7, "w"))
    (tmp_path / "model").mkdir()
    onnx.save(proto, tmp_path / "model" / "m.onnx", save_as_external_data=True, location="m.data")
    return tmp_path / "model" / "m.onnx"


def test_external_data_is_mapped(split_model):
    weights = load_model(split_model).graph.nodes[0].inputs[1].data
    assert weights[0, :3].tolist() == [0, 1, 2]
    with open(split_model.with_suffix(".data"), "r+b") as file:
        file.write(np.float32(5).tobytes())
    assert weights[0, 0] == 5


@pytest.mark.parametrize(
    ("backend", "status"),
    [("onnxruntime", 0), ("suites.onnx.faulty:Sound", 0), ("suites.onnx.faulty:AddSubtracts", 1)],
)
def test_external_data_reaches_a_backend_by_path_or_as_bytes(cli, split_model, backend, status):
    finished = cli("run", split_model, "--backend", backend, "--samples", 1, "--json")
    assert finished.status == status, finished.err
    assert finished.json["verdicts"]["mismatch" if status else "pass"] == 1


def test_external_data_must_be_whole_and_inside_the_folder(split_model, tmp_path):
    data, outside = split_model.with_suffix(".data"), tmp_path / "outside.data"
    outside.write_bytes(data.read_bytes())
    split_model.with_name("link.data").symlink_to(outside)
    split_model.with_name("short.data").write_bytes(data.read_bytes()[:-1])
    os.mkfifo(split_model.with_name("pipe.data"))
    causes = dict.fromkeys(("../outside.data", str(outside), "link.data"), "outside the model's folder")
    causes |= {"absent.data": "missing", "pipe.data": "missing", "short.data": "ends before 'w'"}
    proto = onnx.load(split_model, load_external_data=False)
    for location, cause in causes.items():
        proto.graph.initializer[0].external_data[0].value = location
        split_model.with_name("other.onnx").write_bytes(proto.SerializeToString())
        with pytest.raises(InputError, match=cause):
            load_model(split_model.with_name("other.onnx"))
    with pytest.raises(InputError, match="give its path"):
        read_model(split_model.read_bytes())


def test_a_model_and_its_data_may_be_links_into_one_folder(split_model, tmp_path):
    (tmp_path / "snapshot").mkdir()
    for path in split_model, split_model.with_suffix(".data"):
        (tmp_path / "snapshot" / path.name).symlink_to(path)
    (y,) = circlecheck.evaluate(tmp_path / "snapshot" / "m.onnx", [ramp(1, 64)])
    assert y.value.tolist() == (ramp(1, 64) @ (ramp(64, 64) % 7) + ramp(1, 64)).tolist()


def test_stale_shapes_and_the_order_of_nodes_do_not_matter():
    text = """g (float[N, 2] x) => (float[1, 7] y) <float[1, 2] t> { y = Add (t, x) t = Add (x, x) }"""
    data = parsed(text).SerializeToString()
    assert circlecheck.judge(data, [ramp(3, 2)], [3 * ramp(3, 2)]).verdict == "pass"
    assert circlecheck.judge(data, [ramp(3, 2)], [3 * ramp(1, 2)]).verdict == "mismatch"


@pytest.mark.parametrize("indices", [[1, 4], [[0, 1], [1, 1]]])
def test_a_sparse_initializer_is_made_dense(indices):
    proto = parsed("g (float[2, 3] x) => (float[2, 3] y) { y = Add (x, c) }")
    values, places = (
        numpy_helper.from_array(np.float32([5, 7]), "c"),
        numpy_helper.from_array(np.array(indices)),
    )
    proto.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [2, 3]))
    assert intervals(opened(proto), ramp(2, 3))[0].value.tolist() == [[0, 6, 2], [3, 11, 5]]
    proto.graph.sparse_initializer[0].dims[0] = 1
    with pytest.raises(InputError, match="indices of 'c'"):
        opened(proto)


def with_weights(code, values):
    proto = parsed(
        "g (float[3] x) => (float[3] y) <float s = {2}> { c = DequantizeLinear (w, s) y = Add (x, c) }", 21
    )
    array = np.array(values).astype(helper.tensor_dtype_to_np_dtype(code))
    proto.graph.initializer.append(numpy_helper.from_array(array, "w"))
    return proto


def test_packed_weights_are_unpacked_from_external_data_too(tmp_path):
    proto = with_weights(TensorProto.INT4, [-8, 7, 3])
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    assert (tmp_path / "m.data").stat().st_size == 2
    assert circlecheck.evaluate(tmp_path / "m.onnx", [ramp(3)])[0].value.tolist() == [-16, 15, 8]


def test_float8_is_kept_but_not_computed_with():
    model = opened(with_weights(TensorProto.FLOAT8E4M3FN, [0.5, 1, -3]))
    assert not circlecheck.evaluate(model, [ramp(3)])[0].determined.any()
    assert run_unoptimised(write_model(model, "onnx"), ramp(3))[0].tolist() == [1, 3, -4]


def test_an_output_that_is_no_tensor_is_unjudged_and_the_rest_is_judged(cli, tmp_path):
    text = "g (float[2] x) => (seq(float[2]) s, float[2] y) { y = Add (x, x) s = SequenceConstruct (x, y) }"
    onnx.save(parsed(text), tmp_path / "m.onnx")
    finished = cli("run", "m.onnx", "--backend", "onnxruntime", "--samples", 1)
    assert finished.status == 3 and "output 's'" in finished.out
    assert cli("run", "m.onnx", "--backend", "suites.onnx.faulty:AddSubtracts").status == 1
    assert [x.determined.all() for x in circlecheck.evaluate(tmp_path / "m.onnx", [ramp(2)])] == [False, True]


def test_bfloat16_arrays_come_through_an_npz_file(cli, tmp_path):
    onnx.save(parsed("g (bfloat16[3] x) => (bfloat16[3] y) { y = Add (x, x) }"), tmp_path / "m.onnx")
    x = ramp(3).astype(helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16))
    np.savez(tmp_path / "x.npz", x)
    np.savez(tmp_path / "y.npz", x + x)
    assert [
        cli("judge", "m.onnx", "--inputs", "x.npz", "--outputs", y).status for y in ("y.npz", "x.npz")
    ] == [0, 1]


def test_seeded_inputs_follow_named_sizes_switches_and_branches():
    text = """g (float[batch, seq] x, float[2, batch, past] state, float[batch, total] mask, int64 rate) => (float y)
            <int64 usual = {16000}, int64[1] axis = {1}, float[1, 1, 100] w> {
        is_usual = Equal (rate, usual)
        y = If (is_usual) <
            then_branch = long () => (float a) { row = Unsqueeze (x, axis) a = Conv (row, w) },
            else_branch = any () => (float b) { b = Unsqueeze (x, axis) }
        >
    }"""
    proto = parsed(text)
    proto.graph.initializer.append(numpy_helper.from_array(ramp(1, 1, 100), "w"))
    x, state, mask, rate = seeded_inputs(opened(proto).graph, 0)
    assert (x.shape, state.shape, mask.shape, rate) == ((1, 128), (2, 1, 128), (1, 256), 16000)


def test_a_result_that_nothing_reads_is_not_asked_for():
    model = opened(parsed("g (float[2] x) => (float[2] y) { d, mask = Dropout (x) y = Relu (d) }", 7))
    assert [tensor.name for tensor in exposed(Case.of(model, [ramp(2)])).graph.outputs] == ["y", "d"]
