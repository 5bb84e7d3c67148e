"""A third set of faults, written without sight of the generators. `witnesses` has a case for each."""

from benchmarks.planted.unseen import (  # noqa: F401 (each registers its faults)
    indexing,
    quantization,
    rewrites,
    state,
    windows,
)
