"""Reads the options of a custom operator that keeps them in a FlexBuffers map."""

from __future__ import annotations

from circlecheck.oracle.errors import RuleViolation


def flex_number(raw: bytes, name: str) -> float | None:
    """A number or a flag in the map, or ``None`` if it has none of that name."""
    from flatbuffers import flexbuffers

    if not raw:
        return None
    try:
        entry = flexbuffers.GetRoot(raw).AsMap[name]
        return None if entry.IsNull else float(entry.AsFloat)
    except KeyError:
        return None
    except Exception:  # The library raises all sorts on bad bytes.
        raise RuleViolation("its custom options are not a FlexBuffers map of numbers") from None
