"""The items of `param_scheduler`: as they are written, and as Runner builds them."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from lrviz import limits
from lrviz.config import Unknown
from lrviz.errors import LrvizError
from lrviz.trainers.common import Remark, nearest
from lrviz.trainers.common.keys import AT_START, Fault, Flaw, as_text
from lrviz.trainers.openmmlab.mmengine import cycles, schedulers
from lrviz.trainers.openmmlab.mmengine.stepping import Track
from lrviz.trainers.openmmlab.run import OpenMMLabRun
from lrviz.trainers.openmmlab.sections import (
    is_set,
    read_section,
    read_switch,
    surplus_keys,
    type_of,
)
from lrviz.words import number, quoted

SECTION = "param_scheduler"
LR, MOMENTUM = "lr", "momentum"

_REQUIRED = object()
_FLOORS = {"eta_min": None, "eta_min_ratio": None}
# Each kind's own arguments and their defaults. Its class has them as fields.
_KINDS: dict[str, dict[str, Any]] = {
    "Linear": {"start_factor": 1.0 / 3, "end_factor": 1.0},
    "Constant": {"factor": 1.0 / 3},
    "Step": {"step_size": _REQUIRED, "gamma": 0.1},
    "MultiStep": {"milestones": _REQUIRED, "gamma": 0.1},
    "Exponential": {"gamma": _REQUIRED},
    "Poly": {"eta_min": 0.0, "power": 1.0},
    "CosineAnnealing": {"T_max": None, **_FLOORS},
    "CosineRestart": {"periods": _REQUIRED, "restart_weights": [1.0], **_FLOORS},
    "QuadraticWarmup": {},
    "OneCycle": {
        "eta_max": 0.0,
        "total_steps": None,
        "pct_start": 0.3,
        "anneal_strategy": "cos",
        "div_factor": 25.0,
        "final_div_factor": 1e4,
        "three_phase": False,
    },
}
_CLASSES = vars(schedulers) | vars(cycles)
_COMMON = ("begin", "end", "by_epoch", "convert_to_iter_based", "last_step", "verbose")
_LISTS = ("milestones", "periods", "restart_weights")
_DURATIONS = ("T_max", "step_size", "milestones", "periods", "total_steps")
_NAMES = [kind + end for kind in _KINDS for end in ("LR", "Momentum")][:-1]
_OF_TORCH_AND_MMCV = {
    "CosineAnnealingWarmRestarts": "CosineRestartLR",
    "PolynomialLR": "PolyLR",
    "CosineLR": "CosineAnnealingLR",
    "CyclicLR": "CosineAnnealingLR",
}


class Entry(NamedTuple):
    """One scheduler. Its numbers count epochs if `by_epoch`, be it converted or not."""

    position: int
    key: str
    title: str
    kind: str
    target: str
    by_epoch: bool
    converted: bool
    begin: float
    end: float | None  # None for the run's end
    arguments: dict[str, Any]

    @property
    def unit(self) -> str:
        return "epoch" if self.by_epoch else "iteration"

    @property
    def ticks_by_epoch(self) -> bool:
        return self.by_epoch and not self.converted

    @property
    def is_warmup(self) -> bool:
        if self.target != LR or self.begin > 0:
            return False
        if self.kind == "Linear":
            return bool(self.arguments["start_factor"] < self.arguments["end_factor"])
        return self.kind == "QuadraticWarmup" or self.arguments.get("factor", 1) < 1

    def span(self, end: float, length: int) -> tuple[float, float]:
        """`begin` and `end` in ticks."""
        if not self.converted:
            return self.begin, end
        if self.kind == "QuadraticWarmup":
            return self.begin * length, end * length
        return int(self.begin * length), int(end * length)

    def track(self, end: float, length: int, base: float) -> Track:
        begin, end = self.span(end, length)
        arguments = dict(self.arguments)
        for name in _DURATIONS if self.converted else ():
            if value := arguments.get(name):
                arguments[name] = [v * length for v in value] if name in _LISTS else value * length
        scheduler = _CLASSES[self.kind](end - begin, base, **arguments)
        first = max(0, math.ceil(begin))
        ticks = max(0, math.ceil(end) - first)
        return Track(self.position, scheduler, self.ticks_by_epoch, first, ticks)


def tracks_of(
    entries: Sequence[Entry], base: float, ends: dict[str, int], length: int
) -> Iterator[Track]:
    """`ends` has the run's end in each unit."""
    for entry in entries:
        yield entry.track(ends[entry.unit] if entry.end is None else entry.end, length, base)
        if entry.kind == "OneCycle":  # it replaces initial_lr, where later schedulers find the base
            base = entry.arguments["eta_max"] / entry.arguments["div_factor"]


def entry_keys(run: OpenMMLabRun) -> list[str]:
    node = run.root.find(SECTION)
    if node is None or node.value is None:
        return []
    if isinstance(node.value, list):
        if len(node.value) > limits.SCHEDULERS:
            raise LrvizError(f"the config has more than {limits.SCHEDULERS} schedulers")
        return [f"{SECTION}.{index}" for index in node.entries]
    if isinstance(node.value, dict):
        return [SECTION]
    flaw = Flaw.UNKNOWN if isinstance(node.value, Unknown) else Flaw.TYPE
    run.keys.faults.append(Fault(SECTION, flaw, "a list of dicts", AT_START))
    run.keys.blocking.append(SECTION)
    return []


def read_entry(run: OpenMMLabRun, position: int, key: str) -> Entry | None:
    """None if the scheduler edits neither rate nor momentum, or if it blocks the simulation."""
    keys, blocked = run.keys, len(run.keys.blocking)
    section = read_section(run, key)
    if section is None or keys.read(f"{key}.type", "a scheduler's name", as_text) is None:
        return None
    title = type_of(section)
    kind, target = _identify(run, key, title)
    if not kind:
        return None
    named = ("param_name",) if title.endswith("ParamScheduler") else ()
    run.surplus += surplus_keys(key, section, (*_KINDS[kind], *_COMMON, *named, "epoch_length"))
    entry = Entry(
        position,
        key,
        title,
        kind,
        target,
        read_switch(run, f"{key}.by_epoch", True),
        read_switch(run, f"{key}.convert_to_iter_based", False),
        keys.number(f"{key}.begin", 0),
        _read_end(run, key),
        {name: _argument(run, key, name, default) for name, default in _KINDS[kind].items()},
    )
    if len(keys.blocking) == blocked:
        for name, message, remedy in _faults(run, entry):
            run.reject(f"{key}.{name}", message, remedy)
        for name, message in _beyond_reach(run, entry):
            run.obstacles.append(Remark(f"{key}.{name}", message))
    return entry if len(keys.blocking) == blocked else None


def _read_end(run: OpenMMLabRun, section: str) -> float | None:
    key = f"{section}.end"
    if run.root.get(key) == math.inf and not run.root.get(f"{section}.convert_to_iter_based"):
        return limits.ITERATIONS
    return run.keys.number(key) if run.root.find(key) else None


def _identify(run: OpenMMLabRun, key: str, title: str) -> tuple[str, str]:
    """The kind, and what it edits."""
    kind, suffix = re.findall("(?s)(.*?)(LR|Momentum|ParamScheduler|WeightDecay|)$", title)[0]
    target = {"LR": LR, "Momentum": MOMENTUM}.get(suffix, "")
    if suffix == "ParamScheduler":
        target = run.keys.read(f"{key}.param_name", "a name", as_text)
    if suffix and target not in (LR, MOMENTUM):
        return "", ""
    if suffix and kind in _KINDS and (kind, target) != ("OneCycle", MOMENTUM):
        return kind, target
    key, scope = f"{key}.type", run.root.get("default_scope")
    meant = _OF_TORCH_AND_MMCV.get(title) or nearest(title, _NAMES)
    # Any package, a fork too, can register schedulers of its own.
    is_foreign = is_set(run, "custom_imports") or "." in run.root.get(key)
    is_slip = meant and scope in ("mmdet", "mmdet3d", "mmrotate")
    if kind == "ReduceOnPlateau":
        message = f"{title} follows the validation metrics, which only training gives"
        run.obstacles.append(Remark(key, message))
    elif is_foreign or not (is_slip or scope in (None, "mmengine")):
        message = f"{quoted(title)} is not one of MMEngine's own schedulers"
        run.obstacles.append(Remark(key, message, meant and f"did you mean {meant}?"))
    else:
        remedy = f"did you mean {meant}?" if meant else "name its module in custom_imports"
        run.reject(key, f"there is no scheduler {quoted(title)}", remedy)
    return "", ""


def _argument(run: OpenMMLabRun, section: str, name: str, default: Any) -> Any:
    key, keys = f"{section}.{name}", run.keys
    if default is not _REQUIRED and not (
        run.root.find(key) if default is not None else is_set(run, key)
    ):
        keys.used.append(key)
        return default
    if name in _LISTS:
        return keys.numbers(key)
    if isinstance(default, bool):
        return read_switch(run, key, default)
    if isinstance(default, str):
        return keys.read(key, "'cos' or 'linear'", as_text)
    if name == "eta_max" and isinstance(run.root.get(key), list):
        run.obstacles.append(Remark(key, "eta_max has a rate for each of the model's groups"))
        return math.nan
    return keys.integer(key) if name == "total_steps" else keys.number(key)


def _faults(run: OpenMMLabRun, entry: Entry) -> Iterator[tuple[str, str, str]]:
    """What a constructor refuses: (argument, cause, remedy)."""
    given = entry.arguments
    if entry.converted and not entry.by_epoch:
        message = "convert_to_iter_based converts from epochs, but by_epoch is False"
        remedy = "set by_epoch=True if the numbers count epochs; if not, delete this key"
        yield "convert_to_iter_based", message, remedy
    if entry.end is not None and entry.end <= entry.begin:
        message = f"end, {number(entry.end)}, is not after begin, {number(entry.begin)}"
        yield "end", message, "both count from the start of the run"
    for name in ("start_factor", "end_factor", "factor", "pct_start"):
        if not 0 <= given.get(name, 0) <= 1:
            yield name, f"{name} is {number(given[name])}", "it is a share, from 0 to 1"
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
        if type(share := run.root.get(f"{entry.key}.pct_start")) is int:
            yield "pct_start", f"pct_start is the integer {share}", "write a share, such as 0.3"
        if given["anneal_strategy"] not in ("cos", "linear"):
            message = f"anneal_strategy is {quoted(given['anneal_strategy'])}"
            yield "anneal_strategy", message, "write 'cos' or 'linear'"
        if given["total_steps"] is not None and given["total_steps"] < 1:
            yield "total_steps", f"total_steps is {given['total_steps']}", "delete it"
        for name in ("div_factor", "final_div_factor"):
            if given[name] == 0:
                yield name, f"the rate is divided by a {name} of 0", "delete it for the default"


def _beyond_reach(run: OpenMMLabRun, entry: Entry) -> Iterator[tuple[str, str]]:
    for name, default in (("last_step", -1), ("epoch_length", None)):
        if run.root.get(f"{entry.key}.{name}", default) != default:
            yield name, f"lrviz does not follow a scheduler's {name}, which is Runner's to set"
    if any(period < 0 for period in entry.arguments.get("periods", ())):
        yield "periods", "a period is negative"
