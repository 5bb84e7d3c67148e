"""What is unusual about a case. The traits that a fault cannot do without name its cause."""

from __future__ import annotations

import contextlib
import math
from typing import Any

import numpy as np

from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.expectation import expect
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.interpreter import Interpreter
from circlecheck.oracle.ir import DType, Node
from circlecheck.oracle.ops import OPS
from circlecheck.oracle.ops.record import lead_tensor
from circlecheck.shrinking.editing import Editor
from circlecheck.shrinking.moves import is_plain

#: Traits that no move takes away, and that count as needed if the shrunk case has them.
INHERENT = frozenset({"several calls", "no trips"})
BATCH = "several images"
#: Options that only restate a shape or an operand count.
_GEOMETRY = ("new_shape", "num", "num_splits", "values_count")


def traits(case: Case) -> frozenset[str]:
    found: set[str] = set()
    for node in case.graph.nodes:
        if node.op in OPS:
            found.update(
                f"option {name}"
                for name, default in OPS[node.op].defaults.items()
                if not isinstance(default, DType) and name not in _GEOMETRY and not is_plain(node, name)
            )
    if any(_has_batch(node) for node in case.graph.nodes):
        found.add(BATCH)
    if len(case.calls) > 1:
        found.add("several calls")
    if any(_never_loops(case, node) for node in case.graph.nodes if "cond_subgraph" in node.options):
        found.add("no trips")
    editor = Editor(case)
    shapes: list[Any] = [x.shape for t, x in editor.leaves.items() if t in editor.data or t in editor.indices]
    shapes += [t.shape for t in case.graph.outputs if t.shape is not None and None not in t.shape]
    for shape in shapes:
        checks = {
            "empty tensor": 0 in shape,
            "high rank": len(shape) > 4,
            "many elements": max(shape, default=0) >= 8 or math.prod(shape) > 12,
        }
        found.update(trait for trait, holds in checks.items() if holds)
    if any((editor.leaves[tensor] < 0).any() for tensor in editor.axes):
        found.add("negative axis")
    for tensor, array in editor.data.items():
        checks = {
            "dynamic shape": tensor.shape != array.shape,
            "several scales": tensor.quant is not None and not tensor.quant.per_tensor,
        }
        if tensor.quant is None and (tensor.dtype.is_float or tensor.dtype.is_integer):
            size = np.abs(array.astype(np.float64))
            checks["NaN or infinity"] = not np.isfinite(size).all()
            checks["large values"] = bool(((size >= 1e4) & np.isfinite(size)).any())
        found.update(trait for trait, holds in checks.items() if holds)
    return frozenset(found)


def _has_batch(node: Node) -> bool:
    """Whether a convolution or a pool is given several images."""
    image = lead_tensor(node) if "stride_w" in node.options else None
    return bool(image and image.shape and (image.shape[0] or 0) > 1)


def _never_loops(case: Case, loop: Node) -> bool:
    machine, values = Interpreter(), expect(case).values[0]
    operands: Any = [tensor and machine.read(tensor, values) for tensor in loop.inputs]
    with contextlib.suppress(NotEvaluable), np.errstate(all="ignore"):
        return (
            all(operands) and not machine.run_subgraph(loop.options["cond_subgraph"], operands)[0].upper.any()
        )
    return False
