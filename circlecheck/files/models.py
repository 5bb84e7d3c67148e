"""Opens users' model files, and matches their arrays to a model's inputs and outputs."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from circlecheck.files.matching import Arrays, conform, graph_inputs, in_order
from circlecheck.files.npz import load_npz
from circlecheck.oracle import formats
from circlecheck.oracle.cases.case import Case, Invocation
from circlecheck.oracle.errors import CheckFailure, InputError
from circlecheck.oracle.formats.registry import keep_original
from circlecheck.oracle.ir import Array, Graph, Model, Tensor
from circlecheck.oracle.passes import validate

ModelLike = Graph | Model | bytes | str | os.PathLike[str]


def open_model(path: Path) -> tuple[Model, bytes]:
    """A valid model, with the bytes of its file."""
    model, data = formats.load_with_bytes(path)
    try:
        validate(model)
    except CheckFailure as failure:
        raise InputError(f"{path} is not a valid model: {failure}") from None
    return model, data


def valid_model(subject: ModelLike) -> Model:
    """A model from whatever the Python functions take."""
    if isinstance(subject, str | os.PathLike):
        return open_model(Path(subject))[0]
    loaded = formats.read_model(subject) if isinstance(subject, bytes) else subject
    model = loaded if isinstance(loaded, Model) else Model(loaded)
    validate(model)
    return model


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


def case_of(model: Model, inputs: Arrays, signature: str | None) -> Case:
    """One call of a model with a user's arrays, given by name or in order."""
    graph = entry_graph(model, signature)
    arrays = graph_inputs(graph, inputs, public_names(model, graph, "inputs"))
    return Case(model, [Invocation(arrays, signature)])


def outputs_of(case: Case, outputs: Arrays) -> list[Array]:
    """A user's results in the graph's order. A wrong shape is a verdict, so it is not an error here."""
    tensors = case.graph.outputs
    given = in_order(tensors, outputs, "output", public_names(case.model, case.graph, "outputs"))
    return [conform(t, array, "output", check_shape=False) for t, array in zip(tensors, given, strict=True)]


def cases_of_file(
    path: Path,
    inputs: Path | None,
    signature: str | None,
    seeded: Callable[[Graph], Sequence[Sequence[Array]]],
    *,
    every_signature: bool = False,
) -> list[list[Case]]:
    """A model file's entry points, each as cases: one with the user's inputs, or one for each of the ``seeded``."""
    model, data = open_model(path)
    graphs = [entry_graph(model, signature)]
    if every_signature:
        graphs += [each.graph for each in model.signatures if each.graph is not model.graph]
    entry_points = []
    for graph in graphs:
        aliases = public_names(model, graph, "inputs")
        sets = [graph_inputs(graph, load_npz(inputs, "inputs"), aliases)] if inputs else seeded(graph)
        # Another graph becomes a model of its own, which also runs on backends that know no signatures.
        cases = [Case.of(model if graph is model.graph else graph, arrays) for arrays in sets]
        if graph is model.graph:
            for case in cases:
                keep_original(case, data)
        entry_points.append(cases)
    return entry_points
