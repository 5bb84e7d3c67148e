"""A second set of faults, many of which need several conditions to hold at once."""

from benchmarks.planted.narrow import (  # noqa: F401 (each registers its faults)
    control,
    conventions,
    options,
    precision,
    quantization,
    rewrites,
    shapes,
)
