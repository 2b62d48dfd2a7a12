"""Rules on a run that goes on from a checkpoint."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from lrviz.findings import Proposal
from lrviz.schedule import Schedule
from lrviz.trainers.common.facts import Rate, Warmup
from lrviz.trainers.common.kinds import trains_nothing
from lrviz.trainers.common.plan import Plan
from lrviz.trainers.common.problem import Problem, note, warning
from lrviz.words import count, listed, number, rate, short

NOTICEABLE = 0.01
_USUAL_CHANGES = ("its batch size", "GPUs", "data")


def resume_changes_schedule(plan: Plan[Any]) -> Iterator[Problem]:
    """A resumed run leaves the curve that the first launch was on.

    A checkpoint keeps the iteration count, while the curve is rebuilt from the new settings. So
    the rate can jump, the run can pass the schedule's end, where a cosine climbs again, or it can
    stop while the rate is still high. Differences under 1% are not reported.

    Example: --samples 3712 --batch-size 8 --resume-epoch 26 --before batch-size=4
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, NUM_EPOCHS: 80, LR: 0.003,
          MOMS: [0.95, 0.85], PCT_START: 0.4, DIV_FACTOR: 10}

    Instead: --samples 3712 --batch-size 4 --resume-epoch 26
        OPTIMIZATION: {OPTIMIZER: adam_onecycle, NUM_EPOCHS: 80, LR: 0.003,
          MOMS: [0.95, 0.85], PCT_START: 0.4, DIV_FACTOR: 10}
    """
    # Where the earlier launch is not known, the checkpoint's count can still show a misfit.
    if not (plan.schedule and plan.is_resumed) or (plan.earlier and not plan.before):
        return
    unbroken = plan.earlier.schedule if plan.earlier else None
    jump = _jump(plan, plan.schedule, unbroken) if unbroken else ()
    if effects := [*jump, *_misfit(plan, plan.schedule)]:
        earlier = [f"{name} {value}" for name, value in plan.before.items()]
        message = f"after the resume at epoch {plan.resumed_at}, {'; '.join(effects)}"
        remedy = (
            f"resume with the first launch's settings ({listed(earlier or _USUAL_CHANGES)}), "
            "or load only the weights and start a fresh schedule"
        )
        base = plan.fact(Rate)
        yield warning(
            "", message, remedy, span=plan.tree.place(base.key if base else ""), on_curve=True
        )


def _jump(plan: Plan[Any], resumed: Schedule, unbroken: Schedule) -> Iterator[str]:
    """Compares the two launches at the checkpoint, or after a replayed warm-up."""
    checkpoint = unbroken.epochs.start_of(plan.resumed_at)
    saved = plan.launch.checkpoint and plan.launch.checkpoint.iteration
    if saved and unbroken.epochs.of(saved) == plan.resumed_at:
        checkpoint = saved  # it may lie inside the epoch
    before = unbroken.lr.at(min(checkpoint, unbroken.stop - 1))
    warmup = plan.fact(Warmup)
    skipped = warmup.iterations if warmup and warmup.replayed else 0
    after = resumed.lr.at(int(min(resumed.start + skipped, resumed.stop - 1)))
    if skipped and resumed.epochs.of(resumed.start + skipped) < unbroken.epochs.of(unbroken.stop):
        position = resumed.epochs.position(resumed.start + skipped)
        before = unbroken.lr.at(round(position * unbroken.epochs.length))
    if skipped < resumed.iterations and not math.isclose(before, after, rel_tol=NOTICEABLE):
        ratio = after / before if before > 0 else 0
        fold = f" ({number(round(ratio))}-fold)" if 2 <= ratio < math.inf else ""
        yield f"the rate jumps from {rate(before)} to {rate(after)}{fold}"


def _misfit(plan: Plan[Any], resumed: Schedule) -> Iterator[str]:
    """Compares the run with the one that these settings give from the start."""
    settings, length = plan.reading.settings, plan.reading.length
    planned = plan.trainer.build(settings, length, None) if length else None
    if not isinstance(planned, Schedule) or resumed.stop == planned.stop:
        return
    end, meant = resumed.lr.at(resumed.stop - 1), planned.lr.at(planned.stop - 1)
    gap = count(abs(resumed.stop - planned.stop), "iteration")
    if not math.isclose(end, meant, rel_tol=NOTICEABLE):
        how = "past the end of" if resumed.stop > planned.stop else "short of the end of"
        yield f"the run stops {gap} {how} its schedule, at {rate(end)} instead of {rate(meant)}"
    elif unmoved := sorted({*planned.lr.drops()} & {*resumed.lr.drops()}):
        real, written = resumed.epochs.position(unmoved[0]), planned.epochs.position(unmoved[0])
        yield f"the decay set for epoch {written:.4g} comes at epoch {real:.4g}"


def resume_replays_warmup(plan: Plan[Any]) -> Iterator[Problem]:
    """The warm-up counts from the start of the process, so a resumed run goes through it again.

    It runs at the undecayed warm-up rate, even where the schedule is already below that.

    Example:
        TRAIN: {lr_step: '4,6', begin_epoch: 5, RESUME: true, warmup: true, warmup_step: 1000}

    Instead:
        TRAIN: {lr_step: '4,6', begin_epoch: 5, RESUME: true, warmup: false}
    """
    warmup = plan.fact(Warmup)
    if not (warmup and warmup.replayed and plan.resumed_at) or plan.reported(trains_nothing):
        return
    message = (
        f"the resume at epoch {plan.resumed_at} replays the warm-up: "
        f"{count(warmup.iterations, 'iteration')} at {rate(warmup.rate)}"
    )
    if plan.schedule and warmup.iterations < plan.schedule.iterations:
        scheduled = plan.schedule.lr.at(plan.schedule.start + int(warmup.iterations))
        if math.isclose(scheduled, warmup.rate, rel_tol=NOTICEABLE):
            message += ", which changes nothing, since that is the scheduled rate too"
            yield note(warmup.replayed, message)
            return
        message += f", before the rate goes to {rate(scheduled)}"
    remedy = f"set {short(warmup.replayed)} to false for this launch"
    change = Proposal({warmup.replayed: False})
    yield warning(warmup.replayed, message, remedy, proposal=change, on_curve=True)


RULES = (resume_changes_schedule, resume_replays_warmup)
