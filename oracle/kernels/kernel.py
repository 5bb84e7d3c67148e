"""Writes and compiles a kernel: for each run, the window sums, the power, and the slow path if needed."""

import ctypes
from functools import cache

from llvmlite import ir

from . import jit, power
from .emit import I32, I64, POINTER, Code, Pointer, Value, Variable
from .layouts import CACHE_LINE
from .plan import LINE, Variant
from .run import Frame, Run
from .slow import emit_element
from .vectors import Step, any_lane, finish_streaming, misalignment, prefetch, store_streaming, sweep
from .windows import prepare_sums

# kernel(plan, x, y, scratch, first_run, end_run)
PARAMETERS = (POINTER, POINTER, POINTER, POINTER, I64, I64)
_SIGNATURE = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4, ctypes.c_int64, ctypes.c_int64)


class Kernel:
    def __init__(self, variant: Variant) -> None:
        (self.address,) = jit.load(write_kernel(variant), variant.isa, "lrn")
        self.call = _SIGNATURE(self.address)


@cache
def compiled_kernel(variant: Variant) -> Kernel:
    return Kernel(variant)


def write_kernel(variant: Variant) -> ir.Module:
    code = Code(ir.Module(), "lrn", PARAMETERS)
    frame = Frame(code, variant)
    with code.loop(*code.arguments[4:]) as number:
        _RunWriter(frame, number).write()
    if variant.streaming:
        finish_streaming(code, variant.isa)
    code.finish()
    return code.module


class _RunWriter:
    """Two stages meet in `frame.bases`: one stores k + scale * sum, the other applies the power.

    Because they meet in memory, each keeps its own alignment: the first the run's, the second the
    output's. Where the power is cheap, one loop does both, the first stage a few steps ahead, so
    that its loads and shuffles overlap the second's multiplications.
    """

    def __init__(self, frame: Frame, number: Value) -> None:
        self.frame, self.code, self.variant = frame, frame.code, frame.variant
        self.run, self.next_run = Run(frame, number), Run(frame, number + 1)
        self.y = frame.y + self.run.start
        self.sums = prepare_sums(frame, self.run)
        self.furthest = Variable(self.code.value(0, I32, frame.lanes))
        self.overlapped = bool(self.variant.reach) and self.variant.beta is not None
        # Several vectors go side by side, to hide the latency of the power's long chain.
        self.stride = max(LINE, frame.lanes * (2 if self.overlapped else 4))

    def write(self) -> None:
        code, run, stride = self.code, self.run, self.stride
        x = self.frame.x + run.start
        head = code.min(misalignment(self.y, CACHE_LINE), run.count)
        tail = run.count - (run.count - head) % stride
        summed, stored = code.value(0), head
        if self.overlapped:
            lead = 4 * stride
            shared = code.select(run.padded, 0, code.max(run.count - lead, 0) // stride * stride)
            summed, stored = code.select(shared > 0, lead + shared, 0), head + shared
            with code.when(shared > 0):
                with code.loop(0, lead, LINE) as index:
                    self._store_bases(Step(index, LINE))
                self._store_results(x, head, stored, lead - head)
        sweep(summed, run.count, LINE, self._store_bases)
        x = self._clear_padding(x)
        self._store_results(x, stored, tail)
        with code.loop(0, 2) as side:
            self._store_edge(x, code.select(side > 0, tail, 0), code.select(side > 0, run.count, head))
        self._redo_unsafe()

    def _store_bases(self, *steps: Step) -> None:
        totals = [self.sums(step) for step in steps]  # before any store, so that neighbours share squares
        for step, total in zip(steps, totals, strict=True):
            (self.frame.bases + step.index).store(self.frame.base(total))

    def _prefetch(self, index: Value) -> None:
        """Runs are too short for the CPU's own prefetcher: fetch the row that the next is first to read."""
        frame, variant = self.frame, self.variant
        rows_ahead = 1 if variant.block and variant.across else frame.plan.down
        for at in range(0, self.stride, LINE):
            prefetch(frame.x + (self.next_run.start + rows_ahead * frame.plan.length) + index + at)
            if not variant.streaming:
                prefetch(frame.y + self.next_run.start + index + at)

    def _store_results(self, x: Pointer, start: Value, stop: Value, lead: Value | None = None) -> None:
        """Whole, aligned strides; with `lead`, also the bases that far ahead. Powers begin a turn early."""
        stride = self.stride
        store = store_streaming if self.variant.streaming else Pointer.store
        carried = [Variable(value) for value in self._begin(Step(start, stride))]
        with self.code.loop(start, stop, stride) as index:
            self._prefetch(index)
            if lead is not None:
                self._store_bases(*(Step(index + lead + at, LINE) for at in range(0, stride, LINE)))
            begun = [variable.get() for variable in carried]
            for variable, value in zip(carried, self._begin(Step(index + stride, stride)), strict=True):
                variable.set(value)
            store(self.y + index, self._result(x, Step(index, stride), begun))

    def _store_edge(self, x: Pointer, start: Value, stop: Value) -> None:
        """Less than a stride, at either end of the run."""

        def result(step: Step) -> Value:
            return self._result(x, step, self._begin(step))

        if not self.variant.streaming:
            sweep(start, stop, self.frame.lanes, lambda step: step.store(self.y, result(step)))
            return
        # An ordinary store would wait for its line to be read, and hold up the streaming stores behind it.
        edge = self.frame.edge + -start
        sweep(start, stop, self.frame.lanes, lambda step: (edge + step.index).store(result(step)))
        with self.code.loop(start, stop) as index:
            store_streaming(self.y + index, (edge + index).cast(I32).load())

    def _clear_padding(self, x: Pointer) -> Pointer:
        """Makes padding lanes 0 over a base of 1, so that they come out as 0. Returns the inputs to use."""
        frame, run = self.frame, self.run
        if not self.variant.block:
            return x
        with self.code.when(run.padded):
            frame.replace_padding(x, frame.work, run.count, run.live_lanes, 0)
            frame.replace_padding(frame.bases, frame.bases, run.count, run.live_lanes, 1)
        return self.code.select_pointer(run.padded, frame.work, x)

    def _redo_unsafe(self) -> None:
        code, span = self.code, self.frame.plan.bits_span
        with (
            code.when(any_lane(self.furthest.get().above(span)), likely=False),
            code.loop(0, self.run.count) as index,
            code.when(self._distance(Step(index, 0)).above(span)),
        ):
            emit_element(self.frame, self.run, index)

    def _begin(self, step: Step) -> list[Value]:
        return power.begin(self.frame, self._bases(step))

    def _result(self, x: Pointer, step: Step, begun: list[Value]) -> Value:
        frame, code = self.frame, self.code
        for at in range(0, step.lanes, frame.lanes):
            distance = self._distance(Step(step.index + at, frame.lanes))
            if step.mask is not None:
                distance = code.select(step.mask, distance, 0)
            self.furthest.set(code.math("umax", self.furthest.get(), distance))
        return power.complete(frame, step.load(x), self._bases(step), begun)

    def _bases(self, step: Step) -> Value:
        return (self.frame.bases + step.index).load(step.lanes)

    def _distance(self, step: Step) -> Value:
        """Unsigned, it is above `bits_span` for a base that is too small, too large, negative or NaN."""
        return self._bases(step).convert("bitcast", I32) - self.frame.plan.lowest_bits
