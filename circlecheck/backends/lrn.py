"""Where the repro.py of a stored finding looks for the LRN backend."""

from circlecheck.backends.runtimes.lrn import LrnBackend

__all__ = ["LrnBackend"]
