"""A finding in words: its title, its lines on the console, and its report.md."""

from __future__ import annotations

import re
import shlex
import textwrap
from pathlib import Path

from circlecheck.backends.registry import RECORDED
from circlecheck.findings.record import FindingRecord
from circlecheck.ledger.harms import HARMS

_GRAPH_LINES, _MESSAGE_LINES, _OTHER_OPERATORS = 14, 4, 6
_BLAME = {
    "operator": "The operator fails on its own.",
    "optimiser": "The fault needs the optimiser or delegate, or these operators together.",
    "process": "The model runs in a fresh process. It fails in one that has run other models before.",
}
_RERUNS = {True: " It failed on every rerun.", False: " It is flaky: some reruns differed.", None: ""}
_TO_REPRODUCE = (
    "Run `python repro.py` in this folder. It needs only NumPy and the runtime, and exits with status 1 "
    "while the fault shows. `expected.npz` holds each output's reference value (`arr_0`) and the range "
    "that rounding allows (`lower_0`, `upper_0`); `actual.npz` holds what the runtime gave."
)
_ON_THE_DEVICE = (
    "This finding was made from a device's recorded results, so it is not shrunk and was not run again. "
    "To try once more, run the model on `input_0.bin`, ..., put `output_0.bin`, ... in this folder, "
    "and run `repro.py`."
)


def title(record: FindingRecord) -> str:
    backend = f"{record.backend.name} {record.backend.version}".strip()
    needs = f" ({', '.join(record.needs_in_words or record.needs)})" if record.needs else ""
    what = record.symptom.partition(":")[0]
    return f"{backend}: {what} in {_operators(record.ops)} on {record.dtype}{needs}"


def _operators(ops: list[str]) -> str:
    if len(ops) > _OTHER_OPERATORS:
        return f"{len(ops)} operators from {ops[0]} to {ops[-1]}"
    return " + ".join(ops) or "an empty graph"


def remedy_text(record: FindingRecord) -> str:
    """Which pass or setting is to blame, with the options that mend the result; empty if none is known."""
    if not record.remedy:
        return ""
    flags = [f"--backend-option {shlex.quote('='.join(pair))}" for pair in record.remedy_options.items()]
    return f"Mended by {record.remedy}: {' '.join(flags)}"


def replay_command(folder: Path | str) -> str:
    return f"circlecheck replay {shlex.quote(str(folder))}"


def describe(folder: str, record: FindingRecord) -> str:
    """A finding for the console: the graph, the element, the accepted interval and how to replay it."""
    lines = record.graph.splitlines()
    if len(lines) > _GRAPH_LINES:
        lines[_GRAPH_LINES - 1 :] = [f"... and {len(lines) - _GRAPH_LINES + 1} more lines in report.md"]
    if converted := record.converted.splitlines()[:_GRAPH_LINES]:
        lines += ["became", *converted]
    lines += record.message.splitlines()[:_MESSAGE_LINES]
    lines += filter(None, (record.reason, remedy_text(record)))
    lines += [", ".join(_facts(record)), f"$ {replay_command(folder)}"]
    return f"FINDING {title(record)}\n" + textwrap.indent("\n".join(lines), "  ")


def _facts(record: FindingRecord) -> list[str]:
    facts = [HARMS[record.harm_class], f"blamed on the {record.blame}"]
    if record.earlier:
        facts.append(f"after {sum(each.times for each in record.earlier):,} earlier runs")
    if record.stable is not None:
        facts.append("stable" if record.stable else "flaky")
    if record.hits > 1:
        facts.append(f"met {record.hits:,} times")
    if record.also_in:
        facts.append("also in " + " and ".join("+".join(ops) for ops in record.also_in[:_OTHER_OPERATORS]))
    if record.origin.node:
        facts.append(f"at {record.origin.node[-1][:80]!r} in your model")
    return facts


def bug_report(record: FindingRecord) -> str:
    """report.md, ready for a runtime's bug tracker."""
    paragraphs = [
        f"# {_escaped(title(record))}",
        _escaped(record.reason),
        f"Harm: {HARMS[record.harm_class]}.",
        _BLAME[record.blame] + _RERUNS[record.stable],
        _escaped(remedy_text(record)),
        "## The model",
        *_model_paragraphs(record),
        *(["## What it became", _fenced(record.converted)] if record.converted else []),
        "## What happens",
        _fenced(record.message),
        "## To reproduce",
        _TO_REPRODUCE,
        _ON_THE_DEVICE if record.backend.spec == RECORDED else "",
    ]
    return "\n\n".join(filter(None, paragraphs)) + "\n"


def _model_paragraphs(record: FindingRecord) -> list[str]:
    if not record.onnx:
        return [_fenced(record.graph)]
    origin = "With the type of every value:" if record.model.endswith(".onnx") else "It was exported from:"
    return [_fenced(record.onnx), origin, _fenced(record.graph)]


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*<>\[\]&])", r"\\\1", " ".join(text.split()))


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"
