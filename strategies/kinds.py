"""The types that generators are asked to work in."""

from __future__ import annotations

from dataclasses import dataclass, replace

from circlecheck.oracle.ir import DType, Tensor
from circlecheck.oracle.ops.record import is_quantized


@dataclass(frozen=True, slots=True)
class Kind:
    """A dtype, whether it is quantized, and optionally a variant that a backend may support apart."""

    dtype: DType
    quantized: bool = False
    #: Such as ``"w8"`` for float activations with int8 weights.
    variant: str = ""

    @classmethod
    def of(cls, tensor: Tensor) -> Kind:
        return cls(tensor.dtype, is_quantized(tensor))

    def with_variant(self, variant: str) -> Kind:
        return replace(self, variant=variant)

    @property
    def type_label(self) -> str:
        return "q" + self.dtype.label if self.quantized else self.dtype.label

    def __str__(self) -> str:
        return f"{self.type_label}/{self.variant}" if self.variant else self.type_label


FLOAT16, FLOAT32, FLOAT64 = Kind(DType.FLOAT16), Kind(DType.FLOAT32), Kind(DType.FLOAT64)
INT8, INT16, INT32, INT64 = Kind(DType.INT8), Kind(DType.INT16), Kind(DType.INT32), Kind(DType.INT64)
UINT8, UINT16, UINT32 = Kind(DType.UINT8), Kind(DType.UINT16), Kind(DType.UINT32)
BOOL, COMPLEX64 = Kind(DType.BOOL), Kind(DType.COMPLEX64)
QINT8, QUINT8, QINT16 = Kind(DType.INT8, True), Kind(DType.UINT8, True), Kind(DType.INT16, True)

FLOATS = (FLOAT32, FLOAT16, FLOAT64)
INTS = (INT32, INT64)
SMALL_INTS = (INT8, UINT8, INT16, UINT32)
QUANTIZED = (QINT8, QUINT8, QINT16)
NUMBERS = FLOATS + INTS + SMALL_INTS + QUANTIZED
EVERY = (*NUMBERS, BOOL)


_TYPE_NICKNAMES = {
    **{f"{prefix}{bits}": f"float{bits}" for prefix in ("f", "fp") for bits in (16, 32, 64)},
    **{f"{name[0]}{bits}": f"{name}{bits}" for name in ("int", "uint") for bits in (8, 16, 32, 64)},
    "half": "float16",
    "float": "float32",
    "double": "float64",
    "bf16": "bfloat16",
}


def type_named(text: str) -> str:
    """The label of a type as people type it, such as ``fp32``."""
    label = str(text).strip().lower()
    label = _TYPE_NICKNAMES.get(label, label)
    return label if label in ("qint8", "quint8", "qint16") else DType.of(label).label
