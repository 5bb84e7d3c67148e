"""Findings are ranked by harm and say what they need, and a slight one never hides a grave one."""

import numpy as np
import pytest

from circlecheck import Checker, save_model
from circlecheck.oracle.builder import GraphBuilder
from circlecheck.oracle.cases.case import Case
from suites.harness.faulty import Sound

HERE = "suites.harness.test_harm:"
FEW = "--dtypes", "float32", "--sizes", "small", "--cases", 20, "--seed", 1


class TanhSlightlyOff(Sound):
    def spoil(self, node, operands, result):
        return result * np.float32(1 + 3e-5) if node.op == "TANH" else result


class AlsoWrongWhenFused(TanhSlightlyOff):
    def spoil(self, node, operands, result):
        is_last_of_three = len(self.graph.nodes) == 3 and self.graph.outputs == [node.outputs[0]]
        return result * 0 + 77 if is_last_of_three else super().spoil(node, operands, result)


class AlsoWrongInNeg(TanhSlightlyOff):
    def spoil(self, node, operands, result):
        return result + 1 if node.op == "NEG" else super().spoil(node, operands, result)


class OneFaultOfEachHarm(AlsoWrongInNeg):
    def spoil(self, node, operands, result):
        if node.op == "FLOOR":
            raise ValueError("no kernel")
        if node.op == "ABS":
            return np.where(np.isinf(result), 0, result)
        if node.op == "ADD" and node.options["activation"] == "TANH":
            return result + 1
        return super().spoil(node, operands, result)


class PoolWrongWhenPadded(Sound):
    def spoil(self, node, operands, result):
        return result + (node.options.get("padding") == "SAME")


class LongSumsTooLarge(Sound):
    precision = "float16"

    def spoil(self, node, operands, result):
        return result * np.float32(1.5) if operands[0].shape[-1] > 256 else result


class ArithmeticWrongOnInt64(Sound):
    def spoil(self, node, operands, result):
        return result + (result.dtype == np.int64)


def case_of(op, x, *constants, dtype="float32", **options):
    g = GraphBuilder()
    x = np.asarray(x, dtype)
    return Case.of(g.build(g.op(op, g.input("x", dtype, x.shape), *constants, **options)), [x])


def findings(backend, *cases):
    with Checker(HERE + backend) as checker:
        for case in cases:
            checker.check(case)
        return checker.findings


def test_each_class_of_harm():
    records = findings(
        "OneFaultOfEachHarm",
        case_of("NEG", [1, 2]),
        case_of("FLOOR", [1, 2]),
        case_of("ABS", [np.inf, 2]),
        case_of("ADD", [1, 2], np.float32([1, 1]), activation="TANH"),
        case_of("TANH", [0.5, 0.7]),
    )
    harms = {record.ops[0]: record.harm_class for record in records}
    assert harms == {"NEG": "wrong", "FLOOR": "crash", "ABS": "extreme", "ADD": "refusal", "TANH": "digits"}


def test_a_wide_interval_does_not_make_a_gross_error_one_of_the_last_digits(cli):
    g, random = GraphBuilder(), np.random.default_rng(0)
    weights = np.float32(random.uniform(0.5, 1, (2, 300)))
    save_model(g.build(g.fully_connected(g.input("x", "float32", (1, 300)), weights, None)), "m.tflite")
    np.savez("x.npz", x=np.float32(random.uniform(0.5, 1, (1, 300))))
    backend = "--backend", HERE + "LongSumsTooLarge"
    assert cli("run", "m.tflite", *backend, "--inputs", "x.npz", "--fail-on", "wrong").status == 1


def test_a_finding_says_in_words_what_it_needs():
    pool = {"filter_width": 3, "filter_height": 3, "padding": "SAME"}
    (record,) = findings("PoolWrongWhenPadded", case_of("MAX_POOL_2D", np.ones((1, 4, 4, 2)), **pool))
    assert "SAME padding" in record.needs_in_words


def test_one_fault_in_operators_of_one_family_is_one_finding():
    x = np.int64([1, 5, -3])
    cases = [case_of(op, x, x, dtype="int64") for op in ("ADD", "SUB", "MUL")]
    assert [record.hits for record in findings("ArithmeticWrongOnInt64", *cases)] == [3]


@pytest.mark.parametrize(("level", "status"), [("digits", 1), ("refusal", 0), ("wrong", 0)])
def test_the_level_that_fails_a_run(cli, level, status):
    result = cli("fuzz", "--backend", HERE + "TanhSlightlyOff", "--ops", "TANH", *FEW, "--fail-on", level)
    assert result.status == status
    assert "TANH" in result.out


def test_the_gravest_finding_comes_first(cli):
    result = cli("fuzz", "--backend", HERE + "AlsoWrongInNeg", "--ops", "TANH,NEG", *FEW, "--json")
    harms = [record["harm"] for record in result.json["finding_details"].values()]
    assert (harms[0], harms[-1]) == ("wrong", "digits")


def test_a_slight_fault_in_a_step_does_not_hide_wrong_outputs(cli):
    g = GraphBuilder()
    save_model(g.build(g.op("NEG", g.op("ABS", g.op("TANH", g.input("x", "float32", (4, 5)))))), "m.tflite")
    result = cli("run", "m.tflite", "--fail-on", "wrong", "--backend", HERE + "AlsoWrongWhenFused", "--json")
    assert result.status == 1
    assert {record["harm"] for record in result.json["finding_details"].values()} == {"wrong", "digits"}
