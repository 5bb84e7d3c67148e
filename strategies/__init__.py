"""Hypothesis strategies for tensors, single operators and whole graphs."""

from typing import TYPE_CHECKING

from circlecheck.oracle._exports import lazy_exports

if TYPE_CHECKING:
    from circlecheck.strategies.public import graphs, operators, tensors

__all__ = ["graphs", "operators", "tensors"]
# Campaigns use the generators without Hypothesis.
__getattr__ = lazy_exports(__name__, {f"{__name__}.public": " ".join(__all__)})
