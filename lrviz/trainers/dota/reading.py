"""What the family's training scripts do with a config."""

from __future__ import annotations

import math
from collections.abc import Sequence

from lrviz.errors import LrvizError
from lrviz.findings import Proposal
from lrviz.limits import ITERATIONS
from lrviz.trainers.common import Given, Launch, Length, Origin, Reader, Reading, Resume, value_of
from lrviz.trainers.common.facts import DecayFactor, Momentum, OtherCode, Rate, Warmup
from lrviz.trainers.common.kinds import changed_code
from lrviz.trainers.common.length import Term, divides, one_epoch
from lrviz.trainers.common.reader import as_is, as_number
from lrviz.trainers.dota import problems, unused
from lrviz.trainers.dota.checkouts import code_for
from lrviz.trainers.dota.milestones import check_stage, read_stage
from lrviz.trainers.dota.schedule import Loader, Settings, Stage
from lrviz.trainers.dota.scripts import ALTERNATE, SNIPER, Script, script_of
from lrviz.trainers.dota.values import as_devices
from lrviz.trainers.dota.vocabulary import SECTION, key
from lrviz.words import count, literal

_SAMPLES_HELP = (
    "pass --samples N, the training images before flipping; the trainer prints "
    "'filtered … roidb entries: a -> b', and N is b, halved if FLIP is on"
)


def read(keys: Reader, launch: Launch, resume: Resume[Settings] | None) -> Reading[Settings]:
    if launch.trainer_version:
        message = "DOTA's scripts all share one scheduler, so --trainer-version means nothing here"
        raise LrvizError(message, "leave it out")
    script, code = script_of(keys.tree, launch), code_for(keys.tree, launch)
    title = f"Deformable-ConvNets family, {script.title}"
    if script is SNIPER:
        message = "this is a SNIPER config: its linear warm-up and its chips are not simulated"
        keys.decline(key("warmup"), message)
        return Reading(title)
    unused.note_unknown_keys(keys, script, code)
    unused.note_unused_keys(keys, script, code)
    if code and code.changed:
        keys.report(changed_code(code.changed))
        keys.note(OtherCode(f"{code.changed} is not upstream's"))
    if code and not code.single_image and keys.root.get(key("BATCH_IMAGES")) != 1:
        sign = "this checkout's loader does not insist on one image a device"
        keys.note(OtherCode(sign, [key("BATCH_IMAGES")]))
        if script.single_image:
            keys.doubt("", f"{sign}, while this curve is for one")
    for name in keys.root.entries if not keys.root.find(SECTION) else ():
        if name.upper() == SECTION:  # the cause of all that would follow
            keys.reject(name, f"{name} is not a top-level key", f"did you mean {SECTION}?")

    devices = _read_devices(keys, launch, script)
    is_shared = (value_of(devices) or 1) > 1
    warmup, warmup_lr = _read_warmup(keys, is_shared)
    _read_at_update(keys, key("wd"), 0.0005, is_shared, needed=False)
    is_fixed = script.fixed_factor if not code or code.fixed_factor is None else code.fixed_factor
    momentum, factor = _read_momentum(keys), 0.1 if is_fixed else _read_factor(keys)
    if is_fixed:
        unused.note_unused(keys, "lr_factor", "in this script", "symbol", "it always decays by 0.1")
    rates = _read_rates(keys, script)
    stages = [s for prefix in script.stages if (s := read_stage(keys, launch, prefix))]
    loader, epoch = _read_loader(keys, launch, script, devices)
    for stage in stages:
        check_stage(keys, stage, loader, epoch, warmup)
    is_whole = len(stages) == len(rates) == len(script.stages)
    if not (is_whole and loader) or factor is None or warmup_lr is None or momentum is None:
        return Reading(title, "step decay")
    settings = Settings(stages, rates, factor, warmup, warmup_lr, momentum, loader)
    return Reading(title, "step decay", settings, epoch and epoch.times(_epochs(launch, stages)))


def _read_rates(keys: Reader, script: Script) -> list[float]:
    default = None if keys.tree.partial or script is ALTERNATE else 0
    rates = {(name := key(f"{prefix}lr")): keys.number(name, default) for prefix in script.stages}
    known = [Rate(name, lr) for name, lr in rates.items() if lr is not None]
    keys.note(*known)
    return [rate.value for rate in known]


def _read_warmup(keys: Reader, is_shared: bool) -> tuple[int, float | None]:
    """Its iterations and its rate."""
    if not keys.switch(key("warmup"), False):
        return 0, 0
    written = keys.root.get(key("warmup_step"))
    # Python 2 orders every number below any text or list, and above None.
    if isinstance(written, str | list | dict):
        keys.read(key("warmup_step"), "a number", as_is)
        keys.report(problems.warmup_never_ends(written))
        iterations = ITERATIONS
    else:
        steps = 0 if written is None else keys.number(key("warmup_step")) or 0
        iterations = max(0, math.ceil(steps) - 1)
    if not iterations:
        message = "warmup is on, but there is none until warmup_step is above 1"
        remedy, change = "1000 is usual; for none, write warmup: false", {key("warmup"): False}
        keys.report(problems.warmup_without_effect("warmup_step", message, remedy, change))
        return 0, 0
    rate = _read_at_update(keys, key("warmup_lr"), 0, is_shared)
    if rate == 0:
        message = "warmup_lr is 0 or missing, so nothing is learned during the warm-up"
        tenth = float(f"{(as_number(keys.root.get(key('lr'))) or 0.0005) / 10:.3g}")
        remedy = f"a tenth of lr is usual: {literal(tenth)}"
        keys.report(
            problems.warmup_without_effect("warmup_lr", message, remedy, {key("warmup_lr"): tenth})
        )
    keys.note(Warmup(key("warmup_step"), iterations, key("warmup_lr"), rate or 0, key("warmup")))
    return iterations, rate


def _read_at_update(
    keys: Reader, name: str, default: float, is_shared: bool, *, needed: bool = True
) -> float | None:
    """A number that is first used by the update, whose errors several devices swallow."""
    if not is_shared or isinstance(keys.root.get(name, default), int | float):
        return keys.number(name, default, needed=needed, when="at the first update")
    meant = as_number(keys.read(name, "a number", as_is))
    keys.report(problems.update_fails_silently(name, meant, blocks=needed and meant is None))
    return meant


def _read_momentum(keys: Reader) -> float | None:
    if keys.root.get(key("momentum"), 0.9) is None:
        return 0
    momentum = keys.number(key("momentum"), 0.9, accepts_text=True)
    keys.note(Momentum(key("momentum"), momentum or 0))
    return momentum


def _read_factor(keys: Reader) -> float | None:
    name = key("lr_factor")
    factor = keys.number(name, 0.1)
    if factor is not None and factor > 1:
        inverse = float(f"{1 / factor:.3g}")
        remedy = f"it multiplies the rate: to divide by {factor:g}, write {inverse:g}"
        keys.reject(name, "lr_factor is above 1", remedy, proposal=Proposal({name: inverse}))
    elif factor is not None:
        keys.note(DecayFactor(name, factor))
        if factor < -1:
            keys.decline(name, "the rate grows without bound")
    return factor


def _read_devices(keys: Reader, launch: Launch, script: Script) -> Given[int] | None:
    gpus, batch = launch.gpus, launch.batch_size if script.single_image else None
    if gpus and batch and gpus.value != batch.value:
        raise LrvizError(
            f"this trainer takes one image a device, so --batch-size {batch.value} "
            f"and --gpus {gpus.value} cannot both hold",
            "pass one of them",
        )
    if gpus or batch:
        return gpus or batch
    if keys.tree.partial and keys.root.find("gpus") is None:
        return Given(1, Origin.ASSUMED, "the default")
    ids = keys.read("gpus", "text such as '0,1'", as_devices)
    return Given(ids.count(",") + 1, Origin.KEY, "gpus") if ids else None


def _read_loader(
    keys: Reader, launch: Launch, script: Script, devices: Given[int] | None
) -> tuple[Loader | None, Length | None]:
    """With one epoch's length."""
    each, batch = _read_images_per_device(keys, script), None
    if devices and each:
        total = launch.batch_size or Given(each * devices.value, Origin.KEY)
        if divides(keys, key("BATCH_IMAGES"), total, devices.value):
            images, gpus = (
                count(total.value // devices.value, "image"),
                count(devices.value, "device"),
            )
            batch = Given(total.value, total.origin, f"{images} × {gpus} ({devices.source})")
    # An excerpt's FLIP may lie outside it; a whole config without one gets the default.
    copies = 2 if keys.switch(key("FLIP"), not keys.tree.partial) else 1
    source = "FLIP" if keys.root.find(key("FLIP")) else "FLIP, on by default"
    flips = [Term("×", copies, "flipped", source)] if copies > 1 else []
    epoch = one_epoch(
        keys, launch, batch, _SAMPLES_HELP, factors=flips, rounded_down="rounded down"
    )
    if not (devices and batch):
        return None, None
    loader = Loader(devices.value, batch.value, copies, value_of(launch.samples))
    if epoch and not epoch.per_epoch:
        message = f"a batch takes {batch.value} images and there are only {loader.images(0)}"
        keys.reject("gpus", message, "use fewer devices")
        return loader, None
    return loader, epoch


def _read_images_per_device(keys: Reader, script: Script) -> int | None:
    name = key("ALTERNATE.RPN_BATCH_IMAGES" if script is ALTERNATE else "BATCH_IMAGES")
    default = 1 if keys.tree.partial else script.default_batch
    each = keys.integer(name, default, needed=not script.single_image)
    if script is ALTERNATE and each != keys.integer(key("ALTERNATE.RCNN_BATCH_IMAGES")):
        message = "the stages of alternate training have epochs of different lengths"
        remedy = "plot one stage's lr, lr_step and end_epoch as an excerpt"
        keys.decline(key("ALTERNATE"), message, remedy)
    if each is not None and each < 1:
        change, blocks = Proposal({name: 1}), not script.single_image
        keys.reject(name, f"BATCH_IMAGES is {each}", "write 1", proposal=change, blocks=blocks)
    return 1 if script.single_image else each if each and each > 0 else None


def _epochs(launch: Launch, stages: Sequence[Stage]) -> Given[int]:
    epochs, first = sum(stage.end - stage.begin for stage in stages), stages[0]
    source = launch.epochs.source if launch.epochs else "end_epoch"
    if len(stages) > 1:
        source = "the four stages together"
    elif first.begin:
        is_option = launch.checkpoint and launch.checkpoint.origin is Origin.OPTION
        source += f" {first.end} - {'--resume-epoch' if is_option else 'begin_epoch'} {first.begin}"
    return Given(epochs, Origin.KEY, source)
