"""Loops, scans, sequences and function bodies, against values worked out by hand."""

import numpy as np
import onnx
import pytest

from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.expectation import expect
from circlecheck.oracle.dialects.onnx import fallbacks
from circlecheck.oracle.errors import InputError
from circlecheck.oracle.formats import read_model, write_model
from circlecheck.oracle.formats.registry import encode
from circlecheck.oracle.interpreter import Interpreter
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops import Context, record_of
from circlecheck.strategies.cases import PLAIN, generate
from circlecheck.strategies.plan import Plan, select_recipes
from circlecheck.strategies.source import SeededSource
from suites.onnx.models import intervals, is_accepted, opened, parsed, ramp, run_unoptimised


def values(model, *inputs):
    return [x.value.tolist() for x in intervals(model, *inputs)]


def assert_gives(proto, inputs, expected):
    """The oracle gives these values, and so does ONNX Runtime on the model as it is written back."""
    model = opened(proto)
    assert values(model, *inputs) == expected
    assert [x.tolist() for x in run_unoptimised(write_model(model, "onnx"), *inputs)] == expected


def summing_loop(operands="n, go, x", more="go_on", results="float[2] y, float[N, 2] all"):
    names = ", ".join(each.split()[-1] for each in results.replace(", 2]", "]").split(","))
    return parsed(f"""g (int64 n, bool go, bool stay, float[2] x) => ({results}) {{
        {names} = Loop ({operands}) <body = step (int64 i, bool go_on, float[2] s) =>
                (bool more, float[2] t {", float[2] seen" * ("all" in results)}) {{
            more = Identity ({more})
            t = Add (s, x)
            seen = Identity (s)
        }}>
    }}""")


@pytest.mark.parametrize(
    ("n", "go", "more", "expected"),
    [
        (3, True, "go_on", [[4, 8], [[1, 2], [2, 4], [3, 6]]]),
        (3, True, "stay", [[2, 4], [[1, 2]]]),
        (3, False, "go_on", [[1, 2], []]),
        (0, True, "go_on", [[1, 2], []]),
    ],
)
def test_a_loop_ends_at_its_limit_or_its_condition(n, go, more, expected):
    assert_gives(summing_loop(more=more), [np.array(n), np.array(go), np.array(False), ramp(2) + 1], expected)


def test_a_counted_loop_may_obey_or_ignore_its_bodys_condition():
    model = opened(summing_loop('n, "", x', "stay", "float[2] y"))
    inputs = np.array(3), np.array(True), np.array(False), ramp(2) + 1
    accepted = [is_accepted(model, inputs, [(ramp(2) + 1) * (1 + trips)]) for trips in (0, 1, 3, 4)]
    assert accepted == [False, True, True, False]


def test_a_branch_that_is_not_taken_need_not_fit():
    proto = parsed("""g (bool p, float[2, 3] x) => (float[2, 3] y) <int64[1] flat = {4}> {
        y = If (p) <
            then_branch = a () => (float[4] r) { r = Reshape (x, flat) },
            else_branch = b () => (float[2, 3] s) { s = Add (x, x) }
        >
    }""")
    model = opened(proto)
    assert values(model, np.array(False), ramp(2, 3)) == [(2 * ramp(2, 3)).tolist()]
    assert expect(Case.of(model, [np.array(True), ramp(2, 3)])).undefined


def test_a_fault_under_many_branches_is_refused_without_trying_every_path():
    body = "r0 = Add (x, p)"
    for level in range(1, 28):
        then = f"then_branch = t{level} () => (float r{level - 1}) {{ {body} }}"
        body = f"r{level} = If (p) <{then}, else_branch = e{level} () => (float s) {{ s = Neg (x) }}>"
    with pytest.raises(InputError, match="must have one type"):
        opened(parsed(f"g (bool p, float x) => (float r27) {{ {body} }}"))


SCAN = """g (float[{0}2] s0, float[{0}2, 2] xs, float[2] c) => (float[{0}2] s, float[{0}2, 2] ys) {{
    s, ys = Scan <num_scan_inputs = 1, {1} body = step (float[2] a, float[2] x) => (float[2] b, float[2] y) {{
        b = Add (a, x)
        y = Add (b, c)
    }}> ({2} s0, xs)
}}"""


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ("", [[2, 4], [[10, 11], [12, 14]]]),
        ("scan_input_directions = [1],", [[2, 4], [[12, 13], [12, 14]]]),
        ("scan_input_axes = [-1], scan_output_directions = [1],", [[1, 5], [[11, 15], [10, 12]]]),
        ("scan_output_axes = [1],", [[2, 4], [[10, 12], [11, 14]]]),
    ],
)
def test_scan_follows_its_axes_and_directions(attributes, expected):
    inputs = ramp(2) * 0, ramp(2, 2), np.float32([10, 10])
    assert_gives(parsed(SCAN.format("", attributes, "")), inputs, expected)


def test_scan_has_a_batch_axis_in_opset_8():
    inputs = ramp(1, 2) * 0, ramp(1, 2, 2), np.float32([10, 10])
    proto = parsed(SCAN.format("1, ", "directions = [1],", '"",'), 8)
    assert_gives(proto, inputs, [[[2, 4]], [[[12, 13], [12, 14]]]])


def test_sequences_are_followed_to_the_tensors_made_from_them():
    text = """g (float[5] x, float[1] c) => (float[N] y, float[N] z, int64 n) <int64 two = {2}, int64 back = {-1}> {
        a = SplitToSequence (x, two)
        b = SequenceInsert (a, c, back)
        d = SequenceErase (b)
        e = SequenceMap <body = f (float[N] item) => (float[N] out) { out = Add (item, c) }> (d)
        y = ConcatFromSequence <axis = 0> (e)
        z = SequenceAt (b, back)
        n = SequenceLength (b)
    }"""
    assert_gives(parsed(text), [ramp(5), np.float32([10])], [[10, 11, 12, 13, 20], [4], 4])


COLLECTING = """g (float[2] x) => (float[3, 2] y) <int64 n = {3}> {
    none = SequenceEmpty ()
    last, all = Loop (n, "", x, none) <body = step (int64 i, bool go, float[2] s, seq(float[2]) seen) =>
            (bool more, float[2] t, seq(float[2]) longer) {
        more = Identity (go)
        t = Add (s, x)
        longer = SequenceInsert (seen, t)
    }>
    y = ConcatFromSequence <axis = 0, new_axis = 1> (all)
}"""


def test_run_steps_into_a_loop_that_carries_a_sequence(cli, tmp_path):
    onnx.save(parsed(COLLECTING, 13), tmp_path / "m.onnx")
    sound = cli("run", "m.onnx", "--backend", "onnxruntime", "--samples", 1, "--json")
    assert sound.status == 0
    assert sound.json["backends"]["onnxruntime"]["cells"]["onnx.Add:float32"]["verdicts"] == {"pass": 3}
    faulty = cli("run", "m.onnx", "--backend", "suites.onnx.faulty:AddSubtracts", "--samples", 1)
    assert faulty.status == 1 and "in onnx.Add" in faulty.out


@pytest.mark.parametrize("op", ["Loop", "Scan", "SequenceEmpty", "SequenceInsert", "SequenceMap"])
def test_generated_cases_are_valid_and_come_back_from_a_file(op):
    (recipe,) = (r for r in select_recipes([op], dialect="onnx") if str(r) == f"onnx.{op}:float32")
    for index in range(12):
        case = generate(SeededSource(recipe, index), Plan([recipe], once=True), 4, PLAIN)
        data = encode(case, "onnx")
        onnx.checker.check_model(data, full_check=True)
        assert f"onnx.{op}" in [node.op for node in case.graph.nodes]
        np.testing.assert_equal(values(read_model(data), *case.inputs), values(case.model, *case.inputs))


def test_a_function_body_stands_in_for_a_reference():
    (node,) = opened(parsed("g (float[3] x) => (float[3] y) { y = Softsign (x) }", 22)).graph.nodes
    x = Interval(np.float64([-3, 0, 1]))
    with np.errstate(all="ignore"):
        (y,) = fallbacks.by_function_body(Context(record_of(node), node, [x], Interpreter()), x)
    assert y.value.tolist() == [-0.75, 0, 0.5] and (y.upper - y.lower).max() < 1e-6
