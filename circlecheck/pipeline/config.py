"""What decides a run's cases and findings. How long it runs, and where, is no part of it."""

from __future__ import annotations

from msgspec import Struct

from circlecheck.backends import BackendSpec
from circlecheck.ledger import Ledger
from circlecheck.targets.target import Rounding


class Config(Struct, frozen=True):
    backends: tuple[BackendSpec, ...]
    seed: int = 0
    ops: tuple[str, ...] | None = None
    dtypes: tuple[str, ...] | None = None
    max_ops: int | None = None
    built_in_ledger: bool = True
    ledgers: tuple[str, ...] = ()
    rounding: Rounding = None
    dialect: str = "circle"
    #: Whether the user chose the backends, so that each of them must be judged.
    backends_named: bool = False
    #: How many cases have the sizes of deployed models; see ``strategies.scales``.
    sizes: str = "mixed"

    def load_ledger(self) -> Ledger:
        return Ledger.load(self.ledgers, built_in=self.built_in_ledger)
