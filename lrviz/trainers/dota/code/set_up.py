"""Whether a script gives MXNet the values that upstream's scripts give it, for one config."""

import math
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, cycle
from pathlib import Path
from typing import Any, NamedTuple

from lrviz.config import Node, read_source
from lrviz.errors import LrvizError
from lrviz.trainers.common import Launch, Origin, value_of
from lrviz.trainers.common.code.defaults import Setting
from lrviz.trainers.dota.code.tracing import Passed, trace_script
from lrviz.trainers.dota.vocabulary import ALTERNATE_STAGES, SECTION, Purpose
from lrviz.words import shorten
from lrviz.workspace.checkout import Checkout
from lrviz.workspace.memory import remember
from lrviz.workspace.tracing.interpreter import Event
from lrviz.workspace.tracing.sections import Key, read_key
from lrviz.workspace.tracing.solving import Solver
from lrviz.workspace.tracing.terms import Place, Term, Unknown, Variable, explain, walk_terms
from lrviz.workspace.tracing.tracer import Trace

# Numbers of images that no batch divides, so that a difference in rounding shows.
_PROBE_IMAGE_COUNTS = (1_009, 1_000_003)
_UPSTREAM_DEFAULTS = {
    "lr_factor": 0.1,
    "warmup": False,
    "warmup_lr": 0,
    "warmup_step": 0,
    "momentum": 0.9,
    "begin_epoch": 0,
}
# They stand in for a value that is missing or unusable, which the config's own reading reports.
_EXAMPLES = {"lr": 0.003, "lr_step": "5,7", "epoch": 9, "end_epoch": 9, "BATCH_IMAGES": 1}
_MOST_DEVICES = 64  # that are listed for a trace
_LARGEST_VALUE = 1e9  # of a usable setting
_ROUNDING = 1e-12  # relative; the same formula in another order of arithmetic stays within it


class SetUp(NamedTuple):
    """What a script does with a config."""

    purpose: Purpose | None = None
    trains: bool = False  # lrviz has followed it to a call of fit
    factor: float | None = None  # by which it decays whatever lr_factor says
    difference: str = ""  # the first, after its file and line


class _SetUpDifference(NamedTuple):
    """One way in which a script sets up its training unlike upstream's."""

    place: Place | None
    description: str


class ConfigInputs:
    """Answers a trace's questions about the config, with the launch's options applied."""

    def __init__(self, root: Node, launch: Launch):
        self._root = root
        self._replaced: dict[tuple[str, ...], Any] = {}
        if devices := value_of(launch.gpus):
            self._replaced["gpus",] = ",".join(map(str, range(min(devices, _MOST_DEVICES))))
        if launch.epochs:
            self._replaced[SECTION, "end_epoch"] = launch.epochs.value
        if launch.checkpoint and launch.checkpoint.origin is Origin.OPTION:
            self._replaced[SECTION, "begin_epoch"] = launch.checkpoint.epochs
            self._replaced[SECTION, "RESUME"] = True
        samples = value_of(launch.samples)
        # The sizes of the dataset at which a script is compared with upstream.
        self.image_counts: tuple[int, ...] = _PROBE_IMAGE_COUNTS
        if samples:
            self.image_counts += (samples, 2 * samples)  # without and with FLIP

    def read(self, name: Hashable) -> Any:
        """Return the value of a trace's input: a key of the config, or else an Unknown."""
        if isinstance(name, Key):
            return read_key(self._root, name)
        if isinstance(name, Setting):
            return self._read_setting(name)
        return Unknown(f"the value of {name}", None)

    def read_as_upstream(self, name: str) -> Any:
        """Return the value of a key in the TRAIN section, or upstream's default for it."""
        return self.read(Setting((SECTION, *name.split(".")), _UPSTREAM_DEFAULTS.get(name)))

    def _read_setting(self, setting: Setting) -> Any:
        """Return the config's value of a key that has a default in config.py.

        A value that the script would crash on is replaced by a usable one, so that the script can
        still be compared. The reading of the config reports that crash.
        """
        if setting.path in self._replaced:
            return self._replaced[setting.path]
        node = self._root.find(".".join(setting.path))
        value = node.plain() if node else setting.default
        if setting.path == ("gpus",):
            return value if _is_list_of(int, value) else "0"
        if setting.path[0] != SECTION:
            return value
        name = re.sub(r"^(rpn\d|rfcn\d|RPN|RCNN)_", "", setting.path[-1])  # without its stage
        if name == "lr_step":
            return value if _is_list_of(float, value) else _EXAMPLES[name]
        is_number = isinstance(value, int | float) and abs(value) < _LARGEST_VALUE
        if name in _EXAMPLES:
            return value if node and is_number else _EXAMPLES[name]
        return value if is_number else _UPSTREAM_DEFAULTS.get(name, value)


def _is_list_of(number_type: type, text: Any) -> bool:
    """Tell whether a value is a string of usable ints or floats, with commas between them."""
    if not isinstance(text, str):
        return False
    try:
        return all(abs(number_type(part)) < _LARGEST_VALUE for part in text.split(","))
    except ValueError:
        return False


def read_set_up(
    checkout: Checkout,
    folder: str,
    script: Path,
    inputs: ConfigInputs,
    wanted: Purpose | None = None,
) -> SetUp:
    """Follow a script under one config, and compare what it passes to MXNet with upstream's values.

    `folder` holds the script's modules. A script with another purpose than `wanted` is not
    compared, since the config is not for it.
    """
    traces = _get_trace_cache(checkout, folder, script)
    if traces and _has_other_purpose(traces[0], wanted):
        return SetUp(_find_purpose(traces[0]))
    trace = next((cached for cached in traces if cached.holds_for(inputs.read)), None)
    if trace is None:
        search_path = [checkout.root / folder, checkout.root / "lib"]
        try:
            trace = trace_script(read_source(script), search_path, inputs.read)
        except LrvizError:
            return SetUp()
        traces.append(trace)
    purpose = _find_purpose(trace)
    fits = trace.find("fit")
    if _has_other_purpose(trace, wanted):
        return SetUp(purpose)
    if not fits:
        return SetUp(purpose, difference=_explain_early_end(checkout, trace))
    factor = _find_fixed_factor(fits[0])
    prefixes = ALTERNATE_STAGES if purpose is Purpose.ALTERNATE else ("",)
    differences = chain(
        _compare_fits(fits, prefixes, inputs, factor), _compare_flips(trace, inputs)
    )
    first = next(differences, None)
    difference = f"{_name_place(checkout, first.place)}: {first.description}" if first else ""
    return SetUp(purpose=purpose, trains=True, factor=factor, difference=difference)


@remember
def _get_trace_cache(checkout: Checkout, folder: str, script: Path) -> list[Trace]:
    """Return the list of a script's traces so far. It is the same list at each call.

    One trace serves every config that takes the same branches.
    """
    return []


def _find_fixed_factor(fit: Event) -> float | None:
    """Return the decay factor of a call of `fit` if it is a constant, and not read from a key."""
    passed = fit.value.get("factor")
    if passed is not None and isinstance(passed.value, int | float):
        return passed.value
    return None


def _has_other_purpose(trace: Trace, wanted: Purpose | None) -> bool:
    """Tell whether a traced script trains for another purpose than the `wanted` one, if any."""
    if wanted is None or not trace.find("fit"):
        return False
    purpose = _find_purpose(trace) or Purpose.END_TO_END
    return purpose is not wanted


def _find_purpose(trace: Trace) -> Purpose | None:
    """Tell from its calls what a traced script trains. Return None if they do not show it."""
    fits = trace.find("fit")
    end_epochs = [fit.value["num_epoch"].value for fit in fits]
    for term in walk_terms(*end_epochs):
        # A term that stands for a config key has that key as its name.
        key_path = getattr(getattr(term, "name", None), "path", ())
        if "ALTERNATE" in key_path:
            return Purpose.ALTERNATE
    called = {name.rpartition(".")[2] for name in trace.called}
    if "load_proposal_roidb" in called:
        return Purpose.SECOND_STAGE
    # A script for one stage asks for a part of the network, as in get_symbol_rpn.
    builds_whole_network = not called.isdisjoint(("get_symbol", "get_train_symbol"))
    return Purpose.END_TO_END if builds_whole_network and fits else None


def _explain_early_end(checkout: Checkout, trace: Trace) -> str:
    """Say where and why a trace has ended before the script's last line, or return ""."""
    if trace.raised:
        return f"{_name_place(checkout, trace.raised.place)}: it raises {trace.raised.kind}"
    if trace.stopped:
        place = _name_place(checkout, trace.stopped.place)
        return f"{place}: lrviz cannot follow {trace.stopped.what}"
    return ""


def _name_place(checkout: Checkout, place: Place | None) -> str:
    """Write a place in the code as FILE:LINE, with the path from the checkout's top folder."""
    if place is None:
        return "the training script"
    return str(place).removeprefix(f"{checkout.root}/")


def _compare_flips(trace: Trace, inputs: ConfigInputs) -> Iterator[_SetUpDifference]:
    """Yield each place where a traced script loads its images with another `flip` than FLIP."""
    config_flips = bool(inputs.read(Setting((SECTION, "FLIP"), True)))
    for event in trace.find("flip"):
        script_flips = Solver(inputs.read).solve(event.value)
        if isinstance(script_flips, Term) or bool(script_flips) != config_flips:
            yield _SetUpDifference(
                event.place, "FLIP does not decide whether the images are doubled"
            )


def _compare_fits(
    fits: Sequence[Event], prefixes: Sequence[str], inputs: ConfigInputs, fixed_factor: float | None
) -> Iterator[_SetUpDifference]:
    """Yield each way in which a script's calls of `fit` differ from upstream's.

    Upstream makes one call for each stage. `prefixes` has the prefix of each stage's keys.
    `fixed_factor` is the script's decay factor, or None if it takes that from the config.
    """
    # Further calls may be alternatives, if each stands under a condition that is not decided.
    is_repeated = len(fits) > len(prefixes) and not all(fit.assumptions for fit in fits)
    if is_repeated or len(fits) < len(prefixes) or any(fit.loops for fit in fits):
        yield _SetUpDifference(fits[-1].place, "it calls fit() another number of times")
    for fit, prefix in zip(fits, cycle(prefixes)):
        for images in inputs.image_counts:
            expected = _compute_stock_arguments(inputs, prefix, fixed_factor, images)
            yield from _compare_fit(fit, expected, inputs, images)


def _compare_fit(
    fit: Event, expected: Mapping[str, Any], inputs: ConfigInputs, images: int
) -> Iterator[_SetUpDifference]:
    """Yield each argument of one call of `fit` that is not as `expected`, for so many `images`."""
    passed: Mapping[str, Passed] = fit.value
    if "step" not in passed:
        message = "lrviz finds no WarmupMultiFactorScheduler in optimizer_params"
        yield _SetUpDifference(fit.place, message)
        return
    if "loader_arguments" not in passed:
        yield _SetUpDifference(fit.place, "lrviz cannot follow how the data loader is made")
        return
    terms = walk_terms(*(argument.value for argument in passed.values()))
    # Each stands for the length of a list of images.
    sizes = [term for term in terms if type(term) is Variable and isinstance(term.about, Unknown)]
    loaders = passed["loader_arguments"]
    for arguments in loaders.value:
        if not all(any(size.about is argument for argument in arguments) for size in sizes):
            message = "the loader gets other images than the milestones count"
            yield _SetUpDifference(loaders.place, message)
    solver = Solver(inputs.read, dict.fromkeys(sizes, images))
    for name, stock in expected.items():
        is_batch = name == "batch_size"  # there is one for each loader that the script may choose
        value, place = passed["batch_sizes" if is_batch else name]
        solved = solver.solve(value)
        if isinstance(solved, Term):
            cause = explain(solved) or Unknown("this value", place)
            message = f"lrviz cannot follow {cause.what}, which decides {name}"
            yield _SetUpDifference(cause.place or place, message)
            continue
        for actual in solved if is_batch else [solved]:
            if not _is_equal(actual, stock):
                yield _SetUpDifference(place, _describe_argument(name, actual, stock))


def _compute_stock_arguments(
    inputs: ConfigInputs, prefix: str, fixed_factor: float | None, images: int
) -> dict[str, Any]:
    """Return what upstream's script passes to `fit`, by name, for a dataset of so many `images`.

    `prefix` is that of a stage's keys in alternate training, and else "". `fixed_factor` replaces
    lr_factor unless it is None. The arithmetic is in upstream's order.
    """
    read = inputs.read_as_upstream
    is_rpn_stage = "rpn" in prefix
    if prefix:
        begin = 0
        end_key = f"{prefix}epoch"
        batch_key = "ALTERNATE.RPN_BATCH_IMAGES" if is_rpn_stage else "ALTERNATE.RCNN_BATCH_IMAGES"
    else:
        begin = read("begin_epoch")
        end_key = "end_epoch"
        batch_key = "BATCH_IMAGES"
    devices = len(inputs.read(Setting(("gpus",), "")).split(","))
    factor = read("lr_factor") if fixed_factor is None else fixed_factor
    lr_step = read(f"{prefix}lr_step")
    milestones = [float(part) for part in lr_step.split(",")]
    ahead = [epoch - begin for epoch in milestones if epoch > begin]
    expected = {
        "optimizer": "sgd",
        "begin_epoch": begin,
        "num_epoch": read(end_key),
        "batch_size": read(batch_key) * devices,
        "factor": factor,
        "momentum": read("momentum"),
        "warmup": read("warmup"),
    }
    if expected["warmup"]:
        expected["warmup_lr"] = read("warmup_lr")
        expected["warmup_step"] = read("warmup_step")
    if is_rpn_stage and "." in lr_step:
        return expected  # it crashes on a fraction, which the config's own reading reports
    expected["step"] = [int(epoch * images / devices) for epoch in ahead]
    with suppress(OverflowError):
        decayed = factor ** (len(milestones) - len(ahead))
        expected["learning_rate"] = read(f"{prefix}lr") * decayed
    return expected


def _is_equal(actual: Any, stock: Any) -> bool:
    """Tell whether two values are equal, but for the rounding of a float."""
    if isinstance(actual, float) and isinstance(stock, int | float):
        return math.isclose(actual, stock, rel_tol=_ROUNDING)
    return bool(actual == stock)


def _describe_argument(name: str, actual: Any, stock: Any) -> str:
    """Say that a script passes another value for the argument `name` than upstream does."""
    if name == "step":
        return "the milestones fall on other iterations"
    return f"{name} is {shorten(repr(actual))}, and not {stock!r}"
