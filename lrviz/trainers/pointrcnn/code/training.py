"""Follows a training script through its loop, with the script reader."""

from collections.abc import Hashable
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from lrviz.config import Node, read_source
from lrviz.errors import LrvizError
from lrviz.schedule import Epochs, Schedule
from lrviz.trainers.common.code.defaults import Setting, lay_config_over
from lrviz.trainers.common.code.loop import Gap, LoopRates, TrainingLoop, find_loop
from lrviz.trainers.common.code.scripts import calls_training
from lrviz.trainers.common.curve.followed import is_same_curve
from lrviz.trainers.common.curve.formula import Formula, Timeline
from lrviz.workspace.memory import remembered
from lrviz.workspace.tracing.interpreter import World
from lrviz.workspace.tracing.sections import Key, read_key
from lrviz.workspace.tracing.terms import Unknown
from lrviz.workspace.tracing.tracer import Trace, trace

# OpenPCDet took this class over from PointRCNN, so one stand-in serves both.
_WRAPPER = "lrviz.trainers.common.code.fastai.OptimWrapper"
_MOST_COMPARED = 10_000_000  # iterations
_NOT_ENTERED = ("lib.net", "lib.datasets", "lib.utils", "lib.rpn")


class PointRcnnInvocation(NamedTuple):
    """How a script is started."""

    script: str
    root: Path  # of the checkout
    words: tuple[str, ...] | None
    mode: str
    batch: int
    epochs: int


class RcnnTraining:
    """What one script does with one config, from scratch."""

    def __init__(self, start: PointRcnnInvocation, config: Node):
        self._start = start
        self._config = config

    def _read_input(self, name: Hashable) -> Any:
        if isinstance(name, Setting):
            node = self._config.find(".".join(name.path))
            return node.plain() if node else name.default
        if isinstance(name, Key):
            return read_key(self._config, name)
        return Unknown(f"the value of {name}", None)

    @cached_property
    def _trace(self) -> Trace | None:
        known = _list_traces(self._start)
        found = next((each for each in known if each.holds_for(self._read_input)), None)
        if found is None:
            try:
                found = trace(read_source(self._start.script), self._make_world())
            except LrvizError:
                return None
            known.append(found)
        return found

    def _make_world(self) -> World:
        start = self._start
        sizes = {"train_mode": start.mode, "batch_size": start.batch, "epochs": start.epochs}
        return World(
            words=start.words,
            flags={**sizes, "ckpt": None, "rpn_ckpt": None},
            search_path=[start.root],
            read_input=self._read_input,
            replacements={
                "OptimWrapper": _WRAPPER,
                "cfg_from_file": lambda run, call: lay_config_over(run, "lib.config", "cfg"),
                "cfg_from_list": lambda run, call: None,  # the config already has these values
                "save_config_to_file": lambda run, call: None,
            },
            libraries=_NOT_ENTERED,
            readers=_NOT_ENTERED,
        )

    @cached_property
    def _loop(self) -> TrainingLoop | Gap | None:
        return find_loop(self._trace) if self._trace else None

    @property
    def goes_on_to_train(self) -> bool:
        """Tell whether the script holds a training, and no exception is sure to come first."""
        found = self._trace
        if found is None or (found.raised and not self._loop):
            return False
        return bool(self._loop) or calls_training(found)

    def find_difference(self, stock: Formula, samples: int) -> str:
        """Say where the script leaves a stock schedule. What is not at hand counts as stock."""
        loop = self._loop
        if self._trace and self._trace.stopped:
            return Gap.of(self._trace.stopped, "the run", None).message
        if not isinstance(loop, TrainingLoop):
            return loop.message if loop else self._explain_missing_loop()
        rates = LoopRates(loop, self._read_input, samples)
        per_epoch, epochs = samples // self._start.batch, self._start.epochs
        if gap := rates.find_early_exit():
            return gap.message
        sizes = (
            (rates.count_epochs(), epochs, loop.epochs.place, "epochs"),
            (rates.count_batches(0), per_epoch, loop.batches.place, "batches to an epoch"),
        )
        for own, usual, place, unit in sizes:
            if own != usual:
                other = Gap.at(place, f"this loop has another number of {unit}")
                return (own if isinstance(own, Gap) else other).message
        schedule = stock.schedule(Timeline(Epochs(per_epoch), epochs, per_epoch * epochs))
        if is_same_curve(rates, schedule):
            return ""
        # It takes a further branch, such as the wait for WARMUP_EPOCH, which may change nothing.
        gap = _compare_each_rate(loop, rates, schedule, [per_epoch] * epochs)
        return gap.message if gap else ""

    def _explain_missing_loop(self) -> str:
        found = self._trace
        if found is None:
            return f"lrviz cannot read {self._start.script}"
        if found.raised:
            return Gap.at(found.raised.place, "the script stops on this line").message
        for why in found.lost_optimizers:
            return Gap.of(why, "the rate", None).message
        is_here = (self._start.root / "tools/train_utils").is_dir()
        if is_here and calls_training(found):
            return f"lrviz does not find where {PurePath(self._start.script).name} trains"
        return ""

    def find_own_data(self) -> str:
        """Give the place at which the script makes its dataset from other files than upstream."""
        if not isinstance(self._loop, TrainingLoop) or not self._loop.sizes:
            return ""
        dataset = self._loop.sizes[0].about
        made = getattr(dataset, "call", None)
        if made is None or not dataset.name.endswith("KittiRCNNDataset()"):
            return str(dataset.place)
        root = made.get(0, "root_dir")
        split = getattr(getattr(made.get(2, "split"), "name", None), "path", None)
        is_stock = isinstance(root, str | PurePath) and PurePath(root) == PurePath("../data")
        return "" if is_stock and split == ("TRAIN", "SPLIT") else str(made.place)


def _compare_each_rate(
    loop: TrainingLoop, rates: LoopRates, stock: Schedule, counts: list[int]
) -> Gap | None:
    import numpy as np

    if sum(counts) > _MOST_COMPARED:
        return Gap.at(loop.step.place, "this step may have another rate")
    table = rates.tabulate(counts)
    if isinstance(table, Gap):
        return table
    for name, own, curve in zip(
        ("rate", "momentum"), table, (stock.lr, stock.momentum), strict=True
    ):
        if own is None or curve is None:
            continue
        for phase in curve.phases:
            iterations = np.arange(phase.start, phase.stop)
            differs = ~np.isclose(own[iterations], phase.shape.at(iterations), rtol=1e-9, atol=0)
            for t in iterations[differs][:1]:
                values = f"{own[t]:.10g}, and not {curve.at(int(t)):.10g}"
                sentence = f"the {name} at iteration {t:,} is {values}"
                return Gap.at(loop.step.place, sentence)
    return None


@remembered
def _list_traces(start: PointRcnnInvocation) -> list[Trace]:
    """Those that were made so far. One serves every config that takes the same branches."""
    return []
