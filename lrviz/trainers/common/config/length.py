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
        """The unit, in the singular if the value is 1."""
        return self.unit.removesuffix("s") if self.value == 1 else self.unit


def format_arithmetic(terms: Sequence[LengthTerm]) -> str:
    """Write the terms as one line, such as "100 samples ÷ 5 per batch = 20 iterations"."""
    words: list[str] = []
    for term in terms:
        words += (term.operator, format_number(term.value), term.noun)
    return " ".join(filter(None, words))


class Length(NamedTuple):
    """The length of a run in iterations, with the terms from which it was worked out."""

    per_epoch: int
    epochs: int = 1
    terms: Sequence[LengthTerm] = ()
    by_epoch: bool = True  # False for a loop that counts only iterations: it has one long epoch
    batch: int = 0  # over all GPUs, if the length was worked out from it

    @property
    def total(self) -> int:
        return self.per_epoch * self.epochs

    def times(self, epochs: Given[int]) -> Length:
        """Extend the length of one epoch to a run of this many epochs."""
        total = self.per_epoch * epochs.value
        terms = (LengthTerm("×", epochs.value, "epochs", epochs.source), LengthTerm("=", total, ""))
        return self._replace(epochs=epochs.value, terms=(*self.terms, *terms))

    def with_iterations(self, iterations: int, reason: str) -> Length:
        """Replace an epoch's number of iterations. `reason` is shown beside the new result."""
        terms = (*self.terms[:-1], LengthTerm("=", iterations, "iterations", reason))
        return self._replace(per_epoch=iterations, terms=terms)


def divide_up(dividend: int, divisor: int) -> int:
    """Divide two integers and round up, without the rounding errors of a float."""
    return -(-dividend // divisor)


def read_batch(
    keys: Reader, launch: Launch, key: str, gpus: int, default: int | None = None
) -> Given[int] | None:
    """Read the batch over all GPUs: the launch's total, or else `key`'s batch per GPU × `gpus`.

    Returns None, and reports the problem, if the value is not usable.
    """
    if launch.batch_size:
        divides = check_batch_divides(keys, key, launch.batch_size, gpus)
        return launch.batch_size if divides else None
    per_gpu = keys.integer(key, default)
    if per_gpu is None:
        return None
    if per_gpu < 1:
        keys.reject(key, f"{short_key(key)} is {per_gpu}", "set it to 1 or more")
        return None
    source = f"{short_key(key)} {per_gpu} × {format_count(gpus, 'GPU')}"
    return Given(per_gpu * gpus, Origin.KEY, source)


def check_batch_divides(keys: Reader, key: str, batch: Given[int], gpus: int) -> bool:
    """Tell whether a total batch divides evenly among the GPUs, and report at `key` if not."""
    if batch.value % gpus:
        keys.report(report_indivisible_batch(key, batch, gpus))
    return batch.value % gpus == 0


def round_batch_to_gpus(total: int, gpus: int) -> int:
    """Round a total batch down to a multiple of `gpus`, but to no less than one sample per GPU."""
    return max(1, total // gpus) * gpus


def report_indivisible_batch(key: str, batch: Given[int], gpus: int) -> Problem:
    """Word the error for a total batch that is empty, or does not divide among the GPUs."""
    fault = f"does not divide among {gpus} GPUs" if batch.value > 0 else "is less than one sample"
    fitting = round_batch_to_gpus(batch.value, gpus)
    if batch.origin is Origin.KEY:
        name = short_key(key)
        proposal = Proposal({key: fitting})
    else:
        name = batch.source
        proposal = Proposal(options={"batch_size": fitting})
    message = f"{name} {batch.value} is the total, and {fault}"
    remedy = f"use a multiple of {gpus}, such as {fitting}" if gpus > 1 else "use 1 or more"
    return invalid_value(key, message, remedy, proposal=proposal)


def read_epochs(keys: Reader, launch: Launch, key: str, advice: str = "") -> Given[int] | None:
    """Read the run's total number of epochs: the launch's, or else the value of `key`.

    Returns None, and reports the problem, if the value is bad or no epoch is left to train.
    `advice` tells the user how to continue a run that has finished.
    """
    epochs = launch.epochs
    if epochs is None:
        written = keys.integer(key)
        if written is None:
            return None
        epochs = Given(written, Origin.KEY, short_key(key))
    return epochs if has_epochs_left(keys, launch, key, epochs, advice) else None


def has_epochs_left(
    keys: Reader, launch: Launch, key: str, epochs: Given[int], advice: str = ""
) -> bool:
    """Tell whether `epochs` is more than the checkpoint has finished, and report at `key` if not.

    `advice` tells the user how to continue a run that has finished.
    """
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
    """Work out the iterations of one epoch from the launch's samples and the total batch.

    Returns None if either is not known, or if the epoch is empty. `samples_help` is the remedy for
    a missing sample count. `factors` multiply the samples. A last, partial batch counts as an
    iteration, unless `rounded_down` gives the reason why the trainer drops it. An empty epoch is
    reported at `batch_key`.
    """
    if given := launch.epoch_length:
        return Length(given.value, terms=[LengthTerm("", given.value, "iterations", given.source)])
    if launch.samples is None:
        keys.report(needs_samples(samples_help))
    if launch.samples is None or batch is None:
        return None
    samples = launch.samples.value * prod(int(factor.value) for factor in factors)
    iterations, left_over = divmod(samples, batch.value)
    if not left_over:
        rounding = ""
    elif rounded_down:
        rounding = rounded_down
    else:
        rounding = "rounded up"
        iterations += 1
    terms = [
        LengthTerm("", launch.samples.value, "samples", launch.samples.source),
        *factors,
        LengthTerm("÷", batch.value, "per batch", batch.source),
        LengthTerm("=", iterations, "iterations", rounding),
    ]
    return require_iterations(keys, batch_key, Length(iterations, terms=terms, batch=batch.value))


def require_iterations(keys: Reader, key: str, epoch: Length) -> Length | None:
    """Return the epoch if it has iterations. Otherwise report that at `key`, and return None."""
    if epoch.per_epoch > 0:
        return epoch
    if not keys.is_blocked:  # else the lack may follow from that problem
        remedy = "lower the batch, or check the number of samples"
        keys.report(trains_nothing(key, "an epoch does not have even one full batch", remedy))
    return None


def check_length(iterations: float) -> None:
    """Raise LrvizError if a run has more iterations than lrviz simulates."""
    if iterations > limits.ITERATIONS:
        raise LrvizError(f"the run is longer than {limits.ITERATIONS:.0e} iterations")


def check_milestones(milestones: Sequence[float]) -> None:
    """Raise LrvizError if a schedule has more milestones than lrviz simulates."""
    if len(milestones) > limits.MILESTONES:
        raise LrvizError(f"the config has more than {limits.MILESTONES:,} milestones")
