"""A LiteRT external delegate. Needs only NumPy and LiteRT, because repro.py scripts embed this file."""

import os
import re
from typing import Any

import numpy as np

from circlecheck.backends.runtimes.libraries import build_of
from circlecheck.backends.runtimes.litert import Session, import_runtime


class LiteDelegate:
    """Options go to the delegate. What it leaves runs on LiteRT's own kernels, without XNNPACK."""

    format = "tflite"
    baseline = "litert-builtin"

    def __init__(self, library: str) -> None:
        self.runtime, _ = import_runtime("litert")
        self.library = os.path.abspath(library) if os.path.exists(library) else library
        self.name = re.sub(r"^lib(?=.)|\.(so|dylib)\b.*", "", os.path.basename(library))
        self.version = build_of(self.library)
        self.delegate: Any = None
        self.fell_back: list[int] = []

    def configure(self, options: dict[str, str]) -> None:
        try:
            self.delegate = self.runtime.load_delegate(self.library, options)
        except AttributeError:
            raise ValueError(f"{self.library} is no external delegate: it lacks tflite_plugin_*") from None

    def run(self, model: bytes, inputs: list[np.ndarray]) -> list[np.ndarray]:
        return self.load(model).run(inputs)

    def load(self, model: bytes) -> "DelegatedSession":
        return DelegatedSession(self, model)


class DelegatedSession(Session):
    def __init__(self, backend: LiteDelegate, model: bytes) -> None:
        super().__init__(backend.runtime, model, "builtin", [backend.delegate])
        self.backend = backend

    def run(self, inputs: list[np.ndarray], signature: str | None = None) -> list[np.ndarray]:
        if signature is not None:
            raise NotImplementedError("LiteRT tells only of the main graph which nodes were delegated")
        outputs = self.execute(inputs, signature)
        self.backend.fell_back = left_on_cpu(self.interpreter._interpreter)
        return outputs


def left_on_cpu(native: Any) -> list[int]:
    """The file's nodes that no delegate has replaced. LiteRT keeps them all, and adds a node for each partition."""
    nodes = range(native.NumNodes())
    partitions = [node for node in nodes if native.NodeName(node) == "DELEGATE"]
    left = {node for node in nodes if node not in partitions}
    producers = {int(tensor): node for node in left for tensor in native.NodeOutputs(node)}
    for partition in partitions:
        given, wanted = set(native.NodeInputs(partition).tolist()), native.NodeOutputs(partition).tolist()
        while wanted:
            tensor = wanted.pop()
            if tensor not in given and producers.get(tensor) in left:
                left.remove(producers[tensor])
                wanted += native.NodeInputs(producers[tensor]).tolist()
    return sorted(left)
