"""Checks a user's own model on one backend: end to end, step by step and in windows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from circlecheck.findings.folder import investigate
from circlecheck.findings.grouping import Causes
from circlecheck.judging.steps import Step, judge_steps, lookup_with_constants
from circlecheck.judging.verdicts import FAILURES, CaseResult, Verdict
from circlecheck.ledger import Ledger
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.expectation import expect
from circlecheck.oracle.cases.extract import Lookup, extract, reference_lookups
from circlecheck.oracle.cases.parts import exposed, prefixes, windows, with_weights
from circlecheck.oracle.ir import Array, Graph, Tensor
from circlecheck.oracle.ir.text import printable
from circlecheck.oracle.passes.analysis import ancestors, from_constants
from circlecheck.pipeline.accounting import count_faults, count_outputs
from circlecheck.pipeline.step_accounting import count_step
from circlecheck.pipeline.triage import triage
from circlecheck.strategies.model_inputs import seeded_array
from circlecheck.summary.summary import Summary, Tally, cell_of
from circlecheck.targets.live import LiveTarget

#: So many failing steps of one operator and dtype are looked into; a model may have hundreds.
_LOOKS_PER_CELL = 4


class Inspection:
    """Adds one verdict to a summary for each case that it checks, with findings and notes."""

    def __init__(self, summary: Summary, label: str, runner: LiveTarget, ledger: Ledger, out: Path) -> None:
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
        steps = self._step_by_step(case) if whole.verdict not in ("crash", "timeout") else None
        if steps is None:
            count_outputs(self.tally, whole)
            judged_enough = whole.verdict == "pass"
        else:
            tally, lookup = steps
            self.tally.add(tally)
            undetermined = tally.elements["undetermined_elements"]
            judged_enough = tally.elements["judged"] > undetermined or not undetermined
            if not set(FAILURES).intersection(self._verdicts):
                for part in prefixes(case.graph, lookup):
                    self._pursue(self.runner.check(part))
                for part in windows(case.graph, lookup) if len(case.graph.nodes) > 1 else ():
                    self._pursue(self.runner.check(part))
        # A wrong step makes the outputs wrong too; that is the same fault.
        if not set(FAILURES).intersection(self._verdicts):
            self._pursue(whole)
        ranking: tuple[Verdict, ...] = (*FAILURES, "undetermined", "known")
        verdict = next((each for each in ranking if each in self._verdicts), None)
        self.tally.verdicts[verdict or ("pass" if judged_enough else "undetermined")] += 1

    def _step_by_step(self, case: Case) -> tuple[Tally, Lookup] | None:
        """The counts of the steps, and the backend's values. ``None`` if it gives none that can be trusted."""
        graph = case.graph
        for obtain in (self._exposed, self._one_at_a_time):
            if (actual := obtain(case)) is not None:
                lookup = lookup_with_constants(graph, actual)
                if (tally := self._judge_steps(graph, actual, lookup)) is not None:
                    if obtain == self._one_at_a_time:
                        self._note(
                            "fails with the intermediates exposed, so its operators were run one at a time"
                        )
                    return tally, lookup
        self._note("was judged end to end only: it fails with the intermediates exposed")
        return None

    def _outputs(self, case: Case) -> dict[Tensor, Array] | None:
        outcome = self.runner.execute(case)
        if outcome.status != "ok" or len(outcome.outputs[0]) != len(case.graph.outputs):
            return None
        return dict(zip(case.graph.outputs, outcome.outputs[0], strict=True))

    def _exposed(self, case: Case) -> dict[Tensor, Array] | None:
        outputs = self._outputs(exposed(case))
        return outputs and outputs | dict(zip(case.graph.inputs, case.inputs, strict=True))

    def _one_at_a_time(self, case: Case) -> dict[Tensor, Array] | None:
        graph = case.graph
        actual = dict(zip(graph.inputs, case.inputs, strict=True))
        lookup, hidden = lookup_with_constants(graph, actual), from_constants(graph)
        for node in graph.nodes:
            if hidden.isdisjoint(node.outputs):
                alone = extract(graph, with_weights(graph, [node]), [lookup])
                if alone is None or (outputs := self._outputs(alone)) is None:
                    return None
                actual.update({tensor: outputs[tensor] for tensor in node.outputs if tensor in outputs})
        return actual

    def _judge_steps(self, graph: Graph, actual: Mapping[Tensor, Array], lookup: Lookup) -> Tally | None:
        """``None`` if a step is wrong only for being exposed, which is no fault of this model's."""
        tally = Tally()
        looks: Counter[str] = Counter()
        for step in judge_steps(graph, actual, self.runner.settings):
            count_step(tally, step, lookup, self.runner.settings)
            if step.wrong:
                looks[cell_of(step.node)] += 1
                if looks[cell_of(step.node)] <= _LOOKS_PER_CELL and not self._confirm(graph, lookup, step):
                    return None
            if step.unevaluated:
                self._note(f"was not judged on {step.node.op}: {step.unevaluated}")
        return tally

    def _confirm(self, graph: Graph, lookup: Lookup, step: Step) -> bool:
        """Run a suspect alone, then with more and more of what comes before it."""
        before = ancestors(graph, step.node.outputs)
        for count in sorted({min(count, len(before)) for count in (1, 4, 16)}):
            part = extract(graph, with_weights(graph, before[-count:]), [lookup])
            if part and self._pursue(self.runner.check(part)):
                return True
        return False

    def _pursue(self, result: CaseResult) -> bool:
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
        (known,) = reference_lookups(case)
        made_up = {t: seeded_array(t, rng) for node in unknown for t in node.outputs if t.dtype.is_numeric}
        nodes = [node for node in graph.nodes if node not in unknown]
        rest = extract(graph, nodes, [lambda tensor: made_up.get(tensor, known(tensor))])
        if rest:
            left_out = ", ".join(sorted({node.op for node in unknown}))
            self._note(f"ran the model without the operators that the oracle does not know ({left_out})")
        return rest

    def _note(self, text: str) -> None:
        note = f"{self.label} {text}"
        if note not in self.summary.notes:
            self.summary.notes.append(note)
