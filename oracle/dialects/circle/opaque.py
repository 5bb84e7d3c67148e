"""Operators whose types and shapes can be inferred, but whose values no definition fixes."""

from __future__ import annotations

from typing import Any

from circlecheck.oracle.ir import DType, Node, Shape, shapes
from circlecheck.oracle.ops.options import SUBGRAPHS, Choice
from circlecheck.oracle.ops.record import define
from circlecheck.oracle.ops.rules import (
    FLOATS,
    agreed,
    declared,
    declared_shapes,
    dims,
    fixed,
    operand,
    require,
    values,
)

_SEEDS = {"seed": 0, "seed2": 0}
_RANDOM = "its results are random, and the generator behind a seed is each runtime's own"


def _declared_or(default: DType) -> Any:
    return lambda node: default if node.outputs[0].dtype is DType.DYNAMIC else node.outputs[0].dtype


def _as_declared(name: str, reason: str, **record: Any) -> None:
    define(
        name,
        "inputs*",
        dtype=declared,
        shape=declared_shapes,
        outputs=lambda node: len(node.outputs),
        reason=reason,
        **record,
    )


def _requested_shape(node: Node) -> Shape:
    (rank,), given = dims(node, 0, rank=1), values(node, 0)
    if given is not None:
        return tuple(given)
    return None if rank is None or rank > 64 else (None,) * rank


for _name in ("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL"):
    define(
        _name,
        "shape",
        dtype=_declared_or(DType.FLOAT32),
        shape=_requested_shape,
        table="RandomOptions",
        options=_SEEDS,
        structural="shape",
        integers="shape",
        stateful=True,
        reason=_RANDOM,
    )


def _samples_shape(node: Node) -> Shape:
    agreed(node, [0], FLOATS)
    count = values(node, 1)
    require(count is None or len(count) == 1, "num_samples must have one element")
    return dims(node, 0, rank=2)[0], count[0] if count else None


define(
    "MULTINOMIAL",
    "logits num_samples",
    dtype=_declared_or(DType.INT64),
    shape=_samples_shape,
    table="RandomOptions",
    options=_SEEDS,
    structural="num_samples",
    integers="num_samples",
    stateful=True,
    reason=_RANDOM,
)

define(
    "STABLEHLO_RNG_BIT_GENERATOR",
    "initial_state",
    dtype=lambda node: [operand(node, 0).dtype, node.outputs[1].dtype],
    shape=lambda node: [dims(node, 0, rank=1), node.outputs[1].shape],
    table="StablehloRngBitGeneratorOptions",
    options={"algorithm": Choice("DEFAULT", "PHILOX", "THREEFRY")},
    outputs=2,
    integers="initial_state",
    reason="the StableHLO specification lets the bits differ between implementations",
)


def _projection_shape(node: Node) -> Shape:
    functions, bits = dims(node, 0, rank=2)
    require(node.options["type"] != "UNKNOWN", "type must be SPARSE or DENSE")
    return (functions if node.options["type"] == "SPARSE" else shapes.element_count((functions, bits)),)


define(
    "LSH_PROJECTION",
    "hash input weight?",
    dtype=fixed(DType.INT32, 0, 2, allow={DType.FLOAT32}),
    shape=_projection_shape,
    table="LSHProjectionOptions",
    options={"type": Choice("UNKNOWN", "SPARSE", "DENSE", default="SPARSE")},
    reason="it is defined only by one kernel, as FarmHash fingerprints of raw memory",
)

define(
    "SKIP_GRAM",
    "text",
    dtype=fixed(DType.STRING, 0, allow={DType.STRING}),
    shape=lambda node: (None,),
    table="SkipGramOptions",
    options={"ngram_size": 0, "max_skip_size": 0, "include_all_ngrams": False},
    reason="it gives strings, in an order that only one kernel defines",
)

define(
    "ATTENTION",
    "hidden_states wq wk wv wo position_cos position_sin attention_mask past_key past_value cache_position",
    dtype=lambda node: operand(node, 0).dtype,
    shape=lambda node: operand(node, 0).shape,
    table="AttentionOptions",
    reason="no formula is published",
)

_as_declared(
    "CONCAT_EMBEDDINGS",
    "no definition is published, and no runtime has a kernel",
    table="ConcatEmbeddingsOptions",
    options={"num_channels": 0, "num_columns_per_channel": (), "embedding_dim_per_channel": ()},
)
_as_declared(
    "STABLEHLO_CUSTOM_CALL",
    "it calls code outside the model",
    table="StablehloCustomCallOptions",
    options={
        "call_target_name": "",
        "has_side_effect": False,
        "backend_config": "",
        "api_version": 0,
        "called_computations": SUBGRAPHS,
        "custom_attributes": b"",
    },
    stateful=True,
)
_as_declared(
    "RUN_MODEL",
    "it runs a model outside this file",
    table="RunModelOptions",
    options={"location": "", "signature": ""},
)
_as_declared("DELEGATE", "it stands for whatever a delegate took over")
_as_declared("PLACEHOLDER_FOR_GREATER_OP_CODES", "it is a marker in the file format, not an operator")
