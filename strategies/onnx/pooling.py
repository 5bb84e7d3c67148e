"""Pools, in floats and as QDQ groups, and the operators that put windows back into an image."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from circlecheck.oracle.ir import DType, Tensor
from circlecheck.oracle.semantics.windows import Axis, Window
from circlecheck.strategies import kinds, layouts, windows
from circlecheck.strategies.draft import Draft, Reject
from circlecheck.strategies.kinds import FLOAT32, Kind
from circlecheck.strategies.onnx import opsets, quantization
from circlecheck.strategies.onnx.operands import has_attribute
from circlecheck.strategies.onnx.structure import options_of, untyped_results
from circlecheck.strategies.recipes import generator

_RANKS = (4, 4, 4, 4, 3, 3, 5)


def image(d: Draft, kind: Kind, ranks: Sequence[int] = _RANKS) -> Tensor:
    """A channels-first tensor of which only the batch may be empty; the graph's latest if that fits."""
    x = d.reuse(kind, lambda dims: len(dims) in ranks and 0 not in dims[1:])
    if x is None:
        batch, *sizes, channels = windows.image_shape(d, d.source.choice(ranks))
        x = d.fresh(kind, (batch, channels, *sizes))
    return x


def _pads(d: Draft, kernel: Sequence[int], missing: Sequence[int]) -> tuple[int, ...]:
    """Pads below the kernel's size, as runtimes demand, that make up for what the image lacks."""
    if d.source.chance(0.5):
        pads = [taps // 2 for taps in kernel] * 2
    else:
        pads = [d.source.integer(0, taps - 1) for taps in (*kernel, *kernel)]
    for axis, (taps, lack) in enumerate(zip(kernel, missing, strict=True)):
        if pads[axis] + pads[axis + len(kernel)] < lack:
            pads[axis] = pads[axis + len(kernel)] = taps - 1
    return tuple(pads)


def _window(d: Draft, op: str, sizes: Sequence[int]) -> dict[str, Any]:
    """The options of a window that fits. Exporters write those at their defaults or leave them out."""
    source = d.source
    if source.chance(0.06):
        return {"kernel_shape": tuple(sizes)}
    along = windows.window(d, sizes, dilated=has_attribute(d, op, "dilations"))
    kernel = tuple(axis.kernel for axis in along)
    options: dict[str, Any] = {"kernel_shape": kernel, "ceil_mode": int(source.chance(0.35))}
    for name, steps in ("strides", [a.stride for a in along]), ("dilations", [a.dilation for a in along]):
        if max(steps) > 1 or source.chance(0.5):
            options[name] = tuple(steps)
    is_padded = along[0].same
    if source.chance(0.3):
        options["auto_pad"] = source.choice(("SAME_UPPER", "SAME_LOWER")) if is_padded else "VALID"
    elif is_padded:
        options["pads"] = _pads(d, kernel, [axis.span - axis.size for axis in along])
    return options_of(d, op, **options)


@generator("onnx.MaxPool", kinds=(*kinds.FLOATS, kinds.INT8, kinds.UINT8), weight=1.5)
def max_pool(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    x = image(d, kind)
    options, count = _window(d, op, d.shape_of(x)[2:]), 1
    if has_attribute(d, op, "storage_order") and d.source.chance(0.3):
        options["storage_order"], count = d.source.choice((0, 1)), 2
    d.emit(op, x, declared=untyped_results(count), **options)


def _kept_quantization(d: Draft, x: Tensor) -> Any:
    """Quantizers mostly give a pool's result the parameters of its operand."""
    return x.quant if x.quant and d.source.chance(0.5) else None


@generator("onnx.AveragePool", kinds=(*kinds.FLOATS, *quantization.GROUP_KINDS), weight=1.5)
def average_pool(d: Draft, op: str, kind: Kind) -> None:
    opsets.need_kind(d, op, kind)
    x = image(d, kind)
    options = _window(d, op, d.shape_of(x)[2:])
    d.emit(op, x, quant=_kept_quantization(d, x), count_include_pad=d.source.integer(0, 1), **options)


@generator("onnx.LpPool", kinds=kinds.FLOATS, weight=0.4)
def lp_pool(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    x = image(d, kind)
    d.emit(op, x, p=d.source.choice((2, 1, 3, 2, 4)), **_window(d, op, d.shape_of(x)[2:]))


@generator("onnx.GlobalAveragePool", kinds=(*kinds.FLOATS, *quantization.GROUP_KINDS), weight=0.7)
@generator("onnx.GlobalMaxPool", "onnx.GlobalLpPool", kinds=kinds.FLOATS, weight=0.25)
def global_pool(d: Draft, op: str, kind: Kind) -> None:
    opsets.need_kind(d, op, kind)
    x = image(d, kind)
    d.emit(op, x, quant=_kept_quantization(d, x), **options_of(d, op, p=d.source.choice((2, 1, 3))))


@generator("onnx.MaxUnpool", kinds=kinds.FLOATS, weight=0.25)
def max_unpool(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    x, source = image(d, kind), d.source
    batch, channels, *counts = dims = d.shape_of(x)
    kernel = tuple(source.choice((2, 2, 3, 1)) for _ in counts)
    strides = kernel if source.chance(0.5) else tuple(source.integer(1, 3) for _ in counts)
    pads = _pads(d, kernel, [0] * len(kernel)) if source.chance(0.3) else (0,) * 2 * len(kernel)
    along = zip(counts, kernel, strides, pads, pads[len(kernel) :], strict=False)
    sizes = [(count - 1) * stride + taps - before - after for count, taps, stride, before, after in along]
    is_stated = source.chance(0.35)
    if min(sizes) < 1:
        raise Reject
    shape = [batch, channels, *(size + source.integer(0, 1) if is_stated else size for size in sizes)]
    if not math.prod(dims) <= math.prod(shape) <= d.scale.results:
        raise Reject
    places = source.rng().permutation(math.prod(shape))[: math.prod(dims)].reshape(dims)
    operands = [layouts.given(d, places, DType.INT64), *([d.ints(shape, DType.INT64)] if is_stated else [])]
    d.emit(op, x, *operands, kernel_shape=kernel, strides=strides, pads=pads if any(pads) else None)


@generator("onnx.Col2Im", kinds=(FLOAT32, kinds.FLOAT16), weight=0.25)
def col2im(d: Draft, op: str, kind: Kind) -> None:
    opsets.need(d, op, kind.dtype)
    source, along = d.source, []
    for _ in range(source.choice((2, 2, 2, 3))):
        pads = [source.choice((0, 0, 1, 2)) for _ in range(2)]
        axis = Axis(0, source.integer(1, 3), source.choice((1, 1, 2, 3)), source.choice((1, 1, 2)), *pads)
        along.append(axis._replace(size=max(1, axis.span - sum(pads)) + source.integer(0, 4)))
    window = Window(along)
    blocks = math.prod(window.sizes)
    x = d.operand(kind, (source.integer(1, 2), d.width(3, window.taps * blocks) * window.taps, blocks))
    sizes, block, strides, dilations, before, after, _ = zip(*along, strict=True)
    given = {"strides": (strides, 1), "dilations": (dilations, 1), "pads": (before + after, 0)}
    options = {name: value for name, (value, plain) in given.items() if np.any(np.not_equal(value, plain))}
    d.emit(op, x, d.ints(sizes, DType.INT64), d.ints(block, DType.INT64), **options)
