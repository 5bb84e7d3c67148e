"""Gets a model's outputs from the built-in backends, and from LiteRT with faults planted."""

import functools
import pickle
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.whole_models import faults
from circlecheck.backends import BackendSpec, Call, Worker
from circlecheck.files.models import open_model
from circlecheck.oracle.cases.case import Case, Invocation
from circlecheck.oracle.errors import InputError, NotExportable
from circlecheck.oracle.files import write_file
from circlecheck.oracle.formats.registry import encode, keep_original
from circlecheck.oracle.ir import Array, DType, Graph
from circlecheck.oracle.ops import Settings
from circlecheck.strategies.model_inputs import seeded_input_sets

#: The first of these that runs a model hosts its faults.
_HOSTS = ("litert", "litert-builtin", "tflite-micro", "onnxruntime")


class Job(NamedTuple):
    """One model on so many seeded inputs."""

    path: Path
    seed: int
    count: int
    backends: tuple[str, ...]
    #: A folder for runs and verdicts, so that they are not worked out again.
    keep: Path | None

    def kept(self, suffix: str) -> Path | None:
        return self.keep and self.keep / f"{self.path.name}.{self.seed}.{self.count}.{suffix}"


class Series(NamedTuple):
    """The runs of one backend or one fault; ``None`` for an input on which there is none."""

    backend: str
    #: The kind of fault and the tensor that it spoils; empty for the backend as it is.
    fault: str
    place: str
    outputs: list[list[Array] | None]


@functools.cache
def worker(backend: str) -> Worker:
    return Worker(BackendSpec(backend, timeout=120, memory_mb=0))


def settings_of(backend: str) -> Settings:
    info = worker(backend).info
    return Settings.declared(info.precision, None, info.budgets, info.accumulator, info.algorithms)


def open_case(path: Path, seed: int, count: int) -> tuple[Case, list[list[Array]]]:
    """A case that holds the file itself, and its seeded inputs."""
    model, data = open_model(path)
    inputs = seeded_input_sets(model.graph, seed, count)
    case = Case(model, [Invocation(inputs[0])])
    keep_original(case, data)
    return case, inputs


def run(backend: str, case: Case, inputs: Sequence[Sequence[Array]]) -> list[list[Array] | None]:
    """The outputs for each input, from a model in its initial state."""
    process = worker(backend)
    try:
        model = encode(case, process.info.format)
    except NotExportable:
        return [None] * len(inputs)
    calls = [Call(arrays) for arrays in inputs]
    tensors = [tensor for graph in case.model.graphs() for tensor in graph.tensors()]
    if process.info.has_load and not any(t.variable or t.dtype is DType.RESOURCE for t in tensors):
        outcome = process.run(model, calls)
        return list(outcome.outputs) if outcome.status == "ok" else [None] * len(inputs)
    outcomes = (process.run(model, [call]) for call in calls)
    return [outcome.outputs[0] if outcome.status == "ok" else None for outcome in outcomes]


@functools.lru_cache(1)
def collect(job: Job) -> tuple[list[list[Array]], list[Series]]:
    """A model's inputs and all runs on them, read from the job's folder if they were left there."""
    kept = job.kept("pickle")
    if kept and kept.exists():
        return pickle.loads(kept.read_bytes())
    case, inputs = open_case(job.path, job.seed, job.count)
    collected = inputs, list(_all_series(case, inputs, _working_backends(job.backends)))
    if kept:
        write_file(kept, pickle.dumps(collected))
    return collected


def _all_series(case: Case, inputs: list[list[Array]], backends: Sequence[str]) -> Iterator[Series]:
    """Each backend's runs, and each fault's where it changes the outputs."""
    for backend in backends:
        yield Series(backend, "", "", run(backend, case, inputs))
    graph = case.graph
    for host in (name for name in _HOSTS if name in backends):
        sound = run(host, Case.of(graph, inputs[0]), inputs)
        if None in sound:
            continue
        for kind, tensor, spoilt, feeds in _planted(host, graph, inputs):
            outputs = run(host, Case.of(spoilt, feeds[0]), feeds)
            changed = [_if_changed(*pair) for pair in zip(outputs, sound, strict=True)]
            yield Series(host, kind, tensor.name, changed)
        return


def _planted(host: str, graph: Graph, inputs: list[list[Array]]) -> Iterator[tuple]:
    for kind, weights, spoilt in faults.spoilt_weights(graph):
        yield kind, weights, spoilt, inputs
    for node, skip in faults.skip_connections(graph):
        shown = run(host, Case.of(replace(graph, outputs=[skip, *graph.outputs]), inputs[0]), inputs)
        if None not in shown:
            # The connection still holds what the input before left in it.
            feeds = [[*arrays, shown[index - 1][0]] for index, arrays in enumerate(inputs)]
            yield faults.STALE_SKIP, skip, faults.with_stale_skip(graph, node, skip), feeds


def _if_changed(outputs: list[Array] | None, sound: list[Array]) -> list[Array] | None:
    same = outputs is None or all(np.array_equal(a, b) for a, b in zip(outputs, sound, strict=True))
    return None if same else outputs


@functools.cache
def _working_backends(names: tuple[str, ...]) -> list[str]:
    working = []
    for name in names:
        try:
            settings_of(name)
            working.append(name)
        except InputError as error:
            print(f"left out: {error}", file=sys.stderr)
    return working
