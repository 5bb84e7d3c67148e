"""A pack's files: pack.json, and a folder for each entry."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import numpy as np
from msgspec import Meta, Struct, field

from circlecheck import __version__
from circlecheck.backends import BackendInfo
from circlecheck.backends.contract import FORMATS
from circlecheck.backends.runtimes.raw_files import input_files
from circlecheck.files.documents import read_document, write_document
from circlecheck.files.matching import graph_inputs
from circlecheck.files.models import open_model
from circlecheck.files.npz import load_npz, npz_bytes, numbered
from circlecheck.judging.whole_model import expected_outputs
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.cases.expectation import expect
from circlecheck.oracle.errors import InputError
from circlecheck.oracle.files import write_file, write_folder
from circlecheck.oracle.formats.registry import encode, keep_original, native
from circlecheck.oracle.ops import Settings
from circlecheck.summary.summary import Details
from circlecheck.targets.recorded import RecordedTarget
from circlecheck.targets.target import Rounding

FORMAT_VERSION = 1

#: ``steps`` has every intermediate as an output, and is judged operator by operator; the others end to end.
Role = Literal["case", "steps", "window", "whole"]

#: Names become paths, so none may lead out of the pack.
_Name = Annotated[str, Meta(pattern=r"(?a)\A\w[\w.-]*\Z")]
#: The source of the entries that are made from a user's model.
MODEL_SOURCE = "model"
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


class PackCase(NamedTuple):
    name: str
    role: Role
    source: str
    case: Case


class Port(Struct):
    name: str
    dtype: str
    shape: tuple[int | None, ...] | None


class PackRow(Struct):
    """What pack.json says of one entry."""

    name: _Name
    role: Role
    source: _Name
    model: _Name
    ops: list[str]
    inputs: list[Port] = []
    outputs: list[Port] = []


class Manifest(Struct, kw_only=True):
    """pack.json."""

    format_version: int = FORMAT_VERSION
    circlecheck: str = __version__
    #: The format that the device reads.
    format: str
    precision: Literal["float16", "bfloat16"] | None = None
    rounding: Rounding = None
    accumulator: Literal["float32", "float16", "bfloat16"] | None = None
    algorithms: list[Literal["fft", "winograd"]] = []
    #: How the pack was made, such as its seed.
    origin: Details = field(default_factory=Details)
    entries: list[PackRow]

    def __post_init__(self) -> None:
        if self.format not in FORMATS:
            raise ValueError(f"unknown format {self.format!r}")


@dataclass
class Pack:
    folder: Path
    manifest: Manifest

    def target(self, name: str = "device") -> RecordedTarget:
        """The device, as the pack declares it."""
        declared = self.manifest
        info = BackendInfo(
            name,
            declared.format,
            precision=declared.precision,
            accumulator=declared.accumulator,
            algorithms=tuple(declared.algorithms),
        )
        return RecordedTarget(info, declared.rounding)

    def write(self, entries: Iterable[PackCase]) -> None:
        """Write a pack into a new or empty folder, since an old one may hold results. A failure leaves it empty."""
        if sys.byteorder != "little":
            raise InputError("packs are little-endian, and this machine is not; export on another")
        if self.folder.exists() and (not self.folder.is_dir() or any(self.folder.iterdir())):
            raise InputError(
                f"{self.folder} exists and is not an empty folder; remove it or choose another --out"
            )
        rows, settings = self.manifest.entries, self.target().settings
        try:
            for entry in entries:
                rows.append(self._write_entry(entry, settings))
            write_file(self.folder / "entries.txt", "".join(f"{row.name}\n" for row in rows))
            write_file(self.folder / "run.sh", _RUN_SCRIPT.replace("FORMAT", self.manifest.format))
            write_document(self.folder / "pack.json", self.manifest)
        except BaseException:
            for row in rows:
                shutil.rmtree(self.folder / row.name, ignore_errors=True)
            for name in "entries.txt", "run.sh":
                (self.folder / name).unlink(missing_ok=True)
            raise

    def _write_entry(self, entry: PackCase, settings: Settings) -> PackRow:
        case, graph, format = entry.case, entry.case.graph, self.manifest.format
        suffix, model = native(case, format)
        files = {
            f"model.{suffix}": model,
            f"model.{format}": encode(case, format),
            "inputs.npz": npz_bytes(numbered(case.inputs)),
            **input_files(case.inputs),
        }
        shapes = [tensor.shape for tensor in graph.outputs]
        if entry.role != "steps":  # a step's interval depends on what the device gave before it
            (values,) = expect(case, settings).values
            shapes = [values[t].shape if t in values else t.shape for t in graph.outputs]
            arrays = expected_outputs(case, settings)
            files["expected.npz"] = npz_bytes(arrays)
            for index in range(len(graph.outputs)):
                for key, stem in ("arr", "expected"), ("lower", "lower"), ("upper", "upper"):
                    files[f"{stem}_{index}.bin"] = np.asarray(arrays[f"{key}_{index}"]).tobytes()
        write_folder(self.folder / entry.name, files)
        return PackRow(
            entry.name,
            entry.role,
            entry.source,
            f"model.{suffix}",
            [node.op for node in graph.nodes],
            [Port(t.name, t.dtype.label, x.shape) for t, x in zip(graph.inputs, case.inputs, strict=True)],
            [Port(t.name, t.dtype.label, shape) for t, shape in zip(graph.outputs, shapes, strict=True)],
        )

    @classmethod
    def load(cls, path: Path) -> Pack:
        folder = path if path.is_dir() else path.parent
        if not (folder / "pack.json").exists():
            raise InputError(f"{folder} has no pack.json; give the folder that `circlecheck export` wrote")
        return cls(folder, read_document(folder / "pack.json", Manifest, FORMAT_VERSION, "pack"))

    def case(self, row: PackRow) -> PackCase:
        folder = self.folder / row.name
        model, data = open_model(folder / row.model)
        arrays = list(load_npz(folder / "inputs.npz", "inputs").values())
        case = Case.of(model, graph_inputs(model.graph, arrays)).again(by_spread=row.role == "whole")
        keep_original(case, data)
        return PackCase(row.name, row.role, row.source, case)
