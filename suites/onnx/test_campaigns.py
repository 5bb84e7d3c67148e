"""`fuzz`, `suite`, `export` and the strategies choose a dialect and an opset."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import given, settings

from circlecheck.oracle.errors import InputError
from circlecheck.oracle.formats.registry import encode
from circlecheck.oracle.ir.dialects import dialect_of
from circlecheck.strategies import graphs, operators
from circlecheck.strategies.dot_products import dot_product_case, dot_product_complaint
from circlecheck.strategies.onnx_sums import COUNTERPARTS
from suites.onnx.faulty import AddSubtracts, Sound


def opset_of(model):
    return next(each.version for each in onnx.load_from_string(model).opset_import if not each.domain)


class Old(Sound):
    def run(self, model, inputs):
        if opset_of(model) > 12:
            raise NotImplementedError("too new")
        return super().run(model, inputs)


class OnlyOpset13(Sound):
    def run(self, model, inputs):
        assert opset_of(model) == 13
        return super().run(model, inputs)


class OnlyConv(Sound):
    def accepts(self, op, dtype):
        return op in ("onnx.Conv", "CONV_2D") and dtype == "float32"


class Willing(Sound):
    def accepts(self, op, dtype):
        return True


class SloppyAdd(Sound):
    def __init__(self):
        super().__init__()
        self.budgets = {"onnx.Add": {"relative": 0.01}}

    def run(self, model, inputs):
        return [array * np.float32(1.001) for array in super().run(model, inputs)]


def backend(name):
    return "--backend", f"{__name__}:{name}"


def operators_run(summary, label):
    return {cell.partition(":")[0] for cell in summary["backends"][label]["cells"]}


def test_an_opset_is_kept_and_implies_onnx(cli):
    finished = cli(
        "fuzz", *backend("OnlyOpset13"), "--opset", 13, "--ops", "Conv,MatMul", "--cases", 20, "--json"
    )
    assert finished.status == 0, finished.out
    assert operators_run(finished.json, "OnlyOpset13") == {"onnx.Conv", "onnx.MatMul"}


def test_cases_go_to_the_opsets_that_a_backend_takes(cli):
    options = "--dialect", "onnx", "--ops", "Add", "--dtypes", "float32", "--cases", 40, "--seed", 1
    summary = cli("fuzz", *backend("Old"), *options, "--json").json
    assert summary["verdicts"]["unsupported"] == 0 and summary["verdicts"]["pass"] >= 35
    assert "too new" in summary["backends"]["Old"]["refused_in_probe"]["opset 13"]


def test_accepts_gets_native_names(cli):
    summary = cli(
        "fuzz", *backend("OnlyConv"), "--dialect", "onnx", "--cases", 10, "--seed", 1, "--json"
    ).json
    assert operators_run(summary, "OnlyConv") == {"onnx.Conv"}


def dialects_run(summary):
    backends = summary["backends"]
    return {label: {dialect_of(op) for op in operators_run(summary, label)} for label in backends}


BOOLEANS = "--dtypes", "bool", "--max-ops", 1, "--sizes", "small", "--seed", 1, "--json"


def test_each_backend_gets_its_own_dialect_and_keeps_it(cli):
    backends = (
        "--backend",
        "onnxruntime-noopt",
        "--backend",
        "litert-ref",
        *backend("Sound"),
        *backend("Willing"),
    )
    expected = {
        "onnxruntime-noopt": {"onnx"},
        "litert-ref": {"circle"},
        "Sound": {"onnx"},
        "Willing": {"circle"},
    }
    summary = cli("fuzz", *backends, *BOOLEANS, "--cases", 4).json
    assert dialects_run(summary) == expected
    assert [sum(tally["verdicts"].values()) for tally in summary["backends"].values()] == [4] * 4
    assert dialects_run(cli("fuzz", "--resume", "--cases", 8, "--json").json) == expected
    assert "other dialect" in cli("fuzz", "--resume", "--dialect", "circle").err


def test_a_users_ledger_keeps_the_users_backend_on_circle(cli):
    faulty = "--backend", "suites.onnx.faulty:AddSubtracts"
    options = "--ops", "onnx.Add", "--dtypes", "float32", "--max-ops", 1, "--cases", 3, "--seed", 1
    assert cli("fuzz", *faulty, *options, "--write-ledger", "mine.toml").status == 1
    both = *faulty, "--backend", "onnxruntime-noopt"
    summary = cli("fuzz", *both, *BOOLEANS, "--cases", 3, "--ledger", "mine.toml").json
    assert dialects_run(summary) == {"AddSubtracts": {"circle"}, "onnxruntime-noopt": {"onnx"}}
    assert any("--dialect onnx" in note for note in summary["notes"])


@pytest.mark.parametrize("choice", [("--dialect", "circle"), ("--ops", "LOGICAL_AND"), ("--ops", "Equal")])
def test_circle_is_still_exported_when_asked_for(cli, choice):
    summary = cli("fuzz", *backend("Sound"), *choice, *BOOLEANS, "--cases", 3).json
    assert dialects_run(summary) == {"Sound": {"circle"}}


def test_a_budget_may_name_an_onnx_operator(cli):
    options = "--ops", "onnx.Add", "--dtypes", "float32", "--max-ops", 1, "--cases", 5, "--seed", 1
    assert cli("fuzz", *backend("SloppyAdd"), *options).status == 0


def test_onnx_leaves_out_the_default_backends_that_cannot_read_it(cli):
    summary = cli("fuzz", "--ops", "Conv", "--dtypes", "float32", "--cases", 5, "--seed", 1, "--json").json
    assert list(summary["backends"]) == ["onnxruntime"]


@pytest.mark.parametrize("command", ["fuzz", "suite", "export"])
@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--dialect", "circle", "--opset", 13), "--dialect onnx"),
        (("--ops", "Add", "--opset", 13), "--dialect onnx"),
        (("--dialect", "circle", "--ops", "Conv"), "onnx.Conv is ONNX's"),
        (("--opset", 6), "choose from 7"),
        (("--opset", 9, "--ops", "QuantizeLinear"), "opset 9 has no onnx.QuantizeLinear"),
    ],
)
def test_choices_that_conflict_are_refused(cli, command, options, words):
    finished = cli(command, *options)
    assert finished.status == 2 and words in finished.err


def test_a_format_without_onnx_operators_is_refused(cli):
    for finished in (
        cli("fuzz", "--dialect", "onnx", "--backend", "litert"),
        cli("export", "--dialect", "onnx", "--format", "tflite"),
    ):
        assert finished.status == 2 and "cannot hold ONNX's operators" in finished.err


def test_the_suite_has_a_property_for_each_operator(cli):
    options = "--dialect", "onnx", "--ops", "Add,Reshape", "--opset", 13, "--profile", "ci", "--json"
    finished = cli("suite", "--backend", "suites.onnx.faulty:AddSubtracts", *options)
    assert finished.status == 1
    assert operators_run(finished.json, "AddSubtracts") == {"onnx.Add", "onnx.Reshape"}
    assert {opset_of(Path(folder, "model.onnx").read_bytes()) for folder in finished.json["findings"]} == {13}


@pytest.mark.parametrize(("device", "status"), [(Sound, 0), (AddSubtracts, 1)])
def test_a_pack_of_native_cases_is_judged(cli, device, status):
    options = "--dialect", "onnx", "--opset", 17, "--ops", "Add,Conv", "--dtypes", "float32", "--cases", 12
    assert cli("export", *options, "--out", "pack").status == 0
    for entry in json.loads(Path("pack/pack.json").read_text())["entries"]:
        folder, results = Path("pack", entry["name"]), Path("results", entry["name"])
        model = (folder / "model.onnx").read_bytes()
        assert opset_of(model) == 17 and set(entry["ops"]) <= {"onnx.Add", "onnx.Conv"}
        results.mkdir(parents=True)
        with np.load(folder / "inputs.npz") as inputs:
            for index, array in enumerate(device().run(model, list(inputs.values()))):
                array.tofile(results / f"output_{index}.bin")
    assert cli("judge", "pack", "--outputs", "results").status == status


@settings(max_examples=10)
@given(graphs(dialect="onnx", opset=11), operators("Add", dialect="onnx", opset=11))
def test_strategies_take_a_dialect_and_an_opset(graph, single):
    assert opset_of(encode(graph, "onnx")) == opset_of(encode(single, "onnx")) == 11
    assert single.graph.nodes[-1].op == "onnx.Add"


@pytest.mark.parametrize("op", COUNTERPARTS)
def test_long_sums_tell_float32_from_a_narrower_accumulator(op):
    case = dot_product_case(op, opsets=[11, 12])
    model = encode(case, "onnx")
    (result,) = Sound().run(model, case.inputs)
    assert opset_of(model) == 12 and dot_product_complaint(case, result) is None
    assert dot_product_complaint(case, result.astype(np.float16).astype(np.float32))


def test_strategies_refuse_an_opset_without_the_operator():
    with pytest.raises(InputError, match="opset 9 has no"):
        operators("QuantizeLinear", opset=9)
