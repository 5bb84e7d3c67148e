"""Shows a fault: an element of an output lies outside the interval that expected.npz gives for it.

Runs the model in this folder on inputs.npz. Exit status: 1 if the fault shows, 0 if it does not, 2 if the
runtime cannot start. To use a debugger, pass --in-process.
"""

import json
import math
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any
import numpy as np

QS8, QU8, FORCE_FP16 = 1, 2, 4  # TFLITE_XNNPACK_DELEGATE_FLAG_*


def import_runtime(name: str) -> Any:
    import ai_edge_litert.compiled_model
    import ai_edge_litert.cpu_options
    import ai_edge_litert.environment
    import ai_edge_litert.interpreter
    import ai_edge_litert.options

    return ai_edge_litert


class LiteHalf:
    """Only the CompiledModel API passes flags to XNNPACK."""

    format = "tflite"
    precision = "float16"

    def __init__(self, name: str) -> None:
        self.litert = import_runtime(name)
        self.name = name
        self.version = self.litert.__version__
        self.environment = self.litert.environment.Environment.create()
        cpu = self.litert.cpu_options.CpuOptions(num_threads=1, xnnpack_flags=QS8 | QU8 | FORCE_FP16)
        self.options = self.litert.options.Options(cpu_options=cpu)

    def run(self, model: bytes, inputs: list[np.ndarray]) -> list[np.ndarray]:
        try:
            compiled = self.litert.compiled_model.CompiledModel.from_buffer(
                model, environment=self.environment, options=self.options
            )
            native = self.litert.interpreter.Interpreter(model_content=model)._interpreter
            signature, input_places, output_places = self.ports(native, compiled)
            key = compiled.get_signature_by_index(signature)["key"]
            declared = compiled.get_input_tensor_details(key)
            names = compiled.get_signature_by_index(signature)["inputs"]
            for place, array in zip(input_places, inputs, strict=True):
                if tuple(declared[names[place]]["shape"]) != array.shape:
                    compiled.resize_input_tensor(place, array.shape, signature, strict=False)
            sources = compiled.create_input_buffers(signature)
            results = compiled.create_output_buffers(signature)
            for place, array in zip(input_places, inputs, strict=True):
                sources[place].write(array)
            compiled.run_by_index(signature, sources, results)
            outputs = [read_buffer(results[place]) for place in output_places]
            if any(-1 in native.TensorSizeSignature(index, 0) for index in native.OutputIndices().tolist()):
                # Buffers are sized before the run. This call fails if a result has moved out of its own.
                final = compiled.get_output_tensor_details(key)
                names = compiled.get_signature_by_index(signature)["outputs"]
                for place, array in zip(output_places, outputs, strict=True):
                    if tuple(final[names[place]]["shape"]) != array.shape:
                        raise ValueError("an output's shape is known only once the model has run")
            return outputs
        except (RuntimeError, ValueError) as error:  # XNNPACK refuses a graph that it cannot narrow
            raise NotImplementedError(str(error)) from None

    def ports(self, native: Any, compiled: Any) -> tuple[int, list[int], list[int]]:
        """The main graph's signature, and where that has each of the model's inputs and outputs."""
        inputs, outputs = native.InputIndices().tolist(), native.OutputIndices().tolist()
        if set(inputs) & set(outputs):
            raise ValueError("a tensor has one buffer, so an input cannot also be an output")
        signature, ins, outs = 0, inputs, outputs
        if signatures := native.GetSignatureDefs():
            main = [key for key in signatures if native.GetSubgraphIndexFromSignature(key) == 0]
            if not main:
                raise ValueError("no signature runs the main graph")
            signature = compiled.get_signature_index(main[0])
            names, tensors = compiled.get_signature_by_index(signature), signatures[main[0]]
            ins, outs = ([tensors[side][name] for name in names[side]] for side in ("inputs", "outputs"))
        if not set(outputs) <= set(outs):
            raise ValueError("the signature leaves out an output")
        last = {tensor: place for place, tensor in enumerate(outs)}  # only a tensor's last buffer is filled
        return signature, [ins.index(tensor) for tensor in inputs], [last[tensor] for tensor in outputs]


def read_buffer(buffer: Any) -> np.ndarray:
    details = buffer.get_tensor_details()
    return buffer.read(math.prod(details["shape"]), details["dtype"]).reshape(details["shape"])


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
    backend = LiteHalf('litert-fp16')
    return backend


if __name__ == "__main__":
    sys.exit(main(make_backend, 'mismatch', 10.0))
