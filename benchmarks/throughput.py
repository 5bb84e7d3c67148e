"""How fast a campaign is: against NNSmith, with two jobs, in memory, and on long graphs.

    python -m benchmarks.throughput [--peer] [--scaling] [--memory] [--depth] [--time 2m] [--calls N]

Without a part's flag, all run. Each campaign is a whole `circlecheck fuzz` command with the built-in ledger.
Its time covers all processes, start-up, probes and shrinking; NNSmith's covers its warm loop alone.
`--peer` needs `--nnsmith PYTHON`, an environment with nnsmith==0.1.0, torch, onnx, onnxruntime and tensorflow.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.campaigns import report_target, tree
from benchmarks.nnsmith_runs import OPERATORS, nnsmith, on_core
from circlecheck.cli.arguments import duration

LONG = 50
#: For each of our backends, NNSmith's name for it and the target ratio.
PEERS = {"litert": ("tflite", 100), "onnxruntime": ("onnxruntime", 15)}
#: About what a CI job or a newcomer gives a campaign.
_PEER_SECONDS = 40
_POLL_SECONDS = 0.25


@dataclass
class Run:
    report: dict
    seconds: float
    cpu_seconds: float
    #: Of all processes together, at each poll.
    megabytes: list[float]

    @property
    def judged(self):
        verdicts = self.report["verdicts"]
        return sum(verdicts.values()) - verdicts["unsupported"] - verdicts["undetermined"]

    def rate(self, count):
        """A count of the summary, for the judged cases alone, per second."""
        return self.report[count] * self.judged / self.report["cases"] / self.seconds


def fuzz(backend, *options, operators=OPERATORS):
    """Workers are not all waited for by their parents, so each process's CPU time is polled."""
    with tempfile.TemporaryDirectory() as out, tempfile.TemporaryFile() as stdout:
        arguments = [
            "--backend",
            backend,
            "--max-ops",
            operators,
            "--seed",
            1,
            "--out",
            out,
            "--json",
            *options,
        ]
        start, waited = time.monotonic(), sum(os.times()[2:4])
        child = subprocess.Popen(
            [sys.executable, "-m", "circlecheck", "fuzz", *map(str, arguments)], stdout=stdout
        )
        polled, megabytes = 0.0, []
        while child.poll() is None:
            cpu = resident = 0.0
            for process in tree(child.pid):
                with contextlib.suppress(psutil.Error):
                    cpu += sum(process.cpu_times()[:4])
                    resident += process.memory_info().rss / 2**20
            polled = max(polled, cpu)
            megabytes.append(resident)
            time.sleep(_POLL_SECONDS)
        if child.returncode not in (0, 1):
            sys.exit(f"the campaign on {backend} ended with status {child.returncode}")
        stdout.seek(0)
        cpu_seconds = max(polled, sum(os.times()[2:4]) - waited)
        return Run(json.load(stdout), time.monotonic() - start, cpu_seconds, megabytes)


def peer(args):
    """Both run at once, a core each: a shared host's speed can halve from one minute to the next."""
    for backend, (name, target) in PEERS.items():
        with contextlib.ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            counts = args.nnsmith and stack.enter_context(nnsmith(args.nnsmith, name, _PEER_SECONDS, folder))
            stack.enter_context(on_core(0))
            run = fuzz(backend, "--time", f"{_PEER_SECONDS}s", "--calls", args.calls)
        ours, calls = run.rate("operators"), run.rate("operator_calls")
        print(f"{backend}: {run.judged:,} of {run.report['cases']:,} judged, {ours:.0f} operators a second")
        print(f"       {calls:.0f} if each call counts; {len(run.report['known'])} known faults met")
        if counts is None:
            print("       no ratio without --nnsmith")
            continue
        theirs = OPERATORS * counts["cases"] / counts["cpu_seconds"]
        print(f"NNSmith on {name}: {theirs:.1f} operators a second")
        report_target(f"times NNSmith's rate on {backend}", ours / theirs, at_least=target)
        print(f"       {calls / theirs:.1f} if each call counts")


def scaling(args):
    one, two = (fuzz("litert", "--time", f"{args.time}s", "--jobs", jobs) for jobs in (1, 2))
    rates = [run.judged / run.seconds for run in (one, two)]
    print(f"litert: {rates[0]:.0f} cases judged a second with one job, {rates[1]:.0f} with two")
    report_target("two jobs against one", rates[1] / rates[0], at_least=1.8)


def memory(args):
    samples = fuzz("litert", "--cases", args.memory_cases, "--jobs", 2).megabytes
    tenths = [
        statistics.median(samples[i * len(samples) // 10 : (i + 1) * len(samples) // 10]) for i in range(10)
    ]
    print(f"{args.memory_cases:,} cases, megabytes in each tenth: {' '.join(f'{x:.0f}' for x in tenths)}")
    report_target("memory in the last tenth against the third", tenths[-1] / tenths[2], at_most=1.1)


def depth(args):
    for backend in PEERS:
        runs = [fuzz(backend, "--time", f"{args.time}s", operators=size) for size in (OPERATORS, LONG)]
        costs = [run.cpu_seconds / run.report["cases"] for run in runs]
        for run, cost in zip(runs, costs, strict=True):
            size, share = run.report["operators"] / run.report["cases"], run.judged / run.report["cases"]
            print(f"{backend}: {1000 * cost:.1f} ms for {size:.1f} operators, {share:.0%} judged")
        report_target(f"{LONG} operators against {OPERATORS} on {backend}", costs[1] / costs[0], at_most=12)


def main():
    parts = (peer, scaling, depth, memory)
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for part in parts:
        parser.add_argument(f"--{part.__name__}", action="store_true")
    parser.add_argument("--time", type=duration, default="2m", help="for --scaling and --depth")
    parser.add_argument("--calls", type=int, default=1, metavar="N", help="for --peer, as in `fuzz`")
    parser.add_argument("--memory-cases", type=int, default=500_000, metavar="N")
    parser.add_argument("--nnsmith", metavar="PYTHON", help="the interpreter of NNSmith's environment")
    args = parser.parse_args()
    for part in [part for part in parts if getattr(args, part.__name__)] or parts:
        part(args)


if __name__ == "__main__":
    main()
