"""What tools/train.py does with a config."""

from typing import Any

from lrviz.config import Node, typos
from lrviz.trainers.common import (
    Launch,
    Problem,
    Rate,
    Reader,
    Reading,
    Resume,
)
from lrviz.trainers.common.config.reader import Flaw, as_is, as_text
from lrviz.trainers.common.curve.formula import Context, read_clipping
from lrviz.trainers.common.rules.kinds import cannot_simulate, unknown_optimizer
from lrviz.trainers.openpcdet.checkpoints import sweeps
from lrviz.trainers.openpcdet.code.traits import Traits
from lrviz.trainers.openpcdet.config import forks, unused
from lrviz.trainers.openpcdet.config.length import Sizes, read_sizes
from lrviz.trainers.openpcdet.config.loading import is_dataset
from lrviz.trainers.openpcdet.config.sections import Sections, find_sections
from lrviz.trainers.openpcdet.curve.building import Settings
from lrviz.trainers.openpcdet.curve.modes import MODES
from lrviz.trainers.openpcdet.vocabulary import NEW_SCHEDULE_ADVICE, ONE_CYCLE, SECTION
from lrviz.words import find_intended_name, join_words, quote_value


def read(
    keys: Reader, launch: Launch, traits: Traits, resume: Resume[Settings] | None
) -> Reading[Settings]:
    sections = find_sections(keys.root, launch, traits)
    if obstacle := _obstacle(keys.root, sections):
        keys.report(obstacle)
        return Reading(traits.label)
    section = keys.read(
        sections.section if not keys.root.find(SECTION) else SECTION,
        "a section of keys",
        _as_section,
    )
    if section is None:
        reading: Reading[Settings] = Reading(traits.label)
    else:
        reading = _read_section(keys, launch, resume, sections, traits)
    unused.note_unknown_keys(keys, sections, traits)
    keys.note(*forks.find_fork_evidence(keys, sections, traits))
    return reading


def _read_section(
    keys: Reader,
    launch: Launch,
    resume: Resume[Settings] | None,
    sections: Sections,
    traits: Traits,
) -> Reading[Settings]:
    training = traits.find_training_of(sections.section)
    if training is None:
        sizes = read_sizes(keys, launch, sections)
        optimizer, settings = _read_stock(keys, sizes, resume, sections, traits)
        if optimizer:
            forks.report_unfollowed(keys, sections, traits, optimizer, launch)
    else:
        from lrviz.trainers.openpcdet.config import script

        launch = script.take_sizes(keys, launch, sections, training)
        sizes = read_sizes(keys, launch, sections, training)
        stock_keys = script.read_edited(keys, sections, training)
        optimizer, settings = _read_stock(stock_keys, sizes, resume, sections, traits)
        stock = script.StockReading(stock_keys, optimizer, settings)
        optimizer, settings = script.follow(
            keys, launch, sections, traits, training, stock, sizes, resume
        )
    if optimizer is None:
        return Reading(traits.label, length=sizes.length)
    if settings is None or sizes.total is None:
        return Reading(traits.label, optimizer, length=sizes.length)
    earlier_run = sweeps.find_earlier_run(launch)
    if earlier_run and (problem := sweeps.explain_mixed_run(earlier_run, keys)):
        keys.report(problem)
    inner = (
        sections.section.removeprefix(SECTION).replace(".", " in ", 1)
        if sections.subsections
        else ""
    )
    # The log has counted epochs from 1 since January 2023, which is also when USE_AMP came.
    first_epoch = 1 if traits.version.has_amp else 0
    mode = optimizer + inner
    return Reading(traits.label, mode, settings, sizes.length, first_epoch=first_epoch)


def _read_stock(
    keys: Reader,
    sizes: Sizes,
    resume: Resume[Settings] | None,
    sections: Sections,
    traits: Traits,
) -> tuple[str | None, Settings | None]:
    """Read the optimizer's keys as upstream does. Give its name, and what `build` needs."""
    optimizer = _read_optimizer(keys, sections, traits)
    if optimizer is None:
        return None, None
    mode = MODES[optimizer]
    run = Context(
        key=sections.key,
        lr=_read_shared_keys(keys, sections, traits),
        length=sizes.length,
        total=sizes.total,
        epochs=sizes.epochs,
        resumed_after=resume.checkpoint.epochs if resume else None,
        saved=resume.settings.formula if resume and resume.settings else None,
        new_schedule_advice=NEW_SCHEDULE_ADVICE,
    )
    if not mode.is_stepped:  # build_scheduler goes through the list for every optimizer
        milestones = sections.key("DECAY_STEP_LIST")
        keys.read(milestones, "a list, even if empty", _as_iterable, needed=False)
    formula = mode.read(keys, run, traits)
    unused.note_unused_keys(keys, sections, traits, optimizer)
    if formula is None:
        return optimizer, None
    return optimizer, Settings(formula, sizes.total or 0, traits.version.resumes_mid_epoch)


def _obstacle(root: Node, sections: Sections) -> Problem | None:
    """Why the file has no one schedule to read."""
    if not root.find(SECTION) and is_dataset(root):
        remedy = "use the model's config, which names this one in _BASE_CONFIG_"
        return cannot_simulate(SECTION, "a dataset's config holds no schedule", remedy)
    if sections.subsections and not root.find(sections.key("OPTIMIZER")):
        message = "each sub-section has an optimizer of its own"
        remedy = f"pass --section {join_words(sections.subsections, 'or')}"
        return cannot_simulate(SECTION, message, remedy)
    return None


def _read_optimizer(keys: Reader, sections: Sections, traits: Traits) -> str | None:
    """The name that is meant, if it is one of upstream's."""
    name, present = sections.key("OPTIMIZER"), keys.root.get(sections.section).keys()
    if keys.tree.partial and "OPTIMIZER" not in present and {"DIV_FACTOR", "PCT_START"} <= present:
        keys.read(name, "a name", as_text, needed=False)
        keys.report_uncertain(name, f"there is no OPTIMIZER here; this is the curve of {ONE_CYCLE}")
        return ONE_CYCLE
    written: str | None = keys.read(name, "an optimizer's name", as_text)
    if written in MODES and traits.refuses_optimizer(written):
        message, remedy = (
            f"this version has no {written}",
            f"use {join_words(_working(traits), 'or')}",
        )
        keys.report(unknown_optimizer(name, message, remedy, basis=traits.basis, blocks=False))
    if written is None or written in MODES:
        return written
    spelled = written.strip().lower()
    meant = spelled if spelled in MODES else None
    if not written:
        keys.reject(name, "OPTIMIZER is empty", f"write {ONE_CYCLE}")
    elif foreign := forks.own_optimizer(sections, traits, written, is_misspelled=bool(meant)):
        keys.report(foreign)
        return None
    else:
        message, remedy = (
            f"there is no optimizer {quote_value(written)}",
            _respelled(written, meant, traits),
        )
        keys.report(unknown_optimizer(name, message, remedy, basis=traits.basis, blocks=not meant))
    return meant


def _respelled(written: str, meant: str | None, traits: Traits) -> str:
    if slip := typos.in_value(written):
        return slip.advice
    # A short name near adam, such as adamw, is another optimizer and no slip.
    similar = meant or find_intended_name(written, (name for name in MODES if "_" in name))
    if similar in _working(traits):
        return f"did you mean {similar}?"
    remedy = f"use {join_words(_working(traits), 'or')}"
    if similar:
        return f"{remedy}; {similar} would crash too in this version"
    return remedy + ("" if traits.has_checkout else "; for a fork's own, audit in its checkout")


def _working(traits: Traits) -> list[str]:
    built = [name for name in MODES if traits.builds(name)]
    crash = traits.version.crashes_stepped
    return [name for name in built if not (crash and MODES[name].is_stepped)] or [*MODES]


def _read_shared_keys(keys: Reader, sections: Sections, traits: Traits) -> float | None:
    """Those that every optimizer reads. Gives the rate."""
    lr = keys.number(sections.key("LR"))
    if lr is not None:
        keys.note(Rate(sections.key("LR"), lr))
    keys.number(sections.key("WEIGHT_DECAY"), needed=False)
    read_clipping(keys, sections.key("GRAD_NORM_CLIP"))
    if traits.version.has_amp and keys.switch(sections.key("USE_AMP"), False):
        keys.read(sections.key("LOSS_SCALE_FP16"), "a number", as_is, 2.0**16)
    return lr


def _as_iterable(value: Any) -> tuple[Any, Flaw | None]:
    """The trainer multiplies each item by a count, which text survives too."""
    iterable = isinstance(value, list | str | dict)
    works = iterable and all(isinstance(item, int | float | str | list) for item in value)
    return (value, None) if works else (None, Flaw.TYPE)


def _as_section(value: Any) -> tuple[Any, Flaw | None]:
    return (value, None) if isinstance(value, dict) else (None, Flaw.TYPE)
