"""Resize, and Upsample before it."""

from __future__ import annotations

import math
from typing import Any

from circlecheck.oracle.dialects.onnx.resize_geometry import CROP
from circlecheck.oracle.ir import DType, Tensor
from circlecheck.strategies import kinds
from circlecheck.strategies.draft import Draft, Static
from circlecheck.strategies.kinds import FLOAT32, INT8, INT32, UINT8, Kind
from circlecheck.strategies.onnx import opsets, quantization
from circlecheck.strategies.onnx.operands import has_attribute, without_trailing_gaps
from circlecheck.strategies.onnx.pooling import image
from circlecheck.strategies.onnx.structure import listed, options_of, signed
from circlecheck.strategies.recipes import generator
from circlecheck.strategies.source import Weights

_PLAIN_KINDS = (FLOAT32, kinds.FLOAT16, INT32, INT8, UINT8)
_MODES = Weights({"nearest": 40, "linear": 38, "cubic": 22})
_COORDINATES = {"half_pixel": 28, "asymmetric": 20, "align_corners": 17, "pytorch_half_pixel": 13, CROP: 12}
_ROUNDINGS = ("round_prefer_floor", "floor", "round_prefer_ceil", "ceil")
_GROWING = Weights({2.0: 45, 3.0: 12, 1.5: 14, 4.0: 6, 1.0: 8, 1.25: 5, 2.5: 5, 1.7: 5})
_SHRINKING = Weights({0.5: 45, 0.75: 15, 0.25: 12, 0.6: 14, 1 / 3: 8, 0.9: 6})
_SYMMETRIC_OPSET, _OPTIONAL_OPSET = 19, 13


def _scales(d: Draft, sizes: list[int], room: float, shrinks: bool) -> list[float]:
    scales: list[float] = []
    is_uniform = d.source.chance(0.4)
    for size in sizes:
        scale = d.source.weighted(_SHRINKING if shrinks and d.source.chance(0.4) else _GROWING)
        scale = scales[0] if scales and is_uniform else scale
        scales.append(scale if size * scale >= 1 and scale <= room else 1.0)
        room /= scales[-1]
    return scales


def _room(d: Draft, dims: Static) -> float:
    return d.scale.results / max(1, math.prod(dims))


def _by_scales(d: Draft, op: str, x: Tensor, mode: str) -> None:
    """The forms that have nothing but scales."""
    dims = d.shape_of(x)
    scales = (1.0, 1.0, *_scales(d, list(dims[2:]), _room(d, dims), op == "onnx.Resize"))
    if has_attribute(d, op, "scales"):
        d.emit(op, x, mode=mode, scales=scales)
    else:
        d.emit(op, x, listed(d, scales, DType.FLOAT32), mode=mode)


def _options(d: Draft, op: str, mode: str, opset: int) -> dict[str, Any]:
    source, coordinates = d.source, dict(_COORDINATES)
    if opset >= _SYMMETRIC_OPSET:
        coordinates["half_pixel_symmetric"] = 14
    elif opset < _OPTIONAL_OPSET and mode == "nearest":
        coordinates["tf_half_pixel_for_nn"] = 14
    options: dict[str, Any] = {"mode": mode, "coordinate_transformation_mode": source.weighted(coordinates)}
    if mode == "nearest":
        options["nearest_mode"] = source.choice(_ROUNDINGS)
    elif has_attribute(d, op, "antialias") and source.chance(0.35):
        options["antialias"] = 1
    if mode == "cubic":
        options["cubic_coeff_a"] = source.choice((-0.75, -0.5))
    if mode == "cubic" or "antialias" in options:
        options["exclude_outside"] = int(source.chance(0.4))
    if options["coordinate_transformation_mode"] == CROP:
        options["extrapolation_value"] = source.choice((0.0, 10.0, 3.0))
    return options


def _region(d: Draft, axes: list[int], resized: list[int]) -> Tensor:
    starts = [d.source.choice((0.0, 0.25, 0.4, -0.25)) if axis in resized else 0.0 for axis in axes]
    ends = [d.source.choice((1.0, 0.75, 0.6, 1.25)) if axis in resized else 1.0 for axis in axes]
    return d.constant(starts + ends, DType.FLOAT32)


def _sizes(d: Draft, sizes: list[int], scales: list[float]) -> list[int]:
    """About what some scales give, and often no multiple of the old sizes."""
    found = []
    for size, scale in zip(sizes, scales, strict=True):
        most = max(1, int(size * scale))
        found.append(
            d.source.choice((most, d.source.integer(1, most), d.source.integer((most + 1) // 2, most)))
        )
    return found


@generator("onnx.Upsample", kinds=(FLOAT32, INT32, UINT8), weight=0.3)
@generator("onnx.Resize", kinds=(*_PLAIN_KINDS, *quantization.GROUP_KINDS), weight=2)
def resize(d: Draft, op: str, kind: Kind) -> None:
    opset, source = opsets.need_kind(d, op, kind), d.source
    mode = source.weighted(_MODES)
    if not (kind.dtype.is_float or kind.quantized) and (mode == "cubic" or source.chance(0.5)):
        mode = "nearest"
    if not has_attribute(d, op, "nearest_mode"):
        _by_scales(d, op, image(d, kind, (4,)), "linear" if mode == "cubic" else mode)
        return
    x, options = image(d, kind, (4,) if mode == "cubic" else (4, 4, 4, 3, 5)), _options(d, op, mode, opset)
    dims = d.shape_of(x)
    resized, axes = list(range(2, len(dims))), list(range(len(dims)))
    if len(dims) == 4 and mode != "cubic" and source.chance(0.12):
        # Channels last, as converted models have them.
        resized = [1, 2] if dims[0] else resized
    if has_attribute(d, op, "axes") and source.chance(0.4):
        axes = resized[::-1] if source.chance(0.3) else resized
        options["axes"] = tuple(signed(d, axis, len(dims)) for axis in axes)
    old, is_crop = [dims[axis] for axis in resized], options["coordinate_transformation_mode"] == CROP
    scales = _scales(d, old, _room(d, dims), shrinks=True)
    # Before these operands became optional, they were given empty.
    absent = d.constant([], DType.FLOAT32) if opset < _OPTIONAL_OPSET else None
    operands = [_region(d, axes, resized) if is_crop else absent]
    if is_crop or source.chance(0.5):
        new = dict(zip(resized, _sizes(d, old, scales), strict=True))
        operands += [absent, listed(d, [new.get(axis, dims[axis]) for axis in axes])]
        if "axes" in options and source.chance(0.6):
            options["keep_aspect_ratio_policy"] = source.choice(("not_larger", "not_smaller"))
    else:
        by_axis = dict(zip(resized, scales, strict=True))
        operands.append(listed(d, [by_axis.get(axis, 1.0) for axis in axes], DType.FLOAT32))
    quant = x.quant if source.chance(0.7) else None
    d.emit(op, x, *without_trailing_gaps(operands), quant=quant, **options_of(d, op, **options))
