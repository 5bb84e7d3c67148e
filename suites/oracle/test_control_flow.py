import numpy as np
import pytest

from circlecheck.oracle import limits
from circlecheck.oracle.errors import NodeValidationFailure
from circlecheck.oracle.formats import read_model, write_model
from circlecheck.oracle.interpreter import Interpreter
from circlecheck.oracle.ir import DType, Tensor
from circlecheck.oracle.ops.nodes import output_types
from circlecheck.oracle.passes import infer_types
from circlecheck.strategies.cases import PLAIN, generate
from circlecheck.strategies.plan import Plan, select_recipes
from circlecheck.strategies.source import SeededSource
from suites.oracle.control_helpers import accepts, graph_of, run

FLAG, COUNT, REAL, VECTOR = ("bool", []), ("int32", []), ("float32", []), ("float32", [2])


def branching(then, otherwise, data=VECTOR):
    branches = {"then_subgraph": graph_of(then, data), "else_subgraph": graph_of(otherwise, data)}
    return graph_of(lambda g, flag, x: g.if_(flag, x, **branches), FLAG, data)


def looping(cond, body, *types):
    graphs = {"cond_subgraph": graph_of(cond, *types), "body_subgraph": graph_of(body, *types)}
    return graph_of(lambda g, *xs: g.while_(*xs, **graphs), *types)


def below(limit):
    return lambda g, i, *rest: g.less(i, limit)


@pytest.mark.parametrize(("flag", "expected"), [(True, [2, 3]), (False, [-1, -2])])
def test_if_takes_one_branch(flag, expected):
    (y,) = run(branching(lambda g, x: g.add(x, 1.0), lambda g, x: g.neg(x)), flag, [1, 2])
    assert y.is_point() and y.value.tolist() == expected


def test_if_results_have_the_types_of_the_then_branch_not_of_its_operands():
    def both(g, x):
        return g.greater(x, 0.0), g.cast(x, dtype="int64")

    assert [t.dtype for t in branching(both, both).outputs] == [DType.BOOL, DType.INT64]


@pytest.mark.parametrize(
    ("otherwise", "message"),
    [
        (lambda g, x: g.greater(x, 0.0), "number 0 is float32 and bool"),
        (lambda g, x: (x, x), "equally many, but are 1 and 2"),
    ],
)
def test_branches_must_agree(otherwise, message):
    with pytest.raises(NodeValidationFailure, match=f"IF node .*{message}"):
        branching(lambda g, x: x, otherwise)


@pytest.mark.parametrize(
    ("flag", "message"), [(COUNT, "int32, but must be bool"), (("bool", [2]), "one element")]
)
def test_a_condition_is_one_boolean(flag, message):
    same = graph_of(lambda g, x: x, VECTOR)
    with pytest.raises(NodeValidationFailure, match=message):
        graph_of(lambda g, c, x: g.if_(c, x, then_subgraph=same, else_subgraph=same), flag, VECTOR)


def test_if_keeps_the_dimensions_that_its_branches_share():
    graph = branching(lambda g, x: x, lambda g, x: g.concatenation(x, x, axis=0), ("float32", [2, 3]))
    assert graph.outputs[0].shape == (None, 3)
    assert run(graph, False, np.ones((2, 3)))[0].shape == (4, 3)


def on_the_edge(g, x):
    """True or false within the accuracy of TANH."""
    return g.greater(g.tanh(x), float(np.tanh(0.5)))


def test_an_open_condition_accepts_either_branch():
    branches = {
        "then_subgraph": graph_of(lambda g, x: g.add(x, 1.0), REAL),
        "else_subgraph": graph_of(lambda g, x: x, REAL),
    }
    graph = graph_of(lambda g, x: g.if_(on_the_edge(g, x), x, **branches), REAL)
    (y,) = run(graph, 0.5)
    assert [accepts(y, np.float32(each)) for each in (0.25, 0.5, 1.5, 1.75)] == [False, True, True, False]
    assert run(graph, 0.75)[0].is_point()


def test_an_open_condition_between_two_shapes_has_no_answer():
    branches = {
        "then_subgraph": graph_of(lambda g: g.constant([1.0])),
        "else_subgraph": graph_of(lambda g: g.constant([1.0, 2.0])),
    }
    assert run(graph_of(lambda g, x: g.if_(on_the_edge(g, x), **branches), REAL), 0.5) == [None]


@pytest.mark.parametrize(("index", "taken"), [(0, 0), (1, 1), (2, 2), (3, 2), (-1, 2)])
def test_a_case_index_out_of_range_takes_the_last_branch(index, taken):
    branches = [graph_of(lambda g, n=n: g.constant(n)) for n in range(3)]
    graph = graph_of(lambda g, i: g.stablehlo_case(i, branch_subgraph=branches), COUNT)
    (y,) = run(read_model(write_model(graph, "tflite")).graph, index)
    assert y.is_point() and y.value == taken


@pytest.mark.parametrize("start", [5, 3, 2, 1, 0])
def test_a_loop_swaps_its_values_once_a_trip(start):
    graph = looping(below(3), lambda g, i, a, b: (g.add(i, 1), b, a), COUNT, REAL, REAL)
    i, a, b = (x.value.item() for x in run(graph, start, 10, 20))
    assert (i, a, b) == (max(start, 3), *((20, 10) if start in (0, 2) else (10, 20)))


def test_a_loop_agrees_with_tensorflow_and_rejects_a_small_error():
    tf = pytest.importorskip("tensorflow")
    graph = looping(below(4), lambda g, i, x: (g.add(i, 1), g.mul(g.tanh(x), 1.5)), COUNT, VECTOR)
    x = np.float32([0.3, -1.2])
    _, witness = tf.while_loop(lambda i, x: i < 4, lambda i, x: (i + 1, tf.tanh(x) * 1.5), (0, x))
    y = run(graph, 0, x)[1]
    assert accepts(y, witness.numpy()) and not accepts(y, witness.numpy() * np.float32(1.0001))


def test_loop_results_have_the_types_of_the_inputs_of_its_condition():
    graph = looping(below(3), lambda g, i, x: (g.add(i, 1), x), COUNT, VECTOR)
    (node,) = graph.nodes
    for tensor in (*node.inputs, *node.outputs, *node.options["body_subgraph"].tensors()):
        tensor.dtype = DType.DYNAMIC if tensor.data is None else tensor.dtype
    assert [dtype for dtype, _ in output_types(node)] == [DType.INT32, DType.FLOAT32]


@pytest.mark.parametrize(
    ("cond", "body", "message"),
    [
        (below(3), lambda g, i, x: (i, i), "number 1 is float32 and int32"),
        (below(3), lambda g, i, x: i, "equally many, but are 2 and 1"),
        (lambda g, i, x: i, lambda g, i, x: (i, x), "int32, but must be bool"),
        (lambda g, i, x: g.less(x, 0.0), lambda g, i, x: (i, x), "one element"),
    ],
)
def test_a_loop_checks_its_subgraphs(cond, body, message):
    with pytest.raises(NodeValidationFailure, match=f"WHILE node .*{message}"):
        looping(cond, body, COUNT, VECTOR)


def test_inference_finds_the_shapes_that_a_loop_keeps():
    def body(g, i, grows, follows, stays):
        return g.add(i, 1), g.concatenation(grows, stays, axis=0), grows, stays

    graph = looping(below(3), body, COUNT, *[("float32", None)] * 3)
    like = [Tensor("", DType.INT32, ()), *[Tensor("", DType.FLOAT32, (1, 4))] * 3]
    inferred = infer_types(graph, like)
    assert [t.shape for t in inferred.outputs] == [(), (None, 4), (None, 4), (1, 4)]
    assert [y.shape for y in run(inferred, 0, *np.ones((3, 1, 4)))] == [(), (4, 4), (3, 4), (1, 4)]
    assert graph.nodes[0].options["body_subgraph"].inputs[1].shape is None


def test_a_loop_with_an_open_condition_accepts_either_trip_count():
    graph = looping(
        lambda g, i, x: g.logical_not(on_the_edge(g, x)),
        lambda g, i, x: (g.add(i, 1), g.add(x, 0.25)),
        COUNT,
        REAL,
    )
    trips, _ = run(graph, 0, 0.0)
    assert (trips.lower, trips.upper) == (2, 3)


def test_a_stuck_loop_is_noticed_long_before_the_limit():
    machine = Interpreter()
    graph = looping(below(3), lambda g, i, x: (g.add(i, 0), g.add(x, 1.0)), COUNT, REAL)
    assert run(graph, 0, 0.0, machine=machine)[1].unknown().all()
    assert "never ends" in machine.undefined[0]


@pytest.mark.parametrize(("limit", "ends"), [(110, True), (109, False)])
def test_nested_loops_share_the_trip_limit(monkeypatch, limit, ends):
    monkeypatch.setattr(limits, "MAX_LOOP_TRIPS", limit)
    inner = looping(below(10), lambda g, i, n: (g.add(i, 1), g.add(n, 1)), COUNT, COUNT).nodes[0].options
    graph = looping(
        below(10), lambda g, i, n: (g.add(i, 1), g.while_(g.constant(0), n, **inner)[1]), COUNT, COUNT
    )
    machine = Interpreter()
    for _ in range(2):
        total = run(graph, 0, 0, machine=machine)[1]
        assert (total.is_point() and total.value == 100) == ends
    assert bool(machine.undefined) != ends


def test_calls_that_double_at_every_level_meet_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_LOOP_TRIPS", 200)
    graph = graph_of(lambda g, x: g.neg(x), REAL)
    for _ in range(30):
        graph = graph_of(lambda g, x, inner=graph: g.call(*g.call(x, subgraph=inner), subgraph=inner), REAL)
    assert run(graph, 1.0)[0].unknown().all()


@pytest.mark.parametrize("format", ["tflite", "circle"])
def test_a_composite_keeps_its_name_and_is_its_decomposition(format):
    options = {"composite_name": "odml.neg", "composite_version": 2, "composite_attributes": b"\x00\xff"}
    inner = graph_of(lambda g, x: g.neg(x), REAL)
    graph = graph_of(lambda g, x: g.stablehlo_composite(x, decomposition_subgraph=inner, **options), REAL)
    graph = read_model(write_model(graph, format)).graph
    assert options.items() <= graph.nodes[0].options.items()
    assert run(graph, 2.0)[0].value == -2


def test_generators_reach_the_forms_that_runtimes_get_wrong():
    plan, seen = Plan(select_recipes(["IF", "WHILE"])), set()
    for index in range(300):
        case = generate(SeededSource("forms", index), plan, 1, PLAIN)
        (node,) = case.graph.nodes
        body = node.options.get("body_subgraph") or node.options["else_subgraph"]
        moved = [t in body.inputs and body.inputs.index(t) != i for i, t in enumerate(body.outputs)]
        forms = {
            "nested": len(body.walk()) > 1,
            "repeats": len(set(body.outputs)) < len(body.outputs),
            "moves": any(moved),
            "constant": any(t.data is not None for t in body.outputs),
            "reshapes": any(None in t.shape for t in node.outputs),
        }
        seen |= {(node.op, form) for form, present in forms.items() if present}
    assert len(seen) == 10
