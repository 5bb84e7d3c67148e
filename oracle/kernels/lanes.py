"""Stands in for an array while a NumPy function is traced: each operation on it emits one element's LLVM IR."""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numpy.lib.mixins import NDArrayOperatorsMixin

_FLOAT_TYPES = {4: ir.FloatType(), 8: ir.DoubleType()}
#: The builder's method for floats, and for integers and truth values.
_ARITHMETIC = {
    "add": ("fadd", "add"),
    "subtract": ("fsub", "sub"),
    "multiply": ("fmul", "mul"),
    "divide": ("fdiv", ""),
    "negative": ("fneg", "neg"),
    "bitwise_and": ("", "and_"),
    "bitwise_or": ("", "or_"),
    "bitwise_xor": ("", "xor"),
    "invert": ("", "not_"),
}
_COMPARISONS = {
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "equal": "==",
    "not_equal": "!=",
}
_INTRINSICS = {"absolute": "llvm.fabs"} | {name: f"llvm.{name}" for name in ("rint", "floor", "ceil", "sqrt")}
#: What ``np.frompyfunc`` makes of ``math``'s functions, which are the C library's.
_FROM_LIBM = {f"{name} (vectorized)": name for name in ("erf", "erfc")}
_COMPOSED = {
    "minimum": lambda a, b: np.where((a < b) | np.isnan(a), a, b),
    "maximum": lambda a, b: np.where((a > b) | np.isnan(a), a, b),
    "fmin": lambda a, b: np.where((a < b) | np.isnan(b), a, b),
    "fmax": lambda a, b: np.where((a > b) | np.isnan(b), a, b),
    "isnan": lambda a: np.not_equal(a, a),
    "isfinite": lambda a: np.abs(a) < np.inf,
}


def llvm_type(dtype: np.dtype[Any]) -> ir.Type:
    if dtype.kind == "f":
        return _FLOAT_TYPES[dtype.itemsize]
    return ir.IntType(1 if dtype.kind == "b" else 8 * dtype.itemsize)


class Lane(NDArrayOperatorsMixin):
    """It follows NumPy's rules for types, and rounds every operation as NumPy does: nothing is contracted."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value, dtype: np.dtype[Any]) -> None:
        self.builder, self.value, self.dtype = builder, value, dtype

    def __bool__(self) -> bool:
        raise TypeError("a fused function cannot branch on an element; use np.where")

    def astype(self, dtype: Any) -> Lane:
        old, new, builder = self.dtype, np.dtype(dtype), self.builder
        if old == new:
            return self
        if old.kind == new.kind == "f":
            convert = builder.fpext if new.itemsize > old.itemsize else builder.fptrunc
        elif old.kind == "f":
            convert = builder.fptosi if new.kind == "i" else builder.fptoui
        elif new.kind == "f":
            convert = builder.sitofp if old.kind == "i" else builder.uitofp
        elif new.itemsize < old.itemsize:
            convert = builder.trunc
        else:
            convert = builder.sext if old.kind == "i" else builder.zext
        return Lane(builder, convert(self.value, llvm_type(new)), new)

    def view(self, dtype: Any) -> Lane:
        new = np.dtype(dtype)
        return Lane(self.builder, self.builder.bitcast(self.value, llvm_type(new)), new)

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        if function is not np.where:
            return NotImplemented
        condition, *choices = operands
        dtype = np.result_type(*(each.dtype if isinstance(each, Lane) else each for each in choices))
        chosen = self.builder.select(condition.value, *(self._lane(each, dtype).value for each in choices))
        return Lane(self.builder, chosen, dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            return NotImplemented
        if ufunc.__name__ in _FROM_LIBM:
            return self._call_libm(_FROM_LIBM[ufunc.__name__])
        given = (getattr(each, "dtype", type(each)) for each in operands)
        *dtypes, result = ufunc.resolve_dtypes((*given, None))
        lanes: list[Any] = [self._lane(each, dtype) for each, dtype in zip(operands, dtypes, strict=True)]
        if ufunc is np.absolute and result.kind != "f":
            return np.where(lanes[0] < 0, -lanes[0], lanes[0])
        if ufunc.__name__ in _COMPOSED:
            return _COMPOSED[ufunc.__name__](*lanes)  # type: ignore[operator]
        return Lane(self.builder, self._emit(ufunc.__name__, dtypes[0], [x.value for x in lanes]), result)

    def _call_libm(self, name: str) -> Lane:
        module, x = self.builder.module, self.astype(np.float64)
        signature = ir.FunctionType(x.value.type, [x.value.type])
        function = module.globals.get(name) or ir.Function(module, signature, name)
        return Lane(self.builder, self.builder.call(function, [x.value]), x.dtype)

    def _lane(self, operand: Any, dtype: np.dtype[Any]) -> Lane:
        if isinstance(operand, Lane):
            return operand.astype(dtype)
        return Lane(self.builder, llvm_type(dtype)(dtype.type(operand).item()), dtype)

    def _emit(self, name: str, dtype: np.dtype[Any], values: list[ir.Value]) -> ir.Value:
        builder = self.builder
        if name in _INTRINSICS:
            return builder.call(builder.module.declare_intrinsic(_INTRINSICS[name], [values[0].type]), values)
        if name in _ARITHMETIC:
            return getattr(builder, _ARITHMETIC[name][dtype.kind != "f"])(*values)
        if dtype.kind == "f":
            compare = builder.fcmp_unordered if name == "not_equal" else builder.fcmp_ordered
        else:
            compare = builder.icmp_signed if dtype.kind == "i" else builder.icmp_unsigned
        return compare(_COMPARISONS[name], *values)
