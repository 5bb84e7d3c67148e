"""A campaign probes a backend only as far as it must, and learns the rest from its cases."""

import pytest

from circlecheck.backends import BackendSpec
from circlecheck.campaign.support import LearntSupport
from circlecheck.oracle.formats import read_model
from circlecheck.strategies.plan import select_recipes
from circlecheck.targets.live import LiveTarget
from suites.harness.faulty import Sound

UNARY = "ABS NEG SQUARE TANH LOGISTIC FLOOR CEIL ROUND SIGN RELU RELU6 RESHAPE TRANSPOSE SQUEEZE EXPAND_DIMS"
OPS = [*UNARY.split(), "ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM", "TILE", "REVERSE_V2"]


class Everything(Sound):
    def run(self, model, inputs):
        if any(map(self.refuses, read_model(model).graph.nodes)):
            raise NotImplementedError("no such kernel")
        return super().run(model, inputs)

    def refuses(self, node):
        return False


class NoIntegerMul(Everything):
    def refuses(self, node):
        return node.op == "MUL" and node.outputs[0].dtype.label == "int32"


class OnlyFloats(Everything):
    def refuses(self, node):
        return not node.outputs[0].dtype.is_float


class DeclinesIntegers(OnlyFloats):
    def accepts(self, op, dtype):
        return dtype.startswith("float")


@pytest.mark.parametrize(
    ("name", "trusted"), [("Everything", True), ("DeclinesIntegers", True), ("OnlyFloats", False)]
)
def test_only_a_backend_that_takes_nearly_all_it_claims_is_spared_the_probes(name, trusted):
    recipes = select_recipes(OPS)
    with LiveTarget(BackendSpec(f"{__name__}:{name}")) as target:
        support = LearntSupport(target, recipes, None)
        usable = list(filter(support, recipes))
    probed = [recipe for recipe in usable if recipe in support.refusals]
    assert support.is_trusted == trusted
    assert (len(probed) < len(usable)) == trusted
    assert all(recipe.kind.dtype.is_float for recipe in usable) == (name != "Everything")


def test_a_refusal_is_learnt_from_the_cases_alike_by_any_number_of_jobs(cli):
    def campaign(*more):
        options = "--backend", f"{__name__}:NoIntegerMul", "--ops", ",".join(OPS), "--sizes", "small"
        return cli("fuzz", *options, "--seed", 1, "--json", *more).json["backends"]["planted"]

    early = campaign("--cases", 500, "--out", "resumed")
    assert early["verdicts"]["unsupported"] > 0
    assert early["refused_in_probe"]["MUL:int32"] == "no such kernel"
    later = campaign("--cases", 1100, "--out", "resumed", "--resume")
    assert later["verdicts"]["unsupported"] == early["verdicts"]["unsupported"]
    assert campaign("--cases", 1100, "--jobs", 2) == later
