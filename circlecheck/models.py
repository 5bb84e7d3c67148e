"""Opens users' model files."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from circlecheck.oracle import formats
from circlecheck.oracle.errors import CheckFailure, InputError
from circlecheck.oracle.ir import Graph, Model, Tensor
from circlecheck.oracle.passes import validate


def open_model(path: Path) -> tuple[Model, bytes]:
    """A valid model, with the bytes of its file."""
    model = formats.load_model(path)
    try:
        validate(model)
    except CheckFailure as failure:
        raise InputError(f"{path} is not a valid model: {failure}") from None
    return model, path.read_bytes()


def entry_graph(model: Model, signature: str | None) -> Graph:
    keys = [each.key for each in model.signatures]
    if signature is not None and signature not in keys:
        raise InputError(
            f"the model has no signature {signature!r}; it has {', '.join(map(repr, keys)) or 'none'}"
        )
    return model.entry(signature)


def public_names(model: Model, graph: Graph, side: str) -> Mapping[str, Tensor]:
    """The names that signatures give to a graph's ``inputs`` or ``outputs``."""
    return {k: v for each in model.signatures if each.graph is graph for k, v in getattr(each, side).items()}
