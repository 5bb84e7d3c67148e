"""Weights that a model keeps in files beside it."""

from __future__ import annotations

import mmap
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
import onnx

from circlecheck.oracle import limits
from circlecheck.oracle.errors import InputError, NotExportable
from circlecheck.oracle.formats.onnx.errors import damaged, text
from circlecheck.oracle.ir import Array, Tensor
from circlecheck.oracle.ir.text import printable
from circlecheck.oracle.numerics.unloaded import release

TOO_LARGE = "its weights exceed the 2 GB that one .onnx file can hold"
_LEAST_OUTSIDE = 2**14


class ExternalData:
    """The data files of the model at a path. Each is mapped once, and never copied."""

    def __init__(self, model_path: Path | None) -> None:
        self._model_path = model_path
        self._mapped: dict[str, Array] = {}

    @property
    def is_used(self) -> bool:
        return bool(self._mapped)

    def bytes_of(self, proto: onnx.TensorProto, size: int) -> Array:
        """The bytes of an external tensor whose type and shape need ``size`` of them."""
        entries = {text(entry.key): text(entry.value) for entry in proto.external_data}
        name, location = printable(text(proto.name)), entries.get("location", "")
        try:
            offset, length = int(entries.get("offset", 0)), int(entries.get("length", 0))
        except ValueError:
            raise damaged(f"the offset or length of '{name}' is no number") from None
        if not location or offset < 0:
            raise damaged(f"the external data of '{name}' has no place")
        if length not in (0, size):
            raise damaged(f"the data of '{name}' does not fit its shape")
        if location not in self._mapped:
            self._mapped[location] = self._map(location)
        if offset + size > self._mapped[location].size:
            raise InputError(
                f"its data file '{printable(location)}' ends before '{name}' does; copy it again"
            )
        return self._mapped[location][offset : offset + size]

    def _map(self, location: str) -> Array:
        what = f"its data file '{printable(location)}'"
        if self._model_path is None:
            raise InputError(
                f"the model has external data, and {what} cannot be found from bytes; give its path"
            )
        try:
            path = _inside(self._model_path, location)
            if path is None:
                raise InputError(f"{what} lies outside the model's folder; copy it there, and name it so")
            if not path.is_file():
                raise InputError(f"{what} is missing; copy it beside the model")
            if not path.stat().st_size:
                return np.zeros(0, np.uint8)
            with path.open("rb") as file:
                return np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
        except OSError as error:
            raise InputError(f"{what} cannot be read ({error.strerror}); check its permissions") from None


def _inside(model_path: Path, location: str) -> Path | None:
    """A data file's real path, if that is under the model's folder or that of the file that the model links to.

    Hugging Face's cache links both into one other folder.
    """
    if "\0" in location or os.path.isabs(location) or ".." in Path(os.path.normpath(location)).parts:
        return None
    path = Path(os.path.realpath(model_path.parent / location))
    folders = os.path.realpath(model_path.parent), os.path.dirname(os.path.realpath(model_path))
    return path if any(map(path.is_relative_to, folders)) else None


def byte_count(proto: onnx.TensorProto) -> int:
    """The size of a tensor's raw data. Types under 8 bits are packed."""
    name = onnx.TensorProto.DataType.Name(proto.data_type)
    bits = next((bits for bits in (2, 4, 6) if name.startswith(_packed_prefixes(bits))), None)
    bits = bits or 8 * onnx.helper.tensor_dtype_to_np_dtype(proto.data_type).itemsize
    return -(-bits * int(np.prod(proto.dims, dtype=object)) // 8)


def _packed_prefixes(bits: int) -> tuple[str, ...]:
    return (f"FLOAT{bits}E",) if bits == 6 else (f"INT{bits}", f"UINT{bits}", f"FLOAT{bits}E")


def is_external(proto: onnx.TensorProto) -> bool:
    return bool(proto.data_location == onnx.TensorProto.EXTERNAL)


def fill(proto: onnx.TensorProto, raw: Array) -> None:
    """Put a tensor's bytes inside it."""
    proto.ClearField("external_data")
    proto.ClearField("data_location")
    proto.raw_data = raw.tobytes()


def large_weights(tensor: Tensor) -> Array | None:
    """A constant's values, if they are many and stored as they are. Runtimes want sizes and the like inside."""
    data = tensor.data
    if data is None or data.size < _LEAST_OUTSIDE or not tensor.dtype.is_numeric or tensor.dtype.bits < 8:
        return None
    return data.astype(tensor.dtype.numpy, copy=False)


def store_outside(proto: onnx.TensorProto, data: Array, data_file: BinaryIO) -> None:
    """Append a tensor's values to a data file, and refer to them."""
    proto.data_location = onnx.TensorProto.EXTERNAL
    offset = data_file.seek(-data_file.tell() % mmap.PAGESIZE, os.SEEK_CUR)
    for key, value in ("location", Path(data_file.name).name), ("offset", offset), ("length", data.nbytes):
        proto.external_data.add(key=key, value=str(value))
    data_file.write(np.ascontiguousarray(data).view(np.uint8).data)
    release(data)


def as_one_file(model_path: Path) -> bytes:
    """A model that has been read before, with its external data inside it and nothing else changed."""
    model = onnx.load_from_string(model_path.read_bytes())
    files = ExternalData(model_path)
    bodies = [function.node for function in model.functions]
    tensors = [
        *_graph_tensors(model.graph),
        *(t for nodes in bodies for n in nodes for t in _node_tensors(n)),
    ]
    raw = [(proto, files.bytes_of(proto, byte_count(proto))) for proto in filter(is_external, tensors)]
    if model.ByteSize() + sum(data.size for _, data in raw) > limits.MAX_ONNX_BYTES:
        raise NotExportable(TOO_LARGE)
    for proto, data in raw:
        fill(proto, data)
    return bytes(model.SerializeToString())


def _graph_tensors(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    yield from graph.initializer
    for sparse in graph.sparse_initializer:
        yield from (sparse.values, sparse.indices)
    for node in graph.node:
        yield from _node_tensors(node)


def _node_tensors(node: onnx.NodeProto) -> Iterator[onnx.TensorProto]:
    for attribute in node.attribute:
        yield from (attribute.t, attribute.sparse_tensor.values, attribute.sparse_tensor.indices)
        if attribute.HasField("g"):
            yield from _graph_tensors(attribute.g)
