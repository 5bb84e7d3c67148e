import numpy as np
import pytest

from circlecheck.oracle.builder import GraphBuilder
from circlecheck.oracle.errors import NodeValidationFailure
from circlecheck.oracle.ops.ports import Concatenated, Invariant, IterValue, Merged, Sliced
from circlecheck.oracle.passes import expansion, infer_types, lower_to_circle
from suites.passes.support import accepts, evaluate, gru_iterator, random_cases, run_on

SIMPLE_OPS = ("TENSOR_ITERATOR", "GRU_CELL", "ADD", "SUB", "MUL", "TANH")


def copying(port, *outputs, length=6):
    b = GraphBuilder("body")
    g = GraphBuilder()
    body = b.build(b.add(b.input("piece", "float32", [port.part_size]), 0.0))
    x = g.input("x", "float32", [length])
    return g.build(*g.tensor_iterator(x, body=body, input_ports=(port,), output_ports=outputs))


# start, stride, part_size, end; the output's stride; the concatenated output; the last iteration
SLICINGS = [
    ((0, 1, 1, -1), 1, [0, 1, 2, 3, 4, 5], [5]),
    ((0, 1, 1, -1), -1, [5, 4, 3, 2, 1, 0], [5]),
    ((-1, -1, 1, 0), 1, [5, 4, 3, 2, 1, 0], [0]),
    ((-1, -1, 1, 0), -1, [0, 1, 2, 3, 4, 5], [0]),
    ((0, 2, 2, -1), 2, [0, 1, 2, 3, 4, 5], [4, 5]),
    ((-1, -2, 2, 0), 2, [4, 5, 2, 3, 0, 1], [0, 1]),
    ((1, 1, 1, -1), 1, [1, 2, 3, 4, 5], [5]),
    ((0, 1, 2, 4), 1, [0, 1, 1, 2], [1, 2]),
    ((-2, -1, 1, 2), 1, [4, 3, 2], [2]),
    ((0, 6, 6, -1), 1, [0, 1, 2, 3, 4, 5], [0, 1, 2, 3, 4, 5]),
]


@pytest.mark.parametrize("length", [6, None], ids=["static", "dynamic"])
@pytest.mark.parametrize(("numbers", "stride", "joined", "last"), SLICINGS)
def test_slices_are_visited_in_order(numbers, stride, joined, last, length, default_backend):
    graph = copying(Sliced(0, *numbers), Concatenated(0, stride=stride), IterValue(0), length=length)
    x = np.arange(6, dtype=np.float32)
    assert graph.outputs[0].shape == (length and len(joined),)
    assert [each.tolist() for each in evaluate(graph, x)] == [joined, last]
    assert [each.tolist() for each in run_on(default_backend, graph, [x])] == [joined, last]
    assert any(node.op == "WHILE" for node in lower_to_circle(graph).nodes) == (length is None)


def test_with_no_sliced_input_a_concatenated_output_counts_and_scalars_make_a_vector(default_backend):
    b, g = GraphBuilder("body"), GraphBuilder()
    body = b.build(b.mul(b.input("power", "int32", []), b.input("base", "int32", [])))
    outputs = Concatenated(0, start=0, end=4), IterValue(0, iteration=1)
    x = g.input("x", "int32", [])
    graph = g.build(
        *g.tensor_iterator(1, x, body=body, input_ports=(Merged(0), Invariant()), output_ports=outputs)
    )
    for results in evaluate(graph, 3), run_on(default_backend, graph, [np.array(3, np.int32)]):
        assert [each.tolist() for each in results] == [[3, 9, 27, 81], 9]


def test_iterators_nest(default_backend):
    b, row, g = GraphBuilder("cell"), GraphBuilder("row"), GraphBuilder()
    ports = {"input_ports": (Sliced.whole(1, backward=True), Merged(0))}
    cell = b.build(b.add(b.input("x", "float32", [1, 1]), b.input("sum", "float32", [1, 1])))
    sums = row.tensor_iterator(
        row.input("x", "float32", [1, 3]),
        row.input("sum", "float32", [1, 1]),
        body=cell,
        output_ports=(IterValue(0), Concatenated(0, axis=1, stride=-1)),
        **ports,
    )
    outer = {"input_ports": (Sliced(0), Merged(0)), "output_ports": (Concatenated(1),)}
    graph = g.build(
        *g.tensor_iterator(g.input("x", "float32", [2, 3]), [[0.0]], body=row.build(*sums), **outer)
    )
    x = np.array([[1, 2, 3], [4, 5, 6]], np.float32)
    for (result,) in evaluate(graph, x), run_on(default_backend, graph, [x]):
        assert result.tolist() == [[6, 5, 3], [21, 17, 12]]


def test_a_state_that_grows_loses_its_size():
    b, g = GraphBuilder("body"), GraphBuilder()
    body = b.build(
        b.concatenation(b.input("piece", "float32", [1]), b.input("all", "float32", [None]), axis=0)
    )
    x = g.input("x", "float32", [3])
    graph = g.build(
        *g.tensor_iterator(x, x, body=body, input_ports=(Sliced(), Merged(0)), output_ports=(IterValue(0),))
    )
    assert infer_types(graph).outputs[0].shape == (None,)
    assert evaluate(graph, [1, 2, 3])[0].tolist() == [3, 2, 1, 1, 2, 3]


@pytest.mark.parametrize(
    ("port", "output", "cause"),
    [
        (Sliced(start=6), IterValue(0), "outside an axis of length 6"),
        (Sliced(stride=2), IterValue(0), "iteration 5 is outside"),
        (Sliced(stride=-1), IterValue(0), "does not lead"),
        (Sliced(stride=0), IterValue(0), "needs a stride"),
        (Sliced(part_size=7), IterValue(0), "at least one iteration"),
        (Sliced(axis=1), IterValue(0), "axis 1"),
        (Sliced(), IterValue(1), "no output 1"),
        (Sliced(), IterValue(0, 6), "no iteration 6"),
        (Sliced(), "last", "output_ports"),
    ],
)
def test_bad_ports_are_named(port, output, cause):
    with pytest.raises(NodeValidationFailure, match=f"TENSOR_ITERATOR node .*{cause}"):
        copying(port, output)


def test_the_bound_of_a_cell_rejects_a_small_error():
    rng = np.random.default_rng(1)
    graph = gru_iterator([rng.normal(0, 0.1, shape) for shape in ((384, 16), (384, 128), 384)], "float32", 1)
    inputs = [rng.normal(size=tensor.shape).astype(np.float32) for tensor in graph.inputs]
    right = evaluate(graph, *inputs)[0].astype(np.float32)
    assert accepts(graph, inputs, [right])
    assert not accepts(graph, inputs, [right + np.float32(1e-4)])


@pytest.mark.parametrize("unrolled", [256, 0], ids=["unrolled", "loop"])
def test_random_iterators_pass_on_both_backends(unrolled, default_backend, monkeypatch):
    monkeypatch.setattr(expansion, "MAX_UNROLLED_NODES", unrolled)
    passed = 0
    for case in random_cases("iterators", 60, SIMPLE_OPS, size=1):
        if {t.dtype.label for g in case.graph.walk() for t in g.tensors()} <= {"float32", "int32", "int64"}:
            outputs = run_on(default_backend, case.graph, case.inputs)
            assert outputs is None or accepts(case.graph, case.inputs, outputs), case
            passed += outputs is not None and case.graph.nodes[0].op in SIMPLE_OPS[:2]
    assert passed >= 15
