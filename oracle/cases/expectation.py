"""What the oracle expects of a whole case."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field

from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.interpreter import Interpreter, Values
from circlecheck.oracle.ir import Node
from circlecheck.oracle.numerics import Interval
from circlecheck.oracle.ops import Settings

DEFAULT_SETTINGS = Settings()
#: A thread waits for the results that another is working out, and does not repeat the work.
_evaluating_large = threading.Lock()


@dataclass
class Expectation:
    #: Every tensor's interval, for each call.
    values: list[Values]
    #: Why a backend would be within its rights to fail.
    undefined: list[str] = field(default_factory=list)
    #: The nodes that the oracle has no answer for, and why.
    unevaluated: dict[Node, str] = field(default_factory=dict)


def expect(case: Case, settings: Settings = DEFAULT_SETTINGS) -> Expectation:
    """Evaluate a valid case end to end. The result is kept with the case."""
    for used, expectation in case._expectations:
        if used is settings or used == settings:
            return expectation
    interpreter = Interpreter(settings)
    values = [interpreter.run(case.model.entry(call.signature), call.inputs) for call in case.calls]
    expectation = Expectation(values, interpreter.undefined, interpreter.unevaluated)
    case._expectations.append((settings, expectation))
    return expectation


def expected_results(case: Case, settings: Settings) -> list[list[Interval | None]]:
    """The outputs' intervals for each call. A large case keeps only these."""
    graphs = [case.model.entry(call.signature) for call in case.calls]
    if any(used is settings or used == settings for used, _ in case._expectations) or not case.is_large:
        values = expect(case, settings).values
        return [[each.get(t) for t in graph.outputs] for graph, each in zip(graphs, values, strict=True)]
    with _evaluating_large:
        for used, results in case._results:
            if used == settings:
                return results
        interpreter = Interpreter(settings)
        results = [
            interpreter.results(graph, call.inputs) for graph, call in zip(graphs, case.calls, strict=True)
        ]
        case._results.append((settings, results))
        return results


def remember(case: Case, values: list[Values], settings: Settings) -> None:
    """Spare ``expect`` the work for calls that were evaluated while they were generated."""
    case._expectations = [(settings, Expectation(values))]
