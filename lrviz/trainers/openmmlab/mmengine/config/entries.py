"""The items of `param_scheduler`, as Runner builds them."""

import math
import re
from collections.abc import Iterator
from dataclasses import MISSING, fields
from typing import Any, NamedTuple

from lrviz import limits
from lrviz.config import UnknownValue
from lrviz.errors import LrvizError
from lrviz.findings import Proposal
from lrviz.trainers.common import DecayFactor, OtherCode, Reader
from lrviz.trainers.common.config.length import check_milestones
from lrviz.trainers.common.config.reader import Flaw, as_number, as_text
from lrviz.trainers.common.problem import AT_START
from lrviz.trainers.common.rules.kinds import report_changed_code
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
from lrviz.trainers.openmmlab.mmengine.curve.building import KINDS, find_tick_range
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


class _Timing(NamedTuple):
    """When a scheduler acts, and when the run ends, in the scheduler's unit."""

    begin: float
    end: float | None
    horizon: float | None


class _Fault(NamedTuple):
    """An argument that a scheduler's constructor refuses."""

    argument: str
    message: str
    remedy: str


def list_entry_keys(keys: Reader) -> list[str]:
    """List the dotted key of each scheduler. `param_scheduler` may be one dict, or a list."""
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
    """Read the scheduler at `key`. None if it edits nothing that is drawn, or blocks the curve."""
    earlier_problems = len(keys.problems)

    def is_blocked() -> bool:
        return any(problem.blocks for problem in keys.problems[earlier_problems:])

    section = read_section(keys, key)
    if section is None or keys.read(f"{key}.type", "a scheduler's name", as_text) is None:
        return None
    title = type_of(section)
    kind, target = _identify_scheduler(keys, key, title, traits)
    if not kind:
        return None
    defaults = _list_default_arguments(kind)
    named = ("param_name",) if title.endswith("ParamScheduler") else ()
    check_arguments(keys, key, (*defaults, *_COMMON, *named, "epoch_length"))
    by_epoch = read_switch(keys, f"{key}.by_epoch", True)
    converted = read_switch(keys, f"{key}.convert_to_iter_based", False)
    timing = _read_timing(keys, key, loop, by_epoch, converted)
    arguments = {
        name: _read_argument(keys, f"{key}.{name}", default)
        for name, default in defaults.items()
        if name != "gamma"  # whether that matters depends on the others
    }
    if is_blocked():
        return None
    entry = SchedulerEntry(
        position=position,
        key=key,
        title=title,
        kind=kind,
        target=target,
        by_epoch=by_epoch,
        converted=converted,
        begin=timing.begin,
        end=timing.end,
        horizon=timing.horizon,
        arguments=arguments,
    )
    if "gamma" in defaults:
        gamma = _read_gamma(keys, entry, defaults["gamma"])
        entry = entry._replace(arguments={**arguments, "gamma": gamma})
    _check_entry(keys, entry, loop)
    return None if is_blocked() else entry


def _list_default_arguments(kind: str) -> dict[str, Any]:
    """Map the arguments of a kind of scheduler to their defaults. A required one has MISSING."""
    own_fields = (field for field in fields(KINDS[kind]) if field.name not in ("width", "base"))
    return {field.name: field.default for field in own_fields}


def _identify_scheduler(keys: Reader, key: str, title: str, traits: Traits) -> tuple[str, str]:
    """Split a class name such as LinearLR into its kind and the value that it edits.

    Both are "" if that value is not drawn, or if the class is unknown, which is reported.
    """
    kind, suffix = re.findall("(?s)(.*?)(LR|Momentum|ParamScheduler|WeightDecay|)$", title)[0]
    target = {"LR": LR, "Momentum": MOMENTUM}.get(suffix, "")
    if title == WEIGHT_DECAY_COSINE:
        return kind, WEIGHT_DECAY
    if suffix == "ParamScheduler":
        target = keys.read(f"{key}.param_name", "a name", as_text)
    if suffix and target not in (LR, MOMENTUM, WEIGHT_DECAY):
        return "", ""
    defining_file = "" if kind == "QuadraticWarmup" else _find_defining_file(title, traits)
    if suffix and kind in KINDS and (kind != "OneCycle" or target == LR):
        if defining_file:
            keys.note(OtherCode(f"this checkout has its own {title}", [key]))
            keys.report(report_changed_code(f"{defining_file} has its own {title}"))
        return kind, target
    if kind == "ReduceOnPlateau":
        message = f"{title} depends on the validation metrics, which are not known before training"
        keys.report_unsupported(f"{key}.type", message)
    else:
        _report_unknown_scheduler(keys, f"{key}.type", title, defining_file, traits)
    return "", ""


def _find_defining_file(class_name: str, traits: Traits) -> str:
    """Name the checkout's file that defines a class, or "". A copy of MMEngine does not count."""
    definition = traits.find_class(class_name)
    if not definition or "mmengine/" in definition.file:
        return ""
    return definition.file


def _report_unknown_scheduler(
    keys: Reader, key: str, title: str, defining_file: str, traits: Traits
) -> None:
    """Report a scheduler that MMEngine lacks: as a crash, unless other code may provide it."""
    intended = _OF_TORCH_AND_MMCV.get(title) or find_intended_name(title, _NAMES)
    # Any package, a fork too, can register schedulers of its own, which often extend a name.
    is_foreign = defining_file or is_set(keys, "custom_imports") or "." in keys.root.get(key)
    is_typo = title in _OF_TORCH_AND_MMCV or (intended and len(title) <= len(intended) + 1)
    may_be_registered = (
        keys.tree.partial or intended or is_set(keys, "default_scope") or traits.has_checkout
    )
    if is_foreign or (may_be_registered and not is_typo):
        remedy = ""
        if defining_file:
            remedy = f"{defining_file} defines it"
        elif is_typo:
            remedy = f"did you mean {intended}?"
        message = f"{quote_value(title)} is not one of MMEngine's own schedulers"
        keys.report_unsupported(key, message, remedy)
        return
    message = f"there is no scheduler {quote_value(title)}"
    if intended:
        keys.reject(key, message, f"did you mean {intended}?", proposal=Proposal({key: intended}))
    else:
        keys.reject(key, message, "name its module in custom_imports")


def _read_timing(
    keys: Reader, key: str, loop: TrainLoop, by_epoch: bool, converted: bool
) -> _Timing:
    """Read a scheduler's `begin` and `end`. Without an `end`, it lasts as long as the run."""
    end: float | None = loop.epochs if by_epoch else loop.iterations
    horizon = end
    if by_epoch and not loop.by_epoch:
        horizon = None  # an iteration loop never finishes an epoch
        if converted and loop.extent and loop.per_epoch:
            horizon = loop.extent / loop.per_epoch
    if keys.root.get(f"{key}.end") == math.inf and not converted:
        end = limits.ITERATIONS
    elif keys.root.find(f"{key}.end"):
        end = keys.number(f"{key}.end")
    begin = keys.number(f"{key}.begin", 0) or 0
    return _Timing(begin, end, horizon)


def _read_argument(keys: Reader, key: str, default: Any) -> Any:
    """Read one argument of a scheduler as its proper type. `default` is MISSING if it has none."""
    section, _, name = key.rpartition(".")
    is_written = is_set(keys, key) if default is None else keys.root.find(key)
    if default is not MISSING and not is_written:
        keys.used.append(key)
        return list(default) if name in _LISTS else default
    is_none = name == "milestones" and keys.root.get(key, ()) is None
    if is_none and not keys.root.get(f"{section}.convert_to_iter_based"):
        return []  # Counter takes None for nothing
    if name in _LISTS:
        numbers = keys.numbers(key) or []
        check_milestones(numbers)
        return numbers
    if isinstance(default, bool):
        return read_switch(keys, key, default)
    if isinstance(default, str):
        return keys.read(key, "'cos' or 'linear'", as_text)
    if name == "eta_max" and isinstance(keys.root.get(key), list):
        keys.report_unsupported(key, "eta_max has a rate for each of the model's groups")
        return None
    return keys.integer(key) if name == "total_steps" else keys.number(key)


def _read_gamma(keys: Reader, entry: SchedulerEntry, default: Any) -> float | None:
    """Read a scheduler's decay factor. Where the run reaches no decay, any value is harmless."""
    key = f"{entry.key}.gamma"
    decays = entry.arguments.get("milestones", [entry.arguments.get("step_size", 1)])
    width = (entry.end or math.inf) - entry.begin
    reached = (step for step in decays if 0 <= step <= entry.reach and step < width)
    first_decay = min(reached, default=None)
    written = keys.root.get(key, 1)
    if first_decay is None and not isinstance(written, int | float | UnknownValue):
        return as_number(written) or 1.0
    first_use = entry.begin + (first_decay or 0)
    when = AT_START
    if first_use:
        when = f"at its first decay, after {format_count(first_use, entry.unit)}"
    gamma = keys.number(key, None if default is MISSING else default, when=when)
    if first_decay is not None and gamma is not None and entry.target == LR:
        keys.note(DecayFactor(key, gamma))
    return gamma


def _check_entry(keys: Reader, entry: SchedulerEntry, loop: TrainLoop) -> None:
    """Report the arguments that the scheduler refuses, and those that lrviz does not follow."""
    faults = [*_find_timing_faults(keys, entry, loop), *_find_value_faults(entry)]
    if entry.kind == "OneCycle":
        faults += _find_one_cycle_faults(keys, entry)
    for fault in faults:
        keys.reject(f"{entry.key}.{fault.argument}", fault.message, fault.remedy)
    for name, default in (("last_step", -1), ("epoch_length", None)):
        if keys.root.get(f"{entry.key}.{name}", default) != default:
            message = f"lrviz does not follow {name}, which Runner normally sets"
            keys.report_unsupported(f"{entry.key}.{name}", message)
    if any(period < 0 for period in entry.arguments.get("periods", ())):
        keys.report_unsupported(f"{entry.key}.periods", "a period is negative")


def _find_timing_faults(keys: Reader, entry: SchedulerEntry, loop: TrainLoop) -> Iterator[_Fault]:
    """Find what a scheduler's constructor refuses in its unit, its `begin` and its `end`."""
    if entry.converted and not entry.by_epoch:
        message = "convert_to_iter_based converts from epochs, but by_epoch is False"
        remedy = "set by_epoch=True if the numbers count epochs; if not, delete this key"
        yield _Fault("convert_to_iter_based", message, remedy)
    if entry.end is not None and entry.end <= entry.begin:
        end = "end" if keys.root.find(f"{entry.key}.end") else "the default end"
        message = (
            f"{end}, {format_number(entry.end)}, is not after begin, {format_number(entry.begin)}"
        )
        remedy = f"both count {entry.unit}s from the run's start: check by_epoch"
        yield _Fault("end", message, remedy)
    elif entry.end and loop.per_epoch:
        first_tick, end_tick = find_tick_range(entry, loop)
        if first_tick == end_tick:
            yield _Fault("end", "begin and end fall on one iteration", "move them apart")


def _find_value_faults(entry: SchedulerEntry) -> Iterator[_Fault]:
    """Find what a scheduler's constructor refuses in its factors, floors and restarts."""
    arguments = entry.arguments
    for name in ("start_factor", "end_factor", "factor", "pct_start"):
        if not 0 <= arguments.get(name, 0) <= 1:
            message = f"{name} is {format_number(arguments[name])}"
            yield _Fault(name, message, "it is a share, from 0 to 1")
    floors = [name for name in _FLOORS if arguments.get(name) is not None]
    if len(floors) == 2:
        yield _Fault("eta_min_ratio", "both eta_min and eta_min_ratio are set", "keep one of them")
    if entry.kind == "CosineRestart":
        if not floors:
            yield _Fault("eta_min", "neither eta_min nor eta_min_ratio is set", "add eta_min=0")
        if len(arguments["periods"]) != len(arguments["restart_weights"]):
            message = "periods and restart_weights differ in length"
            yield _Fault("restart_weights", message, "give one weight for each period")


def _find_one_cycle_faults(keys: Reader, entry: SchedulerEntry) -> Iterator[_Fault]:
    """Find what OneCycleLR's constructor refuses in the arguments that only it has."""
    arguments = entry.arguments
    share = keys.root.get(f"{entry.key}.pct_start")
    if type(share) is int:
        yield _Fault("pct_start", f"pct_start is the integer {share}", "write a share, such as 0.3")
    if arguments["anneal_strategy"] not in ("cos", "linear"):
        message = f"anneal_strategy is {quote_value(arguments['anneal_strategy'])}"
        yield _Fault("anneal_strategy", message, "write 'cos' or 'linear'")
    if arguments["total_steps"] is not None and arguments["total_steps"] < 1:
        yield _Fault("total_steps", f"total_steps is {arguments['total_steps']}", "delete it")
    for name in ("div_factor", "final_div_factor"):
        if arguments[name] == 0:
            yield _Fault(name, f"the rate is divided by a {name} of 0", "delete it for the default")
