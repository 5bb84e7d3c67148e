"""Opens two models and compares them. A second model that is not valid is a difference."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from circlecheck.comparing.comparison import Comparer
from circlecheck.comparing.parting import Parting
from circlecheck.comparing.record import Comparison, Difference
from circlecheck.comparing.samples import given_samples
from circlecheck.files.matching import Arrays
from circlecheck.files.models import ModelLike, public_names, valid_model
from circlecheck.oracle.errors import CheckFailure, InputError
from circlecheck.oracle.files import read_bytes
from circlecheck.oracle.formats.registry import marked_format
from circlecheck.oracle.ir import Model
from circlecheck.oracle.ir.dialects import dialect_of, split_name
from circlecheck.oracle.ops import record_of


class InvalidModel(Exception):
    """What a tool wrote is no valid model."""


def compare(
    before: ModelLike,
    after: ModelLike,
    inputs: Arrays | None = None,
    *,
    pairs: Mapping[str, str] | None = None,
    seed: int = 0,
) -> Comparison:
    """Whether a converted model computes what the original does, and if not, where the two part.

    :param inputs: for ``before``: one sample, or many along the first axis. Without them, seeded ones are tried.
    :param pairs: the name in ``after`` of some inputs or outputs of ``before``, where they are not paired rightly.
    """
    return compare_models(before, after, [] if inputs is None else [inputs], pairs or {}, seed)[0]


def compare_models(
    before: ModelLike, after: ModelLike, inputs: Sequence[Arrays], pairs: Mapping[str, str], seed: int
) -> tuple[Comparison, Parting | None]:
    comparison = Comparison(before=_label(before, "before"), after=_label(after, "after"))
    first = valid_model(before)
    aliases = public_names(first, first.graph, "inputs")
    samples = [sample for arrays in inputs for sample in given_samples(first.graph, arrays, aliases)]
    try:
        second = converted_model(after, first)
    except InvalidModel as error:
        comparison.verdict, comparison.difference = (
            "differ",
            Difference(f"the second model is not valid: {error}"),
        )
        return comparison, None
    except NotImplementedError as error:
        comparison.notes.append(f"The second model may be valid, but cannot be read: {error}")
        return comparison, None
    comparer = Comparer(first, second, samples, pairs, abs(seed))
    comparer.run(comparison)
    return comparison, comparer.parting


def converted_model(subject: ModelLike, original: Model) -> Model:
    """What a tool made of a model. Raises ``InvalidModel``, or ``NotImplementedError`` if it is past our limits."""
    data = read_bytes(Path(subject), "model") if isinstance(subject, str | os.PathLike) else subject
    try:
        model = valid_model(subject)
    except (InputError, CheckFailure) as error:
        if isinstance(data, bytes) and marked_format(data) == "onnx" and _passes_onnx_checks(subject):
            raise NotImplementedError(str(error)) from None
        raise InvalidModel(str(error)) from None
    originals = {node.op for node in original.graph.all_nodes()}
    for node in model.graph.all_nodes():
        is_standard = dialect_of(node.op) == "onnx" and not split_name(node.op)[0]
        if is_standard and record_of(node) is None and node.op not in originals:
            raise InvalidModel(f"opset {node.version} has no operator {split_name(node.op)[1]}")
    return model


def _passes_onnx_checks(subject: ModelLike) -> bool:
    import onnx

    try:
        onnx.checker.check_model(subject, full_check=True)  # type: ignore[arg-type]
    except Exception:  # protobuf, the checker and shape inference each have errors of their own
        return False
    return True


def _label(subject: ModelLike, default: str) -> str:
    return os.fspath(subject) if isinstance(subject, str | os.PathLike) else default
