"""The patterns make ONNX Runtime's passes fire, and campaigns are built around them."""

import onnx
import pytest

from benchmarks.onnx_passes import TARGET, patterns_by_pass
from circlecheck.oracle.formats.registry import encode
from circlecheck.strategies.cases import USUAL, generate
from circlecheck.strategies.plan import Plan, select_recipes
from circlecheck.strategies.source import SeededSource

RECIPES = {str(recipe): recipe for recipe in select_recipes(dialect="onnx")}


def test_the_passes_fire():
    found = patterns_by_pass(samples=6)
    assert len(found) >= TARGET, sorted(found)


def test_the_attention_block_leaves_its_sizes_open():
    recipe = RECIPES["ONNX BERT attention:float32"]
    case = generate(SeededSource(0), Plan([recipe], once=True), recipe.size + Plan.SPARE_NODES, USUAL, recipe)
    tokens = onnx.load_from_string(encode(case, "onnx")).graph.input[0]
    assert [dim.dim_param for dim in tokens.type.tensor_type.shape.dim] == ["batch", "tokens", ""]


@pytest.mark.parametrize("ops", [("Relu", "Clip"), ("Div", "Mul")])
def test_a_pattern_keeps_to_the_chosen_operators(ops):
    recipes = [recipe for recipe in select_recipes(ops, dialect="onnx") if recipe.is_pattern]
    cases = [generate(SeededSource(seed), Plan(recipes, ops=ops), 5) for seed in range(20)]
    assert {node.op for case in cases if case for node in case.graph.nodes} == {f"onnx.{op}" for op in ops}
