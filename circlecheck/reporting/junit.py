"""JUnit XML: a suite for each backend, a test for each operator and dtype, and one for each finding."""

from __future__ import annotations

from xml.etree.ElementTree import Element, indent, tostring

from circlecheck.reporting.elements import element
from circlecheck.reporting.record import (
    STATUSES,
    BackendReport,
    Report,
    tally_text,
)


def render(report: Report) -> str:
    suites = [
        _counted(element("testsuite", _tests(report, label, backend), name=label))
        for label, backend in report.backends.items()
    ]
    root = _counted(element("testsuites", suites, name="circlecheck", time=f"{report.seconds:.3f}"))
    indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + tostring(root, "unicode") + "\n"


def _tests(report: Report, label: str, backend: BackendReport) -> list[Element]:
    overall = _outcome(backend.status, f"{STATUSES[backend.status]}: {tally_text(backend.verdicts)}")
    if backend.status in ("unsupported", "untested"):  # a run that judged nothing must not look green
        overall = element("error", message=f"too little could be judged: {tally_text(backend.verdicts)}")
    tests = [element("testcase", overall, classname=label, name="all cases")]
    for (op, dtype), cell in backend.cells.items():
        tests.append(
            element("testcase", _outcome(cell.status, cell.text), classname=f"{label}.{op}", name=dtype)
        )
    for claim, why in backend.dropped.items():
        failure = element("failure", message=why, type="dropped")
        tests.append(element("testcase", failure, classname=f"{label}.dropped", name=claim))
    for finding in report.findings:
        if finding.backend == label:
            text = "\n".join(filter(None, (finding.message, finding.folder)))
            failure = element("failure", text, message=finding.title, type=finding.verdict)
            tests.append(element("testcase", failure, classname=f"{label}.findings", name=finding.name))
    return tests


def _outcome(status: str, message: str) -> Element:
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
