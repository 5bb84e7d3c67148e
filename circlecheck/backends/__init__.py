"""Runtimes under test, each in a process of its own. Importing this package imports none of them."""

from circlecheck.backends.contract import BackendInfo, BackendSpec, Call, Outcome
from circlecheck.backends.process.worker import Worker
from circlecheck.backends.registry import DEFAULT_BACKENDS, list_backends

__all__ = ["DEFAULT_BACKENDS", "BackendInfo", "BackendSpec", "Call", "Outcome", "Worker", "list_backends"]
