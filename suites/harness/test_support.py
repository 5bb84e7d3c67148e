"""A campaign learns what a backend supports from its cases, and probes only what is refused."""

from pathlib import Path

from circlecheck.oracle.formats import read_model
from suites.harness.faulty import Sound

OPS = "ABS,NEG,SQUARE,TANH,FLOOR,SIGN,RELU,RESHAPE,TRANSPOSE,SQUEEZE,ADD,SUB,MUL,MAXIMUM,TILE"


class Everything(Sound):
    """Writes a letter for each run: t if it was taken, r if it was refused."""

    def run(self, model, inputs):
        is_refused = any(map(self.refuses, read_model(model).graph.nodes))
        with Path("runs").open("a") as log:
            log.write("r" if is_refused else "t")
        if is_refused:
            raise NotImplementedError("no such kernel")
        return super().run(model, inputs)

    def refuses(self, node):
        return False


class NoIntegerMul(Everything):
    def refuses(self, node):
        return node.op == "MUL" and node.outputs[0].dtype.label == "int32"


class OnlyFloatTanh(Everything):
    def refuses(self, node):
        return node.op != "TANH" or node.outputs[0].dtype.label != "float32"


class NoNeg(Everything):
    name = "no-neg"

    def refuses(self, node):
        return node.op == "NEG"


class WrongNeg(Sound):
    def spoil(self, node, operands, result):
        return result + 100 if node.op == "NEG" else result


class NoLongGraphs(Everything):
    def run(self, model, inputs):
        if len(read_model(model).graph.nodes) > 4:
            raise NotImplementedError("too long")
        return super().run(model, inputs)


def campaign(cli, name, *more):
    options = "--backend", f"{__name__}:{name}", "--ops", OPS, "--sizes", "small", "--max-ops", 5
    return cli("fuzz", *options, "--seed", 1, "--json", *more).json["backends"]["planted"]


def test_a_backend_that_takes_everything_runs_nothing_but_the_cases(cli):
    assert campaign(cli, "Everything", "--cases", 100)["verdicts"]["pass"] == 100
    assert Path("runs").read_text() == "t" * 100


def test_a_narrow_backend_loses_no_case(cli):
    assert campaign(cli, "OnlyFloatTanh", "--cases", 40)["verdicts"]["pass"] == 40


def test_a_refusal_that_no_operator_explains_is_counted(cli):
    tally = campaign(cli, "NoLongGraphs", "--cases", 40)
    assert tally["verdicts"]["unsupported"] > 20


def test_a_refusal_is_learnt_alike_by_any_number_of_jobs(cli):
    early = campaign(cli, "NoIntegerMul", "--cases", 620, "--out", "resumed")
    assert early["verdicts"]["unsupported"] == 0
    assert early["refused_in_probe"]["MUL:int32"] == "no such kernel"
    Path("runs").unlink()
    later = campaign(cli, "NoIntegerMul", "--cases", 900, "--out", "resumed", "--resume")
    assert "r" not in Path("runs").read_text()
    assert campaign(cli, "NoIntegerMul", "--cases", 900, "--jobs", 2) == later


def test_a_case_that_one_backend_refuses_is_kept_if_it_fails_on_another(cli):
    backends = "--backend", f"{__name__}:NoNeg", "--backend", f"{__name__}:WrongNeg"
    finished = cli("fuzz", *backends, "--ops", "NEG,ABS", "--dtypes", "float32", "--cases", 4, "--json")
    assert [record["ops"] for record in finished.json["finding_details"].values()] == [["NEG"]]
    assert "NEG:float32" in finished.json["backends"]["no-neg"]["refused_in_probe"]
