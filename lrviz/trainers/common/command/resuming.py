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
    list_resume_effects,
)
from lrviz.trainers.common.rules.resume import locate_rate_key, resume_changes_schedule
from lrviz.trainers.common.rules.resume_remedies import propose_continuation
from lrviz.words import format_count, format_rate


def stop_unannealed_resume(plan: Plan[Any]) -> Plan[Any]:
    """Return the plan, with an error if the resume keeps the rate from coming down."""
    if any(uncertainty.on_curve for uncertainty in plan.uncertainties):
        return plan
    high_end = find_high_end(plan)
    if high_end is None:
        return plan
    share = high_end.rate / high_end.peak
    harm = f"the rate stays too high: the resumed run ends at {share:.0%} of its peak"
    problems = list(plan.problems)
    for index, problem in enumerate(problems):
        if problem.is_of_shared_folder:
            # The user did not intend to resume, so that problem has the cause and the remedy.
            cause = f"The cause is that {problem.message}"
            problems[index] = problem._replace(severity="error", message=harm, explanation=cause)
            break
    else:
        problems.append(_report_high_end(plan, high_end, harm))
    return replace(plan, problems=problems, facts=[*plan.facts, high_end])


def _report_high_end(plan: Plan[Any], high_end: HighEnd, harm: str) -> Problem:
    """Word the error of a resumed run that ends at a high rate. `harm` is its first sentence."""
    if effects := list_resume_effects(plan):
        explanation = f"On the resume after {describe_resume_point(plan)}, {'; '.join(effects)}"
        remedy = propose_continuation(plan)
        if remedy.proposal is None:
            remedy = Remedy(remedy.text, propose_new_schedule(plan).proposal)
    else:
        explanation = (
            f"Its last rate is {format_rate(high_end.rate)} "
            f"instead of {format_rate(high_end.rate_without_resume)}"
        )
        new_schedule = propose_new_schedule(plan)
        text = f"for the schedule as it is written, {new_schedule.text}"
        remedy = Remedy(text, new_schedule.proposal)
    return error(
        "",
        harm,
        remedy.text,
        explanation=explanation,
        proposal=remedy.proposal,
        span=locate_rate_key(plan),
        on_curve=True,
        rule=rule_id(resume_changes_schedule),
    )


def explain_iterations_left(plan: Plan[Any]) -> Plan[Any]:
    """Return the plan, with a line for the summary if the first resumed epoch is a short one."""
    schedule = plan.schedule
    if not (schedule and schedule.by_epoch and plan.is_resumed):
        return plan
    epochs = schedule.epochs
    skipped = schedule.start - epochs.start_of(epochs.of(schedule.start))
    epochs_left, remainder = divmod(schedule.iterations + skipped, epochs.length)
    if not skipped or remainder:
        return plan
    skipped_text = format_count(skipped, "iteration")
    if epochs.shift:
        cause = (
            f"The trainer skips the first {skipped_text} of the resumed epoch, "
            f"the remainder of the checkpoint's {schedule.start:,} iterations ÷ {epochs.length:,}"
        )
    else:
        cause = f"The checkpoint was saved {skipped_text} into an epoch"
    whole_epochs = f"{format_count(epochs_left, 'epoch')} × {epochs.length:,}"
    text = f"{cause}: {whole_epochs} - {skipped:,} = {schedule.iterations:,} are left."
    return replace(plan, facts=[*plan.facts, Detail(text, explains_length=True)])
