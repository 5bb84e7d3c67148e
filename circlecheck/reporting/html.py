"""The frame and the building blocks of the HTML pages. A page is one file, and loads nothing."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from circlecheck.reporting.elements import Content, element


def document(heading: str, subject: str, summary: str, sections: Mapping[str, tuple[str, Content]]) -> str:
    """A page of the sections that have content. They are keyed by their anchors, and each has a title."""
    sections = {key: section for key, section in sections.items() if section[1]}
    style, script = (Path(__file__).with_name(name).read_text("utf-8") for name in ("page.css", "page.js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    head = element(
        "head",
        element("meta", charset="utf-8"),
        element("meta", http_equiv="Content-Security-Policy", content=policy),
        element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        element("title", f"{heading}: {subject}"),
        element("style", style),
    )
    body = element(
        "body",
        element("header", element("h1", heading), element("p", summary, class_="quiet")),
        element("nav", (element("a", title, href=f"#{key}") for key, (title, _) in sections.items())),
        (element("section", element("h2", title), parts, id=key) for key, (title, parts) in sections.items()),
        element("script", script),
    )
    page = tostring(element("html", head, body, lang="en"), "unicode", method="html")
    return f"<!doctype html>\n{page}\n"


def table(headings: Iterable[Content], rows: Iterable[Element], kind: str | None = None) -> Element:
    head = element("thead", element("tr", (element("th", heading, scope="col") for heading in headings)))
    return element("div", element("table", head, element("tbody", rows), class_=kind), class_="scroll")


def row(heading: Content, *values: Content, **attributes: object) -> Element:
    return element(
        "tr", element("th", heading, scope="row"), (element("td", v) for v in values), **attributes
    )


def bullets(lines: Iterable[str]) -> Element | None:
    items = [element("li", line) for line in lines]
    return element("ul", items) if items else None
