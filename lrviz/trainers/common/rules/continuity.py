"""Whether a resumed run stays on its first launch's curve, and what would keep it there."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from lrviz.errors import LrvizError
from lrviz.findings import Proposal
from lrviz.schedule import Schedule
from lrviz.trainers.common.config.facts import Rate, Warmup
from lrviz.trainers.common.config.reader import as_number
from lrviz.trainers.common.launch import value_of
from lrviz.trainers.common.options import is_option
from lrviz.trainers.common.plan import Plan
from lrviz.trainers.common.rules.annealing import (
    follows_from,
    propose_new_schedule,
    simulate_from_scratch,
)
from lrviz.words import (
    format_count,
    format_number,
    format_proposal,
    format_rate,
    join_words,
    round_proposal,
    short_key,
)

NOTICEABLE = 0.01
_SETTLING = 0.25  # the share of a resumed run after which it should be back on its curve
LAST_RATE = "last_rate"  # a key of Checkpoint.saved


def resume_effects(plan: Plan[Any]) -> list[str]:
    # Where the earlier launch is not known, the checkpoint's count can still show a misfit.
    if not (plan.schedule and plan.is_resumed):
        return []
    if plan.schedule.start == 0:
        return []  # the trainer starts the run again, which another rule reports
    unbroken = plan.earlier.schedule if plan.earlier else None
    # With the same settings too, a checkpoint can make the trainer repeat an epoch.
    repeats = unbroken and plan.schedule.stop == unbroken.stop + plan.schedule.epochs.length
    if plan.earlier and not (plan.before or repeats):
        return []
    jump = _jump(plan, plan.schedule, unbroken) if unbroken else _leap(plan, plan.schedule)
    effects = [*jump, *_misfit(plan, plan.schedule)]
    return effects or list(_early_end(plan.schedule, unbroken))


def _early_end(resumed: Schedule, unbroken: Schedule | None) -> Iterator[str]:
    """A checkpoint can restore a schedule in iterations, which longer epochs then use up early."""
    if unbroken is None or resumed.epochs.length <= unbroken.epochs.length:
        return
    if not (resumed.by_epoch and resumed.start < unbroken.stop < resumed.stop):
        return
    last = resumed.lr.at(resumed.stop - 1)
    is_flat = math.isclose(resumed.lr.at(unbroken.stop), last, rel_tol=NOTICEABLE)
    if is_flat and not follows_from(resumed, unbroken, _SETTLING):
        idle = format_count(resumed.stop - unbroken.stop, "iteration")
        yield f"the schedule ends {idle} before the run does, and then stays at {format_rate(last)}"


def iterations_done(plan: Plan[Any], unbroken: Schedule) -> int:
    """Count the iterations that the first launch had finished when it saved the checkpoint."""
    epoch_start = unbroken.epochs.start_of(plan.resumed_at)
    saved = plan.launch.checkpoint and plan.launch.checkpoint.iteration
    if not saved:
        return epoch_start
    # A checkpoint can be saved anywhere inside an epoch, also after its last iteration.
    is_in_epoch = epoch_start <= saved <= unbroken.epochs.start_of(plan.resumed_at + 1)
    return saved if is_in_epoch or not unbroken.by_epoch else epoch_start


def describe_resume_point(plan: Plan[Any]) -> str:
    """Complete "resumes after …" with what was done, in the unit that the run counts."""
    if plan.schedule and not plan.schedule.by_epoch:
        return format_count(plan.schedule.start, "iteration")
    checkpoint = plan.launch.checkpoint
    length = plan.reading.length
    if checkpoint and length and not length.by_epoch:  # a finished run has no schedule
        return format_count(checkpoint.iteration or 0, "iteration")
    return format_count(plan.resumed_at, "finished epoch")


def _jump(plan: Plan[Any], resumed: Schedule, unbroken: Schedule) -> Iterator[str]:
    """Compares the two launches at the checkpoint, or after a replayed warm-up."""
    checkpoint = iterations_done(plan, unbroken)
    before = unbroken.lr.at(min(checkpoint, unbroken.stop - 1))
    warmup = plan.fact(Warmup)
    skipped = warmup.iterations if warmup and warmup.replayed else 0
    after = resumed.lr.at(int(min(resumed.start + skipped, resumed.stop - 1)))
    if skipped and resumed.epochs.of(resumed.start + skipped) < unbroken.epochs.of(unbroken.stop):
        position = resumed.epochs.position(resumed.start + skipped)
        before = unbroken.lr.at(round(position * unbroken.epochs.length))
    if skipped < resumed.iterations and not math.isclose(before, after, rel_tol=NOTICEABLE):
        yield _jumps(before, after)


def _leap(plan: Plan[Any], resumed: Schedule) -> Iterator[str]:
    """Without the first launch, the last rate in the checkpoint shows if it had this curve."""
    saved = plan.launch.checkpoint.saved.get(LAST_RATE) if plan.launch.checkpoint else None
    if saved is None or not (planned := _planned(plan)):
        return
    last = planned.lr.at(min(max(resumed.start, 1), planned.stop) - 1)
    after = resumed.lr.at(resumed.start)
    if not any(math.isclose(saved, own, rel_tol=NOTICEABLE) for own in (last, after)):
        yield _jumps(saved, after)


def _jumps(before: float, after: float) -> str:
    ratio = after / before if before > 0 else 0
    fold = f" ({format_number(round(ratio))}-fold)" if 2 <= ratio < math.inf else ""
    return f"the rate jumps from {format_rate(before)} to {format_rate(after)}{fold}"


def _planned(plan: Plan[Any]) -> Schedule | None:
    """The run that these settings give from the start."""
    settings, length = plan.reading.settings, plan.reading.length
    planned = plan.trainer.build(settings, length, None) if length else None
    return planned if isinstance(planned, Schedule) else None


def _misfit(plan: Plan[Any], resumed: Schedule) -> Iterator[str]:
    planned = _planned(plan)
    if planned is None or resumed.stop == planned.stop:
        return
    end, meant = resumed.lr.at(resumed.stop - 1), planned.lr.at(planned.stop - 1)
    gap = format_count(abs(resumed.stop - planned.stop), "iteration")
    if not math.isclose(end, meant, rel_tol=NOTICEABLE):
        how = "past the end of" if resumed.stop > planned.stop else "short of the end of"
        yield f"the run stops {gap} {how} its schedule, at {format_rate(end)} instead of {format_rate(meant)}"
    elif unmoved := sorted({*planned.lr.drops()} & {*resumed.lr.drops()}):
        real, written = resumed.epochs.position(unmoved[0]), planned.epochs.position(unmoved[0])
        if real != written:
            yield f"the decay set for epoch {written:.4g} comes at epoch {real:.4g}"


def measure_replayed_warmup(plan: Plan[Any]) -> float | None:
    """Give the largest factor by which a replayed warm-up moves the rate, up or down.

    It is 1 if the run has that rate anyway, and None if no warm-up is replayed.
    """
    warmup = plan.fact(Warmup)
    if not (warmup and warmup.replayed and plan.resumed_at and plan.schedule):
        return None
    plain = plan.apply_proposal(Proposal({warmup.replayed: False})).schedule
    if plain is None:
        return None
    last = int(min(plain.start + warmup.iterations, plain.stop)) - 1
    # A step schedule only falls, so its extremes are at the warm-up's two ends.
    rates = [warmup.rate, plain.lr.at(plain.start), plain.lr.at(last)]
    if min(rates) <= 0:
        return math.inf
    return max(max(rates) / warmup.rate, warmup.rate / min(rates))


def way_to_go_on(plan: Plan[Any]) -> tuple[str, Proposal | None]:
    """The least change that goes on along the first launch's curve, or else a new start."""
    first, afresh = plan.earlier, plan.trainer.new_schedule_advice
    if first is None and (fitting := _batch_of_checkpoint(plan)):
        text = f"total batch size {fitting.options['batch_size']} continues the curve"
        return _keep_smaller_batch(plan, text, fitting)
    if first is None:
        return f"resume with the first launch's batch, GPUs and data, or {afresh}", None
    if not plan.before:
        return "resume from a checkpoint that was saved after an epoch's end", None
    if new_schedule := _follow_finished_run(plan, first):
        return new_schedule
    batch, gpus = total_batch(first), value_of(plan.launch.gpus) or 1
    if not batch and (now := plan.reading.length) and (then := first.reading.length):
        batch = round(total_batch(plan) * now.per_epoch / then.per_epoch / gpus) * gpus
    # Where these GPUs cannot share that batch, fewer of them can.
    sharing = next(n for n in range(min(gpus, 1024), 0, -1) if batch % n == 0)
    fewer = {"gpus": sharing} if sharing < gpus else {}
    same_batch = Proposal(options={**fewer, "batch_size": batch})
    if batch and batch != total_batch(plan) and _goes_on(plan, same_batch):
        each = f", {batch // sharing} on each GPU," if sharing > 1 else ""
        each = f" on only {format_count(sharing, 'GPU')}" if fewer else each
        text = f"total batch size {batch}{each} continues the curve exactly"
        return _keep_smaller_batch(plan, text, same_batch)
    options = {name.replace("-", "_"): v for name, v in plan.before.items() if is_option(name)}
    keys = {key: value for key, value in plan.before.items() if key in (*plan.used, *first.used)}
    as_before = Proposal(keys, options)
    settings = join_words(f"{name} {value}" for name, value in plan.before.items())
    remedy = f"resume with the first launch's settings ({settings}), or {afresh}"
    return remedy, as_before if _goes_on(plan, as_before) else None


def _keep_smaller_batch(
    plan: Plan[Any], text: str, old_batch: Proposal
) -> tuple[str, Proposal | None]:
    """Give the remedy of going back to the old batch, unless that may not fit in memory."""
    if not _is_batch_lowered(plan, old_batch.options["batch_size"]):
        return text, old_batch
    meant = simulate_from_scratch(plan)
    if not (plan.schedule and meant):
        return text, old_batch
    going_back = f"{text}, if it fits in memory"
    if follows_from(plan.schedule, meant, _SETTLING):
        return f"{going_back}. The smaller batch is safe too: its rate soon rejoins the curve", None
    new = propose_new_schedule(plan)
    if iteration := _rescale_iteration(plan, meant):
        edit = f"set `{plan.trainer.iteration_entry}` to {iteration} in the checkpoint"
        keeping = f"To keep the smaller batch on that curve, {edit}. Or {new.text}"
    else:
        keeping = f"To keep the smaller batch, {new.text}"
    return f"{going_back}. {keeping}", new.proposal


def _is_batch_lowered(plan: Plan[Any], old_total: int) -> bool:
    """Tell whether each GPU has fewer samples than before. Fewer GPUs alone save no memory."""
    if not 0 < total_batch(plan) < old_total:
        return False
    first, gpus = plan.earlier, value_of(plan.launch.gpus) or 1
    if first is None:
        # If these GPUs cannot give the checkpoint's epochs their length, it is they that changed.
        checkpoint = plan.launch.checkpoint
        length = plan.apply_proposal(Proposal(options={"batch_size": old_total})).reading.length
        if not (checkpoint and length):
            return False
        return (checkpoint.iteration or 0) // checkpoint.epochs == length.per_epoch
    if total_batch(first):
        return total_batch(plan) / gpus < old_total / (value_of(first.launch.gpus) or gpus)
    keys = (key for key, option in plan.trainer.stand_ins.items() if option == "batch_size")
    pairs = ((as_number(plan.root.get(key)), as_number(first.root.get(key))) for key in keys)
    return any(new and old and new < old for new, old in pairs)


def _rescale_iteration(plan: Plan[Any], meant: Schedule) -> int | None:
    """Find the iteration count with which the checkpoint would resume on the `meant` curve."""
    checkpoint = plan.launch.checkpoint
    if not (plan.trainer.iteration_entry and checkpoint and meant.by_epoch):
        return None
    position: float = checkpoint.epochs
    if plan.earlier and (unbroken := plan.earlier.schedule):
        position = unbroken.epochs.position(iterations_done(plan, unbroken))
    iteration = round(position * meant.epochs.length)
    edited = replace(plan.launch, checkpoint=checkpoint._replace(iteration=iteration))
    resumed = plan.under(edited).schedule
    is_on_curve = resumed and resumed.stop == meant.stop and follows_from(resumed, meant, 0)
    return iteration if is_on_curve else None


def _follow_finished_run(plan: Plan[Any], first: Plan[Any]) -> tuple[str, Proposal | None] | None:
    """Propose a new, gentler schedule if the first launch has reached the end of its own."""
    base = plan.fact(Rate)
    if not (base and plan.schedule and first.schedule):
        return None
    gentle = round_proposal(base.value / 10)
    proposal: Proposal | None = None
    if plan.schedule.by_epoch:
        if not plan.resumed_at >= last_epoch(first) > 0:
            return None
        left = last_epoch(plan) - plan.resumed_at
        extra = format_count(left, "more epoch")
        proposal = Proposal({base.key: gentle}, {"epochs": left}, starts_new_schedule=True)
    else:
        # Some runners save the index of the last iteration, and others the count.
        if iterations_done(plan, first.schedule) < first.schedule.stop - 1:
            return None
        left = plan.schedule.stop - first.schedule.stop
        if left <= 0:
            return None
        extra = format_count(left, "more iteration")
        # The edited keys that hold the run's length, such as max_iters and a scheduler's end.
        lengths = {key: left for key in plan.before if plan.root.get(key) == plan.schedule.stop}
        if lengths:
            proposal = Proposal({base.key: gentle, **lengths}, starts_new_schedule=True)
    remedy = (
        f"the first launch has finished its schedule; for {extra} on a new one, "
        f"with {short_key(base.key)} at about {format_proposal(gentle)}, {plan.trainer.new_schedule_advice}"
    )
    return remedy, proposal


def _batch_of_checkpoint(plan: Plan[Any]) -> Proposal | None:
    """The batch that gives an epoch the length which the checkpoint's two counts show."""
    checkpoint, samples = plan.launch.checkpoint, value_of(plan.launch.samples)
    if not (checkpoint and samples and 0 < checkpoint.epochs <= (checkpoint.iteration or 0)):
        return None
    length, gpus = (checkpoint.iteration or 0) // checkpoint.epochs, value_of(plan.launch.gpus) or 1
    fitting = Proposal(options={"batch_size": math.ceil(samples / length / gpus) * gpus})
    return fitting if _goes_on(plan, fitting) else None


def _goes_on(plan: Plan[Any], proposal: Proposal) -> bool:
    try:
        other = plan.apply_proposal(proposal)
    except LrvizError:
        return False
    return other.schedule is not None and not resume_effects(other)


def last_epoch(plan: Plan[Any]) -> int:
    return plan.schedule.epochs.of(plan.schedule.stop) if plan.schedule else 0


def total_batch(plan: Plan[Any]) -> int:
    length = plan.reading.length
    return (length and length.batch) or value_of(plan.launch.batch_size) or 0
