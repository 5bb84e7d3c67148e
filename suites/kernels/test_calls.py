"""Arguments, threads and the code cache."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from circlecheck.oracle.kernels import LAYOUTS, Lrn, reorder
from suites.kernels.running import normal

SHAPE = (2, 20, 5, 7)
LARGE = (2, 44, 37, 41)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shape": (1, 2, 3)}, "four integers"),
        ({"shape": (1, 2.5, 3, 4)}, "four integers"),
        ({"shape": (1, -2, 3, 4)}, "negative"),
        ({"shape": (2**20,) * 4}, "too large"),
        ({"layout": "nChw4c"}, "unknown layout"),
        ({"size": 0}, "size must be a positive"),
        ({"size": 2.5}, "size must be a positive"),
        ({"threads": 0}, "threads must be a positive"),
        ({"alpha": float("nan")}, "alpha must be a finite"),
        ({"beta": "1"}, "beta must be a finite"),
        ({"isa": "mmx"}, "'mmx' is not available"),
    ],
)
def test_bad_parameters_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        Lrn(**{"shape": SHAPE} | options)


def test_bad_arrays_are_refused():
    lrn = Lrn(SHAPE)
    x = reorder(normal(SHAPE), "nchw", "nChw16c")
    unaligned = np.ndarray(x.shape, np.float32, bytearray(x.nbytes + 1), 1)
    for kind, message, arguments in [
        (TypeError, "x must be a NumPy array", [x.tolist()]),
        (TypeError, "x must be float32, got float64", [x.astype(float)]),
        (TypeError, "x must be float32", [x.astype(x.dtype.newbyteorder())]),
        (ValueError, r"x must have shape \(2, 2, 5, 7, 16\)", [normal(SHAPE)]),
        (TypeError, "out must be float32", [x, x.astype(np.float16)]),
        (ValueError, "out must have shape", [x, x[:1].copy()]),
        (ValueError, "out must be writeable", [x, np.frombuffer(x.tobytes(), np.float32).reshape(x.shape)]),
        (ValueError, "C-contiguous", [x, x.copy()[::-1]]),
        (ValueError, "aligned", [x, unaligned]),
    ]:
        with pytest.raises(kind, match=message):
            lrn(*arguments)


def test_strided_unaligned_and_read_only_inputs():
    lrn, x = Lrn(SHAPE, "nchw"), normal(SHAPE)
    unaligned = np.frombuffer(b"." + x.tobytes(), np.float32, offset=1).reshape(SHAPE)
    read_only = np.frombuffer(x.tobytes(), np.float32).reshape(SHAPE)
    for odd in np.asfortranarray(x), x[:, ::-1], np.broadcast_to(x[:, :1], SHAPE), unaligned, read_only:
        assert np.array_equal(lrn(odd), lrn(odd.copy()))


@pytest.mark.parametrize("shift", [0, 1, -1, 700, -1399])
def test_out_may_overlap_the_input(shift):
    lrn, memory = Lrn(SHAPE, "nchw"), normal(4200)
    x, out = (memory[start : start + 1400].reshape(SHAPE) for start in (1400, 1400 + shift))
    expected = lrn(x)
    assert np.array_equal(lrn(x, out), expected)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("options", [{}, {"size": 3, "across_channels": False}], ids=["across", "within"])
def test_threads_never_change_the_result(layout, options):
    x = reorder(normal(LARGE), "nchw", layout)
    expected = Lrn(LARGE, layout, **options)(x)
    for threads in 2, 3, 1000:
        lrn = Lrn(LARGE, layout, threads=threads, **options)
        for pause in 0, 0, 0, 0.01, 0:  # the workers fall asleep in the pause
            time.sleep(pause)
            assert np.array_equal(lrn(x, np.full_like(x, np.nan)), expected)


def test_one_kernel_serves_concurrent_callers():
    lrn = Lrn(LARGE, "nchw", threads=2)
    inputs = [normal(LARGE, seed=seed) for seed in range(4)]
    expected = [lrn(x) for x in inputs]
    with ThreadPoolExecutor(4) as callers:
        assert all(callers.map(lambda n: np.array_equal(lrn(inputs[n % 4]), expected[n % 4]), range(200)))


def python(script, **environment):
    prelude = "import os, sys, threading, numpy as np; from circlecheck.oracle.kernels import Lrn\n"
    command = [sys.executable, "-c", prelude + script]
    root = Path(__file__).parents[2]
    done = subprocess.run(command, cwd=root, env=os.environ | environment, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().strip()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_llvm_loads_late_and_threads_survive_a_fork_and_exit():
    script = f"""
assert "llvmlite" not in sys.modules
lrn, x = Lrn({LARGE}, "nchw", threads=2), np.ones({LARGE}, "f4")
expected = lrn(x)
if os.fork() == 0:
    sys.exit(0 if np.array_equal(lrn(x), expected) and threading.active_count() == 2 else 1)
print(os.wait()[1])
lrn(x)
"""
    assert python(script) == "0"


def test_compiled_code_is_cached_and_a_damaged_or_unwritable_cache_is_harmless(tmp_path):
    script = "print(Lrn((1, 1, 1, 1), 'nchw', 1, 1.0, 1.0, 1.0)(np.ones((1, 1, 1, 1), 'f4')).item())"
    assert python(script, CIRCLECHECK_KERNEL_CACHE=str(tmp_path)) == "0.5"
    (entry,) = tmp_path.iterdir()
    code = entry.read_bytes()
    no_compiling = "from circlecheck.oracle.kernels import jit; del jit.optimise; "
    assert python(no_compiling + script, CIRCLECHECK_KERNEL_CACHE=str(tmp_path)) == "0.5"
    entry.write_bytes(code[:-100])
    assert python(script, CIRCLECHECK_KERNEL_CACHE=str(tmp_path)) == "0.5"
    assert entry.read_bytes() == code
    assert python(script, CIRCLECHECK_KERNEL_CACHE=str(entry / "not a folder")) == "0.5"
