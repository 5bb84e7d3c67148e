"""Judges the final outputs of a deep model by the sampled spread, where their intervals are useless."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace

import msgspec
import numpy as np

from circlecheck.files.npz import expected_arrays
from circlecheck.judging.outputs import OutputCheck, check_output
from circlecheck.judging.whole_model_remarks import with_remarks
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.expectation import DEFAULT_SETTINGS
from circlecheck.oracle.cases.spread import excerpt, sampled_spread
from circlecheck.oracle.cases.spread_band import LONE_ELEMENT, THRESHOLD, Spread, is_real, norm
from circlecheck.oracle.cases.spread_outputs import ExpectedOutput, expected_of
from circlecheck.oracle.ir import Array, Tensor
from circlecheck.oracle.numerics import acceptance
from circlecheck.oracle.ops import Settings

#: One list of arrays for each call.
Outputs = Sequence[Sequence[Array]]


class LayerError(msgspec.Struct, frozen=True):
    """A layer's error and spread, as root mean squares over that of its reference values."""

    name: str
    op: str
    error: float
    spread: float


def refine(case: Case, checks: Sequence[OutputCheck], settings: Settings) -> list[OutputCheck]:
    """The interval checks of all calls, with what they left undetermined judged by the spread."""
    with np.errstate(all="ignore"):
        return [
            with_remarks(_refined(check, expected, check.actual, settings), expected.interval)
            for check, expected in zip(checks, expected_of(case, settings), strict=True)
        ]


def _refined(check: OutputCheck, expected: ExpectedOutput, actual: Array, settings: Settings) -> OutputCheck:
    tensor, spread, interval = expected.tensor, expected.spread, expected.interval
    if interval is None or check.problem in ("dtype", "shape"):
        return check
    if spread is None:
        counts = check.problem or expected.bounded.any()
        return check if counts else replace(check, judged=0, undetermined=actual.size)
    if actual.shape != interval.shape:
        return check_output(tensor, interval, actual, settings)
    wrong = ~acceptance.accepted(interval, actual, tensor.dtype)
    ratio = spread.error_over_spread(actual)
    if ratio > THRESHOLD and not wrong.any():
        # The elements are wrong only together. Blame those that are furthest off for their own spread.
        errors = spread.errors(actual)
        reach = np.minimum(THRESHOLD * spread.deviation, errors.max() / 2)
        interval = spread.band(tensor, reach).undetermined_where(~spread.useful)
        wrong = errors > reach
    judged = int(np.count_nonzero(expected.determined | wrong))
    by_interval = min(check.judged, judged) if check.interval else 0
    refined = OutputCheck(
        tensor, interval, actual, judged, actual.size - judged, by_spread=judged - by_interval
    )
    if wrong.any():
        refined.problem, refined.wrong = "values", np.asarray(wrong)
    if is_real(tensor):
        # Reports are JSON, which has no infinity.
        refined.error_over_spread = min(ratio, sys.float_info.max)
    return refined


def expected_outputs(case: Case, settings: Settings = DEFAULT_SETTINGS) -> dict[str, Array]:
    """The contents of expected.npz, numbered through all calls.

    An output that the spread judges also has ``centre_N``, the two values between which an element has no
    error, and ``limit_N``, the largest root of the summed squared errors that passes. Probabilities add
    ``odds_N``: the stored values of 0 and 1, the expected sum, how far off that may be, and the
    relative error by which each row may be scaled.
    """
    outputs = expected_of(case, settings)
    arrays = expected_arrays([(output.tensor, output.interval) for output in outputs])
    for index, output in enumerate(outputs):
        if spread := output.spread:
            ends = np.where(spread.useful, spread.low, -np.inf), np.where(spread.useful, spread.high, np.inf)
            arrays[f"centre_{index}"] = np.stack(ends)
            arrays[f"limit_{index}"] = np.asarray(THRESHOLD * spread.total)
            if known := spread.probabilities:
                reach = THRESHOLD * LONE_ELEMENT * known.mass_spread
                arrays[f"odds_{index}"] = np.array([*known._replace(mass_spread=reach)], np.float64)
    return arrays


def consistent(
    case: Case, whole_outputs: Outputs, stepwise_outputs: Outputs, settings: Settings
) -> list[OutputCheck]:
    """Hold a backend's outputs on the real file against its own in the step-by-step run.

    Only the calls that both runs made are compared, and of each only the model's own outputs.
    """
    pairs = [
        pair
        for whole, stepwise in zip(whole_outputs, stepwise_outputs, strict=False)
        for pair in zip(whole, stepwise, strict=False)
    ]
    checks = []
    with np.errstate(all="ignore"):
        for expected, (whole, stepwise) in zip(expected_of(case, settings), pairs, strict=False):
            check = check_output(expected.tensor, expected.bounds, whole, settings)
            spread = expected.spread
            if spread and stepwise.shape == spread.value.shape:
                expected = expected.with_spread(_around(spread, stepwise))
                check = with_remarks(_refined(check, expected, whole, settings), expected.interval)
            checks.append(check)
    return checks


def _around(spread: Spread, run: Array) -> Spread:
    """The spread of the difference from one sound run, which has an error of its own."""
    value, wider = run.astype(np.float64), 2**0.5
    useful, known = spread.useful & np.isfinite(value), spread.probabilities
    if known:
        value = known.rescaled(value)
        known = known._replace(mass=float(value.sum(where=useful)), mass_spread=wider * known.mass_spread)
    return replace(
        spread,
        value=value,
        low=value,
        high=value,
        deviation=wider * spread.deviation,
        each=wider * spread.each,
        total=wider * spread.total,
        useful=useful,
        probabilities=known,
    )


def depth_profile(
    case: Case, actual: Mapping[Tensor, Array], settings: Settings = DEFAULT_SETTINGS
) -> list[LayerError]:
    """Error and spread of each layer of the first call whose values the backend gave, in order."""
    layers, profile = sampled_spread(case, settings).layers, []
    for node in case.graph.nodes:
        for tensor in node.outputs:
            layer, array = layers.get(tensor), actual.get(tensor)
            if (
                layer is None
                or array is None
                or (array.shape, array.dtype) != (layer.shape, tensor.dtype.numpy)
            ):
                continue
            known = np.isfinite(layer.value)
            if size := norm(layer.value[known]):
                with np.errstate(all="ignore"):
                    error = norm((excerpt(tensor, array) - layer.value)[known]) / size
                # A layer that holds NaN or infinity is drawn as far off as any.
                error, spread = (float(np.fmin(share, 1e6)) for share in (error, layer.spread / size))
                profile.append(LayerError(tensor.name, node.op, error, spread))
    return profile
