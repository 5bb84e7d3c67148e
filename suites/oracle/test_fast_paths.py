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
from circlecheck.oracle import progress, threads
from circlecheck.oracle.cases import case as case_module
from circlecheck.oracle.cases import spread_precision
from circlecheck.oracle.cases.expectation import DEFAULT_SETTINGS, expected_results
from circlecheck.oracle.cases.spread import sampled_spread
from circlecheck.oracle.formats import registry
from circlecheck.oracle.interpreter import Interpreter
from circlecheck.oracle.kernels import elementwise
from circlecheck.oracle.numerics import Interval, acceptance, fusing, unloaded
from circlecheck.oracle.semantics import byte_products, products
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
    sampled_spread(subjects[-1], DEFAULT_SETTINGS)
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
        assert target.check(case).verdict == ("pass" if calls == 1 else "unsupported")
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
