"""Checks and rewrites whole graphs.

A *pass* takes a graph or a model, its *subject*, and returns a new one; it never changes what it is given.
*Inference* works out every result's type and shape from the operators' rules. *Legalization* rewrites what a
.tflite or .circle file cannot hold in operators that it can. A *leftover* is a tensor whose type a precision
conversion could not change.
"""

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
