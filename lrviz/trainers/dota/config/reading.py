"""What the family's training scripts do with a config."""

import math

from lrviz.errors import LrvizError
from lrviz.findings import Proposal
from lrviz.limits import ITERATIONS
from lrviz.trainers.common import Launch, Reader, Reading, Resume, value_of
from lrviz.trainers.common.config.facts import DecayFactor, Momentum, OtherCode, Rate, Warmup
from lrviz.trainers.common.config.reader import as_is, as_number
from lrviz.trainers.common.rules.kinds import report_changed_code
from lrviz.trainers.dota import rules
from lrviz.trainers.dota.code.traits import Traits
from lrviz.trainers.dota.config import unused
from lrviz.trainers.dota.config.length import count_epochs, read_devices, read_loader
from lrviz.trainers.dota.config.milestones import check_stage, read_stage
from lrviz.trainers.dota.config.scripts import ALTERNATE, SNIPER, DotaScript, identify_script
from lrviz.trainers.dota.curve import SchedulerRun, Settings
from lrviz.trainers.dota.vocabulary import key
from lrviz.words import round_proposal

# The defaults of upstream's config.py.
_DEFAULT_WEIGHT_DECAY = 0.0005
_DEFAULT_MOMENTUM = 0.9
_DEFAULT_FACTOR = 0.1


def read(
    keys: Reader, launch: Launch, traits: Traits, resume: Resume[Settings] | None
) -> Reading[Settings]:
    """Read the schedule's settings and the run's length. Problems are reported to `keys`."""
    if launch.trainer_version:
        message = "DOTA's scripts all share one scheduler, so --trainer-version does not apply"
        raise LrvizError(message, "leave it out")
    script = identify_script(keys.tree, launch)
    title = f"Deformable-ConvNets family, {script.title}"
    if script is SNIPER:
        message = "this is a SNIPER config: its linear warm-up and its chips are not simulated"
        keys.report_unsupported(key("warmup"), message)
        return Reading(title)
    unused.note_unknown_keys(keys, script, traits)
    unused.note_unused_keys(keys, script, traits, is_resumed=resume is not None)
    _note_changed_code(keys, script, traits)

    devices = read_devices(keys, launch, script)
    is_multi_device = (value_of(devices) or 1) > 1
    warmup, warmup_lr = _read_warmup(keys, is_multi_device)
    _read_update_setting(keys, key("wd"), _DEFAULT_WEIGHT_DECAY, is_multi_device, needed=False)
    momentum = _read_momentum(keys)
    factor = _read_factor(keys, _find_fixed_factor(script, traits))
    rates = _read_rates(keys, script)
    stages_or_none = [read_stage(keys, launch, prefix) for prefix in script.stages]
    stages = [stage for stage in stages_or_none if stage is not None]
    loader, epoch = read_loader(keys, launch, script, devices)
    for stage in stages:
        check_stage(keys, stage, loader, epoch, warmup)
    may_decay = not stages or any(map(_reaches_milestone, stages))
    if factor is not None and factor <= 1 and may_decay:
        keys.note(DecayFactor(key("lr_factor"), factor))

    has_every_stage = len(stages) == len(rates) == len(script.stages)
    if not (has_every_stage and loader) or factor is None or warmup_lr is None or momentum is None:
        return Reading(title, "step decay")
    settings = Settings(
        stages=stages,
        rates=rates,
        factor=factor,
        warmup=warmup,
        warmup_lr=warmup_lr,
        momentum=momentum,
        loader=loader,
    )
    length = epoch.times(count_epochs(launch, stages)) if epoch else None
    return Reading(version=title, mode="step decay", settings=settings, length=length)


def _reaches_milestone(stage: SchedulerRun) -> bool:
    """Tell whether a milestone lies before a stage's end. An end of 0 is not known, so any may."""
    end = stage.end or math.inf
    return any(milestone < end for milestone in stage.milestones)


def _note_changed_code(keys: Reader, script: DotaScript, traits: Traits) -> None:
    """Note where the checkout's scheduler or loader is not upstream's, and may change the curve."""
    if traits.changed:
        keys.report(report_changed_code(traits.changed))
        keys.note(OtherCode("this checkout has changed the schedule code"))
    elif traits.has_other_checks:
        evidence = "this checkout's scheduler checks its arguments in its own way"
        keys.note(OtherCode(evidence, [key("lr_step"), key("lr_factor"), key("ALTERNATE")]))
    if script.single_image and keys.root.get(key("BATCH_IMAGES")) != 1 and not traits.single_image:
        evidence = "this checkout's loader does not require one image per device"
        keys.note(OtherCode(evidence, [key("BATCH_IMAGES")]))
        keys.report_uncertain("", f"{evidence}, while this curve is for one")


def _read_rates(keys: Reader, script: DotaScript) -> list[float]:
    """Read the base rate of each stage of a script. One that is unusable is left out."""
    default = None if keys.tree.partial or script is ALTERNATE else 0
    rates = []
    for prefix in script.stages:
        name = key(f"{prefix}lr")
        lr = keys.number(name, default)
        if lr is not None:
            keys.note(Rate(name, lr))
            rates.append(lr)
    return rates


def _read_warmup(keys: Reader, is_multi_device: bool) -> tuple[int, float | None]:
    """Return the warm-up's iterations and its rate, or (0, 0). An unusable rate is None."""
    if not keys.switch(key("warmup"), False):
        return 0, 0
    written = keys.root.get(key("warmup_step"))
    # Python 2 orders every number below any text or list, and above None.
    if isinstance(written, str | list | dict):
        keys.read(key("warmup_step"), "a number", as_is)
        keys.report(rules.warmup_never_ends(written))
        iterations = ITERATIONS
    elif written is None:
        iterations = 0
    else:
        warmup_step = keys.number(key("warmup_step")) or 0
        iterations = max(0, math.ceil(warmup_step) - 1)  # MXNet counts its updates from 1
    if not iterations:
        message = "warmup is on, but there is none until warmup_step is above 1"
        remedy = "1000 is usual; for none, write warmup: false"
        keys.report(rules.warmup_without_effect("warmup_step", message, remedy))
        return 0, 0
    rate = _read_update_setting(keys, key("warmup_lr"), 0, is_multi_device)
    if rate == 0:
        message = "warmup_lr is 0 or missing, so nothing is learned during the warm-up"
        remedy = "a tenth of lr is usual; for no warm-up, write warmup: false"
        keys.report(rules.warmup_without_effect("warmup_lr", message, remedy))
    keys.note(
        Warmup(
            key=key("warmup_step"),
            iterations=iterations,
            rate_key=key("warmup_lr"),
            rate=rate or 0,
            replay_switch=key("warmup"),
        )
    )
    return iterations, rate


def _read_update_setting(
    keys: Reader, name: str, default: float, is_multi_device: bool, *, needed: bool = True
) -> float | None:
    """Read a number that MXNet first uses in the update of the weights. None if it is unusable.

    A value that is no number crashes on one device. On several, MXNet swallows the error and skips
    the update. If the key is `needed`, there is no curve without its value.
    """
    if not is_multi_device or isinstance(keys.root.get(name, default), int | float):
        return keys.number(name, default, needed=needed, when="at the first update")
    intended = as_number(keys.read(name, "a number", as_is))
    keys.report(rules.update_fails_silently(name, intended, blocks=needed and intended is None))
    return intended


def _read_momentum(keys: Reader) -> float | None:
    """Read the momentum. A null in the config means 0. Return None if the value is unusable."""
    if keys.root.get(key("momentum"), _DEFAULT_MOMENTUM) is None:
        return 0
    momentum = keys.number(key("momentum"), _DEFAULT_MOMENTUM, accepts_text=True)
    keys.note(Momentum(key("momentum"), momentum or 0))
    return momentum


def _find_fixed_factor(script: DotaScript, traits: Traits) -> float | None:
    """Return the factor by which a script always decays, or None if it follows lr_factor."""
    if traits.is_followed:
        return traits.fixed_factor
    return _DEFAULT_FACTOR if script.has_fixed_factor else None


def _read_factor(keys: Reader, fixed_factor: float | None) -> float | None:
    """Return the decay factor: the script's fixed one, or else lr_factor. None if unusable."""
    name = key("lr_factor")
    if fixed_factor is None:
        factor = keys.number(name, _DEFAULT_FACTOR)
    else:
        factor = fixed_factor
        instead = f"it always decays by {fixed_factor:g}"
        unused.note_unused(keys, "lr_factor", "in this script", "symbol", instead)
    if factor is None:
        return None
    if factor > 1:
        inverse = round_proposal(1 / factor)
        remedy = f"it multiplies the rate: to divide by {factor:g}, write {inverse:g}"
        keys.reject(name, "lr_factor is above 1", remedy, proposal=Proposal({name: inverse}))
    elif factor < -1:
        keys.report_unsupported(name, "the rate grows without bound")
    return factor
