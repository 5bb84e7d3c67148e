"""Affine quantization: real = scale * (stored - zero_point)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from circlecheck.oracle.errors import RuleViolation
from circlecheck.oracle.ir.dtypes import DType


class Quantization:
    """Per-tensor, per-channel (along ``axis``) or blockwise parameters. Treat as immutable.

    Blockwise parameters have the tensor's shape, with ``axis`` divided by ``block_size``.
    """

    __slots__ = ("axis", "block_size", "scale", "zero_point")

    def __init__(
        self, scale: ArrayLike, zero_point: ArrayLike = 0, axis: int = 0, block_size: int = 0
    ) -> None:
        self.scale: NDArray[np.float32] = np.array(scale, np.float32, ndmin=1)
        self.zero_point: NDArray[np.int64] = np.array(zero_point, np.int64, ndmin=1)
        if self.zero_point.size == 1 and self.scale.size != 1:
            self.zero_point = np.full(self.scale.shape, self.zero_point.item())
        self.axis = axis
        self.block_size = block_size

    @property
    def per_tensor(self) -> bool:
        return self.scale.size == 1 and not self.block_size

    def parameters(self, shape: Sequence[int]) -> tuple[Any, Any]:
        """Scale (float64) and zero point, shaped to broadcast against a tensor."""
        if self.per_tensor:
            return self.scale.item(), self.zero_point.item()
        scale = self.scale.astype(np.float64)
        if self.block_size:
            blocks = list(shape)
            blocks[self.axis] = -1
            block_of = np.arange(shape[self.axis]) // self.block_size
            return (
                scale.reshape(blocks).take(block_of, self.axis),
                self.zero_point.reshape(blocks).take(block_of, self.axis),
            )
        along = [1] * len(shape)
        if not shape or shape[self.axis if len(shape) > 1 else 0] != scale.size:
            raise RuleViolation(f"{scale.size} scales on axis {self.axis} do not fit shape {list(shape)}")
        # A bias of rank 1 often carries the axis of its filter.
        along[self.axis if len(shape) > 1 else 0] = -1
        return scale.reshape(along), self.zero_point.reshape(along)

    def dequantize(self, stored: NDArray[Any]) -> NDArray[np.float64]:
        scale, zero_point = self.parameters(stored.shape)
        return np.asarray((stored.astype(np.float64) - zero_point) * scale)

    def quantize(self, real: ArrayLike, dtype: DType) -> NDArray[Any]:
        """The nearest stored values, saturated."""
        values = np.asarray(real, np.float64)
        scale, zero_point = self.parameters(values.shape)
        steps = np.rint(values / scale) + zero_point
        # fmax and fmin drop NaN; float64 cannot hold the top of int64.
        return np.asarray(np.fmin(np.fmax(steps, dtype.min), min(dtype.max, 2**62))).astype(dtype.numpy)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Quantization) and self._key() == other._key())

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> tuple[Any, ...]:
        return self.scale.tobytes(), self.zero_point.tobytes(), self.per_tensor or self.axis, self.block_size

    def __repr__(self) -> str:
        if self.per_tensor:
            return f"(scale={self.scale.flat[0]!s}, zero_point={self.zero_point.item()})"
        blocks = f", blocks of {self.block_size}" if self.block_size else ""
        return f"({self.scale.size} scales on axis {self.axis}{blocks})"
