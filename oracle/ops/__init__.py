"""The operator record and its registry. Importing this package registers Circle's records.

A *record* holds an operator's operands and options, its *rules*, which give its results' types and shapes, and its
*reference*, which gives their intervals. A reference's ``Context`` is its node and the ``Settings``: what a backend
has declared about its arithmetic. *Traits* are what the harness may know of an operator besides.
"""

import importlib
import pkgutil

from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.record import OPS, Op, define
from circlecheck.oracle.ops.registry import record_of
from circlecheck.oracle.ops.settings import Settings

__all__ = ["OPS", "Context", "Op", "Settings", "define", "record_of"]

_circle = importlib.import_module("circlecheck.oracle.dialects.circle")
for _module in pkgutil.iter_modules(_circle.__path__):
    importlib.import_module(f"{_circle.__name__}.{_module.name}")
