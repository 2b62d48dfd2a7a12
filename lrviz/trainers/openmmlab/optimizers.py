"""torch's optimizers, as both trainers build them, and the groups of `paramwise_cfg`."""

from __future__ import annotations

import math
import re
from collections.abc import Collection
from typing import NamedTuple

from lrviz.trainers.common import Run
from lrviz.trainers.common.keys import as_number, as_text
from lrviz.trainers.common.run import short
from lrviz.trainers.openmmlab.sections import Surplus, is_set, read_section, surplus_keys, type_of
from lrviz.words import count, listed, shortened

_MOST_GROUPS = 8
_MOMENTA = {"momentum": 0.0, "betas": 0.9}  # and their defaults
_DECAY_FACTOR = re.compile(r"\.(bias_|norm_|dwconv_|)decay_mult$")
_SWITCHES = "foreach maximize differentiable capturable fused"
_ADAM = "betas eps weight_decay"
# The default rate and the further arguments of each, up to torch 2.13.
_TORCH = {
    "SGD": (1e-3, "momentum dampening weight_decay nesterov"),
    "Adam": (1e-3, f"{_ADAM} amsgrad decoupled_weight_decay"),
    "AdamW": (1e-3, f"{_ADAM} amsgrad"),
    "Adamax": (2e-3, _ADAM),
    "NAdam": (2e-3, f"{_ADAM} momentum_decay decoupled_weight_decay"),
    "RAdam": (1e-3, f"{_ADAM} decoupled_weight_decay"),
    "RMSprop": (1e-2, "alpha eps weight_decay momentum centered"),
    "Adagrad": (1e-2, "lr_decay weight_decay initial_accumulator_value eps"),
    "Adadelta": (1.0, "rho eps weight_decay"),
    "ASGD": (1e-2, "lambd alpha t0 weight_decay"),
    "Rprop": (1e-2, "etas step_sizes"),
}


class Optimizer(NamedTuple):
    name: str = ""
    rate: float = math.nan
    momentum: float | None = None  # None if it has none, or lrviz does not know it
    momentum_key: str = ""  # "momentum" or "betas"
    surplus: tuple[Surplus, ...] = ()

    @property
    def momentum_name(self) -> str:
        return "Adam β1" if self.momentum_key == "betas" else "momentum"

    @property
    def lacks_momentum(self) -> bool:
        return self.name in _TORCH and not self.momentum_key


def read_optimizer(run: Run, key: str, also: Collection[str] = ()) -> Optimizer:
    """Sets the run's rate too. `also` names keys that the trainer takes out before the call."""
    keys, section = run.keys, run.root.find(key)
    keys.read(
        f"{key}.type", "an optimizer's name", as_text, "" if run.partial else None, needed=False
    )
    name = type_of(section)
    if (meant := next((n for n in _TORCH if n.lower() == name.lower()), name)) != name:
        run.reject(f"{key}.type", f"there is no optimizer '{name}'", f"write {meant}", blocks=False)
        name = meant
    default, further = _TORCH.get(name, (None, ""))
    run.rate_key = f"{key}.lr"
    run.rate = keys.number(run.rate_key, None if run.partial else default)
    if section is None:
        return Optimizer()
    accepted = ("lr", *further.split(), *_SWITCHES.split(), *also)
    surplus = tuple(surplus_keys(key, section, accepted)) if further else ()
    if further and run.rate < 0:
        run.reject(run.rate_key, "lr is negative", "set it above 0")
    arguments = accepted if further else section.entries
    momentum_key = next((each for each in _MOMENTA if each in arguments), "")
    momentum = _read_momentum(run, f"{key}.{momentum_key}") if momentum_key else None
    if name == "SGD" and momentum == 0 and section.get("nesterov") is True:
        run.reject(f"{key}.nesterov", "nesterov needs a momentum", "0.9 is usual", blocks=False)
    return Optimizer(name, run.rate, momentum, momentum_key, surplus)


def _read_momentum(run: Run, key: str) -> float | None:
    if not run.root.find(key):
        return None if run.document.may_inherit(key) else _MOMENTA[short(key)]
    if short(key) == "momentum":
        momentum = run.keys.number(key)
        if momentum < 0:
            run.reject(key, "momentum is negative", "0.9 is usual")
        return momentum
    betas = run.keys.numbers(key) or [math.nan] * 2
    if len(betas) < 2 or any(beta < 0 or beta >= 1 for beta in betas):
        run.reject(key, "betas is not two numbers from 0 to below 1", "(0.9, 0.999) is usual")
    return betas[0]


def read_groups(
    run: Run, key: str, constructor_key: str, *, takes_lr: bool = False
) -> dict[str, float]:
    """The starting rates, other than the optimizer's, that the `paramwise_cfg` at `key` gives.

    They go by names fit for a CSV column. Groups of one rate are one curve. With `takes_lr`, a
    custom key may give its rate as `lr`, which wins over `lr_mult`.
    """
    constructor = run.root.get(constructor_key)
    if constructor is not None and "Default" not in str(constructor):
        name = shortened(constructor) if isinstance(constructor, str) else "the constructor"
        run.details.append(f"{name} gives groups their own rates; this is the base rate.")
        return {}
    if not (section := read_section(run, key, required=False, needed=False)):
        return {}
    custom = section.find("custom_keys")
    written = [(name, group.plain()) for name, group in custom.entries.items()] if custom else []
    for name in ("bias", "dcn_offset"):
        if (factor := section.get(f"{name}_lr_mult")) is not None:
            written.append((name, {"lr_mult": factor}))
    names: dict[float, list[str]] = {}
    unclear = [short(key)] if custom and not isinstance(custom.value, dict) else []
    for name, settings in written:
        rate = _group_rate(settings, run.rate, takes_lr)
        if rate is None:
            unclear.append(name)
        elif rate != run.rate and not math.isnan(rate):
            names.setdefault(rate, []).append(name)
    if unclear and not math.isnan(run.rate):
        run.details.append(f"The rates of {shortened(listed(unclear))} cannot be worked out.")
    if len(names) > _MOST_GROUPS:
        run.details.append(f"Left out: {count(len(names) - _MOST_GROUPS, 'further group rate')}.")
    groups: dict[str, float] = {}
    for rate, (first, *others) in list(names.items())[:_MOST_GROUPS]:
        name = re.sub(r"\W+", "_", first).strip("_") + f"_and_{len(others)}_more" * bool(others)
        groups[f"{name}_{len(groups)}" if not name or name in groups else name] = rate
    return groups


def check_decay_factors(run: Run, key: str, optimizer: str) -> None:
    """The default constructor has nothing to multiply if the optimizer names no weight decay."""
    section = run.root.find(key)
    if run.partial or not section or is_set(run, f"{optimizer}.weight_decay"):
        return
    if found := next((k for k, _ in section.walk(f"{key}.") if _DECAY_FACTOR.search(k)), ""):
        message = f"{short(found)} is set, but the optimizer has no weight_decay"
        run.reject(found, message, "add weight_decay to the optimizer", blocks=False)


def _group_rate(settings: object, base: float, takes_lr: bool) -> float | None:
    if not isinstance(settings, dict):
        return None
    if takes_lr and "lr" in settings:
        return as_number(settings["lr"])
    factor = as_number(settings.get("lr_mult", 1))
    return None if factor is None else base * factor
