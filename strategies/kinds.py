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
