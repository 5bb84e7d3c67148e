"""A thread pool for jobs of some tens of microseconds, which is less than it takes to wake a thread.

Workers are Python threads that wait in compiled code, without the GIL, each polling a mailbox.
After about a millisecond without work they go to sleep. Each thread, the caller included, works
through its own share of a job, which it tends to have in its cache, and then helps with the others'.
So nobody waits for a worker that is asleep, and a slow core delays the job by one piece at most.
"""

import atexit
import ctypes
import os
import sys
import threading
from functools import cache
from types import SimpleNamespace

from llvmlite import ir

from . import jit
from .emit import I8, I32, I64, POINTER, VOID, Code, Pointer, Value, Variable
from .kernel import PARAMETERS

MAX_THREADS = 256
_POLLS = 4000  # each yields the core, which takes a few hundred nanoseconds
_PIECES = 16  # to a share
_IDLE, _POSTED, _CLAIMED = range(3)


class Job(ctypes.Structure):
    """A kernel's runs, to be split evenly between threads that each have a part of `scratch`."""

    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("kernel", "plan", "scratch")),
        *((name, ctypes.c_int64) for name in ("scratch_bytes", "runs", "threads")),
    )


class _Mailbox(ctypes.Structure):
    _fields_ = (
        ("state", ctypes.c_int64),
        ("next_run", ctypes.c_int64),  # of this thread's share
        *((name, ctypes.c_void_p) for name in ("job", "x", "y")),
    )


_MAILBOX_BYTES = 128  # no two mailboxes share a cache line


def _mailbox(code: Code, mailboxes: Value, share: Value) -> dict[str, Pointer]:
    address = (Pointer(mailboxes, I8) + share * _MAILBOX_BYTES).address
    return {field[0]: code.field(address, _Mailbox, field[0]) for field in _Mailbox._fields_}


def _state(mailbox: dict[str, Pointer]) -> Value:
    state = mailbox["state"]
    return state.code.op("load_atomic", state.address, "acquire", 8, typ=I64)


def _set_state(mailbox: dict[str, Pointer], value: int) -> None:
    state = mailbox["state"]
    state.code.op("atomic_rmw", "xchg", state.address, I64(value), "release")


def _claim(mailbox: dict[str, Pointer]) -> Value:
    code, state = mailbox["state"].code, mailbox["state"].address
    return code.op("extract_value", code.op("cmpxchg", state, I64(_POSTED), I64(_CLAIMED), "acquire"), 1)


def _yield_core(code: Code) -> None:
    code.call("SwitchToThread" if sys.platform == "win32" else "sched_yield", I32)


def _share_start(job: SimpleNamespace, share: Value) -> Value:
    return job.runs * share // job.threads


def _work(code: Code, mailboxes: Value, job: SimpleNamespace, x: Value, y: Value, own: Value) -> None:
    """Runs pieces of the share `own`, and then of every other, until none is left."""
    scratch = (Pointer(job.scratch, I8) + own * job.scratch_bytes).address
    piece = job.runs // (job.threads * _PIECES) + 1
    job.kernel.raw.type = ir.FunctionType(VOID, PARAMETERS).as_pointer()  # llvmlite calls typed pointers only
    with code.loop(own, own + job.threads) as turn:
        share = turn % job.threads
        next_run, end = _mailbox(code, mailboxes, share)["next_run"].address, _share_start(job, share + 1)
        taken = Variable(code.op("atomic_rmw", "add", next_run, piece, "monotonic"))
        with code.loop_on(taken, end) as first:
            arguments = job.plan, x, y, scratch, first, code.min(first + piece, end)
            code.op("call", job.kernel, [argument.raw for argument in arguments])
            taken.set(code.op("atomic_rmw", "add", next_run, piece, "monotonic"))


def _write_serve(module: ir.Module) -> None:
    code = Code(module, "serve", (POINTER, I64))
    mailboxes, share = code.arguments
    mailbox = _mailbox(code, mailboxes, share)
    polls = Variable(code.value(0))
    with code.loop_on(polls, _POLLS) as count:
        polls.set(count + 1)
        with code.when(_state(mailbox).equals(_POSTED)), code.when(_claim(mailbox)):
            job = code.read_struct(mailbox["job"].load(), Job)
            _work(code, mailboxes, job, mailbox["x"].load(), mailbox["y"].load(), share)
            _set_state(mailbox, _IDLE)
            polls.set(code.value(0))
        _yield_core(code)
    code.finish()


def _write_dispatch(module: ir.Module) -> None:
    code = Code(module, "dispatch", (POINTER,) * 4)
    mailboxes, job_address, x, y = code.arguments
    job = code.read_struct(job_address, Job)
    with code.loop(0, job.threads) as share:
        mailbox = _mailbox(code, mailboxes, share)
        for name, value in ("next_run", _share_start(job, share)), ("job", job_address), ("x", x), ("y", y):
            mailbox[name].store(value)
    with code.loop(1, job.threads) as share:
        _set_state(_mailbox(code, mailboxes, share), _POSTED)
    _work(code, mailboxes, job, x, y, code.value(0))
    finished = Variable(code.value(1))
    with code.loop_on(finished, job.threads) as share:
        mailbox = _mailbox(code, mailboxes, share)
        with code.when(_state(mailbox).equals(_POSTED)), code.when(_claim(mailbox)):
            _set_state(mailbox, _IDLE)  # that worker never came
        busy = _state(mailbox).differs(_IDLE)
        with code.when(busy):
            _yield_core(code)
        finished.set(code.select(busy, share, share + 1))
    code.finish()


class Pool:
    def __init__(self) -> None:
        module = ir.Module()
        _write_serve(module)
        _write_dispatch(module)
        serve, dispatch = jit.load(module, "portable", "serve", "dispatch")
        self._serve = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(serve)
        self._dispatch = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4)(dispatch)
        self._reset()
        atexit.register(self._close)  # no thread may be in compiled code when Python frees it
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._mailboxes = (ctypes.c_int64 * (MAX_THREADS * _MAILBOX_BYTES // 8))()
        self._in_use = threading.Lock()
        self._workers: list[tuple[threading.Thread, threading.Event]] = []
        self._closed = False

    def try_run(self, job: Job, x: int, y: int) -> bool:
        """Runs the job and returns True, unless the pool is serving another caller."""
        if self._closed or not self._in_use.acquire(False):
            return False
        try:
            helpers = job.threads - 1
            while len(self._workers) < helpers:
                self._add_worker()
            for _, awake in self._workers[:helpers]:
                if not awake.is_set():
                    awake.set()
            self._dispatch(self._mailboxes, ctypes.addressof(job), x, y)
        finally:
            self._in_use.release()
        return True

    def _add_worker(self) -> None:
        share, awake = len(self._workers) + 1, threading.Event()
        thread = threading.Thread(
            target=self._worker_loop, args=(share, awake), name=f"lrn-{share}", daemon=True
        )
        thread.start()
        self._workers.append((thread, awake))

    def _worker_loop(self, share: int, awake: threading.Event) -> None:
        while not self._closed and awake.wait():
            self._serve(self._mailboxes, share)
            awake.clear()

    def _close(self) -> None:
        with self._in_use:
            self._closed = True
        for thread, awake in self._workers:
            awake.set()
            thread.join()


@cache
def shared_pool() -> Pool:
    return Pool()
