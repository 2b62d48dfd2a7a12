"""Lays what the checkout's training script does over the stock reading of a config."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from lrviz.config import with_overrides
from lrviz.trainers.common import (
    Detail,
    Given,
    Launch,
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
from lrviz.trainers.common.launch import PROBE_COUNT
from lrviz.trainers.common.rules.kinds import cannot_simulate, uncertain_schedule
from lrviz.trainers.openpcdet.code.training import PcdetTraining
from lrviz.trainers.openpcdet.code.traits import Traits
from lrviz.trainers.openpcdet.config import unused
from lrviz.trainers.openpcdet.config.forks import CHECK_COMMAND_ADVICE, list_fork_keys
from lrviz.trainers.openpcdet.config.length import MergedEpochs, Sizes
from lrviz.trainers.openpcdet.config.samples import list_other_datasets
from lrviz.trainers.openpcdet.config.script_curve import (
    ScriptCurve,
    StockReading,
    fingerprint_run,
    follow_curve,
    steps_down_at,
)
from lrviz.trainers.openpcdet.config.sections import Sections
from lrviz.trainers.openpcdet.curve.building import Settings
from lrviz.trainers.openpcdet.vocabulary import MERGED
from lrviz.words import format_count, join_words, quote_value, short_key

_VERIFY = "to see the real curve, train briefly and run `lrviz verify`"


def take_sizes(keys: Reader, launch: Launch, sections: Sections, training: PcdetTraining) -> Launch:
    """Return the launch with the epochs and batch size of a script, if they are not upstream's.

    The keys that the script's schedule is made of are marked as used.
    """
    gpus = value_of(launch.gpus) or 1
    sizes: dict[str, Any] = {}
    epochs = training.epochs
    stock_epochs = _peek_stock_size(keys, launch.epochs, sections.key("NUM_EPOCHS"))
    # A number below 1 gives no epoch at all, and the stock reading says why.
    are_both_empty = epochs == 0 and not (stock_epochs or 0) > 0
    if isinstance(epochs, int) and epochs != stock_epochs and not are_both_empty:
        sizes["epochs"] = Given(epochs, Origin.DISK, _name_source(training, "epochs", launch))
    batch_key = sections.key("BATCH_SIZE_PER_GPU")
    stock_batch = _peek_stock_size(keys, launch.batch_size, batch_key, factor=gpus)
    if training.batch and training.batch * gpus != stock_batch:
        source = _name_source(training, "batch_size", launch)
        source = f"{training.batch} × {format_count(gpus, 'GPU')}, {source}"
        sizes["batch_size"] = Given(training.batch * gpus, Origin.DISK, source)
    keys.used += (key for key in training.keys if keys.root.find(key))
    return replace(launch, **sizes) if sizes else launch


def _peek_stock_size(
    keys: Reader, given: Given[int] | None, key: str, factor: int = 1
) -> float | None:
    """Return the size that upstream's script would take, without marking its key as used.

    That is the launch's `given` value, or else the key's times `factor`, or None if neither is set.
    """
    if given:
        return given.value
    written = keys.root.get(key)
    return written * factor if isinstance(written, int | float) else None


def _name_source(training: PcdetTraining, flag_name: str, launch: Launch) -> str:
    """Say where a script gets its "epochs" or "batch_size" from: a flag's default, or its code."""
    is_given = getattr(launch, flag_name) is not None
    default_place = "" if is_given else training.find_default(flag_name)
    if default_place:
        return f"the default of --{flag_name} in {default_place}"
    return f"as {training.script} computes it"


def make_edited_reader(keys: Reader, sections: Sections, training: PcdetTraining) -> Reader:
    """Return a new reader of the config as a script leaves it. Note the edits that move the curve.

    The stock reading gets this reader, so that its findings can be dropped if they do not apply.
    """
    prefix = f"{sections.section}."
    edits = [edit for edit in training.edits if edit.key.startswith(prefix) and edit.is_known]
    values = {edit.key: edit.value for edit in edits}
    tree = keys.tree._replace(root=with_overrides(keys.root, values), problems=())
    for edit in edits:
        is_changed = edit.value != keys.root.get(edit.key)
        if is_changed and edit.key in (*training.keys, sections.key("LR")):
            text = f"{edit.place} sets {short_key(edit.key)} to {quote_value(edit.value)}."
            keys.note(Detail(text))
    return Reader(tree)


def choose_schedule(
    keys: Reader,
    launch: Launch,
    sections: Sections,
    traits: Traits,
    training: PcdetTraining,
    stock: StockReading,
    sizes: Sizes,
    resume: Resume[Settings] | None,
) -> tuple[str | None, Settings | None]:
    """Return the optimizer's name and settings: the script's if its curve differs, else upstream's.

    The findings of the chosen reading go to `keys`. Either value is None if it is not known.
    """
    samples = value_of(launch.samples) if sizes.length else None
    curve = follow_curve(keys, training, stock, samples, resume)
    if curve.settings and launch.record(MergedEpochs):
        curve = ScriptCurve(gap=Gap(f"lrviz cannot follow this fork's schedule under --{MERGED}"))
    keys.note(*map(Detail, training.list_other_rates()))
    _check_for_other_script(keys, sections, traits, training)
    _check_for_other_dataset(keys, launch, training)
    if curve.settings is None:
        _adopt_stock_reading(keys, sections, stock, curve.gap)
        return stock.optimizer, stock.settings
    name = _note_fork_schedule(keys, sections, traits, training)
    _note_milestones(keys, sections, training, samples)
    if curve.gap:
        keys.report(uncertain_schedule("", curve.gap.message, _VERIFY))
    return name, curve.settings


def _adopt_stock_reading(
    keys: Reader, sections: Sections, stock: StockReading, gap: Gap | None
) -> None:
    """Copy the used keys, facts and problems of the stock reading to `keys`.

    `gap` says why lrviz could not follow the script. It is reported unless a problem explains it.
    """
    problems = stock.keys.problems
    if gap:
        has_error = any(problem.severity == "error" for problem in problems)
        if stock.optimizer is None and not has_error:
            problems = [cannot_simulate("", gap.message, _VERIFY)]
        elif not (gap.is_crash and _explains_crash([*problems, *keys.problems], sections)):
            remedy = f"lrviz draws the original trainer's curve; {_VERIFY}"
            problems = [*problems, uncertain_schedule("", gap.message, remedy)]
    keys.used += stock.keys.used
    keys.note(*stock.keys.facts)
    keys.report(*problems)


def _explains_crash(problems: list[Problem], sections: Sections) -> bool:
    """Tell whether the key of one of these problems may be what the script crashes on."""
    top_section = sections.section.partition(".")[0]
    crashes = (problem for problem in problems if problem.crash and problem.key)
    return any(crash.severity == "error" or crash.key.startswith(top_section) for crash in crashes)


def _note_fork_schedule(
    keys: Reader, sections: Sections, traits: Traits, training: PcdetTraining
) -> str:
    """Note which keys a fork's own schedule reads and ignores. Return its name for the summary."""
    touched = [key for key in training.touched_keys if key.startswith(f"{sections.section}.")]
    keys.used += filter(keys.root.find, touched)
    optimizer = keys.root.get(sections.key("OPTIMIZER"))
    name = f"this checkout's own {optimizer if isinstance(optimizer, str) else 'schedule'}"
    rate_key = sections.key("LR")
    lr = keys.number(rate_key) if rate_key in training.keys else None
    if lr is not None:
        keys.note(Rate(rate_key, lr))
    unused.note_untouched_keys(keys, sections, traits, name)
    return name


def _note_milestones(
    keys: Reader, sections: Sections, training: PcdetTraining, samples: int | None
) -> None:
    """Note DECAY_STEP_LIST, if a script's curve shows that it counts epochs as upstream's does."""
    key = sections.key("DECAY_STEP_LIST")
    milestones = keys.root.get(key)
    epochs = training.epochs
    rates = training.follow_rates(samples or PROBE_COUNT)
    if not (key in training.keys and isinstance(milestones, list) and isinstance(epochs, int)):
        return
    if not milestones or any(type(epoch) is not int for epoch in milestones):
        return
    if isinstance(rates, LoopRates) and steps_down_at(rates, min(milestones)):
        missed = [epoch for epoch in milestones if epoch >= epochs]
        keys.note(Milestones(key, milestones, missed, epochs, sections.key("NUM_EPOCHS")))


def _check_for_other_script(
    keys: Reader, sections: Sections, traits: Traits, training: PcdetTraining
) -> None:
    """Mark the curve as uncertain if the config may be for another script, which trains otherwise.

    Without a command, lrviz has to guess which of a checkout's scripts is used.
    """
    if traits.training is None or traits.training.script != training.script:
        return
    rival = traits.find_rival(list_fork_keys(keys.root, sections))
    if rival is None:
        return
    # Of several datasets, two scripts may go through other parts, which no curve shows.
    if list_other_datasets(keys.root) or fingerprint_run(rival) != fingerprint_run(training):
        message = (
            f"this is the curve of {training.script}, but the config may be for {rival.script}"
        )
        keys.report_uncertain("", message, CHECK_COMMAND_ADVICE)
        keys.note(OtherCode(f"it has keys that {rival.script} reads"))


def _check_for_other_dataset(keys: Reader, launch: Launch, training: PcdetTraining) -> None:
    """Mark the curve as uncertain if a script sizes an epoch by other data than DATA_CONFIG's.

    lrviz counts the dataset of DATA_CONFIG, and users take --samples to mean that one.
    """
    if "DATA_CONFIG" in training.data_sections or not training.has_dataset:
        return
    datasets = list_other_datasets(keys.root)
    if datasets or (launch.samples and launch.samples.origin is Origin.DISK):
        names = join_words([name for name in datasets if name in training.data_sections])
        message = f"{training.script} sizes an epoch by {names or 'a dataset of its own'}"
        remedy = "pass that dataset's size as --samples"
        keys.report_uncertain("", f"{message}, not by DATA_CONFIG", remedy)
