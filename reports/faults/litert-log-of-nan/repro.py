"""Shows a fault: an element of an output lies outside the interval that expected.npz gives for it.

Runs the model in this folder on inputs.npz. Exit status: 1 if the fault shows, 0 if it does not, 2 if the
runtime cannot start. To use a debugger, pass --in-process.
"""

import json
import os
import re
import signal
import struct
import subprocess
import sys
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any
import numpy as np

def subgraph_ports(model: bytes, subgraph: int) -> tuple[list[int], list[int]]:
    """A subgraph's input and output tensors in order, which runtimes do not always tell."""

    def follow(position: int) -> int:
        return position + struct.unpack_from("<I", model, position)[0]

    def vector(table: int, field: int) -> range:
        vtable = table - struct.unpack_from("<i", model, table)[0]
        size, slot = struct.unpack_from("<H", model, vtable)[0], 4 + 2 * field
        offset = struct.unpack_from("<H", model, vtable + slot)[0] if slot < size else 0
        if not offset:
            return range(0)
        start = follow(table + offset)
        return range(start + 4, start + 4 + 4 * struct.unpack_from("<I", model, start)[0], 4)

    table = follow(vector(follow(0), 2)[subgraph])
    inputs, outputs = ([struct.unpack_from("<i", model, at)[0] for at in vector(table, n)] for n in (1, 2))
    return inputs, outputs


# Many kernels look at their types only when they run.
REFUSAL = re.compile(
    r"support|implement|only|unknown|not handled|invalid type|unresolved custom|requires (float|condition)"
    r"|<= kMaxDimensions|segment_sum\.cc"  # stated limits of SPARSE_TO_DENSE and SEGMENT_SUM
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
    def __init__(self, runtime: Any, model: bytes, mode: str) -> None:
        self.runtime, self.model, self.mode = runtime, model, mode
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
                model_content=self.model, num_threads=1, experimental_op_resolver_type=resolver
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


FOLDER = Path(__file__).resolve().parent
# The child's exit statuses, apart from those with which a runtime may end the process.
NO_FAULT, FAULT, CANNOT_START = 100, 101, 102


def main(make_backend: Callable[[], Any], kind: str, seconds: float) -> int:
    """The model runs in a child process, so that a crash or a hang can be reported."""
    if sys.argv[1:] == ["--in-process"]:
        return run_here(make_backend, kind, seconds)
    status = subprocess.run([sys.executable, "-u", __file__, "--in-process"], check=False).returncode
    if status in (NO_FAULT, CANNOT_START):
        return 0 if status == NO_FAULT else 2
    if status == -signal.SIGALRM:
        print(f"FAULT: no result within {seconds:g} s")
    elif status != FAULT:
        print(f"FAULT: the process died with status {status}")
    return 1


def run_here(make_backend: Callable[[], Any], kind: str, seconds: float) -> int:
    try:
        backend = make_backend()
        model = (FOLDER / f"model.{backend.format}").read_bytes()
        path = FOLDER / "finding.json"
        finding = json.loads(path.read_text("utf-8")) if path.exists() else {}
        inputs = load_arrays("inputs")
        expected = load_arrays("expected") if kind == "mismatch" else {}
    except Exception as error:
        print(f"cannot start: {type(error).__name__}: {error}")
        return CANNOT_START
    arrays = [inputs[f"arr_{index}"] for index in range(len(inputs))]
    signal.setitimer(signal.ITIMER_REAL, seconds)  # SIGALRM ends the process, even in native code
    try:
        outputs = run_calls(backend, model, arrays, finding.get("calls"))
    except NotImplementedError as error:
        print(f"no fault: the model is refused: {error}")
        return NO_FAULT
    except BaseException:
        traceback.print_exc()
        print("FAULT: the run failed")
        return FAULT
    signal.setitimer(signal.ITIMER_REAL, 0)
    if kind == "mismatch" and not all_acceptable(outputs, expected):
        return FAULT
    print("no fault: " + ("every element is in its interval" if kind == "mismatch" else "the model ran"))
    return NO_FAULT


def load_arrays(name: str) -> dict[str, np.ndarray]:
    """An .npz holds bfloat16 as float32; finding.json has the real types."""
    with np.load(FOLDER / f"{name}.npz", allow_pickle=False) as archive:
        arrays = dict(archive)
    path = FOLDER / "finding.json"
    types = json.loads(path.read_text("utf-8")).get("types", {}) if path.exists() else {}
    for index, dtype in enumerate(types.get("inputs" if name == "inputs" else "outputs", ())):
        if dtype == "bfloat16" and f"arr_{index}" in arrays:
            import ml_dtypes

            arrays[f"arr_{index}"] = arrays[f"arr_{index}"].astype(ml_dtypes.bfloat16)
    return arrays


def run_calls(backend: Any, model: bytes, arrays: list[np.ndarray], calls: Any) -> list[np.ndarray]:
    if not calls or (len(calls) == 1 and calls[0]["signature"] is None):
        return [array.copy() for array in backend.run(model, arrays)]
    session, outputs = backend.load(model), []
    for call in calls:
        inputs, arrays = arrays[: call["inputs"]], arrays[call["inputs"] :]
        signature = [] if call["signature"] is None else [call["signature"]]
        outputs += [array.copy() for array in session.run(inputs, *signature)]
    return outputs


def all_acceptable(outputs: list[np.ndarray], expected: dict[str, np.ndarray]) -> bool:
    count = sum(key.startswith("arr_") for key in expected)
    if len(outputs) != count:
        print(f"FAULT: {len(outputs)} outputs, expected {count}")
        return False
    verdicts = [
        acceptable(
            index, np.asarray(actual), *(expected[f"{key}_{index}"] for key in ("arr", "lower", "upper"))
        )
        for index, actual in enumerate(outputs)
    ]
    return all(verdicts) and ("sigma_0" not in expected or errors_are_noise(outputs[0], expected))


def errors_are_noise(actual: np.ndarray, expected: dict[str, np.ndarray]) -> bool:
    """Many long sums are also judged together, in units of a sequential float32 sum's error."""
    errors = (actual - expected["exact_0"]) / expected["sigma_0"]
    spread, bias = np.sqrt(np.mean(errors**2)), abs(np.mean(errors * np.sign(expected["exact_0"])))
    max_spread, max_bias = expected["limits_0"]
    if spread <= max_spread and bias <= max_bias:
        return True
    print(
        f"FAULT: in units of a sequential float32 sum's error, the errors have a spread of {spread:.3g} "
        f"and a bias of {bias:.3g}; at most {max_spread:.3g} and {max_bias:.3g} are accepted"
    )
    return False


def acceptable(
    index: int, actual: np.ndarray, value: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> bool:
    if value.ndim == 0 and lower == -np.inf and upper == np.inf:  # not even the shape is known
        return True
    if (actual.dtype, actual.shape) != (value.dtype, value.shape):
        print(f"FAULT: output {index} is {actual.dtype}{actual.shape}, expected {value.dtype}{value.shape}")
        return False
    fine = within(actual.real, lower.real, upper.real)
    if actual.dtype.kind == "c":
        fine &= within(actual.imag, lower.imag, upper.imag)
    wrong = [tuple(place) for place in np.argwhere(~fine).tolist()]
    if wrong:
        print(f"FAULT: output {index} has {len(wrong)} of {actual.size} elements outside their intervals")
    for at in wrong[:10]:
        print(f"  {list(at)}: got {actual[at]!s}, expected {value[at]!s} in [{lower[at]!s}, {upper[at]!s}]")
    return not wrong


def within(actual: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """NaN is right only where the bounds are NaN, or where they allow everything."""
    nan_allowed = (lower != lower) | ((lower == -np.inf) & (upper == np.inf))
    return np.where(actual != actual, nan_allowed, (lower <= actual) & (actual <= upper))


def make_backend():
    backend = Lite('litert')
    return backend


if __name__ == "__main__":
    sys.exit(main(make_backend, 'mismatch', 10.0))
