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
from lrviz.trainers.common.rules.kinds import changed_code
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

BATCH, EPOCHS, TRAIN = "data.samples_per_gpu", "total_epochs", "data.train"
LR = "lr_config.lr_max"
SCRIPT_KEYS = ScriptKeys(Family.DET3D, DET3D_KEYS, BATCH, EPOCHS)
# The cycle's keys, by their names in OpenPCDet.
_CYCLE = {"LR": LR, **{n: f"lr_config.{n.lower()}" for n in ("DIV_FACTOR", "PCT_START", "MOMS")}}
_VERSION, _ONE_CYCLE = "3cf7d87", "one_cycle"
# What relatives of Det3D take the length or the batch from, and the key that does it here.
_FOREIGN_KEYS = {
    **dict.fromkeys(("runner", "max_epochs"), EPOCHS),
    **dict.fromkeys(("batch_size", "samples_per_gpu", "train_dataloader"), BATCH),
    **dict.fromkeys(("data.batch_size", "data.imgs_per_gpu", "data.train_dataloader"), BATCH),
}
_RESAMPLED = (
    "pass --samples N, the length after nuScenes is resampled by class; "
    "a log line such as 'Epoch [1/20][5/L]' gives it: L × the total batch"
)


def recognises(root: Node) -> bool:
    """mmcv names its schedule by `policy`. Det3D's is a `type`, with arguments of its own."""
    kind, is_mmcv = root.get("lr_config.type"), root.find("lr_config.policy")
    return isinstance(kind, str) and not is_mmcv and bool(kind == _ONE_CYCLE or root.find(EPOCHS))


def load(document: Document, launch: Launch) -> Tree:
    tree = loading.load(document, launch, ("lr_config", EPOCHS, BATCH))
    return with_named_checkpoint(apply_script(tree, launch, SCRIPT_KEYS))


def read(
    keys: Reader, launch: Launch, traits: Traits, resume: Resume[Formula] | None
) -> Reading[Formula]:
    require_version(launch, "Det3D", _VERSION)
    if traits.library != "det3d":
        # Another library's checkout says nothing about Det3D.
        traits = Traits(training=traits.training)
    version = "in this checkout" if traits.has_checkout else f"of CenterPoint {_VERSION}"
    length = _read_length(keys, launch, traits)
    kind = keys.read("lr_config.type", "a schedule's name", as_text)
    if kind != _ONE_CYCLE:
        if kind is not None:
            message = f"lrviz follows only Det3D's {_ONE_CYCLE}, and this is {quote_value(kind)}"
            keys.report_unsupported("lr_config.type", message)
        return Reading(version, length=length)
    lr = keys.number(LR)
    if lr is not None:
        keys.note(Rate(LR, lr))
        autoscale = launch.record(Autoscale)
        if factor := autoscale and autoscale.factor:
            keys.note(Detail(f"--autoscale-lr multiplies lr_max by the number of GPUs, {factor}."))
            lr *= factor
    total = length.total if length else None
    cycle = read_one_cycle(keys, Context(key=_CYCLE.__getitem__, lr=lr, length=length, total=total))
    _check_optimizer(keys, traits)
    note_clipping(keys, "optimizer_config.grad_clip")
    _find_dead_keys(keys, traits)
    report_unnamed_epoch(keys, launch)
    if changed := traits.det3d_changes:
        keys.report(changed_code(join_words(changed)))
    note_script(keys, launch, traits, DET3D_KEYS)
    return Reading(version, _ONE_CYCLE, cycle, length, first_epoch=1)


def _read_length(keys: Reader, launch: Launch, traits: Traits) -> Length | None:
    batch = read_batch(keys, launch, BATCH, value_of(launch.gpus) or 1)
    epochs, dataset = read_epochs(keys, launch, EPOCHS), read_dataset(keys, launch, TRAIN)
    samples_help = dataset.samples_help("Epoch [1/20][5/L]")
    if type_of(keys.root.find(TRAIN)) == "NuScenesDataset":
        samples_help = _RESAMPLED
        if value_of(launch.samples) == 28130:
            message = "28,130 is the size of nuScenes before Det3D resamples it by class"
            keys.report_uncertain(TRAIN, message, "pass the resampled length as --samples")
    epoch = one_epoch(keys, launch, batch, samples_help, factors=dataset.factors)
    if epoch and not launch.epoch_length:
        report_custom_loader(keys, traits, TRAIN, is_grouped=True)
    return epoch.times(epochs) if epoch and epochs else None


def _check_optimizer(keys: Reader, traits: Traits) -> None:
    """CenterPoint always builds Adam. The first Det3D has a builder with keys in capitals."""
    setup = traits.setup if traits.has_checkout else None
    if (
        keys.tree.partial
        or keys.root.find("optimizer.TYPE")
        or (setup and not setup.reads_fixed_wd)
    ):
        return
    keys.number("optimizer.wd", needed=False)
    keys.read("optimizer.amsgrad", "0.0", as_is, needed=False)
    key = "optimizer.fixed_wd"
    is_broken = setup is None or setup.breaks_without_fixed_wd
    if not keys.switch(key) and keys.root.find(key) and is_broken:
        reject_with_fix(
            keys, key, "fixed_wd is off, and that branch names a variable that does not exist", True
        )


def _find_dead_keys(keys: Reader, traits: Traits) -> None:
    if not traits.setup.reads_optimizer_lr:
        reason = f"under {_ONE_CYCLE}"
        keys.note(UnusedKey("optimizer.lr", reason, "lr_config.type", "lr_max sets the rate"))
    for name in keys.root.entries["lr_config"].entries:
        key = f"lr_config.{name}"
        if key not in keys.used and not traits.reads("config", name):
            keys.note(UnknownKey(key, find_intended_name(key, _CYCLE.values())))
    for key, own in _FOREIGN_KEYS.items():
        is_read = traits.reads(*f"cfg.{key}".split(".")[-2:])
        if keys.root.find(key) and not is_read and key not in keys.tree.document.names_read:
            keys.note(UnusedKey(key, "in Det3D", instead=f"set {own}", prunable=False))
