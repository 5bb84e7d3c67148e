"""Reads tensors and attributes, however a file stores them."""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx

from circlecheck.oracle.dialects.onnx import types
from circlecheck.oracle.errors import InputError, RuleViolation
from circlecheck.oracle.formats.onnx.errors import damaged, text, unsupported
from circlecheck.oracle.formats.onnx.external import ExternalData, byte_count, fill, is_external
from circlecheck.oracle.ir import Array, DType, Tensor
from circlecheck.oracle.ir.text import printable
from circlecheck.oracle.ops.nodes import check_size

_Attribute = onnx.AttributeProto


def dense(proto: onnx.TensorProto, files: ExternalData) -> Tensor:
    """A constant. One of a type that is never computed with is kept as its bytes."""
    name, shape = text(proto.name), tuple(proto.dims)
    if proto.data_type not in types.DTYPES:
        raise damaged(f"'{printable(name)}' has no known type")
    dtype = types.DTYPES[proto.data_type]
    _check_size(name, shape)
    raw = files.bytes_of(proto, byte_count(proto)) if is_external(proto) else None
    try:
        if dtype is DType.STRING:
            return Tensor(name, dtype, shape, data=np.array(list(proto.string_data), object).reshape(shape))
        if dtype.is_numeric:
            return Tensor(name, dtype, shape, data=_values(proto, dtype, raw))
        if raw is None:
            packed = onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(proto))
            raw = np.frombuffer(packed.raw_data, np.uint8)
        return Tensor(name, dtype, shape, storage=types.Encoded(raw))
    except (TypeError, ValueError, OverflowError, LookupError):
        raise damaged(f"the data of '{printable(name)}' does not fit its shape") from None


def _values(proto: onnx.TensorProto, dtype: DType, raw: Array | None) -> Array:
    if raw is not None and dtype.bits >= 8:
        return raw.view(dtype.numpy).reshape(tuple(proto.dims))
    if raw is not None:
        proto = onnx.TensorProto(data_type=proto.data_type, dims=proto.dims)
        fill(proto, raw)
    return onnx.numpy_helper.to_array(proto).astype(dtype.numpy, copy=False)


def _check_size(name: str, shape: tuple[int, ...]) -> None:
    try:
        check_size(shape)
    except RuleViolation as violation:
        raise InputError(f"the constant '{printable(name)}' is not read: its {violation}; check it") from None


def sparse(proto: onnx.SparseTensorProto, files: ExternalData) -> Tensor:
    """A sparse constant, made dense. Its indices are flat positions, or one row of coordinates a value."""
    values, indices, shape = dense(proto.values, files), dense(proto.indices, files), tuple(proto.dims)
    _check_size(values.name, shape)
    if values.data is None or not values.dtype.is_numeric:
        raise unsupported(f"sparse constants of {values.dtype}")
    data, places = np.zeros(shape, values.dtype.numpy), np.asarray(indices.data)
    try:
        columns = places.T if places.ndim == 2 else [places]
        flat = np.ravel_multi_index(tuple(columns), shape if places.ndim == 2 else (data.size,))
        data.reshape(-1)[flat] = values.data.reshape(flat.shape)
    except (TypeError, ValueError):
        raise damaged(f"the indices of '{printable(values.name)}' do not fit its shape") from None
    return Tensor(values.name, values.dtype, shape, data=data)


def option(attribute: onnx.AttributeProto, files: ExternalData) -> Any:
    """An attribute as an option: a number, a text, a tuple of either, a tensor or a type."""
    kind = attribute.type
    if kind == _Attribute.TENSOR:
        return dense(attribute.t, files)
    if kind == _Attribute.SPARSE_TENSOR:
        return sparse(attribute.sparse_tensor, files)
    if kind == _Attribute.STRING:
        return attribute.s.decode(errors="surrogateescape")
    if kind == _Attribute.STRINGS:
        return tuple(each.decode(errors="surrogateescape") for each in attribute.strings)
    if kind in (_Attribute.INT, _Attribute.FLOAT):
        return attribute.i if kind == _Attribute.INT else attribute.f
    if kind in (_Attribute.INTS, _Attribute.FLOATS):
        return tuple(attribute.ints if kind == _Attribute.INTS else attribute.floats)
    if kind == _Attribute.TYPE_PROTO:
        return attribute.tp
    if kind == _Attribute.UNDEFINED:
        raise damaged(f"the attribute '{printable(text(attribute.name))}' has no type")
    raise unsupported(f"attributes of type {_Attribute.AttributeType.Name(kind)}")
