"""TF Lite Micro. Needs only NumPy and the runtime, because repro.py scripts embed this file."""

from importlib import metadata
from typing import Any

import numpy as np


def import_runtime(name: str) -> Any:
    from tflite_micro.python.tflite_micro import runtime

    return runtime


class Micro:
    format = "tflite"

    def __init__(self, name: str) -> None:
        self.runtime = import_runtime(name)
        self.name = name
        self.version = metadata.version("tflite-micro")
        self.arena_bytes = 256 << 20  # pages that are never touched cost nothing

    def configure(self, options: dict[str, str]) -> None:
        if set(options) != {"arena_bytes"}:
            raise ValueError("its only option is arena_bytes")
        self.arena_bytes = int(options["arena_bytes"])

    def run(self, model: bytes, inputs: list[np.ndarray]) -> list[np.ndarray]:
        return self.load(model).run(inputs)

    def load(self, model: bytes) -> "Session":
        return Session(self.runtime, model, self.arena_bytes)


class Session:
    """The runtime prints why it fails, and raises the same error for every reason: each is a refusal."""

    def __init__(self, runtime: Any, model: bytes, arena_bytes: int) -> None:
        self.graph = runtime.schema_fb.Model.GetRootAsModel(model, 0).Subgraphs(0)
        try:
            self.interpreter = runtime.Interpreter.from_bytes(model, arena_size=arena_bytes)
        except RuntimeError as error:
            raise NotImplementedError(str(error)) from None

    def run(self, inputs: list[np.ndarray], signature: str | None = None) -> list[np.ndarray]:
        if signature is not None:
            raise NotImplementedError("TF Lite Micro has no signatures")
        try:
            for index, array in enumerate(inputs):
                self.interpreter.set_input(array, index)  # refuses another shape: nothing can be resized
            self.interpreter.invoke()
            return [self.interpreter.get_output(index) for index in range(self.graph.OutputsLength())]
        except (RuntimeError, ValueError) as error:
            raise NotImplementedError(str(error)) from None
