"""The reference implementation: graphs, their intervals, passes and file formats."""

from typing import TYPE_CHECKING

from circlecheck.oracle._exports import lazy_exports

if TYPE_CHECKING:
    from circlecheck.oracle.builder import GraphBuilder
    from circlecheck.oracle.errors import CheckFailure, NodeValidationFailure
    from circlecheck.oracle.passes import convert_precision, infer_types, specialize_function, validate

__all__ = [
    "CheckFailure",
    "GraphBuilder",
    "NodeValidationFailure",
    "convert_precision",
    "infer_types",
    "specialize_function",
    "validate",
]
__getattr__ = lazy_exports(
    __name__,
    {
        f"{__name__}.builder": "GraphBuilder",
        f"{__name__}.errors": "CheckFailure NodeValidationFailure",
        f"{__name__}.passes": "convert_precision infer_types specialize_function validate",
    },
)
