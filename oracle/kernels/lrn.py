"""Local response normalisation, built once for a shape and called many times."""

import ctypes
import math
import numbers
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from .isa import choose_isa
from .layouts import aligned_empty, logical_shape, physical_shape
from .plan import Schedule

if TYPE_CHECKING:
    from .pool import Job

_FLOAT32 = np.dtype(np.float32)
_MIN_FLOATS_PER_THREAD = 16384  # below this, handing a share over takes as long as doing it


class Lrn:
    """y = x * (k + alpha / n * sum of x**2 over the window) ** -beta, in float32.

    The window holds `size` channels, or `size` x `size` pixels of one channel if `across_channels`
    is false; n is that count, even where a border clips the window. An even window reaches one
    further forward than back, as in ONNX.

    `shape` is logical NCHW. The arrays passed are physical: see `physical_shape`. `threads` is an
    upper limit, and never changes the result. `isa` forces one of `available_isas()`.
    """

    def __init__(
        self,
        shape: Sequence[int],
        layout: str = "nChw16c",
        size: int = 5,
        alpha: float = 1e-4,
        beta: float = 0.75,
        k: float = 1.0,
        across_channels: bool = True,
        threads: int = 1,
        *,
        isa: str | None = None,
    ) -> None:
        self._shape, self._layout = logical_shape(shape), layout
        self._physical_shape = physical_shape(self._shape, layout)
        size, threads = _positive_integer("size", size), _positive_integer("threads", threads)
        alpha, beta, k = _finite("alpha", alpha), _finite("beta", beta), _finite("k", k)
        self._isa = choose_isa(isa)
        self._bytes = 4 * math.prod(self._physical_shape)
        if self._bytes >= 2**63:
            raise ValueError(f"shape {self._shape} is too large for an array")
        if not self._bytes:
            return

        from .kernel import compiled_kernel  # here, so that importing the package does not load LLVM
        from .pool import MAX_THREADS, shared_pool

        schedule = Schedule(self._shape, layout, size, alpha, beta, k, bool(across_channels), self._isa)
        self._schedule, self._kernel = schedule, compiled_kernel(schedule.variant)
        worthwhile = max(1, self._bytes // 4 // _MIN_FLOATS_PER_THREAD)
        self._threads = min(threads, worthwhile, schedule.runs, MAX_THREADS)
        self._pool = shared_pool() if self._threads > 1 else None
        # A call borrows a job with its scratch space, so that several threads may call at once.
        self._spare_jobs: list[tuple[Job, np.ndarray]] = []

    @property
    def shape(self) -> tuple[int, int, int, int]:
        return self._shape

    @property
    def layout(self) -> str:
        return self._layout

    @property
    def physical_shape(self) -> tuple[int, ...]:
        """The shape of the input and output arrays."""
        return self._physical_shape

    @property
    def isa(self) -> str:
        return self._isa

    def __call__(self, x: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """Normalises `x` into `out`, or a new array. A strided `x`, or one that overlaps `out`, is copied."""
        self._check("x", x)
        if out is None:
            out = aligned_empty(self._physical_shape)
        else:
            self._check("out", out)
            if not out.flags.carray:
                raise ValueError("out must be writeable, C-contiguous and aligned for float32")
        if not self._bytes:
            return out
        source, target, flags = _address(x), _address(out), x.flags
        if abs(source - target) < self._bytes or not (flags.c_contiguous and flags.aligned):
            x = np.array(x, order="C")
            source = _address(x)

        try:
            borrowed = self._spare_jobs.pop()
        except IndexError:
            borrowed = self._new_job()
        job = borrowed[0]
        if self._pool is None or not self._pool.try_run(job, source, target):
            self._kernel.call(job.plan, source, target, job.scratch, 0, job.runs)
        self._spare_jobs.append(borrowed)
        return out

    def _check(self, name: str, array: np.ndarray) -> None:
        if not isinstance(array, np.ndarray):
            raise TypeError(f"{name} must be a NumPy array, got {type(array).__name__}")
        if array.dtype != _FLOAT32:
            raise TypeError(f"{name} must be float32, got {array.dtype}")
        if array.shape != self._physical_shape:
            raise ValueError(
                f"{name} must have shape {self._physical_shape}, which is {self._shape} in "
                f"{self._layout}; got {array.shape}"
            )

    def _new_job(self) -> tuple["Job", np.ndarray]:
        from .pool import Job

        schedule = self._schedule
        scratch = schedule.new_scratch(self._threads)
        plan = ctypes.addressof(schedule.plan)
        job = Job(
            self._kernel.address, plan, scratch.ctypes.data, scratch.strides[0], schedule.runs, self._threads
        )
        return job, scratch


def _address(array: np.ndarray) -> int:
    if array.flags.carray:  # a third of the time that `array.ctypes` takes, which shows in a 30 µs call
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # type: ignore[arg-type]
    return array.ctypes.data


def _positive_integer(name: str, value: int) -> int:
    if not isinstance(value, numbers.Integral) or not 1 <= value < 2**63:
        raise ValueError(f"{name} must be a positive 64-bit integer, got {value!r}")
    return int(value)


def _finite(name: str, value: float) -> float:
    if not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise ValueError(f"{name} must be a finite number, got {value!r}")
    return float(value)
