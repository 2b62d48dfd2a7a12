"""What a train script and mmcv's runner make of a config."""

from lrviz.config import Document
from lrviz.trainers.common import (
    Detail,
    Launch,
    Length,
    Rate,
    Reader,
    Reading,
    Resume,
    Tree,
    UnusedKey,
    Warmup,
    value_of,
)
from lrviz.trainers.common.config.reader import as_is
from lrviz.trainers.common.config.resume import restore_from_checkpoint
from lrviz.trainers.openmmlab.code.traits import Traits
from lrviz.trainers.openmmlab.config import loading
from lrviz.trainers.openmmlab.config.made_for import note_made_for
from lrviz.trainers.openmmlab.config.optimizers import (
    Groups,
    OptimizerSection,
    note_clipping,
    read_groups,
    read_optimizer,
)
from lrviz.trainers.openmmlab.config.resuming import (
    BASE_RATE,
    NEW_SCHEDULE_ADVICE,
    Autoscale,
    report_unnamed_epoch,
    with_named_checkpoint,
)
from lrviz.trainers.openmmlab.config.script_edits import apply_script, note_script
from lrviz.trainers.openmmlab.config.sections import is_set, read_section
from lrviz.trainers.openmmlab.config.watched import MMCV_KEYS
from lrviz.trainers.openmmlab.mmcv.config import surroundings
from lrviz.trainers.openmmlab.mmcv.config.hooks import read_hook
from lrviz.trainers.openmmlab.mmcv.config.length import (
    Runner,
    read_epoch,
    read_length,
    read_runner,
    read_total_batch,
    with_saved_gpus,
)
from lrviz.trainers.openmmlab.mmcv.config.scripts import MmcvScript, list_script_keys, script_of
from lrviz.trainers.openmmlab.mmcv.curve.building import Settings
from lrviz.trainers.openmmlab.mmcv.curve.policies import POLICIES, UpdaterHook
from lrviz.trainers.openmmlab.mmcv.rules.fit import check_fit, note_levels
from lrviz.trainers.openmmlab.mmcv.vocabulary import (
    ACCUMULATION,
    BATCHES,
    LR,
    LR_CONFIG,
    MOMENTUM_CONFIG,
    OPTIMIZER,
    RUNNER,
    TOTAL,
    batch_key,
    is_yaml,
)

_SECTIONS = (LR_CONFIG, MOMENTUM_CONFIG, OPTIMIZER, RUNNER, TOTAL, *BATCHES)


def load(document: Document, launch: Launch) -> Tree:
    tree = loading.load(document, launch, _SECTIONS)
    launch = with_saved_gpus(tree.root, launch)
    return with_named_checkpoint(apply_script(tree, launch, list_script_keys(tree.root)))


def read(
    keys: Reader, launch: Launch, traits: Traits, resume: Resume[Settings] | None
) -> Reading[Settings]:
    if is_yaml(keys.tree.document.root):
        message = "this is mmcv's runner in YAML, which BEVFusion's torchpack merges and fills in"
        keys.report_unsupported("", message, "copy its schedule's sections into a Python config")
        return Reading("1.x")
    launch = with_saved_gpus(keys.root, launch)
    script = script_of(traits, keys.root, launch)
    runner, optimizer = read_runner(keys, launch, script), _read_optimizer(keys, script)
    scales = surroundings.asks_for_scaling(keys, script)
    batch = read_total_batch(keys, launch) if runner.by_epoch or scales else None
    epoch = read_epoch(keys, launch, batch, script) if runner.by_epoch else None
    length = read_length(keys, launch, runner, epoch)
    report_unnamed_epoch(keys, launch)
    hook, momentum_hook = _read_hooks(keys, script, runner, length)
    if hook and hook.warmup and not resume and (length or not hook.warmup_by_epoch):
        iterations = hook.warmup_length(length.per_epoch if length else 1)
        keys.note(Warmup(hook.key_of("warmup_iters"), iterations))
    autoscale = launch.record(Autoscale)
    settings = None
    if optimizer:
        lr = optimizer.rate
        if autoscale and autoscale.factor:
            keys.note(Detail(f"--autoscale-lr multiplies lr by {autoscale.factor:g}."))
            lr *= autoscale.factor
        if scales:
            lr *= surroundings.read_scaling(keys, script, lr, batch)
        lr, groups = _starting_rates(keys, script, hook, optimizer, lr)
        gpus = None if script.is_early else value_of(launch.gpus) or 1
        settings = Settings(lr, optimizer.momentum, groups, hook, momentum_hook, optimizer, gpus)
        if resume and not keys.is_blocked:
            settings = _restored(keys, settings, resume)
        note_levels(keys, settings)
    if autoscale is None:
        steps = keys.root.get(ACCUMULATION)
        length_key = "" if runner.by_epoch else runner.key
        note_made_for(keys, launch, batch_key(keys.root), OPTIMIZER, steps, length_key)
    surroundings.check(keys, script)
    loading.report_missing_bases(keys, f"{LR_CONFIG}.warmup")
    note_script(keys, launch, traits, MMCV_KEYS)
    return Reading(script.version, _mode(hook), settings, length, first_epoch=1)


def _read_hooks(
    keys: Reader, script: MmcvScript, runner: Runner, length: Length | None
) -> list[UpdaterHook | None]:
    """The rate's and the momentum's."""
    if loading.may_be_inherited(keys, LR_CONFIG):
        loading.decline_missing_base(keys, LR_CONFIG)
    elif not keys.root.find(LR_CONFIG):
        keys.read(LR_CONFIG, "a policy, such as dict(policy='fixed')", as_is)
    hooks = [read_hook(keys, each, script, has_epochs=runner.by_epoch) for each in POLICIES]
    for hook in filter(None, hooks):
        check_fit(keys, hook, runner, length)
    return hooks


def _mode(hook: UpdaterHook | None) -> str:
    mode = f"{hook.policy} by {hook.unit}" if hook and hook.policy != "Fixed" else "constant rate"
    return f"{mode}, {hook.warmup} warm-up" if hook and hook.warmup else mode


def _read_optimizer(keys: Reader, script: MmcvScript) -> OptimizerSection | None:
    section, optimizer = keys.root.find(OPTIMIZER), None
    if section and section.entries and all(node.find("type") for node in section.entries.values()):
        keys.report_unsupported(
            OPTIMIZER, "there are several optimizers, and lrviz follows only one"
        )
    elif (keys.tree.partial and not section) or read_section(keys, OPTIMIZER):
        optimizer = read_optimizer(keys, OPTIMIZER, also=(script.groups_key, "constructor"))
    note_clipping(keys, "optimizer_config.grad_clip")
    if not keys.tree.partial and not keys.root.find("optimizer_config"):
        keys.read("optimizer_config", "dict(grad_clip=None)", as_is, needed=False)
    if (
        optimizer
        and optimizer.lacks_momentum
        and script.reads_momentum
        and is_set(keys, MOMENTUM_CONFIG)
    ):
        message = f"{optimizer.name} has no momentum for momentum_config to set"
        keys.reject(MOMENTUM_CONFIG, message, "set it to None", blocks=False)
    return optimizer


def _starting_rates(
    keys: Reader,
    script: MmcvScript,
    hook: UpdaterHook | None,
    optimizer: OptimizerSection,
    lr: float,
) -> tuple[float, Groups]:
    if hook is None or hook.policy != "OneCycle":
        keys.note(Rate(LR, optimizer.rate))
        groups, constructor = f"{OPTIMIZER}.{script.groups_key}", f"{OPTIMIZER}.constructor"
        return lr, read_groups(keys, groups, constructor, lr)
    keys.note(Rate(hook.key_of("max_lr"), hook["max_lr"]))
    if optimizer.rate != hook["max_lr"]:
        reason, instead = "under the OneCycle policy", "max_lr sets the rate"
        keys.note(UnusedKey(LR, reason, hook.key_of("policy"), instead, required=True))
    return hook["max_lr"] / hook["div_factor"], Groups()


def _restored(keys: Reader, written: Settings, resume: Resume[Settings]) -> Settings:
    """The policy is this config's, and the values that it multiplies are the checkpoint's."""
    saved, unbroken = resume.settings or written, resume.schedule
    lr = resume.checkpoint.saved.get(BASE_RATE, saved.lr)
    momentum, groups = saved.momentum, saved.groups
    if written.lr_hook and written.lr_hook.policy == "OneCycle":
        lr, groups = written.lr, written.groups
    if unbroken:  # with no hook, a value stays where the first launch left it
        epochs = resume.checkpoint.epochs
        stop = unbroken.epochs.start_of(epochs) if unbroken.by_epoch else resume.start()
        last = min(max(stop - 1, unbroken.start), unbroken.stop - 1)
        if written.lr_hook is None:
            lr = unbroken.lr.at(last)
            rates = {name: curve.at(last) for name, curve in unbroken.groups.items()}
            groups = Groups(rates, keys=unbroken.group_keys)
        if unbroken.momentum and not written.momentum_hook:
            momentum = unbroken.momentum.at(last)
    if written.momentum is not None:
        key = f"{OPTIMIZER}.{written.optimizer.momentum_key}"
        momentum = restore_from_checkpoint(
            keys, key, written.momentum, momentum, NEW_SCHEDULE_ADVICE
        )
    lr = restore_from_checkpoint(keys, LR, written.lr, lr, NEW_SCHEDULE_ADVICE)
    return written._replace(lr=lr, momentum=momentum, groups=groups)
