"""Makes files of the stretch where two models part."""

from __future__ import annotations

import hashlib
import shlex
from dataclasses import replace
from pathlib import Path

from circlecheck.comparing.parting import Parting
from circlecheck.files.npz import npz_bytes, numbered
from circlecheck.oracle.cases.case import Case
from circlecheck.oracle.files import write_folder
from circlecheck.oracle.formats.registry import native
from circlecheck.oracle.ir import Tensor
from circlecheck.oracle.ir.rewrite import substitute


def write_cut_out(parting: Parting, formats: tuple[str, str], out: Path) -> tuple[str, str]:
    """Write both sides with the input that shows the difference. Gives the folder, and a command that compares them."""
    stretch = parting.stretch
    cases = [standalone(parting.before), standalone(parting.after)]
    files, names = {"inputs.npz": npz_bytes(numbered(cases[0].inputs))}, []
    for stem, case, preferred in zip(("before", "after"), cases, formats, strict=True):
        format, data = native(case, preferred)
        names.append(f"{stem}.{format}")
        files[names[-1]] = data
    files["after_inputs.npz"] = npz_bytes(numbered(cases[1].inputs))
    folder = out / f"difference-{hashlib.sha256(b''.join(files.values())).hexdigest()[:8]}"
    write_folder(folder, files)
    words = [
        "circlecheck",
        "compare",
        *(str(folder / name) for name in names),
        "--inputs",
        str(folder / "inputs.npz"),
    ]
    shared = [
        p for p in stretch.sources if p.before in stretch.before.inputs and p.after in stretch.after.inputs
    ]
    for pair in (*shared, stretch.pair):
        if pair.before.name != pair.after.name or pair.axes or pair.how == "inner":
            axes = "@" + ",".join(map(str, pair.axes)) if pair.axes else ""
            words.append(f"--pair={pair.before.name}={pair.after.name}{axes}")
    return str(folder), shlex.join(words)


def standalone(case: Case) -> Case:
    """A stretch as a model of its own, with the shapes that it was fed."""
    graph = case.graph
    pinned: dict[Tensor, Tensor] = {
        tensor: replace(tensor, shape=array.shape, shape_hint=None, dim_names=())
        for tensor, array in zip(graph.inputs, case.inputs, strict=True)
    }
    return Case.of(substitute(graph, pinned), case.inputs)
