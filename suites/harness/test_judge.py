from pathlib import Path

import numpy as np
import pytest

import circlecheck
from circlecheck import GraphBuilder, save_model

RNG = np.random.default_rng(0)
X = RNG.uniform(0.5, 2.0, (1, 4, 4, 2)).astype(np.float32)
WEIGHTS = RNG.uniform(0.5, 1.0, (3, 3, 3, 2)).astype(np.float32)
GRAPHS = {
    "ADD": lambda g, x: g.add(x, 0.3),
    "TANH": lambda g, x: g.tanh(x),
    "SOFTMAX": lambda g, x: g.softmax(x, beta=1.0),
    "CONV_2D": lambda g, x: g.conv_2d(x, WEIGHTS, np.ones(3, np.float32)),
}


def write_case(op="ADD"):
    g = GraphBuilder()
    save_model(g.build(GRAPHS[op](g, g.input("x", "float32", X.shape))), "model.tflite")
    np.savez("x.npz", x=X)


def judge(cli, *more, **outputs):
    np.savez("y.npz", **outputs)
    return cli("judge", "model.tflite", "--inputs", "x.npz", "--outputs", "y.npz", *more)


def reference(cli):
    assert cli("eval", "model.tflite", "--inputs", "x.npz", "--out", "expected.npz").status == 0
    return dict(np.load("expected.npz"))


@pytest.mark.parametrize("op", GRAPHS)
def test_one_element_off_by_a_ten_thousandth_is_rejected(cli, op):
    write_case(op)
    expected = reference(cli)
    for accepted in expected.values():
        assert judge(cli, arr_0=accepted).status == 0
    for factor in (1 + 1e-4, 1 - 1e-4):
        wrong = expected["arr_0"].copy()
        wrong[0, 1, 2, 1] *= np.float32(factor)
        finished = judge(cli, arr_0=wrong)
        assert finished.status == 1
        assert "[0,1,2,1] is" in finished.out


def test_the_stored_bounds_are_the_last_accepted_values(cli):
    write_case("TANH")
    expected = reference(cli)
    assert judge(cli, arr_0=np.nextafter(expected["upper_0"], np.float32(2))).status == 1
    assert judge(cli, arr_0=np.nextafter(expected["lower_0"], np.float32(-2))).status == 1


def test_json_has_the_fixed_keys(cli):
    write_case()
    report = judge(cli, "--json", **reference(cli)).json
    assert report["verdicts"] == dict.fromkeys(report["verdicts"], 0) | {"pass": 1}
    assert report["elements"] == {"judged": X.size, "undetermined": 0}
    assert (report["format_version"], report["cases"], report["operators"], report["findings"]) == (
        1,
        1,
        1,
        [],
    )


def test_a_wrong_shape_is_a_mismatch(cli):
    write_case()
    assert judge(cli, arr_0=reference(cli)["arr_0"].ravel()).status == 1


@pytest.mark.parametrize(
    "convert", [np.asfortranarray, lambda x: x.astype(">f4"), lambda x: x.astype(np.float64)]
)
def test_other_layouts_and_widths_are_converted(cli, convert):
    write_case()
    expected = reference(cli)["arr_0"]
    np.savez("x.npz", arr_0=convert(X))
    assert judge(cli, arr_0=convert(expected)).status == 0


def test_an_undefined_result_is_not_passed(cli):
    g = GraphBuilder()
    save_model(g.build(g.div(g.input("x", "int32", [2]), 0)), "model.tflite")
    np.savez("x.npz", x=np.int32([1, 2]))
    finished = judge(cli, "--json", arr_0=np.int32([0, 0]))
    assert (finished.status, finished.json["verdicts"]["undetermined"]) == (3, 1)


def truncate(path):
    Path(path).write_bytes(Path(path).read_bytes()[:60])


BAD_INPUT = {
    "does not exist": lambda: Path("x.npz").unlink(),
    "empty": lambda: Path("model.tflite").write_bytes(b""),
    "truncated": lambda: truncate("x.npz"),
    "not an .npz": lambda: Path("x.npz").write_text("1, 2, 3"),
    "model.tflite": lambda: truncate("model.tflite"),
    "pickled": lambda: np.savez("x.npz", x=np.array([{}], object)),
    "no array for input 0": lambda: np.savez("x.npz", other=X),
    "'arr_1' is no input": lambda: np.savez("x.npz", X, X),
    "has shape [4,4,2]": lambda: np.savez("x.npz", X[0]),
    "is int32": lambda: np.savez("x.npz", X.astype(np.int32)),
    "do not fit": lambda: np.savez("x.npz", np.full(X.shape, 1e300)),
}


@pytest.mark.parametrize("command", [("run", "--backend", "litert"), ("eval", "--out", "y.npz")])
@pytest.mark.parametrize("cause", BAD_INPUT)
def test_bad_files_give_one_line(cli, command, cause):
    write_case()
    BAD_INPUT[cause]()
    finished = cli(command[0], "model.tflite", "--inputs", "x.npz", *command[1:])
    assert (finished.status, finished.out, len(finished.err.splitlines())) == (2, "", 1)
    assert cause in finished.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("fuzz --backend litter", "did you mean litert"),
        ("fuzz --backend nowhere:Backend", "cannot be imported"),
        ("fuzz --ops ADDD", "did you mean ADD"),
        ("fuzz --dtypes float33", "unknown dtype"),
        ("fuzz --ops LOGICAL_AND --dtypes float32", "none of the chosen"),
        ("fuzz --time soon", "90s"),
        ("fuzz --cases 0", "above 0"),
        ("fuzz --resume", "no campaign"),
        ("replay nowhere", "does not exist"),
        ("frobnicate", "invalid choice"),
    ],
)
def test_bad_usage_gives_one_line(cli, arguments, cause):
    finished = cli(*arguments.split())
    assert (finished.status, len(finished.err.splitlines())) == (2, 1)
    assert cause in finished.err


def test_the_python_api_agrees_with_the_commands(cli):
    write_case("SOFTMAX")
    (output,) = circlecheck.evaluate("model.tflite", {"x": X})
    np.testing.assert_array_equal(output.upper, reference(cli)["upper_0"])
    assert output.determined.all()
    assert circlecheck.judge("model.tflite", [X], [output.value]).verdict == "pass"
    assert circlecheck.judge("model.tflite", [X], [output.value * np.float32(1.0001)]).verdict == "mismatch"
    assert all(hasattr(circlecheck, name) for name in circlecheck.__all__)
