"""A finding's folder, and the case that it holds."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from circlecheck.files.documents import read_document
from circlecheck.files.matching import conform
from circlecheck.files.models import open_model
from circlecheck.files.npz import load_npz
from circlecheck.findings.record import FORMAT_VERSION, CallRecord, FindingRecord
from circlecheck.oracle.cases.case import Case, Invocation
from circlecheck.oracle.errors import InputError
from circlecheck.oracle.files import write_folder
from circlecheck.oracle.formats.registry import keep_original


@dataclass
class Finding:
    """A record with the files of its folder. It is plain data, so that it can travel between processes."""

    record: FindingRecord
    files: dict[str, bytes]

    def save(self, out: Path) -> Path:
        """Write the folder under ``out/findings``, and give its path."""
        folder = out / "findings" / self.record.name
        # Built outside findings/, so that not even a kill leaves half a finding there.
        write_folder(folder, self.files, workshop=out)
        return folder


def load_case(folder: Path) -> tuple[Case, FindingRecord]:
    """The case in a finding's folder, with its finding.json."""
    if folder.name == "finding.json":
        folder = folder.parent
    if not (folder / "finding.json").is_file():
        cause = "has no finding.json" if folder.exists() else "does not exist"
        raise InputError(f"{folder} {cause}; give one of the folders under findings/")
    record = read_document(folder / "finding.json", FindingRecord, FORMAT_VERSION, "finding")
    earlier: list[Case] = []
    for each in record.earlier:
        earlier += [_read_case(folder, each.model, each.inputs, each.calls)[0]] * each.times
    case, data = _read_case(folder, record.model, "inputs.npz", record.calls)
    case = replace(case, statistical=record.statistical, by_spread=record.by_spread, earlier=tuple(earlier))
    keep_original(case, data)
    return case, record


def _read_case(
    folder: Path, model_file: str, inputs_file: str, calls: list[CallRecord]
) -> tuple[Case, bytes]:
    model, data = open_model(folder / Path(model_file).name)
    arrays = load_npz(folder / Path(inputs_file).name, "inputs")
    signatures = {None, *(signature.key for signature in model.signatures)}
    misfit = InputError(f"finding {folder} is damaged: its calls and inputs do not fit its model")
    if not calls or any(call.signature not in signatures for call in calls):
        raise misfit
    invocations, position = [], 0
    for call in calls:
        tensors = model.entry(call.signature).inputs
        keys = [f"arr_{position + index}" for index in range(len(tensors))]
        if not arrays.keys() >= set(keys):
            raise misfit
        inputs = [conform(tensor, arrays[key], "input") for tensor, key in zip(tensors, keys, strict=True)]
        invocations.append(Invocation(inputs, call.signature))
        position += len(tensors)
    return Case(model, invocations), data
