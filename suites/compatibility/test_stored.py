"""What a release stored opens, whole. The files in released/ were written by that release."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
import numpy as np
import pytest

from circlecheck.findings.folder import load_case
from circlecheck.summary.summary import Summary
from suites.harness.faulty import IgnoresActivation, Sound

RELEASED = Path(__file__).parent / "released" / "v1"
PLANTED = "--backend=suites.harness.faulty:IgnoresActivation"
FINDING = "campaign/findings/planted-mul-mismatch-3dc02988"


@pytest.fixture(autouse=True)
def stored(cli):
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True)


def assert_holds(new, old, path=""):
    """Every stored value is still there; later versions may add keys."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert key in new, f"{path}/{key}"
            assert_holds(new[key], value, f"{path}/{key}")
    elif isinstance(old, list):
        for index, (item, value) in enumerate(zip(new, old, strict=True)):
            assert_holds(item, value, f"{path}/{index}")
    else:
        assert new == old, path


def as_json(record):
    return json.loads(msgspec.json.encode(record))


@pytest.mark.parametrize("folder", ["campaign", "litert"])
def test_a_summary_and_its_finding_lose_nothing(folder):
    assert_holds(as_json(Summary.load(Path(folder))), json.loads(Path(folder, "summary.json").read_text()))
    (finding,) = Path(folder, "findings").iterdir()
    assert_holds(as_json(load_case(finding)[1]), json.loads((finding / "finding.json").read_text()))


def test_a_finding_replays(cli):
    assert cli("replay", FINDING).status == 1
    assert cli("replay", FINDING, "--backend=suites.harness.faulty:Sound").status == 0


def test_a_findings_own_script_still_runs():
    finished = subprocess.run([sys.executable, f"{FINDING}/repro.py"], capture_output=True, text=True)
    assert (finished.returncode, finished.stderr) == (1, "")


def test_an_interrupted_campaign_goes_on_with_its_counts_and_groups(cli):
    report = cli("fuzz", "--resume", "--out", "campaign", "--cases", 660, "--json").json
    assert report["cases"] == sum(report["verdicts"].values()) == 660
    assert report["verdicts"]["mismatch"] > 88
    assert report["findings"] == [FINDING]


def test_a_users_ledger_still_explains_its_fault(cli):
    assert cli("ledger", "check", PLANTED, "--ledger", "ledger.toml").status == 0
    model = f"{FINDING}/model.tflite", "--inputs", f"{FINDING}/inputs.npz"
    assert cli("run", *model, PLANTED).status == 1
    report = cli("run", *model, PLANTED, "--ledger", "ledger.toml", "--json").json
    assert list(report["known"]) == ["planted-mul-ignores-activation"]


@pytest.mark.parametrize(("device", "status"), [(Sound, 0), (IgnoresActivation, 1)])
def test_a_pack_is_judged(cli, device, status):
    for name in Path("pack/entries.txt").read_text().split():
        entry = Path("pack", name)
        inputs = list(np.load(entry / "inputs.npz").values())
        for index, array in enumerate(device().run((entry / "model.tflite").read_bytes(), inputs)):
            array.tofile(entry / f"output_{index}.bin")
    finished = cli("judge", "pack", "--json")
    assert (finished.status, finished.json["cases"]) == (status, 4)
    assert finished.json["verdicts"]["undetermined"] == 0


def test_reports_are_made_of_stored_runs_and_compared_with_a_stored_report(cli):
    assert cli("report", "campaign", "litert", "--since", "report", "--out", "new").status in (0, 1)
    page = Path("new/report.html").read_text()
    assert "planted-mul-mismatch-3dc02988" in page and "litert-rsqrt-mismatch-0cc6559f" in page
