"""What is expected of a case's final outputs: their intervals, narrowed by the spread where the case asks."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.expectation import expected_results
from circlecheck.oracle.cases.spread import sampled_spread
from circlecheck.oracle.cases.spread_band import Spread, is_real
from circlecheck.oracle.ir import Array, Tensor
from circlecheck.oracle.numerics import Interval, acceptance
from circlecheck.oracle.ops import Settings


@dataclass(frozen=True)
class ExpectedOutput:
    tensor: Tensor
    #: The worst-case interval, and where it is narrow enough to judge by. ``None`` if the shape is unknown.
    bounds: Interval | None
    bounded: Array
    #: What each element alone must lie in.
    interval: Interval | None
    #: Present only where it can fail elements that the bounds do not.
    spread: Spread | None = None

    @property
    def determined(self) -> Array:
        """Where either method judges."""
        if self.spread and self.spread.decisive:
            return np.asarray(self.bounded | self.spread.useful)
        return self.bounded

    @property
    def by_spread(self) -> Array:
        """Where only the spread judges."""
        return np.asarray(self.determined & ~self.bounded)

    def with_spread(self, spread: Spread) -> ExpectedOutput:
        """Narrow the bounds to the band of a spread of their shape."""
        band = spread.band(self.tensor, spread.lone_reach())
        bounds = self.bounds or Interval.anything(band.shape, self.tensor.dtype)
        # Bounds of NaN say that the result must be NaN, and the runs of such an element are not useful.
        narrowed = (band.value, np.fmax(band.lower, bounds.lower), np.fmin(band.upper, bounds.upper))
        wide = (bounds.value, bounds.lower, bounds.upper)
        interval = Interval(*(np.where(spread.useful, a, b) for a, b in zip(narrowed, wide, strict=True)))
        return replace(self, interval=interval, spread=spread)


def expected_of(case: Case, settings: Settings) -> list[ExpectedOutput]:
    """The outputs of all calls in order. Nothing is sampled if the intervals determine them."""
    outputs = []
    with np.errstate(all="ignore"):
        for call, results in zip(case.calls, expected_results(case, settings), strict=True):
            for tensor, bounds in zip(case.model.entry(call.signature).outputs, results, strict=True):
                bounded = acceptance.determined(bounds, tensor, settings.precision) if bounds else np.False_
                outputs.append(ExpectedOutput(tensor, bounds, np.asarray(bounded), bounds))
        if not case.by_spread or all(output.bounded.all() for output in outputs):
            return outputs
        spreads = sampled_spread(case, settings).outputs
        return [_narrowed(output, spread) for output, spread in zip(outputs, spreads, strict=True)]


def _narrowed(output: ExpectedOutput, spread: Spread | None) -> ExpectedOutput:
    if spread is None or (output.bounds and output.bounds.shape != spread.value.shape):
        return output
    if (spread.useful & ~output.bounded).any():
        output = output.with_spread(spread)
    if is_real(output.tensor) and _judges_only_zeros(output, spread):
        unjudged = output.spread and replace(output.spread, decisive=False)
        return replace(output, bounded=np.zeros(spread.value.shape, bool), spread=unjudged)
    return output


def _judges_only_zeros(output: ExpectedOutput, spread: Spread) -> bool:
    """Whether a result of all zeros would pass for its padding or its clamped elements, though others are not zero."""
    quant, determined = output.tensor.quant, output.determined
    zero = quant.parameters(spread.value.shape)[1] if quant and output.tensor.dtype.is_integer else 0
    nonzero = spread.value != zero
    return bool(nonzero.any() and not (nonzero & determined).any())
