"""Tells whether a neural-network runtime computes the right answer."""

from typing import TYPE_CHECKING

from circlecheck.oracle._exports import lazy_exports

if TYPE_CHECKING:
    from circlecheck.api import Expected, Judgement, evaluate, judge
    from circlecheck.checker import Checker
    from circlecheck.comparing.models import compare
    from circlecheck.comparing.record import Comparison
    from circlecheck.oracle.builder import GraphBuilder
    from circlecheck.oracle.cases.case import Case
    from circlecheck.oracle.errors import CheckFailure, CirclecheckError, InputError, NodeValidationFailure
    from circlecheck.oracle.formats import load_model, save_model
    from circlecheck.oracle.ir import DType, Quantization

__version__ = "0.1.0"
__all__ = [
    "Case",
    "CheckFailure",
    "Checker",
    "CirclecheckError",
    "Comparison",
    "DType",
    "Expected",
    "GraphBuilder",
    "InputError",
    "Judgement",
    "NodeValidationFailure",
    "Quantization",
    "compare",
    "evaluate",
    "judge",
    "load_model",
    "save_model",
]
__getattr__ = lazy_exports(
    __name__,
    {
        "circlecheck.api": "Expected Judgement evaluate judge",
        "circlecheck.checker": "Checker",
        "circlecheck.comparing.models": "compare",
        "circlecheck.comparing.record": "Comparison",
        "circlecheck.oracle.builder": "GraphBuilder",
        "circlecheck.oracle.cases.case": "Case",
        "circlecheck.oracle.errors": "CheckFailure CirclecheckError InputError NodeValidationFailure",
        "circlecheck.oracle.formats": "load_model save_model",
        "circlecheck.oracle.ir": "DType Quantization",
    },
)
