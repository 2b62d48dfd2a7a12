"""How long a run is: the arithmetic that all trainers share, each number with its origin."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from lrviz import limits
from lrviz.errors import LrvizError
from lrviz.findings import Proposal
from lrviz.trainers.common.config.reader import Reader
from lrviz.trainers.common.launch import Given, Launch, Origin
from lrviz.trainers.common.problem import Problem
from lrviz.trainers.common.rules.kinds import invalid_value, needs_samples, trains_nothing
from lrviz.words import format_count, format_number, short_key


class LengthTerm(NamedTuple):
    """One number in the arithmetic of a run's length: ÷ 5 per batch, from BATCH_SIZE."""

    operator: str
    value: float
    unit: str
    source: str = ""

    @property
    def noun(self) -> str:
        return self.unit.removesuffix("s") if self.value == 1 else self.unit


def arithmetic(terms: Sequence[LengthTerm]) -> str:
    words = (
        word for term in terms for word in (term.operator, format_number(term.value), term.noun)
    )
    return " ".join(filter(None, words))


class Length(NamedTuple):
    per_epoch: int
    epochs: int = 1
    terms: Sequence[LengthTerm] = ()
    by_epoch: bool = True  # False for a loop that counts only iterations: it has one long epoch
    batch: int = 0  # over all GPUs, if the length was worked out from it

    @property
    def total(self) -> int:
        return self.per_epoch * self.epochs

    def times(self, epochs: Given[int]) -> Length:
        """This epoch, so many times over."""
        total = self.per_epoch * epochs.value
        terms = (LengthTerm("×", epochs.value, "epochs", epochs.source), LengthTerm("=", total, ""))
        return self._replace(epochs=epochs.value, terms=(*self.terms, *terms))

    def resized(self, iterations: int, reason: str) -> Length:
        """This epoch, where the trainer's division comes out otherwise."""
        terms = (*self.terms[:-1], LengthTerm("=", iterations, "iterations", reason))
        return self._replace(per_epoch=iterations, terms=terms)


def read_batch(
    keys: Reader, launch: Launch, key: str, gpus: int, default: int | None = None
) -> Given[int] | None:
    """The batch over all GPUs: the launch's, else that of a key which holds it per GPU."""
    if launch.batch_size:
        return launch.batch_size if divides(keys, key, launch.batch_size, gpus) else None
    each = keys.integer(key, default)
    if each is None:
        return None
    if each < 1:
        keys.reject(key, f"{short_key(key)} is {each}", "set it to 1 or more")
        return None
    return Given(each * gpus, Origin.KEY, f"{short_key(key)} {each} × {format_count(gpus, 'GPU')}")


def divides(keys: Reader, key: str, batch: Given[int], gpus: int) -> bool:
    """Whether a total batch can be shared out. Reports it if not."""
    if batch.value % gpus:
        keys.report(unshared_batch(key, batch, gpus))
    return batch.value % gpus == 0


def fitting_batch(total: int, gpus: int) -> int:
    """The total rounded down to one that the GPUs can share, with a sample for each at least."""
    return max(1, total // gpus) * gpus


def unshared_batch(key: str, batch: Given[int], gpus: int) -> Problem:
    """A total batch that leaves some GPU with fewer samples than the others, or with none."""
    fault = f"does not divide among {gpus} GPUs" if batch.value > 0 else "holds no sample"
    fitting = fitting_batch(batch.value, gpus)
    is_key = batch.origin is Origin.KEY
    return invalid_value(
        key,
        f"{short_key(key) if is_key else batch.source} {batch.value} is the total, and {fault}",
        f"use a multiple of {gpus}, such as {fitting}" if gpus > 1 else "use 1 or more",
        proposal=Proposal({key: fitting}) if is_key else Proposal(options={"batch_size": fitting}),
    )


def read_epochs(keys: Reader, launch: Launch, key: str, advice: str = "") -> Given[int] | None:
    """The run's last epoch. `advice` says how to train on from a run that has finished."""
    epochs = launch.epochs
    if epochs is None and (written := keys.integer(key)) is not None:
        epochs = Given(written, Origin.KEY, short_key(key))
    return epochs if epochs and has_epochs_left(keys, launch, key, epochs, advice) else None


def has_epochs_left(
    keys: Reader, launch: Launch, key: str, epochs: Given[int], advice: str = ""
) -> bool:
    """Whether the run trains at all. Reports it if not."""
    done = launch.checkpoint.epochs if launch.checkpoint else 0
    if epochs.value > done:
        return True
    if done:
        cause = f"the checkpoint has finished {format_count(done, 'epoch')} of {epochs.value}"
        keys.report(trains_nothing(key, cause, advice or f"raise {short_key(key)} or --epochs"))
    else:
        cause = f"{epochs.source or short_key(key)} is {epochs.value}"
        keys.report(trains_nothing(key, cause, "set it to 1 or more"))
    return False


def one_epoch(
    keys: Reader,
    launch: Launch,
    batch: Given[int] | None,
    samples_help: str,
    *,
    factors: Sequence[LengthTerm] = (),
    rounded_down: str = "",
    batch_key: str = "",
) -> Length | None:
    """`factors` multiply the samples. `rounded_down` words it where a last part batch is lost."""
    if known := launch.epoch_length:
        return Length(known.value, terms=[LengthTerm("", known.value, "iterations", known.source)])
    if launch.samples is None:
        keys.report(needs_samples(samples_help))
    if launch.samples is None or batch is None:
        return None
    samples = launch.samples.value * prod(int(factor.value) for factor in factors)
    iterations = samples // batch.value if rounded_down else -(-samples // batch.value)
    rounding = (rounded_down or "rounded up") if samples % batch.value else ""
    terms = [
        LengthTerm("", launch.samples.value, "samples", launch.samples.source),
        *factors,
        LengthTerm("÷", batch.value, "per batch", batch.source),
        LengthTerm("=", iterations, "iterations", rounding),
    ]
    return unless_empty(keys, batch_key, Length(iterations, terms=terms, batch=batch.value))


def unless_empty(keys: Reader, key: str, epoch: Length) -> Length | None:
    if epoch.per_epoch > 0:
        return epoch
    if not keys.is_blocked:  # else the lack may follow from that problem
        remedy = "lower the batch, or check the number of samples"
        keys.report(trains_nothing(key, "an epoch has no whole batch", remedy))
    return None


def check_length(iterations: float) -> None:
    if iterations > limits.ITERATIONS:
        raise LrvizError(f"the run is longer than {limits.ITERATIONS:.0e} iterations")


def check_milestones(milestones: Sequence[float]) -> None:
    if len(milestones) > limits.MILESTONES:
        raise LrvizError(f"the config has more than {limits.MILESTONES:,} milestones")
