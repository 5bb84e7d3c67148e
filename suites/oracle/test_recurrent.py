"""The recurrent operators."""

import contextlib
import random
from dataclasses import replace

import numpy as np
import pytest

from circlecheck.backends import BackendSpec, Call, Worker
from circlecheck.oracle import formats
from circlecheck.oracle.builder import GraphBuilder
from circlecheck.oracle.dialects.circle.recurrent_layout import prefix, time_axis
from circlecheck.oracle.errors import CheckFailure, NodeValidationFailure, NotExportable
from circlecheck.oracle.interpreter import Interpreter
from circlecheck.oracle.ir import DType, Graph, Quantization
from circlecheck.oracle.numerics import acceptance
from circlecheck.oracle.ops.registry import find_op
from circlecheck.oracle.passes import infer_types
from circlecheck.oracle.passes.validation import validate
from circlecheck.strategies.plan import select_recipes
from suites.oracle.quant_helpers import accepts, evaluate, generated

SEQUENCES = [f"{way}DIRECTIONAL_SEQUENCE_{cell}" for way in ("UNI", "BI") for cell in ("LSTM", "RNN")]
OPS = [*SEQUENCES, "LSTM", "RNN", "SVDF", "GRU", "BCQ_FULLY_CONNECTED", "BCQ_GATHER"]
STEPS, BATCH, INPUTS, CELLS = 4, 2, 3, 5


def normal(seed, *shape):
    return (np.random.default_rng(seed).standard_normal(shape) * 0.5).astype(np.float32)


X = normal(0, STEPS, BATCH, INPUTS)
W, R, B, P = normal(1, 4, CELLS, INPUTS), normal(2, 4, CELLS, CELLS), normal(3, 4, CELLS), normal(4, 3, CELLS)


def lstm(shape=X.shape, changes=(), **options):
    g = GraphBuilder()
    state = [g.variable(name, "float32", [BATCH, CELLS]) for name in ("h", "c")]
    operands = [g.input("x", "float32", shape), *W, *R, *P, *B, None, None, *state]
    for index, operand in dict(changes).items():
        operands[index] = operand
    return g.build(g.unidirectional_sequence_lstm(*operands, activation="TANH", time_major=True, **options))


def test_lstm_agrees_with_tensorflow_and_is_tight():
    tf = pytest.importorskip("tensorflow")
    # TensorFlow stacks the gates as input, cell, forget, output.
    order, zeros = [0, 2, 1, 3], np.zeros((BATCH, CELLS), np.float32)
    actual = tf.raw_ops.BlockLSTM(
        seq_len_max=np.int64(STEPS),
        x=X,
        cs_prev=zeros,
        h_prev=zeros,
        w=np.concatenate([W, R], 2)[order].reshape(4 * CELLS, -1).T,
        wci=P[0],
        wcf=P[1],
        wco=P[2],
        b=B[order].ravel(),
        forget_bias=0.0,
        cell_clip=0.4,
        use_peephole=True,
    ).h.numpy()
    graph = lstm(cell_clip=0.4)
    assert accepts(evaluate(graph, X), actual, graph.outputs[0]).all()
    assert accepts(evaluate(graph, X), actual * (1 + 1e-3), graph.outputs[0]).mean() < 0.1
    assert not accepts(evaluate(lstm(), X), actual, graph.outputs[0]).all()


def test_state_carries_over_to_the_next_call():
    half, interpreter = lstm((2, BATCH, INPUTS)), Interpreter()
    parts = [interpreter.run(half, [x])[half.outputs[0]].value for x in (X[:2], X[2:])]
    assert np.allclose(np.concatenate(parts), evaluate(lstm(), X).value, rtol=1e-12)


def test_svdf_filters_the_history_of_its_features():
    features, times = normal(5, 4, INPUTS), normal(6, 4, 3)
    g = GraphBuilder()
    x, state = g.input("x", "float32", [BATCH, INPUTS]), g.variable("state", "float32", [BATCH, 12])
    graph, interpreter = g.build(g.svdf(x, features, times, None, state, rank=2)), Interpreter()
    result = [interpreter.run(graph, [step])[graph.outputs[0]] for step in X][-1]
    expected = np.einsum("tbi,fi,ft->bf", X[1:], features, times).reshape(BATCH, 2, 2).sum(2)
    assert accepts(result, expected, graph.outputs[0]).all()
    assert not accepts(result, expected + 1e-4, graph.outputs[0]).any()


def test_gru_resets_after_the_recurrent_product():
    g = GraphBuilder()
    operands = W[:3].reshape(-1, INPUTS), B[:3].ravel(), R[:3].reshape(-1, CELLS), P.ravel()
    hidden = normal(7, BATCH, CELLS)
    graph = g.build(g.gru(g.input("x", "float32", X.shape), *operands, hidden))
    for x in X:
        a, b = x @ W[:3].swapaxes(1, 2) + B[:3, None], hidden @ R[:3].swapaxes(1, 2) + P[:, None]
        keep, reset = 1 / (1 + np.exp(-a[:2] - b[:2]))
        hidden = keep * hidden + (1 - keep) * np.tanh(a[2] + reset * b[2])
    assert accepts(evaluate(graph, X), hidden[None], graph.outputs[0]).all()
    assert not accepts(evaluate(graph, X), hidden[None] + 1e-3, graph.outputs[0]).any()


@pytest.mark.parametrize(
    ("op", "kind"),
    [("UNIDIRECTIONAL_SEQUENCE_LSTM", "qint8/plain"), ("UNIDIRECTIONAL_SEQUENCE_RNN", "float32/w8")],
)
def test_quantized_cells_hold_litert_over_two_calls_and_reject_a_small_error(op, kind):
    pytest.importorskip("ai_edge_litert")
    rejected = []
    with Worker(BackendSpec("litert-ref")) as worker:
        for case in generated(op, kind, 25):
            outcome = worker.run(formats.write_model(case.graph, "tflite"), [Call(case.inputs)] * 2)
            out, interpreter = case.graph.outputs[0], Interpreter()
            results = [interpreter.run(case.graph, case.inputs)[out] for _ in range(2)]
            for result, (actual,) in zip(results, outcome.outputs, strict=True):
                assert accepts(result, actual, out).all(), case
            first = outcome.outputs[0][0]
            wrong = first + 0.01 if out.dtype.is_float else first.astype(int) + 2
            rejected.append(1 - accepts(results[0], wrong, out).mean())
    assert np.mean(rejected) > 0.8


@pytest.mark.parametrize("op", ["SVDF", "UNIDIRECTIONAL_SEQUENCE_LSTM"])
def test_an_integer_bias_counts_at_its_accumulators_scale(op):
    changed = set()
    for case in generated(op, "qint8", 25):
        before = evaluate(case.graph, *case.inputs)
        for name, tensor in zip(find_op(op).operands, case.graph.nodes[0].inputs, strict=False):
            if tensor and name.endswith("bias"):
                tensor.quant = Quantization(tensor.quant.scale * 64)
                changed.add(name)
        assert np.abs(evaluate(case.graph, *case.inputs).value.astype(int) - before.value).max() == 0
    assert changed >= ({"bias"} if op == "SVDF" else {"cell_gate_bias", "projection_bias"})


@pytest.mark.parametrize("op, kind", [("SVDF", "qint8"), ("UNIDIRECTIONAL_SEQUENCE_LSTM", "qint8/plain")])
def test_an_integer_cell_must_not_truncate_its_output(op, kind):
    """Truncation gives one step too few for half of all elements, so most must not allow that."""
    intervals = [evaluate(case.graph, *case.inputs) for case in generated(op, kind, 20)]
    assert np.concatenate([(x.lower == x.value).ravel() for x in intervals]).mean() > 0.6


def test_shapes_follow_from_partial_operands():
    assert lstm((None, None, INPUTS)).outputs[0].shape == (None, None, CELLS)
    assert lstm(None).outputs[0].shape == (None, None, CELLS)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({2: W[0].astype(np.float16)}, "float32 and float16"),
        ({13: B[0].astype(np.int32)}, "float32 and int32"),
        ({1: None}, "input_to_input_weights is missing"),
        ({3: W[0][:2]}, "are 5 and 2"),
        ({17: B[0]}, "no projection_weights"),
        ({19: B}, "cell_state must have 10 elements"),
    ],
)
def test_inconsistent_operands_are_refused(changes, message):
    with pytest.raises(NodeValidationFailure, match=message):
        lstm(changes=changes)


@pytest.mark.parametrize("op", [*SEQUENCES, "GRU"])
def test_a_prefix_is_a_valid_node_on_the_first_steps(op):
    cut = 0
    for case in generated(op, "float32", 10):
        node = case.graph.nodes[0]
        short, axis = prefix(node, 1), time_axis(node)
        assert (short is None) == (node.inputs[0].shape[axis] == 1)
        if short is not None:
            renamed = dict(zip(node.inputs, short.inputs, strict=True))
            graph = Graph([renamed[tensor] for tensor in case.graph.inputs], short.outputs, [short])
            validate(graph)
            first = evaluate(graph, *(x.take([0], axis) for x in case.inputs))
            assert acceptance.determined(first, short.outputs[0]).all()
            if op.startswith("UNI"):
                assert np.allclose(first.value, evaluate(case.graph, *case.inputs).value.take([0], axis))
            cut += 1
    assert cut


def damaged(rng, tensor):
    change = rng.randrange(5)
    if change == 0:
        return None
    if change == 1:
        return replace(tensor, quant=None)
    dtype, shape = tensor.dtype, list(tensor.shape)
    if change == 2:
        dtype = rng.choice([DType.FLOAT16, DType.FLOAT32, DType.INT8, DType.INT32, DType.BOOL])
    elif change == 3 and shape:
        shape[rng.randrange(len(shape))] = rng.randrange(3)
    else:
        shape = rng.choice([shape[1:], [*shape, 1]])
    data = None if tensor.variable else np.ones(shape, dtype.numpy)
    return replace(tensor, dtype=dtype, shape=tuple(shape), data=data)


@pytest.mark.parametrize("recipe", select_recipes(OPS), ids=str)
def test_a_damaged_node_is_refused_or_evaluated(recipe):
    rng, refused = random.Random(str(recipe)), 0
    for case in generated(recipe.name, recipe.kind, 3) * 12:
        node = case.graph.nodes[0]
        victim = rng.choice([tensor for tensor in node.inputs if tensor])
        broken = damaged(rng, victim)
        node = replace(node, inputs=[broken if tensor is victim else tensor for tensor in node.inputs])
        try:
            graph = infer_types(Graph(case.graph.inputs, node.outputs, [node]))
            validate(graph)
        except CheckFailure:
            refused += 1
            continue
        result = Interpreter().run(graph, case.inputs)
        assert all(result[tensor].shape == tensor.shape for tensor in graph.outputs)
        with contextlib.suppress(NotExportable):
            formats.to_onnx(graph)
    assert refused
