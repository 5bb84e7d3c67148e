"""tinygrad's ONNX runner as a backend: circlecheck fuzz --backend tinygrad_backend:Tinygrad@ITS_VENV"""

import tempfile
from importlib.metadata import version
from pathlib import Path

from tinygrad import Tensor
from tinygrad.nn.onnx import OnnxRunner


class Tinygrad:
    name, version, format = "tinygrad", version("tinygrad"), "onnx"

    def run(self, model, inputs):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "model.onnx")
            path.write_bytes(model)
            runner = OnnxRunner(path)
            feeds = {name: Tensor(array) for name, array in zip(runner.graph_inputs, inputs, strict=True)}
            return [output.numpy() for output in runner(feeds).values()]
