"""What one script does under one config and launch: its sizes, its edits and its rates."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from pathlib import PurePath
from typing import Any, NamedTuple

from lrviz.trainers.common.code.loop import Gap, LoopRates, TrainingLoop
from lrviz.trainers.common.code.scripts import calls_training, is_excerpt
from lrviz.trainers.common.launch import PROBE_COUNT
from lrviz.trainers.openpcdet.code.following import (
    KeyWrite,
    LaunchInputs,
    OpenPcdetInvocation,
    follow,
)
from lrviz.workspace import syntax
from lrviz.workspace.stock import find_changed
from lrviz.workspace.tracing.solving import Solver
from lrviz.workspace.tracing.terms import Place, Term, Unknown, Variable, terms_in


class RestoredState(NamedTuple):
    """What a resumed run takes from its checkpoint."""

    epochs: int
    iteration: int
    rate: float | None  # the last one
    rate_ratio: float  # of the earlier launch's LR to this one's


class PcdetTraining:
    def __init__(
        self, start: OpenPcdetInvocation, inputs: LaunchInputs, section: str | None = None
    ):
        self._start = start
        self._inputs = inputs
        self._followed = follow(start, inputs)
        self._trace = self._followed.trace
        named = (key for key in self.touched_keys if key.endswith(".OPTIMIZER"))
        # Those from which the script takes an optimizer. The curve is that of `section`.
        self.sections = [key.removesuffix(".OPTIMIZER") for key in named]
        self.section = section or next(iter(self.sections), None)
        self._found = self._followed.find_loop(self.section)
        self._loop = self._found if isinstance(self._found, TrainingLoop) else None
        self._stock_scheduler = next(iter(self._trace.find("stock scheduler")), None)
        self._lost_builder = self._followed.lost_builder
        self.script = PurePath(start.script).name

    @property
    def is_shown(self) -> bool:
        """Tell whether the script holds its training at all, and is not just an excerpt."""
        if self._found or self._stock_scheduler:
            return True
        return calls_training(self._trace) or not is_excerpt(self._trace)

    @property
    def has_stock_scheduler(self) -> bool:
        """Tell whether the checkout lacks build_scheduler, so that upstream's is assumed."""
        return self._stock_scheduler is not None and not self._lost_builder

    @property
    def keys(self) -> list[str]:
        """The keys whose values the schedule is made of."""
        return self._loop.keys if self._loop else []

    @property
    def touched_keys(self) -> list[str]:
        return self._followed.touched_keys

    def with_section(self, section: str) -> PcdetTraining:
        return (
            self if section == self.section else PcdetTraining(self._start, self._inputs, section)
        )

    def list_other_rates(self) -> Iterator[str]:
        """Say which rates of the run are not drawn."""
        if self._loop and self._loop.other_optimizer:
            yield f"{self._loop.other_optimizer} steps another optimizer. Its rate is not shown."
        if self._loop and self._loop.groups > 1:
            yield (
                f"The optimizer has {self._loop.groups} parameter groups. "
                "This is the rate of the first one."
            )

    @property
    def data_sections(self) -> set[str]:
        return self._loop.data_sections if self._loop else set()

    @property
    def has_dataset(self) -> bool:
        """Tell whether the length of an epoch depends on the size of a dataset."""
        return bool(self._loop and self._loop.sizes)

    # Crashes

    @property
    def missing_keys(self) -> set[str]:
        """The keys for whose lack the script is sure to crash, or may."""
        errors = [event.value for event in self._trace.find("error")]
        return {error.missing_key for error in (*errors, self._trace.raised) if error}

    def has_type_error(self, *, in_loop: bool) -> bool:
        errors = self._trace.find("error")
        return any(
            event.value.kind == "TypeError"
            and bool(event.loops) == in_loop
            and not event.assumptions
            for event in errors
        )

    @property
    def stops_before_training(self) -> bool:
        """Tell whether it is sure to raise an exception first, as for an unknown optimizer."""
        return self._trace.raised is not None and not self._found

    # Sizes

    def _solve(self, value: Any, samples: int | None = None) -> Any:
        sizes = (term for term in terms_in(value) if isinstance(term, Variable))
        datasets = [each for each in sizes if isinstance(each.about, Unknown)]
        bound = dict.fromkeys(datasets, samples) if samples and len(datasets) == 1 else {}
        return Solver(self._inputs.read, bound).solve(value)

    def _as_count(
        self, value: Any, name: str, near: Place | None, samples: int | None = None
    ) -> int | Gap:
        solved = self._solve(value, samples)
        return solved if isinstance(solved, int) else Gap.of(solved, name, near)

    @cached_property
    def epochs(self) -> int | Gap | None:
        """How often the loop goes through the data, from scratch. None if no loop is at hand."""
        if self._loop:
            # A single loop counts iterations, and the size of the dataset cancels out.
            samples = PROBE_COUNT if self._loop.rounds else None
            epochs = self._loop.epochs
            return self._as_count(epochs.count, "the number of epochs", epochs.place, samples)
        if self._stock_scheduler:
            epochs = self._solve(self._stock_scheduler.value[1])
            return epochs if isinstance(epochs, int) else None
        return None

    def find_default(self, dest: str) -> str:
        """Give the file and line at which a flag has a default that is not None, or ''."""
        for event in self._trace.find("arguments"):
            for flag in event.value.flags:
                if flag.dest == dest and flag.options.get("default") is not None:
                    return str(flag.declaration.place)
        return ""

    @cached_property
    def batch(self) -> int | None:
        """The batch of one process."""
        loader = self._loop.loader if self._loop else None
        batch = self._solve(loader["batch_size"]) if loader else None
        return batch if isinstance(batch, int) else None

    @cached_property
    def drops_last(self) -> bool:
        loader = self._loop.loader if self._loop else None
        drops_last = self._solve(loader["drops_last"]) if loader else False
        return not isinstance(drops_last, Term) and bool(drops_last)

    def count_batches(self, samples: int) -> int | None:
        """Give the iterations of the first epoch."""
        rates = self.follow_rates(samples)
        batches = rates.count_batches(0) if isinstance(rates, LoopRates) else None
        return batches if isinstance(batches, int) else None

    def count_scheduled(self, samples: int) -> int | Gap | None:
        """Give the iterations that the assumed stock scheduler is sized for."""
        event = self._stock_scheduler
        if event is None or self._loop is None:
            return None
        total = 1
        for size in event.value:
            count = self._as_count(size, "the length of the schedule", event.place, samples)
            if isinstance(count, Gap):
                return count
            total *= count
        return total

    # The schedule

    @cached_property
    def edits(self) -> list[KeyWrite]:
        return self._followed.solve_edits(self._inputs)

    def follow_rates(self, samples: int) -> LoopRates | Gap | None:
        """None if the script's loop is not at hand, and the stock one is assumed."""
        if self._lost_builder:
            return self._lost_builder
        loop = self._found
        if not isinstance(loop, TrainingLoop):
            return loop or self._explain_missing_loop()
        if self._trace.stopped:
            return Gap.of(self._trace.stopped, "the run", None)
        wrapper = self._trace.replaced.get("OptimWrapper")
        if wrapper and _is_changed(wrapper.node):
            return Gap.at(wrapper, "this OptimWrapper sets the rate in another way than upstream's")
        key = repr([self.section, samples, *map(self._inputs.read, loop.inputs)])
        if key not in self._followed.results:
            self._followed.results[key] = LoopRates(loop, self._inputs.read, samples)
        rates: LoopRates = self._followed.results[key]
        return rates

    def _explain_missing_loop(self) -> Gap | None:
        if raised := self._trace.raised:
            return Gap.at(raised.place, "the script stops on this line", is_crash=True)
        if self._trace.stopped:
            return Gap.of(self._trace.stopped, "the run", None)
        if self._stock_scheduler:
            return None
        for event in self._trace.find("error"):
            sentence = f"this line raises {event.value.kind} ({event.value.message})"
            return Gap.at(event.place, sentence, is_crash=True)
        for why in self._trace.lost_optimizers:
            return Gap.of(why, "the rate", None)
        return Gap(f"lrviz does not find where {self.script} steps an optimizer of torch")

    def resume(self, saved: RestoredState) -> PcdetTraining | None:
        """Follow the launch from a checkpoint. None if the script does not load it as usual."""
        rate = Unknown("the rate in the checkpoint", None) if saved.rate is None else saved.rate
        values: Mapping[str, Any] = {
            **self._inputs.values,
            "saved_epochs": saved.epochs,
            "saved_iteration": saved.iteration,
            "saved_rate": rate,
            "saved_rate_ratio": saved.rate_ratio,
        }
        flags = {**dict(self._start.flags), "ckpt": "checkpoint.pth"}
        start = self._start._replace(flags=tuple(flags.items()))
        resumed = PcdetTraining(start, self._inputs._replace(values=values), self.section)
        loads = resumed._trace.find("resume")
        return resumed if loads and not loads[0].assumptions else None


@cache
def _is_changed(wrapper: Any) -> bool:
    return bool(find_changed("openpcdet", list_wrapper_checksums(wrapper)))


def list_wrapper_checksums(wrapper: Any) -> Iterator[tuple[str, int]]:
    """The reader does not enter OptimWrapper. These are the methods by which it sets the rate."""
    methods = syntax.definitions(wrapper.body)
    for name in ("lr", "set_val"):
        yield f"OptimWrapper.{name}", syntax.checksum([methods[name]] if name in methods else [])
