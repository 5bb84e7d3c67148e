"""Shrinking and grouping, on planted faults."""

import json
from pathlib import Path

import numpy as np
import pytest

from circlecheck.backends import BackendSpec
from circlecheck.findings.grouping import FaultGroups
from circlecheck.findings.record import BackendRecord, FindingRecord
from circlecheck.judging.steps import lookup_with_constants
from circlecheck.oracle.builder import GraphBuilder
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.ir import DType
from circlecheck.shrinking.isolate import find_core
from circlecheck.shrinking.shrinker import shrink
from circlecheck.targets.live import LiveTarget
from suites.harness.faulty import Sound, WrongOnlyWhenFused


class AllInFloat16(Sound):
    def spoil(self, node, operands, result):
        return result.astype(np.float16).astype(result.dtype)


class AlwaysOff(Sound):
    def spoil(self, node, operands, result):
        return result + 1000


class FusedThenFatal(WrongOnlyWhenFused):
    def spoil(self, node, operands, result):
        if node.op == "NEG" and operands[0].any():
            raise ValueError("out of range")
        return super().spoil(node, operands, result)


class TripsOnItsOwnRounding(Sound):
    """Its EXP is one acceptable step high, and its NEG is wrong on just that value."""

    def spoil(self, node, operands, result):
        high = np.nextafter(np.float32(np.e), np.float32(3))
        return np.full_like(result, high) if node.op == "EXP" else result + (operands[0] == high)


def findings(cli, backend, ops, *more, cases=50):
    options = ["--ops", ops, "--cases", cases, "--max-ops", 2, "--seed", 1, "--json", *more]
    folders = cli("fuzz", "--backend", backend, *options).json["findings"]
    return [json.loads((Path(folder) / "finding.json").read_text()) for folder in folders]


def planted(cli, faults, ops, *more, **limits):
    option = ["--backend-option", f"faults={faults}"]
    return findings(cli, "benchmarks.planted:Planted", ops, *option, *more, **limits)


def test_the_base_of_the_planted_faults_is_sound(cli):
    options = ["--backend-option", "faults=none", "--cases", 100, "--seed", 1, "--json"]
    report = cli("fuzz", "--backend", "benchmarks.planted:Planted", *options).json
    assert not report["findings"]
    assert report["verdicts"]["pass"] >= 90


@pytest.mark.parametrize(
    ("fault", "ops"),
    [("arithmetic_relu6_unbounded", "ADD,SUB,MUL"), ("arg_takes_last_tie", "ARG_MAX,ARG_MIN")],
)
def test_one_bug_in_several_operators_and_types_is_one_finding(cli, fault, ops):
    assert len(planted(cli, fault, ops, "--dtypes", "float32,int32,qint8")) == 1


def test_lost_precision_does_not_hide_an_ignored_option(cli):
    records = planted(
        cli, "conv_float16_weights+conv_ignores_dilation", "CONV_2D", "--dtypes", "float32", cases=50
    )
    # Weights beyond float16's range fail in a way of their own.
    symptoms = [record["symptom"] for record in records if "large values" not in record["needs"]]
    assert sorted(symptoms) == ["imprecise values", "wrong values"]


def test_truncation_does_not_slide_into_a_float_fault(cli):
    records = planted(
        cli, "dense_truncates+dense_drops_odd_term", "FULLY_CONNECTED", "--dtypes", "qint8", cases=20
    )
    assert [record["dtype"] for record in records] == ["qint8"]


def test_a_fault_of_all_operators_is_one_finding(cli):
    ops = "ADD,DIV,EXP,TANH,SUM,SOFTMAX"
    records = findings(cli, "suites.harness.test_grouping:AllInFloat16", ops, "--dtypes", "float32", cases=30)
    (record,) = [record for record in records if record["symptom"] == "imprecise values"]
    assert "other operators too" in record["needs"]


@pytest.mark.parametrize(
    ("op", "operands", "options"),
    [
        ("RESHAPE", lambda x: [x, [6, 35, 4]], {}),
        ("SLICE", lambda x: [x, [1, 2, 3, 1], [1, 5, 4, 3]], {}),
        ("GATHER", lambda x: [x, [[9, 4], [7, 0]]], {"axis": 1}),
        ("SUM", lambda x: [x, [-1, 1]], {}),
        (
            "TRANSPOSE_CONV",
            lambda x: [[2, 21, 15, 5], np.ones((5, 3, 3, 6), np.float32), x],
            {"padding": "VALID", "stride_h": 2, "stride_w": 2},
        ),
    ],
)
def test_shapes_shrink_through_the_constants_that_spell_them_out(op, operands, options):
    g = GraphBuilder()
    x = g.input("x", DType.FLOAT32, (2, 10, 7, 6))
    case = Case.of(g.build(g.op(op, *operands(x), **options)), [np.ones(x.shape, np.float32)])
    with LiveTarget(BackendSpec("suites.harness.test_grouping:AlwaysOff")) as runner:
        shrunk = shrink(runner.check, runner.check(case), lambda result: True).result
    assert shrunk.case.inputs[0].size == shrunk.outputs[0].actual.size == 1


@pytest.mark.parametrize(
    ("fault", "ops", "guilty"),
    [
        ("common_subexpression_ignores_activation", "ADD", ["ADD", "ADD"]),
        ("slices_merged_without_first_begin", "SLICE", ["SLICE", "SLICE"]),
    ],
)
def test_twins_and_repeats_of_an_operator_are_generated(cli, fault, ops, guilty):
    records = planted(cli, fault, ops, "--dtypes", "float32", cases=400)
    assert [record["ops"] for record in records] == [guilty]


def test_the_victim_of_a_wrong_rewrite_is_cut_away():
    g = GraphBuilder()
    x = g.input("x", DType.FLOAT32, (2,))
    case = Case.of(g.build(g.neg(g.add(g.mul(x, x), x))), [np.zeros(2, np.float32)])
    with LiveTarget(BackendSpec("suites.harness.test_grouping:FusedThenFatal")) as runner:
        whole = runner.check(case)
        core = find_core(runner, whole)
    assert whole.verdict == "crash"
    assert ([node.op for node in core.nodes], core.result.verdict) == (["MUL", "ADD"], "mismatch")


def test_a_fault_is_traced_to_one_operator_on_the_backends_own_values():
    g = GraphBuilder()
    x = g.input("x", DType.FLOAT32, (1,))
    case = Case.of(g.build(g.neg(g.exp(x))), [np.ones(1, np.float32)])
    with LiveTarget(BackendSpec("suites.harness.test_grouping:TripsOnItsOwnRounding")) as runner:
        assert [node.op for node in find_core(runner, runner.check(case)).nodes] == ["NEG"]


def test_chains_that_differ_only_at_their_ends_become_one_finding():
    causes = FaultGroups()

    def is_new(chain):
        record = FindingRecord(
            cause=chain,
            backend=BackendRecord("b", "", "b", {}),
            verdict="mismatch",
            symptom="wrong values",
            message="",
            ops=chain.split(),
            dtype="qint8",
            guilty_node=0,
            blame="optimiser",
            model="",
            graph="",
            calls=[],
        )
        return causes.place(record)[1]

    assert all(map(is_new, ["ADD QUANTIZE TILE", "PAD QUANTIZE MEAN", "SLICE QUANTIZE ABS"]))
    assert not is_new("CONV_2D QUANTIZE SOFTMAX")
    assert is_new("DEQUANTIZE CONV_2D QUANTIZE")


def test_a_backends_stray_bool_bytes_are_not_fed_to_the_next_operator():
    g = GraphBuilder()
    flags = g.logical_not(g.input("x", DType.BOOL, (2,)))
    lookup = lookup_with_constants(g.build(flags), {flags: np.uint8([2, 0]).view(bool)})
    assert lookup(flags).tobytes() == bytes([1, 0])
