"""The pytest plugin: the ``circlecheck_backend`` fixture, its options, findings and a summary.

It loads in every pytest run beside the package, so it imports the rest only when the fixture is used.
"""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from circlecheck.checker import Checker
    from circlecheck.pipeline.config import Config
    from circlecheck.summary.summary import Summary

FIXTURE = "circlecheck_backend"
#: Marks a test that generates the operators of one dialect.
DIALECT_MARK = "circlecheck_dialect"
#: What to check. ``circlecheck suite`` puts it here; otherwise it is made from the options.
CONFIG = pytest.StashKey["Config"]()
_CHECKERS = pytest.StashKey[dict[str, "Checker"]]()
_SUMMARY = pytest.StashKey["Summary"]()
_STARTED = pytest.StashKey[float]()


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("circlecheck").addoption
    add(
        "--circlecheck-backend",
        "--circlecheck-converter",
        action="append",
        dest="circlecheck_backends",
        metavar="B",
        help="a backend to check; repeatable. --backend is the same, unless the project has such an option",
    )
    add(
        "--circlecheck-option",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="for the backends' configure()",
    )
    add("--circlecheck-timeout", type=float, default=30.0, metavar="SECONDS", help="limit for one run")
    add("--circlecheck-ledger", action="append", default=[], metavar="FILE", help="a ledger of your own")
    add(
        "--circlecheck-no-ledger", action="store_true", help="fail on the known faults of public runtimes too"
    )
    add(
        "--circlecheck-rounding",
        choices=("single", "double"),
        help="demand this bit-exact fixed-point result",
    )
    add(
        "--circlecheck-dialect",
        choices=("circle", "onnx"),
        help="run the conformance properties of this dialect alone",
    )
    add("--circlecheck-out", default="circlecheck-out", metavar="DIR", help="for findings and summary.json")
    parser.addini("circlecheck_backends", "the backends to check where no option names any", type="args")


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(parser: pytest.Parser, args: list[str]) -> Generator[None, None, None]:
    """Take ``--backend`` or ``--converter`` if it is given and, with conftest.py loaded, nobody else does."""
    yield
    unknown = {word.partition("=")[0] for word in parser.parse_known_and_unknown_args(args)[1]}
    for flag in sorted(unknown & {"--backend", "--converter"}):
        parser.getgroup("circlecheck").addoption(flag, action="append", dest="circlecheck_backends")


def pytest_configure(config: pytest.Config) -> None:
    config.stash[_CHECKERS], config.stash[_STARTED] = {}, time.monotonic()
    config.addinivalue_line("markers", f"{DIALECT_MARK}(name): run on the backends that get this dialect")


def _run_config(config: pytest.Config) -> Config:
    from circlecheck.backends import DEFAULT_BACKENDS, BackendSpec
    from circlecheck.oracle.errors import InputError
    from circlecheck.pipeline.config import Config

    if CONFIG not in config.stash:
        option = config.getoption
        names = option("circlecheck_backends") or config.getini("circlecheck_backends") or DEFAULT_BACKENDS
        options = dict(text.partition("=")[::2] for text in option("circlecheck_option"))
        try:
            specs = [
                BackendSpec(name, options, option("circlecheck_timeout")) for name in dict.fromkeys(names)
            ]
        except InputError as error:
            pytest.exit(f"circlecheck: {error}", returncode=2)
        config.stash[CONFIG] = Config(
            tuple(specs),
            built_in_ledger=not option("circlecheck_no_ledger"),
            ledgers=tuple(option("circlecheck_ledger")),
            rounding=option("circlecheck_rounding"),
            dialect=option("circlecheck_dialect"),
            backends_named=bool(option("circlecheck_backends")),
        )
    return config.stash[CONFIG]


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    marks = metafunc.definition.iter_markers("parametrize")
    if FIXTURE in metafunc.fixturenames and not any(FIXTURE in mark.args[0] for mark in marks if mark.args):
        run, mark = _run_config(metafunc.config), metafunc.definition.get_closest_marker(DIALECT_MARK)
        names = [spec.name for spec in run.backends if not mark or _may_get(run, spec.name, *mark.args)]
        metafunc.parametrize(FIXTURE, names, indirect=True, scope="session")


def _may_get(run: Config, backend: str, dialect: str) -> bool:
    """Where no dialect is chosen, every backend gets Circle, and one whose default is ONNX gets that too."""
    from circlecheck.backends.registry import may_read_onnx

    if dialect == "onnx" and not may_read_onnx(backend):
        return False
    return run.dialect is None or run.dialect_for(backend) == dialect


def _skip_other_dialect(item: pytest.Item, checker: Checker) -> None:
    """The part of ``_may_get`` that needs the started backend."""
    from circlecheck.pipeline.dialects import default_dialect, reads_onnx

    run, mark = _run_config(item.config), item.get_closest_marker(DIALECT_MARK)
    if mark and mark.args == ("onnx",):
        if not reads_onnx(checker._target):
            pytest.skip("the backend does not read ONNX")
        if run.dialect is None and default_dialect(checker._target, run) != "onnx":
            pytest.skip("the backend's default is Circle; ask with --circlecheck-dialect onnx")


@pytest.fixture(scope="session")
def circlecheck_backend(request: pytest.FixtureRequest) -> Checker:
    """A ``circlecheck.Checker`` for each chosen backend."""
    from circlecheck.checker import Checker
    from circlecheck.oracle.errors import InputError

    name, run = request.param, _run_config(request.config)
    checkers = request.config.stash[_CHECKERS]
    if name not in checkers:
        # A test may name a backend of its own, which then gets the options of the first.
        spec = next((spec for spec in run.backends if spec.name == name), run.backends[0])
        try:
            checkers[name] = Checker(
                name,
                options=spec.options,
                limits=spec.limits,
                timeout=spec.timeout,
                ledgers=run.ledgers,
                known_faults=run.built_in_ledger,
                rounding=run.rounding,
                memory_mb=spec.memory_mb,
                opset=run.opset,
            )
        except InputError as error:
            if run.backends_named:
                pytest.exit(f"circlecheck: {error}", returncode=2)
            pytest.skip(str(error))
        checkers[name]._summary.fail_on = run.fail_on
    return checkers[name]


class _Counts:
    """A checker's verdicts, ledger entries and findings, each with how often it has been met."""

    def __init__(self, checker: Checker) -> None:
        tally = checker.summary.backends[checker.name]
        self.verdicts, self.known = Counter(tally.verdicts), Counter(tally.known)
        self.findings = Counter({record.name: record.hits for record in checker.findings})


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Iterator[None]:
    """Write a test's findings. A known fault makes it an expected failure, and nothing judged a skip."""
    checker: Checker | None = getattr(item, "funcargs", {}).get(FIXTURE)
    if checker is None:
        return (yield)
    from circlecheck.findings.text import describe

    _skip_other_dialect(item, checker)
    before, out = _Counts(checker), item.config.getoption("circlecheck_out")
    try:
        result = yield
    except (Exception, pytest.fail.Exception) as error:
        met = _Counts(checker).findings - before.findings
        for folder, record in zip(checker.save_findings(out), checker.findings, strict=True):
            if record.name in met:
                error.add_note("\n" + describe(str(folder), record))
        raise
    finally:
        checker.save_findings(out)
    after = _Counts(checker)
    if known := after.known - before.known:
        reasons = checker.summary.known
        pytest.xfail("; ".join(f"{name}: {reasons[name]}" for name in known))
    verdicts = after.verdicts - before.verdicts
    if verdicts and verdicts.keys() <= {"unsupported", "undetermined"}:
        pytest.skip("nothing was judged: " + ", ".join(f"{n} {verdict}" for verdict, n in verdicts.items()))
    return result


def _summary(config: pytest.Config) -> Summary:
    from circlecheck.summary.summary import Summary

    return config.stash.setdefault(_SUMMARY, Summary(command="suite"))


def pytest_sessionfinish(session: pytest.Session) -> None:
    config = session.config
    for checker in config.stash[_CHECKERS].values():
        _summary(config).merge(checker.summary)
        _summary(config).backends[checker.name].required = _run_config(config).backends_named
        checker.close()
    if _SUMMARY not in config.stash:
        return
    import msgspec

    summary = config.stash[_SUMMARY]
    if hasattr(config, "workeroutput"):
        config.workeroutput["circlecheck"] = msgspec.to_builtins(summary)
        return
    summary.seconds = time.monotonic() - config.stash[_STARTED]
    summary.save(Path(config.getoption("circlecheck_out")))
    if session.exitstatus == pytest.ExitCode.OK and _never_judged(summary):
        from circlecheck.summary.status import ExitStatus

        session.exitstatus = ExitStatus.UNJUDGED


def _never_judged(summary: Summary) -> list[str]:
    """The named backends that were tried, and on which not one case could be judged."""
    return [
        label
        for label, tally in summary.backends.items()
        if tally.lost
        or (tally.required and not tally.judged_cases and (tally.unjudged_cases or tally.refused_in_probe))
    ]


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any) -> None:
    """Under pytest-xdist, fold each worker's counts into the one summary."""
    if data := getattr(node, "workeroutput", {}).get("circlecheck"):
        import msgspec

        summary = _summary(node.config)
        summary.merge(msgspec.convert(data, type(summary)))


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    if _SUMMARY in config.stash and config.stash[_SUMMARY].backends:
        from circlecheck.reporting.console import verdict_table

        terminalreporter.section("circlecheck")
        terminalreporter.line(verdict_table(config.stash[_SUMMARY]))
        for label in _never_judged(config.stash[_SUMMARY]):
            terminalreporter.line(f"Nothing could be judged on {label}.", red=True)
