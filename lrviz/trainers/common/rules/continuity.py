"""Whether a resumed run stays on its first launch's curve.

Here `resumed` is the schedule of the launch that resumes, and `unbroken` is the schedule that the
first launch would have had if nothing had stopped it.
"""

import math
from collections.abc import Iterator
from typing import Any

from lrviz.findings import Proposal
from lrviz.schedule import Schedule
from lrviz.trainers.common.config.facts import Warmup
from lrviz.trainers.common.launch import value_of
from lrviz.trainers.common.plan import Plan
from lrviz.trainers.common.rules.annealing import follows_curve
from lrviz.words import format_count, format_number, format_rate

NOTICEABLE = 0.01  # the relative difference between two rates that is worth reporting
SETTLING_SHARE = 0.25  # of a resumed run, after which it should be back on its curve
LAST_RATE = "last_rate"  # a key of Checkpoint.saved


def list_resume_effects(plan: Plan[Any]) -> list[str]:
    """Word each way in which a resumed run leaves its curve, as in "the rate jumps from …".

    The list is empty if the run stays on the curve, or is not resumed.
    """
    resumed = plan.schedule
    if not (resumed and plan.is_resumed):
        return []
    if resumed.start == 0:
        return []  # the trainer starts the run again, which another rule reports
    unbroken = plan.earlier.schedule if plan.earlier else None
    # With the same settings too, a checkpoint can make the trainer repeat an epoch.
    repeats_epoch = unbroken and resumed.stop == unbroken.stop + resumed.epochs.length
    if plan.earlier and not (plan.before or repeats_epoch):
        return []
    if unbroken:
        jumps = _describe_jump_from_first_launch(plan, resumed, unbroken)
    else:
        jumps = _describe_jump_from_saved_rate(plan, resumed)
    effects = [*jumps, *_describe_length_mismatch(plan, resumed)]
    return effects or list(_describe_early_end(resumed, unbroken))


def _describe_early_end(resumed: Schedule, unbroken: Schedule | None) -> Iterator[str]:
    """Yield a sentence if the schedule ends before the resumed run, whose rate then stays flat.

    A checkpoint can restore a schedule in iterations, which longer epochs then use up early.
    `unbroken` is the first launch's whole schedule, if it is known.
    """
    if unbroken is None or resumed.epochs.length <= unbroken.epochs.length:
        return
    if not (resumed.by_epoch and resumed.start < unbroken.stop < resumed.stop):
        return
    last = resumed.lr.at(resumed.stop - 1)
    is_flat = math.isclose(resumed.lr.at(unbroken.stop), last, rel_tol=NOTICEABLE)
    if is_flat and not follows_curve(resumed, unbroken, SETTLING_SHARE):
        idle = format_count(resumed.stop - unbroken.stop, "iteration")
        yield f"the schedule ends {idle} before the run does, and then stays at {format_rate(last)}"


def count_iterations_done(plan: Plan[Any], unbroken: Schedule) -> int:
    """Count the iterations that the first launch had finished when it saved the checkpoint.

    `unbroken` is the first launch's whole schedule.
    """
    epoch_start = unbroken.epochs.start_of(plan.resumed_at)
    checkpoint = plan.launch.checkpoint
    if not (checkpoint and checkpoint.iteration):
        return epoch_start
    # A checkpoint can be saved anywhere inside an epoch, also after its last iteration.
    next_epoch_start = unbroken.epochs.start_of(plan.resumed_at + 1)
    is_in_epoch = epoch_start <= checkpoint.iteration <= next_epoch_start
    return checkpoint.iteration if is_in_epoch or not unbroken.by_epoch else epoch_start


def describe_resume_point(plan: Plan[Any]) -> str:
    """Complete "resumes after …" with what was done, in the unit that the run counts."""
    if plan.schedule and not plan.schedule.by_epoch:
        return format_count(plan.schedule.start, "iteration")
    checkpoint = plan.launch.checkpoint
    length = plan.reading.length
    if checkpoint and length and not length.by_epoch:  # a finished run has no schedule
        return format_count(checkpoint.iteration or 0, "iteration")
    return format_count(plan.resumed_at, "finished epoch")


def _describe_jump_from_first_launch(
    plan: Plan[Any], resumed: Schedule, unbroken: Schedule
) -> Iterator[str]:
    """Yield a sentence if the resumed rate differs from that of `unbroken`, the first launch.

    The two are compared at the checkpoint or, if the resume replays a warm-up, after that.
    """
    warmup = plan.fact(Warmup)
    replayed = warmup.iterations if warmup and warmup.replay_switch else 0
    if replayed >= resumed.iterations:
        return
    compared_at = resumed.start + replayed
    new_rate = resumed.lr.at(int(min(compared_at, resumed.stop - 1)))
    if replayed and resumed.epochs.of(compared_at) < unbroken.epochs.of(unbroken.stop):
        epoch_position = resumed.epochs.position(compared_at)
        old_rate = unbroken.lr.at(round(epoch_position * unbroken.epochs.length))
    else:
        old_rate = unbroken.lr.at(min(count_iterations_done(plan, unbroken), unbroken.stop - 1))
    if not math.isclose(old_rate, new_rate, rel_tol=NOTICEABLE):
        yield _format_jump(old_rate, new_rate)


def _describe_jump_from_saved_rate(plan: Plan[Any], resumed: Schedule) -> Iterator[str]:
    """Yield a sentence if the last rate in the checkpoint does not lie on this launch's curve.

    It is the only evidence of a jump where the first launch is not known.
    """
    checkpoint = plan.launch.checkpoint
    saved_rate = checkpoint.saved.get(LAST_RATE) if checkpoint else None
    if saved_rate is None:
        return
    planned = _build_without_resume(plan)
    if not planned:
        return
    previous_rate = planned.lr.at(min(max(resumed.start, 1), planned.stop) - 1)
    next_rate = resumed.lr.at(resumed.start)
    if not any(
        math.isclose(saved_rate, rate, rel_tol=NOTICEABLE) for rate in (previous_rate, next_rate)
    ):
        yield _format_jump(saved_rate, next_rate)


def _format_jump(old_rate: float, new_rate: float) -> str:
    ratio = new_rate / old_rate if old_rate > 0 else 0
    fold = f" ({format_number(round(ratio))}-fold)" if 2 <= ratio < math.inf else ""
    return f"the rate jumps from {format_rate(old_rate)} to {format_rate(new_rate)}{fold}"


def _build_without_resume(plan: Plan[Any]) -> Schedule | None:
    """Build the schedule that the plan's settings give from iteration 0, or None if that fails."""
    length = plan.reading.length
    if not length:
        return None
    built = plan.trainer.build(plan.reading.settings, length, None)
    return built if isinstance(built, Schedule) else None


def _describe_length_mismatch(plan: Plan[Any], resumed: Schedule) -> Iterator[str]:
    """Yield what follows if a resumed run ends at another iteration than its schedule is sized for.

    Either its last rate is another one, or its decays come at other epochs.
    """
    planned = _build_without_resume(plan)
    if planned is None or resumed.stop == planned.stop:
        return
    last_rate = resumed.lr.at(resumed.stop - 1)
    planned_last_rate = planned.lr.at(planned.stop - 1)
    if not math.isclose(last_rate, planned_last_rate, rel_tol=NOTICEABLE):
        gap = format_count(abs(resumed.stop - planned.stop), "iteration")
        side = "past the end of" if resumed.stop > planned.stop else "before the end of"
        yield (
            f"the run stops {gap} {side} its schedule, "
            f"at {format_rate(last_rate)} instead of {format_rate(planned_last_rate)}"
        )
    elif shared_drops := {*planned.lr.drops()} & {*resumed.lr.drops()}:
        first_drop = min(shared_drops)
        real_epoch = resumed.epochs.position(first_drop)
        planned_epoch = planned.epochs.position(first_drop)
        if real_epoch != planned_epoch:
            yield f"the decay set for epoch {planned_epoch:.4g} comes at epoch {real_epoch:.4g}"


def measure_replayed_warmup(plan: Plan[Any]) -> float | None:
    """Return the largest factor by which a replayed warm-up moves the rate, up or down.

    It is 1 if the run has that rate anyway, and None if no warm-up is replayed.
    """
    warmup = plan.fact(Warmup)
    if not (warmup and warmup.replay_switch and plan.resumed_at and plan.schedule):
        return None
    no_warmup = plan.apply_proposal(Proposal({warmup.replay_switch: False})).schedule
    if no_warmup is None:
        return None
    last = int(min(no_warmup.start + warmup.iterations, no_warmup.stop)) - 1
    # A step schedule only falls, so its extremes are at the warm-up's two ends.
    rates = [warmup.rate, no_warmup.lr.at(no_warmup.start), no_warmup.lr.at(last)]
    if min(rates) <= 0:
        return math.inf
    return max(max(rates) / warmup.rate, warmup.rate / min(rates))


def count_epochs(plan: Plan[Any]) -> int:
    """Count the epochs that are finished when the run ends. It is 0 without a schedule."""
    return plan.schedule.epochs.of(plan.schedule.stop) if plan.schedule else 0


def get_total_batch(plan: Plan[Any]) -> int:
    """Return the batch over all GPUs, or 0 if it is not known."""
    length = plan.reading.length
    if length and length.batch:
        return length.batch
    return value_of(plan.launch.batch_size) or 0
