"""Reads and writes .npz files. Nothing is unpickled."""

from __future__ import annotations

import io
import math
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from circlecheck.oracle import limits
from circlecheck.oracle.errors import InputError
from circlecheck.oracle.files import read_bytes
from circlecheck.oracle.ir import Array, DType, Tensor
from circlecheck.oracle.numerics import Interval, acceptance

_MAX_BYTES = 16 * limits.MAX_TENSOR_ELEMENTS


def load_npz(path: Path, what: str) -> dict[str, Array]:
    """An .npz by key. A lone .npy counts as ``arr_0``."""
    data = read_bytes(path, what)
    try:
        if data.startswith(b"\x93NUMPY"):
            return {"arr_0": _read_npy(io.BytesIO(data), len(data))}
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MAX_BYTES:
                raise ValueError(f"it unpacks to more than {_MAX_BYTES >> 30} GiB")
            return {
                member.filename.removesuffix(".npy"): _read_npy(archive.open(member), member.file_size)
                for member in archive.infolist()
            }
    except zipfile.BadZipFile:
        cause = (
            "is empty" if not data else "is truncated or damaged" if data[:2] == b"PK" else "is not an .npz"
        )
        raise InputError(f"{what} {path} {cause}; save the arrays with numpy.savez") from None
    except Exception as error:  # NumPy's header parser and zlib each have errors of their own
        cause = (
            str(error).partition("\n")[0] if isinstance(error, ValueError | zlib.error) else "it is damaged"
        )
        raise InputError(f"cannot read {what} {path}: {cause}; save plain arrays with numpy.savez") from None


def _read_npy(stream: Any, size: int) -> Array:
    version = np.lib.format.read_magic(stream)
    read_header = (
        np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
    )
    shape, _, dtype = read_header(stream)
    if dtype.hasobject:
        raise ValueError("it holds pickled objects, which are never loaded")
    if math.prod(shape) * dtype.itemsize > size:
        raise ValueError("an array is shorter than its header says")
    stream.seek(0)
    return np.lib.format.read_array(stream, allow_pickle=False)


def npz_bytes(arrays: Mapping[str, Array]) -> bytes:
    """The same bytes for the same arrays. bfloat16, which .npz cannot name, is widened to float32."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for key, array in arrays.items():
            array = np.asarray(array)
            plain = array.astype(
                {"V": np.float32, "O": np.bytes_}.get(array.dtype.kind, array.dtype), copy=False
            )
            with archive.open(zipfile.ZipInfo(f"{key}.npy"), "w", force_zip64=plain.nbytes > 2**30) as member:
                np.lib.format.write_array(member, plain, allow_pickle=False)
    return buffer.getvalue()


def numbered(arrays: Sequence[Array]) -> dict[str, Array]:
    return {f"arr_{index}": array for index, array in enumerate(arrays)}


def expected_arrays(outputs: Sequence[tuple[Tensor, Interval | None]]) -> dict[str, Array]:
    """``arr_0``, ``lower_0``, ``upper_0`` and so on. An output of unknown shape accepts any scalar."""
    arrays = {}
    for index, (tensor, interval) in enumerate(outputs):
        dtype = tensor.dtype if interval or tensor.dtype.is_numeric else DType.FLOAT32
        interval = interval or Interval.anything((), dtype)
        arrays[f"arr_{index}"] = acceptance.stored_value(interval, dtype)
        arrays[f"lower_{index}"], arrays[f"upper_{index}"] = acceptance.stored_bounds(interval, dtype)
    return arrays
