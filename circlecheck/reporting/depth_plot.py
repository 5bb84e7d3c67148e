"""Plots each layer's error against its sampled spread along a model's depth, as SVG."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from xml.etree.ElementTree import Element

from circlecheck.judging.outputs import SPREAD_THRESHOLD
from circlecheck.judging.whole_model import LayerError
from circlecheck.reporting.elements import element

_WIDTH, _LEFT, _TOP, _PANEL, _RAIL = 720, 48, 22, 200, 14
_BOTTOM = _TOP + _PANEL
_MAX_TICKS, _MAX_NAME = 6, 48
_LEGEND = f"marks: error; bars: sampled spread, and {SPREAD_THRESHOLD:g} times that"


def draw_depth(
    layers: Sequence[LayerError], legend: str = _LEGEND, wrong: Collection[int] | None = None
) -> Element:
    """A mark for each layer's error, over a bar up to its spread and a paler one up to what passes.

    :param wrong: the positions to cross; by default those whose marks lie above their bars.
    """
    if wrong is None:
        wrong = [at for at, layer in enumerate(layers) if layer.error > SPREAD_THRESHOLD * layer.spread]
    shares = [
        share for layer in layers for share in (layer.error, SPREAD_THRESHOLD * layer.spread, layer.spread)
    ]
    decades = [math.log10(share) for share in shares if share > 0] or [0.0]
    least = math.floor(min(decades))
    most = max(math.ceil(max(decades)), least + 1)

    def y(share: float) -> float:
        if share <= 0:
            return _BOTTOM - _RAIL / 2
        return _BOTTOM - 1.5 * _RAIL - (math.log10(share) - least) / (most - least) * (_PANEL - 2.5 * _RAIL)

    ticks = {
        10.0**power: f"1e{power}" for power in range(most, least - 1, -math.ceil((most - least) / _MAX_TICKS))
    }
    height = _BOTTOM + 40
    return element(
        "svg",
        element("text", "Relative error by layer", x=_LEFT, y=_TOP - 6, class_="name"),
        element(
            "text",
            legend,
            x=_WIDTH,
            y=_TOP - 6,
            text_anchor="end",
        ),
        element("rect", x=_LEFT, y=_TOP, width=_WIDTH - _LEFT - 1, height=_PANEL, class_="frame"),
        (
            [
                element("path", d=f"M{_LEFT} {y(tick):.1f}H{_WIDTH - 1}", class_="grid"),
                element("text", label, x=_LEFT - 6, y=y(tick) + 4, text_anchor="end"),
            ]
            for tick, label in (ticks | {0.0: "0"}).items()
        ),
        _layers(layers, y, wrong),
        _captions(layers, wrong),
        class_="plot",
        viewBox=f"0 0 {_WIDTH} {height}",
        width=_WIDTH,
        role="img",
        aria_label="Each layer's error against its sampled spread",
    )


def _layers(
    layers: Sequence[LayerError], y: Callable[[float], float], wrong: Collection[int]
) -> Iterator[Element]:
    pitch = (_WIDTH - _LEFT - 8) / max(len(layers), 1)
    half = min(pitch * 0.45, 14.0)
    for at, layer in enumerate(layers):
        x = _LEFT + 4 + pitch * (at + 0.5)
        bars = [
            element(
                "rect",
                x=x - half,
                y=top,
                width=2 * half,
                height=_BOTTOM - top,
                class_="band",
                opacity=opacity,
            )
            for top, opacity in ((y(SPREAD_THRESHOLD * layer.spread), "0.35"), (y(layer.spread), None))
        ]
        mark = element("circle", cx=x, cy=y(layer.error), r=2.2, class_="right")
        if at in wrong:
            mark = element("path", d=f"M{x - 3:.1f} {y(layer.error) - 3:.1f}l6 6m0 -6l-6 6", class_="wrong")
        tip = f"{layer.op} {layer.name}: error {layer.error:.2g}, spread {layer.spread:.2g}"
        yield element("g", element("title", tip), bars, mark)


def _captions(layers: Sequence[LayerError], wrong: Collection[int]) -> Iterator[Element]:
    if not layers:
        return
    yield element("text", f"layer 1, {layers[0].op}", x=_LEFT, y=_BOTTOM + 15)
    if len(layers) > 1:
        last = f"layer {len(layers)}, {layers[-1].op}"
        yield element("text", last, x=_WIDTH, y=_BOTTOM + 15, text_anchor="end")
    for number, layer in enumerate(layers, 1):
        if number - 1 in wrong:
            name = layer.name if len(layer.name) <= _MAX_NAME else "…" + layer.name[-_MAX_NAME:]
            text = f"first too far off: layer {number}, {layer.op} {name}"
            yield element("text", text, x=_LEFT, y=_BOTTOM + 33, class_="wrong")
            return
