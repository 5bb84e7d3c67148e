"""Pins down a graph's inputs: their types, their shapes or their very values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from circlecheck.oracle.errors import CheckFailure, InputError
from circlecheck.oracle.ir import Array, Dim, DType, DTypeLike, Graph, Shape, Tensor
from circlecheck.oracle.ir.rewrite import substitute
from circlecheck.oracle.ir.shapes import element_count, format_shape, is_static, refines
from circlecheck.oracle.ir.text import printable
from circlecheck.oracle.passes.inference import refine_types
from circlecheck.oracle.passes.validation import validate


def specialize_function(
    graph: Graph,
    dtypes: Sequence[DTypeLike] | None = None,
    shapes: Sequence[Sequence[Dim] | None] | None = None,
    values: Sequence[ArrayLike | None] | None = None,
) -> Graph:
    """A new graph for narrower inputs, with every type and shape inferred again, in subgraphs too.

    Each list has one entry for each input; a list left out changes nothing. A type or shape must keep
    all that the input already declares. A value becomes a constant if its input's type and shape are then
    fully known, and is ignored otherwise. The input stays, unused, so the graph is called as before.

    :raises CheckFailure: if the arguments do not fit the inputs.
    :raises NodeValidationFailure: if they do, but some node's rules no longer hold.
    """
    count = len(graph.inputs)
    for what, given in ("dtypes", dtypes), ("shapes", shapes), ("values", values):
        if given is not None and len(given) != count:
            raise CheckFailure(f"the graph has {count} inputs, but {len(given)} {what} were given")
    inputs, moved = [], {}
    for index, old in enumerate(graph.inputs):
        dtype = old.dtype if dtypes is None else _refined_dtype(old, dtypes[index])
        shape = old.shape if shapes is None else _refined_shape(old, shapes[index])
        inputs.append(new := replace(old, dtype=dtype, shape=shape))
        value = None if values is None else values[index]
        if value is not None and dtype is not DType.DYNAMIC and is_static(shape):
            new = replace(new, name=f"{old.name}_value", shape_hint=None, data=_stored(new, value))
        moved[old] = new
    result = refine_types(replace(substitute(graph, moved), inputs=inputs))
    validate(result)
    return result


def _refusal(tensor: Tensor, why: str) -> CheckFailure:
    return CheckFailure(f"input '{printable(tensor.name)}' {why}")


def _refined_dtype(tensor: Tensor, like: DTypeLike) -> DType:
    try:
        dtype = DType.of(like)
    except InputError as error:
        raise _refusal(tensor, f"is given an {error}") from None
    if tensor.dtype not in (dtype, DType.DYNAMIC):
        raise _refusal(
            tensor, f"is {tensor.dtype} and cannot become {dtype}; convert_precision changes types"
        )
    return dtype


def _refined_shape(tensor: Tensor, sizes: Sequence[Dim] | None) -> Shape:
    if sizes is not None and not (
        np.iterable(sizes) and all(d is None or (isinstance(d, int | np.integer) and d >= -1) for d in sizes)
    ):
        raise _refusal(tensor, f"is given the shape {sizes!r}; sizes are whole numbers, or None if unknown")
    shape = None if sizes is None else tuple(None if d is None or d == -1 else int(d) for d in sizes)
    if not refines(shape, tensor.shape):
        old, new = format_shape(tensor.shape), format_shape(shape)
        raise _refusal(tensor, f"has shape {old} and cannot become {new}; only unknown sizes can be set")
    return shape


def _stored(tensor: Tensor, value: ArrayLike) -> Array:
    """A copy of the value in the tensor's type and shape. It may come flattened, and floats may round."""
    dtype = tensor.dtype
    assert tensor.shape is not None
    try:
        array = np.asarray(value)
        with np.errstate(all="ignore"):
            is_lossy = array.dtype.kind in "USO" or (array.dtype.kind == "c" and not dtype.is_complex)
            stored = None if dtype.is_numeric and is_lossy else array.astype(dtype.numpy)
    except (TypeError, ValueError):
        stored = None
    if stored is None:
        raise _refusal(tensor, f"is given a value that is not an array of {dtype}")
    if array.shape != tensor.shape and (array.ndim > 1 or array.size != element_count(tensor.shape)):
        raise _refusal(
            tensor, f"has shape {format_shape(tensor.shape)}, but its value {format_shape(array.shape)}"
        )
    if dtype.is_float or dtype.is_complex:
        fits = np.isfinite(stored) == np.isfinite(array)
    else:
        fits = (stored == array) & (not dtype.is_integer or (stored >= dtype.min) & (stored <= dtype.max))
    if not np.all(fits):
        raise _refusal(tensor, f"is {dtype}, which cannot hold its value {array[~fits].flat[0]}")
    return stored.reshape(tensor.shape)  # type: ignore[arg-type]
