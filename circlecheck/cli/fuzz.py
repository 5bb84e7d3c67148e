"""``circlecheck fuzz``."""

from __future__ import annotations

import argparse
import contextlib
import secrets
import shlex
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from circlecheck.cli import arguments
from circlecheck.summary.status import ExitStatus

if TYPE_CHECKING:
    from circlecheck.backends import BackendSpec
    from circlecheck.campaign.state import State
    from circlecheck.findings.folder import Finding

_DEFAULT_CASES, _DEFAULT_TIMEOUT = 1000, 10


def configure(parser: argparse.ArgumentParser) -> None:
    arguments.add_backends(parser, timeout=_DEFAULT_TIMEOUT)
    add = parser.add_argument
    add(
        "--cases",
        type=arguments.positive,
        metavar="N",
        help=f"default: {_DEFAULT_CASES}, unless --time is given",
    )
    add("--time", type=arguments.duration, metavar="90s|10m|8h", help="stop after this long")
    add("--seed", type=int, metavar="S", help="default: a new one, which is printed")
    arguments.add_operators(parser)
    add(
        "--dtypes",
        action=arguments.Names,
        metavar="float32,int8",
        help="only these; qint8 is quantized int8 alone",
    )
    add(
        "--max-ops",
        type=arguments.positive,
        metavar="N",
        help="operators in a graph (default: 5, now and then 12)",
    )
    add(
        "--calls",
        type=arguments.positive,
        metavar="N",
        help="call each loaded graph on up to N sets of data; for backends that load slowly (default: 1)",
    )
    arguments.add_sizes(parser)
    add(
        "--like",
        type=Path,
        metavar="MODEL",
        help="draw the operators, types, options and sizes of this model",
    )
    add(
        "--jobs",
        type=arguments.positive,
        default=1,
        metavar="N",
        help="processes to run cases in (default: 1)",
    )
    add("--scheduler", metavar="ADDRESS", help="run on the Dask cluster with this scheduler")
    add(
        "--resume",
        action="store_true",
        help="go on with the campaign in --out; --cases and --time are totals",
    )
    arguments.add_ledger(parser)
    arguments.add_results(parser)


def execute(args: argparse.Namespace) -> int:
    from circlecheck.campaign.coordinator import run_campaign
    from circlecheck.cli.console import finish

    state = _state(args)
    with _interruption() as interrupted, _progress(state) as progress:
        run_campaign(
            state, jobs=args.jobs, scheduler=args.scheduler, progress=progress, interrupted=interrupted
        )
    status = finish(state.summary, args)
    if interrupted():
        print(
            f"circlecheck: interrupted; go on with `circlecheck fuzz --resume --out {shlex.quote(str(args.out))}`",
            file=sys.stderr,
        )
        return ExitStatus.INTERRUPTED
    return status


def _state(args: argparse.Namespace) -> State:
    """The campaign to resume, or a new one."""
    from msgspec import structs

    from circlecheck.campaign.state import State
    from circlecheck.oracle.errors import InputError
    from circlecheck.pipeline.config import Config

    notes: list[str] = []
    like = _take_after(args, notes) if args.like else None
    given: dict[str, Any] = _given_options(args) | ({"like": like} if like else {})
    state = State.latest(args.out, args.seed) if args.resume else None
    if state is None:
        # With --resume and a seed the command says all that matters, so it also serves for the first start.
        if args.resume and args.seed is None:
            raise InputError(f"{args.out} holds no campaign to resume; check --out, or leave out --resume")
        specs = arguments.backend_specs(args, given.get("dialect"))
        config = Config(specs, secrets.randbelow(10**6), dialect=None, backends_named=bool(args.backend))
        state = State(structs.replace(config, **given), args.out, cases=_DEFAULT_CASES)
    for name, value in given.items():
        if _by_name(value) != _by_name(getattr(state.config, name)):
            raise InputError(
                f"the campaign in {args.out} was started with other {name}; leave that option out"
            )
    state.config = structs.replace(
        state.config, backends=tuple(_resumed(spec, args) for spec in state.config.backends)
    )
    state.summary.add_notes(notes)
    state.summary.fail_on = args.fail_on
    if args.cases or args.time:
        state.cases, state.seconds = args.cases, args.time
    return state


def _take_after(args: argparse.Namespace, notes: list[str]) -> dict[str, Any]:
    """Fill in the options that ``--like`` implies, and give its limits."""
    from circlecheck.files.models import open_model
    from circlecheck.oracle.errors import InputError
    from circlecheck.strategies.likeness import likeness_of

    model = open_model(args.like)[0]
    if args.dialect not in (None, model.dialect):
        raise InputError(f"{args.like} has {model.dialect} operators; leave out --dialect")
    likeness = likeness_of(model)
    args.dialect, args.ops, args.opset = model.dialect, args.ops or likeness.ops, args.opset or likeness.opset
    if likeness.left_out:
        notes.append(f"Of {args.like.name}, these are not generated: {', '.join(likeness.left_out)}.")
    return likeness.limits


def _resumed(spec: BackendSpec, args: argparse.Namespace) -> BackendSpec:
    """A campaign's backend with the limits that are given now. Its options may not change."""
    from circlecheck.oracle.errors import InputError

    if args.backend_option and args.resume:
        asked = arguments.backend_specs(
            argparse.Namespace(**vars(args) | {"backend": args.backend or [spec.name]})
        )
        if any(each.name == spec.name and each.options != spec.options for each in asked):
            raise InputError(
                f"the campaign in {args.out} was started with other options for {spec.name}; leave them out"
            )
    if args.limits and arguments.read_limits(args.limits) != spec.limits:
        raise InputError(f"the campaign in {args.out} was started with other limits; leave that option out")
    timeout = spec.timeout if args.timeout == _DEFAULT_TIMEOUT else args.timeout
    memory_mb = spec.memory_mb if args.memory == arguments.DEFAULT_MEMORY_MB else args.memory
    return replace(spec, timeout=timeout, memory_mb=memory_mb)


def _given_options(args: argparse.Namespace) -> dict[str, Any]:
    """The fields of the campaign's configuration that the command line sets."""
    from circlecheck.oracle.ops.registry import find_op
    from circlecheck.strategies.dialects import chosen_dialect
    from circlecheck.strategies.kinds import type_named
    from circlecheck.strategies.plan import select_recipes

    dialect = chosen_dialect(args.ops, args.dialect, args.opset)
    if dialect:
        select_recipes(args.ops, args.dtypes, dialect, args.opset)  # refuses bad ones before a backend starts
    given = {
        "backends": arguments.backend_specs(args) if args.backend else None,
        "seed": args.seed,
        "dialect": dialect,
        "opset": args.opset,
        "ops": args.ops and tuple(sorted({find_op(name, dialect or "circle").name for name in args.ops})),
        "dtypes": args.dtypes and tuple(sorted({type_named(name) for name in args.dtypes})),
        "max_ops": args.max_ops,
        "calls": args.calls,
        "sizes": args.sizes,
        "built_in_ledger": False if args.no_ledger else None,
        "ledgers": tuple(str(path.resolve()) for path in args.ledger) or None,
        "rounding": args.rounding,
    }
    return {name: value for name, value in given.items() if value is not None}


def _by_name(value: Any) -> Any:
    """An option's value, with backends reduced to their names."""
    return [getattr(each, "name", each) for each in value] if isinstance(value, tuple) else value


@contextlib.contextmanager
def _interruption() -> Iterator[Callable[[], bool]]:
    """The first Ctrl-C or SIGTERM ends the campaign after the case in hand; the second ends it at once."""
    asked = threading.Event()

    def handle(number: int, frame: object) -> None:
        if asked.is_set():
            raise KeyboardInterrupt
        asked.set()

    signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, handle) for number in signals}
    try:
        yield asked.is_set
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def _progress(state: State) -> Iterator[Callable[[list[Finding]], None]]:
    from tqdm import tqdm

    from circlecheck.findings.text import title

    summary = state.summary
    tqdm.monitor_interval = 0  # no thread: jobs are forked
    with tqdm(
        total=state.cases, initial=summary.cases, unit=" cases", disable=None, leave=False, delay=0.01
    ) as bar:

        def update(new_findings: list[Finding]) -> None:
            if bar.disable:
                return
            for finding in new_findings:
                bar.write(f"found {title(finding.record)}", file=sys.stderr)
            left = {"left": f"{max(0, state.seconds - summary.seconds):.0f}s"} if state.seconds else {}
            bar.set_postfix({"findings": len(summary.findings), **left}, refresh=False)
            bar.update(summary.cases - bar.n)

        yield update
