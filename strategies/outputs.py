"""The parameters of quantized results, where calibration is not the only choice."""

from __future__ import annotations

from circlecheck.oracle.ir import DType, Quantization, Tensor
from circlecheck.strategies.draft import Draft

_UNIT = {
    DType.INT8: Quantization(2.0**-8, -128),
    DType.UINT8: Quantization(2.0**-8, 0),
    DType.INT16: Quantization(2.0**-15, 0),
}
_SIGNED_UNIT = {
    DType.INT8: Quantization(2.0**-7, 0),
    DType.UINT8: Quantization(2.0**-7, 128),
    DType.INT16: Quantization(2.0**-15, 0),
}
#: What the TF Lite quantization specification prescribes.
_PRESCRIBED = {
    "LOGISTIC": _UNIT,
    "SOFTMAX": _UNIT,
    "TANH": _SIGNED_UNIT,
    "L2_NORMALIZATION": _SIGNED_UNIT,
    "LOG_SOFTMAX": {
        DType.INT8: Quantization(2.0**-4, 127),
        DType.UINT8: Quantization(2.0**-4, 255),
        DType.INT16: Quantization(2.0**-11, 0),
    },
}


def prescribed(op: str, x: Tensor) -> Quantization | None:
    return _PRESCRIBED[op][x.dtype] if x.quant else None


def sometimes_kept(d: Draft, x: Tensor) -> Quantization | None:
    """Now and then the operand's own parameters, for which kernels have a path without rescaling."""
    return x.quant if x.quant and d.source.chance(0.3) else None
