"""TF Lite, from LiteRT or TensorFlow. Needs only NumPy and the runtime: repro.py scripts embed this file."""

import os
import re
import warnings
from typing import Any

import numpy as np

from circlecheck.backends.runtimes.tflite_io import subgraph_ports

# Many kernels look at their types only when they run.
REFUSAL = re.compile(
    r"support|implement|only|unknown|not handled|invalid type|unresolved custom|requires (float|condition)"
    r"|<= kMaxDimensions|segment_sum\.cc|row size exceeds"  # stated limits of SPARSE_TO_DENSE, SEGMENT_SUM, TOPK_V2
    r"|failed to prepare",  # nodes behind a dynamic tensor are prepared while the model runs
    re.I,
)
RESOLVERS = {"": "AUTO", "builtin": "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "ref": "BUILTIN_REF"}


def import_runtime(name: str) -> tuple[Any, str]:
    """The module that holds Interpreter, and its version."""
    if name.startswith("litert"):
        import ai_edge_litert
        from ai_edge_litert import interpreter

        return interpreter, ai_edge_litert.__version__
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    os.environ.setdefault("KERAS_HOME", os.devnull)  # or importing TensorFlow writes ~/.keras
    warnings.filterwarnings("ignore", message=r"\s*Warning: tf.lite.Interpreter is deprecated")
    import tensorflow
    from tensorflow.lite.python import interpreter as tf_interpreter

    return tf_interpreter, tensorflow.__version__


class Lite:
    format = "tflite"

    def __init__(self, name: str) -> None:
        self.runtime, self.version = import_runtime(name)
        self.name = name
        self.mode = name.partition("-")[2]
        self.baseline = None if self.mode else f"{name}-builtin"

    def run(self, model: bytes, inputs: list[np.ndarray]) -> list[np.ndarray]:
        return self.load(model).run(inputs)

    def load(self, model: bytes) -> "Session":
        return Session(self.runtime, model, self.mode)


class Session:
    def __init__(self, runtime: Any, model: bytes, mode: str, delegates: list[Any] | None = None) -> None:
        self.runtime, self.model, self.mode, self.delegates = runtime, model, mode, delegates
        self.interpreter: Any = None
        self.allocated: set[int] = set()
        self.history: list[tuple[list[np.ndarray], str | None]] = []

    def run(self, inputs: list[np.ndarray], signature: str | None = None) -> list[np.ndarray]:
        if self.mode:
            return self.execute(inputs, signature)
        self.history.append((inputs, signature))
        try:
            return self.execute(inputs, signature)
        except Exception as error:
            plain = Session(self.runtime, self.model, "builtin")
            for call in self.history:
                plain.run(*call)
            raise RuntimeError(f"fails only with the XNNPACK delegate on: {error}") from None

    def execute(self, inputs: list[np.ndarray], signature: str | None) -> list[np.ndarray]:
        try:
            native, subgraph, outputs = self.prepare(inputs, signature)
        except (ValueError, RuntimeError) as error:
            raise NotImplementedError(str(error)) from None
        try:
            native.Invoke(subgraph)
        except RuntimeError as error:
            if REFUSAL.search(str(error)):
                raise NotImplementedError(str(error)) from None
            raise
        return [read_tensor(native, index, subgraph) for index in outputs]

    def prepare(self, inputs: list[np.ndarray], signature: str | None) -> tuple[Any, int, list[int]]:
        if self.interpreter is None:
            resolver = self.runtime.OpResolverType[RESOLVERS[self.mode]]
            self.interpreter = self.runtime.Interpreter(
                model_content=self.model,
                num_threads=1,
                experimental_op_resolver_type=resolver,
                experimental_delegates=self.delegates,
            )
        # The public methods reach only the first subgraph, and signature runners resize on every call.
        native = self.interpreter._interpreter
        if signature is None:
            subgraph, indices, outputs = 0, native.InputIndices().tolist(), native.OutputIndices().tolist()
        else:
            subgraph = native.GetSubgraphIndexFromSignature(signature)
            indices, outputs = subgraph_ports(self.model, subgraph)
        for index, array in zip(indices, inputs, strict=True):
            if tuple(native.TensorSize(index, subgraph).tolist()) != array.shape:
                native.ResizeInputTensor(index, np.array(array.shape, np.int32), False, subgraph)
                self.allocated.discard(subgraph)
        if subgraph not in self.allocated:
            native.AllocateTensors(subgraph)
            self.allocated.add(subgraph)
        for index, array in zip(indices, inputs, strict=True):
            if array.size:
                native.SetTensor(index, array, subgraph)
        return native, subgraph, outputs


def read_tensor(native: Any, index: int, subgraph: int) -> np.ndarray:
    try:
        return native.GetTensor(index, subgraph)
    except ValueError:
        shape = native.TensorSize(index, subgraph)
        if 0 not in shape:
            raise
        return np.empty(shape, native.TensorType(index, subgraph))  # an empty tensor has no buffer to read
