import zipfile

import numpy as np
import pytest

from circlecheck.backends import Call
from circlecheck.cli import main
from circlecheck.oracle.builder import GraphBuilder
from circlecheck.oracle.formats import load_model, save_model
from circlecheck.oracle.ir import Model, Signature
from suites.passes.support import counting_loop, dtypes_in, shared_model, start


@pytest.fixture(scope="module")
def litert():
    with start("litert") as worker:

        def run(path, *inputs):
            outcome = worker.run(path.read_bytes(), [Call(inputs)])
            assert outcome.status == "ok", outcome.message
            return outcome.outputs[0]

        yield run


@pytest.fixture
def transform(tmp_path, capsys):
    """Runs the command on a file or a model. Gives the new file and what was printed."""

    def run(source, *arguments, status=0):
        if not hasattr(source, "exists"):
            save_model(source, source := tmp_path / "in.tflite")
        out = tmp_path / "out.tflite"
        try:
            returned = main(["transform", str(source), "--out", str(out), *arguments])
        except SystemExit as exit:
            returned = exit.code
        printed = capsys.readouterr()
        assert returned == status, printed.err
        return out, printed.err or printed.out

    return run


def test_int64_leaves_a_loop_and_litert_gives_the_same_numbers(transform, litert, tmp_path):
    graph = counting_loop()
    signature = Signature("count", graph, dict(zip("ab", graph.inputs, strict=True)), {"c": graph.outputs[0]})
    out, printed = transform(
        Model(graph, [signature], {"note": b"kept"}, "a loop"), "--precision", "int64:int32"
    )
    model = load_model(out)
    assert dtypes_in(model.graph) == {"int32", "float32", "bool"}
    assert (model.metadata, model.description) == ({"note": b"kept"}, "a loop")
    assert [(s.key, s.inputs["a"].name, s.outputs["c"]) for s in model.signatures] == [
        ("count", "total", model.graph.outputs[0])
    ]
    assert "input 'total': int64[2] -> int32[2]" in printed and "still" not in printed
    total, x = np.array([5, -7]), np.array([1.5, 2], np.float32)
    np.testing.assert_equal(litert(out, total.astype(np.int32), x), litert(tmp_path / "in.tflite", total, x))


def test_clamped_constants_and_types_that_the_format_fixes_are_listed(transform):
    g = GraphBuilder()
    places = g.where(g.input("x", "bool", [3]), name="places")
    graph = g.build(g.minimum(places, g.constant([2**40], "int64", name="limit")))
    _, printed = transform(graph, "--precision", "int64:int32")
    assert "clamped 1 of 1 value of 'limit' to the range of int32" in printed
    assert "still int64 (fixed by WHERE): 'places" in printed


def test_a_value_pins_an_input_by_its_name_in_a_signature(transform, litert, tmp_path):
    g = GraphBuilder()
    graph = g.build(g.reshape(g.input("x", "float32", [None]), g.input("serving_shape:0", "int32", [None])))
    np.save(tmp_path / "v.npy", [2, 3])
    model = Model(graph, [Signature("main", graph, {"shape": graph.inputs[1]}, {})])
    out, _ = transform(model, "--value", f"shape={tmp_path / 'v.npy'}", "--shape", "x=6")
    assert load_model(out).graph.outputs[0].shape == (2, 3)
    assert litert(out, np.zeros(6, np.float32), np.zeros(2, np.int32))[0].shape == (2, 3)


def test_face_detection_loses_its_float16(transform, litert):
    source = shared_model("face_detection_short_range.tflite")
    out, _ = transform(source, "--precision", "float16:float32")
    before, after = load_model(source), load_model(out)
    assert "float16" in dtypes_in(before.graph) - dtypes_in(after.graph)
    assert after.metadata == before.metadata
    image = np.random.default_rng(0).random(after.graph.inputs[0].shape, np.float32)
    np.testing.assert_equal(litert(out, image), litert(source, image))


def test_resnet_runs_with_its_batch_pinned_to_4(transform, litert):
    source = shared_model("mlperf_resnet_float.tflite")
    out, printed = transform(source, "--shape", "input_1=4,32,32,3")
    assert "output 'Identity': float32[?,10] -> float32[4,10]" in printed
    assert all(None not in tensor.shape for tensor in load_model(out).graph.tensors())
    images = np.random.default_rng(0).random((4, 32, 32, 3), np.float32) * 255
    np.testing.assert_equal(litert(out, images), litert(source, images))


def test_attached_files_are_kept(transform, litert, tmp_path):
    save_model(counting_loop(), source := tmp_path / "labelled.tflite")
    with zipfile.ZipFile(source, "a") as archive:
        archive.writestr("labels.txt", "cat\ndog\n")
    out, _ = transform(source, "--precision", "int64:int32")
    assert zipfile.ZipFile(out).read("labels.txt") == b"cat\ndog\n"
    assert litert(out, np.array([1, 2], np.int32), np.ones(2, np.float32))[0].tolist() == [12, 59]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--precision float32:int8", "float32 to int8 is not supported"),
        ("--precision int64", "FROM:TO"),
        ("--precision i64:i32", "unknown dtype 'i64'"),
        ("--shape y=2", "no input 'y'; its inputs are 'total', 'x'"),
        ("--shape x=3", "cannot become [3]"),
        ("--shape x=two", "NAME=SIZES"),
        ("--shape x=2 --shape x=2", "twice"),
        ("--value x=absent.npy", "absent.npy"),
    ],
)
def test_a_refusal_is_one_line_and_leaves_the_target_alone(arguments, cause, transform, tmp_path):
    (tmp_path / "out.tflite").write_bytes(b"precious")
    out, printed = transform(counting_loop(), *arguments.split(), status=2)
    assert cause in printed and printed.count("\n") == 1
    assert out.read_bytes() == b"precious" and len(list(tmp_path.iterdir())) == 2
