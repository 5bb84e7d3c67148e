"""Plots an output's actual values against their intervals, as SVG."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from xml.etree.ElementTree import Element

import numpy as np

from circlecheck.findings.repro.main import within
from circlecheck.oracle.ir import Array
from circlecheck.reporting.elements import element

MAX_ELEMENTS = 48
_WIDTH, _LEFT, _PANEL, _TITLE, _RAIL = 520, 92, 130, 22, 14


def wrong_elements(actual: Array, lower: Array, upper: Array) -> Array:
    wrong = ~within(actual.real, lower.real, upper.real)
    return wrong | ~within(actual.imag, lower.imag, upper.imag) if actual.dtype.kind == "c" else wrong


def draw_plot(actual: Array, value: Array, lower: Array, upper: Array) -> Element:
    """Consecutive elements around the worst one: their values and, where intervals have a width, their errors.

    The arrays have one shape and at least one element. Of complex numbers, the part that is wrong is shown.
    """
    with np.errstate(all="ignore"):
        arrays = [actual, value, lower, upper]
        if actual.dtype.kind == "c":
            real_is_wrong = not within(actual.real, lower.real, upper.real).all()
            arrays = [array.real if real_is_wrong else array.imag for array in arrays]
        got, reference, low, high = (array.reshape(-1) for array in arrays)
        wrong = ~within(got, low, high)
        distance = np.nan_to_num(np.abs(got.astype(float) - reference.astype(float)), nan=np.inf)
        worst = int(np.argmax(np.where(wrong, distance, -1)))
        first = max(0, min(worst - MAX_ELEMENTS // 2, got.size - MAX_ELEMENTS))
        window = slice(first, first + MAX_ELEMENTS)
        got, reference, low, high, wrong = (array[window] for array in (got, reference, low, high, wrong))
        places = [list(map(int, np.unravel_index(first + at, actual.shape))) for at in range(got.size)]
        tips = [
            f"{place}: {x!s}, accepted [{a!s}, {b!s}]"
            for place, x, a, b in zip(places, got, low, high, strict=True)
        ]
        got, reference, low, high = (array.astype(float) for array in (got, reference, low, high))
        panels = [("Values", got, low, high, _linear_ticks(got, low, high))]
        allowed = np.where(got > reference, high - reference, reference - low)
        if (np.isfinite(allowed) & (allowed > 0) & wrong).any():
            error = np.where((got == reference) | (~wrong & np.isnan(got)), 0, (got - reference) / allowed)
            band = np.ones(got.size)
            panels.append(("Error ÷ allowed error", _squash(error), -band, band, _squashed_ticks(error)))
        step = _TITLE + _PANEL + 8
        drawn = [
            element("g", _panel(*panel, wrong, tips), transform=f"translate(0 {_TITLE + index * step})")
            for index, panel in enumerate(panels)
        ]
    height = step * len(panels) + 14
    return element(
        "svg",
        drawn,
        element("text", f"element {places[0]}", x=_LEFT, y=height - 6),
        element("text", str(places[-1]), x=_WIDTH, y=height - 6, text_anchor="end")
        if len(places) > 1
        else None,
        class_="plot",
        viewBox=f"0 0 {_WIDTH} {height}",
        width=_WIDTH,
        role="img",
        aria_label="Actual values against their accepted intervals",
    )


def _panel(
    title: str, got: Array, low: Array, high: Array, ticks: dict[float, str], wrong: Array, tips: list[str]
) -> Iterator[Element]:
    y = _axis(min(ticks), max(ticks))
    yield element("text", title, x=_LEFT, y=-6, class_="name")
    yield element("rect", x=_LEFT, y=0, width=_WIDTH - _LEFT - 1, height=_PANEL, class_="frame")
    for tick, label in ticks.items():
        yield element("path", d=f"M{_LEFT} {y(tick):.1f}H{_WIDTH - 1}", class_="grid")
        yield element("text", label, x=_LEFT - 6, y=y(tick) + 4, text_anchor="end")
    for rail, label in _rails(np.concatenate([got, low, high])).items():
        yield element("text", label, x=_LEFT - 6, y=y(rail) + 4, text_anchor="end")
    pitch = (_WIDTH - _LEFT - 8) / got.size
    half = min(pitch * 0.45, 14.0)
    for at, tip in enumerate(tips):
        x = _LEFT + 4 + pitch * (at + 0.5)
        top, bottom = y(high[at]) - 1.5, y(low[at]) + 1.5
        kind = "wrong" if wrong[at] else "right"
        mark = element("circle", cx=x, cy=y(got[at]), r=2.2, class_=kind)
        if not np.isfinite(got[at]):
            sign = "N" if np.isnan(got[at]) else "∞"
            mark = element("text", sign, x=x, y=y(got[at]) + 4, text_anchor="middle", class_=kind)
        elif wrong[at]:
            mark = element("path", d=f"M{x - 3:.1f} {y(got[at]) - 3:.1f}l6 6m0 -6l-6 6", class_=kind)
        band = element(
            "rect", x=x - half, y=top, width=2 * half, height=max(bottom - top, 3.0), class_="band"
        )
        yield element("g", element("title", tip), band, mark)


def _axis(least: float, most: float) -> Callable[[float], float]:
    """Infinities and NaN lie on rails beyond the finite range."""

    def y(value: float) -> float:
        if not np.isfinite(value):
            return _PANEL - _RAIL / 2 if value < 0 else _RAIL / 2
        span = most / 2 - least / 2  # halves cannot overflow
        share = (value / 2 - least / 2) / span if span else 0.5
        return float(_PANEL - 1.5 * _RAIL - share * (_PANEL - 3 * _RAIL))

    return y


def _rails(values: Array) -> dict[float, str]:
    top = [label for label, test in (("NaN", np.isnan), ("inf", np.isposinf)) if test(values).any()]
    return ({np.inf: ", ".join(top)} if top else {}) | (
        {-np.inf: "-inf"} if np.isneginf(values).any() else {}
    )


def _linear_ticks(*arrays: Array) -> dict[float, str]:
    values = np.concatenate(arrays)
    values = values[np.isfinite(values)]
    least, most = (float(values.min()), float(values.max())) if values.size else (0.0, 0.0)
    ticks = [least, most, *([0.0] if least < 0 < most and 0.15 < least / (least - most) < 0.85 else [])]
    digits = next((n for n in range(4, 9) if least == most or f"{least:.{n}g}" != f"{most:.{n}g}"), 9)
    return {tick: f"{tick:.{digits}g}" for tick in ticks}


def _squash(error: Array) -> Array:
    """Linear inside the interval and logarithmic outside, since errors range over many decades."""
    size = np.abs(error)
    return np.sign(error) * np.where(size <= 1, size, 1 + np.log10(np.maximum(size, 1)))


def _squashed_ticks(error: Array) -> dict[float, str]:
    ticks = {0.0: "0"}
    for sign, prefix in (1, ""), (-1, "-"):
        largest = (sign * error).max(where=np.isfinite(error), initial=1.0)
        decades = int(np.ceil(np.log10(largest)))
        ticks[sign * (1.0 + decades)] = prefix + (f"1e{decades}" if decades > 3 else str(10**decades))
    span = max(ticks) - min(ticks)
    return {tick: label if tick == 0 or abs(tick) > span / 8 else "" for tick, label in ticks.items()}
