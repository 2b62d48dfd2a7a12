"""torch's optimizers, as both trainers build them, and the groups of `paramwise_cfg`."""

import re
from collections.abc import Collection, Mapping
from itertools import islice
from typing import NamedTuple

from lrviz.findings import Proposal
from lrviz.trainers.common import Detail, Momentum, Reader
from lrviz.trainers.common.config.facts import Clipping
from lrviz.trainers.common.config.reader import as_number, as_text
from lrviz.trainers.common.rules.kinds import unknown_optimizer
from lrviz.trainers.openmmlab.config.loading import may_be_inherited
from lrviz.trainers.openmmlab.config.sections import check_arguments, read_section, type_of
from lrviz.words import format_count, format_number, format_rate, join_words, short_key, shorten

_MOST_GROUPS = 8
_MOMENTA = {"momentum": 0.0, "betas": 0.9}  # and their defaults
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


class OptimizerSection(NamedTuple):
    name: str
    rate: float
    momentum: float | None  # None if it has none, or lrviz does not know it
    momentum_key: str  # "momentum", "betas" or ""

    @property
    def momentum_name(self) -> str:
        return "Adam β1" if self.momentum_key == "betas" else "momentum"

    @property
    def lacks_momentum(self) -> bool:
        return self.name in _TORCH and not self.momentum_key


class Groups(NamedTuple):
    """The parameter groups whose starting rates are not the optimizer's."""

    rates: Mapping[str, float] = {}  # by names fit for a CSV column; groups of one rate are one
    constructor: str = ""  # the class that sets them by rules of its own
    layer_decay: object = None  # what the config gives it as the factor from layer to layer
    keys: Mapping[str, str] = {}  # for each name in `rates`, the key that sets that rate

    @property
    def drawn(self) -> dict[str, float]:
        return dict(islice(self.rates.items(), _MOST_GROUPS))


def read_optimizer(keys: Reader, key: str, also: Collection[str] = ()) -> OptimizerSection | None:
    """`also` names keys that are taken out before the call. None if the rate is not known."""
    section, is_partial = keys.root.find(key), bool(keys.tree.partial)
    kind = f"{key}.type"
    keys.read(kind, "an optimizer's name", as_text, "" if is_partial else None, needed=False)
    written = type_of(section)
    name = next((name for name in _TORCH if name.lower() == written.lower()), written)
    if name != written:
        message, change = f"there is no optimizer '{written}'", Proposal({kind: name})
        keys.report(
            unknown_optimizer(kind, message, f"write '{name}'", blocks=False, proposal=change)
        )
    default, further = _TORCH.get(name, (None, ""))
    base = keys.number(f"{key}.lr", None if is_partial else default)
    if section is None:
        return None
    arguments = ("lr", *further.split(), *_SWITCHES.split()) if further else section.entries
    check_arguments(keys, key, (*arguments, *also))
    if further and base and base < 0:
        keys.reject(f"{key}.lr", "lr is negative", "set it above 0")
    for argument in (each for each in ("weight_decay", "eps") if each in further.split()):
        own = f"{key}.{argument}"
        if section.find(argument) and (keys.number(own, needed=False) or 0) < 0:
            keys.reject(own, f"{argument} is negative", "set it to 0 or more", blocks=False)
    momentum_key = next((each for each in _MOMENTA if each in arguments), "")
    momentum = _read_momentum(keys, f"{key}.{momentum_key}") if momentum_key else None
    if name == "SGD" and momentum == 0 and section.get("nesterov") is True:
        keys.reject(f"{key}.nesterov", "nesterov needs a momentum", "0.9 is usual", blocks=False)
    return None if base is None else OptimizerSection(name, base, momentum, momentum_key)


def _read_momentum(keys: Reader, key: str) -> float | None:
    if not keys.root.find(key):
        return None if may_be_inherited(keys, key) else _MOMENTA[short_key(key)]
    if short_key(key) == "momentum":
        momentum = keys.number(key)
        if momentum and momentum < 0:
            keys.reject(key, "momentum is negative", "0.9 is usual")
        keys.note(Momentum(key, momentum or 0))
        return momentum
    betas = keys.numbers(key)
    if betas is not None and (len(betas) < 2 or any(not 0 <= beta < 1 for beta in betas)):
        keys.reject(key, "betas is not two numbers from 0 to below 1", "(0.9, 0.999) is usual")
    return betas[0] if betas else None


def note_clipping(keys: Reader, section: str) -> None:
    key = f"{section}.max_norm"
    if (limit := as_number(keys.root.get(key))) is not None:
        keys.note(Clipping(key, limit, section))


def read_scale(keys: Reader, base: float, batch: int | None) -> float:
    """What an enabled auto_scale_lr multiplies the rate by, for this total batch."""
    key = "auto_scale_lr.base_batch_size"
    made_for = keys.number(key)
    if made_for == 0:
        keys.reject(key, "the rate is divided by a base_batch_size of 0", "set it above 0")
    if not (batch and made_for):
        return 1.0
    scale = batch / made_for
    scaled = f"{format_rate(base)} × batch {format_number(batch)} ÷ {format_number(made_for)} = {format_rate(base * scale)}"
    keys.note(Detail(f"auto_scale_lr: lr = {scaled}"))
    return scale


def read_groups(
    keys: Reader, key: str, constructor_key: str, base: float, *, takes_lr: bool = False
) -> Groups:
    """The `paramwise_cfg` at `key`. With `takes_lr`, a custom key's `lr` wins over `lr_mult`."""
    constructor = keys.root.get(constructor_key)
    if constructor is not None and "Default" not in str(constructor):
        name = shorten(constructor) if isinstance(constructor, str) else "the constructor"
        keys.note(Detail(f"{name} gives groups their own rates; this is the base rate."))
        decay = keys.root.get(f"{key}.layer_decay_rate") or keys.root.get(f"{key}.decay_rate")
        return Groups({}, name, decay)
    if not (section := read_section(keys, key, required=False, needed=False)):
        return Groups()
    custom = section.find("custom_keys")
    written = [(name, group.plain()) for name, group in custom.entries.items()] if custom else []
    keys_of_written = {name: f"{short_key(key)}.custom_keys" for name, _ in written}
    for name in ("bias", "dcn_offset"):
        if (factor := section.get(f"{name}_lr_mult")) is not None:
            written.append((name, {"lr_mult": factor}))
            keys_of_written.setdefault(name, f"{short_key(key)}.{name}_lr_mult")
    names: dict[float | None, list[str]] = {}
    for name, settings in written:
        names.setdefault(_group_rate(settings, base, takes_lr), []).append(name)
    if custom and not isinstance(custom.value, dict):
        names[None] = [short_key(key)]
    if unclear := names.get(None):
        keys.note(Detail(f"The rates of {shorten(join_words(unclear))} cannot be worked out."))
    rates: dict[str, float] = {}
    keys_of_groups: dict[str, str] = {}
    for value, (first, *others) in names.items():
        if value is not None and value != base:
            name = re.sub(r"\W+", "_", first).strip("_")
            name += f"_and_{len(others)}_more" if others else ""
            if not name or name in rates:
                name = f"{name}_{len(rates)}"
            rates[name] = value
            keys_of_groups[name] = keys_of_written[first]
    if len(rates) > _MOST_GROUPS:
        keys.note(
            Detail(f"Left out: {format_count(len(rates) - _MOST_GROUPS, 'further group rate')}.")
        )
    return Groups(rates, keys=keys_of_groups)


def _group_rate(settings: object, base: float, takes_lr: bool) -> float | None:
    if not isinstance(settings, dict):
        return None
    if takes_lr and "lr" in settings:
        return as_number(settings["lr"])
    factor = as_number(settings.get("lr_mult", 1))
    return None if factor is None else base * factor
