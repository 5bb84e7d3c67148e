"""A backend that refuses to show its intermediates is still judged on the operators that it runs alone."""

import numpy as np
import pytest

from circlecheck import GraphBuilder, save_model
from circlecheck.oracle.formats import read_model
from suites.harness.faulty import Sound


class RefusesParts(Sound):
    def run(self, model, inputs):
        graph = read_model(model).graph
        if len(graph.outputs) > 1 or [node.op for node in graph.nodes] == ["ABS"]:
            raise NotImplementedError("only whole models")
        return super().run(model, inputs)


class AlsoCopiesForNeg(RefusesParts):
    def spoil(self, node, operands, result):
        return -result if node.op == "NEG" else result


@pytest.mark.parametrize(("name", "status"), [("RefusesParts", 0), ("AlsoCopiesForNeg", 1)])
def test_one_refused_operator_leaves_the_others_judged(cli, name, status):
    g = GraphBuilder()
    save_model(g.build(g.abs(g.neg(g.input("x", "float32", [4])))), "model.tflite")
    np.savez("inputs.npz", x=np.float32([1, -2, 3, 4]))
    finished = cli("run", "model.tflite", "--inputs=inputs.npz", f"--backend={__name__}:{name}")
    assert finished.status == status
    assert "was not judged on ABS" in finished.out
