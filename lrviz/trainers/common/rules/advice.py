"""The common mistakes of carrying a recipe over to another length or another batch."""

from collections.abc import Iterator, Sequence
from typing import Any

from lrviz.findings import Proposal
from lrviz.trainers.common.config.dotted_keys import is_within, section_of
from lrviz.trainers.common.config.facts import DecayFactor, MadeFor, Milestones, Rate, Warmup
from lrviz.trainers.common.launch import Origin
from lrviz.trainers.common.plan import Plan
from lrviz.trainers.common.problem import Problem, error, note, warning
from lrviz.trainers.common.rules.annealing import Remedy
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

# The share of the run at which stock step recipes put their last decay.
_LAST_DECAY = 0.87  # those that have to be shortened
_LAST_DECAY_OF_1X = 11 / 12
_MOST_DECIMALS = 3  # of a proposed milestone
_NEGLIGIBLE = 0.0101  # a hundredth of the rate, and room for a rounding error
_NEAR_SCHEDULED_RATE = 2  # as a factor, up or down
_USUAL_WARMUP = 0.05  # of the run
# Shares of the run. Whoever counts a warm-up in epochs can see its share, so more is let pass.
_MOST_WARMUP = 1 / 3
_MOST_WARMUP_IN_EPOCHS = 1 / 2


def milestone_never_reached(plan: Plan[Any]) -> Iterator[Problem]:
    """The run ends before a milestone, so that decay never happens.

    This usually happens after a run is shortened, because milestones do not move with its length.
    lrviz suggests milestones in the same proportions, with the last at 87% of the run.

    Example:
        TRAIN: {lr_step: '45,52', end_epoch: 12}

    Instead:
        TRAIN: {lr_step: '9,10', end_epoch: 12}
    """
    if plan.problems_of_kind(trains_nothing):
        return
    for milestones in plan.facts_of(Milestones):
        if not milestones.missed:
            continue
        missed = shorten(join_words(map(format_number, milestones.missed)))
        plural = "s" if len(milestones.missed) > 1 else ""
        message = (
            f"the run ends after {format_count(milestones.end, milestones.unit)}, "
            f"before the decay{plural} at {missed}"
        )
        if len(milestones.missed) == len(milestones.written):
            message += ": the rate never drops"
        new_last = milestones.end * _LAST_DECAY
        scale = new_last / max(*milestones.written, new_last, 1e-9)  # at most 1, and never 0 / 0
        yield _report_milestones(plan, milestones, message, scale)


def decays_too_early(plan: Plan[Any]) -> Iterator[Problem]:
    """More than half of the run is spent at a hundredth of the rate or less.

    This usually happens after a run is made longer, because milestones do not move with its length.
    lrviz suggests milestones at the same share of the run as in the file. If that share is not
    known, it takes that of a 1x schedule.

    Example:
        TRAIN: {lr: 0.01, lr_step: '8,11', end_epoch: 100}

    Instead:
        TRAIN: {lr: 0.01, lr_step: '67,92', end_epoch: 100}
    """
    for milestones in plan.facts_of(Milestones):
        decisive = _find_milestone_of_negligible_rate(milestones, plan.facts_of(DecayFactor))
        if not decisive or milestones.missed:
            continue
        low_since = milestones.origin + decisive
        if not 0 < low_since < milestones.end / 2:
            continue
        reference = _name_rate_far_above_middle(plan)
        if reference is None:
            continue
        share = min(1 - low_since / milestones.end, 0.99)  # never rounded up to all of it
        message = (
            f"from {milestones.unit} {format_number(low_since)} of "
            f"{format_number(milestones.end)} on, "
            f"{share:.0%} of the run, the rate is a hundredth of {reference} or less"
        )
        # Find the length of the run that these milestones were written for.
        last = max(milestones.written)
        recipe_length = plan.document.root.get(milestones.end_key)
        fits_milestones = isinstance(recipe_length, int) and last < recipe_length < 2 * decisive
        if milestones.origin or not fits_milestones:
            recipe_length = last / _LAST_DECAY_OF_1X
        # Rescaling helps only if it moves the decisive milestone into the second half.
        if decisive / recipe_length >= 0.5:
            scale = (milestones.end - milestones.origin) / recipe_length
            yield _report_milestones(plan, milestones, message, scale)


def _name_rate_far_above_middle(plan: Plan[Any]) -> str | None:
    """Name the rate of which the middle of the run has a hundredth or less: the peak or the key.

    Returns None if the middle is higher, as when a floor or a later ramp holds the rate up.
    Without the curve of the whole run, it is taken to be the peak.
    """
    if not plan.schedule or plan.is_resumed:
        return "its peak"
    curve = plan.schedule.lr
    middle_rate = curve.at((curve.start + curve.stop) // 2)
    _, peak_rate = curve.bounds()
    if middle_rate <= _NEGLIGIBLE * peak_rate:
        return "its peak"
    rate = plan.fact(Rate)
    if rate and middle_rate <= _NEGLIGIBLE * rate.value:
        return short_key(rate.key)  # decays inside the warm-up lower the peak too
    return None


def _find_milestone_of_negligible_rate(
    milestones: Milestones, decay_factors: Sequence[DecayFactor]
) -> float | None:
    """Find the milestone at which the decays add up to a hundredth or less, if there is one."""
    section = section_of(milestones.key)
    in_section = (decay for decay in decay_factors if section.startswith(section_of(decay.key)))
    decay = next(in_section, None)
    if decay is None or not 0 < decay.value < 1:
        return None
    for decays, milestone in enumerate(sorted(milestones.written), start=1):
        if decay.value**decays <= _NEGLIGIBLE:
            return milestone
    return None


def _report_milestones(
    plan: Plan[Any], milestones: Milestones, message: str, scale: float
) -> Problem:
    """Make a warning with this message, whose remedy multiplies the milestones by `scale`."""
    moved = _scale_milestones(milestones, scale)
    value = _as_config_value(moved, milestones.form)
    proposal = Proposal({milestones.key: value})
    broken_keys = plan.find_new_error_keys(proposal) if plan.schedule else set()
    is_too_short = moved[-1] >= milestones.end or milestones.key in broken_keys
    if is_too_short:
        decays = format_count(len(milestones.written), "decay")
        remedy = f"the run is too short for {decays}; train longer"
    else:
        literal = shorten(format_literal(value))
        remedy = f"scaled to this run's length, {short_key(milestones.key)} would be {literal}"
        resumed_at = plan.resumed_at - milestones.origin
        if milestones.unit == "epoch" and min(milestones.written) <= resumed_at < moved[0]:
            remedy += ", which takes this resumed run back to its first rate"
    return warning(
        milestones.key,
        message,
        remedy,
        proposal=None if is_too_short or broken_keys else proposal,
        related=plan.tree.label(milestones.end_key, "the run ends here"),
        on_curve=True,
    )


def _scale_milestones(milestones: Milestones, scale: float) -> list[float]:
    """Multiply the milestones by `scale`, and return them rounded and in order.

    Whole ones stay whole. Others get the fewest decimals that keep them apart and inside the run.
    """
    scaled = [point * scale for point in sorted(milestones.written)]
    if all(isinstance(point, int) for point in milestones.written):
        latest = max(milestones.end - 1, 1)
        return sorted({min(max(round(point, 0), 1), latest) for point in scaled})
    for decimals in range(_MOST_DECIMALS + 1):
        rounded = [round(point, decimals) for point in scaled]
        are_apart = len(set(rounded)) == len(set(milestones.written))
        if are_apart and 0 < rounded[0] <= rounded[-1] < milestones.end:
            break
    return rounded


def _as_config_value(points: Sequence[float], form: type) -> list[float] | str | float:
    """Give milestones the form that their key has: a list, text with commas, or a single int."""
    numbers = [point if point % 1 else int(point) for point in points]
    if form is str:
        return ",".join(map(str, numbers))
    if form is int:
        return numbers[0]
    return numbers


def warmup_covers_run(plan: Plan[Any]) -> Iterator[Problem]:
    """The warm-up takes a large share of the run, so the configured rate is used little or never.

    A warm-up as long as the run is an error. A warm-up in iterations is a warning if it takes more
    than a third of the run, because it was probably chosen for a larger dataset. A warm-up in
    epochs is a warning if it takes more than half. The rising part of a one-cycle schedule is not
    reported.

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
    run_length = plan.schedule.iterations
    most = run_length * (_MOST_WARMUP_IN_EPOCHS if _counts_epochs(warmup, plan) else _MOST_WARMUP)
    usual = max(2, int(run_length * _USUAL_WARMUP))  # a ramp of one step never ends, or begins
    if warmup.iterations < run_length and warmup.iterations <= max(most, usual + 1):
        return
    remedy, proposal = _propose_shorter_warmup(
        plan, warmup, usual=usual, most=most, run_length=run_length
    )
    lasts = f"the warm-up lasts {format_count(warmup.iterations, 'iteration')}"
    if warmup.iterations >= run_length:
        message = f"{lasts} and the run only {format_number(run_length)}, so it never ends"
        yield error(warmup.key, message, remedy, proposal=proposal)
    else:
        message = f"{lasts}, {warmup.iterations / run_length:.0%} of the run"
        # Where the warm-up is the trainer's default, the user has only chosen the run's length.
        epoch_keys = (key for key, option in plan.trainer.stand_ins.items() if option == "epochs")
        written_keys = filter(plan.root.find, (warmup.key, *epoch_keys))
        span = plan.tree.place(next(written_keys, warmup.key))
        yield warning(warmup.key, message, remedy, span=span, proposal=proposal, on_curve=True)


def _propose_shorter_warmup(
    plan: Plan[Any], warmup: Warmup, *, usual: int, most: float, run_length: int
) -> Remedy:
    """Propose to shorten a warm-up to its `usual` length, or else to switch it off.

    A warm-up that is counted in epochs gets whole epochs, unless even one is more than `most`.
    All three lengths are in iterations.
    """
    switch_off = Remedy("switch it off, or train longer")
    if _counts_epochs(warmup, plan) and plan.reading.length:
        epochs = max(1, usual // plan.reading.length.per_epoch)
        text = f"shorten it to {format_count(epochs, 'epoch')}, or train longer"
        proposal = Proposal({warmup.key: epochs})
        shortened = plan.apply_proposal(proposal).fact(Warmup)
        if shortened and shortened.iterations > most:
            return switch_off
    else:
        share = usual / run_length
        text = f"shorten it: {format_count(usual, 'iteration')} would be {share:.0%} of the run"
        proposal = Proposal({warmup.key: usual})
    return Remedy(text, proposal) if usual < run_length else switch_off


def _counts_epochs(warmup: Warmup, plan: Plan[Any]) -> bool:
    """Tell whether the warm-up's key gives its length in epochs, and not in iterations."""
    written = plan.root.get(warmup.key)
    if isinstance(written, int | float):
        return abs(written - warmup.iterations) > 1
    return "epoch" in short_key(warmup.key).lower()  # the trainer's default applies


def batch_misfits_recipe(plan: Plan[Any]) -> Iterator[Problem]:
    """The config says which total batch it was made for, and the run has another.

    The usual advice is to scale the rate in proportion to the batch for SGD, and with its square
    root for Adam and AdamW. A length in iterations must change too, or the run sees another number
    of samples. This is reported only if the run's GPUs or batch size are known, and not for a value
    that the launch command sets. `lrviz adapt` makes all the edits.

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
    recipe = plan.fact(MadeFor)
    rate = plan.fact(Rate)
    if not (recipe and rate and rate.value > 0) or plan.is_resumed:
        return
    ratio = recipe.actual / recipe.batch
    if 3 / 4 < ratio < 4 / 3:
        return  # near enough
    message = (
        f"the config is for a total batch of {recipe.batch} ({recipe.source}), "
        f"and this run has {recipe.actual}"
    )
    # What the launch itself sets is no longer the recipe's, and may well be scaled already.
    edits: dict[str, Any] = {}
    scales_rate = recipe.power != 0 and not _is_set_by_launch(plan, rate.key)
    if scales_rate:
        edits[rate.key] = round_proposal(rate.value * ratio**recipe.power)
    length = plan.root.get(recipe.length_key)
    if isinstance(length, int) and not _is_set_by_launch(plan, recipe.length_key):
        edits[recipe.length_key] = round(length / ratio)
        message += f", so its {format_count(length, 'iteration')} see {ratio:.3g} times the samples"
    if not edits:
        return
    settings = join_words(
        f"{short_key(key)} to {format_proposal(value)}" for key, value in edits.items()
    )
    if scales_rate:
        settings += (
            f" (an estimate, if {format_proposal(rate.value)} was chosen for the original batch)"
        )
    remedy = (
        f"train with the original total batch, or set {settings}; `lrviz adapt` makes all the edits"
    )
    if recipe.key:
        edits[recipe.key] = recipe.actual
    yield warning(recipe.key or rate.key, message, remedy, proposal=Proposal(edits), on_curve=True)


def _is_set_by_launch(plan: Plan[Any], key: str) -> bool:
    """Tell whether --set or the trainer's command line sets a key, or a section above it."""
    return any(is_within(key, name) for name in (*plan.launch.edits, *plan.launch.overrides))


def unused_option(plan: Plan[Any]) -> Iterator[Problem]:
    """An option that you gave lrviz has no effect on this config's curve.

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
    # A trainer may read these options and still have no use for them, so each is tried without.
    sizes = () if plan.schedule.by_epoch else ("samples", "gpus", "batch_size")
    tried_options = ("classes", *sizes)
    for name in plan.unread_options:
        if name not in tried_options:
            source = getattr(plan.launch, name).source
            message = (
                f"{source} has no effect, because lrviz does not apply it to {plan.trainer.title}"
            )
            yield warning("", message, "leave it out", on_curve=True)
    for name in tried_options:
        given = getattr(plan.launch, name)
        if given and given.origin is Origin.OPTION:
            without = plan.under(plan.launch.without(name))
            if without.schedule == plan.schedule and without.facts == plan.facts:
                reason = ", because the run counts iterations" if name in sizes else ""
                yield note("", f"{given.source} has no effect on this curve{reason}")


RULES = (
    milestone_never_reached,
    decays_too_early,
    warmup_covers_run,
    batch_misfits_recipe,
    unused_option,
)
