"""Reads and writes a model in any format, as bytes or as a file."""

from __future__ import annotations

import os
from pathlib import Path

from circlecheck.oracle.errors import InputError
from circlecheck.oracle.files import write_file
from circlecheck.oracle.formats import detect, registry
from circlecheck.oracle.formats.registry import FORMATS, Format
from circlecheck.oracle.formats.tflite import attachments
from circlecheck.oracle.ir import Graph, Model
from circlecheck.oracle.ir.text import printable


def read_model(data: bytes) -> Model:
    """The model in .tflite, .circle or .onnx bytes, or an ``InputError``. It is not validated yet."""
    return FORMATS[detect.detect_format(data)].read(bytes(data), None)


def load_model(path: str | os.PathLike[str]) -> Model:
    """The model in a .tflite, .circle or .onnx file, whatever its suffix. It is not validated yet."""
    return load_with_bytes(path)[0]


def load_with_bytes(path: str | os.PathLike[str]) -> tuple[Model, bytes]:
    """``load_model``, and the bytes that were read: a pipe gives them only once."""
    try:
        data = detect.read_file(Path(path))
        return FORMATS[detect.detect_format(data)].read(data, Path(path)), data
    except InputError as error:
        raise InputError(f"{printable(os.fspath(path))}: {error}") from None


def write_model(model: Model | Graph, format: Format) -> bytes:
    """A valid model as the bytes of a format, or ``NotExportable`` if it has no faithful form."""
    return registry.write(Model(model) if isinstance(model, Graph) else model, format)


def save_model(model: Model | Graph, path: str | os.PathLike[str], *, attachments_from: bytes = b"") -> None:
    """Write a .tflite, .circle or .onnx file, by its suffix. The file appears whole or not at all.

    ``attachments_from`` is a model file whose attached files, such as label lists, are to be kept.
    """
    format = FORMATS.get(Path(path).suffix.lower().removeprefix("."))
    try:
        if format is None:
            raise InputError(f"the suffix chooses the format; use {registry.suffixes()}")
        data = write_model(model, format.name)
        if format.dialect == "circle":
            data = attachments.carry_over(attachments_from, data)
    except InputError as error:
        raise InputError(f"{printable(os.fspath(path))}: {error}") from None
    if not Path(path).parent.is_dir():
        raise InputError(f"cannot write {path}: its folder does not exist")
    write_file(Path(path), data)


def to_onnx(graph: Graph) -> bytes:
    """The graph as an ONNX model, or ``NotExportable``. Quantized operators become QDQ groups."""
    return write_model(graph, "onnx")
