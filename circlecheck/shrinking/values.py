"""Moves that make a case's data plainer."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from circlecheck.oracle.ir import Array, DType, Tensor
from circlecheck.shrinking.editing import Change, Editor, Proposals

#: More distinct magnitudes than this cannot all be told apart by a gross difference.
_MOST_RANKS = 24
#: One value in the place of another that is so close would pass for lost precision.
_CLOSE = 0.03


def _compressed(array: Array) -> Array:
    """Bring huge values down to a few hundred. Signs and order stay, since many faults depend on them."""
    size = np.abs(array)
    return np.where((size < 1e4) | ~np.isfinite(size), array, np.sign(array) * (100 + 10 * np.log2(size)))


def _rounded(digits: int) -> Callable[[Array], Array]:
    def move(array: Array) -> Array:
        # Never to zero, which has faults of its own.
        rounded = np.round(array, digits)
        return np.where((rounded == 0) | ~np.isfinite(rounded), array, rounded)

    return move


_ORDINARY: tuple[Callable[[Array], Array], ...] = (
    lambda array: np.where(np.isnan(array), 1, array),
    # What goes wrong with an infinity often does with any value beyond some clamp.
    lambda array: np.where(np.isinf(array), np.copysign(1000, array), array),
    lambda array: np.where(np.isinf(array), 1, array),
    _compressed,
    # Keeps the fraction and the parity, which decide a rounding.
    lambda array: np.where(np.isfinite(array) & (np.abs(array) >= 1e4), np.fmod(array, 64), array),
)
_VALUE_MOVES: tuple[Callable[[Array], Array], ...] = (np.ones_like, *_ORDINARY[:4], _rounded(0), _rounded(2))


def ordinary_values(editor: Editor) -> Proposals:
    """Replace NaN, infinities and huge numbers. They hide errors, so this goes before the shapes are cut."""
    for number, move in enumerate(_ORDINARY):
        floats = {t: x for t, x in editor.data.items() if t.dtype.is_float and not t.variable}
        new = {tensor: move(array.astype(np.float64)) for tensor, array in floats.items()}
        changes = {t: (t, x) for t, x in new.items() if not np.array_equal(x, floats[t], equal_nan=True)}
        if changes and editor.untried("ordinary", number):
            yield editor.rebuild(changes)


def ranked_values(editor: Editor) -> Proposals:
    """Replace each magnitude by its rank. Signs, ties and order stay, and a misplaced element stands out."""
    offsets = {
        tensor: array.astype(np.float64) - _zero(tensor)
        for tensor, array in editor.data.items()
        if (tensor.dtype.is_float or tensor.dtype.is_integer) and not tensor.variable
    }
    sizes = np.unique(np.abs(np.concatenate([[0], *(x[np.isfinite(x)] for x in offsets.values())])))
    are_spread = sizes[-1] <= _MOST_RANKS and (np.diff(sizes) > _CLOSE * sizes[1:]).all()
    if len(sizes) > _MOST_RANKS or are_spread or not editor.untried("ranks"):
        return
    changes: dict[Tensor, Change] = {}
    for tensor, x in offsets.items():
        ranks = np.where(np.isfinite(x), np.copysign(np.searchsorted(sizes, np.abs(x)), x), x)
        stored = ranks * _spacing(tensor) + _zero(tensor)
        if tensor.dtype.is_integer:
            stored = stored.clip(tensor.dtype.min, tensor.dtype.max)
        changes[tensor] = tensor, stored
    yield editor.rebuild(changes)


def _spacing(tensor: Tensor) -> int:
    """How far apart to put ranks. A few quantization steps would pass for a rounding."""
    if tensor.quant is None:
        return 1
    return 4 if tensor.dtype.bits <= 8 else 400


def _zero(tensor: Tensor) -> int:
    return int(tensor.quant.zero_point.flat[0]) if tensor.quant else 0


def plainer_values(editor: Editor) -> Proposals:
    """Make one leaf at a time all ones, or else ordinary and round."""
    for tensor, array in editor.data.items():
        if tensor.variable or tensor.dtype is DType.BOOL or tensor.dtype.is_complex:
            continue
        zero = _zero(tensor)
        values = array.astype(np.float64) - zero
        for number, move in enumerate(_VALUE_MOVES):
            plainer = move(values)
            if tensor.dtype.is_integer:
                plainer = np.clip(plainer, tensor.dtype.min - zero, tensor.dtype.max - zero)
            # Untouched elements keep their very bits, which float64 may not hold.
            changed = ~((plainer == values) | (np.isnan(plainer) & np.isnan(values)))
            new = np.where(changed, (plainer + zero).astype(array.dtype), array)
            if new.tobytes() != array.tobytes() and editor.untried(tensor.name, number):
                yield editor.rebuild({tensor: (tensor, new)})
