"""What `optimizer: auto` picks, why, and what would change its mind."""

from typing import NamedTuple

from lrviz.trainers.common import Detail, Given, Kind, Problem, Reader, note
from lrviz.trainers.common.config.length import divide_up
from lrviz.trainers.ultralytics.config import releases
from lrviz.trainers.ultralytics.config.releases import Release, is_during
from lrviz.trainers.ultralytics.curve import Pick, Settings
from lrviz.words import format_count, format_rate, join_words

CLIFF = 10_000  # optimizer steps, above which auto picks another optimizer
LONG_RUN_RATE = 0.01  # the rate that auto picks for a run above the cliff


class CliffSide(NamedTuple):
    """A record of the launch: whether a log shows auto's pick for a long run or a short one."""

    is_long: bool


class _RunSize(NamedTuple):
    """The length of a run, as `optimizer: auto` counts it."""

    images: int
    images_per_step: int  # the batch, or `nbs` if gradients are accumulated up to that
    epochs: int

    @property
    def steps_per_epoch(self) -> int:
        return divide_up(self.images, self.images_per_step)

    @property
    def steps(self) -> int:
        return self.steps_per_epoch * self.epochs


def compute_short_run_rate(classes: int) -> float:
    """Return the rate that auto picks for a run of up to 10,000 steps, by the trainer's formula."""
    return round(0.002 * 5 / (4 + classes), 6)


def pick_optimizer(release: Release, is_long: bool) -> str:
    """Return the optimizer that auto picks. A long run has more than 10,000 steps."""
    if is_long:
        return "MuSGD" if release >= releases.MUSGD_FOR_LONG_RUNS else "SGD"
    return "MuSGD" if is_during(release, releases.MUSGD_FOR_SHORT_RUNS) else "AdamW"


def make_pick(release: Release, is_long: bool, classes: Given[int] | None) -> Pick | None:
    """Return auto's optimizer and rate, or None for a short run whose class count is unknown."""
    optimizer = pick_optimizer(release, is_long)
    if is_long:
        return Pick(optimizer, LONG_RUN_RATE, is_long)
    return Pick(optimizer, compute_short_run_rate(classes.value), is_long) if classes else None


def format_class_count(classes: int) -> str:
    """Write a number of classes with its noun, such as "1 class"."""
    return "1 class" if classes == 1 else f"{classes:,} classes"


def read_pick(
    keys: Reader,
    settings: Settings,
    images: int,
    classes: Given[int] | None,
    class_problem: Problem | None,
) -> Pick | None:
    """Find what auto picks for so many training images, and note why. None if that is unknown.

    `settings.pick` is the first launch's, for a run that resumes. `class_problem` is that of the
    data file's classes. It is reported if the rate depends on them.
    """
    release = settings.release
    images_per_step = max(settings.batch.total, settings.nbs) if settings.batch else settings.nbs
    size = _RunSize(images=images, images_per_step=images_per_step, epochs=settings.epochs)
    is_long = size.steps > CLIFF
    first_pick = settings.pick
    if is_long and settings.batch is None:
        return first_pick  # a batch above nbs may make the run a short one
    if first_pick and first_pick.is_long != is_long:
        _report_resume_across_cliff(keys, first_pick, release)
        return first_pick

    pick = first_pick or make_pick(release, is_long, classes)
    if class_problem and not is_long:
        _report_once(keys, class_problem)
    if pick is None:
        optimizer = pick_optimizer(release, is_long)
        if class_problem is None:
            message = f"auto picks {optimizer} here, at a rate that the class count decides"
            remedy = "pass --classes N, or put the data file where `data` points"
            keys.report_unsupported("data", message, remedy)
        return Pick(optimizer, settings.lr0, is_long)  # its unused keys are known all the same
    if settings.batch is None:
        return pick

    keys.note(Detail(_explain_pick(pick, size, classes)))
    if alternative := _describe_other_side(pick, size, release, classes):
        keys.note(Detail(f"With {alternative}."))
        if abs(size.steps - CLIFF) <= CLIFF / 10 and not first_pick:
            keys.report(auto_near_cliff(pick.optimizer, size.steps, alternative))
    return pick


def _report_resume_across_cliff(keys: Reader, first_pick: Pick, release: Release) -> None:
    """Report on a resume that turns a short run into a long one, or a long one into a short one.

    Older releases then build another optimizer, and crash as they load the checkpoint's.
    """
    new_optimizer = pick_optimizer(release, not first_pick.is_long)
    if new_optimizer != first_pick.optimizer and release < releases.RESUME_KEEPS_CHOICE:
        message = (
            f"with the new size, the run crosses auto's limit of {CLIFF:,} steps, "
            "so auto picks an optimizer that does not fit the checkpoint"
        )
        keys.reject("optimizer", message, "resume with the first launch's batch", blocks=False)
    keys.note(Detail(f"auto picks {_describe_pick(first_pick)}, as it did for the first launch."))


def _explain_pick(pick: Pick, size: _RunSize, classes: Given[int] | None) -> str:
    """Write the sentence that says what auto picks, with the arithmetic that leads to it."""
    claim = f"auto picks {_describe_pick(pick)}"
    if classes and not pick.is_long:
        claim += f" = 0.01 / (4 + {format_class_count(classes.value)}, from {classes.source})"
    arithmetic = f"{size.images:,} ÷ {size.images_per_step:,}, rounded up, × {size.epochs:,}"
    side = f"{'more' if pick.is_long else 'no more'} than {CLIFF:,}"
    return f"{claim}: the run has {format_count(size.steps, 'step')} ({arithmetic}), {side}."


def _describe_other_side(
    pick: Pick, size: _RunSize, release: Release, classes: Given[int] | None
) -> str:
    """Say with how many epochs or samples auto would pick otherwise, and what.

    The text completes "With …". It is "" if neither number alone can change the pick.
    """
    most_in_short_run = {
        "epoch": CLIFF // size.steps_per_epoch,
        "sample": CLIFF // size.epochs * size.images_per_step,
    }
    thresholds = [
        format_count(most if pick.is_long else most + 1, unit)
        for unit, most in most_in_short_run.items()
        if most
    ]
    if not thresholds:
        return ""
    if other_pick := make_pick(release, not pick.is_long, classes):
        other = _describe_pick(other_pick)
    else:
        other = f"{pick_optimizer(release, is_long=False)} at 0.01 / (4 + classes)"
    bound = "at most" if pick.is_long else "at least"
    return f"{bound} {join_words(thresholds, 'or')} it would pick {other}"


def _report_once(keys: Reader, problem: Problem) -> None:
    """Report a problem of the data file, which `check` may have found while it counted images."""
    for index, known in enumerate(keys.problems):
        if (known.span, known.message) == (problem.span, problem.message):
            keys.problems[index] = known._replace(blocks=problem.blocks)
            return
    keys.report(problem)


def _describe_pick(pick: Pick) -> str:
    return f"{pick.optimizer} at {format_rate(pick.rate)}"


@Kind
def auto_near_cliff(optimizer: str, steps: int, alternative: str) -> Problem:
    """The run is within 10% of the 10,000 steps at which `optimizer: auto` changes its choice.

    A few more images or epochs then change the optimizer, and with 15 classes the rate changes by a
    factor of 19.

    Example: --samples 6400 --classes 15
        {epochs: 100, batch: 16, optimizer: auto}

    Instead: --samples 6400 --classes 15
        {epochs: 100, batch: 16, optimizer: SGD}
    """
    message = f"auto picks {optimizer} for these {steps:,} steps; with {alternative}"
    return note("optimizer", message, "to keep runs comparable, set optimizer and lr0")
