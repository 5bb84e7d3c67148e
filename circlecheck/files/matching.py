"""Matches users' arrays to a graph's tensors, by name or by position."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from circlecheck.files.npz import numbered
from circlecheck.oracle.cases.case import Case, Invocation
from circlecheck.oracle.errors import InputError
from circlecheck.oracle.ir import Array, DType, Graph, Tensor, shapes
from circlecheck.oracle.ir.text import format_type, printable

Arrays = Mapping[str, Any] | Sequence[Any]
_BOUND = re.compile(r"(lower|upper|centre|limit|odds)_\d+")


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
    if what == "output" and not dtype.is_numeric and dtype not in (DType.STRING, DType.DYNAMIC):
        return np.asarray(b"", object)
    if dtype is DType.STRING and array.dtype.kind in "SUO":
        return (np.char.encode(array) if array.dtype.kind == "U" else array).astype(object)
    if dtype is DType.BFLOAT16 and array.dtype == np.dtype("V2"):
        # An .npz file keeps the bytes of a bfloat16 array, but not its type.
        array = array.view(dtype.numpy)
    elif dtype.is_integer and array.dtype.name in ("int2", "int4", "uint2", "uint4"):
        array = array.astype(np.int8)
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


def conformed(case: Case) -> Case:
    """A case whose inputs have been checked and given their tensors' types: the same case, if they had them."""
    tensors = [case.model.entry(call.signature).inputs for call in case.calls]
    if all(_fit(each, call.inputs) for each, call in zip(tensors, case.calls, strict=True)):
        return case
    calls = [
        Invocation(graph_inputs(case.model.entry(c.signature), c.inputs), c.signature) for c in case.calls
    ]
    return replace(case, calls=calls)


def _fit(tensors: Sequence[Tensor], arrays: Arrays) -> bool:
    if not isinstance(arrays, list | tuple) or len(arrays) != len(tensors):
        return False
    return all(
        isinstance(array, np.ndarray)
        and array.dtype == tensor.dtype.numpy
        and shapes.refines(array.shape, tensor.shape)
        for tensor, array in zip(tensors, arrays, strict=True)
    )
