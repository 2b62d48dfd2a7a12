"""The common mistakes of carrying a recipe over to another length or another batch."""

from collections.abc import Iterator, Sequence
from typing import Any

from lrviz.findings import Proposal
from lrviz.trainers.common.config.facts import DecayFactor, MadeFor, Milestones, Rate, Warmup
from lrviz.trainers.common.launch import Origin
from lrviz.trainers.common.plan import Plan
from lrviz.trainers.common.problem import Problem, error, note, warning
from lrviz.trainers.common.rules.continuity import measure_replayed_warmup
from lrviz.trainers.common.rules.kinds import trains_nothing
from lrviz.words import (
    format_count,
    format_literal,
    format_number,
    format_proposal,
    join_words,
    round_proposal,
    short_key,
    shorten,
)

# Where stock step recipes put their last decay: those that have to be shortened, and the 1x one.
_LAST_DECAY, _LAST_DECAY_OF_1X = 0.87, 11 / 12
_NEGLIGIBLE = 0.0101  # of the rate
_NEAR_SCHEDULED_RATE = 2  # as a factor, up or down
_USUAL_WARMUP = 0.05  # of the run
# Shares of the run. Whoever counts a warm-up in epochs can see its share, so more is let pass.
_MOST_WARMUP, _MOST_WARMUP_IN_EPOCHS = 1 / 3, 1 / 2


def milestone_never_reached(plan: Plan[Any]) -> Iterator[Problem]:
    """A decay is set for a point that the run does not get to.

    It usually follows from shortening a run: milestones do not move with its length. The remedy
    gives milestones in the same proportions, with the last at 87% of the run.

    Example:
        TRAIN: {lr_step: '45,52', end_epoch: 12}

    Instead:
        TRAIN: {lr_step: '9,10', end_epoch: 12}
    """
    for steps in plan.facts_of(Milestones):
        if steps.missed and not plan.problems_of_kind(trains_nothing):
            missed = shorten(join_words(map(format_number, steps.missed)))
            plural = "s" if len(steps.missed) > 1 else ""
            message = (
                f"the run ends after {format_count(steps.end, steps.unit)}, "
                f"before the decay{plural} at {missed}"
            )
            if len(steps.missed) == len(steps.written):
                message += ": the rate never drops"
            last = steps.end * _LAST_DECAY
            yield _rescaled(plan, steps, message, last / max(*steps.written, last, 1e-9))


def decays_too_early(plan: Plan[Any]) -> Iterator[Problem]:
    """More than half of the run is spent at a hundredth of the rate or less.

    It usually follows from stretching a run: milestones do not move with its length. The remedy
    gives them the share of the run that they had in the file or, failing that, in a 1x schedule.

    Example:
        TRAIN: {lr: 0.01, lr_step: '8,11', end_epoch: 100}

    Instead:
        TRAIN: {lr: 0.01, lr_step: '67,92', end_epoch: 100}
    """
    for steps in plan.facts_of(Milestones):
        step = _negligible_since(steps, plan.facts_of(DecayFactor))
        if not step or not 0 < (since := steps.origin + step) < steps.end / 2 or steps.missed:
            continue
        top = "its peak"
        if plan.schedule and not plan.is_resumed:  # a floor or a later ramp can hold the rate up
            lr, base = plan.schedule.lr, plan.fact(Rate)
            middle = lr.at((lr.start + lr.stop) // 2)
            if middle > _NEGLIGIBLE * lr.bounds()[1]:
                if not base or middle > _NEGLIGIBLE * base.value:
                    continue
                top = short_key(base.key)  # decays inside the warm-up lower the peak too
        share = min(1 - since / steps.end, 0.99)  # never rounded up to all of it
        message = (
            f"from {steps.unit} {format_number(since)} of {format_number(steps.end)} on, "
            f"{share:.0%} of the run, the rate is a hundredth of {top} or less"
        )
        last, meant = max(steps.written), plan.document.root.get(steps.end_key)
        if steps.origin or not (isinstance(meant, int) and last < meant < 2 * step):
            meant = last / _LAST_DECAY_OF_1X
        if step / meant >= 0.5:
            yield _rescaled(plan, steps, message, (steps.end - steps.origin) / meant)


def _negligible_since(steps: Milestones, factors: Sequence[DecayFactor]) -> float | None:
    section = steps.key.rpartition(".")[0]
    factor = next((f.value for f in factors if section.startswith(f.key.rpartition(".")[0])), 1)
    passed = enumerate(sorted(steps.written), 1) if 0 < factor < 1 else ()
    return next((step for decays, step in passed if factor**decays <= _NEGLIGIBLE), None)


def _rescaled(plan: Plan[Any], steps: Milestones, message: str, scale: float) -> Problem:
    only_whole = all(isinstance(step, int) for step in steps.written)
    for digits in range(1 if only_whole else 4):
        moved = [round(step * scale, digits) for step in sorted(steps.written)]
        if len(set(moved)) == len(set(steps.written)) and 0 < moved[0] <= moved[-1] < steps.end:
            break
    if only_whole:
        moved = sorted({min(max(step, 1), max(steps.end - 1, 1)) for step in moved})
    numbers = [step if step % 1 else int(step) for step in moved]
    text = ",".join(map(str, numbers))
    value = {list: numbers, str: text, int: numbers[0]}[steps.form]
    remedy = (
        f"rescaled to this run, {short_key(steps.key)} would be {shorten(format_literal(value))}"
    )
    if steps.unit == "epoch" and min(steps.written) <= plan.resumed_at - steps.origin < moved[0]:
        remedy += ", which takes this resumed run back to its first rate"
    change = Proposal({steps.key: value})
    broken = plan.broken_by(change) if plan.schedule else set()
    if is_too_short := moved[-1] >= steps.end or steps.key in broken:
        remedy = (
            f"the run is too short for {format_count(len(steps.written), 'decay')}; train longer"
        )
    return warning(
        steps.key,
        message,
        remedy,
        proposal=None if is_too_short or broken else change,
        related=plan.tree.label(steps.end_key, "the run ends here"),
        on_curve=True,
    )


def warmup_covers_run(plan: Plan[Any]) -> Iterator[Problem]:
    """The warm-up takes a large share of the run, so the configured rate is used little or never.

    One that is as long as the run is an error. One that is counted in iterations is a warning if
    it takes over a third of the run: its length was most likely chosen for a larger dataset. One
    that is counted in epochs is a warning if it takes over half. The rise of a one-cycle schedule
    is no warm-up.

    Example: --samples 50
        TRAIN: {lr: 0.001, lr_step: '4,6', end_epoch: 8, warmup: true, warmup_step: 1000}

    Instead: --samples 50
        TRAIN: {lr: 0.001, lr_step: '4,6', end_epoch: 8, warmup: true, warmup_step: 20}
    """
    warmup = plan.fact(Warmup)
    if not (warmup and plan.schedule):
        return
    factor = measure_replayed_warmup(plan)
    if factor is not None and factor <= _NEAR_SCHEDULED_RATE:
        return  # resume-replays-warmup says what little it does
    length, by_epoch = plan.schedule.iterations, _counts_epochs(warmup, plan)
    most = length * (_MOST_WARMUP_IN_EPOCHS if by_epoch else _MOST_WARMUP)
    usual = max(2, int(length * _USUAL_WARMUP))  # a ramp of one step never ends, or never begins
    if warmup.iterations < length and warmup.iterations <= max(most, usual + 1):
        return
    remedy = (
        f"shorten it: {format_count(usual, 'iteration')} would be {usual / length:.0%} of the run"
    )
    change: Proposal | None = Proposal({warmup.key: usual})
    if by_epoch and plan.reading.length:
        epochs = max(1, usual // plan.reading.length.per_epoch)
        remedy = f"shorten it to {format_count(epochs, 'epoch')}, or train longer"
        change = Proposal({warmup.key: epochs})
        shortened_warmup = plan.apply_proposal(change).fact(Warmup)
        if shortened_warmup and shortened_warmup.iterations > most:
            change = None
    if change is None or usual >= length:
        remedy, change = "switch it off, or train longer", None
    lasts = f"the warm-up lasts {format_count(warmup.iterations, 'iteration')}"
    if warmup.iterations >= length:
        message = f"{lasts} and the run only {format_number(length)}, so it never ends"
        yield error(warmup.key, message, remedy, proposal=change)
    else:
        message = f"{lasts}, {warmup.iterations / length:.0%} of the run"
        # Where the warm-up is the trainer's default, the user has only chosen the length.
        lengths = (key for key, option in plan.trainer.stand_ins.items() if option == "epochs")
        written = filter(plan.root.find, (warmup.key, *lengths))
        span = plan.tree.place(next(written, warmup.key))
        yield warning(warmup.key, message, remedy, span=span, proposal=change, on_curve=True)


def _counts_epochs(warmup: Warmup, plan: Plan[Any]) -> bool:
    written = plan.root.get(warmup.key)
    if isinstance(written, int | float):
        return abs(written - warmup.iterations) > 1
    return "epoch" in short_key(warmup.key).lower()  # the trainer's default applies


def batch_misfits_recipe(plan: Plan[Any]) -> Iterator[Problem]:
    """The config says which total batch it was made for, and the run has another.

    By a rule of thumb the rate goes with the batch under SGD, and with its square root under the
    Adams. A length in iterations has to change too, or the run sees another number of samples.
    Nothing is said until the run's GPUs or its batch are known, nor of a value that the launch
    sets itself. `lrviz adapt` makes all the edits.

    Example: --samples 1000 --gpus 1
        train_dataloader = dict(batch_size=2)
        train_cfg = dict(by_epoch=True, max_epochs=12)
        optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.02))
        auto_scale_lr = dict(enable=False, base_batch_size=16)

    Instead: --samples 1000 --gpus 8
        train_dataloader = dict(batch_size=2)
        train_cfg = dict(by_epoch=True, max_epochs=12)
        optim_wrapper = dict(optimizer=dict(type='SGD', lr=0.02))
        auto_scale_lr = dict(enable=False, base_batch_size=16)
    """
    recipe, base = plan.fact(MadeFor), plan.fact(Rate)
    if not (recipe and base and base.value > 0) or plan.is_resumed:
        return
    ratio = recipe.actual / recipe.batch
    scaled = round_proposal(base.value * ratio**recipe.power)
    # What the launch itself sets is no longer the recipe's, and may well be scaled already.
    scales = recipe.power and not _is_set_by_launch(plan, base.key)
    changes: dict[str, Any] = {base.key: scaled} if scales else {}
    length = (
        None if _is_set_by_launch(plan, recipe.length_key) else plan.root.get(recipe.length_key)
    )
    if isinstance(length, int):
        changes[recipe.length_key] = round(length / ratio)
    if 0.75 < ratio < 4 / 3 or not changes:
        return
    message = (
        f"the config is for a total batch of {recipe.batch} ({recipe.source}), "
        f"and this run has {recipe.actual}"
    )
    if isinstance(length, int):
        message += f", so its {format_count(length, 'iteration')} see {ratio:.3g} times the samples"
    settings = join_words(
        f"{short_key(key)} to {format_proposal(value)}" for key, value in changes.items()
    )
    if scales:
        settings += f" (by a rule of thumb, if {format_proposal(base.value)} is the recipe's own)"
    remedy = f"keep that batch, or set {settings}; `lrviz adapt` makes all the edits"
    change = Proposal({**changes, recipe.key: recipe.actual} if recipe.key else changes)
    yield warning(recipe.key or base.key, message, remedy, proposal=change, on_curve=True)


def _is_set_by_launch(plan: Plan[Any], key: str) -> bool:
    given = (*plan.launch.edits, *plan.launch.overrides)
    return any(f"{key}.".startswith(f"{name}.") for name in given)


def unused_option(plan: Plan[Any]) -> Iterator[Problem]:
    """A run option leaves this config's curve as it is.

    A run that counts iterations has the same curve on any dataset and any number of GPUs.
    `--epochs` and `--batch-size` replace their keys, even one that `--set` or `--sweep` names.

    Example: --samples 100 --classes 3
        TRAIN: {lr: 0.001, lr_step: '4,6', end_epoch: 8}
    """
    for key, name in plan.trainer.stand_ins.items():
        given = getattr(plan.launch, name)
        if key in plan.launch.edits and key not in plan.used and given:
            message = (
                f"the value given for {short_key(key)} has no effect: {given.source} replaces it"
            )
            yield warning("", message, "leave one of the two out", on_curve=True)
    if plan.schedule is None:
        return
    sizes = () if plan.schedule.by_epoch else ("samples", "gpus", "batch_size")
    for name in plan.unread_options:
        if name not in ("classes", *sizes):
            source = getattr(plan.launch, name).source
            message = f"{source} has no effect, as lrviz does not apply it to {plan.trainer.title}"
            yield warning("", message, "leave it out", on_curve=True)
    for name in ("classes", *sizes):
        given = getattr(plan.launch, name)
        if given and given.origin is Origin.OPTION:
            other = plan.under(plan.launch.without(name))
            if other.schedule == plan.schedule and other.facts == plan.facts:
                why = ", as the run counts iterations" if name in sizes else ""
                yield note("", f"{given.source} has no effect on this curve{why}")


RULES = (
    milestone_never_reached,
    decays_too_early,
    warmup_covers_run,
    batch_misfits_recipe,
    unused_option,
)
