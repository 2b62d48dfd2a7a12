"""Holds the rates that a run logged against the simulation of its logged config."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from lrviz.config import Document
from lrviz.errors import LrvizError
from lrviz.findings import Finding, keep_gravest_per_key, rule_id
from lrviz.trainers.common import Launch, Options
from lrviz.trainers.common.edits import plan_with_edits
from lrviz.trainers.common.logs import LogFile, LoggedLaunch
from lrviz.trainers.common.rules import kinds
from lrviz.trainers.common.rules.diagnosis import list_problems, make_finding
from lrviz.trainers.common.rules.resume import resume_changes_schedule, resume_replays_warmup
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

# The rules about what one resume did. All others are about the config, which later launches share.
_RESUME_RULES = frozenset(
    {kinds.resume_restarted.id, rule_id(resume_changes_schedule), rule_id(resume_replays_warmup)}
)


def ignore_progress(*amounts: int) -> None:
    """Stand in for a progress bar."""


def verify(
    path: Path,
    options: Options,
    config: Document | None = None,
    advance: ProgressCallback = ignore_progress,
) -> Verification:
    """Verify the one run at a path. Raises LrvizError if none of its rates can be compared.

    `config` is a file to compare with the run's own config. `advance` moves a progress bar.
    """
    run, *others = _find_runs(path, options)
    if others:
        message = f"{path} holds several runs"
        raise LrvizError(message, "name one of them, or pass a list of folders")
    advance(0, _count_bytes([run]))
    return _verify_run(run, options, config, advance)


def verify_each(
    paths: Sequence[Path],
    options: Options,
    config: Document | None = None,
    advance: ProgressCallback = ignore_progress,
) -> list[Verification | UnverifiedRun]:
    """Verify every run at or below the paths, in order of path. One failure stops no other.

    `config` is a file to compare with each run's own config. `advance` moves a progress bar.
    """
    results: list[Verification | UnverifiedRun] = []
    runs: dict[str, FoundRun] = {}  # by absolute path, since two arguments may lead to one run
    for path in paths:
        try:
            runs |= {os.path.abspath(run.path): run for run in _find_runs(path, options)}
        except LrvizError as error:
            results.append(UnverifiedRun(str(path), error))
    advance(0, _count_bytes(runs.values()))
    for run in runs.values():
        try:
            results.append(_verify_run(run, options, config, advance))
        except LrvizError as error:
            results.append(UnverifiedRun(str(run.path), error))
    return sorted(results, key=lambda result: Path(result.name))


def is_run(file: Path, options: Options) -> bool:
    """Tell whether a file is a log, an event file or another record of a training run."""
    with _report_read_errors(file):
        return is_log(file, options.trainer)


def read_runs(path: Path, options: Options) -> list[TrainedRun]:
    """Read every run at or below a path, to be drawn."""
    with _report_read_errors(path):
        runs = _find_runs(path, options)
        verifications = [_compare_run(run, options, ignore_progress) for run in runs]
        return [assemble_run(verification) for verification in verifications]


@contextmanager
def _report_read_errors(path: Path) -> Iterator[None]:
    """Turn an OSError into an LrvizError that names its file, or else `path`."""
    try:
        yield
    except OSError as error:
        raise LrvizError(f"cannot read {error.filename or path}: {error.strerror}") from None


def _find_runs(path: Path, options: Options) -> list[FoundRun]:
    """Find the runs at or below a path. Raises LrvizError if there is none, or it is unreadable."""
    with _report_read_errors(path):
        return find_runs(path, options.trainer)


def _count_bytes(runs: Iterable[FoundRun]) -> int:
    files = [file for run in runs for file in run.files]
    return sum(os.path.getsize(file) for file in files if os.path.exists(file))


def _verify_run(
    run: FoundRun, options: Options, config: Document | None, advance: ProgressCallback
) -> Verification:
    """Compare a run's rates with its simulation, and its config with `config` if that is given.

    Raises LrvizError if the run has rates, and none of them can be compared.
    """
    if options.classes and "classes" not in run.trainer.takes:
        raise LrvizError(f"--classes does not apply to {run.trainer.title}", "leave it out")
    with _report_read_errors(run.path):
        result = _compare_run(run, options, advance)
        if not result.checked:
            for outcome in reversed(result.outcomes):  # the last launch's reason matters most
                _refuse_unchecked_rates(outcome)
            outcomes = [_dismiss_implied_mismatch(outcome) for outcome in result.outcomes]
            result = replace(result, outcomes=outcomes, findings=list(_collect_findings(outcomes)))
    if config is None:
        return result
    trained = [outcome for outcome in result.outcomes if outcome.has_trained] or result.outcomes
    last_plan = trained[-1].launch.plan
    if last_plan is None:
        message = f"{run.path} does not hold its config, so there is none to compare with"
        raise LrvizError(message, "leave out --config")
    return replace(result, compared_config=compare_config(config, last_plan))


def _compare_run(run: FoundRun, options: Options, advance: ProgressCallback) -> Verification:
    """Compare the rates of each launch with its simulation, where it has both.

    If the user has named a file of some launches, only those are compared.
    """
    launches = _read_launches(run, options, advance)
    named = [
        launch for launch in launches if run.path in map(Path, (launch.name, *launch.other_files))
    ]
    outcomes = [_compare_launch(launch) for launch in named or launches]
    return Verification(
        name=str(run.path),
        trainer=run.trainer,
        files=run.files,
        outcomes=outcomes,
        findings=list(_collect_findings(outcomes)),
        unused_options=_find_unused_options(options, outcomes),
    )


def _read_launches(
    run: FoundRun, options: Options, advance: ProgressCallback
) -> list[LoggedLaunch]:
    """Read a run's files as launches, oldest first.

    Only the logged config shows what a short name in --set means, or that a key is mistyped. So
    the files are read a second time if the keys of --set had to be written out.
    """
    launches = run.reader.read_launches([LogFile(file, advance) for file in run.files], options)
    plan = next((launch.plan for launch in reversed(launches) if launch.plan), None)
    if plan is None or not (options.set or options.section):
        return launches
    edited = replace(plan.launch, edits=options.set, section=options.section or "", checkpoint=None)
    resolved_edits = plan_with_edits(plan.trainer, plan.document, edited).launch.edits
    if resolved_edits == options.set:
        return launches
    files = [LogFile(file) for file in run.files]
    return run.reader.read_launches(files, replace(options, set=resolved_edits))


def _find_unused_options(options: Options, outcomes: Sequence[LaunchOutcome]) -> list[str]:
    """Name the user's options that the log of every launch has overruled, such as "gpus"."""
    given = options.launch()
    plans = [outcome.launch.plan for outcome in outcomes if outcome.launch.plan]
    if not plans:
        return []
    given_sizes = given.find_differing_sizes(Launch())
    overruled_by_launch = [given.find_differing_sizes(plan.launch) for plan in plans]
    unused = [name for name in given_sizes if all(name in names for names in overruled_by_launch)]
    if options.resume_epoch not in (None, *(plan.resumed_at for plan in plans)):
        unused.append("resume-epoch")
    if options.before and all(plan.before != options.before for plan in plans):
        unused.append("before")
    return unused


def _compare_launch(launch: LoggedLaunch) -> LaunchOutcome:
    """Compare a launch's rates with its schedule, and look for the cause if they differ."""
    plan = launch.plan
    if plan is None or plan.schedule is None:
        if launch.last_iteration is not None or any(len(block.values) for block in launch.rates):
            return LaunchOutcome(launch, obstacle=_explain_missing_schedule(launch))
        return LaunchOutcome(launch)
    tally = Tally(plan.schedule)
    for block in launch.rates:
        tally.add(block)
    if not tally.first_divergence:
        return LaunchOutcome(launch, tally)
    from lrviz.verifier.causes import find_likely_cause

    return LaunchOutcome(launch, tally, cause=find_likely_cause(launch, plan, tally))


def _explain_missing_schedule(launch: LoggedLaunch) -> LrvizError:
    """Make the error that says why a launch which has trained cannot be simulated."""
    plan = launch.plan
    if plan is None or plan.obstacle is None:
        return LrvizError(launch.missing_rates_reason)
    problem = plan.obstacle
    if problem.rule == kinds.needs_samples.id:
        return LrvizError("the log does not give the number of training samples", problem.remedy)
    finding = make_finding(plan, problem)
    remedy = finding.help
    if problem.crash:  # it has trained, so it does not die of what the stock trainer would
        remedy = (
            "a fork may have trained it; "
            "pass --set KEY=VALUE for a key that the fork handles differently"
        )
    return LrvizError(problem.message, remedy, finding.span)


def _refuse_unchecked_rates(outcome: LaunchOutcome) -> None:
    """Raise LrvizError if a launch has rates that lrviz could not compare, or could not read."""
    obstacle = outcome.obstacle or _find_unreadable_rate(outcome.launch)
    if obstacle:
        message = f"cannot verify {os.path.basename(outcome.launch.name)}: {obstacle.message}"
        raise LrvizError(message, obstacle.help, obstacle.span)


def _dismiss_implied_mismatch(outcome: LaunchOutcome) -> LaunchOutcome:
    """Replace the mismatch of a launch whose log has no rate at all by a remark.

    Such a mismatch rests only on a line that is missing, and it may have been filtered out.
    """
    if not (outcome.schedule and outcome.divergence):
        return outcome
    epoch = outcome.schedule.epochs.of(outcome.divergence.iteration)
    remark = f"a change of rate was expected in epoch {epoch:,}, but the log has no rate at all"
    launch = replace(
        outcome.launch, missing_rates_reason=remark, last_iteration=outcome.last_iteration
    )
    return LaunchOutcome(launch, Tally(outcome.schedule))


def _find_unreadable_rate(launch: LoggedLaunch) -> LrvizError | None:
    """Make an error for the first line that seems to log a rate. Return None if no line does."""
    for path in filter(os.path.isfile, (launch.name, *launch.other_files)):
        for number, line in LogFile(Path(path)).read_lines():
            if len(line) < _LONGEST_LINE and _LOSS.search(line) and _RATE.search(line):
                message = f"line {number:,} of {path} has a rate in a form that lrviz does not know"
                return LrvizError(message, "compare it with the table of lrviz plot -o rates.csv")
    return None


def _collect_findings(outcomes: Sequence[LaunchOutcome]) -> Iterator[Finding]:
    """Yield what each resume did, and the faults in the config of the last launch that trained."""
    last_trained = next((outcome for outcome in reversed(outcomes) if outcome.has_trained), None)
    for number, outcome in enumerate(outcomes, 1):
        plan = outcome.launch.plan
        # A launch that died at start did no harm; the last one may only just have begun.
        if not plan or not (outcome.has_trained or outcome is outcomes[-1]):
            continue
        # The log disproves every crash.
        findings = [
            make_finding(plan, problem) for problem in list_problems(plan) if not problem.crash
        ]
        prefix = f"in launch {number}, " if len(outcomes) > 1 else ""
        for finding in findings:
            if finding.rule in _RESUME_RULES:
                yield replace(finding, message=prefix + finding.message)
        if plan.schedule and outcome is last_trained:
            yield from _select_config_faults(findings)


def _select_config_faults(findings: Iterable[Finding]) -> Iterator[Finding]:
    """Yield the weightiest finding of each key, unless it is minor or about a resume."""
    about_config = (finding for finding in findings if finding.rule not in _RESUME_RULES)
    for finding in keep_gravest_per_key(about_config):
        if finding.severity != "note" and not finding.heading:
            yield finding
