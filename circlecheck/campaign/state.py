"""A campaign's progress, kept in its output folder so that it can be resumed."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from circlecheck.campaign.config import Config
from circlecheck.campaign.coverage import Coverage
from circlecheck.campaign.job import Harvest
from circlecheck.campaign.steering import CHUNK_CASES, Steering, is_milestone, learnt_from
from circlecheck.files.documents import read_document, write_document
from circlecheck.findings.folder import Finding
from circlecheck.findings.grouping import Causes
from circlecheck.oracle.errors import InputError
from circlecheck.strategies.plan import select_recipes
from circlecheck.summary.summary import Summary

FORMAT_VERSION = 1
#: A coverage point or pair counts as covered after so many cases.
_OFTEN_ENOUGH = 2
#: A point is exhausted on so many times the evidence that made it barren.
_EXHAUSTING = 5


@dataclass
class State:
    config: Config
    out: Path
    #: The limits that the campaign was started with.
    cases: int | None = None
    seconds: float | None = None
    summary: Summary = field(default_factory=lambda: Summary("fuzz"))
    coverage: Coverage = field(default_factory=Coverage)
    causes: Causes = field(default_factory=Causes)
    steerings: dict[int, Steering] = field(default_factory=lambda: {0: Steering()})

    def fold(self, harvest: Harvest) -> list[Finding]:
        """Add the next cases in order, and give the new findings.

        These are written first: if that fails, the state still stands where they will be found again.
        """
        causes, fresh, placed = Causes(self.causes.rows) if harvest.sightings else self.causes, [], {}
        for sighting in harvest.sightings:
            if isinstance(sighting, Finding):
                cause, is_new = causes.place(sighting.record)
                placed[sighting.cause] = cause
                fresh += [sighting] * is_new
            else:
                cause = placed.get(sighting, sighting)
            if cause in causes.rows:
                causes.rows[cause]["hits"] += 1
        summary = self.summary
        for finding, folder in [(finding, finding.save(self.out)) for finding in fresh]:
            summary.findings[str(folder)] = finding.record
        self.causes = causes
        summary.cases += harvest.cases
        summary.operators += harvest.operators
        summary.known.update(harvest.known)
        for what, detail in harvest.errors.items():
            opening = f"A bug in circlecheck left cases unfinished; please report it: {what}"
            if not any(note.startswith(opening) for note in summary.notes):
                summary.notes.append(f"{opening} ({detail})")
        for label, tally in harvest.tallies.items():
            summary.tallies[label].add(tally)
        for label, refusals in harvest.refusals.items():
            summary.note_refusals(label, refusals)
        self.coverage.add(harvest.coverage)
        if harvest.cases and summary.cases % CHUNK_CASES == 0 and is_milestone(summary.cases // CHUNK_CASES):
            self._learn(summary.cases // CHUNK_CASES)
        return fresh

    def _learn(self, chunks: int) -> None:
        coverage = self.coverage
        self.steerings = {n: each for n, each in self.steerings.items() if n >= learnt_from(chunks)}
        self.steerings[chunks] = Steering(
            chunks,
            barren={label: coverage.barren(label, coverage.seen) for label in self.summary.backends},
            covered=[
                key for key, count in (coverage.seen + coverage.pairs).items() if count >= _OFTEN_ENOUGH
            ],
            boosts=coverage.boosts(select_recipes(self.config.ops, self.config.dtypes)),
            causes=Causes(self.causes.rows).rows,
            exhausted={
                label: coverage.barren(label, coverage.seen, _EXHAUSTING) for label in self.summary.backends
            },
        )

    def save(self) -> None:
        summary = self.summary
        for record in summary.findings.values():
            row = self.causes.rows[record["cause"]]
            record.update(hits=row["hits"], also_in=row["also_in"])
        covered = {"points": len(self.coverage.seen), "pairs": len(self.coverage.pairs)}
        summary.details = {"seed": self.config.seed, "config": self.config.to_json(), "coverage": covered}
        document = {
            "format_version": FORMAT_VERSION,
            "config": self.config.to_json(),
            "cases": self.cases,
            "seconds": self.seconds,
            "summary": summary.to_json(),
            "coverage": self.coverage.to_json(),
            "causes": self.causes.rows,
            "steerings": [vars(steering) for steering in self.steerings.values()],
        }
        # A file for each campaign: two that share a folder never write each other's.
        write_document(self.out / "campaigns" / f"{self.config.digest}.json", document, indent=None)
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
        data, out = read_document(path, FORMAT_VERSION, "campaign state"), path.parent.parent
        try:
            summary = Summary.from_json(data["summary"])
            # The folder may have been moved, or be named from elsewhere.
            summary.findings = {str(out / "findings" / row["name"]): row for row in summary.findings.values()}
            return cls(
                Config.from_json(data["config"]),
                out,
                data["cases"],
                data["seconds"],
                summary,
                Coverage.from_json(data["coverage"]),
                Causes(data["causes"]),
                {steering["chunks"]: Steering(**steering) for steering in data["steerings"]},
            )
        except (KeyError, TypeError, AttributeError) as error:
            raise InputError(
                f"campaign state {path} is damaged ({error}); delete it to start again"
            ) from None
