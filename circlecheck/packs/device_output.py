"""Reads what a device sent back for one entry."""

from __future__ import annotations

from pathlib import Path

from circlecheck.backends import Outcome
from circlecheck.backends.contract import Status
from circlecheck.backends.runtimes.command import UNSUPPORTED_STATUS
from circlecheck.backends.runtimes.raw_files import read_output
from circlecheck.files.documents import read_text
from circlecheck.files.matching import conform, in_order
from circlecheck.files.npz import load_npz
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.expectation import expect
from circlecheck.oracle.errors import InputError
from circlecheck.oracle.ir import Array, Tensor, shapes
from circlecheck.oracle.ir.text import printable

#: 124 is what the `timeout` program exits with.
_STATUSES: dict[str, Status] = {
    "0": "ok",
    "ok": "ok",
    str(UNSUPPORTED_STATUS): "unsupported",
    "unsupported": "unsupported",
    "124": "timeout",
    "timeout": "timeout",
    "crash": "crash",
}
_LOG_LINES = 4


def has_result(folder: Path) -> bool:
    return folder.is_dir() and any(
        p.name.startswith("output") or p.name == "status.txt" for p in folder.iterdir()
    )


def read_result(folder: Path, case: Case) -> Outcome:
    """Raw files that are missing or of the wrong size are the device's failure, as with a command backend."""
    path = folder / "status.txt"
    word = read_text(path, "status").strip().lower() if path.exists() else "ok"
    if word not in _STATUSES and not word.removeprefix("-").isdecimal():
        raise InputError(
            f"{path} holds {word[:20]!r}; write an exit status, or ok, unsupported, timeout or crash"
        )
    if (status := _STATUSES.get(word, "crash")) != "ok":
        return Outcome(status, message=_with_log(folder, f"ended with status {word[:20]}"))
    tensors = case.graph.outputs
    try:
        if (folder / "outputs.npz").exists():
            arrays = in_order(tensors, load_npz(folder / "outputs.npz", "outputs"), "output")
            return Outcome(
                "ok",
                [[conform(t, x, "output", check_shape=False) for t, x in zip(tensors, arrays, strict=True)]],
            )
        return Outcome(
            "ok", [[_output(folder / f"output_{i}", tensor, case) for i, tensor in enumerate(tensors)]]
        )
    except InputError as error:
        raise InputError(f"{folder}: {error}") from None
    except (RuntimeError, ValueError) as error:
        return Outcome("crash", message=_with_log(folder, str(error)))


def _output(stem: Path, tensor: Tensor, case: Case) -> Array:
    if (typed := stem.with_suffix(".npy")).exists():
        (array,) = in_order([tensor], load_npz(typed, "output"), "output")
        return conform(tensor, array, "output", check_shape=False)
    shape = tensor.shape
    if not shapes.is_static(shape) and (interval := expect(case).values[0].get(tensor)):
        shape = interval.shape
    return read_output(stem, tensor.dtype.numpy, shape)


def _with_log(folder: Path, message: str) -> str:
    path = folder / "log.txt"
    lines = read_text(path, "log")[-2000:].strip().splitlines()[-_LOG_LINES:] if path.exists() else []
    return "\n".join(map(printable, [message, *lines]))
