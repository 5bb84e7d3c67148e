"""Shrinking and grouping, on planted faults."""

import numpy as np
import pytest

from circlecheck import Checker, Quantization
from circlecheck.backends import BackendSpec
from circlecheck.findings.grouping import FaultGroups
from circlecheck.findings.record import USED_PROCESS, BackendRecord, FindingRecord
from circlecheck.findings.signature import FaultSignature, same_fault
from circlecheck.judging.steps import lookup_with_constants
from circlecheck.judging.symptom import GROSS, SLIGHT, WRONG_SHAPE, family
from circlecheck.oracle.builder import GraphBuilder
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.ir import DType
from circlecheck.shrinking.isolate import find_core
from circlecheck.shrinking.scope import ANY_OPERATOR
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


def findings(backend, cases, **options):
    with Checker(backend, options=options) as checker:
        verdicts = [checker.check(case).verdict for case in cases]
        assert set(verdicts) == {"mismatch"}
        return checker.findings


def planted(faults, cases):
    return findings("benchmarks.planted:Planted", cases, faults=faults)


def case_of(op, x, *more, quant=None, **options):
    """One operator on a fed array and some constants. With ``quant``, its input and result are quantized."""
    g = GraphBuilder()
    fed = g.input("x", x.dtype, x.shape, quant)
    constants = [g.constant(y, y.dtype, quant) if isinstance(y, np.ndarray) else y for y in more]
    return Case.of(g.build(g.op(op, fed, *constants, quant=quant, **options)), [x])


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def test_the_base_of_the_planted_faults_is_sound(cli):
    options = ["--backend-option", "faults=none", "--cases", 100, "--seed", 1, "--json"]
    report = cli("fuzz", "--backend", "benchmarks.planted:Planted", *options).json
    assert not report["findings"]
    assert report["verdicts"]["pass"] >= 90


def test_one_bug_in_several_operators_and_types_is_one_finding():
    cases = [
        case_of(op, np.array([20, -3, 30], dtype), np.array([2, 5, 3], dtype), activation="RELU6")
        for op in ("ADD", "SUB", "MUL")
        for dtype in ("float32", "int32")
    ]
    (record,) = planted("arithmetic_relu6_unbounded", cases)
    assert record.hits == len(cases)


def test_operators_with_one_kernel_fail_together():
    ties = np.float32([[1, 7, 7, 1]])
    assert len(planted("arg_takes_last_tie", [case_of(op, ties, 1) for op in ("ARG_MAX", "ARG_MIN")])) == 1


def test_lost_precision_does_not_hide_an_ignored_option():
    operands = normal(1, 6, 6, 2), normal(3, 3, 3, 2), normal(3)
    cases = [case_of("CONV_2D", *operands, padding="SAME", dilation_w_factor=n) for n in (1, 1, 2)]
    records = planted("conv_float16_weights+conv_ignores_dilation", cases)
    assert sorted(record.symptom for record in records) == ["imprecise values", "wrong values"]


def test_truncation_does_not_slide_into_a_float_fault():
    x, weights = (np.int8(normal(rows, 9) * 9) for rows in (2, 8))
    case = case_of("FULLY_CONNECTED", x, weights, None, quant=Quantization(0.05))
    assert [record.dtype for record in planted("dense_truncates+dense_drops_odd_term", [case])] == ["qint8"]


def test_a_fault_of_all_operators_is_one_finding():
    x = normal(2, 5)
    cases = [case_of("ADD", x, x), case_of("EXP", x), case_of("TANH", x), case_of("SUM", x, [1])]
    (record,) = findings(f"{__name__}:AllInFloat16", cases)
    assert "other operators too" in record.needs


def signature(ops="ADD", needs=(), symptom=GROSS, dtype="float32", backend="b", remedy=""):
    return FaultSignature(
        backend=backend,
        symptom_class=family(symptom),
        symptom=symptom,
        ops=ops.split(),
        dtype=dtype,
        needs=list(needs),
        remedy=remedy,
    )


STRIDE_W, STRIDE_H, PADDING = "option stride_w", "option stride_h", "option padding"
SEGV, ABRT = "crash: killed by SIGSEGV", "crash: killed by SIGABRT"
FUSED = {"dtype": "qint8", "remedy": "a pass"}


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        (signature(), signature(), True),
        (signature(), signature(backend="other"), False),
        (signature(), signature(symptom="timeout"), False),
        (signature(), signature("EXP"), False),
        (signature(), signature(dtype="int32"), False),
        (signature(), signature(symptom=SLIGHT), False),
        (signature(dtype="qint8"), signature(symptom=SLIGHT, dtype="quint8"), True),
        (signature("ARG_MAX"), signature("ARG_MIN"), True),
        (signature(needs=[ANY_OPERATOR]), signature("EXP", [ANY_OPERATOR]), True),
        (signature("CONV_2D", [STRIDE_W]), signature("CONV_2D", [STRIDE_H]), True),
        (signature("CONV_2D", [STRIDE_W]), signature("CONV_2D", [PADDING]), False),
        (signature("CONV_2D", [PADDING]), signature("CONV_2D", [PADDING], WRONG_SHAPE), True),
        (signature("MUL ADD"), signature("MUL NEG ADD"), True),
        (signature(needs=[USED_PROCESS]), signature("EXP", [USED_PROCESS]), True),
        (signature(needs=[USED_PROCESS]), signature(), False),
        (signature(symptom=SEGV), signature(symptom=ABRT, dtype="int32"), True),
        (signature(symptom=SEGV), signature("EXP", symptom=SEGV), False),
        (signature("CONV_2D", [STRIDE_W], SEGV), signature("CONV_2D", [PADDING], SEGV), False),
        (signature("NEG CONV_2D MUL", **FUSED), signature("CONV_2D", **FUSED), True),
        (signature("NEG CONV_2D MUL", **FUSED), signature("MUL", **FUSED), False),
    ],
)
def test_which_failures_are_taken_for_one_bug(old, new, same):
    assert same_fault(old, new) == same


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
    backend = "--backend=benchmarks.planted:Planted", f"--backend-option=faults={fault}"
    options = "--ops", ops, "--dtypes=float32", "--cases=400", "--max-ops=2", "--seed=1", "--sizes=small"
    records = cli("fuzz", *backend, *options, "--json").json["finding_details"]
    assert guilty in [record["ops"] for record in records.values()]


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
