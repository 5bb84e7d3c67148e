"""A converter that is a command line. repro.py scripts embed this file."""

import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from circlecheck.backends.runtimes.command import UNSUPPORTED_STATUS

_FIELD = re.compile(r"\{(model|converted)\.(tflite|circle|onnx)\}")


class ConverterCommand:
    def __init__(self, line: str) -> None:
        self.words, formats = shlex.split(line), dict(_FIELD.findall(line))
        if len(formats) != 2:
            raise ValueError(
                "write it as 'cmd:PROGRAM {model.onnx} {converted.onnx}', with the formats' suffixes"
            )
        if shutil.which(self.words[0]) is None:
            raise ValueError(
                f"{self.words[0]} is not an executable program; one in this folder starts with ./"
            )
        self.format, self.output_format = formats["model"], formats["converted"]
        self.name = Path(self.words[0]).stem

    def convert(self, model: bytes) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, f"model.{self.format}").write_bytes(model)
            words = [_FIELD.sub(lambda field: str(Path(folder, field[0][1:-1])), word) for word in self.words]
            status = subprocess.run(words, stdin=subprocess.DEVNULL, check=False).returncode
            result = Path(folder, f"converted.{self.output_format}")
            if status == UNSUPPORTED_STATUS:
                raise NotImplementedError(f"{self.name} refused the model")
            if status or not result.exists():
                raise RuntimeError(
                    f"{self.name} exited with status {status}" if status else f"{self.name} wrote no model"
                )
            return result.read_bytes()
