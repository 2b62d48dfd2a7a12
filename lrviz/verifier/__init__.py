"""Holds the rates that a run logged against the simulation of its logged config."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from lrviz.config import Document
from lrviz.errors import LrvizError
from lrviz.findings import Finding, one_per_key
from lrviz.trainers.common import Launch, Options
from lrviz.trainers.common.edits import plan_with_edits
from lrviz.trainers.common.logs import LogFile, LoggedLaunch
from lrviz.trainers.common.rules import kinds
from lrviz.trainers.common.rules.diagnosis import finding_of, problems_of
from lrviz.verifier.config_changes import compare_config
from lrviz.verifier.discovery import FoundRun, find_runs, is_log
from lrviz.verifier.outcome import LaunchOutcome, UnverifiedRun, Verification
from lrviz.verifier.tally import Tally
from lrviz.verifier.trained import TrainedRun, assemble_run

__all__ = [
    "LaunchOutcome",
    "TrainedRun",
    "UnverifiedRun",
    "Verification",
    "assemble_run",
    "is_run",
    "read_runs",
    "verify",
    "verify_each",
]

ProgressCallback = Callable[..., None]  # hears of the bytes read, and first of their total

# A progress line of any program. A config has such words too, but not on one short line.
_RATE = re.compile(r"(?i)(?:\b|_)(?:lr|learning.rate)\W{1,4}(?:\d|nan\b)")
_LOSS = re.compile(r"(?i)loss\W{1,4}(?:\d|nan\b)")
_LONGEST_LINE = 2000


def ignore_progress(*amounts: int) -> None:
    """Stand in for a progress bar."""


def verify(
    path: Path,
    options: Options,
    config: Document | None = None,
    advance: ProgressCallback = ignore_progress,
) -> Verification:
    """Verify the one run at a path. Raises LrvizError if none of its rates can be compared."""
    found, *others = _find(path, options)
    if others:
        message = f"{path} holds several runs"
        raise LrvizError(message, "name one of them, or pass a list of folders")
    advance(0, _count_bytes([found]))
    return _verify_found(found, options, config, advance)


def verify_each(
    paths: Sequence[Path],
    options: Options,
    config: Document | None = None,
    advance: ProgressCallback = ignore_progress,
) -> list[Verification | UnverifiedRun]:
    """Verify every run at or below the paths, in order of path. One failure stops no other."""
    results: list[Verification | UnverifiedRun] = []
    runs: dict[str, FoundRun] = {}
    for path in paths:
        try:
            runs |= {os.path.abspath(found.path): found for found in _find(path, options)}
        except LrvizError as error:
            results.append(UnverifiedRun(str(path), error))
    advance(0, _count_bytes(runs.values()))
    for found in runs.values():
        try:
            results.append(_verify_found(found, options, config, advance))
        except LrvizError as error:
            results.append(UnverifiedRun(str(found.path), error))
    return sorted(results, key=lambda result: Path(result.name))


def is_run(file: Path, options: Options) -> bool:
    """Tell whether a file is a log, an event file or another record of a training run."""
    with _reading(file):
        return is_log(file, options.trainer)


def read_runs(path: Path, options: Options) -> list[TrainedRun]:
    """Read every run at or below a path, to be drawn."""
    with _reading(path):
        verifications = [
            _compare(found, options, ignore_progress) for found in _find(path, options)
        ]
        return [assemble_run(verification) for verification in verifications]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise LrvizError(f"cannot read {error.filename or path}: {error.strerror}") from None


def _find(path: Path, options: Options) -> list[FoundRun]:
    with _reading(path):
        return find_runs(path, options.trainer)


def _count_bytes(runs: Iterable[FoundRun]) -> int:
    files = [file for found in runs for file in found.files]
    return sum(os.path.getsize(file) for file in files if os.path.exists(file))


def _verify_found(
    found: FoundRun, options: Options, config: Document | None, advance: ProgressCallback
) -> Verification:
    if options.classes and "classes" not in found.trainer.takes:
        raise LrvizError(f"--classes does not apply to {found.trainer.title}", "leave it out")
    with _reading(found.path):
        result = _compare(found, options, advance)
        if not result.checked:
            # The last launch first, since its reason for a refusal matters most.
            outcomes = [_without_rates(outcome) for outcome in reversed(result.outcomes)][::-1]
            result = replace(result, outcomes=outcomes, findings=list(_findings(outcomes)))
    if config is None:
        return result
    trained = [outcome for outcome in result.outcomes if outcome.trained] or result.outcomes
    launched = trained[-1].launch.plan
    if launched is None:
        message = f"{found.path} does not hold its config, so there is none to compare with"
        raise LrvizError(message, "leave out --config")
    return replace(result, compared_config=compare_config(config, launched))


def _compare(found: FoundRun, options: Options, advance: ProgressCallback) -> Verification:
    """Compare the rates of each launch with its simulation, where it has both."""
    launches = _read(found, options, advance)
    named = [each for each in launches if found.path in map(Path, (each.name, *each.also))]
    outcomes = [_outcome(launch) for launch in named or launches]
    return Verification(
        name=str(found.path),
        trainer=found.trainer,
        files=found.files,
        outcomes=outcomes,
        findings=list(_findings(outcomes)),
        unused_options=_unused_options(options, outcomes),
    )


def _read(found: FoundRun, options: Options, advance: ProgressCallback) -> list[LoggedLaunch]:
    """Only the logged config shows what a short name in --set means, or that a key is mistyped."""
    launches = found.reader.read([LogFile(file, advance) for file in found.files], options)
    plan = next((launch.plan for launch in reversed(launches) if launch.plan), None)
    if plan and (options.set or options.section):
        given = replace(
            plan.launch, edits=options.set, section=options.section or "", checkpoint=None
        )
        edits = plan_with_edits(plan.trainer, plan.document, given).launch.edits
        if edits != options.set:
            return found.reader.read(list(map(LogFile, found.files)), replace(options, set=edits))
    return launches


def _unused_options(options: Options, outcomes: Sequence[LaunchOutcome]) -> list[str]:
    """Those that every launch's log settles otherwise."""
    given, plans = options.launch(), [o.launch.plan for o in outcomes if o.launch.plan]
    overruled = [given.unlike(plan.launch) for plan in plans]
    unused = [name for name in given.unlike(Launch()) if all(name in o for o in overruled)]
    if options.resume_epoch not in (None, *(plan.resumed_at for plan in plans)):
        unused.append("resume-epoch")
    if options.before and all(plan.before != options.before for plan in plans):
        unused.append("before")
    return unused if plans else []


def _outcome(launch: LoggedLaunch) -> LaunchOutcome:
    plan = launch.plan
    if plan is None or plan.schedule is None:
        has_rates = launch.reached is not None or any(len(part.values) for part in launch.rates)
        return LaunchOutcome(launch, obstacle=_obstacle(launch) if has_rates else None)
    tally = Tally(plan.schedule)
    for rates in launch.rates:
        tally.add(rates)
    if not tally.first:
        return LaunchOutcome(launch, tally)
    from lrviz.verifier.causes import likely_cause

    return LaunchOutcome(launch, tally, likely_cause(launch, plan, tally))


def _obstacle(launch: LoggedLaunch) -> LrvizError:
    if not (launch.plan and (problem := launch.plan.obstacle)):
        return LrvizError(launch.lacks)
    if problem.rule == kinds.needs_samples.id:
        return LrvizError("the log does not give the number of training samples", problem.remedy)
    # It has trained, so whatever the stock trainer would die of, this one does not.
    remedy = "a changed trainer ran it; --set can stand in for a key"
    finding = finding_of(launch.plan, problem)
    return LrvizError(problem.message, remedy if problem.crash else finding.help, finding.span)


def _without_rates(outcome: LaunchOutcome) -> LaunchOutcome:
    """A launch of a run of which nothing was compared. That is a refusal if there are rates."""
    launch = outcome.launch
    if obstacle := outcome.obstacle or _unread_rate(launch):
        message = f"cannot verify {os.path.basename(launch.name)}: {obstacle.message}"
        raise LrvizError(message, obstacle.help, obstacle.span)
    if not (outcome.schedule and outcome.divergence):
        return outcome
    # The lines may have been filtered out, so this is no mismatch.
    epoch = outcome.schedule.epochs.of(outcome.divergence.iteration)
    lacks = f"a change of rate was due in epoch {epoch:,}, yet the log has no rate at all"
    return LaunchOutcome(
        replace(launch, lacks=lacks, reached=outcome.reached), Tally(outcome.schedule)
    )


def _unread_rate(launch: LoggedLaunch) -> LrvizError | None:
    for path in filter(os.path.isfile, (launch.name, *launch.also)):
        for number, line in LogFile(Path(path)).lines():
            if len(line) < _LONGEST_LINE and _LOSS.search(line) and _RATE.search(line):
                message = f"line {number:,} of {path} has a rate in a form that lrviz does not know"
                return LrvizError(message, "compare it with the table of lrviz plot -o rates.csv")
    return None


def _findings(outcomes: Sequence[LaunchOutcome]) -> Iterator[Finding]:
    """What each resume did, and what is amiss in the config that is in force."""
    trained = [outcome for outcome in outcomes if outcome.trained]
    for number, outcome in enumerate(outcomes, 1):
        plan, lead = outcome.launch.plan, f"in launch {number}, " if len(outcomes) > 1 else ""
        # A launch that died at start did no harm; the last one may only just have begun.
        if not plan or not (outcome.trained or outcome is outcomes[-1]):
            continue
        # The log disproves every crash.
        found = [finding_of(plan, each) for each in problems_of(plan) if not each.crash]
        yield from (replace(f, message=lead + f.message) for f in found if _is_on_resume(f))
        if plan.schedule and trained and outcome is trained[-1]:
            weightiest = one_per_key(finding for finding in found if not _is_on_resume(finding))
            yield from (f for f in weightiest if f.severity != "note" and not f.heading)


def _is_on_resume(finding: Finding) -> bool:
    return finding.rule.startswith("resume-")
