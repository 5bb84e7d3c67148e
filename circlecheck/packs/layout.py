"""A pack's files: pack.json, and a folder for each entry."""

from __future__ import annotations

import re
import shutil
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from circlecheck import __version__
from circlecheck.backends.contract import FORMATS, PRECISIONS
from circlecheck.backends.runtimes.raw_files import input_files
from circlecheck.files.documents import read_document, write_document
from circlecheck.files.matching import graph_inputs
from circlecheck.files.models import open_model
from circlecheck.files.npz import expected_arrays, load_npz, npz_bytes, numbered
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.expectation import DEFAULT_SETTINGS, expect
from circlecheck.oracle.errors import InputError
from circlecheck.oracle.files import write_file, write_folder
from circlecheck.oracle.formats.registry import encode, keep_original, native
from circlecheck.oracle.ir import DType, Shape, Tensor
from circlecheck.oracle.ops import Settings
from circlecheck.targets.live import Rounding

FORMAT_VERSION = 1

#: ``steps`` has every intermediate as an output, and is judged operator by operator; the others end to end.
Role = Literal["case", "steps", "window", "whole"]

_NAME = re.compile(r"[\w][\w.-]*", re.ASCII)

_RUN_SCRIPT = """\
#!/bin/sh
# Usage: sh run.sh RESULTS PROGRAM [ARGUMENT...]
# Runs `PROGRAM [ARGUMENT...] MODEL INPUTS OUTPUTS` for every entry of this pack. The program reads
# INPUTS/input_0.bin, ..., writes OUTPUTS/output_0.bin, ..., and exits with 77 for an unsupported model.
# Then, on the host: circlecheck judge PACK --outputs RESULTS
[ $# -ge 2 ] || { echo "usage: sh run.sh RESULTS PROGRAM [ARGUMENT...]" >&2; exit 2; }
pack=$(dirname "$0")
results=$1
shift
command -v "$1" >/dev/null || { echo "$1 is not a program" >&2; exit 2; }
while read -r name; do
    mkdir -p "$results/$name" || exit 2
    rm -f "$results/$name"/output_*
    "$@" "$pack/$name/model.FORMAT" "$pack/$name" "$results/$name" </dev/null >"$results/$name/log.txt" 2>&1
    echo $? >"$results/$name/status.txt"
done <"$pack/entries.txt"
"""


class Entry(NamedTuple):
    name: str
    role: Role
    #: Shared by the entries that are made from one graph.
    source: str
    case: Case


@dataclass
class Pack:
    folder: Path
    #: The format that the device reads.
    format: str = "tflite"
    precision: str | None = None
    rounding: Rounding = None
    #: How the pack was made, such as its seed.
    origin: dict[str, Any] = field(default_factory=dict)
    #: What pack.json says of each entry.
    rows: list[dict[str, Any]] = field(default_factory=list)

    @property
    def settings(self) -> Settings:
        if self.precision is None and self.rounding is None:
            return DEFAULT_SETTINGS
        return Settings(DType.of(self.precision) if self.precision else None, self.rounding)

    def write(self, entries: Iterable[Entry]) -> None:
        """The folder must be new or empty, since an old pack may hold results. A failure leaves it empty."""
        if sys.byteorder != "little":
            raise InputError("packs are little-endian, and this machine is not; export on another")
        if self.folder.exists() and (not self.folder.is_dir() or any(self.folder.iterdir())):
            raise InputError(
                f"{self.folder} exists and is not an empty folder; remove it or choose another --out"
            )
        try:
            for entry in entries:
                self.rows.append(self._write_entry(entry))
            write_file(self.folder / "entries.txt", "".join(f"{row['name']}\n" for row in self.rows))
            write_file(self.folder / "run.sh", _RUN_SCRIPT.replace("FORMAT", self.format))
            declared = {"format": self.format, "precision": self.precision, "rounding": self.rounding}
            versions = {"format_version": FORMAT_VERSION, "circlecheck": __version__}
            write_document(
                self.folder / "pack.json", versions | declared | {"origin": self.origin, "entries": self.rows}
            )
        except BaseException:
            for row in self.rows:
                shutil.rmtree(self.folder / row["name"], ignore_errors=True)
            for name in "entries.txt", "run.sh":
                (self.folder / name).unlink(missing_ok=True)
            raise

    def _write_entry(self, entry: Entry) -> dict[str, Any]:
        case = entry.case
        suffix, model = native(case, self.format)
        files = {
            f"model.{suffix}": model,
            f"model.{self.format}": encode(case, self.format),
            "inputs.npz": npz_bytes(numbered(case.inputs)),
            **input_files(case.inputs),
        }
        shapes = [tensor.shape for tensor in case.graph.outputs]
        if entry.role != "steps":  # a step's interval depends on what the device gave before it
            (values,) = expect(case, self.settings).values
            shapes = [values[t].shape if t in values else t.shape for t in case.graph.outputs]
            arrays = expected_arrays([(tensor, values.get(tensor)) for tensor in case.graph.outputs])
            files["expected.npz"] = npz_bytes(arrays)
            files |= {
                f"{key.replace('arr', 'expected')}.bin": np.asarray(x).tobytes() for key, x in arrays.items()
            }
        write_folder(self.folder / entry.name, files)
        return {
            "name": entry.name,
            "role": entry.role,
            "source": entry.source,
            "model": f"model.{suffix}",
            "ops": [node.op for node in case.graph.nodes],
            "inputs": [
                _port(tensor, x.shape) for tensor, x in zip(case.graph.inputs, case.inputs, strict=True)
            ],
            "outputs": [
                _port(tensor, shape) for tensor, shape in zip(case.graph.outputs, shapes, strict=True)
            ],
        }

    @classmethod
    def load(cls, path: Path) -> Pack:
        folder = path if path.is_dir() else path.parent
        if not (folder / "pack.json").exists():
            raise InputError(f"{folder} has no pack.json; give the folder that `circlecheck export` wrote")
        data = read_document(folder / "pack.json", FORMAT_VERSION, "pack")
        try:
            pack = cls(
                folder,
                data["format"],
                data["precision"],
                data["rounding"],
                dict(data["origin"]),
                data["entries"],
            )
            sound = pack.format in FORMATS and pack.precision in (None, *PRECISIONS)
            sound &= pack.rounding in (None, "single", "double") and all(map(_is_sound, pack.rows))
        except (KeyError, TypeError, ValueError):
            sound = False
        if not sound:
            raise InputError(f"{folder / 'pack.json'} is incomplete or damaged; export the pack again")
        return pack

    def entry(self, row: dict[str, Any]) -> Entry:
        folder = self.folder / row["name"]
        model, data = open_model(folder / row["model"])
        arrays = list(load_npz(folder / "inputs.npz", "inputs").values())
        case = Case.of(model, graph_inputs(model.graph, arrays))
        keep_original(case, data)
        return Entry(row["name"], row["role"], row["source"], case)


def _port(tensor: Tensor, shape: Shape) -> dict[str, Any]:
    return {"name": tensor.name, "dtype": tensor.dtype.label, "shape": None if shape is None else list(shape)}


def _is_sound(row: dict[str, Any]) -> bool:
    """Names become paths, so none may lead out of the pack."""
    names = (row["name"], row["model"], row["source"])
    return row["role"] in get_args(Role) and isinstance(row["ops"], list) and all(map(_NAME.fullmatch, names))
