"""What keeps a campaign's cost and memory flat as it goes on."""

import pickle

import psutil
from msgspec import structs

from circlecheck.backends import BackendSpec, Worker
from circlecheck.campaign.state import State
from circlecheck.campaign.steering import CHUNK_CASES, Steering, is_milestone, learnt_from
from circlecheck.pipeline.config import Config
from circlecheck.targets import live as runner_module
from circlecheck.targets import time_limit
from circlecheck.targets.live import LiveTarget
from circlecheck.targets.time_limit import TimeLimit


def test_a_steering_arrives_whole_and_is_unpacked_once():
    steering = Steering(8, {"npu": ["ADD:int8 empty"]}, ["ADD>MUL"], {"ADD": 1.5}, {})
    first, second = (pickle.loads(pickle.dumps(steering)) for _ in range(2))
    assert structs.asdict(first) == structs.asdict(steering)
    assert first is second
    assert pickle.loads(pickle.dumps(Steering(16))).chunks == 16


def test_every_chunk_is_steered_by_a_milestone_that_leaves_room_for_other_jobs():
    for chunk in range(3000):
        assert is_milestone(learnt_from(chunk))
        assert learnt_from(chunk) <= learnt_from(chunk + 1)
        assert min(chunk, 6) <= chunk - learnt_from(chunk) < 256


def test_a_state_with_other_milestones_goes_on_with_the_nearest(tmp_path):
    state = State(Config(()), tmp_path, steerings={n: Steering(n) for n in (8, 16)})
    state.summary.cases = 30 * CHUNK_CASES
    assert state.steering_for(30).chunks == 16
    assert state.steering_for(50) is None
    state.steerings = {n: Steering(n) for n in (4, 8)}
    assert state.steering_for(8).chunks == 4


def test_a_hang_is_waited_for_in_full_only_to_meet_it_and_to_confirm_its_finding(cli, monkeypatch):
    limits, collect = [], Worker.collect

    def noting(self, timeout):
        outcome = collect(self, timeout)
        if outcome.status == "timeout":
            limits.append(timeout)
        return outcome

    monkeypatch.setattr(Worker, "collect", noting)
    monkeypatch.setattr(time_limit, "_SHORTEST", 0.2)
    monkeypatch.setattr(TimeLimit, "note", lambda self, seconds, size: None)
    options = "--ops", "NEG,ADD,MUL,SUB", "--dtypes", "float32", "--max-ops", 1, "--timeout", "1s"
    summary = cli("fuzz", "--backend", "suites.harness.faulty:Hangs", *options, "--cases", 100, "--json").json
    (record,) = summary["finding_details"].values()
    assert (record["verdict"], record["stable"]) == ("timeout", True)
    assert limits.count(1.0) == 2 < summary["verdicts"]["timeout"]


def test_a_small_run_is_held_against_other_small_ones():
    limit = TimeLimit(60)
    limit.note(1.0, 10**6)
    assert limit.usual(100) == 60
    limit.hangs = True
    assert limit.usual(100) == limit.usual(10**6) == 20
    limit.note(0.25, 100)
    assert limit.usual(100) == 1 and limit.usual(10**6) > 19


def test_an_idle_baseline_is_closed_and_starts_again(monkeypatch):
    def processes():
        return len(psutil.Process().children())

    with LiveTarget(BackendSpec("litert")) as runner:
        alone = processes()
        assert runner.baseline.info.name == "litert-builtin"
        runner.release_idle_companions()
        assert processes() == alone + 1
        monkeypatch.setattr(runner_module, "_COMPANION_IDLE_SECONDS", 0.0)
        runner.release_idle_companions()
        assert processes() == alone
        assert runner.baseline.info.name == "litert-builtin"
