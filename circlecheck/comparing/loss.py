"""Tells where a quantized or 16-bit model loses its accuracy, and which of that rounding does not explain."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from circlecheck.comparing.agreement import may_jump, relative_error, shape_problem
from circlecheck.comparing.pairs import Pair
from circlecheck.comparing.runs import Dithered, Run, is_narrow, rms, to_real, to_stored
from circlecheck.comparing.stretches import Stretch
from circlecheck.oracle.ir import Array, Graph, Tensor
from circlecheck.oracle.ops.record import is_quantized
from circlecheck.oracle.ops.registry import traits_of

#: An error is beyond rounding at so many times what rounding is estimated to cause, from a few samples.
BEYOND = 4.0
#: Float32 arithmetic and constants that were refolded before they were rounded.
_LEAST_EXPECTED = 5e-5
#: A fitted line that explains this share of an error names its cause.
_EXPLAINED = 0.7
#: A tensor that uses less than this share of its grid has lost four bits.
_COARSE = 1 / 16


def is_lossy(before: Graph, after: Graph) -> bool:
    """Whether AFTER holds results or weights in a narrower type than any that BEFORE computes with."""
    old, new = _float_widths(before), _float_widths(after)
    return _narrowest(after) < _narrowest(before) or min(new) < min(32, *old) or max(new) < min(32, max(old))


def _float_widths(graph: Graph) -> set[int]:
    return {t.dtype.bits for node in graph.all_nodes() for t in node.outputs if t.dtype.is_float} or {32}


def _narrowest(graph: Graph) -> int:
    """The fewest bits of any real numbers. An image of bytes that is only cast to floats is not among them."""
    weights = [
        t for node in graph.all_nodes() for t in node.inputs if t and t.data is not None and t.data.size > 16
    ]
    results = [t for node in graph.all_nodes() for t in node.outputs if t.dtype.is_float or is_quantized(t)]
    return min((tensor.dtype.bits for tensor in (*weights, *results) if is_narrow(tensor)), default=32)


@dataclass
class LayerLoss:
    """One stretch on one sample. Errors are root mean squares, over that of BEFORE's values."""

    error: float
    #: What rounding its weights and results must cause, and what comes of values outside its range.
    expected: float
    clipping: float
    #: What else is wrong, if the error without the clipping is beyond rounding.
    cause: str
    remark: str
    #: AFTER's result less BEFORE's, in BEFORE's layout.
    difference: Array | None = None

    @property
    def is_suspect(self) -> bool:
        """Whether the error is more than rounding and clipping explain, if not by enough to be a finding."""
        return self.error > np.hypot(BEYOND / 2 * self.expected, 1.1 * self.clipping)


def layer_loss(stretch: Stretch, feeds: tuple[list[Array], list[Array]]) -> LayerLoss | None:
    """``None`` where the oracle cannot tell."""
    pair = stretch.pair
    ours, theirs = Run(stretch.before, feeds[0]), Run(stretch.after, feeds[1])
    first, actual = ours.real(pair.before), theirs.real(pair.after)
    if first is None or actual is None or not (ours.is_whole(pair.before) and theirs.is_whole(pair.after)):
        return None
    jumps = may_jump(stretch.before, stretch.after)
    if problem := shape_problem(pair, first.shape, actual.shape):
        return None if jumps else LayerLoss(1.0, 0.0, 0.0, problem, "")
    exact = pair.to_after(first, actual.shape)
    finite = np.isfinite(exact)
    exact, actual = np.where(finite, exact, 0.0), np.where(finite, actual, 0.0)
    grid = _last_grid(stretch.after)
    size, step, held = rms(exact) or 1.0, _step(grid, exact), _within_range(grid, exact)
    expected = max(
        float(np.hypot(rms(step) / 12**0.5, _dither(stretch, feeds[1], theirs))), _LEAST_EXPECTED * size
    )
    cause = _collapsed(held, actual, step)
    if not cause and not rms(actual - held) <= BEYOND * expected:
        is_near_ties = jumps and 2 * np.count_nonzero(np.abs(actual - held) > BEYOND * expected) < actual.size
        cause = "" if is_near_ties else _cause(held, actual, step)
    return LayerLoss(
        relative_error(exact, actual),
        expected / size,
        rms(held - exact) / size,
        cause,
        _remark(grid, exact, held),
        pair.to_before(np.nan_to_num(actual - exact), first.shape),
    )


def _last_grid(graph: Graph) -> Tensor:
    """A stretch's result, or the quantized tensor that it is only dequantized from."""
    (result,) = graph.outputs
    last = graph.nodes[-1] if graph.nodes else None
    if last and (traits_of(last.op).is_conversion and not is_narrow(result)):
        return last.inputs[0] if last.inputs[0] and is_quantized(last.inputs[0]) else result
    return result


def _step(tensor: Tensor, values: Array) -> Array:
    """The distance between a tensor's neighbouring values, around each of these."""
    if tensor.quant is not None and is_quantized(tensor):
        return np.broadcast_to(tensor.quant.parameters(values.shape)[0], values.shape)
    if tensor.dtype.is_float:
        return np.asarray(
            np.nan_to_num(np.spacing(to_stored(tensor, np.abs(values))).astype(np.float64), posinf=0.0)
        )
    return np.zeros(values.shape)


def _within_range(tensor: Tensor, values: Array) -> Array:
    if not is_quantized(tensor):
        return values
    low, high = (
        to_real(tensor, np.full(values.shape, limit)) for limit in (tensor.dtype.min, tensor.dtype.max)
    )
    return np.asarray(np.clip(values, low, high))


def _dither(stretch: Stretch, inputs: Sequence[Array], plain: Run) -> float:
    tensor = stretch.pair.after
    reference = plain.real(tensor)
    assert reference is not None
    moves = []
    for seed in range(1 if reference.size > 256 else 4):
        real = Run(stretch.after, inputs, Dithered(seed, stretch.after.inputs, tensor)).real(tensor)
        if real is not None and real.shape == reference.shape:
            moves.append(rms(np.nan_to_num(real - reference, posinf=0.0, neginf=0.0)))
    return rms(np.asarray(moves))


def _collapsed(exact: Array, actual: Array, step: Array) -> str:
    """Channels whose weights have all been rounded away, as one scale for a whole tensor does to small ones."""
    for axis in dict.fromkeys((exact.ndim - 1, 1)) if exact.ndim > 2 else ():
        others = tuple(each for each in range(exact.ndim) if each != axis)
        varied = exact.std(others) > BEYOND * step.max(others) + _LEAST_EXPECTED * rms(exact)
        lost = np.count_nonzero(varied & (np.ptp(actual, others) == 0))
        if lost and exact.size >= 16 * exact.shape[axis]:
            return f"{lost} of {exact.shape[axis]} channels have collapsed to a constant"
    return ""


def _cause(exact: Array, actual: Array, step: Array) -> str:
    if not np.isfinite(actual).all():
        return "it overflows"
    error, inside = rms(actual - exact), (actual > actual.min()) & (actual < actual.max())
    if (
        rms((actual - exact) * inside) < (1 - _EXPLAINED) * error
        and np.abs(exact).max() > np.abs(actual).max()
    ):
        return f"it is clipped to [{actual.min():.4g}, {actual.max():.4g}] on the way"
    offset = float(np.mean(actual - exact))
    if rms(actual - exact - offset) < (1 - _EXPLAINED) * error:
        steps = f", {offset / rms(step):.3g} steps" if rms(step) else ""
        return f"it is off by {offset:.3g}{steps}, as from a wrong zero point or bias"
    gain = float(np.sum(actual * exact) / (np.sum(exact * exact) or 1.0))
    if rms(actual - gain * exact) < (1 - _EXPLAINED) * error:
        return f"it is {gain:.3g} times what it was, as from a wrong scale"
    return "its values differ, as from other weights or a wrong scale for some channels"


def _remark(tensor: Tensor, exact: Array, held: Array) -> str:
    if not is_quantized(tensor) or not exact.size:
        return ""
    if (clipped := np.mean(np.abs(held - exact) > _step(tensor, exact))) >= 0.005:
        return f"{clipped:.0%} of its values are clipped"
    used, steps = int(np.ptp(to_stored(tensor, exact).astype(np.int64))) + 1, 2**tensor.dtype.bits
    return f"it uses only {used} of {steps} steps" if used < _COARSE * steps else ""


def effect_on_outputs(before: Run, pair: Pair, difference: Array) -> float:
    """How far BEFORE's outputs move, relative to their size, when one layer's error alone is added to it."""
    real = before.real(pair.before)
    assert real is not None
    run = before.with_result(pair.before, real + difference)
    errors = []
    for tensor in before.graph.outputs:
        first, second = before.real(tensor), run.real(tensor)
        if first is not None and second is not None:
            finite = np.isfinite(first)
            errors.append(
                relative_error(first[finite], second[finite]) if first.shape == second.shape else 1.0
            )
    return max(errors, default=0.0)
