"""`judge` on outside cases whose right result, and often a runtime's wrong one, is known."""

import csv
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[3] / "shared"
PASSED, FLAGGED = 0, 1


def onnx_cases(folder):
    table = SHARED / folder / "cases.tsv"
    if not table.exists():
        return [pytest.param({}, marks=pytest.mark.skip("the outside cases in ../shared are absent"))]
    rows = csv.DictReader(table.read_text().splitlines(), delimiter="\t", quoting=csv.QUOTE_NONE)
    return [pytest.param(row, id=row["case"]) for row in rows if row["case"].startswith("onnx_")]


def status(cli, case, outputs):
    finished = cli("judge", case / "model.onnx", "--inputs", case / "inputs.npz", "--outputs", case / outputs)
    assert finished.status != 2, finished.err
    return finished.status


@pytest.mark.parametrize("row", onnx_cases("reported"))
def test_a_reported_fault_is_told_from_the_right_result(cli, row):
    case = SHARED / "reported" / row["case"]
    if row["disputable"] == "no":
        assert (status(cli, case, "expected.npz"), status(cli, case, "wrong.npz")) == (PASSED, FLAGGED)
    else:
        assert status(cli, case, "expected.npz") != FLAGGED


@pytest.mark.parametrize("row", onnx_cases("faults"))
def test_the_right_result_of_a_known_fault_raises_no_alarm(cli, row):
    found = status(cli, SHARED / "faults" / "cases" / row["case"], "expected.npz")
    assert found == PASSED if row["strength"] == "clear" else found != FLAGGED
