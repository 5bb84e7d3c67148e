import json
import os
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import pytest

from circlecheck.cli import main

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"
# The test processes, which inherit this, already fill the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


class Finished(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capfd, monkeypatch, tmp_path):
    """Runs a command in this process, in a fresh folder from which the planted backends can be imported."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.chdir(tmp_path)
    # A campaign without --seed must repeat too.
    monkeypatch.setattr("circlecheck.cli.fuzz.secrets", SimpleNamespace(randbelow=lambda _: 1))

    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return Finished(status, *capfd.readouterr())

    return run


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip("the outside models in ../shared are absent")
    return SHARED
