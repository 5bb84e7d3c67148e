"""The command line. A command is a module with ``configure(parser)`` and ``execute(args) -> int``."""

from __future__ import annotations

import argparse
import atexit
import contextlib
import ctypes
import gc
import importlib
import os
import platform
import sys
from collections.abc import Iterator, Sequence
from typing import NoReturn

from circlecheck import __version__
from circlecheck.summary.status import BUG, ExitStatus, place_of

COMMANDS = {
    "fuzz": "check backends on random graphs, and shrink what fails",
    "run": "check backends on a model of yours, end to end and step by step",
    "compare": "tell whether a converted, optimised or quantized model still computes the same",
    "eval": "write a model's reference outputs with their acceptance intervals",
    "judge": "judge outputs that were made anywhere: a board, a simulator",
    "replay": "run a finding again",
    "suite": "run the conformance suites on a backend",
    "export": "write models, inputs and intervals for a device with no Python",
    "report": "write a run's results as JSON, JUnit XML, Markdown and HTML",
    "ledger": "list, add and verify known faults",
    "transform": "change a model's precision, or pin its shapes and values",
    "show": "print a model as text",
    "ops": "list the operators",
    "backends": "list the backends",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(ExitStatus.BAD_USAGE, f"circlecheck: {message}; see `{self.prog} --help`\n")


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    parser = _Parser(
        prog="circlecheck",
        description="Tells whether a neural-network runtime computes the right answer.",
        epilog="Exit status: 0 nothing new found, 1 findings, 2 bad usage or input, 3 too little could be judged.",
    )
    parser.add_argument("--version", action="version", version=f"circlecheck {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    parsers = {
        name: commands.add_parser(name, help=text, description=text) for name, text in COMMANDS.items()
    }
    if not arguments or arguments[0] not in COMMANDS:
        parser.parse_args(arguments)
    if arguments[0] in ("fuzz", "suite"):
        # On tiny tensors BLAS threads only spin; the parallelism is across cases.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    elif arguments[0] in ("run", "compare", "eval", "judge", "export"):
        _keep_freed_memory()
        atexit.register(gc.freeze)  # or the collector would scan all modules once more
    # Idle BLAS threads sleep at once, and leave the cores to the backends.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    try:
        with _collecting_seldom():
            return _dispatch(parser, parsers[arguments[0]], arguments)
    except KeyboardInterrupt:
        print("circlecheck: interrupted", file=sys.stderr)
        return ExitStatus.INTERRUPTED
    except BrokenPipeError:
        # The reader has gone, as `head` does; keep Python from complaining at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return ExitStatus.CLOSED_PIPE


def _keep_freed_memory() -> None:
    """glibc hands each large array back to the kernel, whose clearing of new pages then takes a third of the time."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max, arena_max = -1, -4, -8
        for option, value in (trim_threshold, 2**30), (mmap_max, 0), (arena_max, 1):
            ctypes.CDLL(None).mallopt(option, value)


@contextlib.contextmanager
def _collecting_seldom() -> Iterator[None]:
    """The garbage collector would scan the imported modules, and a campaign's batch of cases, over and over."""
    previous = gc.get_threshold()
    gc.set_threshold(50_000)
    try:
        yield
    finally:
        gc.set_threshold(*previous)


def _dispatch(parser: argparse.ArgumentParser, own: argparse.ArgumentParser, arguments: list[str]) -> int:
    """Only the chosen command's module is loaded, so that ``--help`` is quick."""
    command = importlib.import_module(f"{__name__}.{arguments[0]}")
    command.configure(own)
    args = parser.parse_args(arguments)
    from circlecheck.oracle.errors import CirclecheckError

    try:
        status = command.execute(args)
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        raise
    except (CirclecheckError, OSError) as error:
        cause = " ".join(str(error).split())
    except MemoryError:
        cause = "out of memory; try a smaller model or smaller inputs"
    except Exception as error:
        print(f"circlecheck: {BUG}: {place_of(error)} ({' '.join(str(error).split())})", file=sys.stderr)
        return ExitStatus.UNJUDGED
    print(f"circlecheck: {cause}", file=sys.stderr)
    return ExitStatus.BAD_USAGE
