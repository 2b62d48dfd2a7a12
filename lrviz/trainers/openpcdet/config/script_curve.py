"""The curve of a checkout's own training loop, and whether it is upstream's."""

from __future__ import annotations

from typing import NamedTuple

from lrviz import limits
from lrviz.schedule import Phase
from lrviz.trainers.common import Length, Reader, Resume
from lrviz.trainers.common.code.loop import Gap, LoopRates
from lrviz.trainers.common.curve.followed import (
    explain_phases,
    is_same_curve,
    make_momentum_curve,
    name_phases,
)
from lrviz.trainers.common.curve.formula import Formula
from lrviz.trainers.common.launch import PROBE_COUNT
from lrviz.trainers.openpcdet.code.training import PcdetTraining, RestoredState
from lrviz.trainers.openpcdet.curve.building import Settings, build


class StockReading(NamedTuple):
    """What upstream's code would make of the config."""

    keys: Reader
    optimizer: str | None
    settings: Settings | None


class ScriptCurve(NamedTuple):
    """What the script's loop does. With neither field, it does what upstream's does."""

    settings: Settings | None = None  # of the script's own schedule, if that is not upstream's
    gap: Gap | None = None  # why the curve is uncertain


def follow_curve(
    keys: Reader,
    training: PcdetTraining,
    stock: StockReading,
    samples: int | None,
    resume: Resume[Settings] | None,
) -> ScriptCurve:
    """Compare a script's rates with upstream's, and make a schedule of them if they differ.

    If the number of `samples` is not known, the comparison uses an arbitrary one.
    """
    rates = training.follow_rates(samples or PROBE_COUNT)
    if not isinstance(rates, LoopRates):
        return ScriptCurve(gap=rates or _find_unknown_edit(training, stock.keys))
    length = _measure_length(rates)
    if isinstance(length, Gap):
        return ScriptCurve(gap=length)
    if length.epochs != training.epochs:
        return ScriptCurve(gap=Gap(f"{rates.place}: the number of epochs depends on the dataset"))
    gap = rates.find_early_exit()
    if training.has_stock_scheduler:
        total = training.count_scheduled(samples or PROBE_COUNT)
        if isinstance(total, Gap):
            return ScriptCurve(gap=total)
        return ScriptCurve(gap=gap or _find_unknown_edit(training, stock.keys))
    is_finished = resume is not None and resume.checkpoint.epochs >= length.epochs
    if is_finished or not 0 < length.total <= limits.ITERATIONS:
        return ScriptCurve()  # there is no curve, and the reading of the length says why
    is_stock = _gives_stock_curve(rates, stock.settings, length, resume=None)
    if resume and samples:
        resumed = _follow_resume(keys, training, resume, samples)
        if isinstance(resumed, LoopRates):
            is_stock = is_stock and _gives_stock_curve(resumed, stock.settings, length, resume)
            rates = resumed
        elif not is_stock:
            return ScriptCurve(gap=resumed)
    if is_stock:
        return ScriptCurve(gap=gap)
    if samples:
        settings = _tabulate_schedule(keys, rates, training, length, resume)
    else:
        settings = _make_placeholder(rates, length)
    if isinstance(settings, Gap):
        return ScriptCurve(gap=gap or settings)
    return ScriptCurve(settings, gap)


def fingerprint_run(training: PcdetTraining) -> object:
    """Return a value that is equal for two scripts if they seem to train alike.

    It holds the length, a few rates and the datasets. If those are unknown, it is the file's name.
    """
    rates = training.follow_rates(PROBE_COUNT)
    if not isinstance(rates, LoopRates):
        return training.script
    length = _measure_length(rates)
    if isinstance(length, Gap):
        return training.script
    sampled = [_compute_rate(rates, epoch, batch) for epoch, batch in _pick_points(length)]
    return length, sampled, training.data_sections


def steps_down_at(rates: LoopRates, epoch: int) -> bool:
    """Tell whether the rate is level in this epoch and the one before, and falls in between."""
    batches = rates.count_batches(0)
    if isinstance(batches, Gap) or batches < 2:
        return False
    probed_batches = (1, batches - 1)
    before = {_compute_rate(rates, epoch - 1, batch) for batch in probed_batches}
    after = {_compute_rate(rates, epoch, batch) for batch in probed_batches}
    if len(before) > 1 or len(after) > 1:
        return False
    old_rate = before.pop()
    new_rate = after.pop()
    if isinstance(old_rate, Gap) or isinstance(new_rate, Gap):
        return False
    return new_rate < old_rate


def _compute_rate(rates: LoopRates, epoch: int, batch: int) -> float | Gap:
    """Return a loop's learning rate at a batch of an epoch, or why it is not known."""
    rate, _, _ = rates.at(epoch, batch)
    return rate


def _find_unknown_edit(training: PcdetTraining, stock_keys: Reader) -> Gap | None:
    """Find a key that upstream's schedule reads, and that the script sets to an unknown value."""
    for edit in training.edits:
        if isinstance(edit.value, Gap) and edit.key in stock_keys.used:
            return edit.value
    return None


def _measure_length(rates: LoopRates) -> Length | Gap:
    """Count a loop's epochs and the batches in each. Return a Gap if they are unknown or uneven."""
    epochs = rates.count_epochs()
    if isinstance(epochs, Gap):
        return epochs
    first_middle_last = sorted({0, epochs // 2, max(epochs - 1, 0)})
    counts = [rates.count_batches(epoch) for epoch in first_middle_last]
    for batches in counts:
        if isinstance(batches, Gap):
            return batches
        if batches != counts[0]:
            return Gap(f"{rates.place}: the script's epochs differ in their length")
    assert isinstance(counts[0], int)
    return Length(per_epoch=counts[0], epochs=epochs)


def _gives_stock_curve(
    rates: LoopRates, stock: Settings | None, length: Length, resume: Resume[Settings] | None
) -> bool:
    """Tell whether a loop's rates are those that upstream's settings give for the same run."""
    if stock is None:
        return False
    schedule = build(stock._replace(total=length.total), length, resume)
    if resume:
        end_of_first_epoch = schedule.epochs.start_of(resume.checkpoint.epochs + 1)
        if rates.count_batches(0) != end_of_first_epoch - schedule.start:
            return False
    # A checkpoint puts the momentum back, which the stock reading follows and the reader does not.
    return is_same_curve(rates, schedule, with_momentum=not resume)


def _follow_resume(
    keys: Reader, training: PcdetTraining, resume: Resume[Settings], samples: int
) -> LoopRates | Gap:
    """Return the rates of a script's loop from a checkpoint on, or why they are not known."""
    start = resume.start()
    earlier = resume.schedule
    last_rate = None
    if earlier and earlier.start < start <= earlier.stop:
        last_rate = earlier.lr.at(start - 1)
    old_lr = resume.settings.formula.kept.get("LR") if resume.settings else None
    new_lr = keys.root.get(f"{training.section}.LR")
    are_both_known = old_lr and new_lr and isinstance(new_lr, int | float)
    saved = RestoredState(
        epochs=resume.checkpoint.epochs,
        iteration=start,
        rate=last_rate,
        rate_ratio=old_lr / new_lr if are_both_known else 1,
    )
    resumed = training.resume(saved)
    rates = resumed.follow_rates(samples) if resumed else None
    return rates or Gap(f"lrviz cannot follow how {training.script} resumes its own schedule")


def _pick_points(length: Length) -> list[tuple[int, int]]:
    """Pick a few (epoch, batch) pairs at the start, the middle and the end of a run."""
    return [(0, 0), (0, 1), (length.epochs // 2, 1), (length.epochs - 1, length.per_epoch - 1)]


def _make_placeholder(rates: LoopRates, length: Length) -> Settings | Gap:
    """Return settings without phases if a loop's rates can be computed, or else why they cannot.

    Without the size of the data there is no curve, but an audit asks whether there would be one.
    """
    sampled = (_compute_rate(rates, epoch, batch) for epoch, batch in _pick_points(length))
    if any(isinstance(rate, Gap) for rate in sampled):
        # A rate that depends on all iterations before it shows only in a table.
        tables = rates.tabulate([length.per_epoch] * length.epochs)
        if isinstance(tables, Gap):
            return tables
    empty = Formula(rates=lambda timeline: [], momenta=lambda timeline: [])
    return Settings(empty, total=0, resumes_mid_epoch=False)


def _tabulate_schedule(
    keys: Reader,
    rates: LoopRates,
    training: PcdetTraining,
    length: Length,
    resume: Resume[Settings] | None,
) -> Settings | Gap:
    """Compute a script's rate at every iteration. Return them as settings, or else why not."""
    start = resume.start() if resume else 0
    finished_epochs = resume.checkpoint.epochs if resume else 0
    epochs_left = length.epochs - finished_epochs
    per_epoch = length.per_epoch
    first_batches = rates.count_batches(0)
    # A resumed loop either runs a whole first epoch, or only the rest of the interrupted one.
    rest_of_epoch = per_epoch - start % per_epoch
    if rates.count_epochs() != epochs_left or first_batches not in (per_epoch, rest_of_epoch):
        return Gap(f"lrviz cannot follow where {training.script} resumes")
    assert isinstance(first_batches, int)
    counts = (first_batches, *[per_epoch] * (epochs_left - 1))
    if (start, counts) not in rates.results:
        rates.results[start, counts] = _make_phases(rates, start, counts, per_epoch)
    phases = rates.results[start, counts]
    if isinstance(phases, Gap):
        return phases
    rate_phases, momentum_phases = phases
    formula = Formula(
        rates=lambda timeline: rate_phases,
        momenta=lambda timeline: momentum_phases,
        momentum_name="Adam β1" if rates.is_adam else "momentum",
        kept={"LR": keys.root.get(f"{training.section}.LR")},
    )
    return Settings(formula, length.total, resumes_mid_epoch=first_batches != per_epoch)


def _make_phases(
    rates: LoopRates, start: int, counts: tuple[int, ...], per_epoch: int
) -> tuple[list[Phase], list[Phase]] | Gap:
    """Return the phases of a loop's rate and those of its momentum, or why they are not known.

    The run begins at iteration `start`, and `counts` has the number of batches in each epoch.
    After a resume, the first of them may be less than `per_epoch`.
    """
    tables = rates.tabulate(counts)
    if isinstance(tables, Gap):
        return tables
    lr, momentum = tables
    phases = name_phases(lr, start, per_epoch)
    momenta = [] if momentum is None else list(make_momentum_curve(momentum, start).phases)
    return explain_phases(phases, rates, per_epoch, skipped=per_epoch - counts[0]), momenta
