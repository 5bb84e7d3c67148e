"""What earlier cases have taught, frozen so that a chunk's cases do not depend on when or where it runs."""

from __future__ import annotations

import functools
import pickle
import zlib
from typing import Any

from msgspec import Struct, field, structs

from circlecheck.findings.grouping import FaultGroup

CHUNK_CASES = 50
_SHORTEST_LAG, _LONGEST_LAG = 6, 128


class Steering(Struct, frozen=True, eq=False):
    #: How many chunks it was learnt from.
    chunks: int = 0
    #: By backend, the coverage points that are not worth many more cases.
    unproductive: dict[str, list[str]] = field(default_factory=dict, name="barren")
    #: The coverage points and pairs that have been met often enough.
    covered: list[str] = field(default_factory=list)
    boosts: dict[str, float] = field(default_factory=dict)
    causes: dict[str, FaultGroup] = field(default_factory=dict)
    #: By backend, the unproductive points that have been tried many times.
    retired: dict[str, list[str]] = field(default_factory=dict, name="exhausted")
    #: By backend, the recipes whose probes were refused.
    refused: dict[str, list[str]] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle it packed. It goes to a job with every chunk and is large, so each side converts it only once."""
        return _unpack, (_pack(self),)


@functools.lru_cache(2)
def _pack(steering: Steering) -> bytes:
    return zlib.compress(pickle.dumps(structs.asdict(steering)), 1)


@functools.lru_cache(2)
def _unpack(packed: bytes) -> Steering:
    return Steering(**pickle.loads(zlib.decompress(packed)))


def learnt_from(chunk: int) -> int:
    """How many chunks steer this one.

    The lag is what lets the chunks between them run side by side. It starts short, since until a fault is in the
    steering, every chunk that meets it shrinks it again.
    """
    lag = min(max(_SHORTEST_LAG, chunk // 8), _LONGEST_LAG)
    return _last_milestone(max(0, chunk - lag))


def is_milestone(chunks: int) -> bool:
    """Whether a steering is learnt from just so many."""
    return chunks == _last_milestone(chunks)


def _last_milestone(chunks: int) -> int:
    """There are four to each doubling, for learning takes as long as a few cases."""
    spacing = min(max(2, 2 ** chunks.bit_length() // 8), _LONGEST_LAG)
    return chunks - chunks % spacing
