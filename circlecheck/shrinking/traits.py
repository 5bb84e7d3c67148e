"""The former names of ``peculiarities.py``."""

from circlecheck.shrinking.peculiarities import BATCH
from circlecheck.shrinking.peculiarities import peculiarities as traits

__all__ = ["BATCH", "traits"]
