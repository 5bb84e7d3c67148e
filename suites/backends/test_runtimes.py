"""The built-in adapters: order, shapes, refusals, precision and manners. Not the runtimes' arithmetic."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from circlecheck.backends import BackendSpec, Call, Worker, list_backends
from circlecheck.oracle.builder import GraphBuilder
from circlecheck.oracle.errors import InputError
from circlecheck.oracle.formats import to_onnx, write_model
from circlecheck.oracle.ir import Model, Quantization, Signature
from suites.backends.samples import difference_and_product, operands, serialize

SHARED = Path(__file__).resolve().parents[3] / "shared"
INSTALLED = {row["name"]: row["installed"] for row in list_backends()}
FULL = ["onnxruntime", "onnxruntime-noopt", "litert", "litert-builtin", "litert-ref", "tflite", "openvino"]
ALL = [*FULL, "openvino-onnx", "onert", "tflite-micro", "litert-fp16"]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def start(home):
    workers = {}

    def start(name):
        if not INSTALLED[name]:
            pytest.skip(f"{name} is not installed")
        if name not in workers:
            with pytest.MonkeyPatch.context() as patch:
                patch.setenv("HOME", str(home))
                workers[name] = Worker(BackendSpec(name))
        return workers[name]

    yield start
    for worker in workers.values():
        worker.close()


def run(worker, graph, inputs):
    outcome = worker.run(serialize(graph, worker.info.format), [Call(inputs)])
    assert outcome.status == "ok", outcome.message
    return outcome.outputs[0]


def assert_same(outputs, expected):
    for actual, wanted in zip(outputs, expected, strict=True):
        np.testing.assert_array_equal(actual, wanted, strict=True)


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize("shape", [(2, 3), ()])
def test_ports_keep_their_order(start, home, name, shape):
    z, a = operands(shape)
    assert_same(run(start(name), difference_and_product(shape), [z, a]), [z - a, z * a])
    assert start(name).info.version
    assert not list(home.iterdir())


@pytest.mark.parametrize("name", ALL)
def test_an_output_may_be_listed_twice(start, name):
    z, a = operands((4,))
    assert_same(run(start(name), difference_and_product((4,), repeat=True), [z, a]), [z - a, z * a, z - a])


@pytest.mark.parametrize("name", FULL)
def test_empty_tensors(start, name):
    z, a = operands((2, 0))
    assert_same(run(start(name), difference_and_product((2, 0)), [z, a]), [z, z])


@pytest.mark.parametrize("name", [*FULL, "openvino-onnx", "onert", "litert-fp16"])
def test_dynamic_dimensions_follow_the_inputs(start, name):
    z, a = operands((5, 3))
    assert_same(run(start(name), difference_and_product((None, 3)), [z, a]), [z - a, z * a])


@pytest.mark.parametrize("name", ["litert", "litert-ref", "onert", "tflite-micro"])
def test_a_missing_kernel_is_a_refusal(start, name):
    worker = start(name)
    model = serialize(difference_and_product((2,), "float64"), worker.info.format)
    assert worker.run(model, [Call(operands((2,), "float64"))]).status == "unsupported"


def test_an_invalid_onnx_model_is_refused_with_the_reason(start):
    model = onnx.load_from_string(to_onnx(difference_and_product((2,))))
    model.graph.node[0].input[0] = "nowhere"
    outcome = start("onnxruntime").run(model.SerializeToString(), [Call(operands((2,)))])
    assert outcome.status == "unsupported"
    assert "nowhere" in outcome.message


@pytest.mark.parametrize("name", ["litert", "tflite"])
def test_signatures_take_the_order_of_their_subgraph(start, name):
    graphs = {"first": difference_and_product((2,)), "second": difference_and_product((None,))}
    signatures = [
        Signature(key, g, {t.name: t for t in g.inputs[::-1]}, {t.name: t for t in g.outputs[::-1]})
        for key, g in graphs.items()
    ]
    model = write_model(Model(graphs["first"], signatures), "tflite")
    calls = [Call(operands((3,)), "second"), Call(operands((2,)), "first"), Call(operands((7,)), "second")]
    outcome = start(name).run(model, calls)
    for ((z, a), _), outputs in zip(calls, outcome.outputs, strict=True):
        assert_same(outputs, [z - a, z * a])


@pytest.mark.skipif(not SHARED.exists(), reason="needs the shared models")
@pytest.mark.parametrize("name", ["litert", "tflite-micro"])
def test_state_lasts_through_a_run_and_no_longer(start, name):
    model = (SHARED / "models" / "trained_lstm.tflite").read_bytes()
    call = Call([np.random.default_rng(0).random((1, 28, 28), np.float32)])
    first, second = start(name).run(model, [call, call]).outputs
    assert not np.array_equal(first[0], second[0])
    assert_same(start(name).run(model, [call]).outputs[0], first)


@pytest.mark.skipif(not SHARED.exists(), reason="needs the shared faults")
@pytest.mark.parametrize(
    ("name", "case"), [("litert", "sum_rank7"), ("onnxruntime", "onnx_relu_clip_float64_rejected")]
)
def test_failing_only_with_the_optimiser_is_a_crash(start, name, case):
    worker, folder = start(name), SHARED / "faults" / "cases" / case
    model = (folder / f"model.{worker.info.format}").read_bytes()
    calls = [Call(list(np.load(folder / "inputs.npz").values()))]
    outcome = worker.run(model, calls)
    if outcome.status == "ok":
        pytest.skip(f"{name} {worker.info.version} has mended this fault")
    assert outcome.status == "crash" and "fails only with" in outcome.message
    assert start(worker.info.baseline).run(model, calls).status == "ok"


def with_declared_precision(worker):
    """A worker starts on first use, and only then refuses a CPU that lacks its precision."""
    try:
        assert worker.info.precision
    except InputError as error:
        pytest.skip(str(error))
    return worker


@pytest.mark.parametrize(("name", "unit"), [("litert-fp16", 2**-11), ("openvino-bf16", 2**-8)])
def test_a_declared_precision_is_the_real_one(start, name, unit):
    worker = with_declared_precision(start(name))
    x, weights = np.random.default_rng(0).uniform(1, 2, (2, 16, 16)).astype(np.float32)
    g = GraphBuilder()
    (y,) = run(worker, g.build(g.fully_connected(g.input("x", "float32", x.shape), weights, None)), [x])
    error = np.abs(y / (x.astype(float) @ weights.T) - 1).max()
    assert unit / 16 < error < unit * 20


@pytest.mark.parametrize(("dtype", "quant"), [("int16", Quantization(2**-10, 0)), ("float16", None)])
def test_bfloat16_stands_in_for_float32_alone(start, dtype, quant):
    worker = with_declared_precision(start("openvino-bf16"))
    x, g = np.array([[1809]], dtype), GraphBuilder()  # three bits more than bfloat16 holds
    one = g.constant(np.array([[1024 if quant else 1]], dtype), quant=quant)
    graph = g.build(g.batch_matmul(g.input("x", dtype, x.shape, quant), one, quant=quant))
    assert_same(run(worker, graph, [x]), [x])


def test_an_output_that_outgrows_its_buffer_is_a_refusal(start):
    g = GraphBuilder()
    graph = g.build(g.reshape(g.input("x", "float32", [2]), g.input("shape", "int32", [1])))
    call = Call([np.float32([1, 2]), np.int32([2])])
    assert start("litert-fp16").run(serialize(graph, "tflite"), [call]).status == "unsupported"
