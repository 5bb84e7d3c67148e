"""JUnit XML: a suite for each backend, a test for each operator and dtype, and one for each finding."""

from __future__ import annotations

from typing import Any
from xml.etree.ElementTree import Element, indent, tostring

from circlecheck.reporting.digest import Report, cell_text, cells, tally_text
from circlecheck.reporting.elements import element


def render(report: Report) -> str:
    suites = [
        _counted(element("testsuite", _tests(report, label, backend), name=label))
        for label, backend in report["backends"].items()
    ]
    root = _counted(element("testsuites", suites, name="circlecheck", time=f"{report['seconds']:.3f}"))
    indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + tostring(root, "unicode") + "\n"


def _tests(report: Report, label: str, backend: dict[str, Any]) -> list[Element]:
    overall = _outcome(backend)
    if backend["status"] in ("unsupported", "untested"):  # a run that judged nothing must not look green
        overall = element("error", message=f"nothing could be judged: {tally_text(backend['verdicts'])}")
    tests = [element("testcase", overall, classname=label, name="all cases")]
    for (op, dtype), cell in cells(backend).items():
        tests.append(element("testcase", _outcome(cell), classname=f"{label}.{op}", name=dtype))
    for finding in report["findings"]:
        if finding["backend"] == label:
            text = "\n".join(filter(None, (finding["message"], finding["folder"])))
            failure = element("failure", text, message=finding["title"], type=finding["verdict"])
            tests.append(element("testcase", failure, classname=f"{label}.findings", name=finding["name"]))
    return tests


def _outcome(counts: dict[str, Any]) -> Element:
    status = counts["status"]
    message = cell_text(counts)
    if status in ("conforms", "deviates"):
        return element("system-out", message)
    return element("failure" if status == "faulty" else "skipped", message=message, type=status)


def _counted(parent: Element) -> Element:
    for name, tag in (
        ("tests", "testcase"),
        ("failures", "failure"),
        ("errors", "error"),
        ("skipped", "skipped"),
    ):
        parent.set(name, str(len(parent.findall(f".//{tag}"))))
    return parent
