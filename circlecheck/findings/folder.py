"""A finding: one fault, shrunk, blamed and stored as a folder that stands on its own."""

from __future__ import annotations

import hashlib
import json
import math
import re
import shlex
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from circlecheck import __version__
from circlecheck.backends import BackendSpec
from circlecheck.files.documents import read_document
from circlecheck.files.matching import conform
from circlecheck.files.models import open_model
from circlecheck.files.npz import expected_arrays, load_npz, npz_bytes, numbered
from circlecheck.findings.repro.script import repro_script
from circlecheck.judging.symptom import family, symptom
from circlecheck.judging.verdicts import CaseResult
from circlecheck.ledger import Ledger
from circlecheck.oracle.cases.case import Case, Invocation
from circlecheck.oracle.cases.expectation import expect
from circlecheck.oracle.errors import InputError
from circlecheck.oracle.files import write_folder
from circlecheck.oracle.formats.registry import encode, keep_original, native
from circlecheck.oracle.ops.record import lead_tensor, type_label
from circlecheck.oracle.semantics import statistics
from circlecheck.shrinking.isolate import find_core
from circlecheck.shrinking.shrinker import shrink
from circlecheck.shrinking.traits import traits
from circlecheck.targets.export_check import doubt_about_export
from circlecheck.targets.live import LiveTarget

FORMAT_VERSION = 1
_RERUNS = 3
_GRAPH_LINES = 14


@dataclass
class Finding:
    """Plain data, so that it can travel between processes."""

    #: The contents of finding.json.
    record: dict[str, Any]
    files: dict[str, bytes]

    @property
    def name(self) -> str:
        return self.record["name"]

    @property
    def cause(self) -> str:
        return self.record["cause"]

    def save(self, out: Path) -> Path:
        folder = out / "findings" / self.name
        # Built outside findings/, so that not even a kill leaves half a finding there.
        write_folder(folder, self.files, workshop=out)
        return folder


def investigate(
    runner: LiveTarget, ledger: Ledger, core: CaseResult, origin: dict[str, Any]
) -> Finding | None:
    """Shrink a new fault and write it up. ``None`` for a seeming hang that ends within the full limit."""
    shrunk = shrink(runner.check, core, lambda result: not ledger.explain(result))
    if len(nodes := shrunk.result.case.graph.nodes) > 1 and core.verdict != "timeout":
        # Shrinking may have left an operator with nothing to do.
        fewer = find_core(runner, shrunk.result).result
        if len(fewer.case.graph.nodes) < len(nodes) and not ledger.explain(fewer):
            shrunk = shrink(runner.check, fewer, lambda result: not ledger.explain(result))
    result = shrunk.result
    if result is not core and doubt_about_export(runner, result.case):
        result = core
    reruns = [
        runner.check(result.case, patient=True) for _ in range(1 if core.verdict == "timeout" else _RERUNS)
    ]
    if core.verdict == "timeout" and not reruns[0].failed and runner.worker.spec is not runner.spec:
        return None
    stable = all(family(symptom(rerun)) == family(symptom(result)) for rerun in reruns)
    facts = {"needs": sorted(shrunk.needs), "traits": sorted(traits(result.case)), "stable": stable}
    return write_up(runner, result, facts | {"origin": origin})


def write_up(runner: LiveTarget, result: CaseResult, facts: dict[str, Any]) -> Finding:
    case, info, spec = result.case, runner.info, runner.spec
    nodes = [node for graph in case.entries() for node in graph.nodes]
    wrong = [output.tensor for output in result.wrong_outputs]
    guilty = next(
        (i for i, node in enumerate(nodes) if any(t in wrong for t in node.outputs)), len(nodes) - 1
    )
    suffix, model = native(case, info.format)
    record: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "circlecheck": __version__,
        "backend": {
            "name": info.name,
            "version": info.version,
            "spec": spec.name,
            "options": dict(spec.options),
        },
        "rounding": runner.settings.rounding,
        "verdict": result.verdict,
        "symptom": symptom(result),
        "message": result.message,
        "ops": [node.op for node in nodes],
        "chained": any(t in node.outputs for node in nodes for other in nodes for t in other.inputs),
        "dtype": type_label(lead_tensor(nodes[guilty])) if nodes else "none",
        "guilty_node": guilty,
        "blame": _blame(runner, result, len(nodes)),
        "statistical": case.statistical,
        "model": f"model.{suffix}",
        "graph": repr(case),
        "calls": [
            {
                "signature": call.signature,
                "inputs": len(call.inputs),
                "outputs": len(case.model.entry(call.signature).outputs),
            }
            for call in case.calls
        ],
        "types": {
            "inputs": [array.dtype.name for call in case.calls for array in call.inputs],
            "outputs": [
                t.dtype.numpy.name for call in case.calls for t in case.model.entry(call.signature).outputs
            ],
        },
        **facts,
    }
    record["cause"] = _cause(record)
    outputs = [
        (tensor, values.get(tensor))
        for call, values in zip(case.calls, expect(case, runner.settings).values, strict=True)
        for tensor in case.model.entry(call.signature).outputs
    ]
    files = {
        record["model"]: model,
        "inputs.npz": npz_bytes(numbered([array for call in case.calls for array in call.inputs])),
        "expected.npz": npz_bytes(expected_arrays(outputs) | _noise(case)),
        "actual.npz": npz_bytes(numbered([output.actual for output in result.outputs])),
        "repro.py": repro_script(spec, result.verdict).encode(),
    }
    if info.format == "onnx":
        files["model.onnx"] = encode(case, "onnx")
    digest = hashlib.sha256(record["cause"].encode() + model + files["inputs.npz"]).hexdigest()[:8]
    record["name"] = "-".join([_slug(info.name), _slug("-".join(record["ops"][:3])), result.verdict, digest])
    files["finding.json"] = json.dumps(record, indent=1).encode() + b"\n"
    files["report.md"] = _report(record).encode()
    return Finding(record, files)


def _noise(case: Case) -> dict[str, Any]:
    """What repro.py needs to judge the spread and the bias of a statistical case's errors."""
    if not case.statistical:
        return {}
    from circlecheck.strategies.dot_products import dot_product_noise

    exact, sigma = dot_product_noise(case)
    limits = np.array([statistics.MAX_SPREAD, statistics.MAX_BIAS / math.sqrt(exact.size)])
    return {"exact_0": exact, "sigma_0": sigma, "limits_0": limits}


def _blame(runner: LiveTarget, result: CaseResult, operators: int) -> str:
    if (
        runner.baseline
        and result.verdict != "timeout"
        and runner.baseline.check(result.case).verdict == "pass"
    ):
        return "optimiser"
    return "operator" if operators == 1 else "optimiser"


def _cause(record: dict[str, Any]) -> str:
    """What two findings share if they are one bug. The size of an error counts only where nothing else tells."""
    needs = record.get("needs", [])
    manner = family(record["symptom"]) if needs else record["symptom"]
    return " | ".join([record["backend"]["name"], "+".join(record["ops"]), record["dtype"], manner, *needs])


def _slug(text: str) -> str:
    return re.sub(r"[^a-z0-9_]+", "-", text.lower()).strip("-")[:60] or "x"


def title(record: Mapping[str, Any]) -> str:
    backend = " ".join(filter(None, (record["backend"]["name"], record["backend"]["version"])))
    needs = f" ({', '.join(record['needs'])})" if record.get("needs") else ""
    what = record["symptom"].partition(":")[0]
    return f"{backend}: {what} in {' + '.join(record['ops']) or 'an empty graph'} on {record['dtype']}{needs}"


def replay_command(folder: Path | str) -> str:
    return f"circlecheck replay {shlex.quote(str(folder))}"


def describe(folder: str, record: Mapping[str, Any]) -> str:
    """A finding for the console: the graph, the element, the accepted interval and how to replay it."""
    lines = record["graph"].splitlines()
    if len(lines) > _GRAPH_LINES:
        lines = [
            *lines[: _GRAPH_LINES - 1],
            f"... and {len(lines) - _GRAPH_LINES + 1} more lines in report.md",
        ]
    facts = [f"blamed on the {record['blame']}"]
    if "stable" in record:
        facts.append("stable" if record["stable"] else "flaky")
    if record.get("hits", 1) > 1:
        facts.append(f"met {record['hits']:,} times")
    if also := record.get("also_in"):
        facts.append("also in " + " and ".join("+".join(ops) for ops in also[:6]))
    if nodes := record.get("origin", {}).get("node"):
        facts.append(f"at {nodes[-1][:80]!r} in your model")
    body = [*lines, *record["message"].splitlines()[:4], ", ".join(facts), f"$ {replay_command(folder)}"]
    return f"FINDING {title(record)}\n" + textwrap.indent("\n".join(body), "  ")


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"


def _report(record: dict[str, Any]) -> str:
    blame = {
        "operator": "The operator fails on its own.",
        "optimiser": "The fault needs the optimiser or delegate, or these operators together.",
    }[record["blame"]]
    reruns = {True: " It failed on every rerun.", False: " It is flaky: some reruns differed.", None: ""}
    heading = re.sub(r"([\\`*<>\[\]&])", r"\\\1", " ".join(title(record).split()))
    return "\n\n".join(
        [
            f"# {heading}",
            *([record["reason"]] if record.get("reason") else []),
            blame + reruns[record.get("stable")],
            "## The model",
            _fenced(record["graph"]),
            "## What happens",
            _fenced(record["message"]),
            "## To reproduce",
            "Run `python repro.py` in this folder. It needs only NumPy and the runtime, and exits with status 1 "
            "while the fault shows. `expected.npz` holds each output's reference value (`arr_0`) and the range "
            "that rounding allows (`lower_0`, `upper_0`); `actual.npz` holds what the runtime gave.\n",
        ]
    )


def load_case(folder: Path) -> tuple[Case, dict[str, Any]]:
    """The case in a finding's folder, with its finding.json."""
    if folder.name == "finding.json":
        folder = folder.parent
    if not (folder / "finding.json").is_file():
        cause = "has no finding.json" if folder.exists() else "does not exist"
        raise InputError(f"{folder} {cause}; give one of the folders under findings/")
    record = read_document(folder / "finding.json", FORMAT_VERSION, "finding")
    try:
        model, data = open_model(folder / Path(record["model"]).name)
        arrays = load_npz(folder / "inputs.npz", "inputs")
        calls, position = [], 0
        for call in record["calls"]:
            tensors = model.entry(call["signature"]).inputs
            inputs = [conform(t, arrays[f"arr_{position + i}"], "input") for i, t in enumerate(tensors)]
            calls.append(Invocation(inputs, call["signature"]))
            position += len(tensors)
        backend_of(record)
        case = Case(model, [calls[0], *calls[1:]], statistical=bool(record.get("statistical")))
    except (KeyError, TypeError, IndexError, AttributeError) as error:
        raise InputError(
            f"finding {folder} is incomplete or damaged ({error}); run the check again"
        ) from None
    keep_original(case, data)
    return case, record


def backend_of(record: dict[str, Any]) -> BackendSpec:
    return BackendSpec(str(record["backend"]["spec"]), dict(record["backend"]["options"]))
