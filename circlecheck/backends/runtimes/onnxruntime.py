"""ONNX Runtime. Needs only NumPy and the runtime, because repro.py scripts embed this file."""

import os
import re
from typing import Any

import numpy as np

REFUSAL = re.compile(r"NOT_IMPLEMENTED|not (\w+ )?(support|implement)|unsupported|only supports?", re.I)


def import_runtime(name: str) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    return onnxruntime


class OnnxRuntime:
    format = "onnx"

    def __init__(self, name: str) -> None:
        self.ort = import_runtime(name)
        self.ort.set_default_logger_severity(4)  # every error also comes as an exception
        self.name = name
        self.version = self.ort.__version__
        self.baseline = "onnxruntime-noopt" if name == "onnxruntime" else None
        self.configure({})

    def configure(self, options: dict[str, str]) -> None:
        """Options are session configuration entries."""
        # Without these, convolutions with constant int8 weights saturate on CPUs that lack VNNI, and
        # products with integer weights round their activations to 8 bits.
        entries = {"session.x64quantprecision": "1", "session.qdq_matmulnbits_accuracy_level": "1", **options}
        levels = self.ort.GraphOptimizationLevel
        self.settings = {}
        for optimise, level in (True, levels.ORT_ENABLE_ALL), (False, levels.ORT_DISABLE_ALL):
            settings = self.settings[optimise] = self.ort.SessionOptions()
            settings.graph_optimization_level = level
            settings.intra_op_num_threads = settings.inter_op_num_threads = 1
            settings.enable_cpu_mem_arena = settings.enable_mem_pattern = False  # they pay off on reruns only
            for key, value in entries.items():
                settings.add_session_config_entry(key, value)

    def run(self, model: bytes, inputs: list[np.ndarray]) -> list[np.ndarray]:
        if self.baseline is None:
            return self.execute(model, inputs, optimise=False)
        try:
            return self.execute(model, inputs, optimise=True)
        except Exception as error:
            self.execute(model, inputs, optimise=False)
            raise RuntimeError(f"fails only with graph optimisations on: {error}") from None

    def execute(self, model: bytes, inputs: list[np.ndarray], optimise: bool) -> list[np.ndarray]:
        try:
            session = self.ort.InferenceSession(
                model, self.settings[optimise], ["CPUExecutionProvider"], enable_fallback=False
            )
        except MemoryError:
            raise
        except Exception as error:  # no kernel, or a model that it calls invalid
            raise NotImplementedError(str(error)) from None
        feeds = {declared.name: array for declared, array in zip(session.get_inputs(), inputs, strict=True)}
        for name, array in feeds.items():
            if array.dtype.kind in "OS":  # the binding would pass on the repr of bytes
                feeds[name] = np.array([item.decode() for item in array.flat], object).reshape(array.shape)
        if any(array.dtype.isbuiltin == 2 for array in inputs):
            raise NotImplementedError("the Python binding takes only NumPy's own dtypes")
        try:
            return session.run(None, feeds)
        except Exception as error:
            if REFUSAL.search(str(error)) or "No corresponding Numpy type" in str(error):
                raise NotImplementedError(str(error)) from None
            raise
