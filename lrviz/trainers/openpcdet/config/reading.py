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
from lrviz.trainers.openpcdet.config.loading import is_dataset_config
from lrviz.trainers.openpcdet.config.sections import Sections, find_sections
from lrviz.trainers.openpcdet.curve.building import Settings
from lrviz.trainers.openpcdet.curve.modes import MODES
from lrviz.trainers.openpcdet.vocabulary import NEW_SCHEDULE_ADVICE, ONE_CYCLE, SECTION
from lrviz.words import find_intended_name, join_words, quote_value

_DEFAULT_LOSS_SCALE = 2.0**16


def read(
    keys: Reader, launch: Launch, traits: Traits, resume: Resume[Settings] | None
) -> Reading[Settings]:
    """Read the schedule's settings and the run's length. Problems are reported to `keys`."""
    sections = find_sections(keys.root, launch, traits)
    if obstacle := _find_obstacle(keys.root, sections):
        keys.report(obstacle)
        return Reading(traits.label)
    section_key = SECTION if keys.root.find(SECTION) else sections.section
    if keys.read(section_key, "a section of keys", _as_section) is None:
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
    """Read the optimizer's section as the user's script does, or without one as upstream does."""
    training = traits.find_training_of(sections.section)
    if training is None:
        sizes = read_sizes(keys, launch, sections)
        optimizer, settings = _read_stock(keys, sizes, resume, sections, traits)
        if optimizer:
            forks.report_unfollowed(keys, sections, traits, optimizer, launch)
    else:
        from lrviz.trainers.openpcdet.config import script, script_curve

        launch = script.take_sizes(keys, launch, sections, training)
        sizes = read_sizes(keys, launch, sections, training)
        stock_keys = script.make_edited_reader(keys, sections, training)
        optimizer, settings = _read_stock(stock_keys, sizes, resume, sections, traits)
        stock = script_curve.StockReading(stock_keys, optimizer, settings)
        optimizer, settings = script.choose_schedule(
            keys, launch, sections, traits, training, stock, sizes, resume
        )
    if optimizer is None:
        return Reading(traits.label, length=sizes.length)
    if settings is None or sizes.total is None:
        return Reading(traits.label, optimizer, length=sizes.length)
    earlier_run = sweeps.find_earlier_run(launch)
    if earlier_run and (problem := sweeps.explain_mixed_run(earlier_run, keys)):
        keys.report(problem)
    return Reading(
        version=traits.label,
        mode=_name_mode(optimizer, sections),
        settings=settings,
        length=sizes.length,
        # The log has counted epochs from 1 since January 2023, which is also when USE_AMP came.
        first_epoch=1 if traits.version.has_amp else 0,
    )


def _name_mode(optimizer: str, sections: Sections) -> str:
    """Name the optimizer for the summary, with its sub-section if it has one: "sgd in STUDENT"."""
    if not sections.subsections:
        return optimizer
    return optimizer + sections.section.removeprefix(SECTION).replace(".", " in ", 1)


def _read_stock(
    keys: Reader,
    sizes: Sizes,
    resume: Resume[Settings] | None,
    sections: Sections,
    traits: Traits,
) -> tuple[str | None, Settings | None]:
    """Read the optimizer's keys as upstream does. Return its name, and what `build` needs.

    The name is None for an optimizer that upstream lacks. The settings are None for that too, and
    if a key is unusable.
    """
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


def _find_obstacle(root: Node, sections: Sections) -> Problem | None:
    """Report a file that has no schedule, or several to choose from. Return None if it has one."""
    if not root.find(SECTION) and is_dataset_config(root):
        remedy = "use the model's config, which names this one in _BASE_CONFIG_"
        return cannot_simulate(SECTION, "a dataset's config holds no schedule", remedy)
    if sections.subsections and not root.find(sections.key("OPTIMIZER")):
        message = "each sub-section has an optimizer of its own"
        remedy = f"pass --section {join_words(sections.subsections, 'or')}"
        return cannot_simulate(SECTION, message, remedy)
    return None


def _read_optimizer(keys: Reader, sections: Sections, traits: Traits) -> str | None:
    """Read OPTIMIZER. Return the name of upstream's optimizer that it stands for, or None."""
    key = sections.key("OPTIMIZER")
    present = keys.root.get(sections.section).keys()
    has_one_cycle_keys = {"DIV_FACTOR", "PCT_START"} <= present
    if keys.tree.partial and "OPTIMIZER" not in present and has_one_cycle_keys:
        keys.read(key, "a name", as_text, needed=False)
        keys.report_uncertain(key, f"there is no OPTIMIZER here; this is the curve of {ONE_CYCLE}")
        return ONE_CYCLE
    written: str | None = keys.read(key, "an optimizer's name", as_text)
    if written is None:
        return None
    if written not in MODES:
        return _report_unknown_optimizer(keys, sections, traits, written)
    if traits.refuses_optimizer(written):
        message = f"this version has no {written}"
        remedy = f"use {join_words(_list_working_optimizers(traits), 'or')}"
        keys.report(unknown_optimizer(key, message, remedy, basis=traits.basis, blocks=False))
    return written


def _report_unknown_optimizer(
    keys: Reader, sections: Sections, traits: Traits, written: str
) -> str | None:
    """Report a value of OPTIMIZER that upstream lacks.

    Return the stock name that it differs from only in case or spaces, so that its curve can still
    be drawn. Return None if there is none, or if the value is a fork's own optimizer.
    """
    key = sections.key("OPTIMIZER")
    if not written:
        keys.reject(key, "OPTIMIZER is empty", f"write {ONE_CYCLE}")
        return None
    normalized = written.strip().lower()
    intended = normalized if normalized in MODES else None
    problem = forks.check_for_fork_optimizer(
        sections, traits, written, is_misspelled=bool(intended)
    )
    if problem:
        keys.report(problem)
        return None
    message = f"there is no optimizer {quote_value(written)}"
    remedy = _suggest_optimizer(written, intended, traits)
    keys.report(unknown_optimizer(key, message, remedy, basis=traits.basis, blocks=not intended))
    return intended


def _suggest_optimizer(written: str, intended: str | None, traits: Traits) -> str:
    """Word the remedy for an unknown optimizer. `intended` is its correct name, if known."""
    if typo := typos.find_typo_in_value(written):
        return typo.advice
    # A short name near adam, such as adamw, is another optimizer and no typo.
    long_names = (name for name in MODES if "_" in name)
    similar = intended or find_intended_name(written, long_names)
    working = _list_working_optimizers(traits)
    if similar in working:
        return f"did you mean {similar}?"
    remedy = f"use {join_words(working, 'or')}"
    if similar:
        return f"{remedy}; {similar} would crash too in this version"
    if traits.has_checkout:
        return remedy
    return f"{remedy}; if your fork adds it, audit the config inside the fork"


def _list_working_optimizers(traits: Traits) -> list[str]:
    """List the stock optimizers that the user's code trains with, or all if it has none of them."""
    working = [name for name in MODES if traits.builds(name)]
    if traits.version.crashes_stepped:
        working = [name for name in working if not MODES[name].is_stepped]
    return working or list(MODES)


def _read_shared_keys(keys: Reader, sections: Sections, traits: Traits) -> float | None:
    """Read the keys that every optimizer uses. Return LR, or None if it is unusable."""
    lr = keys.number(sections.key("LR"))
    if lr is not None:
        keys.note(Rate(sections.key("LR"), lr))
    keys.number(sections.key("WEIGHT_DECAY"), needed=False)
    read_clipping(keys, sections.key("GRAD_NORM_CLIP"))
    if traits.version.has_amp and keys.switch(sections.key("USE_AMP"), False):
        keys.read(sections.key("LOSS_SCALE_FP16"), "a number", as_is, _DEFAULT_LOSS_SCALE)
    return lr


def _as_iterable(value: Any) -> tuple[Any, Flaw | None]:
    """Accept a value whose items can each be multiplied by an int. A converter for `Reader.read`.

    That is all that the trainer does with unused milestones, so even text passes.
    """
    is_iterable = isinstance(value, list | str | dict)
    if is_iterable and all(isinstance(item, int | float | str | list) for item in value):
        return value, None
    return None, Flaw.TYPE


def _as_section(value: Any) -> tuple[Any, Flaw | None]:
    """Accept a value that is a section of keys. A converter for `Reader.read`."""
    return (value, None) if isinstance(value, dict) else (None, Flaw.TYPE)
