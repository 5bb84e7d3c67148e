import re
from pathlib import Path

from circlecheck.cli import main

ROOT = Path(__file__).resolve().parents[2]


def test_the_guides_backend_ends_in_a_report(tmp_path, monkeypatch):
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs" / "backends.md").read_text(), re.S)[1]
    assert code in (ROOT / "examples" / "my_backend.py").read_text() and code.count("\n") <= 20
    monkeypatch.chdir(tmp_path)
    Path("my_backend.py").write_text(code)
    options = "--cases 20 --seed 0 --ops ADD,TANH --dtypes float32 --out run"
    assert main(["fuzz", "--backend", "my_backend:MyBackend", *options.split()]) in (0, 1)
    assert main(["report", "run"]) == 0
    assert re.search(r"\| my-npu \| [\w ]+ \| [1-9]", Path("run/report.md").read_text())
