"""What det3d/torchie/apis/train.py does with a config."""

from lrviz.config import Document, Node
from lrviz.trainers.common import (
    Detail,
    Launch,
    Length,
    Rate,
    Reader,
    Reading,
    Resume,
    Tree,
    UnknownKey,
    UnusedKey,
    value_of,
)
from lrviz.trainers.common.config.length import one_epoch, read_batch, read_epochs
from lrviz.trainers.common.config.reader import as_is, as_text
from lrviz.trainers.common.curve.formula import Context, Formula
from lrviz.trainers.common.curve.onecycle import read_one_cycle
from lrviz.trainers.common.launch import require_version
from lrviz.trainers.common.rules.kinds import report_changed_code
from lrviz.trainers.openmmlab.code.training import Family, ScriptKeys
from lrviz.trainers.openmmlab.code.traits import Traits
from lrviz.trainers.openmmlab.config import loading
from lrviz.trainers.openmmlab.config.datasets import read_dataset
from lrviz.trainers.openmmlab.config.optimizers import note_clipping
from lrviz.trainers.openmmlab.config.other_code import report_custom_loader
from lrviz.trainers.openmmlab.config.resuming import (
    Autoscale,
    report_unnamed_epoch,
    with_named_checkpoint,
)
from lrviz.trainers.openmmlab.config.script_edits import apply_script, note_script
from lrviz.trainers.openmmlab.config.sections import reject_with_fix, type_of
from lrviz.trainers.openmmlab.config.watched import DET3D_KEYS
from lrviz.words import find_intended_name, join_words, quote_value

BATCH = "data.samples_per_gpu"
EPOCHS = "total_epochs"
TRAIN = "data.train"
LR = "lr_config.lr_max"
SCRIPT_KEYS = ScriptKeys(Family.DET3D, DET3D_KEYS, BATCH, EPOCHS)
# The cycle's keys, by their names in OpenPCDet.
_CYCLE_KEYS = {
    "LR": LR,
    "DIV_FACTOR": "lr_config.div_factor",
    "PCT_START": "lr_config.pct_start",
    "MOMS": "lr_config.moms",
}
_VERSION = "3cf7d87"
_ONE_CYCLE = "one_cycle"
_NUSCENES_SIZE = 28130  # training frames, before they are resampled
# What relatives of Det3D take the length or the batch from, and the key that does it here.
_FOREIGN_KEYS = {
    **dict.fromkeys(("runner", "max_epochs"), EPOCHS),
    **dict.fromkeys(("batch_size", "samples_per_gpu", "train_dataloader"), BATCH),
    **dict.fromkeys(("data.batch_size", "data.imgs_per_gpu", "data.train_dataloader"), BATCH),
}
_NUSCENES_SAMPLES_HELP = (
    "pass --samples N, the length after nuScenes is resampled by class; "
    "in a log line such as 'Epoch [1/20][5/L]', multiply L by the total batch"
)


def recognises(root: Node) -> bool:
    """Tell whether a config is Det3D's, whose lr_config has `type` where mmcv's has `policy`."""
    schedule_type = root.get("lr_config.type")
    if not isinstance(schedule_type, str) or root.find("lr_config.policy"):
        return False
    return schedule_type == _ONE_CYCLE or bool(root.find(EPOCHS))


def load(document: Document, launch: Launch) -> Tree:
    """Return the config as Det3D's trainer gets it, with the train script's edits."""
    tree = loading.load(document, launch, ("lr_config", EPOCHS, BATCH))
    return with_named_checkpoint(apply_script(tree, launch, SCRIPT_KEYS))


def read(
    keys: Reader, launch: Launch, traits: Traits, resume: Resume[Formula] | None
) -> Reading[Formula]:
    """Read Det3D's one-cycle schedule and the run's length, and report the config's problems."""
    require_version(launch, "Det3D", _VERSION)
    if traits.library != "det3d":
        # Another library's checkout says nothing about Det3D.
        traits = Traits(training=traits.training)
    version = "in this checkout" if traits.has_checkout else f"of CenterPoint {_VERSION}"
    length = _read_length(keys, launch, traits)
    schedule_type = keys.read("lr_config.type", "a schedule's name", as_text)
    if schedule_type != _ONE_CYCLE:
        if schedule_type is not None:
            message = (
                f"lrviz follows only Det3D's {_ONE_CYCLE}, and this is {quote_value(schedule_type)}"
            )
            keys.report_unsupported("lr_config.type", message)
        return Reading(version, length=length)
    lr = _read_peak_rate(keys, launch)
    total = length.total if length else None
    cycle = read_one_cycle(
        keys, Context(key=_CYCLE_KEYS.__getitem__, lr=lr, length=length, total=total)
    )
    _check_optimizer(keys, traits)
    note_clipping(keys, "optimizer_config.grad_clip")
    _note_unused_keys(keys, traits)
    report_unnamed_epoch(keys, launch)
    if changed := traits.det3d_changes:
        keys.report(report_changed_code(join_words(changed)))
    note_script(keys, launch, traits, DET3D_KEYS)
    return Reading(version, mode=_ONE_CYCLE, settings=cycle, length=length, first_epoch=1)


def _read_peak_rate(keys: Reader, launch: Launch) -> float | None:
    """Read lr_max, and multiply it as --autoscale-lr does. Return None if it is not known."""
    lr = keys.number(LR)
    if lr is None:
        return None
    keys.note(Rate(LR, lr))
    autoscale = launch.record(Autoscale)
    if autoscale and autoscale.factor:
        factor = autoscale.factor
        keys.note(Detail(f"--autoscale-lr multiplies lr_max by the number of GPUs, {factor}."))
        lr *= factor
    return lr


def _read_length(keys: Reader, launch: Launch, traits: Traits) -> Length | None:
    """Work out the run's length from its batch, epochs and samples. None if one is not known."""
    batch = read_batch(keys, launch, BATCH, value_of(launch.gpus) or 1)
    epochs = read_epochs(keys, launch, EPOCHS)
    dataset = read_dataset(keys, launch, TRAIN)
    samples_help = dataset.explain_samples("Epoch [1/20][5/L]")
    if type_of(keys.root.find(TRAIN)) == "NuScenesDataset":
        samples_help = _NUSCENES_SAMPLES_HELP
        if value_of(launch.samples) == _NUSCENES_SIZE:
            message = "28,130 is the size of nuScenes before Det3D resamples it by class"
            keys.report_uncertain(TRAIN, message, "pass the resampled length as --samples")
    epoch = one_epoch(keys, launch, batch, samples_help, factors=dataset.factors)
    if epoch and not launch.epoch_length:
        report_custom_loader(keys, traits, TRAIN, is_grouped=True)
    return epoch.times(epochs) if epoch and epochs else None


def _check_optimizer(keys: Reader, traits: Traits) -> None:
    """Check the keys from which CenterPoint builds its Adam, unless another builder is in use."""
    setup = traits.setup if traits.has_checkout else None
    # The first Det3D has a builder with keys in capitals.
    has_other_builder = keys.root.find("optimizer.TYPE") or (setup and not setup.reads_fixed_wd)
    if keys.tree.partial or has_other_builder:
        return
    keys.number("optimizer.wd", needed=False)
    keys.read("optimizer.amsgrad", "0.0", as_is, needed=False)
    key = "optimizer.fixed_wd"
    is_broken = setup is None or setup.breaks_without_fixed_wd
    if not keys.switch(key) and keys.root.find(key) and is_broken:
        message = "fixed_wd is off, and that branch names a variable that does not exist"
        reject_with_fix(keys, key, message, fix=True)


def _note_unused_keys(keys: Reader, traits: Traits) -> None:
    """Note the keys that look as if they set the schedule, and that Det3D never reads.

    `traits.reads(variable, name)` tells whether the checkout's code takes a key from a variable.
    Det3D's code calls the whole config `cfg`, and its lr_config `config`.
    """
    if not traits.setup.reads_optimizer_lr:
        reason = f"under {_ONE_CYCLE}"
        keys.note(
            UnusedKey(
                "optimizer.lr", reason, because="lr_config.type", instead="lr_max sets the rate"
            )
        )
    for name in keys.root.entries["lr_config"].entries:
        key = f"lr_config.{name}"
        if key not in keys.used and not traits.reads("config", name):
            keys.note(UnknownKey(key, find_intended_name(key, _CYCLE_KEYS.values())))
    for key, det3d_key in _FOREIGN_KEYS.items():
        section, _, name = key.rpartition(".")
        is_read = traits.reads(section or "cfg", name)
        is_used_by_config = key in keys.tree.document.names_read  # as a variable, by another key
        if keys.root.find(key) and not (is_read or is_used_by_config):
            keys.note(UnusedKey(key, "in Det3D", instead=f"set {det3d_key}", prunable=False))
