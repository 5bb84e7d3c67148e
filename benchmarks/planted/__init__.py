"""A backend with planted faults: `--backend benchmarks.planted:Planted`.

All faults are on unless the option `faults` lists some, joined by `+`, or is `none`.
"""

from benchmarks.planted import (  # noqa: F401 (each registers its faults)
    control,
    conventions,
    crashes,
    options,
    precision,
    quantization,
    rewrites,
    shapes,
)
from benchmarks.planted.backend import FAULTS, Planted

__all__ = ["FAULTS", "Planted"]
