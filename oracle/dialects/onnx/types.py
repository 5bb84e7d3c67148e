"""ONNX's element types and value types, to and from ours."""

from __future__ import annotations

import functools
from typing import NamedTuple

import onnx

from circlecheck.oracle.ir import Array, DType, Shape, Tensor

_SPELLINGS: dict[DType, str] = {
    dtype: dtype.name.replace("_", "") for dtype in DType if dtype is not DType.DYNAMIC
}
_SPELLINGS |= {DType.FLOAT32: "FLOAT", DType.FLOAT64: "DOUBLE"}
#: The code of each element type that both sides know. Optional values and maps are ``VARIANT``.
CODES: dict[DType, int] = {
    dtype: getattr(onnx.TensorProto, name)
    for dtype, name in _SPELLINGS.items()
    if hasattr(onnx.TensorProto, name)
}
DTYPES = {code: dtype for dtype, code in CODES.items()}
#: Each type as a schema's constraints spell it.
CONSTRAINED = {f"tensor({_SPELLINGS[dtype].lower()})": dtype for dtype in CODES}


class Encoded(NamedTuple):
    """The ``storage`` of a constant whose type is never computed with."""

    raw: Array


def has_type(dtype: DType) -> bool:
    """Whether a file can say what a value of this type is."""
    return (dtype.element or dtype) in CODES


@functools.lru_cache(4096)
def type_proto(dtype: DType, shape: Shape) -> onnx.TypeProto:
    """A value's type, which must not be changed; empty if the dtype is not known."""
    if dtype.element:
        return onnx.helper.make_sequence_type_proto(type_proto(dtype.element, None))
    if dtype not in CODES:
        return onnx.TypeProto()
    return onnx.helper.make_tensor_type_proto(CODES[dtype], shape)


def dtype_and_shape(proto: onnx.TypeProto) -> tuple[DType, Shape]:
    """What a type says of a value. Exporters write -1, too, for a size that they do not know."""
    kind = proto.WhichOneof("value")
    if kind == "sequence_type":
        return dtype_and_shape(proto.sequence_type.elem_type)[0].sequence, None
    if kind != "tensor_type":
        return (DType.DYNAMIC if kind is None else DType.VARIANT), None
    tensor = proto.tensor_type
    dtype = DTYPES.get(tensor.elem_type, DType.DYNAMIC)
    if not tensor.HasField("shape"):
        return dtype, None
    sizes = (dim.dim_value if dim.HasField("dim_value") else -1 for dim in tensor.shape.dim)
    return dtype, tuple(size if size >= 0 else None for size in sizes)


def tensor_proto(name: str, data: Array, dtype: DType) -> onnx.TensorProto:
    """A constant, with types under 8 bits packed."""
    stored = data.astype(onnx.helper.tensor_dtype_to_np_dtype(CODES[dtype]), copy=False)
    return onnx.numpy_helper.from_array(stored, name)


def constant_proto(name: str, tensor: Tensor) -> onnx.TensorProto:
    """``tensor_proto`` for a constant that may be encoded."""
    if tensor.data is not None:
        return tensor_proto(name, tensor.data, tensor.dtype)
    raw = tensor.storage.raw.tobytes()
    return onnx.TensorProto(name=name, data_type=CODES[tensor.dtype], dims=tensor.shape, raw_data=raw)  # type: ignore[arg-type]
