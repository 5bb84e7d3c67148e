"""How long the axes of a resized tensor are, and where its pixels lie on the operand's."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from circlecheck.oracle.dialects.onnx.structure import distinct_axes, entries, on_axes
from circlecheck.oracle.ir import Array, Dim, Dims, Node
from circlecheck.oracle.numerics.precision import FLOAT32
from circlecheck.oracle.ops.rules import require

CROP = "tf_crop_and_resize"


class Stretch(NamedTuple):
    """What happens to one axis. Its new size is ``None`` if it is unknown or depends on a rounding."""

    old: Any
    new: Dim
    scale: Fraction = Fraction(1)
    #: The part of the axis that is read, in a crop.
    start: float = 0.0
    end: float = 1.0


class Placement(NamedTuple):
    """Pixel ``i`` of the result lies at ``(i + shift) * numerator / denominator + offset``."""

    numerator: float
    denominator: float
    shift: float = 0.0
    offset: float = 0.0

    def exact(self, count: int) -> Array:
        return (np.arange(count) + self.shift) * self.numerator / self.denominator + self.offset

    def drift(self, count: int) -> Array:
        """The ratio or its reciprocal, the product and the offset each round; a derived offset does more."""
        offset = abs(self.offset)
        return 4 * FLOAT32.unit * (np.abs(self.exact(count)) + 2 * offset + 1)

    def in_float32(self, count: int) -> list[Array]:
        """The positions that the usual ways to work them out give."""
        if any(np.float32(each) != each or each * 1024 % 1 for each in self):
            # The terms are themselves results of roundings.
            return [self.exact(count) + side * self.drift(count) for side in (-1, 1)]
        numerator, denominator, shift, offset = map(np.float32, self)
        index, scale = np.arange(count, dtype=np.float32) + shift, denominator / numerator
        # A fused multiply-add is not among them: it breaks ties that ONNX's own tests demand.
        products = (
            index * numerator / denominator,
            index / scale,
            index * (numerator / denominator),
            index * (1 / scale),
        )
        return [product + offset for product in products]


def coordinate_mode(node: Node) -> str:
    """Before opset 11 none is named, and all runtimes take this one."""
    mode: str = node.options.get("coordinate_transformation_mode", "asymmetric")
    return mode


def stretches(node: Node, old: Dims) -> list[Stretch]:
    axes = distinct_axes(node.options.get("axes"), len(old))
    scales, sizes = entries(node, "scales"), entries(node, "sizes")
    require(bool(scales) != bool(sizes), "needs either scales or sizes")
    given, name = (scales, "scales") if scales else (sizes or [], "sizes")
    require(len(given) == len(axes), f"{name} must have {len(axes)} entries, but has {len(given)}")
    lengths = [old[axis] for axis in axes]
    if scales:
        found = list(map(_by_scale, lengths, scales))
    else:
        found = _by_sizes(lengths, given, node.options.get("keep_aspect_ratio_policy", "stretch"))
    if coordinate_mode(node) == CROP:
        found = _cropped(found, entries(node, "roi") or [], is_scaled=bool(scales))
    return on_axes(axes, found, [Stretch(size, size) for size in old], name)


def _by_scale(old: Dim, scale: float | None) -> Stretch:
    require(scale is None or 0 < scale < math.inf, f"scales must be positive, but hold {scale}")
    if old is None or scale is None:
        return Stretch(old, None)
    new = math.floor(old * Fraction(scale))
    is_agreed = new >= 2**24 or new == math.floor(np.float32(old * scale))
    return Stretch(old, new if is_agreed else None, Fraction(scale))


def _by_sizes(old: list[Any], sizes: list[Any], policy: str) -> list[Stretch]:
    pairs = list(zip(old, sizes, strict=True))
    require(all(size != 0 or not new for size, new in pairs), "cannot resize an empty axis")
    if policy == "stretch":
        return [
            Stretch(size, new, Fraction(new, size) if size and new else Fraction(1)) for size, new in pairs
        ]
    if not all(size and new for size, new in pairs):
        return [Stretch(size, None) for size in old]
    choose = min if policy == "not_larger" else max
    scale = choose(Fraction(new, size) for size, new in pairs)
    found = []
    for size in old:
        new = math.floor(size * scale + Fraction(1, 2))
        narrow = float(np.float32(scale) * np.float32(size))
        is_agreed = new == math.floor(narrow + 0.5) == math.floor(float(scale) * size + 0.5)
        found.append(Stretch(size, new if is_agreed else None, scale))
    return found


def _cropped(found: list[Stretch], roi: list[Any], *, is_scaled: bool) -> list[Stretch]:
    count = len(found)
    require(len(roi) == 2 * count, f"roi must have {2 * count} entries, but has {len(roi)}")
    require(all(each is None or math.isfinite(each) for each in roi), "roi must be finite")
    cropped = []
    for stretch, start, end in zip(found, roi[:count], roi[count:], strict=True):
        # The text scales only the crop; runtimes and shape inference scale the whole axis.
        is_disputed = is_scaled and (start is None or end - start != 1)
        cropped.append(stretch._replace(new=None if is_disputed else stretch.new, start=start, end=end))
    return cropped


def placement(mode: str, stretch: Stretch, *, fractional: bool = False) -> Placement:
    """With ``fractional``, the last pixel lies where the scale puts it, though the length is rounded."""
    old, new, scale = stretch.old, stretch.new or 1, stretch.scale
    ratio = float(scale.denominator), float(scale.numerator)
    if mode in ("align_corners", CROP):
        start, extent = stretch.start * (old - 1), (stretch.end - stretch.start) * (old - 1)
        steps = float(old * scale if fractional else new) - 1
        if new > 1 and steps:
            return Placement(extent, steps, offset=start)
        return Placement(0, 1, offset=start + extent / 2 if mode == CROP else 0)
    if mode == "pytorch_half_pixel" and new == 1:
        return Placement(0, 1)
    if mode == "asymmetric":
        return Placement(*ratio)
    if mode == "tf_half_pixel_for_nn":
        return Placement(*ratio, shift=0.5)
    centring = float((old - new / scale) / 2) if mode == "half_pixel_symmetric" else 0.0
    return Placement(*ratio, shift=0.5, offset=centring - 0.5)
