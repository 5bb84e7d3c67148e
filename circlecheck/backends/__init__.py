"""Runtimes under test, each in a process of its own. Importing this package imports none of them.

A *backend* is the adapter of one runtime: an object with a name, a format and ``run`` or ``load``. A ``BackendSpec``
says how to make one, and its ``BackendInfo`` is what it *declares* of itself. A ``Worker`` gives it a model and some
*calls*, and gets an ``Outcome``.
"""

from circlecheck.backends.contract import BackendInfo, BackendSpec, Call, Outcome
from circlecheck.backends.process.worker import Worker
from circlecheck.backends.registry import DEFAULT_BACKENDS, list_backends

__all__ = ["DEFAULT_BACKENDS", "BackendInfo", "BackendSpec", "Call", "Outcome", "Worker", "list_backends"]
