import itertools
import json
import os
import re
import shutil
import subprocess
from collections import Counter
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest

from circlecheck.backends import BackendInfo
from circlecheck.cli import main
from circlecheck.oracle.builder import GraphBuilder
from circlecheck.oracle.formats import save_model
from circlecheck.reporting.digest import earlier
from circlecheck.reporting.drawing import MAX_NODES, draw_graph
from circlecheck.reporting.files import write_reports
from circlecheck.reporting.markdown import escape
from circlecheck.reporting.plot import draw_plot
from circlecheck.summary.summary import Summary
from circlecheck.summary.tally import Cell, Tally, add_counts
from suites.reports.skewed import Skewed

MARKUP = "</pre></title><script>document.title='changed'</script><img src=x> | [a](b) `\x00\u202e"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A real run on a model with markup in its names, and its reports."""
    folder = tmp_path_factory.mktemp("run")
    g = GraphBuilder()
    x = g.input(MARKUP, "float32", [4, 5])
    save_model(g.build(g.tanh(g.add(x, 0.1, name=MARKUP + "1"), name=MARKUP + "2")), folder / "m.tflite")
    backend = "suites.reports.skewed:Skewed"
    assert main(["run", str(folder / "m.tflite"), "--backend", backend, "--out", str(folder)]) == 1
    # Shrinking may rename tensors, so the names are put where they reach every form.
    summary = Summary.load(folder)
    summary.notes.append(MARKUP)
    for record in summary.findings.values():
        record.message += MARKUP
    summary.save(folder)
    assert main(["report", str(folder)]) == 0
    return folder


def stored(folder, cells, version="1", **declared):
    """A run of the backend `npu`, from the verdicts of each cell."""
    tally = Tally.of(BackendInfo("npu", "tflite", version, **declared))
    for cell, verdicts in cells.items():
        tally.cells[cell] = Cell(verdicts=Counter(verdicts.split()))
        add_counts(tally.verdicts, tally.cells[cell].verdicts)
    tally.refused_in_probe = {"COS:float16": "no kernel", "ADD:float32": "ignored"}
    Summary(command="fuzz", cases=1, backends={"npu": tally}).save(folder)
    return folder


def reported(out, *runs, since=None):
    write_reports(runs, out, since and earlier(since))
    return json.loads((out / "report.json").read_text())


def statuses(report, label="npu"):
    matrix = report["backends"][label]["matrix"]
    return {f"{op}:{dtype}": cell["status"] for op, row in matrix.items() for dtype, cell in row.items()}


def test_the_status_of_a_cell(tmp_path):
    cells = {
        "ADD:float32": "pass unsupported",
        "ADD:int32": "pass known crash",
        "MUL:float32": "pass known",
        "TANH:float32": "pass",
        "EXP:float32": "undetermined",
        "SUB:int8": "unsupported",
    }
    report = reported(tmp_path, stored(tmp_path, cells, budgets={"TANH": {"absolute": 1e-3}}))
    expected = ["conforms", "faulty", "known", "deviates", "untested", "unsupported"]
    assert statuses(report) == dict(zip(cells, expected, strict=True)) | {"COS:float16": "unsupported"}
    assert "CONV_2D" in report["untested_operators"] and "ADD" not in report["untested_operators"]
    suite = ElementTree.parse(tmp_path / "junit.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "skipped")] == ["8", "2", "4"]


def test_a_declared_precision_is_a_deviation(tmp_path):
    report = reported(
        tmp_path, stored(tmp_path, {"ADD:float32": "pass", "ADD:int32": "pass"}, precision="float16")
    )
    assert (statuses(report)["ADD:float32"], statuses(report)["ADD:int32"]) == ("deviates", "conforms")
    for name in "report.md", "report.html":
        assert "computes float32 models in float16" in (tmp_path / name).read_text()


def test_a_run_that_judged_nothing_is_not_green(tmp_path):
    reported(tmp_path, stored(tmp_path, {"ADD:float32": "unsupported"}))
    assert ElementTree.parse(tmp_path / "junit.xml").getroot().get("errors") == "1"


def test_runs_add_up_unless_the_version_differs(tmp_path):
    a, b = (stored(tmp_path / name, {"ADD:float32": "pass"}) for name in "ab")
    newer = stored(tmp_path / "c", {"ADD:float32": "mismatch"}, version="2")
    backends = reported(tmp_path, a, a, b, newer)["backends"]
    assert [(row["status"], row["verdicts"]["pass"]) for row in backends.values()] == [
        ("conforms", 2),
        ("faulty", 0),
    ]


@pytest.mark.parametrize("form", ["", "summary.json", "report.json"])
def test_changes_since_an_earlier_run(tmp_path, form):
    old = {"ADD:float32": "pass", "MUL:float32": "crash", "SUB:float32": "crash", "DIV:float32": "pass"}
    new = {
        "ADD:float32": "mismatch",
        "MUL:float32": "pass",
        "DIV:float32": "unsupported",
        "EXP:float32": "pass",
    }
    reported(tmp_path / "old", stored(tmp_path / "old", old))
    changes = reported(tmp_path, stored(tmp_path, new, "2"), since=tmp_path / "old" / form)["changes"]
    kinds = {"ADD": "broke", "MUL": "mended", "SUB": "uncovered", "DIV": "dropped", "EXP": "covered"}
    assert {change["op"]: change["kind"] for change in changes["cells"]} == kinds
    assert changes["versions"] == {"npu": ["1", "2"]}
    assert "npu: ADD on float32: conforms → faulty" in (tmp_path / "report.html").read_text()


def test_a_real_run(run):
    report = json.loads((run / "report.json").read_text())
    assert statuses(report, Skewed.name) == {"ADD:float32": "conforms", "TANH:float32": "faulty"}
    assert 0 < report["backends"][Skewed.name]["matrix"]["ADD"]["float32"]["budget_used"] <= 1
    assert (run / report["findings"][0]["folder"] / "repro.py").exists()
    page = (run / "report.html").read_text()
    assert re.search(r'class="node guilty">.*?>TANH<', page) and 'class="wrong"' in page


def test_names_stay_text(run):
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed((run / "report.html").read_text())
    names = [tag for tag, _ in tags]
    assert names.count("script") == 1 and not {"img", "b", "link"} & set(names)
    assert all("src" not in each and each.get("href", "#").startswith(("#", "./")) for _, each in tags)
    assert "<script>" in ElementTree.parse(run / "junit.xml").find(".//failure[@type='mismatch']").text
    markdown = (run / "report.md").read_text()
    assert "changed" in markdown and not re.search(r"(?<!\\)(<|`|\[a)|[\x00\u202e]", markdown)
    assert escape("CONV_2D _a_ a|b") == r"CONV_2D \_a\_ a\|b"


def test_a_moved_or_damaged_run_still_gives_a_report(run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "copy")
    assert reported(copy, copy)["findings"][0]["folder"].startswith("findings/")
    next(copy.glob("findings/*/model.tflite")).write_bytes(b"")
    reported(copy, copy)
    assert "No pictures" in (copy / "report.html").read_text()


@pytest.mark.parametrize("content", [None, "", "[]", '{"format_version": 1}', '{"format_version": 9}'])
def test_a_bad_summary_is_one_line(tmp_path, capsys, content):
    if content is not None:
        (tmp_path / "summary.json").write_text(content)
    assert main(["report", str(tmp_path)]) == 2
    assert capsys.readouterr().err.count("\n") == 1


def test_boxes_never_overlap_and_a_long_graph_is_cut():
    g, rng = GraphBuilder(), np.random.default_rng(0)
    pool = [g.input(MARKUP, "float32", [2]), g.constant([1.0, 2.0])]
    for _ in range(60):
        pool.append(g.add(pool[-1 - rng.integers(2)], pool[rng.integers(len(pool))]))
    graph = g.build(pool[-1], pool[40])
    svg = draw_graph(graph, graph.nodes[45])
    kinds = [group.get("class") for group in svg.iter("g")]
    assert kinds.count("node") == MAX_NODES - 1 and kinds.count("node guilty") == 1
    boxes = sorted([float(box.get(key)) for key in ("y", "x", "width")] for box in svg.iter("rect"))
    assert all(a[0] < b[0] or a[1] + a[2] < b[1] for a, b in itertools.pairwise(boxes))
    assert all(x >= -0.1 and x + width <= float(svg.get("width")) for _, x, width in boxes)


@pytest.mark.parametrize(
    "rows",
    [
        np.float32([[np.nan, np.inf, 1], [1, 1, np.nan], [0, 0, np.nan], [2, 2, np.nan]]),
        np.float64([[1.7e308], [-1.7e308], [-np.inf], [0]]),
        np.float32([5, 1, 1, 1]),
        np.int64([[2**62 + 1], [2**62], [2**62], [2**62]]),
        np.array([[True], [False], [False], [False]]),
        np.complex64([[1 + 5j], [1 + 1j], [0], [2 + 2j]]),
        np.stack([np.eye(1, 5000, 4321)[0], *np.zeros((3, 5000))]),
    ],
)
def test_awkward_values_are_plotted_inside_the_frame(rows):
    svg = draw_plot(*map(np.asarray, rows))
    assert svg.findall(".//*[@class='wrong']")
    places = [float(each.get(key)) for each in svg.find("g").iter() for key in ("y", "cy") if each.get(key)]
    assert all(-10 <= place <= 135 for place in places)


BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
# Lives in a page of its own, since the report's policy admits no other script.
DRIVER = """<iframe src="report.html" style="width:1200px"></iframe><script>onload = async () => {
  const frame = frames[0], page = frame.document, one = selector => page.querySelector(selector);
  const rows = [...page.querySelectorAll(".matrix tbody tr")];
  const shown = () => rows.filter(row => row.offsetHeight).map(row => row.dataset.op);
  const facts = {title: page.title, all: shown(), guilty: one(".guilty rect").getBoundingClientRect().width};
  one("#faults-only").click();
  facts.faults = shown();
  one("#faults-only").click();
  one("#filter").value = "ad";
  one("#filter").dispatchEvent(new Event("input"));
  facts.filtered = shown();
  one(".finding").open = false;
  await new Promise(done => { frame.addEventListener("hashchange", done); one("a.faulty").click(); });
  facts.opened = one(".finding").open;
  facts.overflow = page.documentElement.scrollWidth > frame.innerWidth;
  document.body.textContent = "FACTS" + JSON.stringify(facts) + "END";
}</script>"""


@pytest.mark.skipif(not BROWSER, reason="needs Chromium")
def test_the_page_in_a_browser(run, tmp_path):
    driver = run / "driver.html"
    driver.write_text(DRIVER)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync "
    flags += "disable-component-update allow-file-access-from-files virtual-time-budget=5000 dump-dom"
    flags += " no-sandbox" * (os.geteuid() == 0)
    command = [BROWSER, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path}"]
    dom = subprocess.run([*command, driver.as_uri()], capture_output=True, text=True, timeout=120)
    facts = json.loads(re.search("FACTS({.*})END", dom.stdout)[1])
    assert facts.pop("title").startswith("Conformance report") and facts.pop("guilty") > 40
    assert facts == {
        "all": ["ADD", "TANH"],
        "faults": ["TANH"],
        "filtered": ["ADD"],
        "opened": True,
        "overflow": False,
    }
