"""The classes by which faults are ranked."""

from typing import Literal

Harm = Literal["wrong", "crash", "extreme", "refusal", "digits"]
#: Worst first.
HARMS: dict[Harm, str] = {
    "wrong": "silently wrong on a model that converters emit",
    "crash": "a crash on a model that converters emit",
    "extreme": "only on extreme values or empty tensors",
    "refusal": "a missing refusal",
    "digits": "wrong in the last digits",
}
#: Those that ordinary models meet.
GRAVE: tuple[Harm, ...] = ("wrong", "crash")


def rank(harm: Harm) -> int:
    """0 for the worst."""
    return list(HARMS).index(harm)
