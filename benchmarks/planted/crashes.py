"""Crashes, which in a campaign take the backend's process with them."""

import os
import signal

from benchmarks.planted.backend import FLOAT, fault

#: The benchmark replays cases in its own process, where a signal must be an exception instead.
survive = False


def _die(number):
    if survive:
        raise RuntimeError(signal.Signals(number).name)
    os.kill(os.getpid(), number)


@fault("GATHER")
def gather_no_indices_segfaults(s):
    if s.x[1].size == 0:
        _die(signal.SIGSEGV)


@fault("CONV_2D", FLOAT)
def grouped_strided_conv_aborts(s):
    if s.x[0].shape[-1] != s.x[1].shape[-1] and s.options["stride_h"] > 1:
        _die(signal.SIGABRT)


@fault("SPLIT_V")
def split_inferred_size_throws(s):
    if (s.x[1] == -1).any():
        raise ValueError("cannot allocate a tensor of negative size")


@fault("PACK UNPACK")
def pack_rank_6_overruns(s):
    if max(s.x[0].ndim, len(s.node.outputs[0].shape or ())) >= 6:
        raise IndexError("dimension index out of range")
