"""Runs the kernel on logical arrays, in the least comfortable memory that is legal."""

import ctypes
import mmap
import sys

import numpy as np

from circlecheck.oracle.kernels import Lrn, reorder
from suites.kernels.reference import lrn_reference, ulp_error

SENTINEL = 0x7FC12345  # a NaN that no arithmetic makes


def fenced(shape, at_end):
    """An array with one end against a page that may not be accessed, and the sentinels at its other end."""
    count, page = int(np.prod(shape)), mmap.PAGESIZE
    inner = (4 * count // page + 2) * page
    memory = np.frombuffer(mmap.mmap(-1, inner + 2 * page), np.uint32)
    memory[:] = SENTINEL
    if sys.platform != "win32":
        for offset in 0, page + inner:
            address = ctypes.c_void_p(memory.ctypes.data + offset)
            assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
    usable = memory[page // 4 : -page // 4]
    usable = usable[::-1] if at_end else usable
    array = usable[:count][::-1] if at_end else usable[:count]
    return array.view(np.float32).reshape(shape), usable[count:]


def run(x, layout, *, at_end=True, **options):
    """The logical result. The input's padding holds NaN; the output's must come out as +0."""
    lrn = Lrn(x.shape, layout, **options)
    padding = reorder(np.ones(x.shape, bool), "nchw", layout) == 0
    source, _ = fenced(lrn.physical_shape, at_end)
    target, beyond = fenced(lrn.physical_shape, at_end)
    source[...] = np.where(padding, np.nan, reorder(x, "nchw", layout))
    before = source.tobytes()
    assert lrn(source, target) is target
    assert source.tobytes() == before
    assert np.all(beyond == SENTINEL)
    assert np.all(target.view(np.uint32) != SENTINEL)
    assert np.all(target.view(np.uint32)[padding] == 0)
    return reorder(target, layout, "nchw", channels=x.shape[1])


def error(x, layout, *, isa=None, threads=1, at_end=True, **options):
    actual = run(x, layout, isa=isa, threads=threads, at_end=at_end, **options)
    return ulp_error(actual, lrn_reference(x, **options))


def normal(shape, scale=100.0, seed=0):
    return scale * np.random.default_rng(seed).standard_normal(shape, np.float32)
