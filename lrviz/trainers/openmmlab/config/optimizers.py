"""torch's optimizers, as both trainers build them, and the groups of `paramwise_cfg`."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from lrviz.config import Node
from lrviz.findings import Proposal
from lrviz.trainers.common import Detail, Momentum, Reader
from lrviz.trainers.common.config.facts import Clipping
from lrviz.trainers.common.config.reader import as_number, as_text
from lrviz.trainers.common.rules.kinds import unknown_optimizer
from lrviz.trainers.openmmlab.config.loading import may_be_inherited
from lrviz.trainers.openmmlab.config.sections import check_arguments, read_section, type_of
from lrviz.words import format_count, format_number, format_rate, join_words, short_key, shorten

_MOST_GROUPS = 8
_DEFAULT_MOMENTA = {"momentum": 0.0, "betas": 0.9}  # by the argument that sets one
_SWITCHES = "foreach maximize differentiable capturable fused"
_ADAM = "betas eps weight_decay"
# The default rate and the further arguments of each, up to torch 2.13.
_TORCH_OPTIMIZERS = {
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
    """The optimizer as the config writes it."""

    name: str
    rate: float
    momentum: float | None  # None if it has none, or lrviz does not know it
    momentum_key: str  # "momentum", "betas" or ""

    @property
    def momentum_name(self) -> str:
        return "Adam β1" if self.momentum_key == "betas" else "momentum"

    @property
    def lacks_momentum(self) -> bool:
        """Whether it is one of torch's optimizers that is known to have no momentum."""
        return self.name in _TORCH_OPTIMIZERS and not self.momentum_key


class Groups(NamedTuple):
    """The parameter groups whose starting rates are not the optimizer's."""

    rates: Mapping[str, float] = {}  # by names fit for a CSV column; groups of one rate are one
    constructor: str = ""  # the class that sets them by rules of its own
    layer_decay: object = None  # what the config gives it as the factor from layer to layer
    keys: Mapping[str, str] = {}  # for each name in `rates`, the key that sets that rate

    @property
    def drawn(self) -> dict[str, float]:
        """The rates of the first few groups, which are those that get a curve."""
        return dict(islice(self.rates.items(), _MOST_GROUPS))


def read_optimizer(keys: Reader, key: str, also: Collection[str] = ()) -> OptimizerSection | None:
    """Read and check the optimizer's section at `key`. Return None if its rate is not known.

    `also` names further keys that it may have, which the trainer takes out before the call.
    """
    section = keys.root.find(key)
    name = _read_optimizer_name(keys, key)
    is_of_torch = name in _TORCH_OPTIMIZERS
    default_rate, own_arguments = _TORCH_OPTIMIZERS.get(name, (None, ""))
    rate = keys.number(f"{key}.lr", None if keys.tree.partial else default_rate)
    if section is None:
        return None
    arguments: Collection[str] = section.entries  # another optimizer may take any argument
    if is_of_torch:
        arguments = ("lr", *own_arguments.split(), *_SWITCHES.split())
    check_arguments(keys, key, (*arguments, *also))
    if is_of_torch and rate and rate < 0:
        keys.reject(f"{key}.lr", "lr is negative", "set it above 0")
    for argument in ("weight_decay", "eps"):
        if argument in own_arguments.split() and section.find(argument):
            _reject_negative(keys, f"{key}.{argument}")
    momentum_key = next((argument for argument in _DEFAULT_MOMENTA if argument in arguments), "")
    momentum = _read_momentum(keys, f"{key}.{momentum_key}") if momentum_key else None
    if name == "SGD" and momentum == 0 and section.get("nesterov") is True:
        keys.reject(f"{key}.nesterov", "nesterov needs a momentum", "0.9 is usual", blocks=False)
    if rate is None:
        return None
    return OptimizerSection(name=name, rate=rate, momentum=momentum, momentum_key=momentum_key)


def _read_optimizer_name(keys: Reader, key: str) -> str:
    """Read the `type` of the optimizer at `key`. Correct a name of torch's in the wrong case."""
    type_key = f"{key}.type"
    default = "" if keys.tree.partial else None
    keys.read(type_key, "an optimizer's name", as_text, default, needed=False)
    written = type_of(keys.root.find(key))
    name = next((name for name in _TORCH_OPTIMIZERS if name.lower() == written.lower()), written)
    if name != written:
        message = f"there is no optimizer '{written}'"
        remedy = f"write '{name}'"
        proposal = Proposal({type_key: name})
        keys.report(unknown_optimizer(type_key, message, remedy, blocks=False, proposal=proposal))
    return name


def _reject_negative(keys: Reader, key: str) -> None:
    """Report a negative value of an optimizer's argument that the curve does not depend on."""
    if (keys.number(key, needed=False) or 0) < 0:
        keys.reject(key, f"{short_key(key)} is negative", "set it to 0 or more", blocks=False)


def _read_momentum(keys: Reader, key: str) -> float | None:
    """Read and check `momentum`, or the first of `betas`, whichever the dotted `key` names.

    Return torch's default if the key is absent, and None if the value is not known.
    """
    if not keys.root.find(key):
        return None if may_be_inherited(keys, key) else _DEFAULT_MOMENTA[short_key(key)]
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
    """Note the gradient clipping that the dotted key `section` sets, if it has a max_norm."""
    key = f"{section}.max_norm"
    if (limit := as_number(keys.root.get(key))) is not None:
        keys.note(Clipping(key, limit, section))


def read_scale(keys: Reader, base: float, batch: int | None) -> float:
    """Return the factor by which an enabled auto_scale_lr multiplies the rate `base`, and note it.

    `batch` is the run's total batch. The factor is 1 if that or base_batch_size is not known.
    """
    key = "auto_scale_lr.base_batch_size"
    base_batch = keys.number(key)
    if base_batch == 0:
        keys.reject(key, "the rate is divided by a base_batch_size of 0", "set it above 0")
    if not (batch and base_batch):
        return 1.0
    scale = batch / base_batch
    formula = f"{format_rate(base)} × batch {format_number(batch)} ÷ {format_number(base_batch)}"
    keys.note(Detail(f"auto_scale_lr: lr = {formula} = {format_rate(base * scale)}"))
    return scale


def read_groups(
    keys: Reader, key: str, constructor_key: str, base: float, *, takes_lr: bool = False
) -> Groups:
    """Read from `paramwise_cfg` at `key` the groups whose rates are not the optimizer's `base`.

    `constructor_key` names the optimizer's constructor: only the default one's rules are known.
    With `takes_lr`, a custom key's `lr` wins over its `lr_mult`.
    """
    constructor = keys.root.get(constructor_key)
    if constructor is not None and "Default" not in str(constructor):
        name = shorten(constructor) if isinstance(constructor, str) else "the constructor"
        keys.note(Detail(f"{name} gives groups their own rates; this is the base rate."))
        decay = keys.root.get(f"{key}.layer_decay_rate") or keys.root.get(f"{key}.decay_rate")
        return Groups(rates={}, constructor=name, layer_decay=decay)
    section = read_section(keys, key, required=False, needed=False)
    if section is None:
        return Groups()
    names_by_rate: dict[float | None, list[str]] = {}
    keys_by_name: dict[str, str] = {}
    for group in _list_written_groups(section, short_key(key)):
        rate = _compute_group_rate(group.settings, base, takes_lr)
        names_by_rate.setdefault(rate, []).append(group.name)
        keys_by_name.setdefault(group.name, group.key)
    custom_keys = section.find("custom_keys")
    if custom_keys and not isinstance(custom_keys.value, dict):
        names_by_rate[None] = [short_key(key)]
    if unknown := names_by_rate.get(None):
        keys.note(Detail(f"The rates of {shorten(join_words(unknown))} cannot be computed."))
    rates: dict[str, float] = {}
    keys_by_column: dict[str, str] = {}
    for rate, names in names_by_rate.items():
        if rate is not None and rate != base:
            column = _name_column(names, taken=rates)
            rates[column] = rate
            keys_by_column[column] = keys_by_name[names[0]]
    if len(rates) > _MOST_GROUPS:
        left_out = format_count(len(rates) - _MOST_GROUPS, "further group rate")
        keys.note(Detail(f"Left out: {left_out}."))
    return Groups(rates, keys=keys_by_column)


class _WrittenGroup(NamedTuple):
    """Some parameters for which `paramwise_cfg` has settings of their own."""

    name: str
    settings: object  # such as dict(lr_mult=0.1)
    key: str  # that holds them


def _list_written_groups(section: Node, section_name: str) -> Iterator[_WrittenGroup]:
    """Yield the groups of a `paramwise_cfg`: its custom keys, then the biases and DCN offsets."""
    if custom_keys := section.find("custom_keys"):
        for name, settings in custom_keys.entries.items():
            yield _WrittenGroup(name, settings.plain(), f"{section_name}.custom_keys")
    for name in ("bias", "dcn_offset"):
        factor = section.get(f"{name}_lr_mult")
        if factor is not None:
            yield _WrittenGroup(name, {"lr_mult": factor}, f"{section_name}.{name}_lr_mult")


def _name_column(names: Sequence[str], taken: Collection[str]) -> str:
    """Make one name, fit for a CSV column and not yet `taken`, for groups that share a rate."""
    column = re.sub(r"\W+", "_", names[0]).strip("_")
    if len(names) > 1:
        column += f"_and_{len(names) - 1}_more"
    if not column or column in taken:
        column = f"{column}_{len(taken)}"
    return column


def _compute_group_rate(settings: object, base: float, takes_lr: bool) -> float | None:
    """Return `base` × a group's lr_mult, or with `takes_lr` its own lr. None if not known."""
    if not isinstance(settings, dict):
        return None
    if takes_lr and "lr" in settings:
        return as_number(settings["lr"])
    factor = as_number(settings.get("lr_mult", 1))
    return None if factor is None else base * factor
