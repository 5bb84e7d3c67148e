"""Judges each run by the whole-model check, and by the comparisons that people use in its place."""

import sys
from collections.abc import Iterator, Sequence

import msgspec
import numpy as np

from benchmarks.whole_models import faults, runs
from circlecheck import Judgement
from circlecheck.backends import BackendSpec
from circlecheck.judging.verdicts import CaseResult, judge_case
from circlecheck.oracle.cases.case import Case, Invocation
from circlecheck.oracle.cases.expectation import DEFAULT_SETTINGS
from circlecheck.oracle.cases.spread_outputs import expected_of
from circlecheck.oracle.files import write_file
from circlecheck.oracle.ir import Array, Tensor
from circlecheck.shrinking.isolate import find_core
from circlecheck.targets.live import LiveTarget


def _cosine(a: Array, b: Array) -> float:
    lengths = np.linalg.norm(a) * np.linalg.norm(b)
    return float(a @ b / lengths) if lengths else float(np.array_equal(a, b))


#: Whether real values pass against their reference: a strict and a lenient setting of each peer.
PEERS = {
    "allclose 1e-4": lambda a, b: np.allclose(a, b, rtol=1e-4, atol=1e-4),
    "allclose 1e-2": lambda a, b: np.allclose(a, b, rtol=1e-2, atol=1e-2),
    "cosine 0.9999": lambda a, b: _cosine(a, b) >= 0.9999,
    "cosine 0.99": lambda a, b: _cosine(a, b) >= 0.99,
}


class Row(msgspec.Struct):
    """The verdicts on one run."""

    model: str
    input: int
    backend: str
    fault: str
    place: str
    verdict: str
    error_over_spread: float | None
    #: The peers that flag it.
    flagged_by: list[str]
    #: For a mismatch of a backend as it is, an operator that it also gets wrong alone.
    wrong_step: str


def rows_of(job: runs.Job, index: int) -> list[Row]:
    """The verdicts on every run on one input, read from the job's folder if they were left there."""
    kept = job.kept(f"{index}.json")
    if kept and kept.exists():
        return msgspec.json.decode(kept.read_bytes(), type=list[Row])
    with np.errstate(all="ignore"):
        rows = list(_judged(job, index))
    if kept:
        write_file(kept, msgspec.json.encode(rows))
    return rows


def _judged(job: runs.Job, index: int) -> Iterator[Row]:
    model, (inputs, series) = runs.open_case(job.path, 0, 1)[0].model, runs.collect(job)
    case = Case(model, [Invocation(inputs[index])], by_spread=True)
    has_floats = any(t.dtype.is_float for graph in model.graphs() for t in graph.tensors())
    reference = [output.interval and output.interval.value for output in expected_of(case, DEFAULT_SETTINGS)]
    results = [(*each[:3], each.outputs[index]) for each in series if each.outputs[index] is not None]
    if results:
        results += [("", kind, "", x) for kind, x in faults.garbage(case.graph.outputs, results[0][3], index)]
    for backend, fault, place, actual in results:
        settings = runs.settings_of(backend) if has_floats and not fault else DEFAULT_SETTINGS
        result = judge_case(case, [actual], settings)
        ratio = Judgement.of(result).error_over_spread
        flagged_by = _flagging_peers(case.graph.outputs, actual, reference)
        wrong_step = _wrong_step(backend, result) if result.failed and not fault else ""
        yield Row(job.path.name, index, backend, fault, place, result.verdict, ratio, flagged_by, wrong_step)


def _flagging_peers(tensors: Sequence[Tensor], actual: Sequence[Array], reference: Sequence) -> list[str]:
    pairs = [
        (_real(tensor, a), _real(tensor, b))
        for tensor, a, b in zip(tensors, actual, reference, strict=False)
        if b is not None
    ]
    return [
        name for name, passes in PEERS.items() if not all(a.size == b.size and passes(a, b) for a, b in pairs)
    ]


def _real(tensor: Tensor, array: Array) -> Array:
    is_stored = tensor.quant and tensor.dtype.is_integer
    return np.ravel(tensor.quant.dequantize(array) if is_stored else array.astype(np.float64))


def _wrong_step(backend: str, result: CaseResult) -> str:
    """An operator of the model that the backend gets wrong alone, by intervals."""
    target = LiveTarget(BackendSpec(backend, memory_mb=0))
    try:
        core = find_core(target, result).result.case
    finally:
        target.close()
    return "" if core.by_spread or len(core.graph.nodes) > 1 else core.graph.nodes[0].op


def all_rows(job: runs.Job) -> list[Row]:
    rows = [row for index in range(job.count) for row in rows_of(job, index)]
    print(f"{job.path.name}: {len(rows):,} runs", file=sys.stderr)
    return rows
