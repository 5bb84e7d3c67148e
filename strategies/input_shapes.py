"""Chooses shapes for the inputs of a model that leaves sizes or ranks open."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace

from circlecheck.oracle.errors import CheckFailure
from circlecheck.oracle.ir import Graph, Tensor
from circlecheck.oracle.ir.shapes import is_static
from circlecheck.oracle.ops.registry import traits_of
from circlecheck.oracle.passes import infer_types

Static = tuple[int, ...]

#: Tried in turn for unknown sizes. Image models mostly need a multiple of 32.
_SIZES = (32, 64, 128, 224, 256, 8, 1)
#: Each try infers the whole graph.
_MOST_TRIES = 60
#: Of shapes that suit only one branch of an ONNX If. Often no shape suits both.
_MOST_PARTIAL_FITS = 12


def input_shapes(graph: Graph) -> list[Static]:
    """A shape for each input: the sizes that the file gives if they work, or else the first found that do."""
    candidates = _candidates(graph)
    first = next(candidates)
    if all(is_static(tensor.shape) for tensor in graph.inputs):
        return first
    tries = itertools.islice(itertools.chain([first], candidates), _MOST_TRIES)
    fitting = []
    for shapes in tries:
        if (inferred := _inferred(graph, shapes)) and _fits_every_branch(inferred):
            return shapes
        if inferred:
            fitting.append(shapes)
        if len(fitting) == _MOST_PARTIAL_FITS:
            break
    return fitting[0] if fitting else first


def with_input_shapes(graph: Graph) -> Graph:
    """The graph with the shapes that ``input_shapes`` leads to, as far as they fit."""
    if all(is_static(tensor.shape) for tensor in graph.inputs):
        return graph
    return _inferred(graph, input_shapes(graph)) or graph


def with_other_sizes(graph: Graph) -> list[Graph]:
    """The graph pinned to up to two further sets of input shapes that work, one with a batch and one with odd sizes."""
    if all(is_static(tensor.shape) or tensor.shape is None for tensor in graph.inputs):
        return []
    usual, found = input_shapes(graph), []
    for tries in ((3, None), (2, None)), ((1, 7), (7, 7), (1, 48), (1, 96), (1, 1)):
        for batch, size in tries:
            shapes = [_resized(t, shape, batch, size) for t, shape in zip(graph.inputs, usual, strict=True)]
            if shapes != usual and _inferred(graph, shapes):
                pinned = [
                    replace(t, shape=shape, shape_hint=None)
                    for t, shape in zip(graph.inputs, shapes, strict=True)
                ]
                found.append(infer_types(graph, pinned))
                break
    return found


def _resized(tensor: Tensor, usual: Static, batch: int, size: int | None) -> Static:
    if size is not None:
        return _filled(tensor, batch, size, usual)
    return (batch, *usual[1:]) if tensor.shape and tensor.shape[0] is None else usual


def _candidates(graph: Graph) -> Iterator[list[Static]]:
    inputs = graph.inputs
    if any(tensor.shape_hint is not None for tensor in inputs):
        yield [_filled(t, 1, 1, (1, 1)) if t.shape_hint is None else t.shape_hint for t in inputs]
    # An unknown depth has to match the weights that it meets.
    users = [node for node in graph.nodes if any(tensor in inputs for tensor in node.inputs)]
    weights = [tensor.data for node in users for tensor in node.inputs if tensor and tensor.data is not None]
    depths = list(dict.fromkeys(size for array in weights for size in reversed(array.shape) if size))
    has_ranks = all(tensor.shape is not None for tensor in inputs)
    for size in dict.fromkeys([_SIZES[0], *depths, *_SIZES]):
        unranked = [()] if has_ranks else [(2, size), (1, 32, size), (1, 32, 32, size), (size,), ()]
        for batch, whole in itertools.product(dict.fromkeys((1, size)), unranked):
            filled = [_filled(tensor, batch, size, whole) for tensor in inputs]
            yield _by_name(inputs, filled, batch, size)


def _by_name(inputs: list[Tensor], filled: list[Static], batch: int, size: int) -> list[Static]:
    """Follow the names that a file gives to unknown sizes: a batch anywhere, and a decoder's total length."""
    names = {name.lower() for tensor in inputs for name in tensor.dim_names}
    # A decoder that names no length but the past and the total takes one token at a time.
    new = size if any(name.startswith("seq") for name in names) else 1

    def chosen(name: str, usual: int) -> int:
        if name.startswith("batch"):
            return batch
        return size + new if name.startswith("total") or "+" in name else usual

    return [
        tuple(
            chosen(name.lower(), usual) if dim is None else usual
            for name, usual, dim in zip(tensor.dim_names, shape, tensor.shape, strict=True)
        )
        if tensor.shape and len(tensor.dim_names) == len(tensor.shape)
        else shape
        for tensor, shape in zip(inputs, filled, strict=True)
    ]


def _filled(tensor: Tensor, batch: int, size: int, unranked: Static) -> Static:
    """A tensor's shape with ``batch`` for an unknown first size of several, and ``size`` for the others."""
    if tensor.shape is None:
        return unranked
    dims = [size if dim is None else dim for dim in tensor.shape]
    if len(dims) > 1 and tensor.shape[0] is None:
        dims[0] = batch
    return tuple(dims)


def _inferred(graph: Graph, shapes: list[Static]) -> Graph | None:
    """The graph for these input shapes, if the operators' rules hold and no output comes out empty."""
    inputs = [replace(tensor, shape=shape) for tensor, shape in zip(graph.inputs, shapes, strict=True)]
    try:
        inferred = infer_types(graph, inputs)
    except CheckFailure:
        return None
    return None if any(0 in (tensor.shape or ()) for tensor in inferred.outputs) else inferred


def _fits_every_branch(graph: Graph) -> bool:
    """Inference leaves a branch that the shapes do not suit without any."""
    return all(
        parameter.shape is not None or operand is None or operand.shape is None
        for node in graph.all_nodes()
        if traits_of(node.op).is_branch
        for branch in node.subgraphs()
        for operand, parameter in zip(reversed(node.inputs), reversed(branch.inputs), strict=False)
    )
