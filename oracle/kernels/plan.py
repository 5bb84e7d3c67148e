"""Everything about an LRN that is decided before it is called.

Every layout is seen as `planes` x `rows` x `length` floats. A window reaches `up` and `down` over
rows, and `left` and `right` within a row in steps of `pitch`:

                     planes     rows     length     window
    nchw, across     N          C        H*W        over rows
    nhwc, across     1          N*H*W    C          within a row
    blocked, across  N          C/B      H*W*B      over lanes, and on into the next rows
    nchw, within     N*C        H        W          both
    nhwc, within     N          H        W*C        both, pitch C
    blocked, within  N*C/B      H        W*B        both, pitch B

The work is cut into runs: a `group` of whole rows, or a `tile` of one row.
"""

import ctypes
import math
from dataclasses import dataclass

import numpy as np

from .layouts import CACHE_LINE, aligned_empty, block_size

LINE = CACHE_LINE // 4  # floats
RUN = 4096  # floats: long enough to make the start and end of a run a small part of it
TWO_PASS_RUN = 1024  # so that a first pass is still in the L1 cache for the second
SLACK = 8 * LINE  # after each scratch buffer, which is read and written in whole vectors and a step ahead
STREAMING_BYTES = 16 << 20  # an output this large, with its input, will not stay in the cache anyway
MAX_UNROLLED = 16  # terms along one axis
# |beta| x roundings up to which float32 sums were measured to keep the result within 5 ULP. Portable
# code may have no fused multiply-add, and then spends more of the five on the power.
MAX_SUM_ERROR = {"avx512": 3.9, "avx2": 3.9, "portable": 2.9}
MAX_VECTOR_BETA = 8.0  # the power multiplies the error of a float32 base by beta

_SIGNALLING_NAN = 0x7F800001
_INTEGERS = (
    "floats rows length pitch up down left right "  # the view above
    "channels blocks "  # for blocked layouts
    "tile tiles group groups "  # runs
    "zeros_at columns_at bases_at edge_at work_at"  # the scratch buffers, in floats from its start
)


class Plan(ctypes.Structure):
    """The values that a kernel reads when it runs."""

    _fields_ = (
        *((name, ctypes.c_int64) for name in _INTEGERS.split()),
        *((name, ctypes.c_double) for name in ("scale", "k", "beta")),
        *((name, ctypes.c_float) for name in ("scale32", "k32", "correction", "beta_high", "beta_low")),
        *((name, ctypes.c_float) for name in ("log0", "log1", "log2", "log3")),
        *((name, ctypes.c_int32) for name in ("lowest_bits", "bits_span")),
    )


@dataclass(frozen=True)
class Variant:
    """The choices that are compiled into a kernel. Shapes and coefficients are not among them."""

    isa: str
    block: int
    across: bool
    vertical: bool
    horizontal: bool
    reach: tuple[int, int] | None  # of an unrolled window; None loops over it
    float32_terms: bool  # the squares and their sums along the first axis; otherwise float64
    float32_total: bool  # the sums along the second axis, if there is one, and the base
    beta: float | None  # one with a formula of its own
    streaming: bool


# log2(m) = z * (c0 + c1 z^2 + c2 z^4 + c3 z^6), z = (m - 1) / (m + 1), for m in [0.707, 1.415].
_LOG2 = (2.8853900727, 0.96180076384, 0.57658416379, 0.43426449548)


class Schedule:
    """The variant, plan and scratch space for one non-empty shape."""

    def __init__(
        self,
        shape: tuple[int, int, int, int],
        layout: str,
        size: int,
        alpha: float,
        beta: float,
        k: float,
        across: bool,
        isa: str,
    ) -> None:
        self.plan = plan = Plan(scale=alpha / (size if across else size * size), k=k, beta=beta)
        block = block_size(layout)
        vertical, horizontal = not across or layout == "nchw", not across or layout != "nchw"
        planes = _set_view(plan, shape, layout, across)

        before, after = (size - 1) // 2, size // 2
        if vertical:
            plan.up, plan.down = min(before, plan.rows - 1), min(after, plan.rows - 1)
        if horizontal:
            last = (plan.channels if across else plan.length // plan.pitch) - 1
            plan.left, plan.right = min(before, last), min(after, last)
        reach = max(plan.up, plan.left), max(plan.down, plan.right)
        terms = sum(reach) + 1
        float32_terms = _float32_suffices(plan, isa, terms, axes=1)
        float32_total = _float32_suffices(plan, isa, terms, axes=1 if across else 2)

        self.variant = Variant(
            isa=isa,
            block=block,
            across=across,
            vertical=vertical,
            horizontal=horizontal,
            reach=reach if terms <= MAX_UNROLLED else None,
            float32_terms=float32_terms,
            float32_total=float32_total,
            beta=beta if beta in (0.5, 0.75, 1.0) else None,
            streaming=4 * plan.floats >= STREAMING_BYTES,
        )
        _set_coefficients(plan, self.variant)
        self.scratch_floats = _set_runs(plan, self.variant)
        self.runs: int = planes * plan.tiles * plan.groups

    def new_scratch(self, threads: int) -> np.ndarray:
        plan = self.plan
        scratch = aligned_empty((threads, self.scratch_floats))
        scratch[...] = 0
        columns = scratch[:, plan.columns_at : plan.bases_at].view(np.int32)
        columns[...] = np.arange(columns.shape[1]) % plan.length
        return scratch


def _set_view(plan: Plan, shape: tuple[int, int, int, int], layout: str, across: bool) -> int:
    n, c, h, w = shape
    block = block_size(layout)
    plan.channels, plan.blocks = c, _ceil_div(c, block or c)
    if block:
        view = (n, plan.blocks, h * w * block, 1) if across else (n * plan.blocks, h, w * block, block)
    elif layout == "nchw":
        view = (n, c, h * w, 1) if across else (n * c, h, w, 1)
    else:
        view = (1, n * h * w, c, 1) if across else (n, h, w * c, c)
    planes, plan.rows, plan.length, plan.pitch = view
    plan.floats = planes * plan.rows * plan.length
    return planes


def _float32_suffices(plan: Plan, isa: str, terms: int, axes: int) -> bool:
    roundings = 2 + axes * math.log2(terms)  # a square, a tree for each axis, the scaling
    cancels = plan.scale < 0 or plan.k < 0
    scale_fits = plan.scale == 0 or 2.0**-100 < plan.scale < 2.0**60
    accurate = abs(plan.beta) * roundings <= MAX_SUM_ERROR[isa]
    return terms <= MAX_UNROLLED and accurate and scale_fits and not cancels


def _set_coefficients(plan: Plan, variant: Variant) -> None:
    beta = plan.beta
    plan.scale32 = plan.scale
    plan.k32 = plan.k
    if abs(beta) > MAX_VECTOR_BETA:
        # No arithmetic yields this one pattern, so every element takes the slow path.
        plan.lowest_bits, plan.bits_span = _SIGNALLING_NAN, 0
        return
    if variant.float32_total and variant.beta in (0.75, None):
        # Rounding the scale would bias every base alike. So scale k to match, and undo both in the power.
        drift = plan.scale32 / plan.scale if plan.scale else 1.0
        plan.k32, plan.correction = plan.k * drift, drift**beta - 1
    plan.beta_high = round(beta * 4096) / 4096  # so short that its product with an exponent is exact
    plan.beta_low = beta - plan.beta_high
    plan.log0, plan.log1, plan.log2, plan.log3 = (-beta * c for c in _LOG2)

    # The base and its power must be normal numbers, and dwarf what squares lose by underflowing.
    exponent = 124 / max(abs(beta), 1.0)
    lowest = max(2.0**-exponent, plan.scale * 2.0**-100 if variant.float32_terms else 0.0)
    plan.lowest_bits = _bits(lowest)
    plan.bits_span = _bits(2.0**exponent) - plan.lowest_bits


def _set_runs(plan: Plan, variant: Variant) -> int:
    """Cuts the view into runs, lays out the scratch buffers, and returns their size in floats."""
    within_rows = variant.horizontal and not (variant.block and variant.across)
    halo = (plan.left + plan.right) * plan.pitch if within_rows else 0
    in_l1 = not (variant.across and variant.float32_total) and not variant.streaming
    # A tile's halo is summed twice. That pays only while it keeps the sums in L1, which doubles overflow.
    longest = max(TWO_PASS_RUN if in_l1 else RUN, halo * (2 if variant.float32_total else 16))
    plan.tile = _round_up(_ceil_div(plan.length, _ceil_div(plan.length, longest)), 4 * LINE)
    plan.tiles = _ceil_div(plan.length, plan.tile)
    plan.group = max(1, min(longest // plan.length, plan.rows)) if within_rows else 1
    plan.groups = _ceil_div(plan.rows, plan.group)

    buffer = (
        _round_up(plan.group * min(plan.tile, plan.length) + halo + plan.pitch * within_rows, LINE) + SLACK
    )
    plan.zeros_at, plan.columns_at, plan.bases_at, plan.edge_at = (n * buffer for n in range(4))
    plan.work_at = (
        plan.edge_at + _round_up(2 * plan.pitch, LINE) + SLACK
    )  # a masked tap may read back into here
    return plan.work_at + 2 * buffer  # room for doubles


def _bits(number: float) -> int:
    return int(np.float32(number).view(np.int32))


def _ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def _round_up(a: int, b: int) -> int:
    return _ceil_div(a, b) * b
