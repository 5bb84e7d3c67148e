"""An entry excuses only its own fault, and only where that still happens."""

import tomllib
from pathlib import Path

import numpy as np
import pytest

from circlecheck import Case, Checker, GraphBuilder, InputError, save_model
from circlecheck.backends.runtimes.litert import Lite
from circlecheck.backends.runtimes.openvino import OpenVino
from circlecheck.judging.verdicts import judge_case
from circlecheck.ledger import Ledger
from circlecheck.ledger.conditions import Condition, TooLarge
from circlecheck.ledger.spelling import check_spelling
from circlecheck.oracle.cases.case import Invocation
from circlecheck.oracle.ir import Model, Signature
from suites.harness.faulty import Sound

pytestmark = pytest.mark.usefixtures("cli")


class LastIsOff(Sound):
    def spoil(self, node, operands, result):
        result.reshape(-1)[-1:] += 1
        return result


class Scales(Sound):
    def spoil(self, node, operands, result):
        return -3 * result


class TakesTheSine(Sound):
    def spoil(self, node, operands, result):
        return np.sin(result)


class Delegate:
    """LiteRT's reference kernels under another name."""

    name, format = "delegate", "tflite"

    def run(self, model, inputs):
        return Lite("litert-ref").run(model, inputs)


class NoisyDelegate(Sound):
    name = "litert-ref"

    def spoil(self, node, operands, result):
        return np.random.default_rng(0).normal(size=result.shape).astype(result.dtype)


def backend(name):
    return f"--backend={__name__}:{name}"


def run(cli, name, *more):
    g = GraphBuilder()
    save_model(g.build(g.neg(g.input("x", "float32", [3]))), "neg.tflite")
    return cli("run", "neg.tflite", backend(name), *more)


def add_entry(cli, name):
    (folder,) = run(cli, name, "--json").json["findings"]
    added = cli("ledger", "add", folder, "--to=mine.toml", "--id=mine", "--reason=It is wrong.")
    assert added.status == 0
    return tomllib.loads(Path("mine.toml").read_text())["fault"][0], added.err


def test_an_added_entry_states_the_wrong_value_and_excuses_no_other(cli):
    entry, warning = add_entry(cli, "LastIsOff")
    assert (entry["where"], warning) == ("near(actual, float(expected) + 1)", "")
    assert run(cli, "LastIsOff", "--ledger=mine.toml").status == 0
    assert run(cli, "Scales", "--ledger=mine.toml").status == 1


def test_a_broad_entry_is_warned_of_and_ends_when_its_reproducer_gives_other_values(cli):
    assert "mine is broad" in add_entry(cli, "TakesTheSine")[1]
    assert run(cli, "TakesTheSine", "--ledger=mine.toml").status == 0
    finished = run(cli, "Scales", "--ledger=mine.toml")
    assert finished.status == 1 and "its reproducer gives other wrong values" in finished.out


@pytest.mark.parametrize(
    ("version", "status", "note"), [(1, 0, "is excused, unchecked"), (2, 1, "is not excused")]
)
def test_an_entry_whose_reproducer_is_gone_applies_only_in_the_first_format(cli, version, status, note):
    entry = (
        'id = "a"\nbackends = "planted"\nsymptom = "values"\nops = "NEG"\nreason = "b"\nreproducer = "gone"'
    )
    Path("mine.toml").write_text(f"format_version = {version}\n[[fault]]\n{entry}")
    finished = run(cli, "Scales", "--ledger=mine.toml")
    assert finished.status == status and note in finished.out


@pytest.mark.parametrize(("name", "verdict"), [("Delegate", "known"), ("NoisyDelegate", "mismatch")])
def test_a_backend_inherits_an_entry_by_failing_as_its_host_does_and_not_by_its_name(name, verdict):
    g = GraphBuilder()
    options = {"radius": 1, "bias": 1.0, "alpha": 1.0, "beta": 1.0}
    graph = g.build(g.local_response_normalization(g.input("x", "float32", [1, 1, 1, 3]), **options))
    with Checker(f"{__name__}:{name}") as checker:
        assert checker.check(Case.of(graph, [np.float32([[[[1, 2, 3]]]])])).verdict == verdict


def renamed_openvino():
    backend = OpenVino("openvino")
    backend.name = "renamed"
    return backend


@pytest.mark.parametrize(
    ("backend", "options", "verdict"),
    [
        (f"{__name__}:renamed_openvino", {}, "known"),
        ("benchmarks.planted:Planted", {"faults": "scatter_overwrites_duplicates"}, "mismatch"),
    ],
)
def test_one_mistake_in_common_with_another_runtime_is_no_excuse(backend, options, verdict):
    pytest.importorskip("openvino")
    g = GraphBuilder()
    graph = g.build(g.scatter_nd(np.int32([[0], [0]]), g.input("x", "float32", [2]), np.int32([1])))
    with Checker(backend, options=options) as checker:
        assert checker.check(Case.of(graph, [np.float32([1, 2])])).verdict == verdict


def test_the_ledger_reads_a_case_whose_signatures_take_different_inputs():
    x, signatures = np.float32([1]), []
    for key, count in ("one", 1), ("two", 2):
        g = GraphBuilder()
        inputs = [g.input(f"x{index}", "float32", [1]) for index in range(count)]
        graph = g.build(g.add(inputs[0], inputs[-1]))
        signatures.append(Signature(key, graph, {t.name: t for t in graph.inputs}, {"y": graph.outputs[0]}))
    case = Case(Model(signatures[0].graph, signatures), [Invocation([x], "one"), Invocation([x, x], "two")])
    assert not Ledger.load().explain(judge_case(case, [[x], [x]]))


def test_a_condition_cannot_write_into_what_it_reads():
    actual = np.zeros(2)
    with pytest.raises(TypeError, match="takes 1 arg"):
        Condition("abs(actual + 777, actual)").evaluate({"actual": actual})
    assert not actual.any()


@pytest.mark.parametrize("text", ["x[:, None] * x", "x[:, None] < x", "[x for a in x[:5000]]", "y[x * 0]"])
def test_a_condition_cannot_build_a_huge_value(text):
    with pytest.raises(TooLarge):
        Condition(text).evaluate({"x": np.arange(100_000), "y": np.zeros((1, 100_000))})


@pytest.mark.parametrize(
    ("when", "hint"),
    [("x.rnak == 1", "rank"), ("False and dtpye == 'int8'", "dtype"), ("x.values.tofile('f')", "")],
)
def test_a_misspelt_name_is_an_error(when, hint):
    entry = 'id = "a"\nbackends = "b"\nsymptom = "values"\nops = "NEG"\nreason = "c"\nreproducer = "d"'
    Path("mine.toml").write_text(f'format_version = 1\n[[fault]]\n{entry}\nwhen = "{when}"')
    with pytest.raises(InputError, match=f"nothing is called .*{hint}"):
        Ledger.load(["mine.toml"])


def test_no_built_in_entry_is_misspelt():
    entries = Ledger.load().entries
    assert entries
    for entry in entries:
        check_spelling(entry)
