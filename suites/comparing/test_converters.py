"""`--converter`, and our own converters under it."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from circlecheck import Case, Checker, GraphBuilder, save_model
from circlecheck.oracle import convert_precision, specialize_function
from circlecheck.oracle.errors import CirclecheckError
from circlecheck.oracle.formats import read_model, to_onnx, write_model
from circlecheck.oracle.ir import Quantization
from circlecheck.oracle.ir.rewrite import substitute
from suites.whole_models import models


class Rewrites:
    name, format, output_format = "rewrites", "tflite", "tflite"

    def convert(self, model):
        try:
            return write_model(self.rewrite(read_model(model).graph), self.output_format)
        except CirclecheckError as error:
            raise NotImplementedError(str(error)) from None

    def rewrite(self, graph):
        return graph


class OurExport(Rewrites):
    output_format = "onnx"


class OurSpecialization(Rewrites):
    def rewrite(self, graph):
        return specialize_function(graph)


class OurFloat16(Rewrites):
    precision = "float16"

    def rewrite(self, graph):
        return convert_precision(graph, {"float32": "float16"})


class DropsActivations(Rewrites):
    remedies = {"switching off the pass unfuse": {"skip": "unfuse"}}
    skips = False

    def configure(self, options):
        self.skips = "skip" in options

    def rewrite(self, graph):
        for node in graph.nodes:
            if node.op == "MUL" and not self.skips:
                node.options["activation"] = "NONE"
        return graph


class ScalesSquareWeights(Rewrites):
    def rewrite(self, graph):
        weights = [t for node in graph.nodes for t in node.inputs[1:2] if t.shape == (models.WIDTH,) * 2]
        return substitute(graph, {t: replace(t, data=t.data * np.float32(1.001)) for t in weights[-1:]})


class Truncates(Rewrites):
    def convert(self, model):
        return model[:100]


class Renames:
    name, format, output_format = "renames", "onnx", "onnx"

    def convert(self, model):
        proto = onnx.load_from_string(model)
        proto.graph.name = "other"
        self.edit(proto.graph)
        return proto.SerializeToString()

    def edit(self, graph):
        pass


class DoublesQuantizerScales(Renames):
    def edit(self, graph):
        scales = {node.input[1] for node in graph.node if node.op_type == "QuantizeLinear"}
        for each in graph.initializer:
            if each.name in scales:
                each.CopyFrom(numpy_helper.from_array(2 * numpy_helper.to_array(each), each.name))


def converter(name):
    return f"--converter={__name__}:{name}"


def test_a_wrong_rewrite_is_shrunk_blamed_on_its_pass_and_reproduced(cli):
    options = "--ops=MUL,ADD", "--dtypes=float32", "--cases=30", "--seed=1", "--sizes=small", "--json"
    ((folder, record),) = cli("fuzz", converter("DropsActivations"), *options).json["finding_details"].items()
    assert (record["ops"], record["remedy"]) == (["MUL"], "switching off the pass unfuse")
    assert Path(folder, "converted.tflite").exists()
    assert subprocess.run([sys.executable, Path(folder, "repro.py")], capture_output=True).returncode == 1
    assert cli("replay", folder, converter("Rewrites")).status == 0


@pytest.mark.parametrize(("name", "status"), [("OurExport", 0), ("ScalesSquareWeights", 1), ("Truncates", 1)])
def test_run_checks_a_converter_on_a_deep_model(cli, name, status):
    save_model(models.float_model(models.weights(rows=10)), "model.tflite")
    finished = cli("run", "model.tflite", converter(name), "--json")
    assert finished.status == status
    assert all(cli("replay", folder).status == 1 for folder in finished.json["findings"])


def test_a_command_can_be_a_converter(cli):
    save_model(models.float_model(models.weights()), "model.tflite")
    assert cli("run", "model.tflite", "--converter=cmd:cp {model.tflite} {converted.tflite}").status == 0


@pytest.mark.parametrize("name", ["OurExport", "OurSpecialization", "OurFloat16"])
def test_our_own_converters_keep_the_function(cli, name):
    dtypes = ["--dtypes=float32"] if name == "OurFloat16" else []
    report = cli("fuzz", converter(name), "--cases=150", "--seed=1", "--sizes=small", *dtypes, "--json").json
    assert not report["findings"] and not report["internal_errors"]
    assert report["verdicts"]["pass"] >= 100


@pytest.mark.parametrize(
    ("name", "label", "verdict"),
    [("Renames", Quantization(0.5, 7), "pass"), ("DoublesQuantizerScales", Quantization(0.5), "mismatch")],
)
def test_the_integers_at_an_onnx_models_ports_must_stay(name, label, verdict):
    g = GraphBuilder()
    stored = g.op("onnx.QuantizeLinear", g.input("x", "float32", [2]), np.float32(0.5), np.int8(0))
    graph = g.build(stored)
    graph.outputs[0].quant = label  # a part that is cut out keeps the scale that its reader gave it
    with Checker(f"{__name__}:{name}", known_faults=False) as checker:
        assert checker.check(Case.of(graph, [np.float32([2, -8])])).verdict == verdict


@pytest.mark.parametrize(("name", "status"), [("Renames", 0), ("DoublesQuantizerScales", 1)])
def test_run_holds_a_quantized_output_to_its_scale(cli, name, status):
    g = GraphBuilder()
    stored = g.op("onnx.QuantizeLinear", g.input("x", "float32", [2]), np.float32(0.5), np.int8(0))
    save_model(g.build(stored), "model.onnx")
    np.savez("inputs.npz", x=np.float32([2, -8]))
    finished = cli("run", "model.onnx", "--inputs=inputs.npz", converter(name), "--json")
    assert finished.status == status
    assert all(cli("replay", folder).status == 1 for folder in finished.json["findings"])


def test_a_built_in_optimisers_fault_names_its_pass():
    pytest.importorskip("onnxoptimizer")
    g = GraphBuilder()
    padded = g.op("onnx.Pad", g.input("x", "float32", [1, 1, 2]), np.int64([0, 0, 1, 0, 0, 1]))
    pooled = g.op("onnx.MaxPool", padded, kernel_shape=(2,))[0]
    case = Case.of(read_model(to_onnx(g.build(pooled))), [np.float32([[[-1, -2]]])])
    with Checker("onnxoptimizer", known_faults=False) as checker:
        assert checker.check(case).verdict == "mismatch"
        assert checker.findings[0].remedy == "switching off the pass fuse_pad_into_pool"
