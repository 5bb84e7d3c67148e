"""What becomes of an operator that has no reference of its own: its function body stands in, or it has a reason."""

from __future__ import annotations

import functools
from typing import Any

from onnx.defs import OpSchema

from circlecheck.oracle.dialects.onnx.schema_rules import has_subgraphs, is_omitted
from circlecheck.oracle.errors import NotEvaluable
from circlecheck.oracle.ir import DType, Graph, Node
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops.context import Context
from circlecheck.oracle.ops.record import Reference

_RANDOM = "its result is random"
_REASONS = {
    op_type: reason
    for reason, op_types in {
        _RANDOM: "Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike",
        "it works on strings": "RegexFullMatch StringConcat StringNormalizer StringSplit TfIdfVectorizer",
        "image decoders need not agree": "ImageDecoder",
        "optional values are not followed": "Optional OptionalGetElement OptionalHasElement",
    }.items()
    for op_type in op_types.split()
}
_DOMAIN_REASONS = {
    "ai.onnx.ml": "classical machine learning is not covered",
    "ai.onnx.preview.training": "training is not covered",
    "ai.onnx.training": "training is not covered",
}


def definition(schema: OpSchema) -> tuple[Reference | None, dict[str, Any]]:
    """The reference, if any, and the record's fields."""
    reason = _DOMAIN_REASONS.get(schema.domain) or _REASONS.get(schema.name)
    has_body = schema.has_function or schema.has_context_dependent_function  # type: ignore[attr-defined]
    if has_body and not reason and not has_subgraphs(schema):
        return by_function_body, {}
    return None, {"reason": reason or "no reference for this ONNX operator", "stateful": reason is _RANDOM}


def by_function_body(ctx: Context, *operands: Interval | None) -> list[Interval]:
    """The bounds of the one way of computing that the operator's definition spells out."""
    results = iter(ctx.machine.run_subgraph(_body(ctx.node), [x for x in operands if x is not None]))
    return [Interval(0) if is_omitted(tensor) else next(results) for tensor in ctx.node.outputs]


@functools.lru_cache(64)
def _body(node: Node) -> Graph:
    spell_out = node.storage and node.storage.spell_out
    if spell_out is None:
        raise NotEvaluable("only in a model that was read from a file does its function body stand in")
    graph: Graph = spell_out(node)
    return graph


def require_computable(node: Node) -> None:
    """No reference deals in strings, or in the types that are only stored."""
    for tensor in (*node.inputs, *node.outputs):
        if tensor is None or tensor.dtype.is_numeric or tensor.dtype.element or is_omitted(tensor):
            continue
        if tensor.dtype is not DType.DYNAMIC and not node.subgraphs():
            raise NotEvaluable(f"values of {tensor.dtype} are not computed with")
