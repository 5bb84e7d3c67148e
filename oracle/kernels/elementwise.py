"""Compiles an elementwise NumPy function into one pass over its operands, which broadcast."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from circlecheck.oracle.kernels import jit
from circlecheck.oracle.kernels.isa import choose_isa
from circlecheck.oracle.kernels.lanes import Lane, llvm_type

_DTYPES = frozenset(map(np.dtype, ["f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"]))
_INDEX, _BYTE = ir.IntType(64), ir.IntType(8)
#: Below so many elements a call, NumPy's own loops are quicker than calls from Python.
_LEAST_WORK = 2048

#: How an array goes along a row.
Walk = Literal["still", "dense", "strided"]


def run(function: Callable[..., Any], operands: Sequence[Any]) -> Any:
    """What ``function`` gives for arrays, numbers and dtypes. It runs plainly on what has no compiled form."""
    given = [each if isinstance(each, np.dtype) else np.asarray(each) for each in operands]
    arrays = [each for each in given if isinstance(each, np.ndarray)]
    # A dtype is fixed in the code, and anything else is an operand of it.
    signature = tuple((False, x.dtype) if isinstance(x, np.ndarray) else (True, x) for x in given)
    if not all(dtype in _DTYPES for _, dtype in signature) or not all(array.size for array in arrays):
        return function(*operands)
    shape = np.broadcast(*arrays).shape
    largest = max(arrays, key=lambda array: array.size)
    results = [np.empty_like(largest, dtype, shape=shape) for dtype in _result_dtypes(function, signature)]
    views = np.nditer([*arrays, *results], ["external_loop"]).itviews
    if views[0].ndim == 1:
        views = tuple(view[None] for view in views)
    *outer, rows, columns = views[0].shape
    if rows * columns < _LEAST_WORK:
        return function(*operands)
    kernel = _kernel(function, signature, tuple(map(_walk, views)))
    for index in itertools.product(*map(range, outer)):
        kernel(rows, columns, *[x for view in views for x in (view[index].ctypes.data, *view.strides[-2:])])
    return results[0] if len(results) == 1 else tuple(results)


#: For each operand, whether it is a dtype itself; and that, or its elements' dtype.
Signature = tuple[tuple[bool, np.dtype[Any]], ...]


def _as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)


@functools.cache
def _result_dtypes(function: Callable[..., Any], signature: Signature) -> list[np.dtype[Any]]:
    empty = [dtype if is_fixed else np.zeros(0, dtype) for is_fixed, dtype in signature]
    return [result.dtype for result in _as_tuple(function(*empty))]


def _walk(view: NDArray[Any]) -> Walk:
    return "still" if not view.strides[-1] else "dense" if view.strides[-1] == view.itemsize else "strided"


@functools.cache
def _kernel(
    function: Callable[..., Any], signature: Signature, walks: tuple[Walk, ...]
) -> Callable[..., None]:
    """Takes the rows and the columns, then for each operand and result its address and its two strides."""
    module = ir.Module()
    parameters = [_INDEX, _INDEX, *[_BYTE.as_pointer(), _INDEX, _INDEX] * len(walks)]
    kernel = ir.Function(module, ir.FunctionType(ir.VoidType(), parameters), "elementwise")
    builder = ir.IRBuilder(kernel.append_basic_block())
    rows, columns, *rest = kernel.args
    places = zip(rest[::3], rest[1::3], rest[2::3], walks, strict=True)

    def next_element(dtype: np.dtype[Any]) -> ir.Value:
        start, row_stride, stride, walk = next(places)
        start.add_attribute("noalias")
        stride = {"still": _INDEX(0), "dense": _INDEX(dtype.itemsize), "strided": stride}[walk]
        address = builder.gep(start, [builder.add(builder.mul(row, row_stride), builder.mul(column, stride))])
        return builder.bitcast(address, (_BYTE if dtype.kind == "b" else llvm_type(dtype)).as_pointer())

    def load(dtype: np.dtype[Any]) -> Lane:
        stored = builder.load(next_element(dtype), align=1)
        return Lane(
            builder, builder.icmp_unsigned("!=", stored, _BYTE(0)) if dtype.kind == "b" else stored, dtype
        )

    with _loop(builder, rows) as row, _loop(builder, columns) as column:
        for lane in _as_tuple(
            function(*(dtype if is_fixed else load(dtype) for is_fixed, dtype in signature))
        ):
            stored = lane.astype(np.uint8) if lane.dtype.kind == "b" else lane
            builder.store(stored.value, next_element(lane.dtype))
    builder.ret_void()
    (address,) = jit.load(module, choose_isa(None), kernel.name, vectorise=True)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * len(parameters))(address)


@contextlib.contextmanager
def _loop(builder: ir.IRBuilder, count: ir.Value) -> Iterator[ir.Value]:
    """Counts from 0 up to ``count``, which is at least 1."""
    before, body, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
    builder.branch(body)
    builder.position_at_end(body)
    index = builder.phi(_INDEX)
    index.add_incoming(_INDEX(0), before)
    yield index
    following = builder.add(index, _INDEX(1), flags=["nsw"])
    index.add_incoming(following, builder.block)
    builder.cbranch(builder.icmp_signed("<", following, count), body, after)
    builder.position_at_end(after)
