"""Models that are too deep for intervals, and backends that are wrong only on the model as it is shipped."""

import numpy as np

from circlecheck import GraphBuilder, save_model
from suites.harness.faulty import Sound
from suites.whole_models import models


def save_stack(kind="float", path="model.tflite"):
    build = models.float_model if kind == "float" else models.quantized_model
    save_model(build(models.weights(rows=10)), path)
    return path


def save_loop(path="model.tflite", trips=40):
    """A recurrent cell in a WHILE, which also hands its weights on unchanged."""

    def graph(name, function):
        g = GraphBuilder(name)
        state = g.input("i", "int32", []), g.input("h", "float32", [1, 16]), g.input("w", "float32", [16, 16])
        return g.build(*function(g, *state))

    cond = graph("cond", lambda g, i, h, w: [g.less(i, trips)])
    body = graph("body", lambda g, i, h, w: [g.add(i, 1), g.tanh(g.fully_connected(h, w, None)), w])
    g = GraphBuilder()
    weights = g.constant(models.normal(0, 16, 16) / 3)
    start = g.constant(np.int32(0)), g.input("x", "float32", [1, 16]), weights
    save_model(g.build(g.while_(*start, cond_subgraph=cond, body_subgraph=body)[1]), path)
    return path


class WrongWhenShipped(Sound):
    """Right on short graphs, and whenever an intermediate is an output."""

    def run(self, model, inputs):
        outputs = super().run(model, inputs)
        is_shipped = len(outputs) == 1 and len(self.graph.nodes) == models.DEPTH
        return [self.ruin(outputs[0])] if is_shipped else outputs


class Zeros(WrongWhenShipped):
    def ruin(self, scores):
        return np.zeros_like(scores)


class Reverses(WrongWhenShipped):
    def ruin(self, scores):
        return scores[:, ::-1].copy()


class ReusesABuffer(Sound):
    """Spoils the sixth hidden layer in a row, as a planner with too few buffers would."""

    def spoil(self, node, operands, result):
        is_sixth = len(self.graph.outputs) == 1 and self.graph.nodes.index(node) == 5
        return np.roll(result, 1) if is_sixth else result


class TanhIsAClamp(Sound):
    def spoil(self, node, operands, result):
        return np.clip(operands[0], -1, 1).astype(result.dtype) if node.op == "TANH" else result


class CountsWrongLate(Sound):
    """Its ADD is off only on a value that no early trip of a loop meets."""

    def spoil(self, node, operands, result):
        return result + 1 if node.op == "ADD" and result.dtype == np.int32 and result == 40 else result
