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
    Length,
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
    may_be_inherited,
    report_key_in_missing_base,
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
    list_entry_keys,
    read_entry,
)
from lrviz.trainers.openmmlab.mmengine.config.resuming import apply_resume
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
    YoloHook,
)
from lrviz.trainers.openmmlab.mmengine.curve.building import check_final_step, foresee_breakdowns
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
    """Load a config with its bases, and apply the edits that the checkout's train script makes."""
    tree = loading.load(document, launch, (EPOCHS, ITERATIONS, BATCH, WRAPPER, SCHEDULERS))
    return apply_script(tree, launch, SCRIPT_KEYS)


def read(
    keys: Reader, launch: Launch, traits: Traits, resume: Resume[Settings] | None
) -> Reading[Settings]:
    """Read the loop, the optimizer and the schedulers, and report what is amiss with them."""
    version = _describe_version(launch)
    if may_be_inherited(keys, SCHEDULERS):
        report_key_in_missing_base(keys, SCHEDULERS)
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

    settings, epoch = _read_settings(keys, launch, traits, loop, is_resumed=bool(resume))
    hook = settings.hook
    whole_run = length.measure_run(keys, launch, settings.loop, epoch)
    if resume and whole_run and not keys.is_blocked:
        settings = apply_resume(keys, settings, resume)
    elif keys.is_blocked and not (resume or hook):
        keys.report(*foresee_breakdowns(settings))
    if whole_run and not keys.is_blocked:
        keys.report(*check_final_step(settings))
    return Reading(version, _describe_mode(settings, hook), settings, whole_run, first_epoch=1)


def _read_settings(
    keys: Reader, launch: Launch, traits: Traits, loop: TrainLoop, *, is_resumed: bool
) -> tuple[Settings, Length | None]:
    """Read the settings as the config writes them, and the length of an epoch if it matters."""
    optimizer, groups = _read_wrapper(keys, traits)
    scale = _read_scaling(keys, launch, optimizer)
    entry_keys = list_entry_keys(keys)
    is_stepped, hook = surroundings.read_hooks(keys, traits)
    converts = any(keys.root.get(f"{key}.convert_to_iter_based") for key in entry_keys)
    epoch = None
    if loop.by_epoch or converts or hook:
        epoch = length.read_epoch(keys, launch, traits)
    else:
        read_dataset(keys, launch, length.DATASET)
    loop = loop._replace(per_epoch=epoch.per_epoch if epoch else None)
    entries = []
    for position, key in enumerate(entry_keys):
        if entry := read_entry(keys, position, key, loop, traits):
            entries.append(entry)
    settings = Settings(
        loop=loop,
        optimizer=optimizer,
        groups=groups,
        scale=scale,
        entries=entries,
        classes=[type_of(keys.root.find(key)) for key in entry_keys],
        is_stepped=is_stepped,
    )
    if hook:
        settings = mmyolo.add_hook(keys, settings, hook, is_resumed=is_resumed)
    settings = _add_weight_decay(keys, settings)

    surroundings.find_other_code(keys, traits)
    surroundings.find_dead_keys(keys, traits)
    note_script(keys, launch, traits, SCRIPT_KEYS.watched)
    _note_rate(keys, optimizer, entries)
    _note_entries(keys, settings, is_resumed=is_resumed)
    _note_levels(keys, settings)
    _note_launch(keys, launch, loop, counts_samples=bool(loop.by_epoch or epoch))
    return settings, epoch


def _note_launch(keys: Reader, launch: Launch, loop: TrainLoop, *, counts_samples: bool) -> None:
    """Report missing bases and an unknown resume point, and note the batch the config is for."""
    dataset_keys = [f"{length.DATASET}.type"] if counts_samples else []
    report_missing_bases(keys, *dataset_keys)
    if is_set(keys, "load_from"):
        report_unnamed_epoch(keys, launch, "resume")
    accumulation = keys.root.get(_ACCUMULATION)
    iterations_key = "" if loop.by_epoch else loop.key
    note_made_for(keys, launch, BATCH, OPTIMIZER, accumulation, iterations_key)


def _describe_mode(settings: Settings, hook: YoloHook | None) -> str:
    """Name the classes that set the rate, such as "LinearLR + MultiStepLR"."""
    titles = [hook.name] if hook else []
    titles += (entry.title for entry in settings.of(LR))
    return " + ".join(dict.fromkeys(titles)) or "constant rate"


def _describe_version(launch: Launch) -> str:
    """Name the release of MMEngine for the summary. Raise LrvizError if the option names none."""
    given = launch.trainer_version or Given(_VERSION, Origin.ASSUMED)
    named = given.value.lstrip("v")
    if given.origin is Origin.OPTION and not re.fullmatch(r"0\.\d+(\.\d+\S*)?", named):
        message = f"--trainer-version takes a release of MMEngine here, not {quote_value(named)}"
        raise LrvizError(message, f"such as {_VERSION}, as `pip show mmengine` gives it")
    return _VERSION if named == _VERSION else f"{named}, assumed to act as {_VERSION}"


def _read_wrapper(keys: Reader, traits: Traits) -> tuple[OptimizerSection | None, Groups]:
    """Read the optimizer in `optim_wrapper`, and the parameter groups with rates of their own."""
    for key in (WRAPPER, OPTIMIZER):
        is_expected = keys.root.find(key) or not keys.tree.partial
        if is_expected and not read_section(keys, key):
            return None, Groups()
    section = keys.root.find(OPTIMIZER)
    has_constructor = keys.root.find(CONSTRUCTOR) or may_be_inherited(keys, CONSTRUCTOR)
    is_mmyolo = mmyolo.has_stock_groups(keys, traits)
    # A constructor may take arguments of its own out of the optimizer's section.
    constructor_arguments: Collection[str] = ()
    if is_mmyolo:
        constructor_arguments = ("batch_size_per_gpu", "weight_decay")
        mmyolo.check_wrapper(keys)
    elif section and has_constructor:
        constructor_arguments = section.entries
    optimizer = read_optimizer(keys, OPTIMIZER, constructor_arguments)
    if not has_constructor:
        if accepted := _WRAPPERS.get(type_of(keys.root.find(WRAPPER))):
            check_arguments(keys, WRAPPER, accepted)
        _check_decay_multipliers(keys)
    note_clipping(keys, f"{WRAPPER}.clip_grad")
    _check_accumulation(keys)
    if optimizer is None or is_mmyolo:
        return optimizer, Groups()
    return optimizer, read_groups(keys, GROUPS_KEY, CONSTRUCTOR, optimizer.rate, takes_lr=True)


def _check_accumulation(keys: Reader) -> None:
    """Refuse an accumulative_counts of 0 or less, and say that any other leaves the curve alone."""
    counts = as_number(keys.root.get(_ACCUMULATION, 1))
    if counts is not None and counts <= 0:
        message = f"accumulative_counts is {counts:g}"
        keys.reject(_ACCUMULATION, message, "1 turns it off", blocks=False)
    elif counts != 1:
        keys.note(Detail("Schedulers advance on every batch, whatever accumulative_counts is."))


def _check_decay_multipliers(keys: Reader) -> None:
    """Report a decay_mult in paramwise_cfg if the optimizer has no weight decay to multiply."""
    section = keys.root.find(GROUPS_KEY)
    if keys.tree.partial or not section or is_set(keys, f"{OPTIMIZER}.weight_decay"):
        return
    written = (key for key, _ in section.walk(f"{GROUPS_KEY}."))
    if key := next(filter(_DECAY_MULTIPLIER.search, written), ""):
        message = f"{short_key(key)} is set, but the optimizer has no weight_decay"
        keys.reject(key, message, "add weight_decay to the optimizer", blocks=False)


def _read_scaling(keys: Reader, launch: Launch, optimizer: OptimizerSection | None) -> float:
    """Give the factor that auto_scale_lr puts on the rate: 1 if it is off."""
    section = read_section(keys, SCALING, required=False)
    if not (section and read_switch(keys, f"{SCALING}.enable", False) and optimizer):
        return 1.0
    return read_scale(keys, optimizer.rate, value_of(length.read_total_batch(keys, launch)))


def _add_weight_decay(keys: Reader, settings: Settings) -> Settings:
    """Add the optimizer's weight decay to the settings, and whether a scheduler moves it."""
    if settings.optimizer is None:
        return settings
    key = f"{OPTIMIZER}.weight_decay"
    default = 0.01 if settings.optimizer.name == "AdamW" else 0
    schedulers = settings.of(WEIGHT_DECAY)
    if not schedulers:  # a later launch may add one, which starts from this value
        return settings._replace(weight_decay=as_number(keys.root.get(key, default)))
    decay = keys.number(key, default, needed=False)
    moves = bool(decay) or any(entry.title != WEIGHT_DECAY_COSINE for entry in schedulers)
    return settings._replace(weight_decay=decay, moves_decay=moves)


def _note_rate(
    keys: Reader, optimizer: OptimizerSection | None, entries: Sequence[SchedulerEntry]
) -> None:
    """Note the key that sets the run's rate: OneCycleLR's eta_max, or else the optimizer's lr."""
    cycles = [entry for entry in entries if entry.kind == "OneCycle"]
    if any(cycle.arguments != cycles[0].arguments for cycle in cycles):
        message = f"two {cycles[0].title} overwrite each other's settings in the optimizer"
        keys.report_unsupported(cycles[1].key, message)
    elif cycles and cycles[0].begin <= 0:
        keys.note(Rate(f"{cycles[0].key}.eta_max", cycles[0].arguments["eta_max"]))
    elif optimizer:
        keys.note(Rate(RATE, optimizer.rate))


def _note_entries(keys: Reader, settings: Settings, *, is_resumed: bool) -> None:
    """Note each scheduler's milestones and warm-up, and refuse one with no momentum to set."""
    optimizer = settings.optimizer
    for entry in settings.entries:
        key = entry.key
        if entry.target == MOMENTUM and optimizer and optimizer.lacks_momentum:
            message = f"{optimizer.name} has no momentum for {entry.title} to set"
            keys.reject(f"{key}.type", message, "delete this scheduler", blocks=False)
        if milestones := _describe_milestones(entry, settings.loop):
            keys.note(milestones)
        # A ramp that is sized to the whole run is no oversight.
        is_sized = entry.end and keys.root.find(f"{key}.end")
        if entry.is_warmup and is_sized and not is_resumed:
            _note_warmup(keys, entry, settings.loop)


def _note_warmup(keys: Reader, entry: SchedulerEntry, loop: TrainLoop) -> None:
    """Note the length in iterations of a scheduler that warms the rate up."""
    key = f"{entry.key}.end"
    end = entry.end or 0
    if not entry.by_epoch:
        keys.note(Warmup(key, end))
    elif loop.per_epoch and end < (loop.epochs or 0):  # a longer one is warmup-counts-epochs
        keys.note(Warmup(key, end * loop.per_epoch))


def _note_levels(keys: Reader, settings: Settings) -> None:
    """Note where a lone one-cycle starts, and each eta_min that the rate ends at.

    An eta_min of a scheduler that ends before the run is no floor: the cyclic recipes climb to it.
    """
    entries = settings.of(LR)
    base = settings.optimizer.rate * settings.scale if settings.optimizer else 0
    lifting = [entry for entry in entries if any(map(entry.arguments.get, _LIFTS))]
    for entry in entries:
        arguments = entry.arguments
        if entry.kind == "OneCycle" and entry.begin <= 0 and len(entries) == 1:
            low_lr = arguments["eta_max"] / arguments["div_factor"]
            note_rise(keys, f"{entry.key}.pct_start", f"{entry.key}.div_factor", low_lr)
        has_end = keys.root.find(f"{entry.key}.end")
        lasts_to_the_end = not has_end or (entry.end or 0) >= (entry.horizon or math.inf)
        is_lifted = any(other is not entry for other in lifting)
        if arguments.get("eta_min") and lasts_to_the_end and not is_lifted:
            keys.note(Floor(f"{entry.key}.eta_min", arguments["eta_min"], base))


def _describe_milestones(entry: SchedulerEntry, loop: TrainLoop) -> Milestones | None:
    """List a scheduler's decays, and those that the run misses, for the shared rules.

    None if it has no decays, or if new milestones alone would not help. The rules
    milestone-misplaced and schedule-misfits-run then report it.
    """
    arguments = entry.arguments
    horizon = entry.horizon or 0
    origin = max(0, math.ceil(entry.begin))
    name = "milestones"
    steps = arguments.get("milestones", [])
    if (
        entry.target == LR
        and arguments.get("step_size", 0) > 0
        and 0 < arguments["gamma"] <= _STEEP
    ):
        # Of a StepLR's endless decays, those count that take the rate down to a hundredth.
        name = "step_size"
        step_size = arguments["step_size"]
        decays = math.ceil(math.log(0.0101, arguments["gamma"]))
        steps = [number * step_size for number in range(1, decays + 1)]
        steps = [step for step in steps if origin + step < horizon] or [step_size]
    if not (steps and horizon):
        return None
    steps = [step if step % 1 else int(step) for step in steps]
    missed = [step for step in steps if origin + step >= horizon]
    if (missed and entry.begin) or (not missed and entry.ends_early):
        return None
    return Milestones(
        key=f"{entry.key}.{name}",
        written=steps,
        missed=missed,
        end=horizon,
        end_key=loop.key,
        form=list if name == "milestones" else int,
        unit=entry.unit,
        origin=origin,
    )
