"""Hypothesis strategies for tensors, single operators and whole graphs.

A *generator* adds one operator, or a *pattern* of several, to a *draft*: a graph that is evaluated as it grows. A
*recipe* is a generator on one *kind* of tensor, such as float32 or quantized int8, and a *plan* says which recipes to
draw how often. Every choice comes from a *source*, which is Hypothesis or a seed.
"""

from typing import TYPE_CHECKING

from circlecheck.oracle._exports import lazy_exports

if TYPE_CHECKING:
    from circlecheck.strategies.public import graphs, operators, tensors

__all__ = ["graphs", "operators", "tensors"]
# Campaigns use the generators without Hypothesis.
__getattr__ = lazy_exports(__name__, {f"{__name__}.public": " ".join(__all__)})
