"""Adds up the layers' losses over the samples of a lossy conversion, and ranks them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from circlecheck.comparing.agreement import Outcome
from circlecheck.comparing.loss import BEYOND, LayerLoss, effect_on_outputs, layer_loss
from circlecheck.comparing.pairs import Pair
from circlecheck.comparing.parting import Parting, end_to_end_error
from circlecheck.comparing.record import Layer
from circlecheck.comparing.runs import Run, rms
from circlecheck.comparing.stretches import Cutter, Stretch
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.ir import Array

#: Calibration clips outliers on purpose, and seeded inputs are not what it saw. Clipping is a fault beyond this share
#: of a layer's values: over the user's samples, or on every seeded one and twice that over all.
_CLIPPING, _SEEDED_CLIPPING = 0.15, 0.3
#: Each layer's effect takes a run of the rest of the model. This is the budget, in computed elements.
_EFFECT_BUDGET, _FEWEST_EFFECTS = 3e8, 8
_LOOK_AHEAD = 2


class LayerLosses:
    def __init__(
        self,
        inputs: Sequence[Pair],
        inner: Sequence[Pair],
        outputs: Sequence[Pair],
        *,
        are_users_samples: bool,
    ) -> None:
        self._inputs, self._inner, self._outputs = list(inputs), list(inner), list(outputs)
        self._are_users_samples = are_users_samples
        self._losses: dict[Pair, list[LayerLoss]] = defaultdict(list)
        #: For each pair, its stretch on the sample on which it erred most.
        self._worst: dict[Pair, Parting] = {}

    def add(self, before: Run, after: Run) -> None:
        cutter, is_first = Cutter(before.graph, after.graph), not self._losses
        for pair in [*self._inner, *self._outputs]:
            stretch = cutter.stretch(pair, [*self._inputs, *self._inner])
            feeds = stretch.feeds(before, after)
            loss = layer_loss(stretch, feeds) if feeds else None
            if loss is None or feeds is None:
                continue
            if loss.cause and not self._lasts(pair, self._inner, cutter, before, after, _LOOK_AHEAD):
                self._inner.remove(pair)
                continue
            if not is_first:
                loss.difference = None
            self._losses[pair].append(loss)
            self._keep_if_worst(stretch, feeds, loss)

    def _keep_if_worst(
        self, stretch: Stretch, feeds: tuple[list[Array], list[Array]], loss: LayerLoss
    ) -> None:
        worst = self._worst.get(stretch.pair)
        if worst is None or loss.error > worst.outcome.error:
            cases = Case.of(stretch.before, feeds[0]), Case.of(stretch.after, feeds[1])
            self._worst[stretch.pair] = Parting(stretch, *cases, Outcome("differ", loss.cause, loss.error))

    def _lasts(
        self, pair: Pair, inner: Sequence[Pair], cutter: Cutter, before: Run, after: Run, depth: int
    ) -> bool:
        """Whether the next layers are wrong too without this pair. If not, it only resembled its partner."""
        if pair in self._outputs or not depth:
            return True
        rest = [each for each in inner if each is not pair]
        for later in [*rest, *self._outputs]:
            if pair in cutter.stretch(later, [*self._inputs, *inner]).sources:
                stretch = cutter.stretch(later, [*self._inputs, *rest])
                feeds = stretch.feeds(before, after)
                loss = layer_loss(stretch, feeds) if feeds else None
                if (
                    loss
                    and (loss.cause or loss.is_suspect)
                    and self._lasts(later, rest, cutter, before, after, depth - 1)
                ):
                    return True
        return False

    @property
    def has_gaps(self) -> bool:
        """Whether the oracle could tell nothing of some layer."""
        return any(not self._losses[pair] for pair in [*self._inner, *self._outputs])

    def layers(self, before: Run, after: Run) -> list[Layer]:
        """One row for each pair, with its effect on the sample of these runs, which was the first."""
        op_of = {tensor: node.op for node in before.graph.nodes for tensor in node.outputs}
        rows = {}
        for pair in [*self._inner, *self._outputs]:
            if losses := self._losses[pair]:
                total = end_to_end_error(before, after, pair) or 0.0
                rows[pair] = self._row(
                    Layer(pair.before.name, pair.after.name, op_of.get(pair.before, ""), total), losses
                )
        self._blame_sources(rows)
        lossiest = sorted(rows, key=lambda pair: (not rows[pair].cause, -(rows[pair].error or 0.0)))
        for pair in lossiest[: max(_FEWEST_EFFECTS, int(_EFFECT_BUDGET / max(before.elements, 1)))]:
            if (difference := self._losses[pair][0].difference) is not None:
                rows[pair].effect = effect_on_outputs(before, pair, difference)
        return list(rows.values())

    def _blame_sources(self, rows: Mapping[Pair, Layer]) -> None:
        """A wrong scale makes one tensor clip or coarse, and the bias of the layer that reads it wrong."""
        usual = np.median([row.error or 0.0 for row in rows.values()]) if rows else 0.0
        for pair in [pair for pair, row in rows.items() if row.cause]:
            for row in filter(None, map(rows.get, self._worst[pair].stretch.sources)):
                if row.remark and not row.cause and (row.error or 0.0) > BEYOND * usual:
                    row.cause, row.remark = f"{row.remark}, and the next layer is wrong too", ""

    def _row(self, layer: Layer, losses: Sequence[LayerLoss]) -> Layer:
        error, expected, clipping = np.transpose(
            [(each.error, each.expected, each.clipping) for each in losses]
        )
        layer.error, layer.expected, layer.clipping = rms(error), rms(expected), rms(clipping)
        causes = [loss.cause for loss in losses if loss.cause]
        remarks = [loss.remark for loss in losses if loss.remark]
        layer.remark = remarks[0] if 2 * len(remarks) > len(losses) else ""
        clips = layer.clipping > _CLIPPING
        if not self._are_users_samples:
            clips = layer.clipping > _SEEDED_CLIPPING and clipping.min() > _CLIPPING
        # One sample in many may be unlucky with the estimate of what rounding causes.
        if 2 * len(causes) >= len(losses):
            layer.cause = causes[0]
        elif clips and layer.clipping > BEYOND * layer.expected:
            layer.cause, layer.remark = (
                f"its range is too narrow: {layer.remark or 'its largest values are clipped'}",
                "",
            )
        return layer

    def parting(self, layer: Layer) -> Parting:
        parting = next(each for pair, each in self._worst.items() if pair.after.name == layer.after)
        parting.outcome = parting.outcome._replace(message=f"{layer.after}: {layer.cause}")
        return parting
