"""The harness knows operators by their traits, so that it serves every dialect."""

import ast
import re
from pathlib import Path

import pytest

from circlecheck.oracle.ops import OPS

ROOT = Path(__file__).resolve().parents[2]
#: One backend implements one operator, and one reads LiteRT's name for a delegate's partition.
EXEMPT = [ROOT / "circlecheck/backends/runtimes" / name for name in ("lrn.py", "litert_delegate.py")]
GENERIC = [
    *(
        path
        for path in sorted((ROOT / "circlecheck").rglob("*.py"))
        if path not in EXEMPT and path.relative_to(ROOT).parts[1] not in ("oracle", "strategies")
    ),
    *sorted((ROOT / "oracle/cases").glob("*.py")),
    ROOT / "strategies/model_inputs.py",
]


def is_operator(word):
    return word in OPS or re.fullmatch(r"(onnx|com\.microsoft)\.[A-Z]\w*", word)


def dialect_knowledge(source):
    """The imports of a dialect, and the strings that hold nothing but operator names.

    A message or a help text may give operators as an example, among other words or as in ``--ops ADD,MUL``.
    """
    found = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = [f"{getattr(node, 'module', '')}.{alias.name}" for alias in node.names]
            found += [f"line {node.lineno}: {name}" for name in names if "oracle.dialects" in name]
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            words = node.value.split()
            if words and all(map(is_operator, words)):
                found.append(f"line {node.lineno}: {node.value}")
    return found


def test_the_harness_names_no_operator_and_imports_no_dialect():
    assert len(GENERIC) > 50
    found = {str(path.relative_to(ROOT)): dialect_knowledge(path.read_text()) for path in GENERIC}
    assert not {path: lines for path, lines in found.items() if lines}


@pytest.mark.parametrize(
    "source",
    [
        "if node.op == 'CONV_2D': pass",
        "loops = 'WHILE STABLEHLO_WHILE'.split()",
        "branches = {'onnx.If'}",
        "from circlecheck.oracle.dialects.circle import custom",
        "from circlecheck.oracle import dialects",
        "import circlecheck.oracle.dialects.onnx",
    ],
)
def test_the_check_sees_names_and_imports(source):
    assert dialect_knowledge(source)
