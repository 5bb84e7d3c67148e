"""The verdicts of the sampled spread."""

import numpy as np
import pytest

import circlecheck
from circlecheck import GraphBuilder, Quantization
from circlecheck.backends import BackendSpec, Call, Worker
from circlecheck.judging.verdicts import judge_case
from circlecheck.oracle import formats
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.ir import DType, Model, Node
from circlecheck.oracle.ops import Settings
from suites.whole_models import models
from suites.whole_models.models import WIDTH, float_model, float_run, loop, normal, verdict, weights, whole

X = normal(100, 1, WIDTH)


@pytest.fixture(scope="module")
def litert():
    pytest.importorskip("ai_edge_litert")
    with Worker(BackendSpec("litert-ref")) as worker:

        def run(graph, *calls):
            outcome = worker.run(formats.write_model(Model(graph), "tflite"), [Call(x) for x in calls])
            assert outcome.status == "ok", outcome.message
            return outcome.outputs

        yield run


def test_a_deep_float_model_passes_only_by_the_spread():
    graph, y = float_model(weights()), float_run(weights(), X)
    assert verdict(Case.of(graph, [X]), y) == "undetermined"
    judgement = circlecheck.judge(graph, [X], [y])
    assert (judgement.verdict, judgement.judged, judgement.by_spread) == ("pass", WIDTH, WIDTH)
    assert judgement.error_over_spread < 1 and 0 < judgement.max_error < 1e-4
    assert circlecheck.judge(graph, [X], [y]) == judgement


@pytest.mark.parametrize("layer", [0, 5, 9])
def test_one_layer_slightly_off_is_a_mismatch(layer):
    spoilt = weights()
    spoilt[layer] *= np.float32(1.001)
    assert verdict(whole(float_model(weights()), [X]), float_run(spoilt, X)) == "mismatch"


@pytest.mark.parametrize("special", [np.nan, np.inf])
def test_one_element_that_is_not_finite_is_a_mismatch(special):
    y = float_run(weights(), X)
    y[0, 3] = special
    judgement = circlecheck.judge(float_model(weights()), [X], [y])
    assert judgement.verdict == "mismatch" and np.isfinite(judgement.error_over_spread)


def test_tiny_probabilities_of_a_saturated_softmax_are_judged():
    case = whole(float_model(weights(10), lambda g, x: g.softmax(x, beta=30.0)), [X])
    y = models.softmax(30 * float_run(weights(10), X))
    assert np.sort(y)[0, -3] < 1e-4
    assert verdict(case, y) == "pass"
    y[0, np.argsort(y)[0, -3]] *= 1.5
    assert verdict(case, y) == "mismatch"


def test_outputs_far_smaller_than_their_neighbours_are_judged():
    sizes = np.float32([1e4, 1e-4] * (WIDTH // 2))
    case = whole(float_model(weights(), lambda g, x: g.mul(x, sizes)), [X])
    y = float_run(weights(), X) * sizes
    assert verdict(case, y) == "pass"
    y[0, 1::2] *= 1.01
    assert verdict(case, y) == "mismatch"


def test_sums_of_equal_terms_may_drift():
    g, x = GraphBuilder(), np.full((1, 20_000), 0.1, np.float32)
    mean = g.mean(g.input("x", "float32", x.shape), np.int32([1]), keep_dims=True)
    y = g.mul(mean, X)
    for matrix in weights():
        y = g.fully_connected(y, matrix, None, activation="RELU")
    sequential = np.cumsum(x, dtype=np.float32)[-1] / np.float32(x.size)
    assert abs(sequential / x[0, 0] - 1) > 1e-4
    case, right = whole(g.build(y), [x]), np.maximum(float_run(weights(), sequential * X), 0)
    assert verdict(case, right) == "pass"
    assert verdict(case, right * np.float32(1.02)) == "mismatch"


def test_a_declared_budget_may_be_spent_all_one_way():
    g, y = GraphBuilder(), X
    x = g.input("x", "float32", X.shape)
    for matrix in weights():
        x = g.tanh(g.fully_connected(x, matrix, None))
        y = np.tanh(y @ matrix.T) * np.float32(1 - 0.99e-3)
    case = whole(g.build(x), [X])
    assert verdict(case, y) == "mismatch"
    assert verdict(case, y, settings=Settings(budgets={"TANH": {"relative": 1e-3}})) == "pass"


def test_float16_passes_only_when_it_is_declared():
    case, y = whole(float_model(weights()), [X]), float_run(weights(), X, np.float16)
    assert verdict(case, y) == "mismatch"
    assert verdict(case, y, settings=Settings(DType.FLOAT16)) == "pass"
    assert verdict(case, y * np.float32(0.7), settings=Settings(DType.FLOAT16)) == "mismatch"


@pytest.mark.parametrize("dequantized", [False, True])
def test_quantized_class_scores(litert, dequantized):
    def head(g, x):
        scores = models.quantized_softmax(g, x)
        return g.dequantize(scores) if dequantized else scores

    graph = models.quantized_model(weights(10), head)
    for seed in range(4):
        x = models.quantized_input(seed)
        case, [[y]] = whole(graph, [x]), litert(graph, [x])
        assert verdict(case, y) == "pass"
        for garbage in np.full_like(y, 0 if dequantized else -128), y[:, ::-1], np.roll(y, 1):
            assert verdict(case, garbage) == "mismatch"


def test_a_halved_quantized_layer_is_a_mismatch(litert):
    spoilt, x = weights(), models.quantized_input(0)
    spoilt[4] /= 2
    case = whole(models.quantized_model(weights()), [x])
    assert verdict(case, *litert(case.graph, [x])[0]) == "pass"
    assert verdict(case, *litert(models.quantized_model(spoilt), [x])[0]) == "mismatch"


def test_a_dequantized_output_with_no_spread_may_be_a_step_off():
    def head(g, x):
        return g.dequantize(
            g.quantize(g.softmax(x, beta=30.0), dtype="int8", quant=Quantization(1 / 256, -128))
        )

    case = whole(float_model(weights(10), head), [X])
    y = np.minimum(np.rint(models.softmax(30 * float_run(weights(10), X)) * 256), 255) / np.float32(256)
    for steps, expected in (1, "pass"), (40, "mismatch"):
        off = y.copy()
        off[0, y.argmin()] += steps / 256
        assert verdict(case, off) == expected


def test_an_arg_max_is_judged_unless_it_is_a_near_tie():
    def model(matrices):
        return whole(float_model(matrices, lambda g, x: g.arg_max(x, np.int32(1))), [X])

    matrices = weights(10)
    best = int(float_run(matrices, X).argmax())
    other = (best + 1) % 10
    dtype = model(matrices).graph.outputs[0].dtype.numpy
    assert verdict(model(matrices), np.array([best], dtype)) == "pass"
    assert verdict(model(matrices), np.array([other], dtype)) == "mismatch"
    matrices[-1][other] = matrices[-1][best] * np.float32(1 - 3e-7)
    for index in best, other:
        assert verdict(model(matrices), np.array([index], dtype)) == "undetermined"


def test_a_branch_is_judged_unless_its_condition_is_a_near_tie():
    def branch(op):
        g = GraphBuilder(op)
        return g.build(g.op(op, g.input("x", "float32", [1, WIDTH])))

    def model(limit):
        def head(g, x):
            flag = g.less(g.reduce_max(x, np.int32([0, 1])), limit)
            return g.if_(flag, x, then_subgraph=branch("ABS"), else_subgraph=branch("EXP"))[0]

        return whole(float_model(weights(), head), [X])

    y = float_run(weights(), X)
    assert verdict(model(y.max() * np.float32(1.01)), abs(y)) == "pass"
    assert verdict(model(y.max() * np.float32(1.01)), np.exp(y)) == "mismatch"
    assert {verdict(model(y.max()), each) for each in (abs(y), np.exp(y))} == {"undetermined"}


def test_a_long_loop_is_judged():
    matrix = weights()[0] * np.float32(0.7)
    case = whole(loop(lambda g, x: g.tanh(g.fully_connected(x, matrix, X[0] / 9)), 40), [X])
    right = clamped = X
    for _ in range(40):
        right, clamped = np.tanh(right @ matrix.T + X / 9), np.clip(clamped @ matrix.T + X / 9, -1, 1)
    assert (verdict(case, right), verdict(case, clamped)) == ("pass", "mismatch")


def test_a_chaotic_model_is_never_passed():
    y = x = np.linspace(0.1, 0.45, WIDTH, dtype=np.float32)[None]
    case = whole(loop(lambda g, x: g.mul(g.mul(x, 3.9), g.sub(1.0, x)), 100), [x])
    for _ in range(100):
        y = y * np.float32(3.9) * (1 - y)
    assert verdict(case, y) == "undetermined"
    assert verdict(case, y[:, ::-1]) == "undetermined"


def test_a_recurrent_operator_is_judged_with_its_state_from_call_to_call(litert):
    g, x = GraphBuilder(), normal(1, 1, 30, WIDTH)
    operands = [weights()[0], weights()[1] * np.float32(0.7), X[0], g.variable("h", "float32", [1, WIDTH])]
    graph = g.build(
        g.unidirectional_sequence_rnn(g.input("x", "float32", x.shape), *operands, activation="TANH")
    )
    first, second = litert(graph, [x], [x])
    case = whole(graph, [x], [x])
    result = judge_case(case, [first, second])
    assert result.verdict == "pass" and not result.undetermined and result.outputs[1].by_spread == x.size
    assert judge_case(case, [first, first]).verdict == "mismatch"


@pytest.mark.parametrize("quantized", [False, True])
def test_what_an_unevaluated_operator_reaches_stays_undetermined(quantized):
    def head(g, x):
        return g.concatenation(x, g.add(x, g.relu(x)), axis=1)

    build, x = (models.quantized_model, models.quantized_input(0)) if quantized else (float_model, X)
    graph = build(weights(), head)
    relu = graph.nodes[-3]
    graph.nodes[-3] = Node("NO_SUCH_OPERATOR", relu.inputs, relu.outputs)
    (output,) = judge_case(whole(graph, [x]), [[np.zeros((1, 2 * WIDTH), x.dtype)]]).outputs
    assert output.wrong[0, :WIDTH].any() and not output.wrong[0, WIDTH:].any()
    assert output.undetermined == WIDTH


def test_undefined_input_and_overflow_stay_undetermined():
    g, x = GraphBuilder(), np.float32([[3e38, 3e38, -3e38]])
    overflowing = g.build(g.tanh(g.sum(g.mul(g.input("x", "float32", x.shape), 1.01), np.int32([1]))))
    g = GraphBuilder()
    outside = g.build(g.exp(g.gather(g.exp(g.input("x", "float32", [3])), g.input("i", "int32", [1]))))
    for case in whole(overflowing, [x]), whole(outside, [np.float32([1, 2, 3]), np.int32([7])]):
        assert {verdict(case, np.float32([y])) for y in (0, 1, np.nan)} == {"undetermined"}


def test_a_lone_operator_is_judged_by_its_interval_alone():
    g, x = GraphBuilder(), np.float32([[1, -1] * 2000 + [1]])
    case = whole(g.build(g.sum(g.input("x", "float32", x.shape), np.int32([1]))), [x])
    assert {verdict(case, np.float32([y])) for y in (1, 1.5)} == {"undetermined"}


def test_nothing_is_sampled_where_intervals_suffice():
    case = whole(float_model(weights()[:2]), [X])
    assert verdict(case, float_run(weights()[:2], X)) == "pass"
    assert not case._spreads
