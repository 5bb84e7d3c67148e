"""ONNX's element types and value types, to and from ours."""

from __future__ import annotations

import onnx

from circlecheck.oracle.ir import Array, DType, Shape

_SPELLINGS = {DType.FLOAT32: "FLOAT", DType.FLOAT64: "DOUBLE"}
#: The code of each type that both sides know. Values that are no tensors, such as sequences, are ``VARIANT``.
CODES: dict[DType, int] = {
    dtype: getattr(onnx.TensorProto, _SPELLINGS.get(dtype, dtype.name))
    for dtype in DType
    if (dtype.is_numeric or dtype is DType.STRING)
    and hasattr(onnx.TensorProto, _SPELLINGS.get(dtype, dtype.name))
}
DTYPES = {code: dtype for dtype, code in CODES.items()}
#: Each type as a schema's constraints spell it.
CONSTRAINED = {f"tensor({_SPELLINGS.get(dtype, dtype.name).lower()})": dtype for dtype in CODES}


def type_proto(dtype: DType, shape: Shape) -> onnx.TypeProto:
    """A tensor's type; empty if the dtype is not known."""
    if dtype not in CODES:
        return onnx.TypeProto()
    return onnx.helper.make_tensor_type_proto(CODES[dtype], shape)


def dtype_and_shape(proto: onnx.TypeProto) -> tuple[DType, Shape]:
    """What a type says of a value. Exporters write -1, too, for a size that they do not know."""
    kind = proto.WhichOneof("value")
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
