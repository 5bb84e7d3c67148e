"""Users' arrays: .npz files, matching them to a graph's tensors, and seeded stand-ins."""

from __future__ import annotations

import io
import math
import re
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from circlecheck.oracle import limits
from circlecheck.oracle.errors import InputError
from circlecheck.oracle.ir import Array, DType, Graph, Tensor, shapes
from circlecheck.oracle.ir.text import format_type, printable
from circlecheck.oracle.numerics import Interval, acceptance
from circlecheck.oracle.ops import OPS
from circlecheck.storage import read_bytes

Arrays = Mapping[str, Any] | Sequence[Any]
_BOUND = re.compile(r"(lower|upper)_\d+")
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


def in_order(
    tensors: Sequence[Tensor], arrays: Arrays, what: str, aliases: Mapping[str, Tensor] | None = None
) -> list[Array]:
    """One array for each tensor, from a sequence or from keys that are names or ``arr_N``."""
    listing = (
        ", ".join(f"'{printable(tensor.name)}' {format_type(tensor)}" for tensor in tensors[:8]) or "none"
    )
    if isinstance(arrays, np.ndarray):
        arrays = [arrays]
    if isinstance(arrays, Mapping):
        names = {tensor.name for tensor in tensors}
        keyed = {key: value for key, value in arrays.items() if key in names or not _BOUND.fullmatch(key)}
    else:
        keyed = numbered(arrays)
    found, used = [], set()
    for index, tensor in enumerate(tensors):
        keys = [f"arr_{index}", tensor.name, *(name for name, t in (aliases or {}).items() if t is tensor)]
        if isinstance(arrays, Mapping) and all(t.name in keyed for t in tensors):
            keys.pop(0)
        key = next((key for key in keys if key in keyed), None)
        if key is None:
            given = ", ".join(map(printable, list(keyed)[:8])) or "nothing"
            raise InputError(
                f"no array for {what} {index}; got {given}, but the model has {len(tensors)}: {listing}. "
                "Key them by name, or as arr_0, arr_1, ..."
            )
        used.add(key)
        found.append(np.asarray(keyed[key]))
    if extra := [key for key in keyed if key not in used]:
        raise InputError(
            f"array '{printable(extra[0])}' is no {what} of the model, which has {len(tensors)}: {listing}"
        )
    return found


def conform(tensor: Tensor, array: Array, what: str, *, check_shape: bool = True) -> Array:
    """An array in the tensor's type, native and C-ordered. Only widths are converted, never kinds."""
    name, dtype = f"{what} '{printable(tensor.name)}'", tensor.dtype
    if check_shape and not shapes.refines(array.shape, tensor.shape):
        wanted = shapes.format_shape(tensor.shape)
        raise InputError(f"{name} has shape {shapes.format_shape(array.shape)}, but the model needs {wanted}")
    if dtype is DType.STRING and array.dtype.kind in "SUO":
        return (np.char.encode(array) if array.dtype.kind == "U" else array).astype(object)
    kinds = "f" if dtype.is_float else "iu" if dtype.is_integer else dtype.numpy.kind
    # A narrower float has already lost what the model would have been given.
    narrower = dtype.is_float and array.dtype.itemsize < dtype.numpy.itemsize
    if array.dtype != dtype.numpy and (array.dtype.kind not in kinds or narrower or not dtype.is_numeric):
        stored = ", its stored integers" if tensor.quant else ""
        raise InputError(f"{name} is {array.dtype.name}, but the model needs {dtype}{stored}; convert it")
    if dtype.is_integer and array.size and not dtype.min <= int(array.min()) <= int(array.max()) <= dtype.max:
        raise InputError(f"{name} is {array.dtype.name} with values that do not fit {dtype}; convert it")
    with np.errstate(all="ignore"):
        converted = np.asarray(array, dtype.numpy, order="C")
    if dtype.is_float and converted is not array and (np.isinf(converted) & np.isfinite(array)).any():
        raise InputError(f"{name} is {array.dtype.name} with values that do not fit {dtype}; convert it")
    return converted


def graph_inputs(graph: Graph, arrays: Arrays, aliases: Mapping[str, Tensor] | None = None) -> list[Array]:
    ordered = in_order(graph.inputs, arrays, "input", aliases)
    return [conform(tensor, array, "input") for tensor, array in zip(graph.inputs, ordered, strict=True)]


def seeded_array(tensor: Tensor, rng: np.random.Generator) -> Array:
    """Plausible contents. Plain integers are 0 or 1, since they are mostly indices, lengths or counts."""
    shape = tensor.shape_hint or tuple(1 if size is None else size for size in tensor.shape or ())
    dtype = tensor.dtype
    if dtype.is_float or dtype.is_complex:
        # A lone number is mostly a factor or a length, which should not round to zero.
        low, high = (1, 2) if math.prod(shape) == 1 else (-1, 1)
        return np.asarray(rng.uniform(low, high, shape)).astype(dtype.numpy)
    if not dtype.is_numeric:
        raise InputError(f"input '{printable(tensor.name)}' is of type {dtype}, which backends cannot be fed")
    if dtype.is_integer and (tensor.quant is not None or dtype.bits <= 16):
        return np.asarray(rng.integers(dtype.min, dtype.max, shape, dtype.numpy, endpoint=True))
    return np.asarray(rng.integers(math.prod(shape) == 1, 2, shape)).astype(dtype.numpy)


def seeded_inputs(graph: Graph, seed: int) -> list[Array]:
    rng = np.random.default_rng(seed)
    sizes = _fed_shapes(graph)
    return [sizes[tensor] if tensor in sizes else seeded_array(tensor, rng) for tensor in graph.inputs]


def _fed_shapes(graph: Graph) -> dict[Tensor, Array]:
    """For an operand that spells out a result's shape, the shape that the result is declared with."""
    found = {}
    for node in graph.nodes:
        op = OPS.get(node.op)
        for index, tensor in enumerate(node.inputs) if op else ():
            if op and tensor and index in op.structural and op.operands[index].endswith(("shape", "dims")):
                shape = node.outputs[0].shape_hint or node.outputs[0].shape
                if shape and None not in shape and tensor.shape == (len(shape),):
                    found[tensor] = np.array(shape, tensor.dtype.numpy)
    return found
