"""Checks a user's own model on one backend: end to end, step by step and in windows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from circlecheck import stepwise, surgery
from circlecheck.accounting import count_faults, count_outputs
from circlecheck.arrays import seeded_array
from circlecheck.campaign.causes import Causes
from circlecheck.findings import investigate
from circlecheck.judging import FAILURES, Result, Verdict
from circlecheck.ledger import Ledger
from circlecheck.oracle.case import Case
from circlecheck.oracle.expectation import expect
from circlecheck.oracle.ir import Array, Graph, Tensor
from circlecheck.oracle.ir.text import printable
from circlecheck.results import Summary, cell_of
from circlecheck.runner import Runner
from circlecheck.step_accounting import count_step
from circlecheck.triage import triage

#: So many failing steps of one operator and dtype are looked into; a model may have hundreds.
_LOOKS_PER_CELL = 4


class Inspection:
    """Adds one verdict to a summary for each case that it checks, with findings and notes."""

    def __init__(self, summary: Summary, label: str, runner: Runner, ledger: Ledger, out: Path) -> None:
        self.summary, self.label, self.runner, self.out = summary, label, runner, out
        self.ledger = ledger.of(runner.info)
        self.tally = summary.tallies[label]
        self.causes = Causes()
        self._verdicts: list[Verdict] = []
        summary.describe_backend(label, runner.info)

    def check(self, case: Case) -> None:
        self._verdicts = []
        whole = self.runner.check(case, patient=True)
        if whole.verdict == "unsupported" and (rest := self._without_unknown_operators(case)):
            case, whole = rest, self.runner.check(rest, patient=True)
        if whole.verdict == "unsupported":
            self._note(f"does not support the model: {whole.reason.partition(chr(10))[0]}")
            self.tally.count_reason("unsupported", "graph", whole.reason)
            self.tally.verdicts["unsupported"] += 1
            return
        actual = self._intermediates(case) if whole.verdict not in ("crash", "timeout") else None
        if actual is None:
            count_outputs(self.tally, whole)
            judged_enough = whole.verdict == "pass"
        else:
            lookup = stepwise.lookup_with_constants(case.graph, actual)
            judged_enough = self._judge_steps(case.graph, actual, lookup)
            if not set(FAILURES).intersection(self._verdicts):
                for part in stepwise.prefixes(case.graph, lookup):
                    self._pursue(self.runner.check(part))
                for part in stepwise.windows(case.graph, lookup) if len(case.graph.nodes) > 1 else ():
                    self._pursue(self.runner.check(part))
        # A wrong step makes the outputs wrong too; that is the same fault.
        if not set(FAILURES).intersection(self._verdicts):
            self._pursue(whole)
        ranking: tuple[Verdict, ...] = (*FAILURES, "undetermined", "known")
        verdict = next((each for each in ranking if each in self._verdicts), None)
        self.tally.verdicts[verdict or ("pass" if judged_enough else "undetermined")] += 1

    def _intermediates(self, case: Case) -> dict[Tensor, Array] | None:
        opened = stepwise.exposed(case)
        outcome = self.runner.execute(opened)
        if outcome.status != "ok" or len(outcome.outputs[0]) != len(opened.graph.outputs):
            why = outcome.message.partition("\n")[0] or "it gave another number of outputs"
            self._note(f"was judged end to end only, since it fails with the intermediates exposed: {why}")
            return None
        tensors = [*opened.graph.outputs, *opened.graph.inputs]
        return dict(zip(tensors, [*outcome.outputs[0], *opened.inputs], strict=True))

    def _judge_steps(self, graph: Graph, actual: Mapping[Tensor, Array], lookup: surgery.Lookup) -> bool:
        """Whether most elements were judged."""
        judged = undetermined = 0
        looks: Counter[str] = Counter()
        for step in stepwise.judge_steps(graph, actual, self.runner.settings):
            counts = count_step(self.tally, step, lookup, self.runner.settings)
            judged, undetermined = judged + counts[0], undetermined + counts[1]
            if step.wrong:
                looks[cell_of(step.node)] += 1
                if looks[cell_of(step.node)] <= _LOOKS_PER_CELL:
                    self._confirm(graph, lookup, step)
            if step.unevaluated:
                self._note(f"was not judged on {step.node.op}: {step.unevaluated}")
        return judged > undetermined or not undetermined

    def _confirm(self, graph: Graph, lookup: surgery.Lookup, step: stepwise.Step) -> None:
        """Run a suspect alone, then with more and more of what comes before it."""
        before = surgery.ancestors(graph, step.node.outputs)
        for nodes in (before[-1:], before[-4:], before[-16:], graph.nodes):
            part = surgery.extract(graph, stepwise.with_weights(graph, nodes), [lookup])
            if part and self._pursue(self.runner.check(stepwise.exposed(part))):
                return
        wrong = next(output for output in step.outputs if output.problem)
        self._note(f"was wrong in {step.node.op}, but not when run again: {wrong.describe()}")
        self.tally.count_nodes([step.node], "mismatch")
        self._verdicts.append("mismatch")

    def _pursue(self, result: Result) -> bool:
        """Triage a result if it is a failure."""
        if not result.failed:
            return False
        found = triage(self.runner, self.ledger, result)
        count_faults(self.tally, found)
        self._verdicts.append(found.verdict)
        for core, entries in found.known:
            for entry in entries:
                self.summary.known[entry.id] = entry.reason
                node = core.result.case.graph.nodes[-1]
                self._note(
                    f"gets this model wrong at '{printable(node.name)}', a known fault ({entry.id}): {entry.reason}"
                )
        for _, doubt in found.doubtful:
            self._note(f"failed, but that may be the ONNX export's doing: {doubt}")
        for core in found.new:
            if self.causes.likely(self.runner.info.name, core.result):
                continue
            origin = {"node": [node.name for node in core.nodes]}
            finding = investigate(self.runner, self.ledger, core.result, origin)
            if finding and self.causes.place(finding.record)[1]:
                self.summary.findings[str(finding.save(self.out))] = finding.record
        return True

    def _without_unknown_operators(self, case: Case) -> Case | None:
        """The rest of a model, with seeded values for what the operators unknown to the oracle would give."""
        unknown = expect(case).unevaluated
        graph, rng = case.graph, np.random.default_rng(0)
        if len(case.calls) > 1 or not any(node in unknown for node in graph.nodes):
            return None
        (known,) = surgery.reference_lookups(case)
        made_up = {t: seeded_array(t, rng) for node in unknown for t in node.outputs if t.dtype.is_numeric}
        nodes = [node for node in graph.nodes if node not in unknown]
        rest = surgery.extract(graph, nodes, [lambda tensor: made_up.get(tensor, known(tensor))])
        if rest:
            left_out = ", ".join(sorted({node.op for node in unknown}))
            self._note(f"ran the model without the operators that the oracle does not know ({left_out})")
        return rest

    def _note(self, text: str) -> None:
        note = f"{self.label} {text}"
        if note not in self.summary.notes:
            self.summary.notes.append(note)
