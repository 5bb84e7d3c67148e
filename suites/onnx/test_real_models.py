"""``run`` judges real models step by step and as a whole. ``benchmarks.onnx_models`` does so for all of them."""

import numpy as np
import onnx
import pytest

from benchmarks.onnx_models import figures_of
from suites.onnx.faulty import AddSubtracts, Sound
from suites.onnx.models import intervals, opened, parsed


@pytest.mark.parametrize(
    "name", ["mnist_cntk", "greedy_loop", "silero_vad", "upscaler_functions", "llama_tiny_external"]
)
def test_a_small_model_is_judged_with_no_alarm(cli, shared, name):
    path = shared / "onnx-models" / f"{name}.onnx"
    inputs = path.with_suffix(".inputs.npz")
    finished = cli("run", path, "--inputs", inputs, "--backend", "onnxruntime", "--json")
    figures = figures_of(finished.json)
    assert (finished.status, figures.verdict) == (0, "pass"), figures.remarks
    assert figures.steps >= 0.95 and figures.outputs >= 0.95


class RefusesNeg(AddSubtracts):
    def run(self, model, inputs):
        if any(node.op_type == "Neg" for node in onnx.load_from_string(model).graph.node):
            raise NotImplementedError("no Neg")
        return super().run(model, inputs)


def test_a_file_that_is_refused_is_still_judged_in_parts(cli, tmp_path):
    backend = "--backend", "suites.onnx.test_real_models:RefusesNeg", "--samples", 1, "--json"
    for op, status, judged in ("Mul", 3, 4), ("Add", 1, 4):
        onnx.save(
            parsed(f"g (float[4] x) => (float[4] y) {{ n = Neg (x) y = {op} (n, x) }}"), tmp_path / "m.onnx"
        )
        finished = cli("run", "m.onnx", *backend)
        assert finished.status == status
        assert finished.json["elements"] == {"judged": judged, "undetermined": 4}


#: The size of its result hangs on a product that is a whole number but for rounding.
NEAR_TIE = """g (float[6] x, float third) => (float[N] y) <float nine = {9}, int64[1] zero = {0}> {
    real = Mul (third, nine)
    floored = Floor (real)
    whole = Cast <to = 7> (floored)
    end = Unsqueeze (whole, zero)
    first = Slice (x, zero, end)
    y = Exp (first)
}"""


class Nudged(Sound):
    """Off by a factor on the model as it is shipped, and right with its intermediates exposed."""

    def configure(self, options):
        self.factor = np.float32(options["factor"])

    def run(self, model, inputs):
        results = super().run(model, inputs)
        is_shipped = len(onnx.load_from_string(model).graph.node) == 6 and len(results) == 1
        return [results[0] * self.factor] if is_shipped else results


@pytest.mark.parametrize(("factor", "passes"), [(1 + 2**-23, True), (1.01, False)])
def test_outputs_are_judged_past_a_near_tie(cli, tmp_path, factor, passes):
    onnx.save(parsed(NEAR_TIE), tmp_path / "m.onnx")
    np.savez(tmp_path / "x.npz", np.linspace(0, 1, 6, dtype=np.float32), np.float32(1 / 3))
    backend = "--backend", "suites.onnx.test_real_models:Nudged", "--backend-option", f"factor={factor}"
    assert (cli("run", "m.onnx", "--inputs", "x.npz", *backend).status == 0) == passes


def test_an_attention_mask_leaves_its_zeros_exact():
    text = """g (float[3] scores, float[3] keep) => (float[3] y) <float one = {1}, float low = {-3.4028235e38}> {
        hidden = Sub (one, keep)
        mask = Mul (hidden, low)
        masked = Add (scores, mask)
        y = Softmax (masked)
    }"""
    (y,) = intervals(opened(parsed(text)), np.float32([1, 1, 5]), np.float32([1, 1, 0]))
    assert y.value.tolist() == [0.5, 0.5, 0] and (y.upper - y.lower).max() < 1e-4
