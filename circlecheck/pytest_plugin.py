"""The pytest plugin: the ``circlecheck_backend`` fixture, its options, findings and a summary.

It loads in every pytest run beside the package, so it imports the rest only when the fixture is used.
"""

from __future__ import annotations

import time
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from circlecheck.checker import Checker
    from circlecheck.summary.summary import Summary

FIXTURE = "circlecheck_backend"
_CHECKERS = pytest.StashKey[dict[str, "Checker"]]()
_SUMMARY = pytest.StashKey["Summary"]()
_STARTED = pytest.StashKey[float]()


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("circlecheck").addoption
    add(
        "--circlecheck-backend",
        action="append",
        dest="circlecheck_backends",
        metavar="B",
        help="a backend to check; repeatable",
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
    add("--circlecheck-out", default="circlecheck-out", metavar="DIR", help="for findings and summary.json")
    parser.addini("circlecheck_backends", "the backends to check where no option names any", type="args")


def offer_short_option(parser: pytest.Parser) -> None:
    """Add ``--backend``, unless the project or another plugin has an option of that name."""
    groups = [parser._anonymous, *parser._groups]
    if not any("--backend" in option.names() for group in groups for option in group.options):
        parser.getgroup("circlecheck").addoption(
            "--backend",
            action="append",
            dest="circlecheck_backends",
            metavar="B",
            help="short for --circlecheck-backend",
        )


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(parser: pytest.Parser) -> Generator[None, None, None]:
    yield
    offer_short_option(parser)


def pytest_configure(config: pytest.Config) -> None:
    config.stash[_CHECKERS], config.stash[_STARTED] = {}, time.monotonic()


def backend_names(config: pytest.Config) -> list[str]:
    from circlecheck.backends import DEFAULT_BACKENDS

    chosen = (
        config.getoption("circlecheck_backends") or config.getini("circlecheck_backends") or DEFAULT_BACKENDS
    )
    return list(dict.fromkeys(chosen))


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    marks = metafunc.definition.iter_markers("parametrize")
    if FIXTURE in metafunc.fixturenames and not any(FIXTURE in mark.args[0] for mark in marks if mark.args):
        metafunc.parametrize(FIXTURE, backend_names(metafunc.config), indirect=True, scope="session")


@pytest.fixture(scope="session")
def circlecheck_backend(request: pytest.FixtureRequest) -> Checker:
    """A ``circlecheck.Checker`` for each chosen backend."""
    from circlecheck.checker import Checker
    from circlecheck.oracle.errors import InputError

    name, option = request.param, request.config.getoption
    checkers = request.config.stash[_CHECKERS]
    if name not in checkers:
        try:
            checkers[name] = Checker(
                name,
                options=dict(text.partition("=")[::2] for text in option("circlecheck_option")),
                timeout=option("circlecheck_timeout"),
                ledgers=option("circlecheck_ledger"),
                known_faults=not option("circlecheck_no_ledger"),
                rounding=option("circlecheck_rounding"),
            )
        except InputError as error:
            if option("circlecheck_backends"):
                pytest.exit(f"circlecheck: {error}", returncode=2)
            pytest.skip(str(error))
    return checkers[name]


def _summary(config: pytest.Config) -> Summary:
    from circlecheck.summary.summary import Summary

    return config.stash.setdefault(_SUMMARY, Summary("suite"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Iterator[None]:
    """A new fault is written up once the test has ended, and a known one makes it an expected failure."""
    checker = getattr(item, "funcargs", {}).get(FIXTURE)
    if checker is None:
        return (yield)
    checker._known, checker._fault = {}, None
    try:
        result = yield
    except BaseException as error:
        if isinstance(error, Exception) and (finding := checker._take_finding()):
            from circlecheck.findings.folder import describe

            folder = str(finding.save(Path(item.config.getoption("circlecheck_out"))))
            _summary(item.config).findings[folder] = finding.record
            error.add_note("\n" + describe(folder, finding.record))
        raise
    finally:
        _summary(item.config).known.update(checker._known)
    if checker._known:
        pytest.xfail("; ".join(f"{name}: {reason}" for name, reason in checker._known.items()))
    return result


def pytest_sessionfinish(session: pytest.Session) -> None:
    config = session.config
    for checker in config.stash[_CHECKERS].values():
        summary = _summary(config)
        summary.describe_backend(checker.name, checker._runner.info)
        summary.tallies[checker.name].add(checker._tally)
        summary.cases += checker._tally.verdicts.total()
        summary.operators += checker._operators
        refusals = {str(recipe): why for recipe, why in checker._supports.refusals.items() if why}
        summary.note_refusals(checker.name, refusals)
        checker.close()
    if _SUMMARY not in config.stash:
        return
    summary = config.stash[_SUMMARY]
    if hasattr(config, "workeroutput"):
        config.workeroutput["circlecheck"] = summary.to_json()
    else:
        summary.seconds = time.monotonic() - config.stash[_STARTED]
        summary.save(Path(config.getoption("circlecheck_out")))


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any) -> None:
    """Under pytest-xdist, fold each worker's counts into the one summary."""
    if data := getattr(node, "workeroutput", {}).get("circlecheck"):
        summary = _summary(node.config)
        summary.add(summary.from_json(data))


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    if _SUMMARY in config.stash and config.stash[_SUMMARY].tallies:
        from circlecheck.cli.console import verdict_table

        terminalreporter.section("circlecheck")
        terminalreporter.line(verdict_table(config.stash[_SUMMARY]))
