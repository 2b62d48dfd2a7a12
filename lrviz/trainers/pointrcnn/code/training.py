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
from lrviz.workspace.memory import remember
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

    def __init__(self, invocation: PointRcnnInvocation, config: Node):
        self._invocation = invocation
        self._config = config

    def _read_input(self, name: Hashable) -> Any:
        """Give the script reader the config's value for a key that the script uses."""
        if isinstance(name, Setting):
            node = self._config.find(".".join(name.path))
            return node.plain() if node else name.default
        if isinstance(name, Key):
            return read_key(self._config, name)
        return Unknown(f"the value of {name}", None)

    @cached_property
    def _trace(self) -> Trace | None:
        """The script's trace, or None if it cannot be read. An earlier one is reused if it fits."""
        earlier_traces = _list_traces(self._invocation)
        for earlier in earlier_traces:
            if earlier.holds_for(self._read_input):
                return earlier
        try:
            traced = trace(read_source(self._invocation.script), self._make_world())
        except LrvizError:
            return None
        earlier_traces.append(traced)
        return traced

    def _make_world(self) -> World:
        """Set up the flags and the stand-ins with which the script reader follows the script."""
        invocation = self._invocation
        return World(
            words=invocation.words,
            flags={
                "train_mode": invocation.mode,
                "batch_size": invocation.batch,
                "epochs": invocation.epochs,
                "ckpt": None,
                "rpn_ckpt": None,
            },
            search_path=[invocation.root],
            read_input=self._read_input,
            replacements={
                "OptimWrapper": _WRAPPER,
                "cfg_from_file": lambda interpreter, call: lay_config_over(
                    interpreter, "lib.config", "cfg"
                ),
                # The config already has the values that this function sets.
                "cfg_from_list": lambda interpreter, call: None,
                "save_config_to_file": lambda interpreter, call: None,
            },
            libraries=_NOT_ENTERED,
            readers=_NOT_ENTERED,
        )

    @cached_property
    def _loop(self) -> TrainingLoop | Gap | None:
        """The training loop, or why it cannot be followed, or None if none was found."""
        return find_loop(self._trace) if self._trace else None

    @property
    def goes_on_to_train(self) -> bool:
        """Whether the script holds a training, and no exception is sure to come first."""
        traced = self._trace
        if traced is None:
            return False
        if self._loop:
            return True
        return not traced.raised and calls_training(traced)

    def find_difference(self, stock: Formula, samples: int) -> str:
        """Say where the script leaves the stock schedule on so many samples, or return "".

        Code that is not at hand counts as stock.
        """
        loop = self._loop
        if self._trace and self._trace.stopped:
            return Gap.of(self._trace.stopped, "the run", None).message
        if not isinstance(loop, TrainingLoop):
            return loop.message if loop else self._explain_missing_loop()
        rates = LoopRates(loop, self._read_input, samples)
        per_epoch = samples // self._invocation.batch
        epochs = self._invocation.epochs
        if gap := rates.find_early_exit() or _compare_lengths(loop, rates, epochs, per_epoch):
            return gap.message
        schedule = stock.schedule(Timeline(Epochs(per_epoch), epochs, per_epoch * epochs))
        if is_same_curve(rates, schedule):
            return ""
        # It takes a further branch, such as the wait for WARMUP_EPOCH, which may change nothing.
        gap = _compare_each_rate(loop, rates, schedule, [per_epoch] * epochs)
        return gap.message if gap else ""

    def _explain_missing_loop(self) -> str:
        """Say why no training loop was found. Return "" if its code is simply not at hand."""
        traced = self._trace
        script = self._invocation.script
        if traced is None:
            return f"lrviz cannot read {script}"
        if traced.raised:
            return Gap.at(traced.raised.place, "the script stops on this line").message
        if cause := next(iter(traced.lost_optimizers), None):
            return Gap.of(cause, "the rate", None).message
        has_loop_code = (self._invocation.root / "tools/train_utils").is_dir()
        if has_loop_code and calls_training(traced):
            return f"lrviz does not find where {PurePath(script).name} trains"
        return ""

    def find_own_data(self) -> str:
        """Return the place at which the script makes another dataset than upstream's, or ""."""
        if not isinstance(self._loop, TrainingLoop) or not self._loop.sizes:
            return ""
        dataset = self._loop.sizes[0].about
        constructor = getattr(dataset, "call", None)
        if constructor is None or not dataset.name.endswith("KittiRCNNDataset()"):
            return str(dataset.place)
        root = constructor.get(0, "root_dir")
        has_stock_root = isinstance(root, str | PurePath) and PurePath(root) == PurePath("../data")
        # Upstream passes cfg.TRAIN.SPLIT, which is traced as an input that is named by its path.
        split_input = getattr(constructor.get(2, "split"), "name", None)
        has_stock_split = getattr(split_input, "path", None) == ("TRAIN", "SPLIT")
        return "" if has_stock_root and has_stock_split else str(constructor.place)


def _compare_lengths(
    loop: TrainingLoop, rates: LoopRates, epochs: int, per_epoch: int
) -> Gap | None:
    """Say where a loop has other than `epochs` epochs of `per_epoch` batches, or return None."""
    comparisons = (
        (rates.count_epochs(), epochs, loop.epochs.place, "epochs"),
        (rates.count_batches(0), per_epoch, loop.batches.place, "batches per epoch"),
    )
    for counted, expected, place, unit in comparisons:
        if isinstance(counted, Gap):
            return counted
        if counted != expected:
            return Gap.at(place, f"this loop has another number of {unit}")
    return None


def _compare_each_rate(
    loop: TrainingLoop, rates: LoopRates, stock: Schedule, epoch_lengths: list[int]
) -> Gap | None:
    """Name the first iteration at which a loop's rate, or else its momentum, is not the stock one.

    Return None if all agree.
    """
    import numpy as np

    if sum(epoch_lengths) > _MOST_COMPARED:
        return Gap.at(loop.step.place, "this step may have another rate")
    table = rates.tabulate(epoch_lengths)
    if isinstance(table, Gap):
        return table
    loop_rates, loop_momenta = table
    comparisons = (("rate", loop_rates, stock.lr), ("momentum", loop_momenta, stock.momentum))
    for name, values, curve in comparisons:
        if values is None or curve is None:
            continue
        for phase in curve.phases:
            iterations = np.arange(phase.start, phase.stop)
            agrees = np.isclose(values[iterations], phase.shape.at(iterations), rtol=1e-9, atol=0)
            if not agrees.all():
                first = int(iterations[~agrees][0])
                both = f"{values[first]:.10g}, and not {curve.at(first):.10g}"
                return Gap.at(loop.step.place, f"the {name} at iteration {first:,} is {both}")
    return None


@remember
def _list_traces(invocation: PointRcnnInvocation) -> list[Trace]:
    """Return the shared list of the traces made so far for an invocation. Callers add to it.

    One trace serves every config that takes the same branches.
    """
    return []
