"""How long a run may take, so that a backend that hangs does not eat the campaign."""

from __future__ import annotations

#: The short limit is so many times the slowest run, and at least so many seconds.
_FACTOR, _SHORTEST = 20, 0.5
#: The slowest run fades with each case, or one stall would make every hang dear.
_FORGETTING = 0.999
#: Runs with so few bytes of model and inputs, as most are while a hang is shrunk, vary less among themselves.
_SMALL_BYTES, _SMALL_FACTOR = 4096, 4


class TimeLimit:
    """The user's limit is the *full* one. A backend that hangs gets a *short* one, except to confirm a hang."""

    def __init__(self, full: float) -> None:
        self.full = full
        self.hangs = False
        #: The operators of the graphs that are findings for hanging. Another such graph needs no confirming.
        self.confirmed: set[tuple[str, ...]] = set()
        self._slowest = self._slowest_small = 0.0

    def note(self, seconds: float, size: int) -> None:
        """Take in a run that has ended."""
        self._slowest = max(_FORGETTING * self._slowest, seconds)
        if size <= _SMALL_BYTES:
            self._slowest_small = max(_FORGETTING * self._slowest_small, seconds)

    def usual(self, size: int) -> float:
        if not self.hangs:
            return self.full
        if size <= _SMALL_BYTES and self._slowest_small:
            return min(self.full, max(_SHORTEST, _SMALL_FACTOR * self._slowest_small))
        return min(self.full, max(_SHORTEST, _FACTOR * self._slowest))
