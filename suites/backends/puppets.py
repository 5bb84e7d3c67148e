"""Backends that do what the "model" tells them to."""

import ctypes
import os
import subprocess
import sys
import threading
import time
import zlib
from pathlib import Path
from types import SimpleNamespace
from typing import ClassVar

import numpy as np

JUNK = {
    b"none": None,
    b"bare": np.zeros(2),
    b"lists": [[1.0]],
    b"objects": [np.array([object()])],
    b"dates": [np.array(["2020"], "datetime64")],
}
HOARD = []


class Puppet:
    name = "puppet"
    format = "tflite"

    def run(self, model, inputs):
        if model in JUNK:
            return JUNK[model]
        order, _, argument = model.decode().partition(" ")
        return getattr(self, order)(argument) or inputs

    def echo(self, _):
        pass

    def checksum(self, text):
        return [np.int64(zlib.crc32(text.encode()))]

    def pid(self, _):
        return [np.int64(os.getpid())]

    def segfault(self, _):
        print("\x1b[31mlast words")
        ctypes.string_at(0)

    def exit(self, _):
        os._exit(0)

    def fail(self, _):
        raise KeyError("boom")

    def refuse(self, _):
        ctypes.CDLL(None).puts(b"no such kernel")
        raise NotImplementedError

    def chatter(self, _):
        print("noise\n" * 100_000)

    def babble(self, _):
        while True:
            print("noise")

    def hang(self, path):
        """Starts a process of its own, then blocks in native code, holding the interpreter's lock."""
        helper = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
        if path:
            Path(path + ".part").write_text(
                f"{os.getpid()} {os.getppid()} {helper.pid} {os.environ['TMPDIR']}"
            )
            os.rename(path + ".part", path)
        ctypes.PyDLL(None).sleep(60)

    def sleep(self, _):
        ctypes.PyDLL(None).sleep(60)

    def doze(self, _):
        time.sleep(0.3)

    def allocate(self, megabytes):
        np.empty(int(megabytes) << 20, np.uint8)

    def leak(self, _):
        HOARD.append(np.ones(5 << 20, np.uint8))
        return [np.int64(len(HOARD))]

    def nudge(self, _):
        return [np.array([1.0, 2.5, np.nan], np.float32)]


class Declaring(Puppet):
    version = "1.2"
    precision = "float16"
    max_jobs = 1
    baseline = "other"
    budgets: ClassVar = {"tanh": {"absolute": 1e-3}}
    offloaded = False

    def configure(self, options):
        self.name = options["name"]

    def accepts(self, op, dtype):
        return (op, dtype) == ("ADD", "int8")

    def load(self, model):
        return RunningSum()

    def close(self):
        Path("closed").touch()


class RunningSum:
    def __init__(self):
        self.total = np.zeros(1)

    def run(self, inputs, signature=None):
        self.total += -inputs[0] if signature == "subtract" else inputs[0]
        return [self.total]


class SlowCalls(Puppet):
    def load(self, model):
        return SimpleNamespace(run=lambda inputs: self.run(model, inputs))


class Slow(Puppet):
    def __init__(self):
        time.sleep(1)


class Threaded(Puppet):
    def run(self, model, inputs):
        assert any(thread.name == "service" for thread in threading.enumerate())
        return super().run(model, inputs)


class Nameless(Puppet):
    name = None


class WrongFormat(Puppet):
    format = "pytorch"


class WrongBudget(Puppet):
    budgets: ClassVar = {"TANH": 1e-3}


class Runless(Puppet):
    run = None


class NeedsArguments(Puppet):
    def __init__(self, device):
        pass


class DiesStarting(Puppet):
    def __init__(self):
        print("no device")
        os.abort()
