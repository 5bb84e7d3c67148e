"""A backend that is a command line. Needs only NumPy, because repro.py scripts embed this file."""

import shlex
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from circlecheck.backends.runtimes.raw_files import input_files, read_output

UNSUPPORTED_STATUS = 77
OPTIONS = ("name", "version", "precision", "accumulator", "algorithms", "max_jobs", "ops", "dtypes")
MODEL_FIELDS = {"{model}": "tflite", **{f"{{model.{each}}}": each for each in ("tflite", "circle", "onnx")}}

Declared = tuple[np.dtype, tuple[int | None, ...] | None]


class Command:
    def __init__(self, line: str) -> None:
        self.words = shlex.split(line)
        formats = {format for field, format in MODEL_FIELDS.items() if field in line}
        if len(formats) != 1 or "{inputs}" not in line or "{outputs}" not in line:
            raise ValueError("write it as 'cmd:PROGRAM {model} {inputs} {outputs}', with all three fields")
        if shutil.which(self.words[0]) is None:
            raise ValueError(
                f"{self.words[0]} is not an executable program; one in this folder starts with ./"
            )
        (self.format,) = formats
        self.name = Path(self.words[0]).stem

    def configure(self, options: dict[str, str]) -> None:
        """Options stand in for the members that a class would declare."""
        for key, value in options.items():
            if key not in OPTIONS:
                raise ValueError(f"it has no option {key!r}; choose from {', '.join(OPTIONS)}")
            setattr(self, key, int(value) if key == "max_jobs" else value)
        self.algorithms, ops, dtypes = (
            set(options.get(key, "").lower().replace(",", " ").split())
            for key in ("algorithms", "ops", "dtypes")
        )
        if ops or dtypes:
            self.accepts = lambda op, dtype: (
                (not ops or op.lower() in ops) and (not dtypes or dtype in dtypes)
            )

    def run(self, model: bytes, inputs: list[np.ndarray]) -> list[np.ndarray]:
        with tempfile.TemporaryDirectory() as name:
            path, sources, results = (Path(name, each) for each in (f"model.{self.format}", "in", "out"))
            path.write_bytes(model)
            sources.mkdir()
            results.mkdir()
            for file, data in input_files(inputs).items():
                (sources / file).write_bytes(data)
            words = self.words
            fields = dict.fromkeys(MODEL_FIELDS, path) | {"{inputs}": sources, "{outputs}": results}
            for field, place in fields.items():
                words = [word.replace(field, str(place)) for word in words]
            status = subprocess.run(words, stdin=subprocess.DEVNULL, check=False).returncode
            if status == UNSUPPORTED_STATUS:
                raise NotImplementedError(f"{self.name} refused the model")
            if status:
                how = (
                    f"was killed: {signal.strsignal(-status)}"
                    if status < 0
                    else f"exited with status {status}"
                )
                raise RuntimeError(f"{self.name} {how}")
            declared = self.declared_outputs(model)
            return [read_output(results / f"output_{index}", *each) for index, each in enumerate(declared)]

    def declared_outputs(self, model: bytes) -> list[Declared]:
        """The dtype and shape of each output, which raw files do not carry."""
        if self.format != "onnx":
            from circlecheck.oracle.formats import read_model

            return [(tensor.dtype.numpy, tensor.shape) for tensor in read_model(model).graph.outputs]
        import onnx

        return [
            (
                onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type),
                tuple(dim.dim_value if dim.HasField("dim_value") else None for dim in tensor.shape.dim)
                if tensor.HasField("shape")
                else None,
            )
            for tensor in (output.type.tensor_type for output in onnx.load_from_string(model).graph.output)
        ]
