"""What decides a run's cases and findings. How long it runs, and where, is no part of it."""

from __future__ import annotations

from typing import Any

from msgspec import Struct

from circlecheck.backends import BackendSpec
from circlecheck.ledger import Ledger
from circlecheck.ledger.harms import Harm
from circlecheck.targets.target import Rounding

MIXED = "mixed"


class Config(Struct, frozen=True):
    backends: tuple[BackendSpec, ...]
    seed: int = 0
    ops: tuple[str, ...] | None = None
    dtypes: tuple[str, ...] | None = None
    max_ops: int | None = None
    built_in_ledger: bool = True
    ledgers: tuple[str, ...] = ()
    rounding: Rounding = None
    #: Whose operators the graphs have; ``None`` until each backend has been given its default.
    dialect: str | None = "circle"
    #: If the dialect is ``MIXED``, the backends that get ONNX's operators.
    native: tuple[str, ...] = ()
    opset: int | None = None
    #: Whether the user chose the backends, so that each of them must be judged.
    backends_named: bool = False
    #: How many cases have the sizes of deployed models; see ``strategies.scales``.
    sizes: str = "mixed"
    #: For a suite, the least harm that fails a test, if not every finding does.
    fail_on: Harm | None = None
    #: The limits that make graphs resemble a user's model.
    like: dict[str, Any] = {}
    #: On how many sets of data a loaded graph is called, at most.
    calls: int = 1

    @property
    def dialects(self) -> list[str]:
        return sorted({self.dialect_for(spec.name) for spec in self.backends})

    def dialect_for(self, backend: str) -> str:
        assert self.dialect is not None
        if self.dialect == MIXED:
            return "onnx" if backend in self.native else "circle"
        return self.dialect

    def load_ledger(self) -> Ledger:
        return Ledger.load(self.ledgers, built_in=self.built_in_ledger)
