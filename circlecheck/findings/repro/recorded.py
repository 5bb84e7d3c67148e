"""Stands in for a device in the repro.py of a finding that was made from a folder of results."""

import numpy as np

from circlecheck.backends.runtimes.raw_files import read_output
from circlecheck.findings.repro.main import FOLDER, load_arrays


class Recorded:
    """Gives output_0.bin, ... if this folder has them, and otherwise what the device gave before."""

    def __init__(self) -> None:
        self.format = min(path.suffix[1:] for path in FOLDER.glob("model.*"))

    def run(self, model: bytes, inputs: list[np.ndarray]) -> list[np.ndarray]:
        expected = load_arrays("expected")
        values = [expected[key] for key in expected if key.startswith("arr_")]
        if any(FOLDER.glob("output_*")):
            return [read_output(FOLDER / f"output_{i}", x.dtype, x.shape) for i, x in enumerate(values)]
        print("no output_0.bin here, so this is the recorded result")
        if not (actual := load_arrays("actual")):
            raise RuntimeError("the device gave no outputs")
        return list(actual.values())
