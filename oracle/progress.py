"""Tells whoever waits that the oracle is still at work."""

from collections.abc import Callable
from contextvars import ContextVar

#: Called after each evaluation of a node.
on_step: ContextVar[Callable[[], object] | None] = ContextVar("on_step", default=None)
