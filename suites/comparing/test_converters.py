"""`--converter`, and our own converters under it."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from circlecheck import Case, Checker, GraphBuilder, save_model
from circlecheck.oracle import convert_precision, specialize_function
from circlecheck.oracle.errors import CirclecheckError
from circlecheck.oracle.formats import read_model, to_onnx, write_model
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


def test_a_built_in_optimisers_fault_names_its_pass():
    pytest.importorskip("onnxoptimizer")
    g = GraphBuilder()
    padded = g.op("onnx.Pad", g.input("x", "float32", [1, 1, 2]), np.int64([0, 0, 1, 0, 0, 1]))
    pooled = g.op("onnx.MaxPool", padded, kernel_shape=(2,))[0]
    case = Case.of(read_model(to_onnx(g.build(pooled))), [np.float32([[[-1, -2]]])])
    with Checker("onnxoptimizer", known_faults=False) as checker:
        assert checker.check(case).verdict == "mismatch"
        assert checker.findings[0].remedy == "switching off the pass fuse_pad_into_pool"
