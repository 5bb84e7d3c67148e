"""Element types."""

from __future__ import annotations

import enum
import functools
import string
from typing import Any

import numpy as np

from circlecheck.oracle.errors import InputError


class DType(enum.Enum):
    """An element type. ``DYNAMIC`` stands for one that is not known yet."""

    DYNAMIC = "dynamic"
    BOOL = "bool"
    INT2 = "int2"
    INT4 = "int4"
    INT8 = "int8"
    INT16 = "int16"
    INT32 = "int32"
    INT64 = "int64"
    UINT2 = "uint2"
    UINT4 = "uint4"
    UINT8 = "uint8"
    UINT16 = "uint16"
    UINT32 = "uint32"
    UINT64 = "uint64"
    FLOAT16 = "float16"
    BFLOAT16 = "bfloat16"
    FLOAT32 = "float32"
    FLOAT64 = "float64"
    COMPLEX64 = "complex64"
    COMPLEX128 = "complex128"
    STRING = "string"
    RESOURCE = "resource"
    VARIANT = "variant"
    # Sequences of tensors.
    SEQ_BOOL = "seq(bool)"
    SEQ_INT8 = "seq(int8)"
    SEQ_INT16 = "seq(int16)"
    SEQ_INT32 = "seq(int32)"
    SEQ_INT64 = "seq(int64)"
    SEQ_UINT8 = "seq(uint8)"
    SEQ_UINT16 = "seq(uint16)"
    SEQ_UINT32 = "seq(uint32)"
    SEQ_UINT64 = "seq(uint64)"
    SEQ_FLOAT16 = "seq(float16)"
    SEQ_BFLOAT16 = "seq(bfloat16)"
    SEQ_FLOAT32 = "seq(float32)"
    SEQ_FLOAT64 = "seq(float64)"
    # Stored, never computed with: their constants are kept as raw bytes.
    FLOAT8_E4M3FN = "float8_e4m3fn"
    FLOAT8_E5M2 = "float8_e5m2"
    FLOAT8_E4M3FNUZ = "float8_e4m3fnuz"
    FLOAT8_E5M2FNUZ = "float8_e5m2fnuz"
    FLOAT8_E8M0 = "float8_e8m0"
    FLOAT6_E2M3 = "float6_e2m3"
    FLOAT6_E3M2 = "float6_e3m2"
    FLOAT4_E2M1 = "float4_e2m1"
    GGML_Q4_0 = "ggml_q4_0"
    GGML_Q4_1 = "ggml_q4_1"
    GGML_Q8_0 = "ggml_q8_0"
    GGML_Q8_1 = "ggml_q8_1"
    MXFP4 = "mxfp4"
    MXINT8 = "mxint8"

    # Enum hashes its name in Python, which shows in a campaign's profile.
    __hash__ = object.__hash__

    def __init__(self, label: str) -> None:
        self.label = label
        self.is_float = label in ("float16", "bfloat16", "float32", "float64")
        self.is_integer = label.startswith(("int", "uint"))
        self.is_complex = label.startswith("complex")
        self.is_numeric = self.is_float or self.is_integer or self.is_complex or label == "bool"
        self.min: Any = None
        self.max: Any = None
        self.bits = 0
        if self.is_integer:
            signed = label[0] == "i"
            self.bits = int(label.removeprefix("u").removeprefix("int"))
            self.min = -(1 << self.bits - 1) if signed else 0
            self.max = (1 << self.bits - signed) - 1
        elif label == "bool":
            self.bits, self.min, self.max = 8, False, True
        elif self.is_numeric:
            self.bits = int(label.lstrip(string.ascii_lowercase))
            if self.is_float:
                self.max = (2 - 2**-7) * 2.0**127 if label == "bfloat16" else float(np.finfo(label).max)
                self.min = -self.max

    @functools.cached_property
    def numpy(self) -> np.dtype[Any]:
        """How arrays of this type are held. Types under 8 bits take one byte an element."""
        if self.label == "bfloat16":
            # Importing it takes longer than judging a small model.
            import ml_dtypes

            return np.dtype(ml_dtypes.bfloat16)
        if self.is_integer and self.bits < 8:
            return np.dtype(np.int8 if self.min else np.uint8)
        return np.dtype(self.label if self.is_numeric else object)

    @functools.cached_property
    def element(self) -> DType | None:
        """For a sequence, the type of its tensors."""
        return DType(self.label[4:-1]) if self.label.startswith("seq(") else None

    @functools.cached_property
    def sequence(self) -> DType:
        """The type of a sequence of such tensors; ``VARIANT`` if it has no name of its own."""
        return DType.__members__.get(f"SEQ_{self.name}", self if self is DType.DYNAMIC else DType.VARIANT)

    def __str__(self) -> str:
        return self.label

    def __repr__(self) -> str:
        return f"DType.{self.name}"

    @classmethod
    def of(cls, like: DTypeLike) -> DType:
        """The type that a name, a NumPy type or a ``DType`` stands for."""
        if isinstance(like, DType):
            return like
        try:
            return cls(like.strip().lower() if isinstance(like, str) else np.dtype(like).name)
        except (ValueError, TypeError):
            known = ", ".join(dtype.label for dtype in cls if dtype.is_numeric)
            raise InputError(f"unknown dtype {like!r}; choose from {known}") from None


DTypeLike = DType | str | np.dtype[Any] | type
