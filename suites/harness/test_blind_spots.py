"""Default campaigns and packs reach the faults that small tensors and worst-case bounds hide."""

import json
from pathlib import Path

import numpy as np
import pytest

import circlecheck
from circlecheck.judging.verdicts import judge_case
from circlecheck.oracle.formats import write_model
from circlecheck.oracle.ir import DType
from circlecheck.oracle.ops import Settings
from circlecheck.packs import random_entries
from suites.harness import blind_spots


def findings(cli, backend, op, cases, *more):
    options = ["--ops", op, "--dtypes", "float32", "--max-ops", 1, "--cases", cases, "--seed", 1, "--json"]
    finished = cli("fuzz", "--backend", f"suites.harness.blind_spots:{backend}", *options, *more)
    return [json.loads((Path(folder) / "finding.json").read_text()) for folder in finished.json["findings"]]


def test_a_fault_beyond_channel_256_is_found_and_shrunk_to_that_channel(cli):
    (record,) = findings(cli, "BeyondChannel256", "CONV_2D", 100)
    assert "1 of 257 wrong" in record["message"]


def test_sizes_small_keeps_every_tensor_small(cli):
    assert not findings(cli, "BeyondElement65536", "NEG", 100, "--sizes", "small")
    assert findings(cli, "BeyondElement65536", "NEG", 2, "--sizes", "deployed")


@pytest.mark.parametrize(
    ("backend", "op"),
    [
        ("LongSumsTooLarge", "CONV_2D"),
        ("LongSumsSlightlyTooLarge", "FULLY_CONNECTED"),
        ("LongSumsTooLargeInFloat32", "FULLY_CONNECTED"),
    ],
)
def test_long_sums_in_float16_are_judged(cli, backend, op):
    assert findings(cli, backend, op, 26, "--sizes", "small")


def wrong_on(backend, case):
    outputs = backend.run(write_model(case.model, "tflite"), case.inputs)
    settings = Settings(precision=DType.FLOAT16) if hasattr(backend, "precision") else Settings()
    return judge_case(case, [outputs], settings).verdict == "mismatch"


@pytest.mark.parametrize(
    ("backend", "sizes"),
    [
        ("LongSumsSlightlyTooLarge", "small"),
        ("BeyondChannel256", "mixed"),
        ("BeyondInputChannel1024", "deployed"),
        ("LastPartialTile", "deployed"),
        ("FullSizeImage", "deployed"),
    ],
)
def test_a_pack_of_convolutions_shows_the_fault(backend, sizes):
    entries = random_entries(100, 0, "tflite", ["CONV_2D"], ["float32"], 1, sizes)
    assert any(wrong_on(getattr(blind_spots, backend)(), entry.case) for entry in entries)


@pytest.mark.parametrize(
    ("backend", "status", "excused"),
    [("Winograd", 1, True), ("DeclaredWinograd", 0, False), ("GrosslyWrongInFloat16", 1, False)],
)
def test_only_an_error_as_small_as_winograds_is_called_so(cli, backend, status, excused):
    g, rng = circlecheck.GraphBuilder(), np.random.default_rng(0)
    filters = rng.standard_normal((8, 3, 3, 1)).astype(np.float32)
    x = g.input("x", "float32", [1, 14, 14, 1])
    circlecheck.save_model(g.build(g.conv_2d(x, filters, padding="VALID")), "model.tflite")
    finished = cli("run", "model.tflite", "--backend", f"suites.harness.blind_spots:{backend}")
    assert (finished.status, "An error this small is sound" in finished.out) == (status, excused)
