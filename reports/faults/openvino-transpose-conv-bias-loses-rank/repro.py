"""Shows a fault: an element of an output lies outside the interval that expected.npz gives for it.

Runs the model in this folder on inputs.npz. Exit status: 1 if the fault shows, 0 if it does not, 2 if the
runtime cannot start. To use a debugger, pass --in-process.
"""

import json
import os
import signal
import struct
import subprocess
import sys
import tempfile
import traceback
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


def import_runtime(name: str) -> Any:
    # Importing the model converter reports to a telemetry service; OpenVINO does without both if it must.
    for module in "openvino.tools.ovc", "openvino_telemetry":
        sys.modules.setdefault(module, None)  # type: ignore[arg-type]
    import openvino

    return openvino


class OpenVino:
    def __init__(self, name: str) -> None:
        openvino = import_runtime(name)
        self.name = name
        self.version = openvino.__version__.partition("-")[0]
        self.format = "onnx" if name == "openvino-onnx" else "tflite"
        self.precision = "bfloat16" if name == "openvino-bf16" else None
        self.core = openvino.Core()
        if self.precision and "BF16" not in self.core.get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
            raise RuntimeError("this CPU has no bfloat16 instructions; use the backend openvino")
        self.properties = {
            "INFERENCE_PRECISION_HINT": "bf16" if self.precision else "f32",
            # By default, products with integer weights round their activations to int8 in groups.
            "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0",
            "INFERENCE_NUM_THREADS": "1",
            "NUM_STREAMS": "1",
            "ENABLE_CPU_PINNING": "NO",
        }

    def configure(self, options: dict[str, str]) -> None:
        """Options are properties of the CPU plugin."""
        self.core.set_property("CPU", options)  # refuses a bad one now, not on every model
        self.properties |= options

    def run(self, model: bytes, inputs: list[np.ndarray]) -> list[np.ndarray]:
        return self.load(model).run(inputs)

    def load(self, model: bytes) -> "Session":
        return Session(self, model)


class Session:
    def __init__(self, backend: OpenVino, model: bytes) -> None:
        self.backend = backend
        self.request: Any = None
        handle, path = tempfile.mkstemp(f".{backend.format}")  # the suffix picks the reader
        try:
            with open(handle, "wb") as file:
                file.write(model)
            self.graph = backend.core.read_model(path)
        except Exception as error:
            raise NotImplementedError(str(error)) from None
        finally:
            os.unlink(path)
        self.properties = dict(backend.properties)
        # The hint narrows quantized and float16 arithmetic too; a declared precision covers only float32.
        if backend.precision and has_narrow_activations(self.graph):
            self.properties["INFERENCE_PRECISION_HINT"] = "f32"
        self.order = list(range(len(self.graph.outputs)))
        if backend.format == "tflite":  # its reader lists a repeated output once
            wanted = subgraph_ports(model, 0)[1]
            distinct = list(dict.fromkeys(wanted))
            if len(distinct) == len(self.order):
                self.order = [distinct.index(tensor) for tensor in wanted]

    def run(self, inputs: list[np.ndarray], signature: str | None = None) -> list[np.ndarray]:
        if signature is not None:
            raise NotImplementedError("OpenVINO reads only a model's first subgraph, without signatures")
        ports = self.graph.inputs
        if len(ports) != len(inputs):
            raise NotImplementedError(f"OpenVINO keeps {len(ports)} of the model's {len(inputs)} inputs")
        if any(array.dtype.isbuiltin == 2 for array in inputs):
            raise NotImplementedError("the Python binding takes only NumPy's own dtypes")
        shape_of = import_runtime("").PartialShape
        shapes = {index: shape_of(list(array.shape)) for index, array in enumerate(inputs)}
        try:
            if not all(port.partial_shape.compatible(shapes[index]) for index, port in enumerate(ports)):
                self.graph.reshape(shapes)
                self.request = None
            if self.request is None:
                compiled = self.backend.core.compile_model(self.graph, "CPU", self.properties)
                self.request = compiled.create_infer_request()
        except RuntimeError as error:
            raise NotImplementedError(str(error)) from None
        self.request.infer(inputs, share_inputs=False)
        return [np.array(self.request.get_output_tensor(index).data) for index in self.order]


def has_narrow_activations(graph: Any) -> bool:
    """Whether the model computes a quantized or a float16 tensor; weights do not count."""
    return any(
        node.get_type_name() == "FakeQuantize"
        or any(port.get_element_type().get_type_name() == "f16" for port in node.outputs())
        for node in graph.get_ops()
        if node.get_type_name() != "Constant"
    )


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
    backend = OpenVino('openvino-onnx')
    return backend


if __name__ == "__main__":
    sys.exit(main(make_backend, 'mismatch', 10.0))
