"""Compares two models on many samples."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from circlecheck.comparing.agreement import unevaluated
from circlecheck.comparing.inner_pairs import equal_pairs, lossy_pairs
from circlecheck.comparing.layers import LayerLosses
from circlecheck.comparing.loss import is_lossy
from circlecheck.comparing.pairs import Pair
from circlecheck.comparing.parting import Parting, end_to_end_error, first_parting
from circlecheck.comparing.ports import BETTER, Ports
from circlecheck.comparing.record import Comparison, Difference, Layer, Port
from circlecheck.comparing.runs import Run, holds_same
from circlecheck.comparing.samples import (
    Sample,
    calibrated_samples,
    inputs_for_after,
    inputs_for_before,
    seeded_samples,
)
from circlecheck.judging.whole_model_remarks import top_class
from circlecheck.oracle.errors import InputError
from circlecheck.oracle.ir import Array, Model, Tensor, shapes
from circlecheck.oracle.ir.text import format_type, printable
from circlecheck.oracle.ops.record import is_quantized

#: In models that should be equal, inner tensors so far apart count as a pair.
_EQUAL = 0.02


class Runs(NamedTuple):
    label: str
    before: Run
    after: Run


class Comparer:
    """Pairs two models' ports as it is made; ``run`` then fills in a ``Comparison``.

    :param samples: for BEFORE's inputs. Without them, it looks for a difference on seeded ones.
    :param verbatim: see ``Pair``. It does not apply to a lossy conversion.
    """

    def __init__(
        self,
        before: Model,
        after: Model,
        samples: Sequence[Sample] = (),
        requested: Mapping[str, str] | None = None,
        seed: int = 0,
        *,
        verbatim: bool = False,
    ) -> None:
        self._before, self._after, self._samples = before, after, samples
        self.lossy = is_lossy(before.graph, after.graph)
        draw = calibrated_samples if self.lossy else seeded_samples
        self._seeded = functools.cache(lambda graph: list(draw(graph, seed)))
        #: The stretch of the difference, once one is found, and BEFORE's inputs that led there.
        self.parting: Parting | None = None
        self.parting_inputs: Sequence[Array] | None = None
        ports = Ports(before, after, requested or {}, verbatim=verbatim and not self.lossy)
        best = None
        for inputs in ports.input_pairings():
            runs = next(self._runs(inputs))
            outputs = ports.outputs(runs.before, runs.after, inputs)
            errors = (end_to_end_error(runs.before, runs.after, pair) for pair in outputs)
            error = max((1.0 if each is None else each for each in errors), default=1.0)
            if best is None or BETTER * error < best:
                best, self.inputs, self.outputs, self.first = error, inputs, outputs, runs
            if best < _EQUAL / BETTER:
                break

    def run(self, comparison: Comparison) -> None:
        comparison.lossy = self.lossy
        comparison.inputs, comparison.outputs = (
            list(map(Port.of, self.inputs)),
            list(map(Port.of, self.outputs)),
        )
        comparison.notes += self._unpaired()
        _, before, after = self.first
        inner = lossy_pairs(before, after) if self.lossy else equal_pairs(before, after, _EQUAL)
        comparison.layers = self._layers(self.first, inner)
        if problem := self.port_problem():
            comparison.verdict, comparison.difference = "differ", Difference(problem)
            return
        undetermined = self._lossy(comparison, inner) if self.lossy else self._exact(comparison, inner)
        if comparison.difference:
            comparison.verdict = "differ"
            return
        comparison.notes += [
            f"Output '{printable(p.before.name)}' could not be judged: {why}"
            for p, why in undetermined.items()
        ]
        comparison.verdict = "undetermined" if undetermined or not comparison.samples else "agree"

    def port_problem(self) -> str:
        """What is wrong with AFTER's ports, whatever their values."""
        paired = {pair.before for pair in self.outputs}
        if lost := next((t for t in self._before.graph.outputs if t not in paired), None):
            return f"the second model has no output for '{printable(lost.name)}'"
        for pair in self.outputs if self._before.dialect == self._after.dialect and not self.lossy else ():
            if pair.before.dtype != pair.after.dtype and not (
                is_quantized(pair.before) or is_quantized(pair.after)
            ):
                return f"{printable(pair.after.name)} has type {pair.after.dtype}, not {pair.before.dtype}"
        for pair in *self.inputs, *self.outputs:
            if pair.verbatim and not holds_same(pair.before, pair.after):
                return f"{printable(pair.after.name)} is {format_type(pair.after)}, not {format_type(pair.before)}"
        return ""

    def _exact(self, comparison: Comparison, inner: Sequence[Pair]) -> dict[Pair, str]:
        """Gives the outputs that no sample could judge, and why."""
        undetermined = dict.fromkeys(self.outputs, "the first model is undefined on every sample")
        for runs in self._counted_runs(comparison):
            result = first_parting(runs.before, runs.after, self.inputs, inner, self.outputs)
            if result.parting:
                self._part(comparison, result.parting, runs)
                comparison.layers = self._layers(runs, inner)
                break
            # Zeros in, zeros out, says little of a model that cannot be judged otherwise.
            if runs.label == self.first.label:
                undetermined = {
                    pair: result.undetermined[pair] for pair in undetermined if pair in result.undetermined
                }
        return undetermined

    def _lossy(self, comparison: Comparison, inner: Sequence[Pair]) -> dict[Pair, str]:
        losses = LayerLosses(self.inputs, inner, self.outputs, are_users_samples=bool(self._samples))
        for runs in self._counted_runs(comparison):
            losses.add(runs.before, runs.after)
        comparison.layers = losses.layers(self.first.before, self.first.after)
        if faulty := next((layer for layer in comparison.ranked_layers if layer.cause), None):
            self._part(comparison, losses.parting(faulty), self.first)
        if not self._samples and any(layer.clipping for layer in comparison.layers):
            comparison.notes.append("Seeded values may clip where real ones do not; give some with --inputs.")
        why = (
            unevaluated(self.first.before, self.first.after)
            or "the oracle has no values for a layer before it"
        )
        return dict.fromkeys(self.outputs if losses.has_gaps else (), why)

    def _part(self, comparison: Comparison, parting: Parting, runs: Runs) -> None:
        self.parting, self.parting_inputs, stretch = parting, runs.before.inputs, parting.stretch
        comparison.difference = Difference(
            parting.outcome.message,
            stretch.pair.before.name,
            stretch.pair.after.name,
            [node.op for node in stretch.before.nodes],
            [node.op for node in stretch.after.nodes],
            runs.label,
            parting.outcome.error,
        )

    def _counted_runs(self, comparison: Comparison) -> Iterator[Runs]:
        """The runs on which BEFORE is defined, with their outputs' errors noted."""
        for runs in itertools.chain([self.first], self._runs(self.inputs, skip=1)):
            if runs.before.undefined:
                if self._samples:
                    comparison.notes.append(
                        f"The first model is undefined on a sample: {runs.before.undefined[0]}"
                    )
                continue
            comparison.samples[runs.label] = comparison.samples.get(runs.label, 0) + 1
            for pair, port in zip(self.outputs, comparison.outputs, strict=True):
                error = end_to_end_error(runs.before, runs.after, pair)
                if error is not None:
                    port.error, port.remark = (
                        max(error, port.error or 0.0),
                        port.remark or _remark(runs, pair),
                    )
            yield runs

    def _runs(self, inputs: Sequence[Pair], skip: int = 0) -> Iterator[Runs]:
        before, after = self._before.graph, self._after.graph
        # AFTER knows the calibrated range, and may have fixed sizes that BEFORE left open.
        pins_sizes = any(
            shapes.is_static(p.after.shape) and not shapes.is_static(p.before.shape) for p in inputs
        )
        from_after = not self._samples and (self.lossy or pins_sizes)
        samples = self._samples or self._seeded(after if from_after else before)
        for number, (label, arrays) in enumerate(samples[skip:], skip):
            try:
                ours = inputs_for_before(inputs, before, after, arrays) if from_after else arrays
                theirs = inputs_for_after(inputs, before, after, ours)
            except InputError:
                if self._samples or not number:
                    raise
                continue  # a size that only one of them takes
            yield Runs(label, Run(before, ours), Run(after, theirs))

    def _layers(self, runs: Runs, inner: Sequence[Pair]) -> list[Layer]:
        op_of = {tensor: node.op for node in runs.before.graph.nodes for tensor in node.outputs}
        errors = {pair: end_to_end_error(runs.before, runs.after, pair) for pair in [*inner, *self.outputs]}
        return [
            Layer(pair.before.name, pair.after.name, op_of.get(pair.before, ""), error)
            for pair, error in errors.items()
            if error is not None
        ]

    def _unpaired(self) -> list[str]:
        def listing(tensors: Sequence[Tensor], paired: set[Tensor]) -> str:
            return ", ".join(f"'{printable(tensor.name)}'" for tensor in tensors if tensor not in paired)

        dropped = listing(self._before.graph.inputs, {pair.before for pair in self.inputs})
        added = listing(self._after.graph.outputs, {pair.after for pair in self.outputs})
        notes = [f"The second model does not read {dropped}."] if dropped else []
        if added:
            notes.append(f"Not compared, since the first model lacks them: {added}.")
        if max(len(self._before.signatures), len(self._after.signatures)) > 1:
            notes.append("Only the main graph was compared, not the other signatures.")
        return notes


def _remark(runs: Runs, pair: Pair) -> str:
    ours, theirs = runs.before.real(pair.before), runs.after.real(pair.after)
    if ours is None or theirs is None or not np.isfinite(ours).all() or not pair.before.dtype.is_float:
        return ""
    return top_class(theirs, pair.to_after(ours, theirs.shape)) if ours.size else ""
