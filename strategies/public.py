"""The Hypothesis strategies."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from hypothesis import reject
from hypothesis import strategies as st
from hypothesis.errors import InvalidArgument

from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.errors import InputError
from circlecheck.oracle.ir import Array, DType, DTypeLike
from circlecheck.oracle.ops.registry import find_op
from circlecheck.strategies import shapes, values
from circlecheck.strategies.cases import PLAIN, USUAL, generate
from circlecheck.strategies.dialects import chosen_dialect
from circlecheck.strategies.limits import Limits
from circlecheck.strategies.plan import Plan, select_recipes
from circlecheck.strategies.recipes import Recipe
from circlecheck.strategies.scales import SMALL, Scale, Sizes, check_sizes, scale_at
from circlecheck.strategies.source import Source

#: Hypothesis draws integers mostly near zero, but bytes evenly; both shrink towards zero.
#: It also mixes in the loaded modules' two-byte literals, so adding one anywhere changes the seeded examples.
_TWO_BYTES = st.binary(min_size=2, max_size=2)


class _Support(Protocol):
    @property
    def opsets(self) -> Sequence[int]: ...

    @property
    def limits(self) -> Limits: ...

    def __call__(self, recipe: Recipe) -> bool: ...


class Backend(Protocol):
    """What ``supported_by`` takes: a ``circlecheck.Checker``."""

    @property
    def _supports(self) -> _Support: ...


class HypothesisSource(Source):
    def __init__(self, draw: st.DrawFn) -> None:
        self._draw = draw

    def integer(self, low: int, high: int) -> int:
        return low + int(self.fraction() * (high - low + 1)) if high > low else low

    def fraction(self) -> float:
        return int.from_bytes(self._draw(_TWO_BYTES)) / 2**16

    def rng(self) -> np.random.Generator:
        # A seed for each tensor: shrinking one leaves the others' data alone.
        return np.random.Generator(np.random.SFC64(int.from_bytes(self._draw(_TWO_BYTES))))


def tensors(
    dtype: DTypeLike = "float32", shape: Sequence[int] | None = None, *, special: bool = False
) -> st.SearchStrategy[Array]:
    """Arrays from a drawn regime: small integers, normal, wide range, ties and halves, or the type's limits.

    Without ``shape`` the ranks run from 0 to 7, with sizes around vector widths and now and then empty.
    ``special`` lets floats be huge, infinite or NaN. Shrinks towards one small whole number.
    """
    element = DType.of(dtype)
    if not element.is_numeric:
        raise InvalidArgument(f"tensors of {element} cannot be generated")

    @st.composite
    def tensor(draw: st.DrawFn) -> Array:
        source = HypothesisSource(draw)
        dims = shapes.shape(source) if shape is None else tuple(shape)
        with np.errstate(all="ignore"):
            return values.fill(source, element, dims, wild=special)

    return tensor()


def operators(
    *ops: str,
    dtypes: Iterable[str] | None = None,
    supported_by: Backend | None = None,
    sizes: Sizes = "small",
    dialect: str | None = None,
    opset: int | None = None,
    limits: Mapping[str, Any] | None = None,
) -> st.SearchStrategy[Case]:
    """Cases of one of these operators (any, if none is named), with all its options.

    Weights may come through a DEQUANTIZE, as in real models. Shrinks towards tiny tensors and defaults.
    ``sizes`` gives some cases (``"mixed"``) or all (``"deployed"``) a long axis or a large tensor.
    The operators are Circle's, unless ``dialect`` is ``"onnx"`` or their names or an ``opset`` call for that.
    Every node is within ``limits``, and within those that ``supported_by`` declares.
    """
    dialect = chosen_dialect(ops, dialect, opset) or "circle"
    names = {find_op(name, dialect).name for name in ops}
    in_dtypes = select_recipes(None, _names(dtypes), dialect, opset)
    recipes = [r for r in in_dtypes if not r.is_pattern and (not ops or r.name in names)]
    if opset and ops:
        select_recipes(ops, None, dialect, opset)  # names an operator that the opset lacks
    if not recipes:
        raise InputError(f"there is no generator for {', '.join(sorted(names))} in the chosen dtypes")
    return of_recipes(recipes, supported_by, sizes, opset, limits)


def of_recipes(
    recipes: Sequence[Recipe],
    supported_by: Backend | None = None,
    sizes: Sizes = "small",
    opset: int | None = None,
    limits: Mapping[str, Any] | None = None,
) -> st.SearchStrategy[Case]:
    check_sizes(sizes)
    usable = supported_by._supports if supported_by else None
    plan = Plan(
        recipes,
        usable=usable,
        once=True,
        opsets=_opsets(recipes, supported_by, opset),
        limits=_limits(limits, supported_by),
    )
    room = max(recipe.size for recipe in recipes) + Plan.SPARE_NODES

    @st.composite
    def operator(draw: st.DrawFn) -> Case:
        source = HypothesisSource(draw)
        case = generate(source, plan, room, PLAIN, scale=_scale(source, sizes)) or reject()
        return case.again(generated=True)

    return operator()


def graphs(
    *,
    min_ops: int = 1,
    max_ops: int = 5,
    ops: Iterable[str] | None = None,
    dtypes: Iterable[str] | None = None,
    supported_by: Backend | None = None,
    dynamic: bool = False,
    sizes: Sizes = "small",
    dialect: str | None = None,
    opset: int | None = None,
    limits: Mapping[str, Any] | None = None,
) -> st.SearchStrategy[Case]:
    """Valid graphs with their inputs: fan-out, shared constants, several outputs, control flow.

    ``dynamic`` adds unknown dimensions, shapes fed at run time, repeated calls and several signatures.
    ``sizes``, ``dialect``, ``opset`` and ``limits`` are as for ``operators``.
    Shrinks towards ``min_ops`` operators on tiny tensors.
    """
    if not 1 <= min_ops <= max_ops:
        raise InvalidArgument(f"need 1 <= min_ops <= max_ops, but they are {min_ops} and {max_ops}")
    check_sizes(sizes)
    chosen = _names(ops)
    usable = supported_by._supports if supported_by else None
    recipes = select_recipes(chosen, _names(dtypes), dialect, opset)
    plan = Plan(
        recipes,
        ops=chosen,
        usable=usable,
        opsets=_opsets(recipes, supported_by, opset),
        limits=_limits(limits, supported_by),
    )

    @st.composite
    def graph(draw: st.DrawFn) -> Case:
        source = HypothesisSource(draw)
        size = max(source.integer(min_ops, max_ops), source.integer(min_ops, max_ops))
        case = generate(source, plan, size, USUAL if dynamic else PLAIN, scale=_scale(source, sizes))
        if case is None or sum(len(each.nodes) for each in case.entries()) < min_ops:
            reject()
        return case.again(generated=True)

    return graph()


def _opsets(recipes: Sequence[Recipe], backend: Backend | None, opset: int | None) -> Sequence[int] | None:
    if opset:
        return [opset]
    return backend._supports.opsets if backend and recipes[0].dialect == "onnx" else None


def _limits(given: Mapping[str, Any] | None, backend: Backend | None) -> Limits:
    return Limits.parse(given) + (backend._supports.limits if backend else Limits())


def _scale(source: Source, sizes: Sizes) -> Scale:
    return SMALL if sizes == "small" else scale_at(sizes, source.fraction())


def _names(names: Iterable[str] | None) -> list[str] | None:
    if isinstance(names, str):
        return names.split(",")
    return None if names is None else list(names)
