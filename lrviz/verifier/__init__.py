"""Holds the rates that a run logged against the simulation of its logged config."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from lrviz.errors import LrvizError
from lrviz.findings import Finding, one_per_key
from lrviz.schedule import Schedule
from lrviz.simulation import simulation_of
from lrviz.trainers.common import Options, Run, Trainer, check
from lrviz.trainers.common.logs import Launch, LogFile
from lrviz.verifier.causes import likely_cause
from lrviz.verifier.discovery import find_run
from lrviz.verifier.tally import Divergence, Tally

Verdict = Literal["match", "mismatch", "no-data"]
# Given the bytes to read, it provides a function to call with each amount done.
Progress = Callable[[int], AbstractContextManager[Callable[[int], None]]]


@dataclass(frozen=True)
class Outcome:
    """How one launch fared."""

    launch: Launch
    tally: Tally | None = None  # None where there is no schedule
    cause: str = ""
    obstacle: LrvizError | None = None  # why the rates that it has cannot be compared

    @property
    def schedule(self) -> Schedule | None:
        return self.tally.schedule if self.tally else None

    @property
    def checked(self) -> int:
        return self.tally.checked if self.tally else 0

    @property
    def divergence(self) -> Divergence | None:
        return self.tally.first if self.tally else None

    @property
    def reached(self) -> int | None:
        """The last iteration that it is known to have done."""
        if self.tally is None:
            return None
        if self.launch.reached is not None:
            return self.launch.reached
        return self.tally.schedule.stop - 1 if self.launch.finished else self.tally.reached

    @property
    def trained(self) -> bool:
        return self.reached is not None or self.obstacle is not None


@dataclass(frozen=True, repr=False)
class Verification:
    name: str
    trainer: Trainer
    files: Sequence[Path]
    outcomes: Sequence[Outcome]  # oldest first
    findings: list[Finding]
    unused_options: Sequence[str]  # those that the log settles otherwise

    def __repr__(self) -> str:
        return f"<Verification of {self.name}: {self.verdict}, {self.checked:,} checked>"

    @property
    def checked(self) -> int:
        return sum(outcome.checked for outcome in self.outcomes)

    @property
    def differing(self) -> int:
        return sum(outcome.tally.differing for outcome in self.outcomes if outcome.tally)

    @property
    def first_mismatch(self) -> Outcome | None:
        return next((outcome for outcome in self.outcomes if outcome.divergence), None)

    @property
    def unfinished(self) -> Outcome | None:
        """The last launch that trained, if it has not got to its end."""
        last = next((o for o in reversed(self.outcomes) if o.reached is not None), None)
        if last and last.schedule and not last.launch.finished:
            return (
                last
                if last.schedule.start <= (last.reached or 0) < last.schedule.stop - 1
                else None
            )
        return None

    @property
    def verdict(self) -> Verdict:
        return "mismatch" if self.first_mismatch else "match" if self.checked else "no-data"

    @property
    def status(self) -> int:
        has_error = any(finding.severity == "error" for finding in self.findings)
        return int(has_error or self.verdict == "mismatch")


def verify(path: Path, options: Options, progress: Progress | None = None) -> Verification:
    try:
        found = find_run(path, options.trainer)
        total = sum(map(os.path.getsize, found.files))
        with progress(total) if progress else nullcontext(lambda amount: None) as advance:
            launches = found.reader.read([LogFile(file, advance) for file in found.files], options)
            named = [each for each in launches if path in map(Path, (each.name, *each.also))]
            outcomes = [_outcome(launch) for launch in named or launches]
    except OSError as error:
        raise LrvizError(f"cannot read {error.filename or path}: {error.strerror}") from None
    if not any(outcome.checked for outcome in outcomes):
        if obstacles := [outcome.obstacle for outcome in outcomes if outcome.obstacle]:
            raise obstacles[-1]
        outcomes = [_without_rates(outcome) for outcome in outcomes]
    runs = [outcome.launch.run for outcome in outcomes if outcome.launch.run]
    overruled = [options.unlike(run.options) for run in runs]
    unused = [n for n in options.unlike(Options()) if runs and all(n in o for o in overruled)]
    findings = list(_findings(outcomes))
    return Verification(str(found.path), found.trainer, found.files, outcomes, findings, unused)


def _outcome(launch: Launch) -> Outcome:
    run = launch.run
    if run is None or run.schedule is None:
        has_rates = launch.reached is not None or any(len(part.values) for part in launch.rates)
        return Outcome(launch, obstacle=_obstacle(launch) if has_rates else None)
    tally = Tally(run.schedule)
    for rates in launch.rates:
        tally.add(rates)
    return Outcome(launch, tally, likely_cause(launch, run, tally) if tally.first else "")


def _without_rates(outcome: Outcome) -> Outcome:
    """With no rate logged at all, the lines may have been filtered out: that is no mismatch."""
    if not (outcome.schedule and outcome.divergence):
        return outcome
    epoch = outcome.schedule.epochs.of(outcome.divergence.iteration)
    lacks = f"a change of rate was due in epoch {epoch:,}, yet the log has no rate at all"
    launch = replace(outcome.launch, lacks=lacks, reached=outcome.reached)
    return Outcome(launch, Tally(outcome.schedule))


def _obstacle(launch: Launch) -> LrvizError:
    lead = f"cannot simulate {os.path.basename(launch.name)}"
    try:
        if launch.run:
            simulation_of(launch.run)
    except LrvizError as refusal:
        # It has trained, so whatever the stock trainer would die of, this one does not.
        cause, crashes, _ = refusal.message.partition(", so the trainer crashes")
        remedy = (
            "a changed trainer ran it; --set can stand in for a key" if crashes else refusal.help
        )
        return LrvizError(
            f"{lead}: {cause.removeprefix('no curve to draw: ')}", remedy, refusal.span
        )
    return LrvizError(f"{lead}: {launch.lacks}")


def _findings(outcomes: Sequence[Outcome]) -> Iterator[Finding]:
    """What each resume did, and what is amiss in the config that is in force."""
    trained = [outcome for outcome in outcomes if outcome.trained]
    for number, outcome in enumerate(outcomes, 1):
        run, lead = outcome.launch.run, f"in launch {number}, " * (len(outcomes) > 1)
        # A launch that died at start did no harm; the last one may only just have begun.
        if run and (outcome.trained or outcome is outcomes[-1]):
            found = check(run)
            yield from (replace(f, message=lead + f.message) for f in found if _is_on_resume(f))
            if trained and outcome is trained[-1]:
                yield from _on_config(run, found)


def _is_on_resume(finding: Finding) -> bool:
    return finding.rule.startswith("resume-")


def _on_config(run: Run, found: Sequence[Finding]) -> list[Finding]:
    """Not the crashes, which the log disproves, nor minor remarks, which are for an audit."""
    weightiest = one_per_key(finding for finding in found if not _is_on_resume(finding))
    return [
        f for f in weightiest if run.schedule and not (f.severity == "note" or f.heading or f.crash)
    ]
