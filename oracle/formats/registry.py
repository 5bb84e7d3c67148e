"""The formats in which a backend can be given a case."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from circlecheck.oracle import formats
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.errors import CheckFailure, NotExportable
from circlecheck.oracle.ir.shapes import is_static
from circlecheck.oracle.passes import infer_types


@dataclass(frozen=True)
class FileFormat:
    name: str
    #: The operators that it holds.
    dialect: str
    write: Callable[[Case], bytes]
    #: Whether a loaded model keeps state from call to call, and has named entry points.
    has_state: bool
    has_signatures: bool


def encode(case: Case, format: str) -> bytes:
    """A case's model as the bytes of a format, which are kept with the case; or ``NotExportable``."""
    if format not in case._encodings:
        case._encodings[format] = FORMATS[format].write(case)
    return case._encodings[format]


def is_converted(case: Case, format: str) -> bool:
    """Whether a case reaches this format only through our own conversion to another dialect."""
    return FORMATS[format].dialect != "circle"


def keep_original(case: Case, data: bytes) -> None:
    """Let backends of a file's own format get that very file, not one written again."""
    case._encodings[formats.detect_format(data)] = data


def native(case: Case, preferred: str = "tflite") -> tuple[str, bytes]:
    """The format and bytes in which to store a case."""
    first, second = ("circle", "tflite") if preferred == "circle" else ("tflite", "circle")
    try:
        return first, encode(case, first)
    except NotExportable:
        return second, encode(case, second)


def _onnx(case: Case) -> bytes:
    if len(case.calls) > 1:
        raise NotExportable("ONNX has neither state nor signatures")
    graph = case.graph
    try:
        return formats.to_onnx(graph)
    except NotExportable as refusal:
        if all(is_static(tensor.shape) for tensor in graph.inputs):
            raise
        actual = [replace(t, shape=x.shape) for t, x in zip(graph.inputs, case.inputs, strict=True)]
        try:
            return formats.to_onnx(infer_types(graph, actual))
        except CheckFailure:
            raise refusal from None


FORMATS = {
    "tflite": FileFormat(
        "tflite", "circle", lambda case: formats.write_model(case.model, "tflite"), True, True
    ),
    "circle": FileFormat(
        "circle", "circle", lambda case: formats.write_model(case.model, "circle"), True, True
    ),
    "onnx": FileFormat("onnx", "onnx", _onnx, False, False),
}
