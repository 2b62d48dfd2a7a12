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
    RunnerSection,
    read_epoch,
    read_length,
    read_runner,
    read_total_batch,
    with_saved_gpus,
)
from lrviz.trainers.openmmlab.mmcv.config.scripts import (
    MmcvScript,
    identify_script,
    list_script_keys,
)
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
    find_batch_key,
    is_yaml,
)

_SECTIONS = (LR_CONFIG, MOMENTUM_CONFIG, OPTIMIZER, RUNNER, TOTAL, *BATCHES)


def load(document: Document, launch: Launch) -> Tree:
    """Return the config as mmcv's runner gets it, with the train script's edits."""
    tree = loading.load(document, launch, _SECTIONS)
    launch = with_saved_gpus(tree.root, launch)
    return with_named_checkpoint(apply_script(tree, launch, list_script_keys(tree.root)))


def read(
    keys: Reader, launch: Launch, traits: Traits, resume: Resume[Settings] | None
) -> Reading[Settings]:
    """Read the optimizer, the hooks and the run's length, and report the config's problems."""
    if is_yaml(keys.tree.document.root):
        message = "this is mmcv's runner in YAML, which BEVFusion's torchpack merges and fills in"
        keys.report_unsupported("", message, "copy its schedule's sections into a Python config")
        return Reading("1.x")
    launch = with_saved_gpus(keys.root, launch)
    script = identify_script(traits, keys.root, launch)
    runner = read_runner(keys, launch, script)
    optimizer = _read_optimizer(keys, script)
    scales = surroundings.asks_for_scaling(keys, script)
    batch = read_total_batch(keys, launch) if runner.by_epoch or scales else None
    epoch = read_epoch(keys, launch, batch, script) if runner.by_epoch else None
    length = read_length(keys, launch, runner, epoch)
    report_unnamed_epoch(keys, launch)
    lr_hook, momentum_hook = _read_hooks(keys, script, runner, length)
    if lr_hook and not resume:
        _note_warmup(keys, lr_hook, length)
    settings = None
    if optimizer:
        lr = _apply_autoscale_flag(keys, launch, optimizer.rate)
        if scales:
            lr *= surroundings.read_scaling(keys, script, lr, batch)
        lr, groups = _read_starting_rates(keys, script, lr_hook, optimizer, lr)
        settings = Settings(
            lr=lr,
            momentum=optimizer.momentum,
            groups=groups,
            lr_hook=lr_hook,
            momentum_hook=momentum_hook,
            optimizer=optimizer,
            gpus=None if script.is_mmcv_0 else value_of(launch.gpus) or 1,
        )
        if resume and not keys.is_blocked:
            settings = _restore_settings(keys, settings, resume)
        note_levels(keys, settings)
    _note_recipe_batch(keys, launch, runner)
    surroundings.check_surroundings(keys, script)
    loading.report_missing_bases(keys, f"{LR_CONFIG}.warmup")
    note_script(keys, launch, traits, MMCV_KEYS)
    mode = _describe_mode(lr_hook)
    return Reading(script.version, mode=mode, settings=settings, length=length, first_epoch=1)


def _note_warmup(keys: Reader, hook: UpdaterHook, length: Length | None) -> None:
    """Note the iterations of a hook's warm-up, if it has one and they are known."""
    if hook.warmup and (length or not hook.warmup_by_epoch):
        iterations = hook.warmup_length(length.per_epoch if length else 1)
        keys.note(Warmup(hook.config_key("warmup_iters"), iterations))


def _apply_autoscale_flag(keys: Reader, launch: Launch, lr: float) -> float:
    """Multiply a rate by the factor of --autoscale-lr, if the launch has one, and note that."""
    autoscale = launch.record(Autoscale)
    if not (autoscale and autoscale.factor):
        return lr
    keys.note(Detail(f"--autoscale-lr multiplies lr by {autoscale.factor:g}."))
    return lr * autoscale.factor


def _note_recipe_batch(keys: Reader, launch: Launch, runner: RunnerSection) -> None:
    """Note the batch that the config's rate is for, unless --autoscale-lr adapts the rate."""
    if launch.record(Autoscale) is None:
        accumulated = keys.root.get(ACCUMULATION)
        length_key = "" if runner.by_epoch else runner.key
        note_made_for(keys, launch, find_batch_key(keys.root), OPTIMIZER, accumulated, length_key)


def _read_hooks(
    keys: Reader, script: MmcvScript, runner: RunnerSection, length: Length | None
) -> list[UpdaterHook | None]:
    """Read the rate's hook and the momentum's, in that order, and check that they fit the run.

    A hook is None if it is absent, faulty or never active.
    """
    if loading.may_be_inherited(keys, LR_CONFIG):
        loading.report_key_in_missing_base(keys, LR_CONFIG)
    elif not keys.root.find(LR_CONFIG):
        keys.read(LR_CONFIG, "a policy, such as dict(policy='fixed')", as_is)
    hooks = [read_hook(keys, quantity, script, has_epochs=runner.by_epoch) for quantity in POLICIES]
    for hook in filter(None, hooks):
        check_fit(keys, hook, runner, length)
    return hooks


def _describe_mode(hook: UpdaterHook | None) -> str:
    """Name the kind of schedule that the rate's hook gives: `Step by epoch, linear warm-up`."""
    mode = f"{hook.policy} by {hook.unit}" if hook and hook.policy != "Fixed" else "constant rate"
    if hook and hook.warmup:
        mode += f", {hook.warmup} warm-up"
    return mode


def _read_optimizer(keys: Reader, script: MmcvScript) -> OptimizerSection | None:
    """Read and check `optimizer` and `optimizer_config`. Return None if the rate is not known."""
    section = keys.root.find(OPTIMIZER)
    optimizer = None
    if section and section.entries and all(node.find("type") for node in section.entries.values()):
        message = "there are several optimizers, and lrviz follows only one"
        keys.report_unsupported(OPTIMIZER, message)
    elif (keys.tree.partial and not section) or read_section(keys, OPTIMIZER):
        optimizer = read_optimizer(keys, OPTIMIZER, also=(script.groups_key, "constructor"))
    note_clipping(keys, "optimizer_config.grad_clip")
    if not keys.tree.partial and not keys.root.find("optimizer_config"):
        # Reading the absent key reports it.
        keys.read("optimizer_config", "dict(grad_clip=None)", as_is, needed=False)
    has_momentum_hook = script.reads_momentum and is_set(keys, MOMENTUM_CONFIG)
    if optimizer and optimizer.lacks_momentum and has_momentum_hook:
        message = f"{optimizer.name} has no momentum for momentum_config to set"
        keys.reject(MOMENTUM_CONFIG, message, "set it to None", blocks=False)
    return optimizer


def _read_starting_rates(
    keys: Reader,
    script: MmcvScript,
    hook: UpdaterHook | None,
    optimizer: OptimizerSection,
    lr: float,
) -> tuple[float, Groups]:
    """Return the rate that the hook starts from, and the groups that start from other rates.

    That is `lr`, the optimizer's rate after any scaling, unless the OneCycle policy sets its own.
    """
    if hook is None or hook.policy != "OneCycle":
        keys.note(Rate(LR, optimizer.rate))
        groups_key = f"{OPTIMIZER}.{script.groups_key}"
        return lr, read_groups(keys, groups_key, f"{OPTIMIZER}.constructor", lr)
    keys.note(Rate(hook.config_key("max_lr"), hook["max_lr"]))
    if optimizer.rate != hook["max_lr"]:
        reason = "under the OneCycle policy"
        instead = "max_lr sets the rate"
        keys.note(UnusedKey(LR, reason, hook.config_key("policy"), instead, required=True))
    return hook["max_lr"] / hook["div_factor"], Groups()


def _restore_settings(keys: Reader, written: Settings, resume: Resume[Settings]) -> Settings:
    """Put a checkpoint's rates and momentum into the `written` settings, and report what changes.

    The policies stay this config's, and the values that they multiply are the checkpoint's.
    """
    saved = resume.settings or written
    lr = resume.checkpoint.saved.get(BASE_RATE, saved.lr)
    momentum = saved.momentum
    groups = saved.groups
    if written.lr_hook and written.lr_hook.policy == "OneCycle":  # it sets its own starting rate
        lr = written.lr
        groups = written.groups
    if earlier := resume.schedule:  # with no hook, a value stays where the earlier launch left it
        epochs = resume.checkpoint.epochs
        stop = earlier.epochs.start_of(epochs) if earlier.by_epoch else resume.start()
        last = min(max(stop - 1, earlier.start), earlier.stop - 1)
        if written.lr_hook is None:
            lr = earlier.lr.at(last)
            rates = {name: curve.at(last) for name, curve in earlier.groups.items()}
            groups = Groups(rates, keys=earlier.group_keys)
        if earlier.momentum and not written.momentum_hook:
            momentum = earlier.momentum.at(last)
    if written.momentum is not None:
        key = f"{OPTIMIZER}.{written.optimizer.momentum_key}"
        momentum = restore_from_checkpoint(
            keys, key, written.momentum, momentum, NEW_SCHEDULE_ADVICE
        )
    lr = restore_from_checkpoint(keys, LR, written.lr, lr, NEW_SCHEDULE_ADVICE)
    return written._replace(lr=lr, momentum=momentum, groups=groups)
