"""Campaigns as they are really run: resumed, repeated, stopped, and on devices that wedge."""

import json
import os
import time
from pathlib import Path

import pytest

from circlecheck.cli.arguments import duration
from suites.harness.faulty import Sound

NEG = "--ops=NEG", "--dtypes=float32", "--seed=1", "--sizes=small"


class Upgradable(Sound):
    def __init__(self):
        self.version = "2" if Path("upgraded").exists() else "1"

    def configure(self, options):
        pass


class Wedges(Sound):
    def __init__(self):
        if Path("lock").exists():
            raise RuntimeError("the device is busy")

    def spoil(self, node, operands, result):
        Path("lock").touch()
        os.abort()


class SlowAndWrong(Sound):
    def spoil(self, node, operands, result):
        time.sleep(0.2)
        return result + 1


class Escapes(Sound):
    name = "\x1b[2Jnpu"


def fuzz(cli, name, *more):
    return cli("fuzz", f"--backend={__name__}:{name}", *NEG, *more)


def test_resuming_refuses_other_options_and_tells_of_another_version(cli):
    assert fuzz(cli, "Upgradable", "--backend-option=a=1", "--cases=3").status == 0
    assert "other options" in cli("fuzz", "--resume", "--backend-option=a=2").err
    Path("upgraded").touch()
    report = cli("fuzz", "--resume", "--cases=5", "--json").json
    assert report["backends"]["planted"]["version"] == "1, then 2"


def test_a_rerun_keeps_the_earlier_state_aside(cli):
    fuzz(cli, "Sound", "--cases=4")
    assert "--resume" in fuzz(cli, "Sound", "--cases=2").out
    states = Path("circlecheck-out/campaigns").iterdir()
    assert sorted(json.loads(path.read_text())["summary"]["cases"] for path in states) == [2, 4]


def test_the_crash_that_wedges_a_device_is_kept(cli):
    finished = fuzz(cli, "Wedges", "--cases=500")
    assert finished.status == 1 and "SIGABRT" in finished.out and "the device is busy" in finished.out
    assert len(list(Path("circlecheck-out/findings").iterdir())) == 1


def test_a_failure_met_when_the_time_is_up_is_kept_unshrunk_and_a_report_names_it(cli, monkeypatch):
    monkeypatch.setattr("circlecheck.campaign.job._GRACE_SECONDS", 0)
    (record,) = (
        fuzz(cli, "SlowAndWrong", "--time=0.01", "--max-ops=1", "--json").json["finding_details"].values()
    )
    assert not record["shrunk"] and "time was up" in record["reason"]
    fuzz(cli, "Sound", "--cases=2")
    cli("report", "circlecheck-out")
    assert record["name"] in Path("circlecheck-out/report.md").read_text()


def test_options_are_taken_as_people_type_them(cli):
    options = "--ops=Conv2D", "--ops=fully-connected", "--dtypes=fp32", "--cases=2", "--json"
    config = cli("fuzz", f"--backend={__name__}:Escapes", *options).json
    assert config["details"]["config"]["ops"] == ["CONV_2D", "FULLY_CONNECTED"]
    assert config["details"]["config"]["dtypes"] == ["float32"]
    assert "\x1b" not in "".join(config["backends"])


@pytest.mark.parametrize(
    ("text", "seconds"), [("90", 90), ("1h30m", 5400), ("10 min", 600), ("1.5 Hours", 5400)]
)
def test_durations(text, seconds):
    assert duration(text) == seconds
