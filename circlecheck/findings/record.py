"""finding.json: all that is known of one finding."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct, field

from circlecheck import __version__
from circlecheck.backends import BackendSpec
from circlecheck.judging.verdicts import Verdict
from circlecheck.ledger.harms import Harm
from circlecheck.targets.target import Rounding

FORMAT_VERSION = 1
#: The need of a crash or a hang that does not happen in a fresh process.
USED_PROCESS = "a used process"
Blame = Literal["operator", "optimiser", "process"]


class BackendRecord(Struct):
    name: str
    version: str
    #: What ``--backend`` was given.
    spec: str
    options: dict[str, str]

    def to_spec(self) -> BackendSpec:
        return BackendSpec(self.spec, self.options)


class CallRecord(Struct):
    """One call, with the number of its arrays in the .npz files."""

    signature: str | None
    inputs: int
    outputs: int


class ArrayTypes(Struct):
    """The NumPy types of the arrays, since an .npz cannot name bfloat16."""

    inputs: list[str] = []
    outputs: list[str] = []


class EarlierCase(Struct):
    """A model that the process has to run first, so many times in a row."""

    model: str
    inputs: str
    calls: list[CallRecord]
    times: int = 1


class ConvertedPorts(Struct):
    """For each input of a converted model, and each output of the original: its partner's position, and the order
    of the original's axes in the converted one. ``None`` if they could not be paired."""

    inputs: list[tuple[int, tuple[int, ...] | None]] | None = None
    outputs: list[tuple[int, tuple[int, ...] | None]] | None = None


class Unshrunk(Struct):
    """What was unusual about a failure before it was shrunk."""

    traits: list[str] = []
    types: list[str] = []


class Origin(Struct, omit_defaults=True):
    """Where a failure was met: in a campaign's case, in a pack's entry, or at nodes of a user's model."""

    seed: int | None = None
    case: int | None = None
    entry: str | None = None
    node: list[str] | None = None
    index: int | None = None
    unshrunk: Unshrunk | None = None


class FindingRecord(Struct, kw_only=True):
    format_version: int = FORMAT_VERSION
    circlecheck: str = __version__
    name: str = ""
    cause: str = ""
    backend: BackendRecord
    rounding: Rounding = None
    verdict: Verdict
    symptom: str
    message: str
    ops: list[str]
    #: Whether one of the operators feeds another.
    chained: bool = True
    dtype: str
    guilty_node: int
    blame: Blame
    statistical: bool = False
    by_spread: bool = False
    #: The model's file in the folder, and its text.
    model: str
    graph: str
    #: For a backend that reads ONNX, the text of the very file that it was given.
    onnx: str = ""
    #: For a converter, the text of what it made.
    converted: str = ""
    converted_ports: ConvertedPorts | None = None
    calls: list[CallRecord]
    types: ArrayTypes = field(default_factory=ArrayTypes)
    earlier: list[EarlierCase] = []
    needs: list[str] = []
    needs_in_words: list[str] = []
    #: ``None`` in a finding from before there were ranks.
    harm: Harm | None = None
    traits: list[str] = []
    #: Related operators that fail alike when they are put in its operator's place.
    siblings: list[str] = []
    shrunk: bool = True
    #: Whether every rerun failed alike; ``None`` if there was none.
    stable: bool | None = None
    origin: Origin = field(default_factory=Origin)
    #: What is known of the fault in words, such as a ledger's reason.
    reason: str = ""
    #: Which pass or setting is to blame, in words, and the backend's options under which the case passes.
    remedy: str = ""
    remedy_options: dict[str, str] = {}
    #: How often its group was met, and in which other operators. Only a summary keeps these up to date.
    hits: int = 1
    also_in: list[list[str]] = []

    @property
    def harm_class(self) -> Harm:
        return self.harm or ("wrong" if self.verdict == "mismatch" else "crash")
