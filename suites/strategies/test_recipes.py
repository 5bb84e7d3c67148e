"""Each operator's record, generator and lowering must agree."""

from pathlib import Path

import numpy as np
import pytest

from circlecheck.judging.verdicts import judge_case
from circlecheck.oracle import formats, validate
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.expectation import expect
from circlecheck.oracle.formats.circle_to_onnx.export import LOWERINGS
from circlecheck.oracle.formats.registry import native
from circlecheck.oracle.ir import shapes
from circlecheck.oracle.numerics import acceptance
from circlecheck.oracle.ops import OPS
from circlecheck.reporting.operator_table import markdown, operator_rows
from circlecheck.strategies.cases import PLAIN, generate
from circlecheck.strategies.plan import Plan, select_recipes
from circlecheck.strategies.source import SeededSource

RECIPES = select_recipes()


def samples(name, count=3):
    for recipe in (recipe for recipe in RECIPES if recipe.name == name):
        plan = Plan([recipe], once=True)
        room = recipe.size + Plan.SPARE_NODES
        cases = [generate(SeededSource(recipe, seed), plan, room, PLAIN, recipe) for seed in range(count)]
        assert any(cases), f"{recipe} never fits"
        yield from filter(None, cases)


@pytest.mark.parametrize("name", sorted({recipe.name for recipe in RECIPES}))
def test_generated_cases_are_valid_and_survive_a_file(name):
    for case in samples(name):
        validate(case.model)
        assert name not in OPS or name in {node.op for node in case.graph.nodes}
        values = expect(case).values[0]
        for tensor in case.graph.outputs:
            assert shapes.refines(values[tensor].shape, tensor.shape), case
        reference = [acceptance.stored_value(values[t], t.dtype) for t in case.graph.outputs]
        assert not judge_case(case, [reference]).failed, case
        reloaded = formats.read_model(native(case)[1])
        validate(reloaded)
        again = expect(Case.of(reloaded, case.inputs)).values[0]
        with np.errstate(all="ignore"):
            recomputed = [acceptance.stored_value(again[t], t.dtype) for t in reloaded.graph.outputs]
        assert not judge_case(case, [recomputed]).failed, case


def test_records_generators_and_lowerings_agree():
    generated = {op for recipe in RECIPES for op in recipe.ops}
    evaluated = {name for name, op in OPS.items() if op.reference}
    assert generated == evaluated
    assert set(LOWERINGS) <= evaluated
    assert all(op.reason for name, op in OPS.items() if name not in evaluated)


def test_the_operator_table_in_the_docs_is_current():
    table = Path(__file__).resolve().parents[2] / "docs/operators.md"
    assert table.read_text() == markdown(operator_rows()), (
        "run: circlecheck ops --markdown > docs/operators.md"
    )
