"""What `optimizer: auto` picks, why, and what would change its mind."""

from typing import NamedTuple

from lrviz.trainers.common import Detail, Given, Kind, Problem, Reader, note
from lrviz.trainers.ultralytics.config import releases
from lrviz.trainers.ultralytics.config.releases import Release, during
from lrviz.trainers.ultralytics.curve import Pick, Settings
from lrviz.words import format_count, format_rate, join_words

CLIFF = 10_000  # optimizer steps, above which auto picks another optimizer
LONG_RATE = 0.01


class CliffSide(NamedTuple):
    """A record of the launch: the side of the cliff that a log shows."""

    is_long: bool


def short_rate(classes: int) -> float:
    return round(0.002 * 5 / (4 + classes), 6)


def optimizer_for(release: Release, is_long: bool) -> str:
    if is_long:
        return "MuSGD" if release >= releases.MUSGD_FOR_LONG_RUNS else "SGD"
    return "MuSGD" if during(release, releases.MUSGD_FOR_SHORT_RUNS) else "AdamW"


def pick_for(release: Release, is_long: bool, classes: Given[int] | None) -> Pick | None:
    optimizer = optimizer_for(release, is_long)
    if is_long:
        return Pick(optimizer, LONG_RATE, is_long)
    return Pick(optimizer, short_rate(classes.value), is_long) if classes else None


def class_count(classes: int) -> str:
    return "1 class" if classes == 1 else f"{classes:,} classes"


def read_pick(
    keys: Reader,
    settings: Settings,
    images: int,
    classes: Given[int] | None,
    class_problem: Problem | None,
) -> Pick | None:
    """Find what auto picks. `settings.pick` is the first launch's, for a run that resumes.

    `class_problem` is that of the data file's classes. It is reported if the rate depends on them.
    """
    release = settings.release
    epochs = settings.epochs
    width = max(settings.batch.total, settings.nbs) if settings.batch else settings.nbs
    per_epoch = -(-images // width)
    steps = per_epoch * epochs
    is_long, earlier = steps > CLIFF, settings.pick
    if is_long and settings.batch is None:
        return earlier  # a batch above nbs may make the run a short one
    if earlier and earlier.is_long != is_long:
        switches = earlier.optimizer != optimizer_for(release, is_long)
        if switches and release < releases.RESUME_KEEPS_CHOICE:
            message = (
                f"the new size takes the run across auto's {CLIFF:,} steps, "
                "to an optimizer that the checkpoint does not fit"
            )
            keys.reject("optimizer", message, "resume with the first launch's batch", blocks=False)
        keys.note(Detail(f"auto picks {_named(earlier)}, as it did for the first launch."))
        return earlier
    pick = earlier or pick_for(release, is_long, classes)
    if class_problem and not is_long:
        _report_once(keys, class_problem)
    if pick is None:
        optimizer = optimizer_for(release, is_long)
        message = f"auto picks {optimizer} here, at a rate that the class count decides"
        if class_problem is None:
            remedy = "pass --classes N, or put the data file where `data` points"
            keys.report_unsupported("data", message, remedy)
        return Pick(optimizer, settings.lr0, is_long)  # its dead keys are known all the same
    if settings.batch is None:
        return pick
    picks = f"auto picks {_named(pick)}"
    if classes and not is_long:
        picks += f" = 0.01 / (4 + {class_count(classes.value)}, from {classes.source})"
    arithmetic = f"{images:,} ÷ {width:,}, rounded up, × {epochs:,}"
    side = f"{'more' if is_long else 'no more'} than {CLIFF:,}"
    keys.note(Detail(f"{picks}: the run has {format_count(steps, 'step')} ({arithmetic}), {side}."))

    most = {"epoch": CLIFF // per_epoch, "sample": CLIFF // epochs * width}
    if sizes := [format_count(n if is_long else n + 1, unit) for unit, n in most.items() if n]:
        other = pick_for(release, not is_long, classes)
        unknown = f"{optimizer_for(release, False)} at 0.01 / (4 + classes)"
        choice = _named(other) if other else unknown
        beyond = (
            f"at {'most' if is_long else 'least'} {join_words(sizes, 'or')} it would pick {choice}"
        )
        keys.note(Detail(f"With {beyond}."))
        if abs(steps - CLIFF) <= CLIFF / 10 and not earlier:
            keys.report(auto_near_cliff(pick.optimizer, steps, beyond))
    return pick


def _report_once(keys: Reader, problem: Problem) -> None:
    """Report a problem of the data file, which `check` may have found while it counted images."""
    for index, known in enumerate(keys.problems):
        if (known.span, known.message) == (problem.span, problem.message):
            keys.problems[index] = known._replace(blocks=problem.blocks)
            return
    keys.report(problem)


def _named(pick: Pick) -> str:
    return f"{pick.optimizer} at {format_rate(pick.rate)}"


@Kind
def auto_near_cliff(optimizer: str, steps: int, beyond: str) -> Problem:
    """The run is within 10% of the 10,000 steps at which `optimizer: auto` changes its choice.

    A few more images or epochs then change the optimizer, and with 15 classes the rate 19-fold.

    Example: --samples 6400 --classes 15
        {epochs: 100, batch: 16, optimizer: auto}

    Instead: --samples 6400 --classes 15
        {epochs: 100, batch: 16, optimizer: SGD}
    """
    message = f"auto picks {optimizer} for these {steps:,} steps; with {beyond}"
    return note("optimizer", message, "to keep runs comparable, set optimizer and lr0")
