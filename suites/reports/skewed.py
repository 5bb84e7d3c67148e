import numpy as np

from circlecheck.backends.runtimes.litert import Lite
from circlecheck.oracle.formats import read_model


class Skewed:
    """Right on ADD, wrong on TANH."""

    name = "skewed <b>"
    format = "tflite"

    def run(self, model, inputs):
        graph = read_model(model).graph
        skewed = {node.outputs[0] for node in graph.nodes if node.op == "TANH"}
        outputs = Lite("litert-builtin").run(model, inputs)
        return [
            y * np.float32(1.01) if t in skewed else y for t, y in zip(graph.outputs, outputs, strict=True)
        ]
