"""Graph in, new graph out."""

from circlecheck.oracle.passes.inference import infer_types
from circlecheck.oracle.passes.validation import validate

__all__ = ["infer_types", "validate"]
