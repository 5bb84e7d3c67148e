"""Applies ``specialize_function`` and ``convert_precision`` to a model file, and says what changed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from circlecheck.files.models import open_model, public_names
from circlecheck.files.npz import load_npz
from circlecheck.oracle.errors import InputError
from circlecheck.oracle.formats import save_model
from circlecheck.oracle.ir import Array, Dims, DType, Graph, Model, Tensor
from circlecheck.oracle.ir.shapes import is_static
from circlecheck.oracle.ir.text import format_type, printable
from circlecheck.oracle.passes import (
    PrecisionChanges,
    convert_precision,
    leftovers,
    lower_to_circle,
    specialize_function,
)
from circlecheck.oracle.passes.conversions import precision_map
from circlecheck.oracle.passes.rewriting import entries_of, with_roots

_T = TypeVar("_T")
_NAMES_SHOWN = 8


def transform_file(
    source: Path,
    target: Path,
    precisions: Sequence[tuple[str, str]],
    shapes: Sequence[tuple[str, Dims]],
    values: Sequence[tuple[str, Path]],
    *,
    keep_interface: bool,
) -> list[str]:
    """Write the transformed model, and give the lines that describe it."""
    mapping = precision_map(precisions)
    original, data = open_model(source)
    constants = _by_input(original, [(name, _load_value(path)) for name, path in values], "--value")
    model = _specialized(original, _by_input(original, shapes, "--shape"), constants)
    lines = [
        f"input {_name(tensor)} is now a constant; it stays on the interface, unused" for tensor in constants
    ]
    if mapping:
        changes = PrecisionChanges()
        model = convert_precision(model, mapping.items(), keep_interface=keep_interface, changes=changes)
        # What the file will hold: a format may fix a type that the graph itself does not.
        model = lower_to_circle(model)
        lines += _precision_lines(mapping, changes) + _leftover_lines(model, mapping)
    save_model(model, target, attachments_from=data)
    return [*_interface_lines(original, model), *lines, f"wrote {printable(str(target))}"]


def _load_value(path: Path) -> Array:
    arrays = list(load_npz(path, "value").values())
    if len(arrays) != 1:
        raise InputError(f"{path} holds {len(arrays)} arrays; save the one value with numpy.save")
    return arrays[0]


def _by_input(model: Model, named: Sequence[tuple[str, _T]], flag: str) -> dict[Tensor, _T]:
    """A name is a tensor's, or else one that signatures give; it applies in every signature that has it."""
    inputs = [tensor for graph in entries_of(model) for tensor in graph.inputs]
    aliases = [pair for graph in entries_of(model) for pair in public_names(model, graph, "inputs").items()]
    found: dict[Tensor, _T] = {}
    for name, item in named:
        tensors = [t for t in inputs if t.name == name] or [t for alias, t in aliases if alias == name]
        if not tensors:
            raise InputError(f"{flag}: the model has no input {name!r}; its inputs are {_listing(inputs)}")
        if any(tensor in found for tensor in tensors):
            raise InputError(f"{flag} is given twice for input {name!r}; give it once")
        found.update(dict.fromkeys(tensors, item))
    return found


def _specialized(model: Model, shapes: Mapping[Tensor, Dims], values: Mapping[Tensor, Array]) -> Model:
    def specialize(graph: Graph) -> Graph:
        if not any(tensor in shapes or tensor in values for tensor in graph.inputs):
            return graph
        sizes = [shapes.get(tensor, tensor.shape) for tensor in graph.inputs]
        for index, tensor in enumerate(graph.inputs):
            if tensor in values and not is_static(sizes[index]):
                if tensor in shapes:
                    raise InputError(
                        f"input {_name(tensor)} has a value, so its --shape cannot leave sizes open"
                    )
                sizes[index] = values[tensor].shape
        return specialize_function(graph, shapes=sizes, values=list(map(values.get, graph.inputs)))

    return with_roots(model, specialize)


def _name(tensor: Tensor) -> str:
    return f"'{printable(tensor.name)}'"


def _listing(tensors: Sequence[Tensor]) -> str:
    more = f" and {len(tensors) - _NAMES_SHOWN:,} more" if len(tensors) > _NAMES_SHOWN else ""
    return ", ".join(map(_name, tensors[:_NAMES_SHOWN])) + more or "none"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _interface_lines(before: Model, after: Model) -> list[str]:
    return [
        f"{side[:-1]} {_name(old)}: {format_type(old)} -> {format_type(new)}"
        for graphs in zip(entries_of(before), entries_of(after), strict=True)
        for side in ("inputs", "outputs")
        for old, new in zip(*(getattr(graph, side) for graph in graphs), strict=True)
        if format_type(old) != format_type(new)
    ]


def _precision_lines(mapping: Mapping[DType, DType], changes: PrecisionChanges) -> list[str]:
    lines = [
        f"{old} -> {new}: {_counted(changes.tensors.get(old, 0), 'tensor')}" for old, new in mapping.items()
    ]
    if changes.casts_added or changes.casts_removed:
        lines.append(f"{_counted(changes.casts_added, 'cast')} added, {changes.casts_removed:,} removed")
    return lines + [
        f"clamped {each.clamped:,} of {_counted(each.size, 'value')} of '{printable(each.name)}' "
        f"to the range of {each.target}"
        for each in changes.clamps
    ]


def _leftover_lines(model: Model, dtypes: Collection[DType]) -> list[str]:
    groups = defaultdict(list)
    for each in leftovers(model, dtypes):
        groups[each.tensor.dtype, each.reason].append(each.tensor)
    return [f"still {dtype} ({reason}): {_listing(tensors)}" for (dtype, reason), tensors in groups.items()]
