"""How much a fault matters to those who ship models."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from circlecheck.judging.outputs import OutputCheck
from circlecheck.judging.symptom import IMPRECISE_SUMS, symptom
from circlecheck.judging.verdicts import CaseResult
from circlecheck.ledger.harms import Harm
from circlecheck.oracle.ir import Array, Node
from circlecheck.oracle.numerics import acceptance
from circlecheck.oracle.ops.registry import traits_of
from circlecheck.shrinking.peculiarities import EMPTY, LARGE_VALUES, NON_FINITE, RANK_7

_EXTREMES = frozenset({EMPTY, LARGE_VALUES, NON_FINITE})
#: An error of up to this share of the value, or so many widths of its interval, is in the last digits of a float32.
_LAST_DIGITS, _WIDTHS = 2.0**-14, 8
#: Those widths count up to this share of the tensor's largest value.
_MOST = 2.0**-9
#: No calibration sets one node's scales so far apart, or outside this range.
_SCALE_RATIO, _SCALES = 2.0**13, (1e-9, 1e3)


def harm_of(failure: CaseResult, needs: Collection[str], *, in_users_model: bool) -> Harm:
    """A user's own model is one that converters emit, and its values are those that it meets."""
    nodes = [node for graph in failure.case.entries() for node in graph.all_nodes()]
    if not in_users_model and (RANK_7 in needs or any(map(_is_never_emitted, nodes))):
        return "refusal"
    if not in_users_model and (_EXTREMES.intersection(needs) or any(map(_has_extreme_scales, nodes))):
        return "extreme"
    if failure.verdict != "mismatch":
        return "crash"
    wrong = failure.wrong_outputs
    is_slight = all(map(_in_last_digits, wrong)) if wrong else symptom(failure) == IMPRECISE_SUMS
    return "digits" if is_slight else "wrong"


def _is_never_emitted(node: Node) -> bool:
    never_emitted = traits_of(node.op).never_emitted
    return bool(never_emitted and never_emitted(node))


def _has_extreme_scales(node: Node) -> bool:
    """Of its activations: a bias has the product of two scales."""
    tensors = [t for t in (*node.inputs, *node.outputs) if t and t.quant and t.data is None]
    scales = [float(scale) for t in tensors if t.quant for scale in t.quant.scale.flat]
    return bool(scales) and (
        max(scales) > _SCALE_RATIO * min(scales) or min(scales) < _SCALES[0] or max(scales) > _SCALES[1]
    )


def _in_last_digits(output: OutputCheck) -> bool:
    if output.wrong is None or output.interval is None or output.by_spread:
        return False
    dtype, interval = output.tensor.dtype, output.interval
    if not (dtype.is_float or output.tensor.quant):
        return False
    parts = output.actual, interval.lower, interval.upper
    with np.errstate(all="ignore"):
        actual, lower, upper = (np.asarray(part, np.float64)[output.wrong] for part in parts)
        # The interval of a long sum in a narrow type is itself far wider than the last digits.
        widths = np.fmin(_WIDTHS * (upper - lower), _MOST * np.abs(interval.value).max())
        room = np.fmax(_LAST_DIGITS * np.abs(upper), widths) if dtype.is_float else 1
        return bool(((actual >= lower - room) & (actual <= upper + room) & _is_narrow(output)).all())


def _is_narrow(output: OutputCheck) -> Array:
    """Where the interval is so narrow that what lies just outside it is still nearly right."""
    assert output.interval is not None
    return np.asarray(acceptance.determined(output.interval, output.tensor)[output.wrong])
