import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from circlecheck import Case, Checker, GraphBuilder, InputError
from circlecheck.findings.folder import load_case
from circlecheck.findings.ledger_tools.catalogue import index_of
from circlecheck.judging.verdicts import CaseResult
from circlecheck.ledger import Ledger
from circlecheck.ledger.facts import GraphFacts
from circlecheck.oracle.cases.bodies import subgraph_cases
from circlecheck.oracle.ops.ports import Concatenated, Sliced
from suites.oracle.control_helpers import graph_of, run

ENTRY = """format_version = 1

[[fault]]
id = "rsqrt-of-zero"
backends = { planted = ">=1.0,<2" }
symptom = "values"
ops = ["RSQRT"]
when = "dtype == 'float32'"
where = "x.values == 0"
reason = "RSQRT(0) is NaN."
reproducer = "reproducer"
"""


def rsqrt_case(then_mul=False):
    g = GraphBuilder()
    x = g.input("x", "float32", [3])
    outputs = [g.rsqrt(x), *([g.mul(x, -1.0, activation="RELU")] if then_mul else [])]
    return Case.of(g.build(*outputs), [np.float32([0, 4, 9])])


def verdict(backend, text=ENTRY, case=None):
    Path("ledger.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    with Checker(f"suites.harness.{backend}", ledgers=["ledger.toml"], known_faults=False) as checker:
        return checker.check(case or rsqrt_case()).verdict


pytestmark = pytest.mark.usefixtures("cli")


def test_an_entry_explains_its_fault_in_its_versions_only():
    assert verdict("faulty:RsqrtOfZero") == "known"
    assert verdict("faulty:RsqrtOfZero", ENTRY.replace(">=1.0,<2", "<1")) == "mismatch"


def test_a_new_fault_in_a_ledgered_operator_is_still_found():
    assert verdict("faulty:RsqrtAlsoImprecise") == "mismatch"


def test_a_new_fault_beside_a_known_one_is_still_found():
    assert verdict("faulty:RsqrtOfZero", case=rsqrt_case(then_mul=True)) == "known"
    assert verdict("faulty:RsqrtAndMul", case=rsqrt_case(then_mul=True)) == "mismatch"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_work_as_people_save_them(encoding):
    saved = ENTRY.replace("RSQRT", "rsqrt").replace("\n", "\r\n").encode(encoding)
    assert verdict("faulty:RsqrtOfZero", saved) == "known"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("format_version = 1", "format_version = 3", "upgrade"),
        ("format_version = 1", "", "no format_version"),
        ("[[fault]]", "[fault]", r"starts with \[\[fault"),
        ("reason", "raeson", "unknown key"),
        ('["RSQRT"]', '["RSQT"]', "did you mean"),
        ("== 0", "== ", "not an expression"),
        (">=1.0,<2", "new ones", "version range"),
        ("x.values", "z.values", "cannot evaluate"),
        ('id = "', "id = ", "not valid TOML"),
    ],
)
def test_a_broken_ledger_names_the_cause(old, new, cause):
    with pytest.raises(InputError, match=cause):
        verdict("faulty:RsqrtOfZero", ENTRY.replace(old, new))


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("x.rank == 1 and x.values == 0", "known"),
        ("x.rank == 2 or x.values == 0", "known"),
        ("x.rank == 2 and x.values == 0", "mismatch"),
        ("downstream and x.values == 4", "mismatch"),
        ("downstream and x.values == 0", "known"),
    ],
)
def test_a_mask_may_follow_a_scalar_test(where, expected):
    assert verdict("faulty:RsqrtOfZero", ENTRY.replace("x.values == 0", where)) == expected


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize("repeats", [False, True])
def test_facts_see_the_branches_within_a_subgraph(constant, repeats):
    types = ("bool", []), ("float32", [2])

    def around(branch, fixed):
        def choose(g, flag, x):
            chooser = g.constant(np.array(True)) if fixed else flag
            return g.if_(chooser, flag, x, then_subgraph=branch, else_subgraph=branch)

        return graph_of(choose, *types)

    leaf = graph_of(lambda g, flag, x: [g.neg(x)] * 2 if repeats else [g.neg(x), x], *types)
    facts = GraphFacts(around(around(leaf, constant), False))
    assert (facts.constant_branch, facts.repeating_branch) == (constant, repeats)
    assert not facts.repeats_output


@pytest.mark.parametrize(
    ("symptoms", "when", "expected"),
    [
        ('["values", "crash"]', "float32", "known"),
        ('["values", "crash"]', "float16", "mismatch"),
        ('"values"', "float32", "mismatch"),
    ],
)
def test_a_fault_that_depends_on_memory_explains_the_branch_that_holds_it(symptoms, when, expected):
    branch = graph_of(lambda g, x: g.rsqrt(x), ("float32", [1]))
    graph = graph_of(
        lambda g, flag, x: g.if_(flag, x, then_subgraph=branch, else_subgraph=branch),
        ("bool", []),
        ("float32", [1]),
    )
    entry = ENTRY.replace('"values"', symptoms).replace('["RSQRT"]', '["RSQRT", "*"]')
    entry = entry.replace('where = "x.values == 0"', "").replace("float32", when)
    case = Case.of(graph, [np.array(True), np.float32([4])])
    assert verdict("faulty:WrongOnlyInBranches", entry, case) == expected


def test_overlapping_alternatives_each_get_an_operator():
    graph = graph_of(lambda g, x: g.add(g.mul(g.abs(x), x), x), ("float32", [1]))
    entry = ENTRY.replace('["RSQRT"]', '["ADD", "ABS|MUL", "ABS|NEG"]').replace('where = "x.values == 0"', "")
    Path("ledger.toml").write_text(entry.replace('"values"', '"crash"'))
    crash = CaseResult("crash", Case.of(graph, [np.float32([2])]))
    assert Ledger.load(["ledger.toml"], built_in=False).explain(crash)


def test_an_iterator_is_also_tried_unrolled():
    body = graph_of(lambda g, x: g.neg(x), ("float32", [1]))
    ports = {"input_ports": (Sliced(axis=0),), "output_ports": (Concatenated(0, axis=0),)}
    graph = graph_of(lambda g, x: g.op("TENSOR_ITERATOR", x, body=body, **ports), ("float32", [3]))
    *_, unrolled = subgraph_cases(Case.of(graph, [np.float32([1, 2, 3])]))
    assert [node.op for node in unrolled.graph.nodes].count("NEG") == 3
    assert run(unrolled.graph, *unrolled.inputs)[0].value.tolist() == [-1, -2, -3]


def test_a_run_writes_a_ledger_that_turns_it_green_until_the_fault_is_mended(cli):
    faulty, sound = (
        ["--backend", f"suites.harness.faulty:{name}"] for name in ("IgnoresActivation", "Sound")
    )
    options = ["--ops", "MUL", "--dtypes", "float32", "--cases", 40, "--seed", 1, "--json"]
    assert cli("fuzz", *faulty, *options, "--write-ledger", "mine.toml").status == 1
    again = cli("fuzz", *faulty, *options, "--ledger", "mine.toml")
    assert again.status == 0
    assert again.json["verdicts"]["known"] > 0
    assert cli("ledger", "check", *faulty, "--ledger", "mine.toml").status == 0
    mended = cli("ledger", "check", *sound, "--ledger", "mine.toml")
    assert mended.status == 1
    assert "no longer reproduces" in mended.out


def test_every_built_in_entry_has_a_reproducer_and_its_own_id():
    entries = Ledger.load().entries
    assert len({entry.id for entry in entries}) == len(entries) > 0
    for entry in entries:
        assert entry.reproducer.resolve().name == entry.id
        load_case(entry.reproducer)


def test_the_published_catalogue_agrees_with_the_ledger():
    catalogue = Path(__file__).resolve().parents[2] / "reports/faults"
    assert (catalogue / "README.md").read_text() == index_of(Ledger.load().entries), "see reports/README.md"


def test_one_command_writes_a_faults_folder(cli):
    assert cli("ledger", "catalogue", "--id", "litert-8-bit-arithmetic-wraps", "--out", "faults").status == 0
    (folder,) = Path("faults").iterdir()
    assert subprocess.run([sys.executable, folder / "repro.py"], capture_output=True).returncode == 1
    assert "no entry 'nonsense'" in cli("ledger", "catalogue", "--id", "nonsense", "--out", "faults").err


def test_an_added_entry_keeps_the_ledgers_comments(cli):
    Path("mine.toml").write_text(
        "# Our NPU\n" + ENTRY.replace('ops = ["RSQRT"]', 'ops = ["RSQRT"]  # für 0'), "cp1252"
    )
    options = [
        "--ops",
        "MUL",
        "--dtypes",
        "float32",
        "--cases",
        20,
        "--seed",
        1,
        "--write-ledger",
        "mine.toml",
    ]
    cli("fuzz", "--backend", "suites.harness.faulty:IgnoresActivation", *options)
    text = Path("mine.toml").read_text("utf-8")
    assert "# Our NPU" in text and "# für 0" in text
    assert len(Ledger.load(["mine.toml"], built_in=False).entries) == 2
