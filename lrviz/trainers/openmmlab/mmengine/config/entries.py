"""The items of `param_scheduler`, as Runner builds them."""

import math
import re
from collections.abc import Iterator
from dataclasses import MISSING, fields
from typing import Any

from lrviz import limits
from lrviz.config import UnknownValue
from lrviz.errors import LrvizError
from lrviz.findings import Proposal
from lrviz.trainers.common import DecayFactor, OtherCode, Reader
from lrviz.trainers.common.config.length import check_milestones
from lrviz.trainers.common.config.reader import Flaw, as_number, as_text
from lrviz.trainers.common.problem import AT_START
from lrviz.trainers.common.rules.kinds import changed_code
from lrviz.trainers.openmmlab.code.traits import Traits
from lrviz.trainers.openmmlab.config.sections import (
    check_arguments,
    is_set,
    read_section,
    read_switch,
    type_of,
)
from lrviz.trainers.openmmlab.mmengine.config.settings import (
    LR,
    MOMENTUM,
    SCHEDULERS,
    WEIGHT_DECAY,
    SchedulerEntry,
    TrainLoop,
)
from lrviz.trainers.openmmlab.mmengine.curve.building import KINDS, span
from lrviz.words import find_intended_name, format_count, format_number, quote_value

WEIGHT_DECAY_COSINE = "CosineAnnealingWeightDecay"  # MMPreTrain's, which leaves a 0 alone

_FLOORS = ("eta_min", "eta_min_ratio")
_COMMON = ("begin", "end", "by_epoch", "convert_to_iter_based", "last_step", "verbose")
_LISTS = ("milestones", "periods", "restart_weights")
_NAMES = [f"{kind}LR" for kind in KINDS] + [f"{k}Momentum" for k in KINDS if k != "OneCycle"]
_OF_TORCH_AND_MMCV = {
    "CosineAnnealingWarmRestarts": "CosineRestartLR",
    "PolynomialLR": "PolyLR",
    "CosineLR": "CosineAnnealingLR",
    "CyclicLR": "CosineAnnealingLR",
}


def entry_keys(keys: Reader) -> list[str]:
    node = keys.root.find(SCHEDULERS)
    if node is None or node.value is None:
        return []
    if isinstance(node.value, dict):
        return [SCHEDULERS]
    if not isinstance(node.value, list):
        keys.read(SCHEDULERS, "a list of dicts", lambda _: (None, Flaw.TYPE))
    if len(node.entries) > limits.SCHEDULERS:
        raise LrvizError(f"the config has more than {limits.SCHEDULERS} schedulers")
    return [f"{SCHEDULERS}.{index}" for index in node.entries]


def read_entry(
    keys: Reader, position: int, key: str, loop: TrainLoop, traits: Traits
) -> SchedulerEntry | None:
    """None if the scheduler edits nothing that is drawn, or if it blocks the simulation."""
    known = len(keys.problems)

    def is_blocked() -> bool:
        return any(problem.blocks for problem in keys.problems[known:])

    section = read_section(keys, key)
    if section is None or keys.read(f"{key}.type", "a scheduler's name", as_text) is None:
        return None
    title = type_of(section)
    kind, target = _identify(keys, key, title, traits)
    if not kind:
        return None
    named = ("param_name",) if title.endswith("ParamScheduler") else ()
    defaults = {each.name: each.default for each in fields(KINDS[kind])[2:]}
    check_arguments(keys, key, (*defaults, *_COMMON, *named, "epoch_length"))
    by_epoch = read_switch(keys, f"{key}.by_epoch", True)
    converted = read_switch(keys, f"{key}.convert_to_iter_based", False)
    timing = _read_timing(keys, key, loop, by_epoch, converted)
    names = (name for name in defaults if name != "gamma")
    arguments = {name: _argument(keys, f"{key}.{name}", defaults[name]) for name in names}
    if is_blocked():
        return None
    entry = SchedulerEntry(
        position, key, title, kind, target, by_epoch, converted, *timing, arguments
    )
    if "gamma" in defaults:
        gamma = _read_gamma(keys, entry, defaults["gamma"])
        entry = entry._replace(arguments={**arguments, "gamma": gamma})
    for name, message, remedy in _faults(keys, entry, loop):
        keys.reject(f"{key}.{name}", message, remedy)
    for name, default in (("last_step", -1), ("epoch_length", None)):
        if keys.root.get(f"{key}.{name}", default) != default:
            keys.report_unsupported(
                f"{key}.{name}", f"lrviz does not follow {name}, which is Runner's to set"
            )
    if any(period < 0 for period in arguments.get("periods", ())):
        keys.report_unsupported(f"{key}.periods", "a period is negative")
    return None if is_blocked() else entry


def _identify(keys: Reader, key: str, title: str, traits: Traits) -> tuple[str, str]:
    """The kind, and what it edits."""
    kind, suffix = re.findall("(?s)(.*?)(LR|Momentum|ParamScheduler|WeightDecay|)$", title)[0]
    target = {"LR": LR, "Momentum": MOMENTUM}.get(suffix, "")
    if title == WEIGHT_DECAY_COSINE:
        return kind, WEIGHT_DECAY
    if suffix == "ParamScheduler":
        target = keys.read(f"{key}.param_name", "a name", as_text)
    if suffix and target not in (LR, MOMENTUM, WEIGHT_DECAY):
        return "", ""
    own = traits.find_class(title) if kind != "QuadraticWarmup" else None
    if own and "mmengine/" in own.file:  # a copy of the library itself
        own = None
    if suffix and kind in KINDS and (kind != "OneCycle" or target == LR):
        if own:
            keys.note(OtherCode(f"this checkout has its own {title}", [key]))
            keys.report(changed_code(f"{own.file} has its own {title}"))
        return kind, target
    key, meant = f"{key}.type", _OF_TORCH_AND_MMCV.get(title) or find_intended_name(title, _NAMES)
    # Any package, a fork too, can register schedulers of its own, which often extend a name.
    is_foreign = own or is_set(keys, "custom_imports") or "." in keys.root.get(key)
    is_slip = title in _OF_TORCH_AND_MMCV or (meant and len(title) <= len(meant) + 1)
    is_bare = not (
        keys.tree.partial or meant or is_set(keys, "default_scope") or traits.has_checkout
    )
    if kind == "ReduceOnPlateau":
        keys.report_unsupported(
            key, f"{title} follows the validation metrics, which only training gives"
        )
    elif is_foreign or not (is_slip or is_bare):
        home = f"{own.file} defines it" if own else f"did you mean {meant}?" if is_slip else ""
        keys.report_unsupported(
            key, f"{quote_value(title)} is not one of MMEngine's own schedulers", home
        )
    else:
        remedy = f"did you mean {meant}?" if meant else "name its module in custom_imports"
        change = Proposal({key: meant}) if meant else None
        keys.reject(key, f"there is no scheduler {quote_value(title)}", remedy, proposal=change)
    return "", ""


def _read_timing(
    keys: Reader, key: str, loop: TrainLoop, by_epoch: bool, converted: bool
) -> tuple[float, float | None, float | None]:
    """Its begin, its end and the run's."""
    end: float | None = loop.epochs if by_epoch else loop.iterations
    horizon = end
    if by_epoch and not loop.by_epoch:
        is_known = converted and loop.extent and loop.per_epoch
        horizon = (loop.extent or 0) / (loop.per_epoch or 1) if is_known else None
    if keys.root.get(f"{key}.end") == math.inf and not converted:
        end = limits.ITERATIONS
    elif keys.root.find(f"{key}.end"):
        end = keys.number(f"{key}.end")
    return keys.number(f"{key}.begin", 0) or 0, end, horizon


def _argument(keys: Reader, key: str, default: Any) -> Any:
    section, _, name = key.rpartition(".")
    is_written = is_set(keys, key) if default is None else keys.root.find(key)
    if default is not MISSING and not is_written:
        keys.used.append(key)
        return list(default) if name in _LISTS else default
    is_none = name == "milestones" and keys.root.get(key, ()) is None
    if is_none and not keys.root.get(f"{section}.convert_to_iter_based"):
        return []  # Counter takes None for nothing
    if name in _LISTS:
        check_milestones(numbers := keys.numbers(key) or [])
        return numbers
    if isinstance(default, bool):
        return read_switch(keys, key, default)
    if isinstance(default, str):
        return keys.read(key, "'cos' or 'linear'", as_text)
    if name == "eta_max" and isinstance(keys.root.get(key), list):
        return keys.report_unsupported(key, "eta_max has a rate for each of the model's groups")
    return keys.integer(key) if name == "total_steps" else keys.number(key)


def _read_gamma(keys: Reader, entry: SchedulerEntry, default: Any) -> float | None:
    """It is used only at a decay, so it may be anything where the run reaches none."""
    key, given = f"{entry.key}.gamma", entry.arguments
    decays = given.get("milestones", [given.get("step_size", 1)])
    width = (entry.end or math.inf) - entry.begin
    first = min((s for s in decays if 0 <= s <= entry.reach and s < width), default=None)
    written = keys.root.get(key, 1)
    if first is None and not isinstance(written, int | float | UnknownValue):
        return as_number(written) or 1.0
    at = entry.begin + (first or 0)
    when = f"at its first decay, after {format_count(at, entry.unit)}" if at else AT_START
    gamma = keys.number(key, None if default is MISSING else default, when=when)
    if first is not None and gamma is not None and entry.target == LR:
        keys.note(DecayFactor(key, gamma))
    return gamma


def _faults(keys: Reader, entry: SchedulerEntry, loop: TrainLoop) -> Iterator[tuple[str, str, str]]:
    """What a constructor refuses: (argument, cause, remedy)."""
    given = entry.arguments
    if entry.converted and not entry.by_epoch:
        message = "convert_to_iter_based converts from epochs, but by_epoch is False"
        remedy = "set by_epoch=True if the numbers count epochs; if not, delete this key"
        yield "convert_to_iter_based", message, remedy
    if entry.end is not None and entry.end <= entry.begin:
        end = "end" if keys.root.find(f"{entry.key}.end") else "the default end"
        message = (
            f"{end}, {format_number(entry.end)}, is not after begin, {format_number(entry.begin)}"
        )
        yield "end", message, f"both count {entry.unit}s from the run's start: check by_epoch"
    elif entry.end and loop.per_epoch and len(set(span(entry, loop))) == 1:
        yield "end", "begin and end fall on one iteration", "move them apart"
    for name in ("start_factor", "end_factor", "factor", "pct_start"):
        if not 0 <= given.get(name, 0) <= 1:
            yield name, f"{name} is {format_number(given[name])}", "it is a share, from 0 to 1"
    floors = [name for name in _FLOORS if given.get(name) is not None]
    if len(floors) == 2:
        yield "eta_min_ratio", "both eta_min and eta_min_ratio are set", "keep one of them"
    if entry.kind == "CosineRestart":
        if not floors:
            yield "eta_min", "neither eta_min nor eta_min_ratio is set", "add eta_min=0"
        if len(given["periods"]) != len(given["restart_weights"]):
            message = "periods and restart_weights differ in length"
            yield "restart_weights", message, "give one weight for each period"
    if entry.kind == "OneCycle":
        if type(share := keys.root.get(f"{entry.key}.pct_start")) is int:
            yield "pct_start", f"pct_start is the integer {share}", "write a share, such as 0.3"
        if given["anneal_strategy"] not in ("cos", "linear"):
            message = f"anneal_strategy is {quote_value(given['anneal_strategy'])}"
            yield "anneal_strategy", message, "write 'cos' or 'linear'"
        if given["total_steps"] is not None and given["total_steps"] < 1:
            yield "total_steps", f"total_steps is {given['total_steps']}", "delete it"
        for name in ("div_factor", "final_div_factor"):
            if given[name] == 0:
                yield name, f"the rate is divided by a {name} of 0", "delete it for the default"
