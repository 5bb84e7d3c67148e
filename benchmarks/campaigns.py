"""What the benchmarks of campaigns share: running one, measuring its processes, and printing a target."""

import contextlib
import time
from pathlib import Path

import psutil

from circlecheck.campaign.coordinator import run_campaign
from circlecheck.campaign.state import State
from circlecheck.cli.arguments import duration


def add_arguments(parser, *, time):
    parser.add_argument("--time", type=duration, default=time, help=f"default: {time}")
    parser.add_argument("--cases", type=int, help="stop after so many cases instead")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--out", type=Path, help="keep the findings in this folder")


def report_target(label, value, *, at_least=None, at_most=None):
    met = value >= at_least if at_most is None else value <= at_most
    bound = f"at least {at_least}" if at_most is None else f"at most {at_most}"
    print(f"{'met   ' if met else 'MISSED'} {label}: {value:.2f} (target: {bound})", flush=True)


def tree(pid=None):
    """A process and its descendants."""
    try:
        root = psutil.Process(pid)
        return [root, *root.children(recursive=True)]
    except psutil.NoSuchProcess:
        return []


def cpu_seconds():
    """The CPU time so far of this process and its descendants, with those that were waited for."""
    total = 0.0
    for process in tree():
        with contextlib.suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total


class Campaign:
    """`circlecheck fuzz` in this process, with a note of when each thing happened."""

    def __init__(self, config, out):
        self.state = State(config, out)
        #: Seconds from the start, by the finding's name.
        self.found_after = {}
        #: Enough to make every case again.
        self.steerings = dict(self.state.steerings)
        self.cpu_seconds = 0.0

    def run(self, jobs, *, cases=None, seconds=None):
        state, start, cpu_start = self.state, time.monotonic(), cpu_seconds()
        state.cases, state.seconds = cases, seconds

        def progress(findings):
            self.found_after.update({finding.record.name: time.monotonic() - start for finding in findings})
            self.steerings.update(state.steerings)
            if findings or state.summary.cases % 1000 == 0 or state.summary.cases == cases:
                self.cpu_seconds = cpu_seconds() - cpu_start

        run_campaign(state, jobs=jobs, progress=progress)
