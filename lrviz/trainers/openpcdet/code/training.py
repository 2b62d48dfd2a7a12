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
from lrviz.workspace.tracing.terms import Place, Term, Unknown, Variable, walk_terms


class RestoredState(NamedTuple):
    """What a resumed run takes from its checkpoint."""

    epochs: int
    iteration: int
    rate: float | None  # the last one
    rate_ratio: float  # of the earlier launch's LR to this one's


class PcdetTraining:
    """What a training script does under one config and launch, as far as its trace shows."""

    def __init__(
        self, invocation: OpenPcdetInvocation, inputs: LaunchInputs, section: str | None = None
    ):
        """Follow a script. `section` holds the optimizer to draw; by default it is the first."""
        self._invocation = invocation
        self._inputs = inputs
        self._followed = follow(invocation, inputs)
        self._trace = self._followed.trace
        optimizer_keys = (key for key in self.touched_keys if key.endswith(".OPTIMIZER"))
        # Those from which the script takes an optimizer. The curve is that of `section`.
        self.sections = [key.removesuffix(".OPTIMIZER") for key in optimizer_keys]
        self.section = section or next(iter(self.sections), None)
        self._loop_or_gap = self._followed.find_loop(self.section)
        self._loop = self._loop_or_gap if isinstance(self._loop_or_gap, TrainingLoop) else None
        self._stock_scheduler = next(iter(self._trace.find("stock scheduler")), None)
        self._missing_builder = self._followed.missing_builder
        self.script = PurePath(invocation.script).name

    @property
    def is_shown(self) -> bool:
        """Tell whether the script holds its training at all, and is not just an excerpt."""
        if self._loop_or_gap or self._stock_scheduler:
            return True
        return calls_training(self._trace) or not is_excerpt(self._trace)

    @property
    def has_stock_scheduler(self) -> bool:
        """Tell whether the checkout lacks build_scheduler, so that upstream's is assumed."""
        return self._stock_scheduler is not None and not self._missing_builder

    @property
    def keys(self) -> list[str]:
        """The keys whose values the schedule is made of."""
        return self._loop.keys if self._loop else []

    @property
    def touched_keys(self) -> list[str]:
        """The config keys that the script looks at, be they there or not."""
        return self._followed.touched_keys

    def with_section(self, section: str) -> PcdetTraining:
        """Return the same script's training of the optimizer in this section of the config."""
        if section == self.section:
            return self
        return PcdetTraining(self._invocation, self._inputs, section)

    def list_other_rates(self) -> Iterator[str]:
        """Yield a sentence for each further optimizer or parameter group, which is not drawn."""
        if self._loop and self._loop.other_optimizer:
            yield f"{self._loop.other_optimizer} steps another optimizer. Its rate is not shown."
        if self._loop and self._loop.groups > 1:
            yield (
                f"The optimizer has {self._loop.groups} parameter groups. "
                "This is the rate of the first one."
            )

    @property
    def data_sections(self) -> set[str]:
        """The config's sections, such as DATA_CONFIG, whose datasets set the length of an epoch."""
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
        """Tell whether the script is sure to raise a TypeError: inside a loop, or outside all."""
        errors = self._trace.find("error")
        return any(
            event.value.kind == "TypeError"
            and bool(event.loops) == in_loop
            and not event.assumptions
            for event in errors
        )

    @property
    def stops_before_training(self) -> bool:
        """Whether the script is sure to raise before its loop, as for an unknown optimizer."""
        return self._trace.raised is not None and not self._loop_or_gap

    # Sizes

    def _solve(self, value: Any, samples: int | None = None) -> Any:
        """Evaluate a traced value under this launch. What stays unknown comes back as a Term.

        If the value depends on the length of exactly one dataset, that is taken to be `samples`.
        """
        variables = (term for term in walk_terms(value) if isinstance(term, Variable))
        dataset_sizes = [variable for variable in variables if isinstance(variable.about, Unknown)]
        is_one_dataset = len(dataset_sizes) == 1
        known_sizes = dict.fromkeys(dataset_sizes, samples) if samples and is_one_dataset else {}
        return Solver(self._inputs.read, known_sizes).solve(value)

    def _solve_count(
        self, value: Any, name: str, near: Place | None, samples: int | None = None
    ) -> int | Gap:
        """Evaluate a traced value to an int, for a dataset of `samples`.

        If that fails, return a Gap that calls the value `name`, and may point to the line `near`.
        """
        solved = self._solve(value, samples)
        return solved if isinstance(solved, int) else Gap.of(solved, name, near)

    @cached_property
    def epochs(self) -> int | Gap | None:
        """How often the loop goes through the data, from scratch. None if no loop is at hand."""
        if self._loop:
            # A single loop counts iterations, and the size of the dataset cancels out.
            samples = PROBE_COUNT if self._loop.rounds else None
            epoch_loop = self._loop.epochs
            name = "the number of epochs"
            return self._solve_count(epoch_loop.count, name, epoch_loop.place, samples)
        if self._stock_scheduler:
            _, total_epochs = self._stock_scheduler.value
            epochs = self._solve(total_epochs)
            return epochs if isinstance(epochs, int) else None
        return None

    def find_default(self, dest: str) -> str:
        """Return the file and line that give a flag a default other than None, or "".

        `dest` is the flag's name in argparse, such as "batch_size".
        """
        for event in self._trace.find("arguments"):
            for flag in event.value.flags:
                if flag.dest == dest and flag.options.get("default") is not None:
                    return str(flag.declaration.place)
        return ""

    @cached_property
    def batch(self) -> int | None:
        """The batch size of one process, or None if it is not known."""
        loader = self._loop.loader if self._loop else None
        batch = self._solve(loader["batch_size"]) if loader else None
        return batch if isinstance(batch, int) else None

    @cached_property
    def drops_last(self) -> bool:
        """Whether the loader is known to drop a last batch that is not full."""
        loader = self._loop.loader if self._loop else None
        drops_last = self._solve(loader["drops_last"]) if loader else False
        return not isinstance(drops_last, Term) and bool(drops_last)

    def count_batches(self, samples: int) -> int | None:
        """Count the first epoch's iterations for a dataset of `samples`. None if not known."""
        rates = self.follow_rates(samples)
        batches = rates.count_batches(0) if isinstance(rates, LoopRates) else None
        return batches if isinstance(batches, int) else None

    def count_scheduled(self, samples: int) -> int | Gap | None:
        """Count the iterations that upstream's scheduler is sized for, with this many samples.

        Return None unless that scheduler is assumed, and a Gap if a size is not known.
        """
        event = self._stock_scheduler
        if event is None or self._loop is None:
            return None
        total = 1
        for size in event.value:  # the iterations of an epoch, and the epochs
            count = self._solve_count(size, "the length of the schedule", event.place, samples)
            if isinstance(count, Gap):
                return count
            total *= count
        return total

    # The schedule

    @cached_property
    def edits(self) -> list[KeyWrite]:
        """The config keys that the script sets itself, with their values under this launch."""
        return self._followed.solve_edits(self._inputs)

    def follow_rates(self, samples: int) -> LoopRates | Gap | None:
        """Return the loop's rates for a dataset of `samples`, or why they are not known.

        Return None if the loop is not at hand, and the stock one is assumed.
        """
        if self._missing_builder:
            return self._missing_builder
        loop = self._loop_or_gap
        if not isinstance(loop, TrainingLoop):
            return loop or self._explain_missing_loop()
        if self._trace.stopped:
            return Gap.of(self._trace.stopped, "the run", None)
        wrapper = self._trace.replaced.get("OptimWrapper")
        if wrapper and _differs_from_stock(wrapper.node):
            return Gap.at(
                wrapper, "this OptimWrapper sets the rate in another way than the original one"
            )
        cache_key = repr([self.section, samples, *map(self._inputs.read, loop.inputs)])
        cached = self._followed.cached_rates
        if cache_key not in cached:
            cached[cache_key] = LoopRates(loop, self._inputs.read, samples)
        return cached[cache_key]

    def _explain_missing_loop(self) -> Gap | None:
        """Say why the trace has no training loop. Return None if the stock loop is assumed."""
        if raised := self._trace.raised:
            return Gap.at(raised.place, "the script stops on this line", is_crash=True)
        if self._trace.stopped:
            return Gap.of(self._trace.stopped, "the run", None)
        if self._stock_scheduler:
            return None
        if errors := self._trace.find("error"):
            first = errors[0]
            sentence = f"this line raises {first.value.kind} ({first.value.message})"
            return Gap.at(first.place, sentence, is_crash=True)
        if self._trace.lost_optimizers:
            return Gap.of(self._trace.lost_optimizers[0], "the rate", None)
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
        flags = {**dict(self._invocation.flags), "ckpt": "checkpoint.pth"}
        invocation = self._invocation._replace(flags=tuple(flags.items()))
        resumed = PcdetTraining(invocation, self._inputs._replace(values=values), self.section)
        loads = resumed._trace.find("resume")
        return resumed if loads and not loads[0].assumptions else None


@cache
def _differs_from_stock(wrapper: Any) -> bool:
    """Tell from the syntax tree of a class OptimWrapper whether it sets the rate in a new way."""
    return bool(find_changed("openpcdet", list_wrapper_checksums(wrapper)))


def list_wrapper_checksums(wrapper: Any) -> Iterator[tuple[str, int]]:
    """Yield the name and checksum of each method by which a class OptimWrapper sets the rate.

    `wrapper` is its syntax tree. The script reader does not enter it, so it is compared instead.
    """
    methods = syntax.index_definitions(wrapper.body)
    for name in ("lr", "set_val"):
        yield (
            f"OptimWrapper.{name}",
            syntax.compute_checksum([methods[name]] if name in methods else []),
        )
