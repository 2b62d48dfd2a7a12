"""What would keep a resumed run on its first launch's curve."""

import math
from dataclasses import replace
from typing import Any

from lrviz.errors import LrvizError
from lrviz.findings import Proposal
from lrviz.schedule import Schedule
from lrviz.trainers.common.config.facts import Rate
from lrviz.trainers.common.config.reader import as_number
from lrviz.trainers.common.launch import value_of
from lrviz.trainers.common.options import is_option
from lrviz.trainers.common.plan import Plan
from lrviz.trainers.common.rules.annealing import (
    Remedy,
    follows_curve,
    propose_new_schedule,
    simulate_from_scratch,
)
from lrviz.trainers.common.rules.continuity import (
    SETTLING_SHARE,
    count_epochs,
    count_iterations_done,
    get_total_batch,
    list_resume_effects,
)
from lrviz.words import format_count, format_proposal, join_words, round_proposal, short_key

_MOST_GPUS_TRIED = 1024


def propose_continuation(plan: Plan[Any]) -> Remedy:
    """Find the least change that keeps a resumed run on its curve, or else advise a new start."""
    first_plan = plan.earlier
    if first_plan is None:
        if batch := _infer_batch_from_checkpoint(plan):
            text = f"total batch size {batch} continues the curve"
            return _allow_for_memory(plan, text, Proposal(options={"batch_size": batch}))
        advice = plan.trainer.new_schedule_advice
        return Remedy(f"resume with the first launch's batch, GPUs and data, or {advice}")
    if not plan.before:
        return Remedy("resume from a checkpoint that was saved after an epoch's end")
    return (
        _propose_after_finished_run(plan, first_plan)
        or _propose_first_batch(plan, first_plan)
        or _propose_first_settings(plan, first_plan)
    )


def _propose_first_batch(plan: Plan[Any], first_plan: Plan[Any]) -> Remedy | None:
    """Propose the first launch's total batch, or return None if that is not enough to fix it."""
    gpus = value_of(plan.launch.gpus) or 1
    batch = get_total_batch(first_plan)
    new_length = plan.reading.length
    old_length = first_plan.reading.length
    if not batch and new_length and old_length:
        # Infer it from the lengths of the two launches' epochs.
        scaled_batch = get_total_batch(plan) * new_length.per_epoch / old_length.per_epoch
        batch = round(scaled_batch / gpus) * gpus
    if not batch or batch == get_total_batch(plan):
        return None
    # Where these GPUs cannot share that batch, fewer of them can.
    counts = range(min(gpus, _MOST_GPUS_TRIED), 0, -1)
    usable_gpus = next(count for count in counts if batch % count == 0)
    if usable_gpus < gpus:
        proposal = Proposal(options={"gpus": usable_gpus, "batch_size": batch})
        sharing = f" on only {format_count(usable_gpus, 'GPU')}"
    else:
        proposal = Proposal(options={"batch_size": batch})
        sharing = f", {batch // gpus} on each GPU," if gpus > 1 else ""
    if not _stays_on_curve(plan, proposal):
        return None
    text = f"total batch size {batch}{sharing} continues the curve exactly"
    return _allow_for_memory(plan, text, proposal)


def _propose_first_settings(plan: Plan[Any], first_plan: Plan[Any]) -> Remedy:
    """Advise going back to all settings of the first launch, with a proposal if that works."""
    before = plan.before
    used_keys = (*plan.used, *first_plan.used)
    options = {name.replace("-", "_"): value for name, value in before.items() if is_option(name)}
    keys = {key: value for key, value in before.items() if key in used_keys}
    proposal = Proposal(keys, options)
    settings = join_words(f"{name} {value}" for name, value in before.items())
    advice = plan.trainer.new_schedule_advice
    text = f"resume with the first launch's settings ({settings}), or {advice}"
    return Remedy(text, proposal if _stays_on_curve(plan, proposal) else None)


def _allow_for_memory(plan: Plan[Any], text: str, old_batch: Proposal) -> Remedy:
    """Complete the remedy of going back to the old batch, which `text` words.

    If the user has lowered the batch, the old one may not fit in memory. The remedy then also
    says how to keep the smaller batch, and proposes that instead.
    """
    if not _is_batch_lowered(plan, old_batch.options["batch_size"]):
        return Remedy(text, old_batch)
    from_scratch = simulate_from_scratch(plan)
    if not (plan.schedule and from_scratch):
        return Remedy(text, old_batch)
    going_back = f"{text}, if it fits in memory"
    if follows_curve(plan.schedule, from_scratch, SETTLING_SHARE):
        return Remedy(
            f"{going_back}. The smaller batch is safe too: its rate soon rejoins the curve"
        )
    new_schedule = propose_new_schedule(plan)
    if iteration := _rescale_iteration(plan, from_scratch):
        edit = (
            "change the checkpoint's iteration count (its entry "
            f"'{plan.trainer.iteration_entry}') to {iteration}"
        )
        keeping = f"To keep the smaller batch on that curve, {edit}. Or {new_schedule.text}"
    else:
        keeping = f"To keep the smaller batch, {new_schedule.text}"
    return Remedy(f"{going_back}. {keeping}", new_schedule.proposal)


def _is_batch_lowered(plan: Plan[Any], old_total: int) -> bool:
    """Tell whether each GPU has fewer samples than when the total batch was `old_total`.

    A smaller total is not enough, since fewer GPUs alone save no memory.
    """
    new_total = get_total_batch(plan)
    if not 0 < new_total < old_total:
        return False
    first_plan = plan.earlier
    if first_plan is None:
        # If these GPUs cannot give the checkpoint's epochs their length, it is they that changed.
        checkpoint = plan.launch.checkpoint
        length = plan.apply_proposal(Proposal(options={"batch_size": old_total})).reading.length
        if not (checkpoint and length):
            return False
        return (checkpoint.iteration or 0) // checkpoint.epochs == length.per_epoch
    if get_total_batch(first_plan):
        new_gpus = value_of(plan.launch.gpus) or 1
        old_gpus = value_of(first_plan.launch.gpus) or new_gpus
        return new_total / new_gpus < old_total / old_gpus
    for key, option in plan.trainer.stand_ins.items():
        if option == "batch_size":
            new_batch = as_number(plan.root.get(key))
            old_batch = as_number(first_plan.root.get(key))
            if new_batch and old_batch and new_batch < old_batch:
                return True
    return False


def _rescale_iteration(plan: Plan[Any], target: Schedule) -> int | None:
    """Find the iteration count with which the checkpoint would resume on the `target` curve.

    Returns None if editing that count is not enough, or if the trainer's checkpoints have no
    single entry that holds it (`iteration_entry`).
    """
    checkpoint = plan.launch.checkpoint
    if not (plan.trainer.iteration_entry and checkpoint and target.by_epoch):
        return None
    epochs_done: float = checkpoint.epochs
    if plan.earlier and plan.earlier.schedule:
        # The launch that saved the checkpoint shows whether it was saved within an epoch.
        unbroken = plan.earlier.schedule
        epochs_done = unbroken.epochs.position(count_iterations_done(plan, unbroken))
    iteration = round(epochs_done * target.epochs.length)
    edited = replace(plan.launch, checkpoint=checkpoint._replace(iteration=iteration))
    resumed = plan.under(edited).schedule
    if resumed and resumed.stop == target.stop and follows_curve(resumed, target, after_share=0):
        return iteration
    return None


def _propose_after_finished_run(plan: Plan[Any], first_plan: Plan[Any]) -> Remedy | None:
    """Propose a new schedule at a tenth of the rate, if the first launch has finished its own."""
    rate = plan.fact(Rate)
    resumed = plan.schedule
    unbroken = first_plan.schedule
    if not (rate and resumed and unbroken):
        return None
    lower_rate = round_proposal(rate.value / 10)
    proposal: Proposal | None = None
    if resumed.by_epoch:
        if not plan.resumed_at >= count_epochs(first_plan) > 0:
            return None
        left = count_epochs(plan) - plan.resumed_at
        extra = format_count(left, "more epoch")
        proposal = Proposal({rate.key: lower_rate}, {"epochs": left}, starts_new_schedule=True)
    else:
        # Some runners save the index of the last iteration, and others the count.
        if count_iterations_done(plan, unbroken) < unbroken.stop - 1:
            return None
        left = resumed.stop - unbroken.stop
        if left <= 0:
            return None
        extra = format_count(left, "more iteration")
        # The edited keys that hold the run's length, such as max_iters and a scheduler's end.
        lengths = {key: left for key in plan.before if plan.root.get(key) == resumed.stop}
        if lengths:
            proposal = Proposal({rate.key: lower_rate, **lengths}, starts_new_schedule=True)
    text = (
        f"the first launch has finished its schedule. To train {extra} on a new schedule, set "
        f"{short_key(rate.key)} to about {format_proposal(lower_rate)}, "
        f"and {plan.trainer.new_schedule_advice}"
    )
    return Remedy(text, proposal)


def _infer_batch_from_checkpoint(plan: Plan[Any]) -> int | None:
    """Infer the first launch's total batch from the checkpoint's counts of epochs and iterations.

    Returns None unless the run stays on its curve with that batch.
    """
    checkpoint = plan.launch.checkpoint
    samples = value_of(plan.launch.samples)
    if not (checkpoint and samples):
        return None
    iterations = checkpoint.iteration or 0
    if not 0 < checkpoint.epochs <= iterations:
        return None
    epoch_length = iterations // checkpoint.epochs
    gpus = value_of(plan.launch.gpus) or 1
    batch = math.ceil(samples / epoch_length / gpus) * gpus
    return batch if _stays_on_curve(plan, Proposal(options={"batch_size": batch})) else None


def _stays_on_curve(plan: Plan[Any], proposal: Proposal) -> bool:
    """Tell whether the resumed run would continue its curve if the user followed a proposal."""
    try:
        corrected = plan.apply_proposal(proposal)
    except LrvizError:
        return False
    return corrected.schedule is not None and not list_resume_effects(corrected)
