"""Holds the records against the schemas' operators and luci's dtype rules."""

import functools
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest

from circlecheck.oracle.errors import NodeValidationFailure
from circlecheck.oracle.formats.tflite.schema import schema_of
from circlecheck.oracle.ir import DType
from circlecheck.oracle.ops import OPS
from circlecheck.oracle.ops.nodes import output_types
from circlecheck.strategies.cases import PLAIN, generate
from circlecheck.strategies.plan import Plan
from circlecheck.strategies.recipes import RECIPES
from circlecheck.strategies.source import SeededSource
from suites.oracle.control_helpers import graph_of

TABLE = tomllib.loads(Path(__file__).with_name("result_types.toml").read_text())
RULES = {op: rules.split(", ") for rules, ops in TABLE.items() for op in ops.split()}
#: luci checks that these operators' data operands have one type.
ONE_TYPE = ("ADD_N", "CONCATENATION", "PACK", "POW", "PRELU", "SELECT", "SELECT_V2")

#: Where TF Lite gives another type than luci's rule if the file declares it: (operand, result).
WIDER = {
    "BATCH_MATMUL": {("int8", "int32")},
    "FULLY_CONNECTED": {("uint8", "int16")},
    "SOFTMAX": {("int8", "int16"), ("uint8", "int16")},
    "TOPK_V2": {(None, "int16")},
}


@functools.cache
def samples(op):
    """A generated node for each of the operator's recipes."""
    nodes = []
    for recipe in (recipe for recipe in RECIPES if recipe.name == op):
        case = generate(
            SeededSource("table", recipe), Plan([recipe], once=True), recipe.size + 3, PLAIN, recipe
        )
        nodes += [node for node in (case.graph.nodes if case else ()) if node.op == op]
    return nodes


def by_the_table(node, index):
    """The dtype that the table gives an output."""
    rules = RULES[node.op]
    if node.op == "CUSTOM" and node.options["custom_code"] == "BatchMatMulV2":
        rules = ["operand 0"]
    match rules[index if len(rules) > 1 else 0].split():
        case ["operand", position]:
            return node.inputs[int(position)].dtype
        case ["option", name]:
            return node.options[name]
        case ["inputs" | "outputs" as side, subgraph]:
            return getattr(node.options[subgraph], side)[index].dtype
        case ["declared"]:
            return node.outputs[index].dtype
        case [dtype]:
            return DType.of(dtype)


def test_every_record_has_a_reference_or_a_reason():
    assert not [name for name, record in OPS.items() if not (record.reference or record.reason)]
    assert not [name for name in (*RULES, "BIDIRECTIONAL_SEQUENCE_LSTM") if not OPS[name].reference]


@pytest.mark.parametrize("op", RULES)
def test_dtype_rule_agrees_with_the_table(op):
    assert samples(op)
    for node in samples(op):
        for index, (dtype, _) in enumerate(output_types(node)):
            wider = {(node.inputs[0].dtype.label, dtype.label), (None, dtype.label)} & WIDER.get(op, set())
            assert wider or dtype is by_the_table(node, index), node


@pytest.mark.parametrize("op", ONE_TYPE)
def test_operands_that_must_agree_give_an_error_with_both_types(op):
    node = next(n for n in samples(op) if len(n.inputs) > 1 and n.inputs[-1].dtype is DType.FLOAT32)
    mixed = replace(node, inputs=[*node.inputs[:-1], replace(node.inputs[-1], dtype=DType.INT32, data=None)])
    with pytest.raises(NodeValidationFailure, match=rf"{op} node '{node.name}': .*float32.* int32"):
        output_types(mixed)


def test_every_code_of_both_schemas_has_a_record():
    for format in ("tflite", "circle"):
        assert not schema_of(format).op_codes.keys() - OPS.keys()


@pytest.mark.parametrize(
    ("build", "types", "expected"),
    [
        (lambda g: g.random_uniform([2, 3]), [], [("float32", (2, 3))]),
        (
            lambda g, n: g.random_standard_normal(n, dtype="float16"),
            [("int32", [2])],
            [("float16", (None, None))],
        ),
        (lambda g, x: g.multinomial(x, 5), [("float32", [2, 9])], [("int64", (2, 5))]),
        (
            lambda g, h, x: g.lsh_projection(h, x, type="DENSE"),
            [("float32", [3, 2]), ("int32", [5])],
            [("int32", (6,))],
        ),
        (lambda g, x: g.skip_gram(x), [("string", [1])], [("string", (None,))]),
        (lambda g, x: g.attention(*[x] * 11), [("float32", [1, 4, 8])], [("float32", (1, 4, 8))]),
        (lambda g, x: g.run_model(x, dtype=["int8"], shape=[[7]]), [("float32", [1])], [("int8", (7,))]),
        (
            lambda g, x: g.stablehlo_rng_bit_generator(x, dtype=["uint64", "uint32"], shape=[None, [4]]),
            [("uint64", [2])],
            [("uint64", (2,)), ("uint32", (4,))],
        ),
    ],
)
def test_operators_without_a_reference_still_have_types(build, types, expected):
    assert [(t.dtype.label, t.shape) for t in graph_of(build, *types).outputs] == expected
