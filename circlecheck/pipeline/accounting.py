"""Takes a raw result through triage and into the counts."""

from __future__ import annotations

import numpy as np

from circlecheck.judging.verdicts import CaseResult
from circlecheck.ledger import Ledger
from circlecheck.oracle.cases.extract import Lookup, reference_lookups
from circlecheck.oracle.interpreter import Interpreter
from circlecheck.oracle.ir import Array, Node
from circlecheck.oracle.numerics import Interval, acceptance
from circlecheck.oracle.ops import Settings
from circlecheck.oracle.ops.quantized import BIT_EXACT_OPS
from circlecheck.oracle.ops.record import is_quantized
from circlecheck.pipeline.triage import Triage, triage
from circlecheck.summary.summary import Tally, cell_of
from circlecheck.targets.live import LiveTarget


def count_outputs(tally: Tally, result: CaseResult) -> None:
    """Count each output's elements for the operator that produced it."""
    producers = {t: node for graph in result.case.entries() for node in graph.nodes for t in node.outputs}
    for output in result.outputs:
        node = producers.get(output.tensor)
        cell = cell_of(node) if node else None
        tally.count_elements(output, cell)
        if (
            node
            and cell
            and output.interval
            and not output.problem
            and producers.keys().isdisjoint(node.inputs)
        ):
            with np.errstate(all="ignore"):
                tally.count_budget(cell, acceptance.budget_used(output.interval, output.actual))
            if node.op in BIT_EXACT_OPS and is_quantized(output.tensor) and len(result.case.calls) == 1:
                count_rounding(tally, node, reference_lookups(result.case)[0], output.actual)


def count_rounding(tally: Tally, node: Node, lookup: Lookup, actual: Array) -> None:
    """Tell from a quantized result whether the backend rounds once, twice, or in neither way."""
    with np.errstate(all="ignore"):
        values = {t: Interval.of(x, t.dtype) for t in node.inputs if t and (x := lookup(t)) is not None}
        single, double = (
            Interpreter(Settings(rounding=way)).step(node, values) for way in ("single", "double")
        )
    tensor = node.outputs[0]
    if tensor in single and single[tensor].shape == actual.shape:
        once, twice = (acceptance.accepted(each[tensor], actual, tensor.dtype) for each in (single, double))
        if not (once.all() and twice.all()):
            tally.rounding["single" if once.all() else "double" if twice.all() else "neither"] += 1


def count_faults(tally: Tally, found: Triage) -> None:
    """A failure counts against the operators of its smallest failing graph alone."""
    for core, entries in found.known:
        tally.count_nodes(core.result.case.graph.nodes, "known")
        tally.known.update(entry.id for entry in entries)
    for core, doubt in found.doubtful:
        nodes = core.result.case.graph.nodes
        tally.count_nodes(nodes, "undetermined")
        tally.count_reason("undetermined", "+".join(map(cell_of, nodes)), doubt)
    for core in found.new:
        tally.count_nodes(core.result.case.graph.nodes, core.result.verdict)


def account(
    tally: Tally, runner: LiveTarget, ledger: Ledger, result: CaseResult
) -> tuple[CaseResult, Triage | None]:
    """Count one case, and give the result that stands, with its triage if it failed.

    The operators of a refusal are for the caller to count.
    """
    suspect = runner.has_erred or ledger.lists("crash")
    found = triage(runner, ledger, result) if result.failed else None
    if found and found.new and result.verdict == "crash" and suspect:
        # An earlier case may have corrupted the heap, even one that passed.
        runner.restart()
        result = runner.check(result.case)
        found = triage(runner, ledger, result) if result.failed else None
    count_outputs(tally, result)
    if found:
        if found.may_have_overrun:
            runner.restart()
        tally.verdicts[found.verdict] += 1
        count_faults(tally, found)
        return result, found
    tally.verdicts[result.verdict] += 1
    if result.verdict != "unsupported":
        tally.count_nodes((node for graph in result.case.entries() for node in graph.nodes), result.verdict)
    if result.verdict == "undetermined":
        tally.count_reason("undetermined", "graph", result.reason)
    return result, None
