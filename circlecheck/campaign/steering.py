"""What earlier cases have taught, frozen so that a chunk's cases do not depend on when or where it runs."""

from __future__ import annotations

import functools
import pickle
import zlib
from dataclasses import dataclass, field
from typing import Any

CHUNK_CASES = 50
_LONGEST_LAG = 128


@dataclass(frozen=True, eq=False)
class Steering:
    #: How many chunks it was learnt from.
    chunks: int = 0
    #: By backend, the coverage points that are not worth many more cases.
    barren: dict[str, list[str]] = field(default_factory=dict)
    #: The coverage points and pairs that have been met often enough.
    covered: list[str] = field(default_factory=list)
    boosts: dict[str, float] = field(default_factory=dict)
    causes: dict[str, dict[str, Any]] = field(default_factory=dict)
    #: By backend, the barren points that have been tried many times.
    exhausted: dict[str, list[str]] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        """It goes to a job with every chunk and is large, so each side converts it only once."""
        return _unpack, (_pack(self),)


@functools.lru_cache(2)
def _pack(steering: Steering) -> bytes:
    return zlib.compress(pickle.dumps(vars(steering)), 1)


@functools.lru_cache(2)
def _unpack(packed: bytes) -> Steering:
    return Steering(**pickle.loads(zlib.decompress(packed)))


def learnt_from(chunk: int) -> int:
    """How many chunks steer this one. The lag is what lets the chunks between them run side by side."""
    if chunk < 8:
        return 0
    return (
        1 << (chunk.bit_length() - 2)
        if chunk < 2 * _LONGEST_LAG
        else (chunk // _LONGEST_LAG - 1) * _LONGEST_LAG
    )


def is_milestone(chunks: int) -> bool:
    """Whether some later chunk is steered by just so many."""
    return chunks >= 4 and (chunks % _LONGEST_LAG == 0 or (chunks < _LONGEST_LAG and chunks.bit_count() == 1))
