"""The arguments of a policy, and what its hook's constructor refuses."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from lrviz.config.tree import Tuple
from lrviz.findings import Proposal
from lrviz.trainers.common import Reader
from lrviz.trainers.common.config.length import check_milestones
from lrviz.trainers.common.config.reader import as_text
from lrviz.trainers.openmmlab.config.sections import read_switch, reject_with_fix
from lrviz.trainers.openmmlab.mmcv.curve.policies import FLOOR, FLOOR_RATIO, UpdaterHook
from lrviz.words import format_number, quote_value, short_key

_FLOATS = ("start_percent", "pct_start", "base_momentum", "max_momentum")
_SHARE = "it is a share: take one from 0 to below 1"
_POSITIVE = "set it above 0"
# What the constructors accept, and the remedy.
_RANGES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "step": (lambda step: min(list_steps(step), default=1) > 0, "take steps from 1 on"),
    "target_ratio": (lambda ratios: len(ratios) == 2, "write a pair (peak, end)"),
    "anneal_strategy": (lambda strategy: strategy in ("cos", "linear"), "write 'cos' or 'linear'"),
    "start_percent": (lambda share: 0 <= share <= 1, _SHARE),
    "pct_start": (lambda share: 0 <= share <= 1, _SHARE),
    "step_ratio_up": (lambda share: 0 <= share < 1, _SHARE),
    "cyclic_times": (lambda times: times > 0, _POSITIVE),
    "div_factor": (bool, _POSITIVE),
    "final_div_factor": (bool, _POSITIVE),
}


def list_steps(step: int | list[int]) -> list[int]:
    """Return the Step policy's `step` as a list, also where it is a single interval."""
    return step if isinstance(step, list) else [step]


def read_argument(keys: Reader, key: str, default: Any) -> Any:
    """Read the policy's argument at the dotted `key`. Return None if its value is of no use.

    `default` stands in for an absent key. If it is `...`, the argument is required.
    """
    name = short_key(key)
    node = keys.root.find(key)
    is_default = node is None or (node.value is None and default is None)
    if is_default and default is not ...:
        keys.used.append(key)
        return default
    if name in _READERS:
        return _READERS[name](keys, key)
    if name in ("max_lr", "base_momentum", "max_momentum") and node and node.entries:
        message = f"{name} is set for each parameter group, which takes the model"
        keys.report_unsupported(key, message)
        return None
    value = keys.number(key)
    if name in _FLOATS and node and isinstance(node.value, int):
        reject_with_fix(keys, key, f"{name} must be a float", value)
    if name == "gamma" and (value or 0) < 0:
        keys.report_unsupported(key, "gamma is negative, so the value changes its sign")
    return value


def read_count(keys: Reader, key: str) -> int | None:
    """Read a count that the trainer takes as a float too. Return None unless it is whole."""
    value = keys.number(key)
    if value is not None and not value.is_integer():
        keys.report_unsupported(
            key,
            f"{short_key(key)} is {format_number(value)}, "
            "and lrviz supports only whole numbers there",
        )
        return None
    return None if value is None else int(value)


def _read_step(keys: Reader, key: str) -> int | list[int] | None:
    """Read the Step policy's `step`: an interval, or a list of points. None if it is neither."""
    node = keys.root.find(key)
    if node and not isinstance(node.value, list):
        return keys.integer(key)
    steps = keys.numbers(key)
    if steps is None or node is None:
        return None
    check_milestones(steps)
    whole = [int(step) for step in steps]
    if isinstance(node.value, Tuple) or any(isinstance(step, float) for step in node.plain()):
        message = "step must be a list of whole numbers"
        proposal = Proposal({key: whole})
        keys.reject(key, message, f"write {whole}", blocks=whole != steps, proposal=proposal)
    return whole


def _read_periods(keys: Reader, key: str) -> list[int]:
    """Read CosineRestart's `periods`, and report any that is not a whole number above 0."""
    periods = keys.numbers(key) or []
    check_milestones(periods)
    if any(period < 1 or period % 1 for period in periods):
        keys.report_unsupported(key, "lrviz follows only periods that are whole and above 0")
    return [int(period) for period in periods]


def _read_ratios(keys: Reader, key: str) -> list[float] | None:
    """Read the Cyclic policy's `target_ratio` as a list [peak, end]. None if it is of no use.

    Given only the peak, mmcv ends at a 100,000th of it.
    """
    node: Any = keys.root.find(key)
    ratios = keys.numbers(key) if isinstance(node.value, list) else keys.number(key)
    # An override cannot say whether it is a tuple or a list.
    is_list = type(node.value) is list and not node.span.source.is_override
    if ratios and (is_list or isinstance(node.value, int)):
        fix = tuple(node.plain()) if is_list else ratios
        reject_with_fix(keys, key, "target_ratio must be a tuple or a float", fix)
    if isinstance(ratios, float):
        ratios = [ratios]
    if ratios and len(ratios) == 1:
        return [ratios[0], ratios[0] / 1e5]
    return ratios


_READERS: dict[str, Callable[[Reader, str], Any]] = {
    "step": _read_step,
    "periods": _read_periods,
    "target_ratio": _read_ratios,
    "restart_weights": Reader.numbers,
    "total_steps": Reader.integer,
    "cyclic_times": read_count,
    "three_phase": lambda keys, key: read_switch(keys, key, False),
    "anneal_strategy": lambda keys, key: keys.read(key, "'cos' or 'linear'", as_text),
}


class RefusedArgument(NamedTuple):
    """An argument for which a hook's constructor raises an error."""

    name: str
    message: str
    remedy: str


def find_refused_arguments(hook: UpdaterHook) -> Iterator[RefusedArgument]:
    """Yield the arguments that a hook's constructor refuses."""
    arguments = hook.arguments
    for name, (accepts, remedy) in _RANGES.items():
        if name in arguments and not accepts(arguments[name]):
            shown = quote_value(arguments[name]).removesuffix(".0")
            yield RefusedArgument(name, f"{name} is {shown}", remedy)
    if FLOOR_RATIO in arguments:  # such a policy needs exactly one of the two
        floor = f"min_{hook.quantity}"
        has_floor = arguments[FLOOR] is not None
        has_ratio = arguments[FLOOR_RATIO] is not None
        if not has_floor and not has_ratio:
            message = f"{hook.policy} has neither {floor} nor {floor}_ratio"
            yield RefusedArgument(floor, message, f"add {floor}=0")
        elif has_floor and has_ratio:
            message = f"{floor} and {floor}_ratio are both set"
            yield RefusedArgument(floor, message, "set one of them to None")
    if "periods" in arguments and len(arguments["periods"]) != len(arguments["restart_weights"]):
        message = "restart_weights and periods differ in length"
        yield RefusedArgument("restart_weights", message, "give one weight for each period")
    if hook.policy == "Cyclic" and hook.quantity == "lr" and not 0 < arguments["gamma"] <= 1:
        message = f"gamma is {format_number(arguments['gamma'])}"
        yield RefusedArgument("gamma", message, "take one above 0 and up to 1")
