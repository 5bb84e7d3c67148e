"""The part of every repro.py that runs the model and compares. Needs only NumPy."""

import contextlib
import json
import signal
import subprocess
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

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
    try:
        run_earlier(backend, finding.get("earlier", ()), seconds)
        signal.setitimer(signal.ITIMER_REAL, seconds)  # SIGALRM ends the process, even in native code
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


def run_earlier(backend: Any, earlier: Any, seconds: float) -> None:
    """Run the models that bring the process into the state which the fault needs."""
    for each in earlier:
        model = (FOLDER / each["model"]).with_suffix(f".{backend.format}").read_bytes()
        with np.load(FOLDER / each["inputs"], allow_pickle=False) as archive:
            arrays = list(archive.values())
        for _ in range(each["times"]):
            signal.setitimer(signal.ITIMER_REAL, seconds)
            with contextlib.suppress(NotImplementedError):
                run_calls(backend, model, arrays, each["calls"])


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
    verdicts = [
        fine and within_spread(index, outputs[index], expected) for index, fine in enumerate(verdicts)
    ]
    return all(verdicts) and ("sigma_0" not in expected or errors_are_noise(outputs[0], expected))


def within_spread(index: int, actual: np.ndarray, expected: dict[str, np.ndarray]) -> bool:
    """A deep model's elements are also judged together, by how far sampled sound runs lie apart."""
    if f"limit_{index}" not in expected:
        return True
    low, high = expected[f"centre_{index}"]
    judged = np.isfinite(low)
    real, odds = np.asarray(actual, np.float64), expected.get(f"odds_{index}")
    if odds is not None and odds[4]:  # the rows of a softmax share the error of their divisor
        real = real / np.clip(real.sum(-1, keepdims=True), 1 / (1 + odds[4]), 1 + odds[4])
    real = real[judged]
    nearest = np.clip(real, low[judged], high[judged])
    errors = np.abs(real - nearest)
    if odds is not None:  # probabilities keep their sum, and err by factors
        zero, one, mass, reach = odds[:4]
        if abs(real.sum() - mass) > reach:
            print(f"FAULT: output {index} sums to {real.sum():.6g}, expected {mass:.6g} within {reach:.3g}")
            return False
        bottom, top, inside = zero - (one - zero) / 256, one + (one - zero) / 256, np.clip(real, zero, one)
        log_odds = np.log((inside - bottom) / (top - inside) * (top - nearest) / (nearest - bottom))
        slope = (nearest - bottom) * (top - nearest) / (top - bottom)
        errors = np.fmin(errors, np.abs(log_odds) * slope + np.abs(real - inside))
    error, limit = np.sqrt(np.sum(errors**2)), expected[f"limit_{index}"]
    if error <= limit:
        return True
    print(f"FAULT: output {index} is {error:.3g} from its reference; the sampled spread allows {limit:.3g}")
    return False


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
