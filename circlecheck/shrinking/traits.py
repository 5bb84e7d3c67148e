"""What is unusual about a case. The traits that a fault cannot do without name its cause."""

from __future__ import annotations

import numpy as np

from circlecheck.oracle.case import Case
from circlecheck.oracle.ir import DType
from circlecheck.oracle.ops import OPS
from circlecheck.shrinking.editing import Editor
from circlecheck.shrinking.moves import is_plain


def traits(case: Case) -> frozenset[str]:
    found: set[str] = set()
    for node in case.graph.nodes:
        if node.op in OPS:
            found.update(
                f"option {name}"
                for name, default in OPS[node.op].defaults.items()
                if not isinstance(default, DType) and not is_plain(node, name)
            )
    if len(case.calls) > 1:
        found.add("several calls")
    for tensor, array in Editor(case).data.items():
        checks = {
            "empty tensor": array.size == 0,
            "high rank": array.ndim > 4,
            "long axis": max(array.shape, default=0) >= 8,
            "dynamic shape": tensor.shape != array.shape,
        }
        if tensor.quant is None and (tensor.dtype.is_float or tensor.dtype.is_integer):
            size = np.abs(array.astype(np.float64))
            checks["NaN or infinity"] = not np.isfinite(size).all()
            checks["large values"] = bool(((size >= 1e4) & np.isfinite(size)).any())
        found.update(trait for trait, holds in checks.items() if holds)
    return frozenset(found)
