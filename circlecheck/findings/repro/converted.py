"""Makes a backend of a converter for its repro.py: it converts the model, and runs the result unoptimised."""

import json
from pathlib import Path
from typing import Any

import numpy as np


class ConvertAndRun:
    def __init__(self, converter: Any, runtime: Any) -> None:
        self.converter, self.runtime, self.format = converter, runtime, converter.format
        self.ports = json.loads(Path(__file__).with_name("finding.json").read_text("utf-8"))[
            "converted_ports"
        ]

    def run(self, model: bytes, inputs: list[np.ndarray]) -> list[np.ndarray]:
        converted = self.converter.convert(model)
        if self.ports["inputs"] is not None:
            inputs = [
                np.asarray(inputs[at].transpose(axes or range(inputs[at].ndim)), order="C")
                for at, axes in self.ports["inputs"]
            ]
        try:
            outputs = self.runtime.run(converted, inputs)
        except NotImplementedError as error:
            raise RuntimeError(f"the converted model cannot be run: {error}") from None
        if self.ports["outputs"] is None:
            return outputs
        return [
            outputs[at].transpose(np.argsort(axes)) if axes else outputs[at]
            for at, axes in self.ports["outputs"]
        ]
