"""Reading and writing .onnx files."""

import contextlib
import random
import subprocess
import sys

import numpy as np
import onnx
import pytest

import circlecheck
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.expectation import expect
from circlecheck.oracle.errors import CheckFailure, InputError, NotExportable
from circlecheck.oracle.formats import load_model, read_model, save_model, write_model
from circlecheck.oracle.formats.registry import encode, is_converted, native
from circlecheck.oracle.ir import Model
from circlecheck.oracle.passes import validate
from suites.formats.samples import doubling
from suites.onnx.models import (
    EVERY_OPERATOR,
    inputs_of_every_operator,
    intervals,
    is_accepted,
    opened,
    parsed,
    ramp,
    run_unoptimised,
)


def assert_written_back_alike(data, *inputs):
    again = write_model(read_model(data), "onnx")
    for a, b in zip(run_unoptimised(data, *inputs), run_unoptimised(again, *inputs), strict=True):
        np.testing.assert_array_equal(a, b, strict=True)
    return onnx.load_from_string(again)


def test_a_model_comes_back_with_its_nodes_names_and_opset(tmp_path):
    proto = parsed(EVERY_OPERATOR, 13)
    proto.graph.node[0].name = "stem"
    again = assert_written_back_alike(proto.SerializeToString(), *inputs_of_every_operator())
    onnx.checker.check_model(again, full_check=True)
    assert [node.op_type for node in again.graph.node] == [
        n.op_type for n in proto.graph.node if n.op_type != "Constant"
    ]
    assert (again.graph.node[0].name, again.graph.input) == ("stem", proto.graph.input)
    # A part of a model has only its nodes to tell its opset.
    save_model(opened(proto).graph, tmp_path / "bare.onnx")
    assert load_model(tmp_path / "bare.onnx").opsets == {"": 13}


def test_an_initializer_that_is_listed_as_an_input_is_a_constant():
    model = opened(parsed("g (float[2] c = {1, 2}, float[2] x) => (float[2] y) { y = Add (x, c) }"))
    assert [tensor.name for tensor in model.graph.inputs] == ["x"]
    assert intervals(model, ramp(2))[0].value.tolist() == [1, 3]


def test_values_are_captured_through_several_levels():
    proto = parsed("""g (bool p, bool q, float[2] a, float[2] b) => (float[2] y) <float c = {100}> {
        y = If (p) <
            then_branch = outer () => (float[2] r) {
                r = If (q) <
                    then_branch = first () => (float[2] s) { s = Add (a, c) },
                    else_branch = second () => (float[2] t) { t = Add (a, b) }
                >
            },
            else_branch = other () => (float[2] u) { u = Add (b, c) }
        >
    }""")
    for p, q, expected in (True, True, [100, 101]), (True, False, [10, 12]), (False, True, [110, 111]):
        inputs = np.array(p), np.array(q), ramp(2), ramp(2) + 10
        assert intervals(opened(proto), *inputs)[0].value.tolist() == expected
        assert_written_back_alike(proto.SerializeToString(), *inputs)


def test_other_operators_are_kept_and_unevaluated_and_the_rest_is_judged():
    text = """g (float[1, 4] x) => (float[1, 4] y, float[1, 4] z) <float[4] c = {1, 2, 3, 4}> {
        a = com.microsoft.Rfft <signal_ndim = 1> (x)
        b = RandomUniformLike <seed = 1.0> (x)
        y = Add (a, b)
        z = Add (x, c)
    }"""
    model, inputs = opened(parsed(text, imports=', "com.microsoft": 1')), [ramp(1, 4)]
    again = onnx.load_from_string(write_model(model, "onnx"))
    assert [node.op_type for node in again.graph.node] == ["Rfft", "RandomUniformLike", "Add", "Add"]
    reasons = expect(Case.of(model, inputs)).unevaluated
    assert list(reasons.values())[:2] == ["unknown operator", "its result is random"]
    # Its type is not declared, but the node that reads it tells.
    assert model.graph.nodes[0].outputs[0].dtype.label == "float32"
    assert circlecheck.judge(model, inputs, [ramp(1, 4), ramp(1, 4)]).verdict == "mismatch"
    assert circlecheck.judge(model, inputs, [ramp(1, 4), 2 * ramp(1, 4) + 1]).verdict == "undetermined"


@pytest.mark.parametrize(
    ("outputs", "second_scale", "nodes"),
    [
        ("", "s", ["MatMul"]),
        (", float[2, 2] x", "s", ["DequantizeLinear", "MatMul"]),
        (", float[2, 2] p", "s", ["DequantizeLinear", "DequantizeLinear", "MatMul", "QuantizeLinear"]),
        ("", "t", ["DequantizeLinear", "DequantizeLinear", "MatMul", "QuantizeLinear"]),
    ],
)
def test_a_group_is_folded_only_where_nothing_is_lost(outputs, second_scale, nodes):
    proto = parsed(f"""g (uint8[2, 2] a) => (uint8[2, 2] y{outputs}) <float s = {{0.5}}, float t = {{2}}> {{
        x = DequantizeLinear (a, s)
        w = DequantizeLinear (a, {second_scale})
        p = MatMul (x, w)
        y = QuantizeLinear (p, s)
    }}""")
    model, data, a = opened(proto), proto.SerializeToString(), ramp(2, 2, dtype=np.uint8)
    assert [node.op for node in model.graph.nodes] == [f"onnx.{op}" for op in nodes]
    assert is_accepted(model, [a], run_unoptimised(data, a))
    assert_written_back_alike(data, a)


def test_a_case_is_stored_in_its_own_dialect():
    case = Case.of(Model(opened(parsed(EVERY_OPERATOR)).graph), inputs_of_every_operator())
    assert native(case, "tflite")[0] == "onnx"
    assert not is_converted(case, "onnx") and not is_converted(case, "tflite")
    with pytest.raises(NotExportable, match="onnx dialect"):
        encode(case, "tflite")
    circle = Case.of(doubling(), [])
    assert native(circle, "onnx")[0] == "tflite" and is_converted(circle, "onnx")


def _changed(change):
    proto = parsed(EVERY_OPERATOR)
    change(proto)
    return proto


@pytest.mark.parametrize(
    ("proto", "cause"),
    [
        (_changed(lambda m: setattr(m.graph.initializer[0], "data_location", 1)), "external data"),
        (_changed(lambda m: m.graph.initializer[0].dims.append(9)), "does not fit its shape"),
        (_changed(lambda m: m.graph.initializer[0].dims.append(2**40)), "exceeds the limits"),
        (_changed(lambda m: setattr(m.graph.initializer[0], "data_type", 99)), "no known type"),
        (_changed(lambda m: m.graph.node[0].input.append("scores")), "cycle"),
        (_changed(lambda m: setattr(m.opset_import[0], "version", 6)), "opset 6"),
        (_changed(lambda m: setattr(m.opset_import[0], "version", 999)), "opset 999"),
        (_changed(lambda m: m.graph.node.pop(0)), "'convolved' is used, but nothing"),
        (_changed(lambda m: m.graph.node[0].attribute[0].ints.pop()), "Conv node 'convolved': needs 4 pads"),
        (parsed("g (seq(float[2]) s) => (int64 n) { n = SequenceLength (s) }"), "not plain tensors"),
    ],
)
def test_what_cannot_be_read_gets_one_line(proto, cause):
    with pytest.raises(InputError, match=rf"\A(?=.*{cause}).*; .*\Z"):
        read_model(proto.SerializeToString())


def test_damage_raises_only_our_own_errors():
    data, rng, refused = parsed(EVERY_OPERATOR).SerializeToString(), random.Random(0), 0
    for _ in range(1500):
        damaged = bytearray(data)
        for _ in range(rng.choice((1, 1, 3))):
            damaged[rng.randrange(1, len(data))] = rng.choice((0, 1, 2, 255, rng.randrange(256)))
        try:
            model = read_model(bytes(damaged))
            validate(model)
            with contextlib.suppress(NotExportable):
                write_model(model, "onnx")
        except (InputError, CheckFailure) as error:
            assert "\n" not in str(error)
            refused += 1
    assert 300 < refused < 1400


def test_real_models_are_written_back_to_the_same_results(shared):
    for name in "greedy_loop", "mnist_cntk", "mobilenetv3_tiny_qdq", "silero_vad", "llama_tiny_nbits":
        path = shared / "onnx-models" / f"{name}.onnx"
        model = load_model(path)
        validate(model)
        with np.load(path.with_suffix(".inputs.npz")) as arrays:
            assert_written_back_alike(path.read_bytes(), *(arrays[t.name] for t in model.graph.inputs))


def test_circle_and_the_workers_do_without_onnx():
    script = """
import sys
import circlecheck.backends.contract
assert "circlecheck.oracle.ops" not in sys.modules
from circlecheck.strategies.plan import Plan, select_recipes
Plan(select_recipes(["add"]), ops=["add"])
assert "onnx" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
