"""Any implementation of ``onnx.backend``. Needs only NumPy, onnx and that: repro.py scripts embed this file."""

import importlib
import os
import sys
from typing import Any

import numpy as np
import onnx

from circlecheck.backends.runtimes.onnxruntime import REFUSAL


def import_interface(name: str) -> Any:
    """The module ``package.module``, or the class ``package.module:Class``."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    module, _, attribute = name.partition(":")
    sys.path.append(os.getcwd())
    imported = importlib.import_module(module)
    return getattr(imported, attribute) if attribute else imported


class OnnxBackend:
    """The option ``device`` is the interface's; the others go to ``prepare`` as keywords."""

    format = "onnx"

    def __init__(self, name: str) -> None:
        self.interface = import_interface(name)
        if not callable(getattr(self.interface, "prepare", None)):
            raise ValueError(f"{name} has no prepare(); if a class has, write {name.partition(':')[0]}:Class")
        self.name = name.partition(":")[0]
        self.version = getattr(sys.modules[self.name.partition(".")[0]], "__version__", "")
        self.options: dict[str, str] = {}

    def configure(self, options: dict[str, str]) -> None:
        self.options = options

    def run(self, model: bytes, inputs: list[np.ndarray]) -> list[Any]:
        proto = onnx.load_from_string(model)
        try:
            prepared = self.interface.prepare(proto, **{"device": "CPU", **self.options})
        except MemoryError:
            raise
        except Exception as error:  # the interface has no other way to refuse a model
            raise NotImplementedError(f"{type(error).__name__}: {error}") from None
        try:
            outputs = prepared.run(inputs)
        except Exception as error:
            if REFUSAL.search(str(error)):
                raise NotImplementedError(str(error)) from None
            raise
        if isinstance(outputs, dict):
            return [outputs[output.name] for output in proto.graph.output]
        return list(outputs) if isinstance(outputs, list | tuple) else [outputs]
