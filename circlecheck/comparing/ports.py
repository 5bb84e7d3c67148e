"""Pairs two models' inputs and outputs. Converters rename them, reorder them, drop some and move channels."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence

from circlecheck.comparing.pairs import Axes, Pair, channel_moves, distance
from circlecheck.comparing.runs import Run, holds_same
from circlecheck.files.models import public_names
from circlecheck.oracle.errors import InputError
from circlecheck.oracle.ir import DType, Model, Shape, Tensor
from circlecheck.oracle.ir.text import format_type, printable
from circlecheck.oracle.ops.record import is_quantized

_MOST_WAYS = 24
#: Values overrule names or positions only if they fit so many times better.
BETTER = 10
_DECORATION = re.compile(r"^serving_default_|:0$|_int8$")
_AXES = re.compile(r"(.*)@(\d+(?:,\d+)*)", re.DOTALL)


class Ports:
    """What is known of two models' ports without running them.

    :param requested: AFTER's name for some of BEFORE's. ``name@0,2,3,1`` also orders BEFORE's axes.
    """

    def __init__(self, before: Model, after: Model, requested: Mapping[str, str], *, verbatim: bool) -> None:
        self._before, self._after, self._verbatim = before, after, verbatim
        #: Within ONNX, names and layouts are the model's contract.
        self._names_hold = before.dialect == after.dialect == "onnx"
        self._crosses_dialects = before.dialect != after.dialect
        self._requested = [self._request(*each) for each in requested.items()]

    def input_pairings(self) -> list[list[Pair]]:
        """The ways to feed AFTER, the likeliest first. Raises ``InputError`` if there is none."""
        fixed = [pair for pair in self._requested if pair.after in self._after.graph.inputs]
        used = {*self._after.graph.outputs, *(t for node in self._after.graph.nodes for t in node.inputs)}
        free = [t for t in self._before.graph.inputs if t not in {pair.before for pair in fixed}]
        needed = [
            t for t in self._after.graph.inputs if t in used and t not in {pair.after for pair in fixed}
        ]
        choices = [self._feeds_for(tensor, free) for tensor in needed]
        ways = list(itertools.islice(_distinct(choices, []), _MOST_WAYS))
        if not ways:
            lonely = next((t for t, feeds in zip(needed, choices, strict=True) if not feeds), needed[-1])
            raise InputError(
                f"no input of the first model fits '{printable(lonely.name)}' {format_type(lonely)} of the second; "
                "say which does with --pair FIRST=SECOND"
            )
        return [fixed + way for way in ways]

    def _feeds_for(self, after: Tensor, inputs: Sequence[Tensor]) -> list[Pair]:
        named = [tensor for tensor in inputs if self._same_name(tensor, after, "inputs")]
        position = self._after.graph.inputs.index(after)
        others = sorted(inputs, key=lambda tensor: abs(self._before.graph.inputs.index(tensor) - position))
        pairs = [
            Pair(before, after, axes, "name" if before in named else "shape", self._verbatim)
            for before in dict.fromkeys([*named, *others])
            for axes in channel_moves(len(before.shape or ()))
            if (_kind(before) == _kind(after) or holds_same(before, after))
            and _may_be(_ordered(before.shape, axes), after.shape)
        ]
        is_settled = pairs and pairs[0].how == "name" and self._names_hold
        return pairs[:1] if is_settled else pairs

    def outputs(self, before: Run, after: Run, inputs: Sequence[Pair]) -> list[Pair]:
        """A partner for each of BEFORE's outputs for which one is left."""
        may_move = self._crosses_dialects or any(pair.axes for pair in inputs)
        pairs = [pair for pair in self._requested if pair.after in self._after.graph.outputs]
        ours = [t for t in dict.fromkeys(before.graph.outputs) if t not in {pair.before for pair in pairs}]
        theirs = [t for t in dict.fromkeys(after.graph.outputs) if t not in {pair.after for pair in pairs}]
        fits = {(b, a): _best_fit(before, after, b, a, may_move) for b in ours for a in theirs}

        def cost(key: tuple[Tensor, Tensor]) -> tuple[float, ...]:
            is_named = self._same_name(*key, "outputs")
            apart = abs(before.graph.outputs.index(key[0]) - after.graph.outputs.index(key[1]))
            if is_named and self._names_hold:
                return -1.0, 0, apart
            favoured = is_named or not (apart or self._has_namesake(key[0]))
            return fits[key][0] / (BETTER if favoured else 1), not is_named, apart

        for key in sorted(fits, key=cost):
            if not any(key[0] is pair.before or key[1] is pair.after for pair in pairs):
                how = "value" if fits[key][0] < 1 else "position"
                how = "name" if self._same_name(*key, "outputs") else how
                pairs.append(Pair(*key, fits[key][1], how, self._verbatim))
        # A tool may give one tensor for two outputs that are equal.
        for tensor in ours if len(after.graph.outputs) >= len(before.graph.outputs) else ():
            if theirs and tensor not in {pair.before for pair in pairs}:
                partner = min(theirs, key=lambda other: fits[tensor, other][0])
                pairs.append(Pair(tensor, partner, fits[tensor, partner][1], verbatim=self._verbatim))
        return sorted(pairs, key=lambda pair: before.graph.outputs.index(pair.before))

    def _has_namesake(self, output: Tensor) -> bool:
        return any(self._same_name(output, other, "outputs") for other in self._after.graph.outputs)

    def _same_name(self, before: Tensor, after: Tensor, side: str) -> bool:
        first, second = _names(self._before, before, side), _names(self._after, after, side)
        return not {_DECORATION.sub("", name) for name in first}.isdisjoint(
            _DECORATION.sub("", n) for n in second
        )

    def _request(self, first: str, second: str) -> Pair:
        axes = None
        if match := _AXES.fullmatch(second):
            second, axes = match[1], tuple(map(int, match[2].split(",")))
        for side in ("inputs", "outputs"):
            before, after = _port(self._before, first, side), _port(self._after, second, side)
            if before and after:
                if axes and sorted(axes) != list(range(len(before.shape or axes))):
                    raise InputError(f"{match and match[2]} is no order of the axes of {format_type(before)}")
                return Pair(before, after, axes, "request")
        raise InputError(
            f"cannot pair '{printable(first)}' with '{printable(second)}': name an input of each model, or an "
            "output of each; `circlecheck show MODEL` lists them"
        )


def _names(model: Model, tensor: Tensor, side: str) -> list[str]:
    aliases = public_names(model, model.graph, side)
    return [tensor.name, *(name for name, each in aliases.items() if each is tensor)]


def _port(model: Model, name: str, side: str) -> Tensor | None:
    return next((t for t in getattr(model.graph, side) if name in _names(model, t, side)), None)


def _kind(tensor: Tensor) -> str | DType:
    if tensor.dtype.is_float or is_quantized(tensor):
        return "real"
    return "integer" if tensor.dtype.is_integer else tensor.dtype


def _ordered(shape: Shape, axes: Axes) -> Shape:
    return tuple(shape[axis] for axis in axes) if shape and axes else shape


def _may_be(first: Shape, second: Shape) -> bool:
    if first is None or second is None or {first, second} == {(), (1,)}:
        return True
    return len(first) == len(second) and all(
        None in sizes or sizes[0] == sizes[1] for sizes in zip(first, second, strict=True)
    )


def _distinct(choices: Sequence[Sequence[Pair]], chosen: list[Pair]) -> Iterator[list[Pair]]:
    if len(chosen) == len(choices):
        yield chosen
        return
    for pair in choices[len(chosen)]:
        if all(pair.before is not other.before for other in chosen):
            yield from _distinct(choices, [*chosen, pair])


def _best_fit(before: Run, after: Run, first: Tensor, second: Tensor, may_move: bool) -> tuple[float, Axes]:
    """The least distance between two outputs, and the layout that gives it."""
    ours, theirs = before.real(first), after.real(second)
    best: tuple[float, Axes] = math.inf, None
    if ours is None or theirs is None:
        return best
    for axes in channel_moves(ours.ndim) if may_move else [None]:
        if _may_be(_ordered(ours.shape, axes), theirs.shape):
            # Of outputs that agree in nothing, those of one shape and kind are still the likelier pair.
            apart = min(distance(ours, theirs, axes), 2.0) + 2 * (_kind(first) != _kind(second))
            if apart * BETTER < best[0]:
                best = apart, axes
    return best
