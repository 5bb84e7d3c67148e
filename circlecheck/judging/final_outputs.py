"""What is reported of a user's model as a whole: how much of each output was judged, how, and how far off it is."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from circlecheck.judging.outputs import OutputCheck
from circlecheck.judging.verdicts import Verdict
from circlecheck.judging.whole_model import LayerError
from circlecheck.oracle.ir.text import printable

_HEADINGS = {
    "pass": "the final outputs are right",
    "mismatch": "the final outputs are WRONG",
    "crash": "crashes on the model",
    "timeout": "does not finish the model",
    "unsupported": "cannot run the model",
    "undetermined": "the final outputs could NOT be judged",
}


class FinalOutput(Struct, kw_only=True):
    name: str
    elements: int
    #: How many elements were judged by their intervals, by the sampled spread, and by being the very outputs
    #: of a run whose every step was judged.
    by_interval: int
    by_spread: int
    by_steps: int
    wrong: bool
    error_over_spread: float | None
    max_error: float | None
    #: All of the above in a line, with what the error means to a user.
    text: str

    @classmethod
    def of(cls, check: OutputCheck) -> FinalOutput:
        return cls(
            name=check.tensor.name,
            elements=check.judged + check.undetermined,
            by_interval=check.judged - check.by_spread - check.by_steps,
            by_spread=check.by_spread,
            by_steps=check.by_steps,
            wrong=check.problem is not None,
            error_over_spread=check.error_over_spread,
            max_error=check.max_error,
            text=check.describe(),
        )

    @property
    def judged(self) -> int:
        return self.by_interval + self.by_spread + self.by_steps


class WholeModel(Struct, kw_only=True):
    """One entry point of a model on one backend. Of several inputs, the figures are those of the worst."""

    graph: str
    #: On the final outputs alone, before the ledger had its say.
    verdict: Verdict
    #: Why there are no outputs, or why they are undetermined.
    reason: str = ""
    inputs: int = 1
    outputs: list[FinalOutput] = []
    #: The error of each layer in the step-by-step run, against the spread.
    layers: list[LayerError] = []
    #: Whether the backend ran our export of the file, and not the file itself.
    on_export: bool = False

    @property
    def heading(self) -> str:
        inputs = f", worst of {self.inputs} inputs" if self.inputs > 1 else ""
        return f"{_HEADINGS[self.verdict]} ({printable(self.graph)}{inputs})"


def final_outputs(checks: Sequence[OutputCheck]) -> list[FinalOutput]:
    return [FinalOutput.of(check) for check in checks]
