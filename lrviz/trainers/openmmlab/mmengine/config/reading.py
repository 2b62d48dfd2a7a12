"""What Runner.train does with a config."""

import math
import re
from collections.abc import Collection, Sequence

from lrviz.config import Document
from lrviz.errors import LrvizError
from lrviz.trainers.common import (
    Detail,
    Floor,
    Given,
    Launch,
    Milestones,
    Origin,
    Rate,
    Reader,
    Reading,
    Resume,
    Tree,
    Warmup,
    value_of,
)
from lrviz.trainers.common.config.reader import as_number
from lrviz.trainers.common.curve.onecycle import note_rise
from lrviz.trainers.openmmlab.code.traits import Traits
from lrviz.trainers.openmmlab.config import loading
from lrviz.trainers.openmmlab.config.datasets import read_dataset
from lrviz.trainers.openmmlab.config.loading import (
    decline_missing_base,
    may_be_inherited,
    report_missing_bases,
)
from lrviz.trainers.openmmlab.config.made_for import note_made_for
from lrviz.trainers.openmmlab.config.optimizers import (
    Groups,
    OptimizerSection,
    note_clipping,
    read_groups,
    read_optimizer,
    read_scale,
)
from lrviz.trainers.openmmlab.config.resuming import report_unnamed_epoch
from lrviz.trainers.openmmlab.config.script_edits import apply_script, note_script
from lrviz.trainers.openmmlab.config.sections import (
    check_arguments,
    is_set,
    read_section,
    read_switch,
    type_of,
)
from lrviz.trainers.openmmlab.mmengine.config import length, mmyolo, surroundings
from lrviz.trainers.openmmlab.mmengine.config.entries import (
    WEIGHT_DECAY_COSINE,
    entry_keys,
    read_entry,
)
from lrviz.trainers.openmmlab.mmengine.config.resuming import resumed
from lrviz.trainers.openmmlab.mmengine.config.settings import (
    BATCH,
    CONSTRUCTOR,
    EPOCHS,
    GROUPS_KEY,
    ITERATIONS,
    LOADER,
    LOOP,
    LR,
    MOMENTUM,
    OPTIMIZER,
    RATE,
    SCALING,
    SCHEDULERS,
    SCRIPT_KEYS,
    WEIGHT_DECAY,
    WRAPPER,
    SchedulerEntry,
    Settings,
    TrainLoop,
)
from lrviz.trainers.openmmlab.mmengine.curve.building import foreseen_breakdowns, last_breakdown
from lrviz.words import quote_value, short_key

TRAINING = (LOOP, LOADER, WRAPPER, SCHEDULERS)

_VERSION = "0.10.7"
_ACCUMULATION = f"{WRAPPER}.accumulative_counts"
_PLAIN = ("optimizer", "accumulative_counts", "clip_grad", "constructor", "paramwise_cfg")
_WRAPPERS = {
    "": _PLAIN,
    "OptimWrapper": _PLAIN,
    "AmpOptimWrapper": (*_PLAIN, "loss_scale", "dtype", "use_fsdp"),
}
_LIFTS = ("eta_min", "eta_min_ratio", "eta_max")  # may take the rate above lr
_STEEP = 0.5  # a StepLR with a higher gamma stands in for a smooth decay
_DECAY_MULTIPLIER = re.compile(r"\.(bias_|norm_|dwconv_|)decay_mult$")


def load(document: Document, launch: Launch) -> Tree:
    tree = loading.load(document, launch, (EPOCHS, ITERATIONS, BATCH, WRAPPER, SCHEDULERS))
    return apply_script(tree, launch, SCRIPT_KEYS)


def read(
    keys: Reader, launch: Launch, traits: Traits, resume: Resume[Settings] | None
) -> Reading[Settings]:
    version = _version(launch)
    if may_be_inherited(keys, SCHEDULERS):
        decline_missing_base(keys, SCHEDULERS)
    if not any(is_set(keys, key) for key in TRAINING):
        if not keys.is_blocked:
            remedy = "it takes train_cfg, train_dataloader and optim_wrapper"
            keys.report_unsupported(LOOP, "the config has no training part", remedy)
        return Reading(version)
    loop = length.read_loop(keys, launch, traits)
    length.check_loader(keys, loop)
    has_optimizer = keys.root.find(OPTIMIZER) or may_be_inherited(keys, OPTIMIZER)
    if keys.root.find(CONSTRUCTOR) and not has_optimizer:
        message = "the constructor builds several optimizers, and lrviz follows only one"
        keys.report_unsupported(CONSTRUCTOR, message)
        return Reading(version)
    optimizer, groups = _read_wrapper(keys, traits)
    scale = _read_scaling(keys, launch, optimizer)
    listed, epoch = entry_keys(keys), None
    is_stepped, hook = surroundings.read_hooks(keys, traits)
    converts = any(keys.root.get(f"{key}.convert_to_iter_based") for key in listed)
    if loop.by_epoch or converts or hook:
        epoch = length.read_epoch(keys, launch, traits)
    else:
        read_dataset(keys, launch, length.DATASET)
    loop = loop._replace(per_epoch=epoch.per_epoch if epoch else None)
    found = (read_entry(keys, position, key, loop, traits) for position, key in enumerate(listed))
    entries, classes = list(filter(None, found)), [type_of(keys.root.find(key)) for key in listed]
    settings = Settings(loop, optimizer, groups, scale, entries, classes, is_stepped)
    if hook:
        settings = mmyolo.with_hook(keys, settings, hook, is_resumed=bool(resume))
    settings = _with_weight_decay(keys, settings)
    surroundings.find_other_code(keys, traits)
    surroundings.find_dead_keys(keys, traits)
    note_script(keys, launch, traits, SCRIPT_KEYS.watched)
    _note_rate(keys, optimizer, entries)
    _note_entries(keys, settings, is_resumed=bool(resume))
    _note_levels(keys, settings)
    report_missing_bases(keys, *([f"{length.DATASET}.type"] if loop.by_epoch or epoch else []))
    if is_set(keys, "load_from"):
        report_unnamed_epoch(keys, launch, "resume")
    counts = keys.root.get(_ACCUMULATION)
    note_made_for(keys, launch, BATCH, OPTIMIZER, counts, "" if loop.by_epoch else loop.key)
    whole = length.whole_run(keys, launch, loop, epoch)
    if resume and whole and not keys.is_blocked:
        settings = resumed(keys, settings, resume)
    elif keys.is_blocked and not (resume or hook):
        keys.report(*foreseen_breakdowns(settings))
    if whole and not keys.is_blocked:
        keys.report(*last_breakdown(settings))
    titles = [hook.name] if hook else []
    titles += (entry.title for entry in settings.of(LR))
    mode = " + ".join(dict.fromkeys(titles))
    return Reading(version, mode or "constant rate", settings, whole, first_epoch=1)


def _version(launch: Launch) -> str:
    given = launch.trainer_version or Given(_VERSION, Origin.ASSUMED)
    named = given.value.lstrip("v")
    if given.origin is Origin.OPTION and not re.fullmatch(r"0\.\d+(\.\d+\S*)?", named):
        message = f"--trainer-version takes a release of MMEngine here, not {quote_value(named)}"
        raise LrvizError(message, f"such as {_VERSION}, as `pip show mmengine` gives it")
    return _VERSION if named == _VERSION else f"{named}, taken to act as {_VERSION}"


def _read_wrapper(keys: Reader, traits: Traits) -> tuple[OptimizerSection | None, Groups]:
    for key in (WRAPPER, OPTIMIZER):
        if (keys.root.find(key) or not keys.tree.partial) and not read_section(keys, key):
            return None, Groups()
    # A constructor may take out keys of its own.
    section = keys.root.find(OPTIMIZER)
    has_constructor = keys.root.find(CONSTRUCTOR) or may_be_inherited(keys, CONSTRUCTOR)
    taken: Collection[str] = section.entries if section and has_constructor else ()
    is_mmyolo = mmyolo.has_stock_groups(keys, traits)
    if is_mmyolo:
        taken = ("batch_size_per_gpu", "weight_decay")
        mmyolo.check_wrapper(keys)
    optimizer = read_optimizer(keys, OPTIMIZER, taken)
    if not has_constructor:
        if accepted := _WRAPPERS.get(type_of(keys.root.find(WRAPPER))):
            check_arguments(keys, WRAPPER, accepted)
        _check_decay_multipliers(keys)
    note_clipping(keys, f"{WRAPPER}.clip_grad")
    counts = as_number(keys.root.get(_ACCUMULATION, 1))
    if counts is not None and counts <= 0:
        message = f"accumulative_counts is {counts:g}"
        keys.reject(_ACCUMULATION, message, "1 turns it off", blocks=False)
    elif counts != 1:
        keys.note(Detail("Schedulers advance on every batch, whatever accumulative_counts is."))
    if optimizer is None:
        return None, Groups()
    if is_mmyolo:
        return optimizer, Groups()
    return optimizer, read_groups(keys, GROUPS_KEY, CONSTRUCTOR, optimizer.rate, takes_lr=True)


def _check_decay_multipliers(keys: Reader) -> None:
    """The default constructor has nothing to multiply if the optimizer names no weight decay."""
    section = keys.root.find(GROUPS_KEY)
    if keys.tree.partial or not section or is_set(keys, f"{OPTIMIZER}.weight_decay"):
        return
    written = (key for key, _ in section.walk(f"{GROUPS_KEY}."))
    if key := next(filter(_DECAY_MULTIPLIER.search, written), ""):
        message = f"{short_key(key)} is set, but the optimizer has no weight_decay"
        keys.reject(key, message, "add weight_decay to the optimizer", blocks=False)


def _read_scaling(keys: Reader, launch: Launch, optimizer: OptimizerSection | None) -> float:
    section = read_section(keys, SCALING, required=False)
    if not (section and read_switch(keys, f"{SCALING}.enable", False) and optimizer):
        return 1.0
    return read_scale(keys, optimizer.rate, value_of(length.total_batch(keys, launch)))


def _with_weight_decay(keys: Reader, settings: Settings) -> Settings:
    if settings.optimizer is None:
        return settings
    key, movers = f"{OPTIMIZER}.weight_decay", settings.of(WEIGHT_DECAY)
    default = 0.01 if settings.optimizer.name == "AdamW" else 0
    if not movers:  # a later launch may add one, which starts from this value
        return settings._replace(weight_decay=as_number(keys.root.get(key, default)))
    decay = keys.number(key, default, needed=False)
    moves = bool(decay) or any(each.title != WEIGHT_DECAY_COSINE for each in movers)
    return settings._replace(weight_decay=decay, moves_decay=moves)


def _note_rate(
    keys: Reader, optimizer: OptimizerSection | None, entries: Sequence[SchedulerEntry]
) -> None:
    cycles = [entry for entry in entries if entry.kind == "OneCycle"]
    if any(cycle.arguments != cycles[0].arguments for cycle in cycles):
        message = f"two {cycles[0].title} overwrite each other's settings in the optimizer"
        keys.report_unsupported(cycles[1].key, message)
    elif cycles and cycles[0].begin <= 0:
        keys.note(Rate(f"{cycles[0].key}.eta_max", cycles[0].arguments["eta_max"]))
    elif optimizer:
        keys.note(Rate(RATE, optimizer.rate))


def _note_entries(keys: Reader, settings: Settings, *, is_resumed: bool) -> None:
    optimizer = settings.optimizer
    for entry in settings.entries:
        key = entry.key
        if entry.target == MOMENTUM and optimizer and optimizer.lacks_momentum:
            message = f"{optimizer.name} has no momentum for {entry.title} to set"
            keys.reject(f"{key}.type", message, "delete this scheduler", blocks=False)
        if milestones := _milestones(entry, settings.loop):
            keys.note(milestones)
        # A ramp that is sized to the whole run is no oversight.
        is_sized = entry.end and keys.root.find(f"{key}.end")
        if entry.is_warmup and is_sized and not is_resumed:
            _note_warmup(keys, entry, settings.loop)


def _note_warmup(keys: Reader, entry: SchedulerEntry, loop: TrainLoop) -> None:
    key, end = f"{entry.key}.end", entry.end or 0
    if not entry.by_epoch:
        keys.note(Warmup(key, end))
    elif loop.per_epoch and end < (loop.epochs or 0):  # a longer one is warmup-counts-epochs
        keys.note(Warmup(key, end * loop.per_epoch))


def _note_levels(keys: Reader, settings: Settings) -> None:
    """One that ends before the run may well head for a higher rate: the cyclic recipes do."""
    entries = settings.of(LR)
    base = settings.optimizer.rate * settings.scale if settings.optimizer else 0
    lifting = [entry for entry in entries if any(map(entry.arguments.get, _LIFTS))]
    for entry in entries:
        key, given = entry.key, entry.arguments
        if entry.kind == "OneCycle" and entry.begin <= 0 and len(entries) == 1:
            low = given["eta_max"] / given["div_factor"]
            note_rise(keys, f"{key}.pct_start", f"{key}.div_factor", low)
        is_last = not keys.root.find(f"{key}.end") or (entry.end or 0) >= (
            entry.horizon or math.inf
        )
        is_lifted = any(other is not entry for other in lifting)
        if given.get("eta_min") and is_last and not is_lifted:
            keys.note(Floor(f"{key}.eta_min", given["eta_min"], base))


def _milestones(entry: SchedulerEntry, loop: TrainLoop) -> Milestones | None:
    """None where new ones alone would not help: see milestone-misplaced, schedule-misfits-run."""
    given, horizon, origin = entry.arguments, entry.horizon or 0, max(0, math.ceil(entry.begin))
    name, steps = "milestones", given.get("milestones", [])
    if entry.target == LR and given.get("step_size", 0) > 0 and 0 < given["gamma"] <= _STEEP:
        name, size = "step_size", given["step_size"]
        steps = [n * size for n in range(1, math.ceil(math.log(0.0101, given["gamma"])) + 1)]
        steps = [step for step in steps if origin + step < horizon] or [size]
    steps = [step if step % 1 else int(step) for step in steps]
    missed = [step for step in steps if origin + step >= horizon]
    if not (steps and horizon) or (entry.begin if missed else entry.ends_early):
        return None
    key, form = f"{entry.key}.{name}", list if name == "milestones" else int
    return Milestones(key, steps, missed, horizon, loop.key, form, entry.unit, origin)
