"""The small expression language in which a ledger entry says when it applies.

A ledger may come from a stranger, so a condition can change nothing, and builds nothing much larger than it reads.
"""

from __future__ import annotations

import ast
import functools
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import simpleeval

from circlecheck.ledger.facts import GraphFacts, NodeFacts, TensorFacts

_MOST_ELEMENTS = 1 << 24
#: How close a float must be to a stated one. It covers a kernel's roundings, in float16 too.
_NEAR = 2.0**-9


class TooLarge(Exception):
    def __init__(self) -> None:
        super().__init__(f"it builds a value of over {_MOST_ELEMENTS:,} elements")


def _elements(value: Any) -> int:
    if isinstance(value, list | tuple):
        return sum(map(_elements, value))
    return value.size if isinstance(value, np.ndarray) else 1


def _elementwise(function: Callable[..., Any], arity: int) -> Callable[..., Any]:
    """A function of exactly so many operands: NumPy would write its result into one more."""

    def apply(*operands: Any) -> Any:
        if len(operands) != arity:
            raise TypeError(f"{function.__name__} takes {arity} arguments, not {len(operands)}")
        arrays = [operand for operand in operands if isinstance(operand, np.ndarray)]
        size = math.prod(np.broadcast_shapes(*map(np.shape, operands))) if arrays else 1
        if size > max([_MOST_ELEMENTS, *(array.size for array in arrays)]):
            raise TooLarge
        return function(*operands)

    return apply


def _reduction(function: Any, pairwise: Any, empty: float) -> Any:
    def reduce(*arguments: Any, axis: Any = None) -> Any:
        if len(arguments) > 1:
            return functools.reduce(_elementwise(pairwise, 2), arguments)
        values = np.asarray(arguments[0])
        return function(values, axis=axis, keepdims=axis is not None) if values.size else empty

    return reduce


def _floats(values: Any) -> Any:
    return np.asarray(np.abs(values) if np.iscomplexobj(values) else values, np.float64)


def near(actual: Any, stated: Any) -> Any:
    """Where results are a stated value but for rounding: of a float's last digits, or to the nearest integer."""
    is_integer = np.asarray(actual).dtype.kind in "iub"
    relative, absolute = (0.0, 0.5) if is_integer else (_NEAR, 1e-37)
    return np.isclose(_floats(actual), _floats(stated), relative, absolute, equal_nan=True)


_UNARY = ("abs", "sign", "floor", "round", "sqrt", "log2", "isnan", "isinf", "isfinite")
FUNCTIONS = {
    "any": _reduction(np.any, np.logical_or, False),
    "all": _reduction(np.all, np.logical_and, True),
    "max": _reduction(np.max, np.maximum, -np.inf),
    "min": _reduction(np.min, np.minimum, np.inf),
    "sum": _reduction(np.sum, np.add, 0),
    "prod": _reduction(np.prod, np.multiply, 1),
    "float": _floats,
    "len": len,
    "distinct": lambda values: len(np.unique(values)),
    "near": _elementwise(near, 2),
    "where": _elementwise(np.where, 3),
    **{name: _elementwise(getattr(np, name), 1) for name in _UNARY},
}
_BINARY: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: np.multiply,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: np.mod,
    ast.Pow: np.float_power,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_OPERATORS = {
    **simpleeval.DEFAULT_OPERATORS,
    **{kind: _elementwise(function, 2) for kind, function in _BINARY.items()},
    ast.Invert: np.logical_not,
}
del _OPERATORS[ast.LShift]


class _Evaluator(simpleeval.EvalWithCompoundTypes):
    def _eval(self, node: ast.AST) -> Any:
        value = super()._eval(node)
        if isinstance(value, list | tuple) and len(value) > 1 and _elements(value) > _MOST_ELEMENTS:
            raise TooLarge
        return value

    def _eval_subscript(self, node: ast.Subscript) -> Any:
        container, key = self._eval(node.value), self._eval(node.slice)
        parts = key if isinstance(key, tuple) else (key,)
        positions = [np.asarray(part) for part in parts if isinstance(part, np.ndarray | list)]
        picked = math.prod(each.size for each in positions if each.dtype != bool)
        if picked > 1 and picked * math.prod(np.shape(container)[1:]) > _MOST_ELEMENTS:
            raise TooLarge
        return container[key]

    def _eval_boolop(self, node: ast.BoolOp) -> Any:
        """As in Python, the last operand is returned untested, so it may be a mask."""
        for operand in node.values[:-1]:
            if bool(value := self._eval(operand)) == isinstance(node.op, ast.Or):
                return value
        return self._eval(node.values[-1])

    def _eval_attribute(self, node: ast.Attribute) -> Any:
        subject = self._eval(node.value)
        if isinstance(subject, TensorFacts | GraphFacts | NodeFacts) and node.attr in vars(subject):
            return vars(subject)[node.attr]
        raise AttributeError(f"no attribute {node.attr!r}")


class Condition:
    """A parsed expression. Raises ``SyntaxError`` if it is none."""

    def __init__(self, text: str) -> None:
        self.text = " ".join(text.split())
        self.tree = ast.parse(self.text, mode="eval").body
        if any(isinstance(node, ast.JoinedStr) for node in ast.walk(self.tree)):
            raise SyntaxError("a formatted string")

    def evaluate(self, names: Mapping[str, Any]) -> Any:
        evaluator = _Evaluator(_OPERATORS, dict(FUNCTIONS), {"inf": np.inf, "None": None, **names})
        with np.errstate(all="ignore"):
            return evaluator.eval(self.text, previously_parsed=self.tree)
