"""A case's model as the bytes that a backend takes."""

from __future__ import annotations

from dataclasses import replace

from circlecheck.oracle import formats
from circlecheck.oracle.case import Case
from circlecheck.oracle.errors import CheckFailure, NotExportable
from circlecheck.oracle.ir.shapes import is_static
from circlecheck.oracle.passes import infer_types


def encode(case: Case, format: str) -> bytes:
    """Raises ``NotExportable`` where the format cannot hold the case. The bytes are kept with the case."""
    if format not in case._cache:
        case._cache[format] = _onnx(case) if format == "onnx" else formats.write_model(case.model, format)  # type: ignore[arg-type]
    return case._cache[format]


def keep_original(case: Case, data: bytes) -> None:
    """Let backends of a file's own format get that very file, not one written again."""
    case._cache[formats.detect_format(data)] = data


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
