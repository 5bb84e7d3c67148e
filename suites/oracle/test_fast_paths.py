"""What large tensors take for speed gives the intervals of the plain NumPy form. Here small tensors take it."""

import threading
from concurrent.futures import CancelledError
from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from circlecheck import Case, DType, load_model
from circlecheck.backends import BackendSpec
from circlecheck.judging.measurement import measure_outputs
from circlecheck.judging.verdicts import judge_case
from circlecheck.oracle import formats, progress, threads
from circlecheck.oracle.cases import case as case_module
from circlecheck.oracle.cases import spread_leans, spread_precision, spread_sharing
from circlecheck.oracle.cases.expectation import DEFAULT_SETTINGS, expected_results
from circlecheck.oracle.cases.spread import sampled_spread
from circlecheck.oracle.formats import registry
from circlecheck.oracle.formats.onnx import external
from circlecheck.oracle.formats.tflite import constants
from circlecheck.oracle.interpreter import Interpreter
from circlecheck.oracle.kernels import elementwise
from circlecheck.oracle.numerics import Interval, acceptance, fusing, magnitudes, unloaded
from circlecheck.oracle.numerics.precision import FLOAT32
from circlecheck.oracle.ops import Settings
from circlecheck.oracle.semantics import byte_products, products
from circlecheck.oracle.semantics.windows import Axis
from circlecheck.strategies.cases import USUAL, generate
from circlecheck.strategies.plan import Plan, select_recipes
from circlecheck.strategies.source import SeededSource
from circlecheck.targets.live import LiveTarget
from suites.whole_models import models

PRODUCTS = ["CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED"]


def cases(ops, dtypes, count, dialect="circle"):
    plan = Plan(select_recipes(ops, dtypes, dialect))
    return list(filter(None, (generate(SeededSource("fast", seed), plan, 2, USUAL) for seed in range(count))))


def results(case):
    return Interpreter().results(case.graph, case.inputs)


def assert_same(compiled, plain):
    for ours, theirs in zip(*(x if isinstance(x, tuple) else (x,) for x in (compiled, plain)), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def operations(x, y, dtype):
    unconverted = np.maximum(np.abs(y), x)
    x, y = x.astype(np.float64), y.astype(np.float64)
    return (
        unconverted,
        *(
            f(x, y)
            for f in (np.add, np.subtract, np.multiply, np.divide, np.minimum, np.maximum, np.fmin, np.fmax)
        ),
        *(f(x, y) for f in (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)),
        *(
            f(x * y)
            for f in (np.abs, np.rint, np.floor, np.ceil, np.sqrt, np.negative, np.isnan, np.isfinite)
        ),
        np.where(~(x < 1) ^ (y > 0) | (x == 2) & (y != 3), x, 0.5),
        np.minimum(np.fmax(x + y, 0), 100).astype(dtype),
        (x - y).astype(np.float32),
    )


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.data(), st.sampled_from([("f8", "f8", "i1"), ("f4", "i1", "u1"), ("u1", "i8", "i4")]))
def test_each_compiled_operation_is_numpy_s(data, dtypes):
    x = np.tile(data.draw(arrays(dtypes[0], (2, 3, 5))), (1, 32, 8))
    y = np.tile(data.draw(arrays(dtypes[1], (2, 3, 5))), (1, 32, 8))
    y = data.draw(
        st.sampled_from([y, y[0, 0], y[:, :, :1], y[::-1, :, ::-1], np.asfortranarray(y), y[0, 0, 0]])
    )
    with np.errstate(all="ignore"):
        operands = x, y, np.dtype(dtypes[2])
        assert_same(elementwise.run(operations, operands), operations(*operands))


def test_every_fused_function_gives_the_bits_of_its_plain_form(monkeypatch):
    subjects = cases([*PRODUCTS, "ADD", "MUL", "RESIZE_BILINEAR"], ["float32", "qint8"], 60)
    subjects += cases(["RESIZE_BILINEAR"], ["qint8"], 10)
    subjects += cases(["GELU"], ["float32"], 10) + cases(["Erf"], ["float32"], 10, "onnx")
    matrices = models.weights()[:3]
    subjects.append(models.whole(models.float_model(matrices), [models.normal(0, 1, models.WIDTH)]))
    run, seen = elementwise.run, set()

    def checked(function, operands):
        compiled = run(function, operands)
        with monkeypatch.context() as plainly:
            plainly.setattr(fusing, "LARGE", np.inf)
            assert_same(compiled, function(*operands))
        seen.add(function)
        return compiled

    monkeypatch.setattr(elementwise, "run", checked)
    for module, name in (fusing, "LARGE"), (spread_precision, "LARGE"), (elementwise, "_LEAST_WORK"):
        monkeypatch.setattr(module, name, 2)
    for case in subjects:
        case = Case(case.model, case.calls[:1])
        values = [
            acceptance.stored_value(x, t.dtype)
            for x, t in zip(results(case), case.graph.outputs, strict=True)
        ]
        measure_outputs(judge_case(case, [values]))
    monkeypatch.setattr(case_module, "_LARGE", 0)
    for declared in DEFAULT_SETTINGS, Settings(DType.FLOAT16):
        sampled_spread(subjects[-1], declared)
    assert seen == set(fusing.PLAIN_FORMS)


def test_products_of_bytes_in_float32_give_the_plain_intervals(monkeypatch):
    subjects = cases(PRODUCTS, ["qint8", "quint8"], 300)
    plain = [results(case) for case in subjects]
    shortcut, inexact = byte_products.requantized, []

    def counted(product, *rest):
        inexact.append(not product.x.exact)
        return shortcut(product, *rest)

    monkeypatch.setattr(byte_products, "requantized", counted)
    monkeypatch.setattr(fusing, "LARGE", 1)
    monkeypatch.setattr(elementwise, "run", lambda function, operands: function(*operands))
    for case, expected in zip(subjects, plain, strict=True):
        for ours, theirs in zip(results(case), expected, strict=True):
            assert_same((ours.lower, ours.upper), (theirs.lower, theirs.upper))
    assert len(inexact) > 200 and sum(inexact) > 10


@pytest.mark.parametrize(("terms", "is_taken"), [(1023, True), (1024, False)])
def test_float32_is_used_only_while_it_holds_every_partial_sum(terms, is_taken):
    row = Interval(np.full((1, terms), 128, np.float32))
    result = byte_products.requantized(
        products.dense(row, row), 0, np.ones(1), (0, 6), models.STEP, DType.INT8
    )
    assert (result is not None) == is_taken


@pytest.mark.parametrize(
    ("dialect", "ops"), [("circle", [*PRODUCTS, "BATCH_MATMUL"]), ("onnx", ["Conv", "Gemm", "MatMul"])]
)
def test_magnitudes_in_float32_give_intervals_that_are_no_narrower_and_hardly_wider(
    monkeypatch, dialect, ops
):
    subjects = cases(ops, ["float32"], 150, dialect)
    plain = [results(case) for case in subjects]
    monkeypatch.setattr(fusing, "LARGE", 1)
    monkeypatch.setattr(elementwise, "run", lambda function, operands: function(*operands))
    widened = 0
    for case, expected in zip(subjects, plain, strict=True):
        for ours, theirs in zip(results(case), expected, strict=True):
            assert_same((ours.value, ours.unknown()), (theirs.value, theirs.unknown()))
            known = np.isfinite(theirs.lower) & np.isfinite(theirs.upper)
            ours, theirs = ours[known], theirs[known]
            gaps = np.stack([theirs.lower - ours.lower, ours.upper - theirs.upper])
            assert (gaps >= 0).all() and (gaps <= 1e-3 * (theirs.upper - theirs.lower).max(initial=0)).all()
            widened += gaps.any()
    assert widened > 50


@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    st.integers(-160, 130),
    st.integers(-160, 130),
    st.sampled_from([1, 7, 4608, 2**13, 2**15]),
    st.floats(1, 2),
)
def test_summed_magnitudes_are_bounded_at_any_scale(x_exponent, weight_exponent, terms, digits):
    """The terms are equal, so their roundings do not cancel."""
    x, weights = (
        np.full((fusing.LARGE // terms + 1, terms), digits * 2.0**x_exponent),
        np.full((terms, 2), -digits * 2.0**weight_exponent),
    )
    with np.errstate(all="ignore"):
        ratios = magnitudes.summed(np.matmul, x, weights, terms) / (x @ -weights)
    assert (ratios >= 1).all() and (ratios <= 1.001).all()


def test_sums_of_an_operand_that_is_wholly_unknown_are_known_only_over_padding():
    x, filters = Interval.anything((1, 2, 3), DType.FLOAT32), Interval(np.ones((1, 1, 3)))
    with np.errstate(all="ignore"):
        for before in 0, 1:
            product = products.convolution(x, filters, [Axis(2, 1, before=before)])
            result = products.bounded(product, Interval(np.array([5.0])), FLOAT32)
            assert result.unknown().ravel().tolist() == [False] * before + [True, True]
            assert (result.value == 5).all()


@pytest.mark.parametrize(
    ("dialect", "ops"),
    [("circle", ["FULLY_CONNECTED", "BATCH_MATMUL", "GATHER"]), ("onnx", ["Gemm", "MatMul", "Gather"])],
)
def test_weights_in_tiles_give_the_plain_intervals(monkeypatch, dialect, ops):
    subjects = cases(ops, ["float32"], 150, dialect)
    plain = [results(case) for case in subjects]
    monkeypatch.setattr(unloaded, "LOADED_WHOLE", 4)
    monkeypatch.setattr(unloaded, "TILE", 4)
    for case, expected in zip(subjects, plain, strict=True):
        for ours, theirs in zip(results(case), expected, strict=True):
            # A weight that is not finite opens only its own tile.
            known = np.isfinite(theirs.lower) & np.isfinite(theirs.upper)
            ends = (ours.lower, theirs.lower), (ours.upper, theirs.upper)
            reach = 1e-6 * (theirs.upper[known] - theirs.lower[known])
            assert all((np.abs(a[known] - b[known]) <= reach).all() for a, b in ends)


def onnx_model(path, signature, body, **saving):
    """A model with a table of weights, ``w``, as it is read from a file."""
    proto = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 17]> g {signature} {{ {body} }}')
    proto.graph.initializer.append(onnx.numpy_helper.from_array(models.normal(0, 256, 64), "w"))
    onnx.save(proto, path, **saving)
    return load_model(path)


def test_rows_gathered_from_large_weights_are_no_constant(monkeypatch, tmp_path):
    monkeypatch.setattr(unloaded, "LOADED_WHOLE", 4)
    body = "rows = Gather(w, i)  s = Constant<value = int64[2] {-1, 32}>()  y = Reshape(rows, s)"
    model = onnx_model(tmp_path / "m.onnx", "(int64[n] i) => (float[m, 32] y)", body)
    values = Interpreter().run(model.graph, [np.arange(3)])
    assert values[model.graph.outputs[0]].shape == (6, 32)
    rows = values[model.graph.nodes[0].outputs[0]]
    assert not rows.constant and not rows.given


@pytest.mark.parametrize(
    ("is_external", "calls", "as_file"), [(True, 1, True), (False, 1, False), (True, 2, False)]
)
def test_parts_go_as_files_only_if_the_model_has_external_data(
    monkeypatch, tmp_path, is_external, calls, as_file
):
    monkeypatch.setattr(registry, "_HEAVY_BYTES", 0)
    signature, body = "(int64[3] i) => (float[3, 64] y)", "y = Gather(w, i)"
    model = onnx_model(tmp_path / "m.onnx", signature, body, save_as_external_data=is_external)
    case, sent = Case(model, Case.of(model, [np.arange(3)]).calls * calls), []
    with LiveTarget(BackendSpec("onnxruntime")) as target:
        submit = target.worker.submit
        monkeypatch.setattr(
            target.worker, "submit", lambda model, *rest: sent.append(model) or submit(model, *rest)
        )
        assert target.check(case).verdict == "pass"
        assert any(isinstance(each, Path) for each in sent) == as_file
        assert not (as_file and sent[0].parent.exists())
        if as_file:  # inside what the supervisor removes after a kill
            assert sent[0].parents[1].name.startswith("circlecheck-")


def test_a_large_case_is_sampled_alike_in_threads(monkeypatch):
    def spread():
        case = models.whole(models.quantized_model(models.weights()), [models.quantized_input(0)])
        ((bounds,),) = expected_results(case, DEFAULT_SETTINGS)
        (output,) = sampled_spread(case, DEFAULT_SETTINGS).outputs
        return bounds.lower, bounds.upper, output.value, output.each

    alone = spread()
    monkeypatch.setattr(case_module, "_LARGE", 0)
    assert_same(spread(), alone)


def spread_of_float_model(head=lambda g, x: x, matrices=None):
    case = models.whole(
        models.float_model(matrices or models.weights(), head), [models.normal(0, 1, models.WIDTH)]
    )
    return sampled_spread(case, DEFAULT_SETTINGS).outputs[0]


def with_subnormal_weight():
    matrices = models.weights()
    matrices[3][0, 0] = 1e-41
    return matrices


@pytest.mark.parametrize(
    "changes",
    [{}, {"head": lambda g, x: [x, g.arg_max(x, 1)]}, {"matrices": with_subnormal_weight()}],
    ids=["plain", "with a jump", "with a weight that each run reads in its own way"],
)
def test_runs_that_share_their_products_give_the_plain_spread(monkeypatch, changes):
    # Moves that follow the values' last bits would make each a different draw.
    monkeypatch.setattr(spread_leans, "_follows_by_value", lambda value, key: np.ones(value.shape, bool))
    plain, add, shared = spread_of_float_model(**changes), spread_sharing._sum, []
    monkeypatch.setattr(spread_sharing, "_sum", lambda *terms: shared.append(1) or add(*terms))
    for module, name in (fusing, "LARGE"), (spread_precision, "LARGE"), (case_module, "_LARGE"):
        monkeypatch.setattr(module, name, 2)
    ours = spread_of_float_model(**changes)
    assert len(shared) >= 3 * models.DEPTH
    assert_same((ours.value, ours.useful), (plain.value, plain.useful))
    np.testing.assert_allclose(ours.each, plain.each, rtol=1e-3)
    np.testing.assert_allclose(ours.total, plain.total, rtol=1e-3)


@pytest.mark.parametrize("change", ["a far operand", "other weights", "transposed weights", "another share"])
def test_products_that_are_not_alike_share_nothing(change):
    x, weights = (models.normal(seed, 8, 8).astype(np.float64) for seed in range(2))
    shared = spread_sharing.Shared()
    spread_sharing.sums_and_errors(np.matmul, x, weights, 1.0, shared)
    operands = {
        "a far operand": (x + np.eye(8) / 64, weights, 1.0),
        "other weights": (x, 2 * weights, 1.0),
        "transposed weights": (x, weights.T, 1.0),
        "another share": (x, weights, 2.0),
    }[change]
    assert_same(*(spread_sharing.sums_and_errors(np.matmul, *operands, each) for each in (shared, None)))


def test_two_threads_evaluate_a_large_case_once(monkeypatch):
    monkeypatch.setattr(case_module, "_LARGE", 0)
    case = models.whole(models.float_model(models.weights()), [models.normal(0, 1, models.WIDTH)])
    with threads.started([lambda: expected_results(case, DEFAULT_SETTINGS)], threaded=True) as wait:
        assert expected_results(case, DEFAULT_SETTINGS) is wait()[0]


def test_large_weights_are_spliced_into_the_model_that_protobuf_would_write(monkeypatch):
    table = onnx.numpy_helper.from_array(models.normal(1, 256, 64), "inner")
    proto = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 17]>
        g (bool c) => (float[256, 64] y, float[64, 256] v) {
            v = Transpose(w)
            y = If<
                then_branch = a () => (float[256, 64] z) { z = Add(w, inner) },
                else_branch = b () => (float[256, 64] z) { z = Neg(w) }
            >(c)
        }""")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(models.normal(0, 256, 64), "w"))
    proto.graph.node[1].attribute[0].g.initializer.append(table)
    model = formats.read_model(proto.SerializeToString())
    weights = model.graph.nodes[0].inputs[0]
    weights.data = np.asfortranarray(weights.data)
    spliced = registry.write(model, "onnx")
    monkeypatch.setattr(external, "_LEAST_OUTSIDE", np.inf)
    plain = registry.write(model, "onnx")
    assert spliced != plain and onnx.load_from_string(spliced) == onnx.load_from_string(plain)


def test_viewed_weights_give_the_flatbuffer_of_copied_ones(monkeypatch):
    subjects = cases([*PRODUCTS, "ADD", "LOGICAL_AND"], ["float32", "qint8", "bool"], 60)
    written = []
    for least in 1, np.inf:
        monkeypatch.setattr(constants, "_LEAST_VIEWED", least)
        written.append([registry.write(case.model, "tflite") for case in subjects])
    assert written[0] == written[1]


def test_a_task_stops_when_nobody_waits_for_it():
    running, stopped = threading.Event(), threading.Event()

    def endless():
        with pytest.raises(CancelledError):
            while True:
                running.set()
                progress.on_step.get()()
        stopped.set()

    with threads.started([endless], threaded=True):
        running.wait()
    assert stopped.is_set()
