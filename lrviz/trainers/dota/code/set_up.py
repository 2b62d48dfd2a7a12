"""Whether a script gives MXNet the values that upstream's scripts give it, for one config."""

import math
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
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
from lrviz.workspace.memory import remembered
from lrviz.workspace.tracing.interpreter import Event
from lrviz.workspace.tracing.sections import Key, read_key
from lrviz.workspace.tracing.solving import Solver
from lrviz.workspace.tracing.terms import Place, Term, Unknown, Variable, explain, terms_in
from lrviz.workspace.tracing.tracer import Trace

# Numbers of images that no batch divides, so that a difference in rounding shows.
_IMAGES = (1_009, 1_000_003)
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


class SetUp(NamedTuple):
    """What a script does with a config."""

    purpose: Purpose | None = None
    trains: bool = False  # lrviz has followed it to a call of fit
    factor: float | None = None  # by which it decays whatever lr_factor says
    difference: str = ""  # the first, after its file and line


class ConfigInputs:
    """The config's values as this launch has them."""

    def __init__(self, root: Node, launch: Launch):
        self._root = root
        self._replaced: dict[tuple[str, ...], Any] = {}
        if devices := value_of(launch.gpus):
            self._replaced["gpus",] = ",".join(map(str, range(min(devices, 64))))
        if launch.epochs:
            self._replaced[SECTION, "end_epoch"] = launch.epochs.value
        if launch.checkpoint and launch.checkpoint.origin is Origin.OPTION:
            self._replaced[SECTION, "begin_epoch"] = launch.checkpoint.epochs
            self._replaced[SECTION, "RESUME"] = True
        samples = value_of(launch.samples)
        self.images = (*_IMAGES, samples, 2 * samples) if samples else _IMAGES

    def read(self, name: Hashable) -> Any:
        if isinstance(name, Key):
            return read_key(self._root, name)
        if isinstance(name, Setting):
            return self._read_setting(name)
        return Unknown(f"the value of {name}", None)

    def read_as_upstream(self, name: str) -> Any:
        """Give a key of the TRAIN section, with upstream's default."""
        return self.read(Setting((SECTION, *name.split(".")), _UPSTREAM_DEFAULTS.get(name)))

    def _read_setting(self, setting: Setting) -> Any:
        if setting.path in self._replaced:
            return self._replaced[setting.path]
        node = self._root.find(".".join(setting.path))
        value = node.plain() if node else setting.default
        name = re.sub(r"^(rpn\d|rfcn\d|RPN|RCNN)_", "", setting.path[-1])
        if setting.path == ("gpus",):
            return value if _is_list_of(int, value) else "0"
        if setting.path[0] != SECTION:
            return value
        if name == "lr_step":
            return value if _is_list_of(float, value) else _EXAMPLES[name]
        is_number = isinstance(value, int | float) and abs(value) < 1e9
        if name in _EXAMPLES:
            return value if node and is_number else _EXAMPLES[name]
        return value if is_number else _UPSTREAM_DEFAULTS.get(name, value)


def _is_list_of(kind: type, text: Any) -> bool:
    with suppress(ValueError):
        return isinstance(text, str) and all(abs(kind(part)) < 1e9 for part in text.split(","))
    return False


def read_set_up(
    checkout: Checkout,
    folder: str,
    script: Path,
    inputs: ConfigInputs,
    wanted: Purpose | None = None,
) -> SetUp:
    """A script with another purpose than `wanted` is not compared, as the config is not for it."""
    traces = _list_traces(checkout, folder, script)
    if traces and _is_for_another(traces[0], wanted):
        return SetUp(_find_purpose(traces[0]))
    found = next((each for each in traces if each.holds_for(inputs.read)), None)
    if found is None:
        search_path = [checkout.root / folder, checkout.root / "lib"]
        try:
            found = trace_script(read_source(script), search_path, inputs.read)
        except LrvizError:
            return SetUp()
        traces.append(found)
    purpose = _find_purpose(found)
    fits = found.find("fit")
    if _is_for_another(found, wanted):
        return SetUp(purpose)
    if not fits:
        return SetUp(purpose, difference=_explain_end(checkout, found))
    factor = fits[0].value.get("factor", Passed(None, None)).value
    if not isinstance(factor, int | float):
        factor = None
    prefixes = ALTERNATE_STAGES if purpose is Purpose.ALTERNATE else ("",)
    differences = _compare_fits(fits, prefixes, inputs, factor)
    for place, what in chain(differences, _compare_flips(found, inputs)):
        return SetUp(purpose, True, factor, f"{_name_place(checkout, place)}: {what}")
    return SetUp(purpose, True, factor)


@remembered
def _list_traces(checkout: Checkout, folder: str, script: Path) -> list[Trace]:
    """Those that were made so far. One serves every config that takes the same branches."""
    return []


def _is_for_another(found: Trace, wanted: Purpose | None) -> bool:
    purpose = _find_purpose(found) or Purpose.END_TO_END
    return bool(wanted and found.find("fit")) and purpose is not wanted


def _find_purpose(found: Trace) -> Purpose | None:
    called = {name.rpartition(".")[2] for name in found.called}
    ends = (fit.value["num_epoch"].value for fit in found.find("fit"))
    paths = (getattr(getattr(term, "name", None), "path", ()) for term in terms_in(*ends))
    if any("ALTERNATE" in path for path in paths):
        return Purpose.ALTERNATE
    if "load_proposal_roidb" in called:
        return Purpose.SECOND_STAGE
    # A script for one stage asks for a part of the network, as in get_symbol_rpn.
    is_whole = not called.isdisjoint(("get_symbol", "get_train_symbol"))
    return Purpose.END_TO_END if is_whole and found.find("fit") else None


def _explain_end(checkout: Checkout, found: Trace) -> str:
    """Say why the reading has ended before the script's last line, if it has."""
    if found.raised:
        return f"{_name_place(checkout, found.raised.place)}: it raises {found.raised.kind}"
    if found.stopped:
        place = _name_place(checkout, found.stopped.place)
        return f"{place}: lrviz cannot follow {found.stopped.what}"
    return ""


def _name_place(checkout: Checkout, place: Place | None) -> str:
    if place is None:
        return "the training script"
    return str(place).removeprefix(f"{checkout.root}/")


def _compare_flips(found: Trace, inputs: ConfigInputs) -> Iterator[tuple[Place | None, str]]:
    flips = bool(inputs.read(Setting((SECTION, "FLIP"), True)))
    for event in found.find("flip"):
        own = Solver(inputs.read).solve(event.value)
        if isinstance(own, Term) or bool(own) != flips:
            yield event.place, "FLIP does not decide whether the images are doubled"


def _compare_fits(
    fits: Sequence[Event], prefixes: Sequence[str], inputs: ConfigInputs, factor: float | None
) -> Iterator[tuple[Place | None, str]]:
    """Yield each difference from upstream."""
    is_repeated = len(fits) > len(prefixes) and not all(fit.assumptions for fit in fits)
    if is_repeated or len(fits) < len(prefixes) or any(fit.loops for fit in fits):
        yield fits[-1].place, "it calls fit() another number of times"
    for number, fit in enumerate(fits):
        prefix = prefixes[number % len(prefixes)]
        for images in inputs.images:
            yield from _compare_fit(fit, _expect(inputs, prefix, factor, images), inputs, images)


def _compare_fit(
    fit: Event, expected: Mapping[str, Any], inputs: ConfigInputs, images: int
) -> Iterator[tuple[Place | None, str]]:
    passed: Mapping[str, Passed] = fit.value
    if "step" not in passed:
        yield fit.place, "lrviz finds no WarmupMultiFactorScheduler in optimizer_params"
        return
    if "loaded" not in passed:
        yield fit.place, "lrviz cannot follow how the data loader is made"
        return
    terms = terms_in(*(each.value for each in passed.values()))
    sizes = [term for term in terms if type(term) is Variable and isinstance(term.about, Unknown)]
    for given in passed["loaded"].value:
        if not all(any(size.about is each for each in given) for size in sizes):
            yield passed["loaded"].place, "the loader gets other images than the milestones count"
    solver = Solver(inputs.read, dict.fromkeys(sizes, images))
    for name, stock in expected.items():
        value, place = passed["batch_sizes" if name == "batch_size" else name]
        solved = solver.solve(value)
        if isinstance(solved, Term):
            why = explain(solved) or Unknown("this value", place)
            yield why.place or place, f"lrviz cannot follow {why.what}, which decides {name}"
            continue
        for own in solved if name == "batch_size" else [solved]:
            if not _is_equal(own, stock):
                yield place, _describe(name, own, stock)


def _expect(inputs: ConfigInputs, prefix: str, fixed: float | None, images: int) -> dict[str, Any]:
    """Give what upstream's script passes, in its order of arithmetic."""
    read = inputs.read_as_upstream
    devices = len(inputs.read(Setting(("gpus",), "")).split(","))
    factor = read("lr_factor") if fixed is None else fixed
    begin = 0 if prefix else read("begin_epoch")
    milestones = [float(part) for part in read(f"{prefix}lr_step").split(",")]
    ahead = [epoch - begin for epoch in milestones if epoch > begin]
    batch_key = "ALTERNATE.RPN_BATCH_IMAGES" if "rpn" in prefix else "ALTERNATE.RCNN_BATCH_IMAGES"
    expected = {
        "optimizer": "sgd",
        "begin_epoch": begin,
        "num_epoch": read(f"{prefix}epoch" if prefix else "end_epoch"),
        "batch_size": read(batch_key if prefix else "BATCH_IMAGES") * devices,
        "factor": factor,
        "momentum": read("momentum"),
        "warmup": read("warmup"),
    }
    if expected["warmup"]:
        expected["warmup_lr"] = read("warmup_lr")
        expected["warmup_step"] = read("warmup_step")
    # An RPN stage crashes on a fraction, which the config's own reading reports.
    if "rpn" not in prefix or "." not in read(f"{prefix}lr_step"):
        expected["step"] = [int(epoch * images / devices) for epoch in ahead]
        with suppress(OverflowError):
            decayed = factor ** (len(milestones) - len(ahead))
            expected["learning_rate"] = read(f"{prefix}lr") * decayed
    return expected


def _is_equal(own: Any, stock: Any) -> bool:
    if isinstance(own, float) and isinstance(stock, int | float):
        return math.isclose(own, stock, rel_tol=1e-12)
    return bool(own == stock)


def _describe(name: str, own: Any, stock: Any) -> str:
    if name == "step":
        return "the milestones fall on other iterations"
    return f"{name} is {shorten(repr(own))}, and not {stock!r}"
