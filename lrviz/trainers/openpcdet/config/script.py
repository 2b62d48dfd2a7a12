"""Lays what the checkout's training script does over the stock reading of a config."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

from lrviz import limits
from lrviz.config import with_overrides
from lrviz.schedule import Phase
from lrviz.trainers.common import (
    Detail,
    Given,
    Launch,
    Length,
    Milestones,
    Origin,
    OtherCode,
    Problem,
    Rate,
    Reader,
    Resume,
    value_of,
)
from lrviz.trainers.common.code.loop import Gap, LoopRates
from lrviz.trainers.common.curve.followed import (
    explain_phases,
    is_same_curve,
    momentum_curve,
    name_phases,
)
from lrviz.trainers.common.curve.formula import Formula
from lrviz.trainers.common.launch import PROBE_COUNT
from lrviz.trainers.common.rules.kinds import cannot_simulate, uncertain_schedule
from lrviz.trainers.openpcdet.code.training import PcdetTraining, RestoredState
from lrviz.trainers.openpcdet.code.traits import Traits
from lrviz.trainers.openpcdet.config import unused
from lrviz.trainers.openpcdet.config.forks import list_fork_keys
from lrviz.trainers.openpcdet.config.length import MergedEpochs, Sizes
from lrviz.trainers.openpcdet.config.samples import other_datasets
from lrviz.trainers.openpcdet.config.sections import Sections
from lrviz.trainers.openpcdet.curve.building import Settings, build
from lrviz.trainers.openpcdet.vocabulary import MERGED
from lrviz.words import format_count, join_words, quote_value, short_key

_VERIFY = "`lrviz verify` on a short run shows the real curve"


def take_sizes(keys: Reader, launch: Launch, sections: Sections, training: PcdetTraining) -> Launch:
    """Give the launch the epochs and the batch that reach the loop, if they are not the usual."""
    gpus = value_of(launch.gpus) or 1
    sizes: dict[str, Any] = {}
    epochs = training.epochs
    usual_epochs = _peek(keys, launch.epochs, sections.key("NUM_EPOCHS"))
    # A number below 1 gives no epoch at all, and the stock reading says why.
    if isinstance(epochs, int) and epochs != usual_epochs and (epochs or (usual_epochs or 0) > 0):
        sizes["epochs"] = Given(epochs, Origin.DISK, _name_source(training, "epochs", launch))
    usual_batch = _peek(keys, launch.batch_size, sections.key("BATCH_SIZE_PER_GPU"), gpus)
    if training.batch and training.batch * gpus != usual_batch:
        source = _name_source(training, "batch_size", launch)
        source = f"{training.batch} × {format_count(gpus, 'GPU')}, {source}"
        sizes["batch_size"] = Given(training.batch * gpus, Origin.DISK, source)
    launch = replace(launch, **sizes) if sizes else launch
    keys.used += (key for key in training.keys if keys.root.find(key))
    return launch


def _peek(keys: Reader, given: Given[int] | None, key: str, times: int = 1) -> float | None:
    """Give the size that upstream's script would take, without counting its key as read."""
    if given:
        return given.value
    written = keys.root.get(key)
    return written * times if isinstance(written, int | float) else None


def _name_source(training: PcdetTraining, dest: str, launch: Launch) -> str:
    place = "" if getattr(launch, dest) else training.find_default(dest)
    return f"the default of --{dest} in {place}" if place else f"as {training.script} computes it"


def read_edited(keys: Reader, sections: Sections, training: PcdetTraining) -> Reader:
    """Give a reader of its own for the stock reading, on the config as the script leaves it."""
    edits = [edit for edit in training.edits if edit.key.startswith(f"{sections.section}.")]
    values = {edit.key: edit.value for edit in edits if edit.is_known}
    tree = keys.tree._replace(root=with_overrides(keys.root, values), problems=())
    for edit in edits:
        old = keys.root.get(edit.key)
        if edit.is_known and edit.value != old and edit.key in (*training.keys, sections.key("LR")):
            keys.note(
                Detail(f"{edit.place} sets {short_key(edit.key)} to {quote_value(edit.value)}.")
            )
    return Reader(tree)


class StockReading(NamedTuple):
    """What upstream's code would make of the config."""

    keys: Reader
    optimizer: str | None
    settings: Settings | None


class _Followed(NamedTuple):
    """What the script's loop does. With neither field, it does what upstream's does."""

    own: Settings | None = None
    gap: Gap | None = None  # why the curve is uncertain


def follow(
    keys: Reader,
    launch: Launch,
    sections: Sections,
    traits: Traits,
    training: PcdetTraining,
    stock: StockReading,
    sizes: Sizes,
    resume: Resume[Settings] | None,
) -> tuple[str | None, Settings | None]:
    """Give the optimizer's name and the settings: the stock ones, or else the script's own."""
    samples = value_of(launch.samples) if sizes.length else None
    own, gap = _follow_curve(keys, training, stock, samples, resume)
    if own and launch.record(MergedEpochs):
        own, gap = None, Gap(f"lrviz cannot follow this fork's schedule under --{MERGED}")
    keys.note(*map(Detail, training.list_other_rates()))
    _doubt_other_script(keys, sections, traits, training)
    _doubt_other_data(keys, launch, training)
    if own:
        optimizer = _note_own_keys(keys, sections, traits, training)
        _note_milestones(keys, sections, training, samples)
        if gap:
            keys.report(uncertain_schedule("", gap.message, _VERIFY))
        return optimizer, own
    problems = stock.keys.problems
    if gap and stock.optimizer is None and not any(each.severity == "error" for each in problems):
        problems = [cannot_simulate("", gap.message, _VERIFY)]
    elif gap and not (gap.is_crash and _explains_crash([*problems, *keys.problems], sections)):
        remedy = f"lrviz draws upstream's curve; {_VERIFY}"
        problems = [*problems, uncertain_schedule("", gap.message, remedy)]
    keys.used += stock.keys.used
    keys.note(*stock.keys.facts)
    keys.report(*problems)
    return stock.optimizer, stock.settings


def _explains_crash(problems: list[Problem], sections: Sections) -> bool:
    """Tell whether a key that is reported may be what the script crashes on."""
    top = sections.section.partition(".")[0]
    crashes = (each for each in problems if each.crash and each.key)
    return any(each.severity == "error" or each.key.startswith(top) for each in crashes)


def _note_own_keys(
    keys: Reader, sections: Sections, traits: Traits, training: PcdetTraining
) -> str:
    """Note which keys a fork's own schedule reads. Give its name."""
    touched = [key for key in training.touched_keys if key.startswith(f"{sections.section}.")]
    keys.used += filter(keys.root.find, touched)
    optimizer = keys.root.get(sections.key("OPTIMIZER"))
    name = f"this checkout's own {optimizer if isinstance(optimizer, str) else 'schedule'}"
    if sections.key("LR") in training.keys and (lr := keys.number(sections.key("LR"))) is not None:
        keys.note(Rate(sections.key("LR"), lr))
    unused.note_untouched_keys(keys, sections, traits, name)
    return name


def _note_milestones(
    keys: Reader, sections: Sections, training: PcdetTraining, samples: int | None
) -> None:
    """Note DECAY_STEP_LIST, if the curve shows that it counts epochs as upstream's does."""
    key = sections.key("DECAY_STEP_LIST")
    steps, epochs = keys.root.get(key), training.epochs
    rates = training.follow_rates(samples or PROBE_COUNT)
    if not (key in training.keys and isinstance(steps, list) and isinstance(epochs, int)):
        return
    is_whole = steps and all(type(step) is int for step in steps)
    if is_whole and isinstance(rates, LoopRates) and _drops_at(rates, min(steps)):
        missed = [step for step in steps if step >= epochs]
        keys.note(Milestones(key, steps, missed, epochs, sections.key("NUM_EPOCHS")))


def _drops_at(rates: LoopRates, epoch: int) -> bool:
    """Tell whether the rate is level in this epoch and the one before, and falls in between."""
    batches = rates.count_batches(0)
    if isinstance(batches, Gap) or batches < 2:
        return False
    before, after = (
        {rates.at(each, batch)[0] for batch in (1, batches - 1)} for each in (epoch - 1, epoch)
    )
    if len(before) > 1 or len(after) > 1:
        return False
    high, low = before.pop(), after.pop()
    return not isinstance(high, Gap) and not isinstance(low, Gap) and low < high


def _doubt_other_script(
    keys: Reader, sections: Sections, traits: Traits, training: PcdetTraining
) -> None:
    """Without a command, the config may be meant for another script, which trains differently."""
    if traits.training is None or traits.training.script != training.script:
        return
    rival = traits.find_rival(list_fork_keys(keys.root, sections))
    # Of several datasets, two scripts may go through other parts, which no curve shows.
    if rival and (other_datasets(keys.root) or _sketch(rival) != _sketch(training)):
        message = (
            f"this is the curve of {training.script}, but the config may be for {rival.script}"
        )
        keys.report_uncertain(
            "", message, "put `lrviz check` before the command that starts the training"
        )
        keys.note(OtherCode(f"it has keys that {rival.script} reads"))


def _sketch(training: PcdetTraining) -> object:
    """Give a few numbers that tell one run from another."""
    rates = training.follow_rates(PROBE_COUNT)
    sizes = _measure(rates) if isinstance(rates, LoopRates) else None
    if not (isinstance(rates, LoopRates) and isinstance(sizes, Length)):
        return training.script
    sampled = [rates.at(*point)[0] for point in _pick_points(sizes)]
    return sizes, sampled, training.data_sections


def _doubt_other_data(keys: Reader, launch: Launch, training: PcdetTraining) -> None:
    """lrviz counts the dataset of DATA_CONFIG, and users take --samples to mean that one."""
    others = other_datasets(keys.root)
    if "DATA_CONFIG" in training.data_sections or not training.has_dataset:
        return
    if others or (launch.samples and launch.samples.origin is Origin.DISK):
        named = join_words([name for name in others if name in training.data_sections])
        message = f"{training.script} sizes an epoch by {named or 'a dataset of its own'}"
        remedy = "pass as --samples the size of that dataset"
        keys.report_uncertain("", f"{message}, not by DATA_CONFIG", remedy)


def _follow_curve(
    keys: Reader,
    training: PcdetTraining,
    stock: StockReading,
    samples: int | None,
    resume: Resume[Settings] | None,
) -> _Followed:
    rates = training.follow_rates(samples or PROBE_COUNT)
    if not isinstance(rates, LoopRates):
        return _Followed(gap=rates or _find_unknown_edit(training, stock.keys))
    sizes = _measure(rates)
    if isinstance(sizes, Gap):
        return _Followed(gap=sizes)
    if sizes.epochs != training.epochs:
        return _Followed(gap=Gap(f"{rates.place}: the number of epochs depends on the dataset"))
    gap = rates.find_early_exit()
    if training.has_stock_scheduler:
        total = training.count_scheduled(samples or PROBE_COUNT)
        gap = total if isinstance(total, Gap) else gap
        return _Followed(gap=gap or _find_unknown_edit(training, stock.keys))
    if not 0 < sizes.total <= limits.ITERATIONS or (
        resume and resume.checkpoint.epochs >= sizes.epochs
    ):
        return _Followed()  # there is no curve, and the reading of the length says why
    is_stock = _matches(rates, stock.settings, sizes, None)
    if resume and samples:
        resumed = _follow_resume(keys, training, resume, samples)
        if isinstance(resumed, LoopRates):
            is_stock = is_stock and _matches(resumed, stock.settings, sizes, resume)
            rates = resumed
        elif not is_stock:
            return _Followed(gap=resumed)
    if is_stock:
        return _Followed(gap=gap)
    own = _tabulate(keys, rates, training, sizes, resume) if samples else _probe(rates, sizes)
    return _Followed(gap=gap or own) if isinstance(own, Gap) else _Followed(own, gap)


def _find_unknown_edit(training: PcdetTraining, stock_keys: Reader) -> Gap | None:
    unknown = (edit for edit in training.edits if not edit.is_known)
    return next((edit.value for edit in unknown if edit.key in stock_keys.used), None)


def _measure(rates: LoopRates) -> Length | Gap:
    epochs = rates.count_epochs()
    if isinstance(epochs, Gap):
        return epochs
    counts = [rates.count_batches(epoch) for epoch in sorted({0, epochs // 2, max(epochs - 1, 0)})]
    for batches in counts:
        if isinstance(batches, Gap):
            return batches
        if batches != counts[0]:
            return Gap(f"{rates.place}: the script's epochs differ in their length")
    assert isinstance(counts[0], int)
    return Length(counts[0], epochs)


def _matches(
    rates: LoopRates, stock: Settings | None, sizes: Length, resume: Resume[Settings] | None
) -> bool:
    if stock is None:
        return False
    schedule = build(stock._replace(total=sizes.total), sizes, resume)
    if (
        resume
        and rates.count_batches(0)
        != schedule.epochs.start_of(resume.checkpoint.epochs + 1) - schedule.start
    ):
        return False
    # A checkpoint puts the momentum back, which the stock reading follows and the reader does not.
    return is_same_curve(rates, schedule, with_momentum=not resume)


def _follow_resume(
    keys: Reader, training: PcdetTraining, resume: Resume[Settings], samples: int
) -> LoopRates | Gap:
    start, earlier = resume.start(), resume.schedule
    rate_key = f"{training.section}.LR"
    old = resume.settings.formula.kept.get("LR") if resume.settings else None
    new = keys.root.get(rate_key)
    saved = RestoredState(
        epochs=resume.checkpoint.epochs,
        iteration=start,
        rate=earlier.lr.at(start - 1)
        if earlier and earlier.start < start <= earlier.stop
        else None,
        rate_ratio=old / new if old and new and isinstance(new, int | float) else 1,
    )
    resumed = training.resume(saved)
    rates = resumed.follow_rates(samples) if resumed else None
    return rates or Gap(f"lrviz cannot follow how {training.script} resumes its own schedule")


def _pick_points(sizes: Length) -> list[tuple[int, int]]:
    """Give some (epoch, batch) from the start of a run to its end."""
    return [(0, 0), (0, 1), (sizes.epochs // 2, 1), (sizes.epochs - 1, sizes.per_epoch - 1)]


def _probe(rates: LoopRates, sizes: Length) -> Settings | Gap:
    """Without the size of the data there is no curve, but it shows whether there would be one."""
    if any(isinstance(rates.at(*point)[0], Gap) for point in _pick_points(sizes)):
        # A rate that depends on all iterations before it shows only in a table.
        tables = rates.tabulate([sizes.per_epoch] * sizes.epochs)
        if isinstance(tables, Gap):
            return tables
    return Settings(Formula(lambda timeline: [], lambda timeline: []), 0, False)


def _tabulate(
    keys: Reader,
    rates: LoopRates,
    training: PcdetTraining,
    sizes: Length,
    resume: Resume[Settings] | None,
) -> Settings | Gap:
    start = resume.start() if resume else 0
    left = sizes.epochs - (resume.checkpoint.epochs if resume else 0)
    first = rates.count_batches(0)
    if rates.count_epochs() != left or first not in (
        sizes.per_epoch,
        sizes.per_epoch - start % sizes.per_epoch,
    ):
        return Gap(f"lrviz cannot follow where {training.script} resumes")
    assert isinstance(first, int)
    counts = (first, *[sizes.per_epoch] * (left - 1))
    if (start, counts) not in rates.results:
        rates.results[start, counts] = _make_phases(rates, start, counts, sizes.per_epoch)
    made = rates.results[start, counts]
    if isinstance(made, Gap):
        return made
    phases, momenta = made
    formula = Formula(
        lambda timeline: phases,
        lambda timeline: momenta,
        momentum_name="Adam β1" if rates.is_adam else "momentum",
        kept={"LR": keys.root.get(f"{training.section}.LR")},
    )
    return Settings(formula, sizes.total, resumes_mid_epoch=first != sizes.per_epoch)


def _make_phases(
    rates: LoopRates, start: int, counts: tuple[int, ...], per_epoch: int
) -> tuple[list[Phase], list[Phase]] | Gap:
    """Give the phases of the rate and of the momentum, for epochs of these lengths."""
    tables = rates.tabulate(counts)
    if isinstance(tables, Gap):
        return tables
    lr, momentum = tables
    phases = name_phases(lr, start, per_epoch)
    momenta = [] if momentum is None else list(momentum_curve(momentum, start).phases)
    return explain_phases(phases, rates, per_epoch, skipped=per_epoch - counts[0]), momenta
