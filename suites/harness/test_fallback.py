"""What a backend leaves to the CPU is untested, and what it gets wrong besides is never green."""

import pytest

from circlecheck import save_model
from circlecheck.oracle.builder import GraphBuilder
from suites.harness.faulty import Sound

HERE = "suites.harness.test_fallback:"


class Delegate(Sound):
    leaves = ("TANH",)

    def run(self, model, inputs):
        outputs = super().run(model, inputs)
        self.fell_back = [k for k, node in enumerate(self.graph.nodes) if node.op in self.leaves]
        return outputs


class LeavesMost(Delegate):
    leaves = ("TANH", "ABS")


class LeavesMostOfTheRealFile(Sound):
    def run(self, model, inputs):
        outputs = super().run(model, inputs)
        self.fell_back = [0, 1] if len(self.graph.nodes) == 3 and len(outputs) == 1 else []
        return outputs


class WrongOnTheRealFile(Delegate):
    def run(self, model, inputs):
        outputs = super().run(model, inputs)
        return [outputs[0] * 0 + 77] if len(self.graph.nodes) == 3 and len(outputs) == 1 else outputs


class NamesNoSuchNode(Sound):
    fell_back = (99,)

    def run(self, model, inputs):
        return [x * 0 + 77 for x in super().run(model, inputs)]


class SetsAFlag(Sound):
    fell_back = True


@pytest.fixture
def run(cli):
    g = GraphBuilder()
    save_model(g.build(g.op("NEG", g.op("ABS", g.op("TANH", g.input("x", "float32", (4, 5)))))), "m.tflite")
    return lambda backend: cli("run", "m.tflite", "--backend", HERE + backend)


@pytest.mark.parametrize(
    ("backend", "status"), [("Delegate", 0), ("LeavesMost", 3), ("LeavesMostOfTheRealFile", 3)]
)
def test_a_model_passes_only_if_most_of_it_ran_on_the_backend(run, backend, status):
    result = run(backend)
    assert result.status == status
    assert "fell back to the CPU" in result.out


@pytest.mark.parametrize("backend", ["WrongOnTheRealFile", "NamesNoSuchNode"])
def test_falling_back_does_not_excuse_wrong_outputs(run, backend):
    assert run(backend).status in (1, 3)


def test_true_means_that_all_fell_back(run):
    result = run("SetsAFlag")
    assert result.status == 3
    assert "fell back to the CPU" in result.out
