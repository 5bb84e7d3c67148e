"""Decides which ledger entries apply to a target: those whose reproducer still fails there in the same way."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from circlecheck.backends.registry import CONVERTERS, NAMED, Builtin, bare
from circlecheck.files.npz import load_npz
from circlecheck.findings.folder import load_case
from circlecheck.findings.ledger_tools.verification import reproduce
from circlecheck.judging.symptom import fails_alike
from circlecheck.judging.verdicts import CaseResult, judge_case
from circlecheck.ledger import Ledger
from circlecheck.ledger.entry import KnownFault
from circlecheck.oracle.errors import InputError
from circlecheck.oracle.ir import Array
from circlecheck.targets.target import Target

_UNCHECKED = (
    "cannot be run again, so its ledger entries were applied without a check that they still reproduce."
)
#: The runtimes that delegates and providers plug into, which may show any single fault of theirs.
_PLUGGED_INTO = ("litert", "onnxruntime")
#: So many reproducers tell whether a backend is built on another host.
_KINSHIP_TRIALS = 8


class KnownFaults:
    """Tries each entry once, when a failure first fits its conditions.

    A built-in entry is written for its *hosts*. Any other backend of their format, such as a delegate or a
    provider, *inherits* it if it gets the reproducer wrong just as a host does.
    """

    def __init__(self, ledger: Ledger, target: Target) -> None:
        self._target, self._all = target, ledger
        #: Sentences for the reader, each to follow the backend's name.
        self.notes: list[str] = []
        self._decided: dict[KnownFault, bool] = {}
        self._inherited_from: dict[KnownFault, str] = {}
        self._kin: dict[str, bool] = {}

    @cached_property
    def named(self) -> Ledger:
        """The entries that name the backend."""
        return self._all.of(self._target.info)

    @cached_property
    def ledger(self) -> Ledger:
        inheritable = [entry for entry in self._all.entries if self._hosts(entry)]
        return Ledger(dict.fromkeys([*self.named.entries, *inheritable]), self._applies)

    def _applies(self, entry: KnownFault, core: CaseResult) -> bool:
        if entry not in self._decided:
            self._decided[entry] = self._decide(entry)
        if self._decided[entry] and entry in self._inherited_from and not _reads_stray_memory(entry):
            # Whatever the conditions leave open, an heir is excused only what its host does on this very case.
            theirs = self._on_host(self._inherited_from[entry], core)
            return theirs is not None and fails_alike(core, theirs)
        return self._decided[entry]

    def _decide(self, entry: KnownFault) -> bool:
        if not self._target.can_rerun:
            self._note(_UNCHECKED)
            return True
        if self._hosts(entry):
            return self._inherits(entry)
        try:
            result, problem = reproduce(entry, self._target)
        except InputError as error:
            return self._without_reproducer(entry, str(error))
        if result.verdict == "unsupported":
            return self._without_reproducer(entry, result.reason)
        if not result.failed and _comes_and_goes(entry):
            self._note(f"did not show {entry.id} on its reproducer; it comes and goes, so it still applies.")
            return True
        if not problem and not _comes_and_goes(entry) and not self._as_recorded(entry, result):
            problem = "gives other wrong values than it did"
        if problem:
            self._note(f"is not excused by {entry.id}: its reproducer {problem}.")
        return not problem

    def _without_reproducer(self, entry: KnownFault, why: str) -> bool:
        outcome = "not excused by" if entry.needs_reproducer else "excused, unchecked, by"
        self._note(f"is {outcome} {entry.id}, whose reproducer cannot run: {' '.join(why.split())}")
        return not entry.needs_reproducer

    def _as_recorded(self, entry: KnownFault, result: CaseResult) -> bool:
        """Whether the reproducer's results are those kept with it, if any are for this backend."""
        case, record = load_case(entry.reproducer)
        path = entry.reproducer / "actual.npz"
        comparable = record.stable and len(case.calls) == 1 and record.backend.name == self._target.info.name
        if not (comparable and path.exists() and result.outputs):
            return True
        arrays: Sequence[Array] = list(load_npz(path, "outputs").values())
        recorded = judge_case(result.case, [arrays], self._target.settings)
        is_of_its_type = all(output.problem != "dtype" for output in recorded.outputs)
        return not (recorded.failed and is_of_its_type) or fails_alike(result, recorded)

    def _hosts(self, entry: KnownFault) -> list[str]:
        """The built-in backends from which the target might inherit an entry; none if it is one itself."""
        target = self._target
        if not (entry.is_built_in and target.can_rerun) or bare(target.spec.name) in entry.backends:
            return []
        # TensorFlow takes seconds to start, and has LiteRT's kernels.
        twins = {name.replace("litert", "tflite") for name in entry.backends if name.startswith("litert")}
        return [name for name in entry.backends if name not in twins and _is_alike(name, target)]

    def _inherits(self, entry: KnownFault) -> bool:
        result, problem = reproduce(entry, self._target)
        if problem:
            return False
        for name in filter(self._is_kin, self._hosts(entry)):
            theirs = self._on_host(name, result)
            if theirs and (_reads_stray_memory(entry) or fails_alike(result, theirs)):
                self._note(
                    f"fails as {name} does on the reproducer of {entry.id}, and so inherits that entry."
                )
                self._inherited_from[entry] = name
                return True
        return False

    def _is_kin(self, host: str) -> bool:
        """Whether the target may be built on a host. Strangers make the same mistake now and then, but not most."""
        if host.partition("-")[0] in _PLUGGED_INTO and host not in CONVERTERS:
            return True
        if host not in self._kin:
            own = [each for each in self._all.entries if each.is_built_in and host in each.backends]
            steady = [each for each in own if not (_comes_and_goes(each) or "timeout" in each.symptoms)]
            trials = [reproduce(each, self._target) for each in steady[:_KINSHIP_TRIALS]]
            shown = [problem is None for result, problem in trials if result.verdict != "unsupported"]
            self._kin[host] = 2 * sum(shown) > len(shown)
        return self._kin[host]

    def _on_host(self, name: str, failure: CaseResult) -> CaseResult | None:
        """A host's failure on the same case; ``None`` if it has none, or is not installed."""
        try:
            result = self._target.companion(name).check(failure.case.again(), full_timeout=True)
        except InputError:
            return None
        return result if result.failed else None

    def _note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


def _comes_and_goes(entry: KnownFault) -> bool:
    return entry.is_erratic or entry.unwritten


def _reads_stray_memory(entry: KnownFault) -> bool:
    """What is read there differs from process to process."""
    return entry.unwritten or (entry.is_erratic and entry.open_ended)


def _is_alike(host: str, target: Target) -> bool:
    """Whether a built-in reads the target's format, is a converter just if that is, and may share its code."""
    own = NAMED.get(bare(target.spec.name))
    if own and _lineage(own) != _lineage(NAMED[host]):
        return False
    return NAMED[host].format == target.info.format and (host in CONVERTERS) == bool(
        target.info.output_format
    )


def _lineage(builtin: Builtin) -> str:
    """LiteRT's kernels are TF Lite's."""
    return builtin.argument.partition("-")[0].replace("litert", "tflite")
