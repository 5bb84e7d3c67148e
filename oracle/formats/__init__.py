"""Reads and writes .tflite and .circle, and exports to ONNX. Each format's package loads on first use."""

from __future__ import annotations

import os
from pathlib import Path

from circlecheck.oracle.errors import InputError
from circlecheck.oracle.files import write_file
from circlecheck.oracle.formats import detect
from circlecheck.oracle.formats.detect import detect_format
from circlecheck.oracle.formats.tflite import attachments, reader, writer
from circlecheck.oracle.formats.tflite.schema import Format, schema_of
from circlecheck.oracle.formats.tflite.sparsity import is_sparse, mark_sparse
from circlecheck.oracle.ir import Graph, Model
from circlecheck.oracle.ir.text import printable

__all__ = [
    "Format",
    "detect_format",
    "is_sparse",
    "load_model",
    "mark_sparse",
    "read_model",
    "save_model",
    "to_onnx",
    "write_model",
]


def read_model(data: bytes) -> Model:
    """The model in .tflite or .circle bytes, or an ``InputError``. It is not validated yet."""
    return reader.read(schema_of(detect_format(data)), bytes(data))


def load_model(path: str | os.PathLike[str]) -> Model:
    """The model in a .tflite or .circle file, whatever its suffix. It is not validated yet."""
    return load_with_bytes(path)[0]


def load_with_bytes(path: str | os.PathLike[str]) -> tuple[Model, bytes]:
    """``load_model``, and the bytes that were read: a pipe gives them only once."""
    try:
        data = detect.read_file(Path(path))
        return read_model(data), data
    except InputError as error:
        raise InputError(f"{printable(os.fspath(path))}: {error}") from None


def write_model(model: Model | Graph, format: Format) -> bytes:
    """A valid model as .tflite or .circle bytes, or ``NotExportable`` if it has no faithful form."""
    return writer.write(schema_of(format), Model(model) if isinstance(model, Graph) else model)


def save_model(model: Model | Graph, path: str | os.PathLike[str], *, attachments_from: bytes = b"") -> None:
    """Write a .tflite, .circle or .onnx file, by its suffix. The file appears whole or not at all.

    ``attachments_from`` is a model file whose attached files, such as label lists, are to be kept.
    """
    suffix = Path(path).suffix.lower()
    try:
        if suffix == ".onnx":
            data = to_onnx(model if isinstance(model, Graph) else model.graph)
        elif suffix in (".tflite", ".circle"):
            data = write_model(model, "tflite" if suffix == ".tflite" else "circle")
            data = attachments.carry_over(attachments_from, data)
        else:
            raise InputError("the suffix chooses the format; use .tflite, .circle or .onnx")
    except InputError as error:
        raise InputError(f"{printable(os.fspath(path))}: {error}") from None
    write_file(Path(path), data)


def to_onnx(graph: Graph) -> bytes:
    """The graph as an ONNX model, or ``NotExportable``. Quantized operators become QDQ groups."""
    from circlecheck.oracle.formats.circle_to_onnx.export import export

    return export(graph)
