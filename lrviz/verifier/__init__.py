"""Holds the rates that a run logged against the simulation of its logged config."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from lrviz.errors import LrvizError
from lrviz.findings import Finding, one_per_key
from lrviz.trainers.common import Launch, Options
from lrviz.trainers.common.edits import plan_with_edits
from lrviz.trainers.common.logs import LogFile, LoggedLaunch
from lrviz.trainers.common.rules import kinds
from lrviz.trainers.common.rules.diagnosis import finding_of, problems_of
from lrviz.verifier.discovery import Found, find_run
from lrviz.verifier.outcome import Outcome, Verification
from lrviz.verifier.tally import Tally

__all__ = ["Outcome", "Verification", "verify"]

Progress = Callable[..., None]  # hears of the bytes read, and first of their total

# A progress line of any program. A config has such words too, but not on one short line.
_RATE = re.compile(r"(?i)(?:\b|_)(?:lr|learning.rate)\W{1,4}(?:\d|nan\b)")
_LOSS = re.compile(r"(?i)loss\W{1,4}(?:\d|nan\b)")
_LONGEST_LINE = 2000


def verify(path: Path, options: Options, advance: Progress = lambda *amounts: None) -> Verification:
    try:
        found = find_run(path, options.trainer)
        if options.classes and "classes" not in found.trainer.takes:
            raise LrvizError(f"--classes does not apply to {found.trainer.title}", "leave it out")
        launches = _read(found, options, advance)
        named = [each for each in launches if path in map(Path, (each.name, *each.also))]
        outcomes = [_outcome(launch) for launch in named or launches]
        if not any(outcome.checked for outcome in outcomes):
            outcomes = [_without_rates(outcome) for outcome in reversed(outcomes)][::-1]
    except OSError as error:
        raise LrvizError(f"cannot read {error.filename or path}: {error.strerror}") from None
    findings, unused = list(_findings(outcomes)), _unused_options(options, outcomes)
    return Verification(str(found.path), found.trainer, found.files, outcomes, findings, unused)


def _read(found: Found, options: Options, advance: Progress) -> list[LoggedLaunch]:
    """Only the logged config shows what a short name in --set means, or that a key is mistyped."""
    advance(0, sum(map(os.path.getsize, found.files)))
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


def _unused_options(options: Options, outcomes: Sequence[Outcome]) -> list[str]:
    """Those that every launch's log settles otherwise."""
    given, plans = options.launch(), [o.launch.plan for o in outcomes if o.launch.plan]
    overruled = [given.unlike(plan.launch) for plan in plans]
    unused = [name for name in given.unlike(Launch()) if all(name in o for o in overruled)]
    if options.resume_epoch not in (None, *(plan.resumed_at for plan in plans)):
        unused.append("resume-epoch")
    if options.before and all(plan.before != options.before for plan in plans):
        unused.append("before")
    return unused if plans else []


def _outcome(launch: LoggedLaunch) -> Outcome:
    plan = launch.plan
    if plan is None or plan.schedule is None:
        has_rates = launch.reached is not None or any(len(part.values) for part in launch.rates)
        return Outcome(launch, obstacle=_obstacle(launch) if has_rates else None)
    tally = Tally(plan.schedule)
    for rates in launch.rates:
        tally.add(rates)
    if not tally.first:
        return Outcome(launch, tally)
    from lrviz.verifier.causes import likely_cause

    return Outcome(launch, tally, likely_cause(launch, plan, tally))


def _obstacle(launch: LoggedLaunch) -> LrvizError:
    if not (launch.plan and (problem := launch.plan.obstacle)):
        return LrvizError(launch.lacks)
    if problem.rule == kinds.needs_samples.id:
        return LrvizError("the log does not give the number of training samples", problem.remedy)
    # It has trained, so whatever the stock trainer would die of, this one does not.
    remedy = "a changed trainer ran it; --set can stand in for a key"
    finding = finding_of(launch.plan, problem)
    return LrvizError(
        problem.message, remedy if problem.crashes_when else finding.help, finding.span
    )


def _without_rates(outcome: Outcome) -> Outcome:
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
    return Outcome(replace(launch, lacks=lacks, reached=outcome.reached), Tally(outcome.schedule))


def _unread_rate(launch: LoggedLaunch) -> LrvizError | None:
    for path in filter(os.path.isfile, (launch.name, *launch.also)):
        for number, line in LogFile(Path(path)).lines():
            if len(line) < _LONGEST_LINE and _LOSS.search(line) and _RATE.search(line):
                message = f"line {number:,} of {path} has a rate in a form that lrviz does not know"
                return LrvizError(message, "compare it with the table of lrviz plot -o rates.csv")
    return None


def _findings(outcomes: Sequence[Outcome]) -> Iterator[Finding]:
    """What each resume did, and what is amiss in the config that is in force."""
    trained = [outcome for outcome in outcomes if outcome.trained]
    for number, outcome in enumerate(outcomes, 1):
        plan, lead = outcome.launch.plan, f"in launch {number}, " if len(outcomes) > 1 else ""
        # A launch that died at start did no harm; the last one may only just have begun.
        if not plan or not (outcome.trained or outcome is outcomes[-1]):
            continue
        # The log disproves every crash.
        found = [finding_of(plan, each) for each in problems_of(plan) if not each.crashes_when]
        yield from (replace(f, message=lead + f.message) for f in found if _is_on_resume(f))
        if plan.schedule and trained and outcome is trained[-1]:
            weightiest = one_per_key(finding for finding in found if not _is_on_resume(finding))
            yield from (f for f in weightiest if f.severity != "note" and not f.heading)


def _is_on_resume(finding: Finding) -> bool:
    return finding.rule.startswith("resume-")
