"""What only `check` says of a resume: that it wastes the run, and why it is shorter."""

from dataclasses import replace
from typing import Any

from lrviz.findings import rule_id
from lrviz.trainers.common.config.facts import Detail, HighEnd
from lrviz.trainers.common.plan import Plan
from lrviz.trainers.common.problem import Problem, error
from lrviz.trainers.common.rules.annealing import Remedy, find_high_end, propose_new_schedule
from lrviz.trainers.common.rules.continuity import (
    describe_resume_point,
    resume_effects,
    way_to_go_on,
)
from lrviz.trainers.common.rules.resume import rate_place, resume_changes_schedule
from lrviz.words import format_count, format_rate


def stop_unannealed_resume(plan: Plan[Any]) -> Plan[Any]:
    """Add an error if the resume keeps the rate from coming down."""
    is_uncertain = any(doubt.on_curve for doubt in plan.uncertainties)
    high = None if is_uncertain else find_high_end(plan)
    if high is None:
        return plan
    share = high.rate / high.peak
    harm = f"the rate does not come down: the resumed run ends at {share:.0%} of its peak"
    problems = list(plan.problems)
    if shared := next((each for each in problems if each.is_of_shared_folder), None):
        # The user has not meant to resume, so that finding has the cause and the remedy.
        message = f"{harm}. The cause is that {shared.message}"
        problems[problems.index(shared)] = shared._replace(severity="error", message=message)
    else:
        problems.append(_report_high_end(plan, high, harm))
    return replace(plan, problems=problems, facts=[*plan.facts, high])


def _report_high_end(plan: Plan[Any], high: HighEnd, harm: str) -> Problem:
    if effects := resume_effects(plan):
        message = f"{harm}. On the resume after {describe_resume_point(plan)}, {'; '.join(effects)}"
    else:
        message = f"{harm}. Its last rate is {format_rate(high.rate)} instead of {format_rate(high.meant)}"
    remedy = Remedy(*way_to_go_on(plan)) if effects else None
    if remedy is None or remedy.proposal is None:
        new = propose_new_schedule(plan)
        text = remedy.text if remedy else f"for the schedule as it is written, {new.text}"
        remedy = Remedy(text, new.proposal)
    return error(
        "",
        message,
        remedy.text,
        proposal=remedy.proposal,
        span=rate_place(plan),
        on_curve=True,
        rule=rule_id(resume_changes_schedule),
    )


def explain_iterations_left(plan: Plan[Any]) -> Plan[Any]:
    """Add a detail if the first resumed epoch is shorter than the others."""
    schedule = plan.schedule
    if not (schedule and schedule.by_epoch and plan.is_resumed):
        return plan
    epochs, start = schedule.epochs, schedule.start
    skipped = start - epochs.start_of(epochs.of(start))
    left, rest = divmod(schedule.iterations + skipped, epochs.length)
    if not skipped or rest:
        return plan
    if epochs.shift:
        cause = (
            f"The trainer skips the first {format_count(skipped, 'iteration')} of the resumed epoch, "
            f"the remainder of the checkpoint's {start:,} iterations ÷ {epochs.length:,}"
        )
    else:
        cause = f"The checkpoint was saved {format_count(skipped, 'iteration')} into an epoch"
    total = (
        f"{format_count(left, 'epoch')} × {epochs.length:,} - {skipped:,} = {schedule.iterations:,}"
    )
    return replace(
        plan, facts=[*plan.facts, Detail(f"{cause}: {total} are left.", explains_length=True)]
    )
