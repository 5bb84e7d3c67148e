"""What a file holds beyond the graph's meaning, kept so that it can be written back."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from circlecheck.oracle.ir import Array, DType

Fields = tuple[tuple[str, Any], ...]


@dataclass(frozen=True)
class Sparsity:
    """The layout of a sparse constant. The index arrays follow from the values."""

    #: Dimensions from outermost to innermost; those from the rank on are the dimensions of a block.
    traversal_order: tuple[int, ...]
    #: For each entry of ``traversal_order``, whether only the occupied positions are stored.
    compressed: tuple[bool, ...]
    #: The dimension that each block dimension divides, and by how much.
    block_map: tuple[int, ...] = ()
    block_sizes: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class TensorStorage:
    sparsity: Sparsity | None = None
    #: The bytes of a constant that the oracle cannot decode; none for scratch memory.
    raw: Array | None = None
    compression: int = 0
    #: Fields of the quantization table that do not make a ``Quantization``, such as min and max.
    quantization: Fields = ()
    #: The name and fields of a quantization details table that the oracle does not interpret.
    details: tuple[str, Fields] | None = None
    #: The type of blockwise scales.
    scale_dtype: DType = DType.FLOAT16
    #: The element types of a variant, as (dtype, shape, has_rank).
    variants: tuple[tuple[DType, tuple[int, ...], bool], ...] = ()


@dataclass(frozen=True)
class NodeStorage:
    #: The options table of an operator whose record names none.
    table: str | None = None
    #: Fields of the options table, not at their default, whose name or value the record does not know.
    fields: Fields = ()
    #: Bytes attached to a builtin operator; a custom one has them among its options.
    custom_options: bytes = b""
    custom_options_format: int = 0
    mutating_inputs: tuple[bool, ...] = ()
    #: Why the node cannot be written back.
    unwritable: str = ""
