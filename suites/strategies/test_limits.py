"""Limits hold by construction, wherever cases are made."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings

from circlecheck import GraphBuilder, InputError, load_model, save_model
from circlecheck.backends.runtimes.litert import Lite
from circlecheck.oracle.formats import read_model
from circlecheck.strategies import graphs, operators

NPU = {"rank": {"max": 4}, "kernel": 3, "stride": {1, 2}, "dilation": [1], "channels": {"multiple_of": 8}}
NPU |= {"constant_weights": True, "static_shapes": True, "CONV_2D": {"activation": ["none", "relu"]}}
NPU_TOML = """\
rank = { max = 4 }
kernel = 3
stride = [1, 2]
dilation = 1
channels = { multiple_of = 8 }
constant_weights = true

[Conv2D]
activation = ["NONE", "RELU"]
"""
OPS = "CONV_2D,DEPTHWISE_CONV_2D,MAX_POOL_2D,ADD,FULLY_CONNECTED"
STRICT = settings(max_examples=40, suppress_health_check=[], deadline=None)


def assert_fits_the_npu(graph):
    for node in graph.nodes:
        assert all(len(t.shape) <= 4 and (not t.shape or t.shape[-1] % 8 == 0) for t in node.outputs)
        if "CONV" in node.op:
            assert node.inputs[1].data is not None
            assert node.inputs[1].shape[1:3] == (3, 3)
            assert {node.options["stride_h"], node.options["stride_w"]} <= {1, 2}
            assert node.options["dilation_h_factor"] == node.options["dilation_w_factor"] == 1
        if node.op == "CONV_2D":
            assert node.options["activation"] in ("NONE", "RELU")
        if node.op == "MAX_POOL_2D":
            assert node.options["filter_width"] == node.options["filter_height"] == 3


class Npu(Lite):
    """Leaves a file behind if it gets anything beyond its limits."""

    limits = NPU

    def __init__(self):
        super().__init__("litert-builtin")
        self.name = "npu"

    def load(self, model):
        try:
            assert_fits_the_npu(read_model(model).graph)
        except AssertionError:
            Path("beyond.txt").touch()
        return super().load(model)


class WrongNpu(Npu):
    def run(self, model, inputs):
        return [x + 1 for x in super().run(model, inputs)]


@STRICT
@given(graphs(ops=OPS, dtypes=["float32", "qint8"], limits=NPU))
def test_graphs_obey_limits_without_filtering(case):
    assert_fits_the_npu(case.graph)


@STRICT
@given(operators("Conv", dtypes=["float32"], limits={**NPU, "rank": 4, "groups": 1}))
def test_onnx_operators_obey_them_too(case):
    (node,) = case.graph.nodes
    outputs, inputs, *kernel = node.inputs[1].shape
    assert (outputs % 8, inputs % 8, kernel) == (0, 0, [3, 3])
    assert set(node.options["strides"] or ()) <= {1, 2}


def fuzz(cli, backend, *options):
    fixed = "--dtypes", "float32", "--cases", 60, "--seed", 1, "--json"
    return cli("fuzz", "--backend", f"{__name__}:{backend}", *options, *fixed).json


def test_a_backend_gets_only_what_it_declares(cli):
    verdicts = fuzz(cli, "Npu", "--ops", OPS)["verdicts"]
    assert not Path("beyond.txt").exists()
    assert verdicts["pass"] > 50


def test_shrinking_stays_within_the_limits(cli):
    findings = fuzz(cli, "WrongNpu", "--ops", "CONV_2D", "--max-ops", 1)["findings"]
    assert findings
    for folder in findings:
        assert_fits_the_npu(load_model(Path(folder, "model.tflite")).graph)


def test_a_pack_obeys_a_file_of_limits(cli):
    Path("npu.toml").write_text(NPU_TOML, encoding="utf-8-sig", newline="\r\n")
    assert cli("export", "--limits", "npu.toml", "--ops", OPS, "--cases", 40, "--out", "pack").status == 0
    models = [load_model(path).graph for path in Path("pack").rglob("*.tflite")]
    assert {node.op for graph in models for node in graph.nodes} == set(OPS.split(","))
    for graph in models:
        assert_fits_the_npu(graph)


@pytest.mark.parametrize(
    ("limits", "cause"),
    [
        ({"kernal": 3}, "did you mean kernel"),
        ({"kernel": "3x3"}, "whole numbers"),
        ({"CONV_2E": {"kernel": 3}}, "did you mean CONV_2D"),
        ({"ADD": {"padding": "SAME"}}, "nothing is called 'padding'"),
        ({"rank": {"max": 4, "least": 1}}, "min, max and multiple_of"),
        ({"constant_weights": "yes"}, "true or false"),
    ],
)
def test_bad_limits_name_their_cause(limits, cause):
    with pytest.raises(InputError, match=cause):
        graphs(limits=limits)


class Recording(Lite):
    def __init__(self):
        super().__init__("litert-builtin")

    def load(self, model):
        with open("seen.txt", "a") as file:
            for node in read_model(model).graph.nodes:
                if len(read_model(model).graph.nodes) > 4:  # no probe
                    weights = node.inputs[1].shape[1:] if node.op == "CONV_2D" else ()
                    print(node.op, *weights, node.options.get("activation", ""), file=file)
        return super().load(model)


def test_like_draws_what_the_model_has(cli):
    builder = GraphBuilder()
    x = builder.input("x", "float32", (1, 20, 20, 40))
    filters, bias = (builder.constant(np.ones(shape, np.float32)) for shape in [(40, 5, 5, 40), 40])
    y = builder.op("CONV_2D", x, filters, bias, activation="RELU6")
    save_model(builder.build(builder.op("TANH", y)), "mine.tflite")
    result = cli(
        "fuzz", "--like", "mine.tflite", "--backend", f"{__name__}:Recording", "--cases", 20, "--seed", 1
    )
    assert result.status == 0
    assert set(Path("seen.txt").read_text().splitlines()) == {"CONV_2D 5 5 40 RELU6", "TANH "}
