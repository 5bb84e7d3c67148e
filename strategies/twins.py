"""A node again on the same operands, exactly or with one detail changed: only the first may be merged."""

from __future__ import annotations

from typing import Any

import numpy as np

from circlecheck.oracle.errors import CheckFailure
from circlecheck.oracle.ops import record_of
from circlecheck.strategies.draft import Draft, Reject

#: Options of which any value is as valid, and as widely supported, as the one that was drawn.
_FLAGS = ("keep_dims", "exclusive", "reverse", "approximate")
_FACTORS = ("alpha", "beta")
_OTHER_ACTIVATION = {"NONE": "RELU", "RELU": "NONE", "RELU6": "RELU", "RELU_N1_TO_1": "NONE"}
_ORDERED = ("SUB", "LESS", "GREATER", "LESS_EQUAL", "GREATER_EQUAL", "CONCATENATION", "PACK")


def twin(d: Draft) -> None:
    """Emit a twin of the latest node."""
    node = d.nodes[-1]
    record = record_of(node)
    assert record is not None
    if record.stateful or record.outputs != 1 or node.subgraphs() or node.intermediates:
        raise Reject
    if any(tensor and (tensor.variable or tensor.storage) for tensor in node.inputs):
        raise Reject
    changes: list[tuple[Any, Any]] = [
        (name, not node.options[name]) for name in _FLAGS if name in node.options
    ]
    changes += [(name, node.options[name] / 2) for name in _FACTORS if name in node.options]
    if node.options.get("activation") in _OTHER_ACTIVATION and node.op != "CONCATENATION":
        changes.append(("activation", _OTHER_ACTIVATION[node.options["activation"]]))
    changes += [
        (index, tensor)
        for index, tensor in enumerate(node.inputs)
        if tensor and tensor.data is not None and tensor.data.size > 1
        if index not in record.structural + record.integers
    ]
    operands, options = list(node.inputs), dict(node.options)
    if node.op in _ORDERED and d.source.chance(0.4):
        operands.reverse()
    elif changes and d.source.chance(0.8):
        place, value = d.source.choice(changes)
        if isinstance(place, str):
            options[place] = value
        else:
            operands[place] = d.constant(np.flip(value.data).copy(), value.dtype, value.quant)
    (result,) = node.outputs
    try:
        d.emit(node.op, *operands, declared=[(result.dtype, result.shape)], quant=result.quant, **options)
    except CheckFailure:
        raise Reject from None
