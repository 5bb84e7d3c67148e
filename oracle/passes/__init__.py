"""Graph in, new graph out."""

from circlecheck.oracle.passes.fixed_types import leftovers
from circlecheck.oracle.passes.inference import infer_types
from circlecheck.oracle.passes.legalization import lower_to_circle
from circlecheck.oracle.passes.precision import PrecisionChanges, convert_precision
from circlecheck.oracle.passes.specialization import specialize_function
from circlecheck.oracle.passes.validation import validate

__all__ = [
    "PrecisionChanges",
    "convert_precision",
    "infer_types",
    "leftovers",
    "lower_to_circle",
    "specialize_function",
    "validate",
]
