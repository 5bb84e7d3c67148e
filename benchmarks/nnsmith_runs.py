"""Starts NNSmith, the peer, in its own environment and on one core."""

import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

OPERATORS = 5


@contextlib.contextmanager
def on_core(place):
    """Processes that are started meanwhile stay on one core."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {sorted(cores)[place]})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


@contextlib.contextmanager
def nnsmith(python, target, seconds, folder):
    """Enters once NNSmith is warm. The dictionary then gets its counts, refused cases included, on leaving."""
    script = Path(__file__).with_name("nnsmith_peer.py")
    # The probe's result is cached beside the environment.
    environment = {"XDG_CACHE_HOME": str(Path(python).absolute().parent.parent / "cache"), **os.environ}
    # Threads that spin while they wait for each other would count against it.
    environment |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    counts = {}
    command = [os.path.abspath(python), script, target, str(int(seconds)), str(OPERATORS), folder]
    with open(folder / "log", "w") as log, on_core(-1):
        child = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=folder, env=environment
        )
    with child:
        while child.poll() is None and not (folder / "warm").exists():
            time.sleep(0.25)
        yield counts
    if not child.returncode:
        counts.update(json.loads((folder / "counts.json").read_text()))
    if not counts.get("cases"):
        log = (folder / "log").read_text(errors="replace")[-2000:]
        sys.exit(f"NNSmith made no cases on {target}; delete its cache and retry.\n{log}")
