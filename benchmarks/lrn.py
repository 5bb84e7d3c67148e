"""Times the LRN kernel against oneDNN, onnxruntime, TF Lite and a plain copy, and judges its targets.

It needs oneDNN 3's shared library, which circlecheck does not depend on (x86-64 Linux):

    python -m venv onednn-venv && onednn-venv/bin/pip install onednn-cpu-gomp==2023.2.0
    python -m benchmarks.lrn --onednn onednn-venv

Run it from the repository's root on an idle machine; it takes about two minutes. The contenders of
a case take turns on the same arrays, in warmed bursts, and each is given its best time. Every
contender's output is first checked against the float64 definition. Exits with 1 if a target is missed.
"""

import argparse
import math
import platform
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from benchmarks.lrn_accuracy import worst_error
from benchmarks.lrn_peers import Call, OneDnn, Shape, prepare_onnxruntime, prepare_tflite
from circlecheck.oracle.kernels import LAYOUTS, Lrn, available_isas, physical_shape, reorder
from circlecheck.oracle.kernels.layouts import aligned_empty
from suites.kernels.reference import lrn_reference, ulp_error

IMAGES = [(1, 96, 55, 55), (1, 256, 27, 27), (1, 64, 56, 56), (1, 192, 56, 56)]
BATCH = (32, 96, 55, 55)
SHAPES = [*IMAGES, BATCH]
USUAL = {"size": 5, "alpha": 1e-4, "beta": 0.75, "k": 1.0, "across_channels": True}
CASES = {
    "across, size 5": {},
    "within, size 3": {"across_channels": False, "size": 3},
    "within, size 5": {"across_channels": False},
    "beta 0.6": {"beta": 0.6},
    "size 3": {"size": 3},
    "size 9": {"size": 9},
}
BURST_SECONDS = 0.004
PEER_ULP = 200  # only to show that a peer was set up to compute the same thing


@dataclass
class Contender:
    call: Call
    implementation: str = ""
    seconds: float = math.inf


Race = dict[str, Contender]


def enter(shape: Shape, case: str, x: np.ndarray, y: np.ndarray, onednn: OneDnn, isa: str) -> Race:
    """The contenders of one case. `x` and `y` are flat, and each layout views them in its own way."""
    options = USUAL | CASES[case]
    race = {"copy": Contender(partial(np.copyto, y, x))}
    for layout in LAYOUTS:
        source, target = (array.reshape(physical_shape(shape, layout)) for array in (x, y))
        read: Callable[[], np.ndarray] = target.view
        call, implementation = onednn.prepare(shape, layout, source, target, options)
        entries = [(f"oneDNN {layout}", Contender(call, implementation), read)]
        for threads in (1, 2) if case == "across, size 5" else (1,):
            call = partial(Lrn(shape, layout, threads=threads, isa=isa, **options), source, target)
            entries.append((f"Lrn {layout}" + ", 2 threads" * (threads - 1), Contender(call), read))
        if case == "across, size 5" and layout == "nchw":
            entries.append(("onnxruntime", Contender(prepare_onnxruntime(source, target, options)), read))
        if case == "across, size 5" and layout == "nhwc":
            call, read = prepare_tflite(source, options)
            entries.append(("TF Lite", Contender(call), read))

        expected = lrn_reference(reorder(source[-1:], layout, "nchw"), **options)
        for name, contender, read in entries:
            y[:] = np.nan
            contender.call()
            error = ulp_error(reorder(read()[-1:], layout, "nchw"), expected)
            if error > (5 if name.startswith("Lrn") else PEER_ULP):
                sys.exit(f"{name} is wrong by {error:.3g} ULP on {shape}, {case}")
            race[name] = contender
    return race


def run_round(race: Race, slowest: float) -> None:
    """A burst for each contender, but for those already known to take over `slowest` seconds a call."""
    for contender in race.values():
        if slowest < contender.seconds < math.inf:
            continue
        start, times = time.perf_counter(), []
        while len(times) < (1 if sum(times) > 0.02 else 3) or time.perf_counter() - start < BURST_SECONDS:
            before = time.perf_counter()
            contender.call()
            times.append(time.perf_counter() - before)
        contender.seconds = min(contender.seconds, *times)


def print_times(case: str, races: list[Race]) -> None:
    print(f"\n{case + ' (microseconds)':32}" + "".join(f"{'x'.join(map(str, s)):>13}" for s in SHAPES))
    for name in sorted(races[0], key=str.lower):
        chosen = ", ".join(dict.fromkeys(race[name].implementation for race in races))
        print(f"  {name:30}" + "".join(f"{race[name].seconds * 1e6:13.0f}" for race in races) + f"  {chosen}")


def onednn_best(race: Race, *, fast_path: bool) -> float | None:
    """oneDNN's best time among the layouts that it runs on its fast path (JIT code), or off it."""
    entries = [entry for name, entry in race.items() if name.startswith("oneDNN")]
    return min((e.seconds for e in entries if ("jit" in e.implementation) == fast_path), default=None)


class Targets:
    def __init__(self) -> None:
        self.missed = 0

    def judge(self, what: str, values: list[float], relation: str, limit: float) -> None:
        met = max(values) <= limit if relation == "<=" else min(values) >= limit
        self.missed += not met
        self.show("met" if met else "MISSED", f"{what} {relation} {limit:g}", values)

    def show(self, verdict: str, what: str, values: list[float]) -> None:
        print(f"  {verdict:7}{what:76}" + "".join(f"{value:7.2f}" for value in values))


def judge_speed(results: dict[str, list[Race]], targets: Targets) -> None:
    def against_onednn(case: str, layout: str, fast_path: bool) -> list[float]:
        pairs = [(r[f"Lrn {layout}"].seconds, onednn_best(r, fast_path=fast_path)) for r in results[case]]
        return [ours / theirs for ours, theirs in pairs if theirs]

    for case in list(CASES)[:3]:
        for layout in LAYOUTS:
            what, ratios = (
                f"{case}, {layout}: time / oneDNN's best layout",
                against_onednn(case, layout, True),
            )
            if not ratios:
                targets.show("-", f"{case}, {layout}: oneDNN has no fast path on this CPU", [])
                continue
            targets.judge(what, ratios, "<=", 1.0)
            if case == "across, size 5" and layout.startswith("nChw"):
                targets.judge("    their geometric mean", [geometric_mean(ratios)], "<=", 0.85)
    for case in list(CASES)[3:]:
        for layout in LAYOUTS:
            speedups = [1 / ratio for ratio in against_onednn(case, layout, False)]
            targets.judge(f"{case}, {layout}: speed / oneDNN's best off its fast path", speedups, ">=", 25)
            if ratios := against_onednn(case, layout, True):
                targets.show("", "    time / oneDNN's fast path, which this CPU has for one layout", ratios)

    *images, batch = usual = results["across, size 5"]
    for layout in LAYOUTS:
        ours = f"Lrn {layout}"
        for peer in "onnxruntime", "TF Lite":
            speedups = [race[peer].seconds / race[ours].seconds for race in usual]
            targets.judge(f"{layout}: speed / {peer}'s", speedups, ">=", 40)
        targets.judge(
            f"{layout}: batch of 32 / a copy", [batch[ours].seconds / batch["copy"].seconds], "<=", 1.5
        )
        speedups = [race[ours].seconds / race[f"{ours}, 2 threads"].seconds for race in images]
        targets.judge(f"{layout}: speed of two threads / one, single images", speedups, ">=", 1.6)


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    facts = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
    if "model name" not in facts:
        return platform.processor() or platform.machine()
    return f"{facts['model name']} (family {facts.get('cpu family')}, model {facts.get('model')})"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--onednn", metavar="PREFIX", help="holds lib/libdnnl.so.3 (default: this Python's)")
    parser.add_argument("--isa", choices=available_isas(), help="hold the kernel and oneDNN to this one")
    parser.add_argument("--seconds", type=float, default=90, help="time spent timing (default: 90)")
    arguments = parser.parse_args()
    isa = arguments.isa or available_isas()[0]
    try:
        onednn = OneDnn(arguments.onednn, {"avx2": "AVX2", "portable": "SSE41"}.get(arguments.isa))
    except OSError as error:
        parser.error(f"cannot load oneDNN ({error}); --help says how to install it")
    peers = (
        f"oneDNN {onednn.version}, onnxruntime {version('onnxruntime')}, LiteRT {version('ai-edge-litert')}"
    )
    print(f"CPU: {cpu_name()}; kernel for {isa}; {peers}", flush=True)

    results: dict[str, list[Race]] = {case: [] for case in CASES}
    arrays = []  # the peers hold only addresses
    for shape in SHAPES:
        x, y = aligned_empty((2, math.prod(shape)))
        x[:] = 30 * np.random.default_rng(0).standard_normal(x.size, np.float32)
        arrays.append((x, y))
        for case in CASES:
            results[case].append(enter(shape, case, x, y, onednn, isa))

    # A round visits every case, so that a slow spell of the machine cannot cover all of any one.
    deadline, rounds = time.perf_counter() + arguments.seconds, 0
    while not rounds or time.perf_counter() < deadline:
        for races in results.values():
            for race in races:
                run_round(race, slowest=0.02 if rounds % 6 else math.inf)
            for race in results["across, size 5"][: len(IMAGES)]:
                run_round(race, slowest=0.001)  # two threads need a moment when both cores are free
        rounds += 1
    for case, races in results.items():
        print_times(case, races)

    print(f"\nTargets, shape by shape (best of {rounds} rounds)")
    targets = Targets()
    judge_speed(results, targets)
    targets.judge("largest error in ULP, |beta| up to 1", [worst_error(isa)], "<=", 5)
    print(f"\n{targets.missed} missed" if targets.missed else "\nAll met")
    return 1 if targets.missed else 0


if __name__ == "__main__":
    sys.exit(main())
