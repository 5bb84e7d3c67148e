"""A campaign's progress, kept in its output folder so that it can be resumed."""

from __future__ import annotations

import hashlib
import time
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import Struct

from circlecheck.campaign.coverage import Coverage, StoredCoverage
from circlecheck.campaign.job import ChunkResult
from circlecheck.campaign.steering import CHUNK_CASES, Steering, is_milestone, learnt_from
from circlecheck.files.documents import read_document, to_json, write_document
from circlecheck.findings.folder import Finding
from circlecheck.findings.grouping import FaultGroup, FaultGroups
from circlecheck.pipeline.config import Config
from circlecheck.strategies.plan import select_recipes
from circlecheck.summary.summary import Covered, Details, Summary

FORMAT_VERSION = 1
#: A coverage point or pair counts as covered after so many cases.
_OFTEN_ENOUGH = 2
#: A point is retired on so many times the evidence that made it unproductive.
_RETIRING = 5
#: Joins the versions of a backend that was upgraded during a campaign.
_THEN = ", then "


class _StoredState(Struct, kw_only=True):
    format_version: int = FORMAT_VERSION
    config: Config
    cases: int | None
    seconds: float | None
    summary: Summary
    coverage: StoredCoverage
    causes: dict[str, FaultGroup]
    steerings: list[Steering]


@dataclass
class State:
    config: Config
    out: Path
    #: The limits that the campaign was started with.
    cases: int | None = None
    seconds: float | None = None
    summary: Summary = field(default_factory=lambda: Summary(command="fuzz"))
    coverage: Coverage = field(default_factory=Coverage)
    groups: FaultGroups = field(default_factory=FaultGroups)
    steerings: dict[int, Steering] = field(default_factory=lambda: {0: Steering()})
    #: The file that it was resumed from.
    path: Path | None = None

    def adopt(self, empty: Summary) -> None:
        """Take in the backends as they are now, which on resuming need not be as they were."""
        for label, tally in self.summary.backends.items():
            tally.lost = ""
            now = empty.backends.get(label)
            if now and now.version != tally.version.rpartition(_THEN)[2]:
                cases = self.summary.cases
                self.summary.notes.append(
                    f"{label} was {tally.version} for {cases:,} cases, and is now {now.version}."
                )
                tally.version += _THEN + now.version
        self.summary.merge(empty)

    def begin(self) -> None:
        """Save for the first time. An earlier campaign with the same options is kept aside."""
        path = self._own_path()
        if self.path is None and path.exists():
            aside = path.with_suffix(
                f".{time.strftime('%Y%m%d-%H%M%S', time.localtime(path.stat().st_mtime))}.old"
            )
            path.rename(aside)
            self.summary.notes.append(
                f"This campaign starts anew; --resume would have gone on. To do that, rename {aside} to {path.name}."
            )
        self.save()

    def _own_path(self) -> Path:
        """A file for each campaign: two that share a folder never write each other's."""
        digest = hashlib.sha256(to_json(self.config).encode()).hexdigest()[:12]
        return self.path or self.out / "campaigns" / f"{digest}.json"

    def fold(self, chunk: ChunkResult) -> list[Finding]:
        """Add the next cases in order, and give the new findings.

        These are written first: if that fails, the state still stands where they will be found again.
        """
        groups = FaultGroups(self.groups.by_cause) if chunk.failures else self.groups
        new_findings = _regroup(chunk, groups)
        summary = self.summary
        summary.add_findings(new_findings, self.out)
        self.groups = groups
        summary.merge(chunk.summary)
        self.coverage.add(chunk.coverage)
        chunks, rest = divmod(summary.cases, CHUNK_CASES)
        if chunk.summary.cases and not rest and is_milestone(chunks):
            self._learn(chunks)
        return new_findings

    def steering_for(self, chunk: int) -> Steering | None:
        """``None`` while the chunks that it is learnt from are still running."""
        if learnt_from(chunk) > self.summary.cases // CHUNK_CASES:
            return None
        return self.steerings[self._nearest_steering(chunk)]

    def _nearest_steering(self, chunk: int) -> int:
        """A state that an older version stored may lack the very milestone."""
        return max((n for n in self.steerings if n <= learnt_from(chunk)), default=min(self.steerings))

    def _learn(self, chunks: int) -> None:
        """Freeze what the first chunks have taught as a steering, and drop those that no chunk needs any more."""
        coverage, config, labels = self.coverage, self.config, self.summary.backends
        oldest = self._nearest_steering(chunks)
        self.steerings = {n: each for n, each in self.steerings.items() if n >= oldest}
        boosts: dict[str, float] = {}
        for dialect in config.dialects:
            boosts |= coverage.boosts(select_recipes(config.ops, config.dtypes, dialect, config.opset))
        self.steerings[chunks] = Steering(
            chunks,
            unproductive={label: coverage.unproductive(label) for label in labels},
            covered=[
                key for key, count in (coverage.seen + coverage.pairs).items() if count >= _OFTEN_ENOUGH
            ],
            boosts=boosts,
            causes=FaultGroups(self.groups.by_cause).by_cause,
            retired={label: coverage.unproductive(label, _RETIRING) for label in labels},
            refused={label: list(tally.refused_in_probe) for label, tally in labels.items()},
        )

    def save(self) -> None:
        summary = self.summary
        self.groups.annotate(summary.findings.values())
        covered = Covered(len(self.coverage.seen), len(self.coverage.pairs))
        summary.details = Details(seed=self.config.seed, config=self.config, coverage=covered)
        stored = _StoredState(
            config=self.config,
            cases=self.cases,
            seconds=self.seconds,
            summary=summary.completed(),
            coverage=self.coverage.stored(),
            causes=self.groups.by_cause,
            steerings=list(self.steerings.values()),
        )
        write_document(self._own_path(), stored, indent=None)
        summary.save(self.out)

    @classmethod
    def latest(cls, out: Path, seed: int | None = None) -> State | None:
        """The campaign that last wrote to a folder; the last with this seed, if one is given."""
        paths = sorted(
            (out / "campaigns").glob("*.json"), key=lambda path: path.stat().st_mtime, reverse=True
        )
        return next((state for state in map(cls._load, paths) if seed in (None, state.config.seed)), None)

    @classmethod
    def _load(cls, path: Path) -> State:
        stored, out = read_document(path, _StoredState, FORMAT_VERSION, "campaign state"), path.parent.parent
        summary = stored.summary
        # The folder may have been moved, or be named from elsewhere.
        summary.findings = {str(out / "findings" / each.name): each for each in summary.findings.values()}
        return cls(
            stored.config,
            out,
            stored.cases,
            stored.seconds,
            summary,
            Coverage.of(stored.coverage),
            FaultGroups(stored.causes),
            {steering.chunks: steering for steering in stored.steerings},
            path,
        )


def _regroup(chunk: ChunkResult, groups: FaultGroups) -> list[Finding]:
    """Place a chunk's failures in the campaign's groups, which its own lagged behind. Gives the new findings."""
    new_findings = []
    renamed: dict[str, str] = {}
    for group, finding in chunk.failures:
        if finding:
            cause, is_new = groups.place(finding.record)
            renamed[finding.record.cause] = cause
            if is_new:
                new_findings.append(finding)
        elif (cause := renamed.get(group, group)) in groups.by_cause:
            groups.count_hit(cause)
    return new_findings
