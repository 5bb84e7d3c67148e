"""``circlecheck ledger``."""

from __future__ import annotations

import argparse
import re
import sys
from pathlib import Path

from circlecheck.cli import arguments


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    listing = actions.add_parser("list", help="print the known faults")
    listing.add_argument("--backend", metavar="B", help="only this backend's")
    arguments.add_ledger(listing)
    check = actions.add_parser("check", help="run the reproducers, and report entries that no longer hold")
    arguments.add_backends(check, timeout=10)
    arguments.add_ledger(check)
    catalogue = actions.add_parser(
        "catalogue", help="write each fault as a finding with its repro.py, and an index"
    )
    catalogue.add_argument("--out", type=Path, required=True, metavar="DIR")
    only = catalogue.add_mutually_exclusive_group()
    only.add_argument(
        "--id", action=arguments.Names, metavar="FAULT", help="only these faults, with no index"
    )
    only.add_argument("--index", action="store_true", help="only the index, which needs no backend")
    arguments.add_ledger(catalogue)
    add = actions.add_parser("add", help="make an entry of a finding, after checking that it explains it")
    add.add_argument("finding", type=Path, metavar="FINDING")
    add.add_argument(
        "--to", type=Path, required=True, metavar="FILE", help="a ledger, or a folder of one-entry ledgers"
    )
    add.add_argument("--id", required=True, help="a short name, such as litert-rsqrt-of-zero")
    add.add_argument("--reason", required=True, help="what goes wrong, and why")
    add.add_argument("--ops", action=arguments.Names, metavar="ADD|SUB,*", help="default: the finding's")
    add.add_argument(
        "--symptom", action=arguments.Names, metavar="values,shape", help="default: the finding's"
    )
    add.add_argument(
        "--when", metavar="EXPR", help="a condition on the node (default: what shrinking has shown)"
    )
    add.add_argument(
        "--where",
        metavar="EXPR",
        help="a mask that every wrong element must lie in (default: the wrong value)",
    )
    arguments.add_backends(add, default="the finding's", timeout=10)


def execute(args: argparse.Namespace) -> int:
    return {"list": _list, "check": _check, "catalogue": _catalogue, "add": _add}[args.action](args)


def _list(args: argparse.Namespace) -> int:
    from circlecheck.ledger.harms import rank

    for entry in sorted(arguments.load_ledger(args).entries, key=lambda entry: rank(entry.harm)):
        if args.backend is None or args.backend in entry.backends:
            print(f"{entry.id} ({', '.join(entry.backends)}), harm: {entry.harm}\n  {entry.reason}")
    return 0


def _check(args: argparse.Namespace) -> int:
    from circlecheck.findings.ledger_tools.verification import reproduce
    from circlecheck.targets.live import LiveTargets

    ledger, stale = arguments.load_ledger(args), 0
    with LiveTargets(arguments.backend_specs(args), args.rounding) as targets:
        for label, target in targets.by_label.items():
            entries = ledger.of(target.info).entries
            problems = [(entry, problem) for entry in entries if (problem := reproduce(entry, target)[1])]
            print(f"{label}: {len(entries) - len(problems)} of {len(entries)} entries hold")
            for entry, problem in problems:
                print(f"  {entry.id} {problem}")
            stale += len(problems)
    return int(stale > 0)


def _catalogue(args: argparse.Namespace) -> int:
    from circlecheck.findings.ledger_tools.catalogue import index_of, write_folders
    from circlecheck.oracle.errors import InputError
    from circlecheck.oracle.files import write_file

    entries = arguments.load_ledger(args).entries
    if args.id:
        if unknown := set(args.id) - {entry.id for entry in entries}:
            raise InputError(
                f"the ledger has no entry {min(unknown)!r}; `circlecheck ledger list` shows them"
            )
        entries = [entry for entry in entries if entry.id in args.id]
    else:
        write_file(args.out / "README.md", index_of(entries))
    if args.index:
        return 0
    missing = write_folders(entries, args.out)
    print(f"Wrote {len(entries) - len(missing)} of {len(entries)} faults to {args.out}")
    for entry in missing:
        print(f"  {entry.id} shows on no installed backend")
    return int(bool(missing))


def _add(args: argparse.Namespace) -> int:
    from circlecheck.findings.folder import load_case
    from circlecheck.findings.ledger_tools import writing
    from circlecheck.findings.ledger_tools.verification import reproduce
    from circlecheck.ledger.files import parse_entry, read_entries
    from circlecheck.ledger.spelling import check_spelling
    from circlecheck.oracle.errors import InputError
    from circlecheck.targets.live import LiveTargets

    if not re.fullmatch(r"[\w-]+", args.id):
        raise InputError(f"--id {args.id!r} may hold only letters, digits, - and _")
    ledger = args.to / args.id / "ledger.toml" if args.to.is_dir() else args.to
    if ledger.exists() and any(entry.id == args.id for entry in read_entries(ledger)):
        raise InputError(f"{ledger} already has an entry {args.id}; edit it there, or choose another --id")
    table = writing.draft_entry(args.finding)
    table.id, table.reason, table.where = args.id, args.reason, args.where or ""
    table.ops = list(args.ops) if args.ops else table.ops
    table.symptom = list(args.symptom) if args.symptom else table.symptom
    table.when = table.when if args.when is None else args.when
    check_spelling(parse_entry(table, ledger))
    affected: list[str] = []
    specs = arguments.backend_specs(args) if args.backend else [load_case(args.finding)[1].backend.to_spec()]
    with LiveTargets(specs, args.rounding) as targets:
        for label, target in targets.by_label.items():
            if not affected and args.where is None:
                writing.narrow(table, target)
            problem = reproduce(parse_entry(table, ledger), target)[1]
            print(f"{label}: {problem or 'reproduces'}".replace("no longer reproduces", "not affected"))
            if problem is None:
                affected.append(target.info.name)
    table.backends = affected
    if not affected:
        raise InputError(
            "the entry explains the finding on no backend; mend --ops, --symptom, --when or --where"
        )
    folder = ledger.parent if args.to.is_dir() else writing.reproducer_folder(ledger, args.id)
    # A folder of ledgers is shared among machines, whose CPUs may err by other amounts.
    writing.append_entry(ledger, table, folder, with_results=not args.to.is_dir())
    print(f"Added {args.id} to {ledger}, when {table.when or 'always'}, where {table.where or 'anywhere'}")
    if warning := writing.breadth_warning(table):
        print(f"circlecheck: warning: {warning}", file=sys.stderr)
    return 0
