"""What decides a campaign's cases and findings. How long it runs, and where, is no part of it."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from circlecheck.backends import BackendSpec
from circlecheck.targets.live import Rounding


@dataclass(frozen=True)
class Config:
    backends: tuple[BackendSpec, ...]
    seed: int
    ops: tuple[str, ...] | None = None
    dtypes: tuple[str, ...] | None = None
    max_ops: int | None = None
    built_in_ledger: bool = True
    ledgers: tuple[str, ...] = ()
    rounding: Rounding = None

    def to_json(self) -> dict[str, Any]:
        data = {field.name: getattr(self, field.name) for field in fields(self)}
        return data | {"backends": [vars(spec) for spec in self.backends]}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Config:
        values: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in data.items()}
        values["backends"] = tuple(BackendSpec(**spec) for spec in data["backends"])
        return cls(**values)

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.to_json(), sort_keys=True).encode()).hexdigest()[:12]
