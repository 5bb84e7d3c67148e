import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

FILES = {"model.tflite", "inputs.npz", "expected.npz", "actual.npz", "finding.json", "repro.py", "report.md"}


def fuzz(cli, backend, ops, *more, cases=100):
    common = ["--ops", ops, "--dtypes", "float32", "--cases", cases, "--seed", 1, "--json"]
    return cli("fuzz", "--backend", f"suites.harness.faulty:{backend}", *common, *more)


def records(finished):
    return [json.loads((Path(folder) / "finding.json").read_text()) for folder in finished.json["findings"]]


def test_a_sound_backend_passes(cli):
    finished = fuzz(cli, "Sound", "ADD,MUL,TANH,RESHAPE", "--max-ops", 4)
    report = finished.json
    assert finished.status == 0
    assert report["cases"] == sum(report["verdicts"].values()) == 100
    assert report["verdicts"]["pass"] >= 95
    assert 320 <= report["operators"] <= 400
    assert report["elements"]["judged"] > 20 * report["elements"]["undetermined"]


def test_one_bug_is_one_tiny_finding_that_replays(cli):
    finished = fuzz(cli, "IgnoresActivation", "ADD,MUL,NEG")
    assert finished.status == 1
    assert finished.json["verdicts"]["mismatch"] > 5
    (record,) = records(finished)
    assert (record["ops"], record["needs"], record["blame"]) == (["MUL"], ["option activation"], "operator")
    assert "1 of 1 wrong" in record["message"]
    folder = Path(finished.json["findings"][0])
    assert {path.name for path in folder.iterdir()} == FILES
    assert cli("replay", folder).status == 1
    assert cli("replay", folder, "--backend", "litert").status == 0
    assert subprocess.run([sys.executable, folder / "repro.py"], capture_output=True).returncode == 1
    judged = cli(
        "judge",
        folder / "model.tflite",
        "--inputs",
        folder / "inputs.npz",
        "--outputs",
        folder / "actual.npz",
    )
    assert judged.status == 1


def test_two_bugs_in_one_operator_are_two_findings(cli):
    needs = sorted(record["needs"] for record in records(fuzz(cli, "TwoFaultsInMul", "MUL", cases=150)))
    assert needs == [["high rank"], ["option activation"]]


def test_a_fault_of_two_operators_is_blamed_on_the_optimiser(cli):
    (record,) = records(fuzz(cli, "WrongOnlyWhenFused", "ADD,MUL"))
    assert (record["ops"], record["blame"]) == (["MUL", "ADD"], "optimiser")


def test_truncation_is_flagged_by_default(cli):
    finished = cli(
        "fuzz",
        "--backend",
        "suites.harness.faulty:Truncates",
        "--ops",
        "MUL",
        "--dtypes",
        "qint8",
        "--cases",
        20,
        "--seed",
        1,
        "--json",
    )
    assert finished.json["verdicts"]["mismatch"] > 0


@pytest.mark.parametrize(("backend", "verdict"), [("Segfaults", "crash"), ("Hangs", "timeout")])
def test_a_segfault_or_a_hang_costs_one_case(cli, backend, verdict):
    options = ["--max-ops", 1, "--timeout", "1s"]
    spoiled = fuzz(cli, backend, "NEG,ADD,MUL,SUB", *options, cases=16).json
    sound = fuzz(cli, "Sound", "NEG,ADD,MUL,SUB", *options, cases=16).json
    with_neg = sum(sound["backends"]["planted"]["cells"]["NEG:float32"]["verdicts"].values())
    assert spoiled["verdicts"][verdict] == with_neg > 0
    assert spoiled["verdicts"]["pass"] == sound["verdicts"]["pass"] - with_neg
    assert len(spoiled["findings"]) == 1


def test_cases_are_spent_on_what_the_backend_supports(cli):
    assert fuzz(cli, "OnlyAdd", "ADD,MUL,SUB,TANH,RESHAPE").json["verdicts"]["pass"] >= 95


def test_a_backend_that_supports_nothing_is_not_passed(cli):
    finished = fuzz(cli, "RefusesAll", "ADD", cases=10)
    assert (finished.status, finished.json["verdicts"]["unsupported"]) == (3, 10)


def essence(report):
    return report["verdicts"], report["elements"], [Path(folder).name for folder in report["findings"]]


def test_findings_depend_on_neither_jobs_nor_a_resume(cli):
    alone = fuzz(cli, "TwoFaultsInMul", "MUL,NEG", "--out", "one", "--max-ops", 2, cases=450).json
    fuzz(cli, "TwoFaultsInMul", "MUL,NEG", "--out", "two", "--max-ops", 2, "--jobs", 2, cases=250)
    resumed = cli("fuzz", "--resume", "--out", "two", "--cases", 450, "--jobs", 2, "--json").json
    assert essence(alone) == essence(resumed)
    assert len(list(Path("two/findings").iterdir())) == len(alone["findings"])


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_campaign_loses_and_repeats_nothing(cli, stop):
    options = ["--backend", "suites.harness.faulty:IgnoresActivation", "--ops", "MUL", "--dtypes", "float32"]
    command = [sys.executable, "-m", "circlecheck", "fuzz", *options, "--time", "1h", "--out", "out"]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    while not list(Path("out").glob("findings/[!.]*")) and process.poll() is None:
        time.sleep(0.05)
    process.send_signal(stop)
    assert "Traceback" not in process.communicate(timeout=60)[1]
    before = sorted(path.name for path in Path("out/findings").iterdir())
    done = json.loads(Path("out/summary.json").read_text())["cases"]
    resumed = cli("fuzz", "--resume", "--out", "out", "--cases", done + 100, "--json").json
    assert resumed["cases"] == done + 100
    assert sorted(Path(folder).name for folder in resumed["findings"]) == before


def test_a_full_disk_is_an_error_from_which_the_campaign_resumes(cli, monkeypatch):
    def no_space(self, target):
        raise OSError(28, os.strerror(28))

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", no_space)
        failed = fuzz(cli, "IgnoresActivation", "MUL", "--out", "out")
    assert failed.status == 2
    assert len(failed.err.splitlines()) == 1
    assert not list(Path("out/findings").iterdir())
    assert len(cli("fuzz", "--resume", "--out", "out", "--json").json["findings"]) == 1


def test_two_campaigns_share_a_folder(cli):
    options = [
        "--backend",
        "suites.harness.faulty:IgnoresActivation",
        "--ops",
        "MUL",
        "--cases",
        "50",
        "--out",
        "out",
    ]
    command = [
        sys.executable,
        "-m",
        "circlecheck",
        "fuzz",
        *options,
        "--dtypes",
        "float32",
        "--json",
        "--seed",
    ]
    processes = [subprocess.Popen([*command, seed], stdout=subprocess.PIPE) for seed in ("1", "1", "2")]
    folders = {folder for process in processes for folder in json.loads(process.communicate()[0])["findings"]}
    assert folders == {str(path) for path in Path("out/findings").iterdir()}
    assert all(cli("replay", folder).status == 1 for folder in folders)
    assert cli("fuzz", "--resume", "--seed", 2, "--out", "out", "--json").json["cases"] == 50


def test_a_bug_of_our_own_is_shown_and_costs_one_case(cli, monkeypatch):
    from circlecheck.campaign.generator import CaseGenerator

    sound = CaseGenerator.case
    monkeypatch.setattr(
        CaseGenerator, "case", lambda self, index, draw: sound(self, {3: None}.get(index, index) + 0, draw)
    )
    finished = fuzz(cli, "Sound", "NEG", cases=10)
    report = finished.json
    assert (finished.status, report["verdicts"]["pass"], report["verdicts"]["undetermined"]) == (3, 9, 1)
    assert "TypeError" in next(iter(report["internal_errors"]))


def test_the_rounding_that_a_backend_follows_is_named_and_can_be_demanded(cli):
    options = [
        "fuzz",
        "--backend",
        "litert-ref",
        "--ops",
        "MUL",
        "--dtypes",
        "qint8",
        "--max-ops",
        1,
        "--seed",
        1,
    ]
    assert "follows double rounding" in cli(*options, "--cases", 150, "--rounding", "double").out
    assert cli(*options, "--cases", 40, "--rounding", "single").status == 1


def test_a_case_is_not_blamed_for_what_an_earlier_one_corrupted(cli):
    finished = fuzz(cli, "CorruptsItsHeap", "NEG,ABS", "--max-ops", 1)
    assert [record["ops"] for record in records(finished)] == [["NEG"]]
    assert finished.json["verdicts"]["crash"] == 0


def test_a_stale_result_shows_in_a_second_call_and_is_shrunk(cli):
    record, *_ = records(fuzz(cli, "KeepsFirstResult", "NEG", "--max-ops", 2, cases=150))
    assert (record["ops"], len(record["calls"])) == (["NEG"], 2)
    assert "several calls" in record["needs"]
    assert "float32[2]" in record["graph"]


def test_a_state_without_the_newer_fields_resumes(cli):
    fuzz(cli, "IgnoresActivation", "MUL", "--out", "out", "--max-ops", 1, cases=250)
    (path,) = Path("out/campaigns").iterdir()
    state = json.loads(path.read_text())
    for steering in state["steerings"]:
        del steering["exhausted"]
    for causes in (state["causes"], *(steering["causes"] for steering in state["steerings"])):
        for row in causes.values():
            del row["traits"], row["chained"]
    path.write_text(json.dumps(state | {"folders": {}}))
    resumed = cli("fuzz", "--resume", "--out", "out", "--cases", 500, "--json").json
    assert (resumed["cases"], len(resumed["findings"]), resumed["notes"]) == (500, 1, [])
