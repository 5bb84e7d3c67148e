import shutil
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def tiny_runtime(tmp_path_factory):
    """The C example as a backend name."""
    if shutil.which("cc") is None:
        pytest.skip("needs a C compiler")
    program = tmp_path_factory.mktemp("c example") / "tiny_runtime"
    source = Path(__file__).parents[2] / "examples" / "tiny_runtime.c"
    subprocess.run(["cc", "-O1", "-Wall", "-Werror", "-o", program, source, "-lm"], check=True)
    return f"cmd:'{program}' {{model}} {{inputs}} {{outputs}}"
