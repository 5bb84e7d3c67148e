"""The one table of file formats, and a case's model in each.

Workers import this for the names alone, so each format's code is imported only when it is used.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from circlecheck.oracle.errors import CheckFailure, InputError, NotExportable

if TYPE_CHECKING:
    from circlecheck.oracle.cases.case import Case
    from circlecheck.oracle.ir import Model

Format = Literal["tflite", "circle", "onnx"]
_HEAVY_BYTES = 16 << 20


@dataclass(frozen=True)
class FileFormat:
    #: Its files' suffix too.
    name: Format
    #: The operators that it holds.
    dialect: str
    #: The bytes that mark its files, and their offset.
    mark: bytes
    mark_offset: int
    #: Takes a file's bytes, and its path if it has one.
    read: Callable[[bytes, Path | None], Model]
    #: Takes a model of its own dialect.
    write: Callable[[Model], bytes]
    #: Whether a loaded model keeps state from call to call, and has named entry points.
    has_state: bool
    has_signatures: bool


def _read_flatbuffer(format: Format, data: bytes, path: Path | None) -> Model:
    from circlecheck.oracle.formats.tflite import reader, schema

    return reader.read(schema.schema_of(format), data)


def _write_flatbuffer(format: Format, model: Model) -> bytes:
    from circlecheck.oracle.formats.tflite import schema, writer

    return writer.write(schema.schema_of(format), model)


def _flatbuffer(name: Format, mark: bytes) -> FileFormat:
    read, write = partial(_read_flatbuffer, name), partial(_write_flatbuffer, name)
    return FileFormat(name, "circle", mark, 4, read, write, has_state=True, has_signatures=True)


def _read_onnx(data: bytes, path: Path | None) -> Model:
    from circlecheck.oracle.formats.onnx import reader

    return reader.read(data, path)


def _write_onnx(model: Model) -> bytes:
    from circlecheck.oracle.formats.onnx import writer

    return writer.write(model)


def _circle_to_onnx(model: Model) -> bytes:
    from circlecheck.oracle.formats.circle_to_onnx.export import export

    return export(model.graph)


#: In the order in which they are detected. ONNX has no mark but the tag of its first field, ``ir_version``.
FORMATS: dict[str, FileFormat] = {
    "tflite": _flatbuffer("tflite", b"TFL3"),
    "circle": _flatbuffer("circle", b"CIR0"),
    "onnx": FileFormat(
        "onnx", "onnx", b"\x08", 0, _read_onnx, _write_onnx, has_state=False, has_signatures=False
    ),
}
#: Our own converters, by a model's dialect and the format that they write.
_CONVERTERS = {("circle", "onnx"): _circle_to_onnx}


def suffixes() -> str:
    """The formats as messages list them."""
    *others, last = (f".{name}" for name in FORMATS)
    return f"{', '.join(others)} or {last}"


def marked_format(data: bytes) -> Format | None:
    return next(
        (each.name for each in FORMATS.values() if data.startswith(each.mark, each.mark_offset)), None
    )


def write(model: Model, format: str) -> bytes:
    """A valid model in a format, converted if that holds another dialect; or ``NotExportable``."""
    if format not in FORMATS:
        raise InputError(f"unknown format {format!r}; choose from {', '.join(FORMATS)}")
    if FORMATS[format].dialect == model.dialect:
        return FORMATS[format].write(model)
    if (model.dialect, format) not in _CONVERTERS:
        raise NotExportable(f"a .{format} file cannot hold operators of the {model.dialect} dialect")
    return _CONVERTERS[model.dialect, format](model)


def encode(case: Case, format: str) -> bytes:
    """A case's model as the bytes of a format, which are kept with the case; or ``NotExportable``."""
    if format not in case._encodings:
        if len(case.calls) > 1 and is_converted(case, format) and not FORMATS[format].has_state:
            raise NotExportable(f"{format.upper()} has neither state nor signatures")
        case._encodings[format] = _encode(case, format)
    return case._encodings[format]


def _encode(case: Case, format: str) -> bytes:
    if format == case.model.dialect == "onnx":
        from circlecheck.oracle.formats.onnx.cases import write_case

        return write_case(case)
    return _convert(case, format) if is_converted(case, format) else write(case.model, format)


def _convert(case: Case, format: str) -> bytes:
    """The graph that a case calls, pinned to the shapes of its inputs if the converter needs that."""
    from circlecheck.oracle.ir import Model, shapes
    from circlecheck.oracle.passes import infer_types

    graph = case.graph
    try:
        return write(Model(graph), format)
    except NotExportable as refusal:
        if all(shapes.is_static(tensor.shape) for tensor in graph.inputs):
            raise
        actual = [replace(t, shape=x.shape) for t, x in zip(graph.inputs, case.inputs, strict=True)]
        try:
            return write(Model(infer_types(graph, actual)), format)
        except CheckFailure:
            raise refusal from None


def has_heavy_weights(case: Case, format: str) -> bool:
    """Whether an ONNX case is yet to be written, and has many weights that come from external data.

    The parts of a single file must stay single files, or they would not test the way that the whole is loaded.
    """
    from circlecheck.oracle.numerics.unloaded import mapping_of

    if format != "onnx" or case.model.dialect != "onnx" or format in case._encodings:
        return False
    weights = [tensor.data for tensor in case.graph.tensors() if tensor.data is not None]
    return sum(data.nbytes for data in weights) > _HEAVY_BYTES and any(map(mapping_of, weights))


def write_beside_weights(case: Case, folder: Path) -> Path:
    """Write an ONNX case's model into a folder, with no copy of its weights in memory."""
    from circlecheck.oracle.formats.onnx import writer

    path = folder / "model.onnx"
    with (folder / "weights").open("wb") as weights:
        path.write_bytes(writer.write(case.model, weights))
    return path


def can_encode(case: Case, format: str) -> bool:
    try:
        encode(case, format)
    except NotExportable:
        return False
    return True


def is_converted(case: Case, format: str) -> bool:
    """Whether a case reaches this format only through our own conversion to another dialect."""
    return (case.model.dialect, format) in _CONVERTERS


def keep_original(case: Case, data: bytes) -> None:
    """Let backends of a file's own format get that very file, not one written again."""
    format = marked_format(data)
    assert format is not None
    case.file = case.model.external_data_of
    if case.file is None:
        case._encodings[format] = data


def native(case: Case, preferred: str = "tflite") -> tuple[str, bytes]:
    """The format and bytes in which to store a case: one of its own dialect, ``preferred`` if that can be."""
    own = [name for name, format in FORMATS.items() if format.dialect == case.model.dialect]
    *firsts, last = sorted(own, key=lambda name: name != preferred)
    for format in firsts:
        try:
            return format, encode(case, format)
        except NotExportable:
            continue
    return last, encode(case, last)
