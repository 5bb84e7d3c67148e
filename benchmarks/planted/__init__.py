"""A backend with planted faults: `--backend benchmarks.planted:Planted`.

All faults are on unless the option `faults` lists some, joined by `+`, or is `none`.
"""

from benchmarks.planted import (  # noqa: F401 (each registers its faults)
    control,
    conventions,
    crashes,
    narrow,
    options,
    precision,
    quantization,
    rewrites,
    shapes,
)
from benchmarks.planted.backend import FAULTS, Planted

_NARROW = [name for name, each in FAULTS.items() if each.kernel.__module__.startswith(narrow.__name__)]
SETS = {"broad": [name for name in FAULTS if name not in _NARROW], "narrow": _NARROW}

__all__ = ["FAULTS", "SETS", "Planted"]
