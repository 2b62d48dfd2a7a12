"""How long a run is: `train_cfg` and `train_dataloader`, as Runner builds them."""

from lrviz.config import Node
from lrviz.findings import Proposal
from lrviz.trainers.common import (
    Detail,
    Given,
    Kind,
    Launch,
    Length,
    LengthTerm,
    Origin,
    OtherCode,
    Problem,
    Reader,
    error,
    value_of,
)
from lrviz.trainers.common.config.length import (
    divide_up,
    format_arithmetic,
    has_epochs_left,
    one_epoch,
    read_batch,
    require_iterations,
)
from lrviz.trainers.common.config.reader import as_text
from lrviz.trainers.openmmlab.code.traits import Traits
from lrviz.trainers.openmmlab.config.datasets import read_dataset
from lrviz.trainers.openmmlab.config.length import make_iteration_length, refuse_epochs
from lrviz.trainers.openmmlab.config.sections import (
    check_arguments,
    is_set,
    read_section,
    read_switch,
    type_of,
)
from lrviz.trainers.openmmlab.mmengine.config.settings import BATCH, EPOCHS, LOADER, LOOP, TrainLoop
from lrviz.words import find_intended_name, format_number, quote_value, short_key, shorten

DATASET = f"{LOADER}.dataset"
SAMPLER = f"{LOADER}.sampler"
_BATCH_SAMPLER = f"{LOADER}.batch_sampler"
_BATCHES = f"{LOADER}.num_batch_per_epoch"

# Whether each stock loop counts epochs.
_LOOPS = {"EpochBasedTrainLoop": True, "IterBasedTrainLoop": False}
_LOOP_ARGUMENTS = ("by_epoch", "val_begin", "val_interval", "dynamic_intervals")
_LOADER_ARGUMENTS = """
    dataset batch_size shuffle sampler batch_sampler num_workers collate_fn pin_memory drop_last
    timeout worker_init_fn multiprocessing_context generator prefetch_factor persistent_workers
    pin_memory_device in_order num_batch_per_epoch disable_subprocess_warning
"""
# These give each GPU its share of the samples.
_SHARING_SAMPLERS = (
    "DefaultSampler",
    "RepeatAugSampler",
    "ClassAwareSampler",
    "BatchSampler",
    "AspectRatioBatchSampler",
)
_SAMPLERS = ("InfiniteSampler", *_SHARING_SAMPLERS)


def read_loop(keys: Reader, launch: Launch, traits: Traits) -> TrainLoop:
    """Read the kind and the length of `train_cfg`. With nothing to train, it has no length."""
    by_epoch: bool | None = True
    if keys.root.find(LOOP) or not keys.tree.partial:
        section = read_section(keys, LOOP)
        by_epoch = _read_loop_kind(keys, section, traits) if section else None
    if by_epoch is None:
        return TrainLoop()
    key = TrainLoop(by_epoch).key
    if type_of(keys.root.find(LOOP)) in ("", *_LOOPS):
        callee = next(loop for loop, counts_epochs in _LOOPS.items() if counts_epochs == by_epoch)
        check_arguments(keys, LOOP, (short_key(key), *_LOOP_ARGUMENTS), callee)
    if not by_epoch:
        refuse_epochs(launch, key)
    extent = value_of(launch.epochs) or keys.number(key)
    if extent is None:
        return TrainLoop(by_epoch)
    if extent % 1:
        message = f"{short_key(key)} is {format_number(extent)}, not a whole number"
        keys.reject(key, message, "round it", proposal=Proposal({key: max(1, round(extent))}))
        return TrainLoop(by_epoch)
    if by_epoch:
        has_work_left = has_epochs_left(keys, launch, key, Given(int(extent), Origin.KEY))
    else:
        has_work_left = make_iteration_length(keys, launch, key, int(extent)) is not None
    return TrainLoop(by_epoch, int(extent) if has_work_left else None)


def _read_loop_kind(keys: Reader, section: Node, traits: Traits) -> bool | None:
    """Tell whether the loop in `train_cfg` counts epochs. None if its type is not a name."""
    type_key = f"{LOOP}.type"
    by_epoch_key = f"{LOOP}.by_epoch"
    seems_by_epoch = "max_iters" not in section.entries
    if "type" not in section.entries:
        if "by_epoch" in section.entries:
            return read_switch(keys, by_epoch_key, True)
        if seems_by_epoch and not keys.tree.partial:  # Runner takes an absent by_epoch for False
            message = "train_cfg has neither type nor by_epoch"
            proposal = Proposal({by_epoch_key: True})
            keys.reject(LOOP, message, "add by_epoch=True", blocks=False, proposal=proposal)
        return seems_by_epoch
    if "by_epoch" in section.entries:
        remedy = "keep one; if the other is inherited, add _delete_=True to train_cfg"
        keys.reject(by_epoch_key, "train_cfg has both type and by_epoch", remedy, blocks=False)
    if keys.read(type_key, "a loop's name", as_text) is None:
        return None
    name = type_of(section)
    if name in _LOOPS:
        return _LOOPS[name]
    definition = traits.find_class(name, _LOOPS)
    if definition and definition.base in _LOOPS and not definition.changes_loop:
        return _LOOPS[definition.base]
    _report_unknown_loop(keys, name, is_in_checkout=bool(definition))
    return seems_by_epoch


def _report_unknown_loop(keys: Reader, name: str, *, is_in_checkout: bool) -> None:
    """Report a loop that MMEngine lacks: as a crash if it is a typo, or else as uncertain."""
    key = f"{LOOP}.type"
    intended = find_intended_name(name, _LOOPS) or name.replace("Runner", "TrainLoop")
    is_typo = intended in _LOOPS and len(name) <= len(intended) + 1
    if is_typo and not (is_in_checkout or is_set(keys, "custom_imports")):
        message = f"there is no loop {quote_value(name)}"
        keys.reject(key, message, f"did you mean {intended}?", proposal=Proposal({key: intended}))
        return
    keys.note(OtherCode(f"its loop is {shorten(name)}", [LOOP, LOADER]))
    message = (
        f"{quote_value(name)} is not one of MMEngine's loops; "
        "lrviz assumes that it steps as they do"
    )
    keys.report_uncertain(key, message)


def check_loader(keys: Reader, loop: TrainLoop) -> None:
    """Report what `train_dataloader` lacks, and the arguments that do not go together."""
    section = read_section(keys, LOADER, required=not keys.tree.partial, needed=False)
    if section is None:
        return
    check_arguments(keys, LOADER, _LOADER_ARGUMENTS.split())
    required = (DATASET, SAMPLER) if is_set(keys, _BATCH_SAMPLER) else (DATASET,)
    for key in required:
        if not (keys.tree.partial or keys.root.find(key)):
            read_section(keys, key, needed=False)
    for name, owner in (("drop_last", _BATCH_SAMPLER), ("shuffle", SAMPLER)):
        if section.get(name) is True and is_set(keys, owner):
            message = f"{name} is set beside a {short_key(owner)}"
            keys.reject(
                f"{LOADER}.{name}", message, f"move it into {short_key(owner)}", blocks=False
            )
    is_stock = is_set(keys, LOOP) and type_of(keys.root.find(LOOP)) in ("", *_LOOPS)
    if is_stock and loop.by_epoch and type_of(keys.root.find(SAMPLER)) == "InfiniteSampler":
        keys.report(epoch_never_ends(keys))


@Kind
def epoch_never_ends(keys: Reader) -> Problem:
    """An epoch-based loop uses an InfiniteSampler, so its first epoch never ends.

    Example:
        train_cfg = dict(by_epoch=True, max_epochs=12)
        train_dataloader = dict(sampler=dict(type='InfiniteSampler'))

    Instead:
        train_cfg = dict(by_epoch=True, max_epochs=12)
        train_dataloader = dict(sampler=dict(type='DefaultSampler'))
    """
    return error(
        SAMPLER,
        "an InfiniteSampler never runs out, so the first epoch never ends",
        "use DefaultSampler, or IterBasedTrainLoop",
        proposal=Proposal({f"{SAMPLER}.type": "DefaultSampler"}),
        related=keys.tree.label(EPOCHS, "the loop counts epochs"),
        blocks=True,
    )


def read_total_batch(keys: Reader, launch: Launch, key: str = BATCH) -> Given[int] | None:
    """Read the batch of all GPUs together. `key` holds the batch of one."""
    if not keys.root.find(LOADER) and not keys.tree.partial:
        # A config that was only half converted from mmcv 1.x still shows what it means.
        mmcv_batch = keys.root.get("data.samples_per_gpu")
        if type(mmcv_batch) is int and mmcv_batch > 0:
            key = "data.samples_per_gpu"
    is_whole_config = keys.root.find(DATASET) and not keys.tree.partial
    is_required = is_set(keys, _BATCH_SAMPLER) or keys.root.get("auto_scale_lr.enable")
    default = 1 if is_whole_config and not is_required else None
    return read_batch(keys, launch, key, value_of(launch.gpus) or 1, default)


def read_epoch(keys: Reader, launch: Launch, traits: Traits) -> Length | None:
    """Count the iterations of one pass over `train_dataloader`. None if that is not known."""
    gpus = value_of(launch.gpus) or 1
    dataset = read_dataset(keys, launch, DATASET)
    # With an InfiniteSampler, or none, every GPU has the whole dataset's length.
    lacks_sampler = keys.root.find(LOADER) and not (is_set(keys, SAMPLER) or keys.tree.partial)
    is_unshared = lacks_sampler or type_of(keys.root.find(SAMPLER)) == "InfiniteSampler"
    shards = 1 if is_unshared else gpus
    if is_set(keys, _BATCHES) and not launch.epoch_length:
        length = (keys.integer(_BATCHES) or 0) * gpus // shards
        terms = [LengthTerm("", length, "iterations", short_key(_BATCHES))]
        return require_iterations(keys, _BATCHES, Length(length, terms=terms))

    sampler_batch_key = f"{_BATCH_SAMPLER}.batch_size"
    batch_key = sampler_batch_key if is_set(keys, sampler_batch_key) else BATCH
    batch = read_total_batch(keys, launch, batch_key)
    if batch and shards < gpus:
        batch = Given(batch.value // gpus, batch.origin, "on one GPU, as each takes all samples")
    drops = any(read_switch(keys, f"{key}.drop_last", False) for key in (LOADER, _BATCH_SAMPLER))
    if drops and batch and launch.samples:
        # The sampler first pads each GPU's share, so the division rounds up.
        samples_per_gpu = divide_up(launch.samples.value * dataset.repeats, shards)
        drops = samples_per_gpu % (batch.value // shards) > 0
    if not launch.epoch_length:
        _report_custom_samplers(keys, traits)
    advice = dataset.explain_samples("Epoch(train) [1][50/L]")
    rounding = "rounded down: drop_last" if drops else ""
    return one_epoch(
        keys, launch, batch, advice, factors=dataset.factors, rounded_down=rounding, batch_key=BATCH
    )


def _report_custom_samplers(keys: Reader, traits: Traits) -> None:
    """Mark the curve as uncertain if a sampler may yield another number of samples."""
    for key in (SAMPLER, _BATCH_SAMPLER):
        name = type_of(keys.root.find(key))
        if not is_set(keys, key) or name in _SAMPLERS:
            continue
        definition = traits.find_class(name, _SAMPLERS)
        if not definition or definition.base not in _SHARING_SAMPLERS or definition.changes_samples:
            message = (
                f"lrviz assumes that {name or 'the sampler'} yields each sample once per epoch"
            )
            remedy = "if it does not, pass the number that it yields as --samples"
            keys.report_uncertain(key, message, remedy)


def measure_run(
    keys: Reader, launch: Launch, loop: TrainLoop, epoch: Length | None
) -> Length | None:
    """Give the length of the whole run, from its loop and the length of one `epoch`."""
    if not loop.extent:
        return None
    if loop.by_epoch:
        epochs = launch.epochs or Given(loop.extent, Origin.KEY, "max_epochs")
        return epoch.times(epochs) if epoch else None
    if epoch:
        keys.note(
            Detail(f"An epoch, for the keys that count epochs: {format_arithmetic(epoch.terms)}")
        )
    return make_iteration_length(keys, launch, loop.key, loop.extent)
