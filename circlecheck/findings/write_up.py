"""Makes a finding of a failure: its record, its arrays, its script and its report."""

from __future__ import annotations

import hashlib
import itertools
import math
import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from circlecheck.backends.runtimes.raw_files import input_files
from circlecheck.files.documents import to_json
from circlecheck.files.npz import npz_bytes, numbered
from circlecheck.findings.folder import Finding
from circlecheck.findings.harm import harm_of
from circlecheck.findings.needs import in_words
from circlecheck.findings.record import (
    USED_PROCESS,
    ArrayTypes,
    BackendRecord,
    Blame,
    CallRecord,
    ConvertedPorts,
    EarlierCase,
    FindingRecord,
    Origin,
)
from circlecheck.findings.remedy import find_remedy
from circlecheck.findings.repro.script import repro_script
from circlecheck.findings.text import bug_report
from circlecheck.judging.symptom import family, symptom
from circlecheck.judging.verdicts import CaseResult
from circlecheck.judging.whole_model import expected_outputs
from circlecheck.ledger.harms import Harm
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.formats.registry import encode, is_converted, native
from circlecheck.oracle.ir import Array, Node
from circlecheck.oracle.ops import Settings
from circlecheck.oracle.ops.record import lead_tensor, type_label
from circlecheck.oracle.semantics import statistics
from circlecheck.shrinking.peculiarities import peculiarities
from circlecheck.targets.target import Target


def write_up(
    target: Target,
    result: CaseResult,
    *,
    needs: Collection[str] = (),
    siblings: Collection[str] = (),
    shrunk: bool = False,
    stable: bool | None = None,
    origin: Origin | None = None,
    reason: str = "",
    harm: Harm | None = None,
) -> Finding:
    """The finding of a failure as it is: shrink it first."""
    case, info = result.case, target.info
    spec = replace(target.spec, options=target.options, with_defaults=False)
    nodes = [node for graph in case.entries() for node in graph.nodes]
    guilty = _guilty_node(result, nodes)
    model_file, files = _case_files(case, info.format, "model", "inputs.npz")
    outputs = [tensor for call in case.calls for tensor in case.model.entry(call.signature).outputs]
    record = FindingRecord(
        backend=BackendRecord(info.name, info.version, spec.name, dict(spec.options)),
        rounding=target.rounding,
        verdict=result.verdict,
        symptom=symptom(result),
        message=result.message,
        ops=[node.op for node in nodes],
        chained=not {t for node in nodes for t in node.outputs}.isdisjoint(
            t for n in nodes for t in n.inputs
        ),
        dtype=type_label(lead_tensor(nodes[guilty])) if nodes else "none",
        guilty_node=guilty,
        blame="process" if USED_PROCESS in needs else _blame(target, result, len(nodes)),
        statistical=case.statistical,
        by_spread=case.by_spread,
        model=model_file,
        graph=repr(case),
        onnx=_onnx_text(case, info.format),
        calls=_calls(case),
        types=ArrayTypes([x.dtype.name for x in _inputs(case)], [t.dtype.numpy.name for t in outputs]),
        needs=sorted(needs),
        needs_in_words=in_words(needs, case),
        harm=harm or harm_of(result, needs, in_users_model=origin is not None and origin.node is not None),
        traits=sorted(peculiarities(case)),
        siblings=sorted(siblings),
        shrunk=shrunk,
        stable=stable,
        origin=origin or Origin(),
        reason=reason,
    )
    if stable is not False and (remedy := find_remedy(target, result)):
        record.remedy, record.remedy_options = remedy, dict(info.remedies[remedy])
    record.cause = _cause(record)
    digest = hashlib.sha256(record.cause.encode() + files[model_file] + files["inputs.npz"]).hexdigest()[:8]
    ops = "-".join(op.rpartition(".")[2] for op in record.ops[:3])
    record.name = "-".join([_slug(info.name), _slug(ops), result.verdict, digest])
    for number, (earlier, run) in enumerate(itertools.groupby(case.earlier)):
        stem = f"earlier_{number}"
        name, more = _case_files(earlier, info.format, stem, f"{stem}.npz")
        record.earlier.append(EarlierCase(name, f"{stem}.npz", _calls(earlier), len(list(run))))
        files |= more
    if info.output_format:
        files |= _conversion_files(target, case, record)
    if not target.can_rerun:
        files |= input_files(case.inputs)
    files |= {
        "expected.npz": npz_bytes(_expected(case, target.settings)),
        "actual.npz": npz_bytes(numbered([output.actual for output in result.outputs])),
        "repro.py": repro_script(spec, result.verdict, info.output_format).encode(),
        "finding.json": to_json(record, indent=1).encode() + b"\n",
        "report.md": bug_report(record).encode(),
    }
    return Finding(record, files)


def _guilty_node(result: CaseResult, nodes: list[Node]) -> int:
    """The position of the first node with a wrong output, or else of the last."""
    wrong = {output.tensor for output in result.wrong_outputs}
    return next((i for i, node in enumerate(nodes) if not wrong.isdisjoint(node.outputs)), len(nodes) - 1)


def _case_files(case: Case, format: str, stem: str, inputs_file: str) -> tuple[str, dict[str, bytes]]:
    """The name of the model's file, and the files of a case. A converted model is kept in both forms."""
    suffix, model = native(case, format)
    files = {f"{stem}.{suffix}": model, inputs_file: npz_bytes(numbered(_inputs(case)))}
    if is_converted(case, format):
        files[f"{stem}.{format}"] = encode(case, format)
    return f"{stem}.{suffix}", files


def _conversion_files(target: Target, case: Case, record: FindingRecord) -> dict[str, bytes]:
    """What a converter writes for a case, if anything. The record gets its text, and how the ports are paired."""
    outcome = target.execute(case, full_timeout=True) if record.verdict != "timeout" else None
    record.converted_ports = ports = ConvertedPorts()
    if outcome is None or outcome.conversion is None:
        return {}
    if outcome.status == "ok":
        graph, fed = (
            outcome.conversion.model.graph,
            {pair.after: pair for pair in outcome.conversion.comparer.inputs},
        )
        # An input without a partner is one that nothing reads.
        pairs = [fed.get(tensor) for tensor in graph.inputs]
        if all(pairs):
            ports.inputs = [(case.graph.inputs.index(pair.before), pair.axes) for pair in pairs if pair]
        ports.outputs = [(graph.outputs.index(pair.after), pair.axes) for pair in outcome.conversion.pairs]
    if outcome.conversion.model:
        record.converted = repr(outcome.conversion.model.graph)
    return {f"converted.{target.info.output_format}": outcome.conversion.data}


def _onnx_text(case: Case, format: str) -> str:
    if format != "onnx":
        return ""
    from circlecheck.oracle.formats.onnx.text import model_text

    return model_text(encode(case, format))


def _inputs(case: Case) -> list[Array]:
    return [array for call in case.calls for array in call.inputs]


def _calls(case: Case) -> list[CallRecord]:
    return [
        CallRecord(call.signature, len(call.inputs), len(case.model.entry(call.signature).outputs))
        for call in case.calls
    ]


def _expected(case: Case, settings: Settings) -> dict[str, Array]:
    """The contents of expected.npz. For long sums it also holds what judges their errors' spread and bias."""
    arrays = expected_outputs(case, settings)
    if case.statistical:
        from circlecheck.strategies.dot_products import dot_product_noise

        exact, sigma = dot_product_noise(case)
        limits = np.array([statistics.MAX_SPREAD, statistics.MAX_BIAS / math.sqrt(exact.size)])
        arrays |= {"exact_0": exact, "sigma_0": sigma, "limits_0": limits}
    return arrays


def _blame(target: Target, result: CaseResult, operators: int) -> Blame:
    # An operator on a sequence cannot run without others that make it and show it.
    on_sequences = any(tensor.dtype.element for tensor in result.case.graph.tensors())
    if target.info.output_format or (operators != 1 and not on_sequences):
        return "optimiser"
    baseline = target.baseline if result.verdict != "timeout" else None
    return "optimiser" if baseline and baseline.check(result.case).verdict == "pass" else "operator"


def _cause(record: FindingRecord) -> str:
    """What two findings share if they are one bug. The size of an error counts only where nothing else tells."""
    how = family(record.symptom) if record.needs else record.symptom
    return " | ".join([record.backend.name, "+".join(record.ops), record.dtype, how, *record.needs])


def _slug(text: str) -> str:
    return re.sub(r"[^a-z0-9_]+", "-", text.lower()).strip("-")[:60] or "x"
