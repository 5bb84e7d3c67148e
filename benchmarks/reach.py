"""How many planted faults a campaign finds, how soon, and in how many findings of what size.

    python -m benchmarks.reach [--time 10m] [--jobs 2] [--set broad|narrow|unseen] [--faults NAME,NAME]

One backend has all the faults of a set at once. A finding is put down to the faults that fail its case when
switched on alone. The campaign's cases are then made again and judged by allclose, one fault at a time.
"""

import argparse
import statistics
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.campaigns import Campaign, add_arguments, report_target
from benchmarks.planted import FAULTS, SETS, Planted, crashes
from circlecheck.backends import BackendSpec
from circlecheck.campaign.generator import CaseGenerator
from circlecheck.campaign.steering import CHUNK_CASES, learnt_from
from circlecheck.findings.folder import load_case
from circlecheck.findings.text import title
from circlecheck.judging.verdicts import judge_case
from circlecheck.oracle.cases.expectation import expect
from circlecheck.oracle.errors import NotExportable
from circlecheck.oracle.formats.registry import encode
from circlecheck.oracle.numerics.acceptance import stored_value
from circlecheck.pipeline.config import Config
from circlecheck.targets.live import LiveTargets


def failures(case, faults):
    """Whether the intervals, and whether allclose, object to the base with just these faults."""
    crashes.survive = True
    try:
        session = Planted(faults).load(encode(case, "tflite"))
        with np.errstate(all="ignore"):
            outputs = [session.run(*call) for call in case.calls]
    except (NotImplementedError, NotExportable):
        return False, False
    except Exception:
        return True, True
    close = all(
        tensor not in values or is_close(actual, stored_value(values[tensor], tensor.dtype))
        for call, values, arrays in zip(case.calls, expect(case).values, outputs, strict=True)
        for tensor, actual in zip(case.model.entry(call.signature).outputs, arrays, strict=True)
    )
    return judge_case(case, outputs).failed, not close


def is_close(actual, expected):
    with np.errstate(all="ignore"):
        a, b = actual.astype(np.complex128), expected.astype(np.complex128)
        return a.shape == b.shape and np.allclose(a, b, rtol=1e-2, atol=1e-3, equal_nan=True)


def suspects(case, names):
    nodes = [node for graph in case.model.graphs() for node in graph.nodes]
    return [name for name in names if any(map(FAULTS[name].applies_to, nodes))]


def judge_again(config, steerings, chunks, cases, names):
    """For each way of judging, the first case that shows each fault, and the alarms on the sound base."""
    first, alarms = {"intervals": {}, "allclose": {}}, Counter()
    with LiveTargets(config.backends) as runners:
        generator = CaseGenerator(config, runners.by_label)
        for chunk in chunks:
            generator.steer(steerings[learnt_from(chunk)])
            for index in range(chunk * CHUNK_CASES, min(cases, (chunk + 1) * CHUNK_CASES)):
                case = generator.case(index)
                sound = dict(zip(first, failures(case, []), strict=True))
                alarms.update(way for way in first if sound[way])
                for name in suspects(
                    case, [n for n in names if not all(n in seen for seen in first.values())]
                ):
                    for way, failed in zip(first, failures(case, [name]), strict=True):
                        if failed and not sound[way]:
                            first[way].setdefault(name, index)
    return first, alarms


def compare_with_allclose(campaign, names, jobs):
    cases = campaign.state.summary.cases
    chunks = range(-(-cases // CHUNK_CASES))
    shown, alarms = defaultdict(set), Counter()
    with ProcessPoolExecutor(jobs) as pool:
        shares = [
            pool.submit(
                judge_again, campaign.state.config, campaign.steerings, chunks[job::jobs], cases, names
            )
            for job in range(jobs)
        ]
        for first, counts in (share.result() for share in shares):
            alarms += counts
            for way, seen in first.items():
                shown[way].update(seen)
    print(f"\nThe same {cases:,} cases, one fault at a time:")
    for way, label in ("intervals", "intervals"), ("allclose", "allclose(rtol=1e-2, atol=1e-3)"):
        print(
            f"  {label}: {len(shown[way])} of {len(names)} faults, {alarms[way]} false alarms on the sound base"
        )
        print(f"    not shown: {', '.join(name for name in names if name not in shown[way]) or 'none'}")


def attribute(campaign, names):
    """Each fault's findings, and the findings that no fault explains alone."""
    by_fault, unexplained = defaultdict(list), []
    for folder, record in campaign.state.summary.findings.items():
        case, _ = load_case(Path(folder))
        guilty = [name for name in suspects(case, names) if failures(case, [name])[0]]
        # A finding counts for one fault only: where it shows several, for one that has none yet.
        (by_fault[min(guilty, key=lambda name: len(by_fault[name]))] if guilty else unexplained).append(
            record
        )
    return {name: records for name, records in by_fault.items() if records}, unexplained


def report(campaign, names, verbose):
    summary = campaign.state.summary
    by_fault, unexplained = attribute(campaign, names)
    print(f"{summary.cases:,} cases in {summary.seconds:.0f} s, {campaign.cpu_seconds:.0f} CPU seconds\n")
    print(f"{'fault':40}{'kind':14}{'case':>8}{'seconds':>9}{'findings':>10}{'operators':>11}")
    for name in names:
        row = f"{name:40}{FAULTS[name].kind:14}"
        if records := by_fault.get(name):
            first = records[0]
            row += f"{first.origin.case:8}{campaign.found_after[first.name]:9.0f}"
            print(f"{row}{len(records):10}{len(first.ops):11}")
            for record in records if verbose and len(records) > 1 else ():
                print(f"    {title(record)} {record.name[-8:]}")
        else:
            print(f"{row}{'missed':>8}")
    for record in unexplained:
        print(f"no single fault explains {record.name}: {title(record)}")
    times = sorted(campaign.found_after[records[0].name] for records in by_fault.values())
    marks = [mark for mark in (10, 30, 60, 120, 300) if mark < summary.seconds]
    print("\n" + "".join(f"{sum(t <= mark for t in times)} found in {mark} s, " for mark in marks), end="")
    print(f"{len(times)} of {len(names)} in all")
    sizes = [len(record.ops) for record in summary.findings.values()]
    report_target("faults found, %", 100 * len(by_fault) / len(names), at_least=95)
    if sizes and by_fault:
        report_target("operators in the median finding", statistics.median(sizes), at_most=2)
        report_target("findings per fault found", len(sizes) / len(by_fault), at_most=1.5)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add_arguments(parser, time="10m")
    parser.add_argument("--set", choices=SETS, default="broad", help="which faults (default: broad)")
    parser.add_argument("--faults", type=lambda text: text.split(","), help="only these")
    parser.add_argument("--no-allclose", action="store_true", help="leave out the comparison")
    parser.add_argument("--verbose", action="store_true", help="list the findings that share a fault")
    args = parser.parse_args()
    args.faults = args.faults or SETS[args.set]
    if unknown := set(args.faults) - set(FAULTS):
        parser.error(f"no such fault: {min(unknown)}")
    spec = BackendSpec("benchmarks.planted:Planted", {"faults": "+".join(args.faults)}, timeout=10)
    with tempfile.TemporaryDirectory() as scratch:
        campaign = Campaign(Config((spec,), args.seed), args.out or Path(scratch))
        campaign.run(args.jobs, cases=args.cases, seconds=None if args.cases else args.time)
        report(campaign, args.faults, args.verbose)
        if not args.no_allclose:
            compare_with_allclose(campaign, args.faults, args.jobs)


if __name__ == "__main__":
    main()
