"""Memory layouts of a 4-D activation tensor, and conversion between them."""

import math
import operator
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

LAYOUTS = ("nchw", "nhwc", "nChw8c", "nChw16c")
CACHE_LINE = 64

_BLOCKS = {"nChw8c": 8, "nChw16c": 16}


def block_size(layout: str) -> int:
    """Channels to a block, or 0 for a layout without blocks."""
    if layout not in LAYOUTS:
        raise ValueError(f"unknown layout {layout!r}; expected one of {', '.join(LAYOUTS)}")
    return _BLOCKS.get(layout, 0)


def logical_shape(shape: Sequence[int]) -> tuple[int, int, int, int]:
    """`shape` as four checked integers."""
    try:
        n, c, h, w = map(operator.index, shape)
    except (TypeError, ValueError):
        raise ValueError(f"shape must be four integers (N, C, H, W), got {shape!r}") from None
    if min(n, c, h, w) < 0:
        raise ValueError(f"shape must not have a negative size, got {shape!r}")
    return n, c, h, w


def physical_shape(shape: Sequence[int], layout: str) -> tuple[int, ...]:
    """The shape of the array that holds a logical NCHW `shape` in `layout`."""
    n, c, h, w = logical_shape(shape)
    if block := block_size(layout):
        return n, -(-c // block), h, w, block
    return (n, c, h, w) if layout == "nchw" else (n, h, w, c)


def aligned_empty(shape: Sequence[int], dtype: DTypeLike = np.float32) -> np.ndarray:
    """Like `np.empty`, but starting on a cache line, so that no whole vector straddles two."""
    item = np.dtype(dtype)
    if item.hasobject:
        return np.empty(shape, item)
    memory = np.empty(math.prod(shape) * item.itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, item, memory, -memory.ctypes.data % CACHE_LINE)


def reorder(x: ArrayLike, source: str, target: str, *, channels: int | None = None) -> np.ndarray:
    """A new, contiguous array holding `x` in the layout `target`, with zeros in its padding lanes.

    A blocked array does not record how many of its lanes are channels: `channels` says so.
    Without it every lane counts as one.
    """
    nchw = _as_nchw(np.asarray(x), source, channels)
    result = aligned_empty(physical_shape(nchw.shape, target), nchw.dtype)
    block = block_size(target)
    if not block:
        result[...] = nchw if target == "nchw" else nchw.transpose(0, 2, 3, 1)
        return result
    n, c, h, w = nchw.shape
    whole, rest = divmod(c, block)
    lanes_first = result.transpose(0, 1, 4, 2, 3)
    lanes_first[:, :whole] = nchw[:, : whole * block].reshape(n, whole, block, h, w)
    if rest:
        lanes_first[:, whole, :rest] = nchw[:, whole * block :]
        lanes_first[:, whole, rest:] = 0
    return result


def _as_nchw(x: np.ndarray, layout: str, channels: int | None) -> np.ndarray:
    block = block_size(layout)
    if block:
        if x.ndim != 5 or x.shape[4] != block:
            raise ValueError(f"an {layout} array has shape [N, blocks, H, W, {block}], got {x.shape}")
        n, blocks, h, w, _ = x.shape
        nchw = x.transpose(0, 1, 4, 2, 3).reshape(n, blocks * block, h, w)
    elif x.ndim != 4:
        raise ValueError(f"an {layout} array has 4 dimensions, got shape {x.shape}")
    else:
        nchw = x if layout == "nchw" else x.transpose(0, 3, 1, 2)
    if channels is None:
        return nchw
    if channels < 0 or not 0 <= nchw.shape[1] - channels < max(block, 1):
        raise ValueError(f"an {layout} array of shape {x.shape} cannot hold exactly {channels} channels")
    return nchw[:, :channels]
