"""Builds HTML, SVG and XML as trees, so that no name from a model can become markup."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeAlias
from xml.etree.ElementTree import Element

from circlecheck.oracle.ir.text import printable

Content: TypeAlias = "Element | str | Iterable[Content] | None"


def clean(text: str) -> str:
    """Text without control characters, which XML forbids and which can disguise a name. Line ends stay."""
    return "\n".join(map(printable, text.split("\n")))


def element(tag: str, /, *content: Content, **attributes: object) -> Element:
    """``class_`` becomes ``class`` and ``data_op`` becomes ``data-op``. What is ``None`` is left out."""
    made = Element(tag)
    for name, value in attributes.items():
        if value is not None:
            text = f"{value:.1f}".removesuffix(".0") if isinstance(value, float) else clean(str(value))
            made.set(name.rstrip("_").replace("_", "-"), text)
    _append(made, content)
    return made


def _append(parent: Element, content: Content) -> None:
    if isinstance(content, Element):
        parent.append(content)
    elif isinstance(content, str):
        if len(parent):
            parent[-1].tail = (parent[-1].tail or "") + clean(content)
        else:
            parent.text = (parent.text or "") + clean(content)
    elif content is not None:
        for each in content:
            _append(parent, each)
