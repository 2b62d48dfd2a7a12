"""What the family's training scripts do with a config."""

import math

from lrviz.errors import LrvizError
from lrviz.findings import Proposal
from lrviz.limits import ITERATIONS
from lrviz.trainers.common import Launch, Reader, Reading, Resume, value_of
from lrviz.trainers.common.config.facts import DecayFactor, Momentum, OtherCode, Rate, Warmup
from lrviz.trainers.common.config.reader import as_is, as_number
from lrviz.trainers.common.rules.kinds import changed_code
from lrviz.trainers.dota import rules
from lrviz.trainers.dota.code.traits import Traits
from lrviz.trainers.dota.config import unused
from lrviz.trainers.dota.config.length import epochs_of, read_devices, read_loader
from lrviz.trainers.dota.config.milestones import check_stage, read_stage
from lrviz.trainers.dota.config.scripts import ALTERNATE, SNIPER, DotaScript, script_of
from lrviz.trainers.dota.curve import Settings
from lrviz.trainers.dota.vocabulary import key
from lrviz.words import round_proposal


def read(
    keys: Reader, launch: Launch, traits: Traits, resume: Resume[Settings] | None
) -> Reading[Settings]:
    if launch.trainer_version:
        message = "DOTA's scripts all share one scheduler, so --trainer-version means nothing here"
        raise LrvizError(message, "leave it out")
    script = script_of(keys.tree, launch)
    title = f"Deformable-ConvNets family, {script.title}"
    if script is SNIPER:
        message = "this is a SNIPER config: its linear warm-up and its chips are not simulated"
        keys.report_unsupported(key("warmup"), message)
        return Reading(title)
    unused.note_unknown_keys(keys, script, traits)
    unused.note_unused_keys(keys, script, traits, is_resumed=resume is not None)
    _note_changes(keys, script, traits)
    devices = read_devices(keys, launch, script)
    is_shared = (value_of(devices) or 1) > 1
    warmup, warmup_lr = _read_warmup(keys, is_shared)
    _read_at_update(keys, key("wd"), 0.0005, is_shared, needed=False)
    momentum = _read_momentum(keys)
    factor = _read_factor(keys, _find_fixed_factor(script, traits))
    rates = _read_rates(keys, script)
    stages = [s for prefix in script.stages if (s := read_stage(keys, launch, prefix))]
    loader, epoch = read_loader(keys, launch, script, devices)
    for stage in stages:
        check_stage(keys, stage, loader, epoch, warmup)
    decays = any(m < (stage.end or math.inf) for stage in stages for m in stage.milestones)
    if factor is not None and factor <= 1 and (decays or not stages):
        keys.note(DecayFactor(key("lr_factor"), factor))
    is_whole = len(stages) == len(rates) == len(script.stages)
    if not (is_whole and loader) or factor is None or warmup_lr is None or momentum is None:
        return Reading(title, "step decay")
    settings = Settings(stages, rates, factor, warmup, warmup_lr, momentum, loader)
    return Reading(title, "step decay", settings, epoch and epoch.times(epochs_of(launch, stages)))


def _note_changes(keys: Reader, script: DotaScript, traits: Traits) -> None:
    if traits.changed:
        keys.report(changed_code(traits.changed))
        keys.note(OtherCode("this checkout's schedule code is not upstream's"))
    elif traits.refuses_otherwise:
        sign = "this checkout's scheduler checks its arguments in its own way"
        keys.note(OtherCode(sign, [key("lr_step"), key("lr_factor"), key("ALTERNATE")]))
    if script.single_image and keys.root.get(key("BATCH_IMAGES")) != 1 and not traits.single_image:
        sign = "this checkout's loader does not insist on one image a device"
        keys.note(OtherCode(sign, [key("BATCH_IMAGES")]))
        keys.report_uncertain("", f"{sign}, while this curve is for one")


def _read_rates(keys: Reader, script: DotaScript) -> list[float]:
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
        keys.report(rules.warmup_never_ends(written))
        iterations = ITERATIONS
    else:
        steps = 0 if written is None else keys.number(key("warmup_step")) or 0
        iterations = max(0, math.ceil(steps) - 1)
    if not iterations:
        message = "warmup is on, but there is none until warmup_step is above 1"
        remedy = "1000 is usual; for none, write warmup: false"
        keys.report(rules.warmup_without_effect("warmup_step", message, remedy))
        return 0, 0
    rate = _read_at_update(keys, key("warmup_lr"), 0, is_shared)
    if rate == 0:
        message = "warmup_lr is 0 or missing, so nothing is learned during the warm-up"
        remedy = "a tenth of lr is usual; for no warm-up, write warmup: false"
        keys.report(rules.warmup_without_effect("warmup_lr", message, remedy))
    keys.note(Warmup(key("warmup_step"), iterations, key("warmup_lr"), rate or 0, key("warmup")))
    return iterations, rate


def _read_at_update(
    keys: Reader, name: str, default: float, is_shared: bool, *, needed: bool = True
) -> float | None:
    """A number that is first used by the update, whose errors several devices swallow."""
    if not is_shared or isinstance(keys.root.get(name, default), int | float):
        return keys.number(name, default, needed=needed, when="at the first update")
    meant = as_number(keys.read(name, "a number", as_is))
    keys.report(rules.update_fails_silently(name, meant, blocks=needed and meant is None))
    return meant


def _read_momentum(keys: Reader) -> float | None:
    if keys.root.get(key("momentum"), 0.9) is None:
        return 0
    momentum = keys.number(key("momentum"), 0.9, accepts_text=True)
    keys.note(Momentum(key("momentum"), momentum or 0))
    return momentum


def _find_fixed_factor(script: DotaScript, traits: Traits) -> float | None:
    """Give the factor by which the script decays whatever lr_factor says."""
    if traits.is_followed:
        return traits.fixed_factor
    return 0.1 if script.fixed_factor else None


def _read_factor(keys: Reader, fixed: float | None) -> float | None:
    name = key("lr_factor")
    factor = keys.number(name, 0.1) if fixed is None else fixed
    if fixed is not None:
        instead = f"it always decays by {fixed:g}"
        unused.note_unused(keys, "lr_factor", "in this script", "symbol", instead)
    if factor is not None and factor > 1:
        inverse = round_proposal(1 / factor)
        remedy = f"it multiplies the rate: to divide by {factor:g}, write {inverse:g}"
        keys.reject(name, "lr_factor is above 1", remedy, proposal=Proposal({name: inverse}))
    elif factor is not None and factor < -1:
        keys.report_unsupported(name, "the rate grows without bound")
    return factor
