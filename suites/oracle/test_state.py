import numpy as np
import pytest

from circlecheck.oracle.errors import NodeValidationFailure
from circlecheck.oracle.interpreter import Interpreter
from circlecheck.oracle.ir import DType, Tensor
from suites.oracle.control_helpers import graph_of, run

REAL = ("float32", [])


def read(g, dtype="float32", shape=(), **address):
    return g.read_variable(g.var_handle(**address), dtype=dtype, shape=shape)


def assign(g, value, **address):
    return g.assign_variable(g.var_handle(**address), value)


def words(*items):
    return Tensor("words", DType.STRING, (len(items),), data=np.array(items, object))


def test_a_variable_is_initialized_once_and_lasts_from_call_to_call():
    def accumulate(g, x):
        g.call_once(init_subgraph=graph_of(lambda g: assign(g, g.constant(10.0))))
        before = read(g)
        assign(g, g.add(before, x))
        return before

    graph, machine = graph_of(accumulate, REAL), Interpreter()
    assert [run(graph, x, machine=machine)[0].value for x in (1, 2, 4)] == [10, 11, 13]
    assert run(graph, 1)[0].value == 10


def test_container_and_name_together_name_a_variable():
    def two(g, x):
        assign(g, x, container="a", shared_name="v")
        assign(g, g.neg(x), container="b", shared_name="v")
        return read(g, container="a", shared_name="v")

    assert run(graph_of(two, REAL), 3)[0].value == 3


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"shared_name": "other"}, "no contents yet"),
        ({"dtype": "int32"}, "another type"),
        ({"shape": [2]}, "shapes"),
    ],
)
def test_a_read_that_does_not_match_a_write_is_undefined(options, why):
    machine = Interpreter()
    (y,) = run(graph_of(lambda g, x: [*assign(g, x), read(g, **options)], REAL), 1, machine=machine)
    assert y.unknown().all() and why in machine.undefined[0]


def test_a_write_that_cannot_be_evaluated_leaves_no_stale_value():
    def overwritten(g, x):
        assign(g, x)
        assign(g, g.custom(x, custom_code="Unknown", dtype="float32")[0])
        return read(g)

    assert run(graph_of(overwritten, REAL), 1)[0].unknown().all()


def test_a_write_in_a_branch_that_may_be_taken_accepts_both_values():
    branches = {
        "then_subgraph": graph_of(lambda g: assign(g, g.constant(7.0))),
        "else_subgraph": graph_of(lambda g: []),
    }

    def maybe(g, x):
        assign(g, x)
        g.if_(g.greater(g.tanh(x), float(np.tanh(0.5))), **branches)
        return read(g)

    graph = graph_of(maybe, REAL)
    assert [(y.lower, y.upper) for x in (0, 0.5, 1) for y in run(graph, x)] == [(0, 0), (0.5, 7), (7, 7)]


def test_a_handle_is_a_resource():
    with pytest.raises(NodeValidationFailure, match="handle is float32, but must be one of int32, resource"):
        graph_of(lambda g, x: g.read_variable(x, dtype="float32"), REAL)


def test_a_table_agrees_with_tensorflow_and_ignores_a_second_import():
    tf = pytest.importorskip("tensorflow")
    keys, wanted, values = [b"a", b"", b"a\x00"], [b"a\x00", b"b", b"", b"a"], np.int64([5, 2**40, -3])

    def lookup(g, x):
        table = g.hashtable(key_dtype="string", value_dtype="int64")
        empty = g.hashtable_size(table)
        g.hashtable_import(table, words(*keys), x)
        g.hashtable_import(table, words(b"b"), np.int64([1]))
        return g.hashtable_find(table, words(*wanted), np.int64([-1])), empty, g.hashtable_size(table)

    witness = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values), -1)
    results = [y.value.tolist() for y in run(graph_of(lookup, ("int64", [3])), values)]
    assert results == [witness.lookup(tf.constant(wanted)).numpy().tolist(), [0], [3]]
