"""What a backend must offer, and the records that pass between it and the checker."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from circlecheck.oracle.errors import InputError

#: Spelt out, since a worker may have no package but NumPy.
FORMATS = ("tflite", "circle", "onnx")
PRECISIONS = ("float16", "bfloat16")
ACCUMULATORS = ("float32", *PRECISIONS)
ALGORITHMS = ("fft", "winograd")
BUDGET_TERMS = ("absolute", "relative", "steps")

#: An option that starts so sets a member of any backend, and does not reach its `configure`.
DECLARE = "declare."
_DECLARABLE: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(("name", "version", "precision", "accumulator"), str),
    "algorithms": lambda text: text.lower().replace(",", " ").split(),
    "max_jobs": int,
}

Status = Literal["ok", "unsupported", "crash", "timeout"]
#: A node that ran on the CPU: its position in the main graph, or in ONNX its name and its operator.
FallenNode = int | tuple[str, str]


@dataclass(frozen=True)
class BackendSpec:
    """How to start a backend. `timeout` is in seconds a case; a `memory_mb` of 0 lifts the memory cap."""

    name: str
    options: Mapping[str, str] = field(default_factory=dict)
    timeout: float = 30.0
    memory_mb: int = 4096
    #: Whether the backend's `defaults` come before `options`, so that it runs as its users get it.
    with_defaults: bool = False
    #: What the hardware takes, besides the `limits` that the backend declares.
    limits: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "options", dict(self.options))
        if not self.timeout > 0:
            raise InputError(f"the time limit is {self.timeout}; give a number of seconds above 0")
        if self.memory_mb < 0:
            raise InputError(f"the memory cap is {self.memory_mb}; give megabytes, or 0 for no cap")

    def __hash__(self) -> int:
        return hash(
            (self.name, frozenset(self.options.items()), self.timeout, self.memory_mb, self.with_defaults)
        )


@dataclass(frozen=True)
class BackendInfo:
    """What a backend declares about itself."""

    name: str
    format: str
    version: str = ""
    precision: str | None = None
    budgets: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    max_jobs: int | None = None
    has_accepts: bool = False
    has_load: bool = False
    baseline: str | None = None
    accumulator: str | None = None
    algorithms: tuple[str, ...] = ()
    defaults: Mapping[str, str] = field(default_factory=dict)
    remedies: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    has_run_file: bool = False
    #: What it writes, if it is a converter.
    output_format: str | None = None
    limits: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "algorithms", tuple(sorted(self.algorithms)))


class Call(NamedTuple):
    """One invocation of a loaded model, with inputs in the order of the signature's subgraph."""

    inputs: Sequence[np.ndarray]
    signature: str | None = None


@dataclass(frozen=True)
class Outcome:
    """What came of running a model: for `ok` one list of arrays per call, otherwise a message."""

    status: Status
    outputs: list[list[np.ndarray]] = field(default_factory=list)
    message: str = ""
    offloaded: bool | None = None
    #: What a converter made, once its target has read that.
    conversion: Any = None
    fell_back: Sequence[FallenNode] = ()


def describe(backend: Any, label: str) -> BackendInfo:
    """Read a backend's declarations; raises InputError where it breaks the contract."""

    def require(holds: object, remedy: str) -> None:
        if not holds:
            raise InputError(f"backend {label} breaks the contract: {remedy}")

    def member(name: str) -> Any:
        return getattr(backend, name, None)

    require(isinstance(member("name"), str) and member("name"), 'give it a name, such as name = "my-npu"')
    require(member("format") in FORMATS, f"its format is {member('format')!r}; use {_choices(FORMATS)}")
    output_format = member("output_format") if is_converter(backend) else None
    require(is_converter(backend) or callable(member("run")), "give it a method run(self, model, inputs)")
    require(
        output_format in FORMATS or not is_converter(backend),
        f"its output_format is {output_format!r}; use {_choices(FORMATS)}",
    )
    precision = None if member("precision") == "float32" else member("precision")
    require(precision in (None, *PRECISIONS), f"its precision is {precision!r}; use {_choices(PRECISIONS)}")
    accumulator, algorithms = member("accumulator"), member("algorithms") or ()
    require(
        accumulator in (None, *ACCUMULATORS),
        f"its accumulator is {accumulator!r}; use {_choices(ACCUMULATORS)}",
    )
    require(
        accumulator in (None, "float32", precision),
        f"its accumulator is {accumulator!r}; declare that precision too",
    )
    require(
        isinstance(algorithms, Collection) and all(name in ALGORITHMS for name in algorithms),
        f"its algorithms are {algorithms!r}; give a set of {_choices(ALGORITHMS)}",
    )
    jobs = member("max_jobs")
    require(jobs is None or (type(jobs) is int and jobs > 0), "max_jobs must be a whole number above 0")
    require(isinstance(member("baseline"), str | None), "baseline must be the name of another backend")
    budgets = member("budgets") or {}
    require(
        isinstance(budgets, Mapping) and all(map(_is_budget, budgets.values())),
        f'budgets must look like {{"TANH": {{"absolute": 1e-3}}}}, with terms {_choices(BUDGET_TERMS)} >= 0',
    )
    defaults, remedies = member("defaults") or {}, member("remedies") or {}
    require(are_options(defaults), 'defaults must be options, such as {"fast_math": "1"}')
    require(
        isinstance(remedies, Mapping)
        and all(isinstance(k, str) and are_options(v) for k, v in remedies.items()),
        'remedies must look like {"switching off fusion": {"fuse": "0"}}',
    )
    require(
        callable(member("configure")) or not (defaults or remedies),
        "defaults and remedies need a method configure(self, options)",
    )
    limits = member("limits") if isinstance(member("limits"), Mapping) else {}
    version = member("version")() if callable(member("version")) else member("version")
    return BackendInfo(
        name=backend.name,
        format=backend.format,
        version="" if version is None else str(version),
        precision=precision,
        budgets={
            _operator_name(op): {term: float(budget.get(term, 0)) for term in BUDGET_TERMS}
            for op, budget in budgets.items()
        },
        max_jobs=jobs,
        has_accepts=callable(member("accepts")),
        has_load=callable(member("load")),
        has_run_file=callable(member("run_file")),
        output_format=output_format,
        baseline=member("baseline"),
        accumulator=accumulator,
        algorithms=tuple(algorithms),
        defaults=dict(defaults),
        remedies={what: dict(options) for what, options in remedies.items()},
        limits=plain_data(limits),
    )


def plain_data(value: Any) -> Any:
    """Limits as JSON can carry them: sets and ranges become lists."""
    if isinstance(value, Mapping):
        return {str(key): plain_data(each) for key, each in value.items()}
    if isinstance(value, Collection) and not isinstance(value, str):
        return (
            sorted(map(plain_data, value), key=str) if isinstance(value, Set) else [*map(plain_data, value)]
        )
    return value.item() if isinstance(value, np.generic) else value


def own_options(options: Mapping[str, str]) -> dict[str, str]:
    """The options that are for a backend's `configure`."""
    return {key: value for key, value in options.items() if not key.startswith(DECLARE)}


def declare(backend: Any, options: Mapping[str, str]) -> None:
    """Set the members that options declare."""
    for key in options.keys() - own_options(options).keys():
        member = key.removeprefix(DECLARE)
        if member not in _DECLARABLE:
            raise InputError(f"{key} cannot be declared; choose from {_choices(list(_DECLARABLE))}")
        setattr(backend, member, _DECLARABLE[member](options[key]))


def is_converter(backend: Any) -> bool:
    return callable(getattr(backend, "convert", None)) and not callable(getattr(backend, "run", None))


def are_options(options: object) -> bool:
    return isinstance(options, Mapping) and all(isinstance(x, str) for pair in options.items() for x in pair)


def _operator_name(op: object) -> str:
    """Circle's names may be written in any case. ONNX's have a domain, and are taken as they are."""
    return str(op) if "." in str(op) else str(op).upper()


def _is_budget(budget: object) -> bool:
    return isinstance(budget, Mapping) and all(
        term in BUDGET_TERMS and isinstance(size, int | float | np.floating) and 0 <= size < math.inf
        for term, size in budget.items()
    )


def _choices(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:-1])) + f" or {names[-1]!r}"
