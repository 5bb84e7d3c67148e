"""What keeps a campaign's cost and memory flat as it goes on."""

import pickle

import psutil
from msgspec import structs

from circlecheck.backends import BackendSpec
from circlecheck.campaign.steering import Steering
from circlecheck.targets import live as runner_module
from circlecheck.targets.live import LiveTarget


def test_a_steering_arrives_whole_and_is_unpacked_once():
    steering = Steering(8, {"npu": ["ADD:int8 empty"]}, ["ADD>MUL"], {"ADD": 1.5}, {})
    first, second = (pickle.loads(pickle.dumps(steering)) for _ in range(2))
    assert structs.asdict(first) == structs.asdict(steering)
    assert first is second
    assert pickle.loads(pickle.dumps(Steering(16))).chunks == 16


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
