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
    unseen,
)
from benchmarks.planted.backend import FAULTS, Planted


def _faults_of(package):
    return [name for name, each in FAULTS.items() if each.kernel.__module__.startswith(package.__name__)]


SETS = {"narrow": _faults_of(narrow), "unseen": _faults_of(unseen)}
SETS["broad"] = [name for name in FAULTS if not any(name in names for names in SETS.values())]

__all__ = ["FAULTS", "SETS", "Planted"]
